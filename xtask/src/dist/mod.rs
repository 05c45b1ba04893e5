//! `cargo xtask dist`: for each processor, a wheel, an npm tarball, a `.deb` and a plain tarball that hold the same
//! static binary.

pub(crate) mod deb;
mod npm;
mod trial;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::trial::Trial;
use crate::arch::{AARCH64, HOST, X86_64};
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

    // Only this machine's binary can be run: it writes the manual for both, and `machines` tries the other.
    let shared = scratch.join("shared");
    for arch in [HOST].into_iter().chain([X86_64, AARCH64].into_iter().filter(|&arch| arch != HOST)) {
        let scratch = scratch.join(arch.name);
        let wheel = wheel::build(metadata, arch, &notices, &scratch.join("wheel"))?;
        let binary = wheel::binary(&wheel, &scratch.join("unpacked"))?;
        let headers = output(Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(&binary))?;
        ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "the binary is not static");
        if arch == HOST {
            documents(&binary, &notices, &shared)?;
        }
        let prefix = scratch.join(format!("leash-cli-{version}-{}-linux", arch.name));
        run(Command::new("cp").arg("--recursive").arg(&shared).arg(&prefix))?;
        run(Command::new("install").arg("-D").arg(&binary).arg(prefix.join("bin/leash-cli")))?;

        let package = npm::build(&library, arch, version, &binary, &notices, &scratch.join("npm"))?;
        let (tarball, deb) = (tarball(&prefix)?, deb::build(&prefix, arch, version, &scratch)?);
        let mut dist = metadata.target_directory.join("dist");
        if arch == HOST {
            wheel::install(metadata, &wheel, &scratch.join("python")).context("the wheel does not work")?;
            npm::install(&library, &package, &scratch.join("node")).context("the npm tarball does not work")?;
            let (folder, trial) = (scratch.join("root"), Trial::new(&scratch.join("root"))?);
            run(Command::new("tar").arg("--strip-components=1").arg("-xf").arg(&tarball).current_dir(&folder))?;
            trial.binary(&folder.join("bin/leash-cli")).context("the tarball's binary does not work")?;
            run(Command::new("dpkg-deb").arg("--extract").arg(&deb).arg(&folder))?;
            trial.binary(&folder.join("usr/bin/leash-cli")).context("the .deb's binary does not work")?;
        } else {
            dist.push(arch.name);
        }
        publish(&[tarball, deb, wheel, package], &dist)?;
    }
    Ok(())
}

/// Puts the files in place of earlier ones. Cargo keeps the builds of the profile `dist` in the same folder.
fn publish(files: &[PathBuf], dist: &Path) -> Result<()> {
    fs::create_dir_all(dist)?;
    for entry in dist.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| ["whl", "tgz", "gz", "deb"].iter().any(|ours| extension == *ours)) {
            fs::remove_file(path)?;
        }
    }
    run(Command::new("cp").args(files).arg(dist))?;
    let sums = output(Command::new("sha256sum").args(files.iter().filter_map(|it| it.file_name())).current_dir(dist))?;
    fs::write(dist.join("SHA256SUMS"), format!("{sums}\n"))?;
    println!("In {}:\n{sums}", dist.display());
    Ok(())
}

/// Fills a prefix with everything but the binary.
fn documents(binary: &Path, notices: &str, prefix: &Path) -> Result<()> {
    let place = |path: &str| -> Result<PathBuf> {
        let path = prefix.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };
    run(Command::new(binary).arg("manpages").arg(place("share/man/man1")?))?;
    for (shell, path) in COMPLETIONS {
        run(Command::new(binary).args(["completions", shell]).stdout(fs::File::create(place(path)?)?))?;
    }
    fs::write(place("share/doc/leash-cli/THIRD-PARTY-LICENSES")?, notices)?;
    let documents = ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs"];
    run(at_root("cp", "--recursive").args(documents).arg(place("share/doc/leash-cli")?))
}

fn tarball(prefix: &Path) -> Result<PathBuf> {
    let (tarball, name) = (prefix.with_added_extension("tar.gz"), prefix.file_name().context("it has no name")?);
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
    run(Command::new("tar").args(anonymous).arg("-czf").arg(&tarball).arg(name).current_dir(prefix.join("..")))?;
    Ok(tarball)
}
