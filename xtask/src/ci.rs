//! `cargo xtask ci`: every check that a change must pass.

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::cargo::{Metadata, cargo, run};
use crate::{deny, layers, lint, programs};

/// A step gives a sentence for each thing that it had to leave out.
type Step = fn() -> Result<Vec<String>>;

/// Quickest first, so that a failure comes early.
const STEPS: &[(&str, Step)] = &[
    ("fmt", || whole(run(&mut cargo("fmt --all --check")))),
    ("layers", || whole(layers::check(&Metadata::load()?))),
    ("examples", || lint::check(&Metadata::load()?)),
    ("clippy", || whole(run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings")))),
    ("test", test),
    ("doc", || whole(run(cargo("doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings")))),
    ("deny", || whole(deny::check(&Metadata::load()?))),
];

#[derive(clap::Args)]
pub(crate) struct Ci {
    /// Run only these steps
    #[arg(value_name = "STEP", value_parser = PossibleValuesParser::new(STEPS.iter().map(|(name, _)| *name)))]
    only: Vec<String>,
    /// Fail if a program that some test needs is missing, instead of leaving those tests out
    #[arg(long)]
    complete: bool,
    /// Print the Debian packages of the missing programs, and check nothing
    #[arg(long, exclusive = true)]
    missing_packages: bool,
}

impl Ci {
    pub(crate) fn execute(self) -> Result<()> {
        if self.missing_packages {
            programs::missing().iter().for_each(|program| println!("{}", program.package));
            return Ok(());
        }
        if self.complete {
            let missing = programs::missing();
            ensure!(missing.is_empty(), "some tests need {}; install and try again", programs::names(&missing));
        }
        let mut left_out = Vec::new();
        for (name, step) in STEPS {
            if self.only.is_empty() || self.only.iter().any(|wanted| wanted == name) {
                eprintln!("==> {name}");
                let failure = || format!("step `{name}` failed; repeat it with `cargo xtask ci {name}`");
                left_out.extend(step().with_context(failure)?);
            }
        }
        eprintln!("==> passed{}", if left_out.is_empty() { "" } else { ", but not everything ran:" });
        left_out.iter().for_each(|what| eprintln!("    {what}"));
        Ok(())
    }
}

fn whole(outcome: Result<()>) -> Result<Vec<String>> {
    outcome.map(|()| Vec::new())
}

fn test() -> Result<Vec<String>> {
    let missing = programs::missing();
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    if missing.is_empty() {
        return whole(run(tests.args(["--", "--include-ignored"])));
    }
    run(&mut tests)?;
    Ok(vec![format!("The tests marked `ignored, needs ...` did not run. Missing: {}.", programs::names(&missing))])
}
