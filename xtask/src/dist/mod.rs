//! `cargo xtask dist`: a wheel, an npm tarball and a plain tarball that hold the same static binary.

mod npm;
mod trial;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::trial::Trial;
use crate::cargo::{Metadata, at_root, output, run};
use crate::libraries::Library;
use crate::notices;

/// Where each shell looks, under a prefix such as `/usr/local`.
const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "share/bash-completion/completions/leash-cli"),
    ("zsh", "share/zsh/site-functions/_leash-cli"),
    ("fish", "share/fish/vendor_completions.d/leash-cli.fish"),
];

pub(crate) fn build(metadata: &Metadata) -> Result<()> {
    let package = metadata.packages.iter().find(|package| package.name == "leash-cli");
    let version = &package.context("leash-cli is missing")?.version;
    let (library, notices) = (Library::compiled(metadata)?, notices::gather()?);
    // Not /tmp, which is private inside the sandbox.
    let scratch = tempfile::Builder::new().prefix("leash-dist").tempdir_in("/var/tmp")?;
    let scratch = scratch.path().canonicalize()?;

    let wheel = wheel::build(metadata, &notices, &scratch.join("wheel"))?;
    let binary = wheel::install(metadata, &wheel, &scratch.join("python")).context("the wheel does not work")?;

    let package = npm::build(&library, version, &binary, &notices, &scratch.join("npm"))?;
    npm::install(&library, &package, &scratch.join("node")).context("the npm tarball does not work")?;

    let (tarball, prefix) = (tarball(version, &binary, &notices, &scratch)?, scratch.join("prefix"));
    let trial = Trial::new(&prefix)?;
    run(Command::new("tar").arg("--strip-components=1").arg("-xf").arg(&tarball).current_dir(&prefix))?;
    trial.binary(&prefix.join("bin/leash-cli")).context("the tarball's binary does not work")?;

    publish(&[tarball, wheel, package], &metadata.target_directory.join("dist"))
}

/// Puts the files in place of earlier ones. Cargo keeps the builds of the profile `dist` in the same folder.
fn publish(files: &[PathBuf], dist: &Path) -> Result<()> {
    fs::create_dir_all(dist)?;
    for entry in dist.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| ["whl", "tgz", "gz"].iter().any(|ours| extension == *ours)) {
            fs::remove_file(path)?;
        }
    }
    run(Command::new("cp").args(files).arg(dist))?;
    let sums = output(Command::new("sha256sum").args(files.iter().filter_map(|it| it.file_name())).current_dir(dist))?;
    fs::write(dist.join("SHA256SUMS"), format!("{sums}\n"))?;
    println!("In {}, each installed and tried:\n{sums}", dist.display());
    Ok(())
}

fn tarball(version: &str, binary: &Path, notices: &str, scratch: &Path) -> Result<PathBuf> {
    let name = format!("leash-cli-{version}-{}-linux", std::env::consts::ARCH);
    let place = |path: &str| -> Result<PathBuf> {
        let path = scratch.join(&name).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };
    fs::copy(binary, place("bin/leash-cli")?)?;
    run(Command::new(binary).arg("manpages").arg(place("share/man/man1")?))?;
    for (shell, path) in COMPLETIONS {
        run(Command::new(binary).args(["completions", shell]).stdout(fs::File::create(place(path)?)?))?;
    }
    fs::write(place("share/doc/leash-cli/THIRD-PARTY-LICENSES")?, notices)?;
    let documents = ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs"];
    run(at_root("cp", "--recursive").args(documents).arg(place("share/doc/leash-cli")?))?;

    let tarball = scratch.join(format!("{name}.tar.gz"));
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
    run(Command::new("tar").args(anonymous).arg("-czf").arg(&tarball).arg(&name).current_dir(scratch))?;
    Ok(tarball)
}
