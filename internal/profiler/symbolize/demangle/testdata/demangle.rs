// Prints each line of its input as a backtrace would, with the demangler in Rust's standard library.
#![feature(rustc_private)]
extern crate rustc_demangle;

fn main() {
    for line in std::io::stdin().lines() {
        println!("{:#}", rustc_demangle::demangle(&line.unwrap()));
    }
}
