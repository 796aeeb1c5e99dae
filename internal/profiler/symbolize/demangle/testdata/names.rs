// Every kind of name that a Rust function can have.
#![allow(warnings)]
use std::{collections::HashMap, fmt::Debug, future::Future};

fn keep<T>(value: T) -> T { value }
fn of<T: ?Sized>() {}
fn _private() {}
fn __very_private() {}
fn r#match() {}

mod größe {
    pub struct 価格<T>(pub T);
    impl<T> 価格<T> {
        pub fn пересчёт(&self) {}
    }
    pub fn 𐐀_ünï_2() {}
}

trait Total<T> {
    fn total(&self) {}
    fn tax(&self);
}
impl<T> Total<T> for (T, [u8; 2], &mut [T], *const T, fn(T) -> T) {
    fn tax(&self) {}
}
impl dyn Total<u8> + Send {
    fn inherent() {}
}

fn integer<const I: i128, const U: u128>() {}
fn flag<const B: bool>() {}
fn letters<const A: char, const B: char, const C: char, const D: char, const E: char, const F: char>() {}

async fn asynchronous() {
    async { (|| ())() }.await
}

fn main() {
    _private();
    __very_private();
    r#match();
    größe::価格(1).пересчёт();
    größe::𐐀_ünï_2();
    (|| (|| (|| ())())())();
    (|| {
        fn inner() {}
        (|| ())();
        (|| inner())()
    })();
    keep(Box::new(|| ()) as Box<dyn FnOnce()>)();
    keep(Some::<u8> as fn(u8) -> Option<u8>);
    keep(Box::pin(asynchronous()) as std::pin::Pin<Box<dyn Future<Output = ()>>>);
    keep(<(u8, [u8; 2], &mut [u8], *const u8, fn(u8) -> u8)>::tax as fn(_));
    keep(<(u8, [u8; 2], &mut [u8], *const u8, fn(u8) -> u8)>::total as fn(_));
    <dyn Total<u8> + Send>::inherent();

    of::<(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64, bool, char, (), (u8,), *mut str)>();
    of::<for<'a, 'b> fn(&'a u8, &'b mut u8, for<'c> fn(&'c u8, &'a u8)) -> &'a u8>();
    of::<(unsafe extern "C" fn(u8, ...) -> !, extern "system" fn())>();
    of::<dyn for<'a> Fn(&'a u8) -> &'a u8 + Send + Sync>();
    of::<for<'a> fn(&'a (dyn Debug + 'a), std::slice::Iter<'a, u8>)>();
    of::<dyn Iterator<Item = größe::価格<u8>>>();
    integer::<0, 0>();
    integer::<-5, { u64::MAX as u128 }>();
    integer::<{ i128::MIN }, { u128::MAX }>();
    flag::<true>();
    flag::<false>();
    letters::<'a', '\'', '"', '\n', '\0', '価'>();
    letters::<'\\', '\t', '\r', '\u{7f}', '\u{301}', ' '>();

    let mut prices = HashMap::new();
    std::env::args().for_each(|word| *prices.entry(word).or_insert(0) += 1);
    std::thread::spawn(move || println!("{prices:?}")).join().unwrap();
}
