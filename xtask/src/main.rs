//! The project's own checks: `cargo xtask ci`.

#![forbid(unsafe_code)]

mod cargo;
mod deny;
mod layers;

use anyhow::{Context, Result, bail};

use crate::cargo::{Metadata, cargo, run};

type Step = fn() -> Result<()>;

/// Quickest first, so that a failure comes early.
const STEPS: &[(&str, Step)] = &[
    ("fmt", || run(&mut cargo("fmt --all --check"))),
    ("layers", || layers::check(&Metadata::load()?)),
    ("clippy", || run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings"))),
    ("test", || run(&mut cargo("test --workspace --locked --no-fail-fast"))),
    ("doc", || run(cargo("doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings"))),
    ("deny", || deny::check(&Metadata::load()?)),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = STEPS.iter().map(|(name, _)| *name).collect();
    match arguments.split_first() {
        Some((task, only)) if task == "ci" && only.iter().all(|name| names.contains(&name.as_str())) => ci(only),
        _ => bail!("usage: cargo xtask ci [STEP]...\nsteps: {}", names.join(", ")),
    }
}

fn ci(only: &[String]) -> Result<()> {
    for (name, step) in STEPS {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            eprintln!("==> {name}");
            step().with_context(|| format!("step `{name}` failed; repeat it with `cargo xtask ci {name}`"))?;
        }
    }
    eprintln!("==> passed");
    Ok(())
}
