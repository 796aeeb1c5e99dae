// stacks-rs MS: spends MS milliseconds in the standard library, on a thread, below 200 calls.
use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[inline(never)]
fn descend(levels: u32, end: Instant) {
    if levels > 1 {
        descend(black_box(levels - 1), end);
    }
    while levels == 1 && Instant::now() < end {
        black_box((0..500).map(|i| (format!("{}", i * 37 % 101), i)).collect::<BTreeMap<_, _>>());
    }
    black_box(levels);
}

fn main() {
    let milliseconds = std::env::args().nth(1).unwrap().parse().unwrap();
    let end = Instant::now() + Duration::from_millis(milliseconds);
    std::thread::spawn(move || descend(200, end)).join().unwrap();
}
