//! The project's own checks, benchmarks and release files: `cargo xtask --help`.

#![forbid(unsafe_code)]

mod bench;
mod cargo;
mod ci;
mod deny;
mod dist;
mod fuzz;
mod install;
mod layers;
mod lint;
mod notices;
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
    /// Build a tarball and a Python wheel in target/dist, and try each outside the checkout
    Dist,
    /// Fuzz the parsers
    Fuzz(fuzz::Fuzz),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Ci(ci) => ci.execute(),
        Task::Bench(bench) => bench.execute(),
        Task::Fuzz(fuzz) => fuzz.execute(),
        Task::Dist => dist::build(&cargo::Metadata::load()?),
    }
}
