// Iterators and collections, mostly inlined.
use std::collections::BTreeMap;

#[inline(never)]
fn total<T: Ord>(words: impl Iterator<Item = T>) -> usize {
    let mut prices = BTreeMap::new();
    words.enumerate().for_each(|(i, word)| *prices.entry(word).or_insert(0) += i);
    prices.values().filter(|price| **price % 3 == 0).sum()
}

fn main() {
    println!("{}", total(std::env::args()));
}
