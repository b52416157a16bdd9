//! Aborts inside an iterator's closure, while another thread waits.
use std::{env, process, thread, time::Duration};

#[inline(never)]
fn total(limit: usize) -> usize {
    (0..10).map(|item| if item > limit { process::abort() } else { item }).sum()
}

fn main() {
    thread::spawn(|| thread::sleep(Duration::from_secs(100)));
    thread::sleep(Duration::from_millis(50));
    println!("{}", total(env::args().count()));
}
