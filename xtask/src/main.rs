//! The project's own checks, benchmarks and release files: `cargo xtask --help`.

#![forbid(unsafe_code)]

mod bench;
mod cargo;
mod ci;
mod deny;
mod install;
mod layers;
mod lint;
mod programs;

use anyhow::Result;
use clap::Parser;

/// The project's own tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check that a change must pass
    Ci(ci::Ci),
    /// Measure leash against no sandbox and bubblewrap
    Bench(bench::Bench),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Ci(ci) => ci.execute(),
        Task::Bench(bench) => bench.execute(),
    }
}
