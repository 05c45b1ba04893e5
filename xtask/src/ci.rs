//! `cargo xtask ci`: every check that a change must pass.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::cargo::{Metadata, cargo, output, run};
use crate::{deny, fuzz, layers, libraries, lint, programs};

/// A step gives a sentence for each thing that it had to leave out.
type Step = fn() -> Result<Vec<String>>;

/// Quickest first, so that a failure comes early.
const STEPS: &[(&str, Step)] = &[
    ("fmt", || whole(fmt())),
    ("layers", || whole(layers::check(&Metadata::load()?))),
    ("examples", || lint::check(&Metadata::load()?)),
    ("keeper", || whole(keeper())),
    ("clippy", || whole(clippy())),
    ("test", test),
    ("libraries", || libraries::check(&Metadata::load()?)),
    ("machines", machines),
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

fn machines() -> Result<Vec<String>> {
    if !programs::EMULATORS.works() {
        return Ok(vec![format!("No other kernel was booted. Missing: {}.", programs::names(&[&programs::EMULATORS]))]);
    }
    whole(crate::machines::short_pass())
}

fn fmt() -> Result<()> {
    let manifests = ["Cargo.toml", "tests/fuzz/Cargo.toml", "tests/keeper/Cargo.toml"];
    manifests.iter().try_for_each(|manifest| run(cargo("fmt --all --check --manifest-path").arg(manifest)))
}

fn clippy() -> Result<()> {
    let metadata = Metadata::load()?;
    for targets in ["--all-targets", "--test clients"] {
        // The flag adds the entry points that the fuzz targets call.
        run(&mut cargo(&format!("clippy --workspace {targets} --locked -- -D warnings --cfg fuzzing")))?;
    }
    // These two are workspaces of their own.
    let apart = |name: &str, flags: &str| {
        let mut lint = cargo(&format!("clippy --manifest-path tests/{name}/Cargo.toml {flags} -- -D warnings"));
        lint.env("CARGO_TARGET_DIR", metadata.target_directory.join(name));
        lint
    };
    run(&mut apart("keeper", "--release"))?;
    fuzz::pin_versions(&metadata)?;
    run(apart("fuzz", "--no-default-features").env("RUSTFLAGS", "--cfg fuzzing"))
}

/// `tests/keeper` says why.
fn keeper() -> Result<()> {
    let target = Metadata::load()?.target_directory.join("keeper");
    run(cargo("build --release --manifest-path tests/keeper/Cargo.toml --target-dir").arg(&target))?;
    let symbols =
        output(std::process::Command::new("nm").arg("-Du").arg(target.join("release/libleash_keeper_check.so")))?;
    let needed = symbols.lines().filter_map(|line| line.trim().strip_prefix("U "));
    let needed: Vec<_> =
        needed.filter(|name| !["memset", "memcpy", "memmove"].iter().any(|own| name.starts_with(own))).collect();
    ensure!(needed.is_empty(), "the keeper's code needs {}", needed.join(", "));
    Ok(())
}

fn test() -> Result<Vec<String>> {
    let left_out =
        programs::tests_that_need(&programs::missing(), &Metadata::load()?.workspace_root.join("tests/suite"), "")?;
    let mut tests = cargo("test --workspace --locked --no-fail-fast -- --include-ignored --exact");
    tests.env("PATH", programs::with_own_tools(&Metadata::load()?)?);
    let unchecked = tempfile::NamedTempFile::new()?;
    tests.env("LEASH_UNCHECKED_LIST", unchecked.path());
    run(tests.args(left_out.iter().flat_map(|(test, _)| ["--skip", test])))?;
    // Someone who only confines commands leaves the proxy out.
    run(&mut cargo("test --locked --package leash-sandbox --no-default-features --lib --test embedding"))?;
    let unchecked: BTreeSet<_> = std::fs::read_to_string(unchecked)?.lines().map(String::from).collect();
    let left_out = left_out.iter().map(|(test, missing)| format!("{test} did not run. Missing: {missing}."));
    Ok(left_out.chain(unchecked).collect())
}
