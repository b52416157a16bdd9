// Counts the last digits of primes.
use std::collections::BTreeMap;

fn is_prime(number: u32) -> bool {
    (2..).take_while(|d| d * d <= number).all(|d| number % d != 0)
}

#[inline(never)]
fn primes<const LIMIT: u32>() -> Vec<String> {
    let mut found: Vec<_> = (2..LIMIT).filter(|&number| is_prime(number)).map(|number| number.to_string()).collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

fn main() {
    let mut counts = BTreeMap::new();
    for _ in 0..250 {
        for text in primes::<20000>() {
            *counts.entry(text.chars().last()).or_insert(0u64) += 1;
        }
    }
    println!("{}", counts.len());
}
