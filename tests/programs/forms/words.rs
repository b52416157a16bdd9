// Generic code from the standard library, which inlines deeply.
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};
use std::sync::mpsc;
use std::thread;

fn count(lines: mpsc::Receiver<String>) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for line in lines {
        for word in line.split_whitespace().map(str::to_lowercase) {
            *counts.entry(word).or_insert(0) += 1;
        }
    }
    counts
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    let counter = thread::spawn(move || count(receiver));
    io::stdin().lock().lines().filter_map(Result::ok).for_each(|line| sender.send(line).unwrap());
    drop(sender);
    let mut by_count: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (word, times) in counter.join().unwrap() {
        by_count.entry(times).or_default().push(word);
    }
    for (times, mut words) in by_count.into_iter().rev() {
        words.sort();
        println!("{:6} {}", times, words.join(" "));
    }
}
