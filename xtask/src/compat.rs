//! `cargo xtask compat`: a program written against the release still compiles.

use anyhow::Result;

use crate::cargo::{Metadata, at_root, run};
use crate::install;

const RELEASE: &str = "ff9f4b4";

pub(crate) fn check(metadata: &Metadata) -> Result<()> {
    let program = install::rust(metadata, "cargo-semver-checks", "0.51.0")?;
    // Whatever the version numbers say, additions pass and breaks do not.
    run(at_root(program, "semver-checks --workspace --release-type minor --baseline-rev").arg(RELEASE))
}
