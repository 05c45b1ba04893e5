//! `cargo xtask fuzz`: runs the targets in `tests/fuzz`, one after the other.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::cargo::{Metadata, at_root, run};
use crate::install;

/// The parsers are safe Rust, so panics and assertions are the whole oracle: no sanitizer, and no nightly compiler.
const BUILD: &str = "--fuzz-dir tests/fuzz --sanitizer none --dev --target-dir";

#[derive(clap::Args)]
pub(crate) struct Fuzz {
    /// Run only these, of the files in tests/fuzz/src/bin
    #[arg(value_name = "TARGET")]
    only: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

impl Fuzz {
    pub(crate) fn execute(self) -> Result<()> {
        let metadata = Metadata::load()?;
        let (package, work) = (metadata.workspace_root.join("tests/fuzz"), metadata.target_directory.join("fuzz"));
        let mut targets = Vec::new();
        for entry in package.join("src/bin").read_dir()? {
            targets.extend(entry?.path().file_stem().map(|name| name.display().to_string()));
        }
        targets.sort();
        ensure!(self.only.iter().all(|name| targets.contains(name)), "the targets are: {}", targets.join(", "));

        let program = install::rust(&metadata, "cargo-fuzz", "0.13.2")?;
        pin_versions(&metadata)?;
        run(at_root(&program, &format!("build {BUILD}")).arg(&work))?;

        let mut failed = Vec::new();
        for target in targets.iter().filter(|target| self.only.is_empty() || self.only.contains(target)) {
            eprintln!("==> {target}");
            let [corpus, findings] = ["corpus", "findings"].map(|kind| work.join(kind).join(target));
            [&corpus, &findings].into_iter().try_for_each(fs::create_dir_all)?;
            sow(&package.join("seeds").join(target), &corpus)?;
            // Not /tmp, which is private inside a sandbox.
            let scratch = tempfile::Builder::new().prefix("leash-fuzz").tempdir_in("/var/tmp")?;
            let mut fuzzer = at_root(&program, &format!("run {target} {BUILD}"));
            fuzzer.args([&work, &corpus]).args([
                "--",
                "-verbosity=0",
                "-print_funcs=0",
                "-print_final_stats=1",
                "-timeout=20",
            ]);
            fuzzer.arg(format!("-max_total_time={}", self.seconds));
            fuzzer.arg(format!("-artifact_prefix={}/", findings.display())).env("TMPDIR", scratch.path());
            failed.extend(run(&mut fuzzer).is_err().then_some(target.as_str()));
        }
        ensure!(failed.is_empty(), "{} failed; the inputs are in {}/findings", failed.join(", "), work.display());
        Ok(())
    }
}

/// Gives the targets the versions that the product has.
pub(crate) fn pin_versions(metadata: &Metadata) -> Result<()> {
    let root = &metadata.workspace_root;
    fs::copy(root.join("Cargo.lock"), root.join("tests/fuzz/Cargo.lock"))?;
    Ok(())
}

/// Starts a corpus with the target's seed file, if it has one: the whole, and each line.
fn sow(seeds: &Path, corpus: &Path) -> Result<()> {
    let Ok(text) = fs::read_to_string(seeds) else { return Ok(()) };
    for (number, seed) in text.lines().chain([text.as_str()]).enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    Ok(())
}
