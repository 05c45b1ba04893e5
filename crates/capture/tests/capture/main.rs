//! The crate's behaviour, through its public API.

#![cfg(test)]

mod cap;
mod clean;
mod spill;

use capture::{Capture, Captured, Keep};
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn captured(bytes: &[u8], chunk: usize, cap: usize, keep: Keep) -> Captured {
    let mut capture = Capture::new(cap, keep);
    bytes.chunks(chunk).for_each(|chunk| capture.push(chunk));
    capture.finish()
}
