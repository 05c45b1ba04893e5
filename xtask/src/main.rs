//! The project's own checks, benchmarks and release files: `cargo xtask --help`.

#![forbid(unsafe_code)]

mod arch;
mod bench;
mod cargo;
mod ci;
mod clients;
mod deny;
mod dist;
mod fuzz;
mod install;
mod layers;
mod libraries;
mod lint;
mod machines;
mod modules;
mod notices;
mod picture;
mod programs;
mod projects;
mod trusted_core;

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
    /// Build a static binary for each processor, with its tarball, .deb, wheel and npm tarball, in target/dist
    Dist,
    /// Generate the Python and TypeScript result types from the Rust ones
    Types,
    /// Run real projects' test suites with no sandbox and on both backends
    Projects(projects::Projects),
    /// Run real agents against a scripted model, through MCP and whole, on both backends
    Clients(clients::Clients),
    /// Draw the README's picture of the view, from a real run
    Picture,
    /// Boot other kernels, and run tests there on several file systems
    Machines(machines::Machines),
    /// Fuzz the parsers
    Fuzz(fuzz::Fuzz),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Ci(ci) => ci.execute(),
        Task::Bench(bench) => bench.execute(),
        Task::Clients(clients) => clients.execute(),
        Task::Fuzz(fuzz) => fuzz.execute(),
        Task::Projects(projects) => projects.execute(),
        Task::Picture => picture::write(&cargo::Metadata::load()?),
        Task::Machines(machines) => machines.execute(),
        Task::Types => libraries::types::write(&cargo::Metadata::load()?),
        Task::Dist => dist::build(&cargo::Metadata::load()?),
    }
}
