//! `cargo xtask dist`: a tarball and a wheel that hold the same binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{Metadata, at_root, output, run};
use crate::install::{self, empty_folder};
use crate::notices;

/// Where each shell looks, under a prefix such as `/usr/local`.
const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "share/bash-completion/completions/leash-cli"),
    ("zsh", "share/zsh/site-functions/_leash-cli"),
    ("fish", "share/fish/vendor_completions.d/leash-cli.fish"),
];

pub(crate) fn build(metadata: &Metadata) -> Result<()> {
    let dist = metadata.target_directory.join("dist");
    empty_folder(&dist)?;
    // Not /tmp, which is private inside the sandbox.
    let scratch = tempfile::Builder::new().prefix("leash-dist").tempdir_in("/var/tmp")?;
    let scratch = scratch.path().canonicalize()?;

    let wheel = wheel(metadata, &dist)?;
    let binary = install_wheel(&wheel, &scratch.join("venv"))?;
    try_out(&binary, &scratch.join("wheel")).context("the wheel's binary does not work")?;

    let tarball = tarball(metadata, &binary, &scratch, &dist)?;
    let prefix = scratch.join("prefix");
    fs::create_dir(&prefix)?;
    run(Command::new("tar").arg("--strip-components=1").arg("-xf").arg(&tarball).current_dir(&prefix))?;
    try_out(&prefix.join("bin/leash-cli"), &scratch.join("tarball")).context("the tarball's binary does not work")?;

    let names = [&tarball, &wheel].into_iter().filter_map(|path| path.file_name());
    let sums = output(Command::new("sha256sum").args(names).current_dir(&dist))?;
    fs::write(dist.join("SHA256SUMS"), format!("{sums}\n"))?;
    println!("In {}, each installed and tried:\n{sums}", dist.display());
    Ok(())
}

fn wheel(metadata: &Metadata, dist: &Path) -> Result<PathBuf> {
    let maturin = install::python(metadata, "dist", &["maturin==1.9.6"])?.join("maturin");
    run(at_root(maturin, "build --release --locked --manifest-path crates/cli/Cargo.toml --out").arg(dist))?;
    Ok(dist.read_dir()?.next().context("maturin built no wheel")??.path())
}

fn install_wheel(wheel: &Path, venv: &Path) -> Result<PathBuf> {
    run(Command::new("python3").args(["-m", "venv"]).arg(venv))?;
    let offline = ["install", "--quiet", "--no-index", "--disable-pip-version-check"];
    run(Command::new(venv.join("bin/pip")).args(offline).arg(wheel))?;
    Ok(venv.join("bin/leash-cli"))
}

fn tarball(metadata: &Metadata, binary: &Path, scratch: &Path, dist: &Path) -> Result<PathBuf> {
    let package =
        metadata.packages.iter().find(|package| package.name == "leash-cli").context("leash-cli is missing")?;
    let name = format!("leash-cli-{}-{}-linux", package.version, std::env::consts::ARCH);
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
    fs::write(place("share/doc/leash-cli/THIRD-PARTY-LICENSES")?, notices::gather()?)?;
    let documents = ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs"];
    run(at_root("cp", "--recursive").args(documents).arg(place("share/doc/leash-cli")?))?;

    let tarball = dist.join(format!("{name}.tar.gz"));
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
    run(Command::new("tar").args(anonymous).arg("-czf").arg(&tarball).arg(&name).current_dir(scratch))?;
    Ok(tarball)
}

/// Does the main job: a command runs, and its write to the home folder is refused and reported.
fn try_out(binary: &Path, folder: &Path) -> Result<()> {
    let [workspace, home, tmp] = ["workspace", "home", "tmp"].map(|name| folder.join(name));
    [&workspace, &home, &tmp].into_iter().try_for_each(fs::create_dir_all)?;
    let mut leash = Command::new(binary);
    leash.current_dir(&workspace).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &home).env("TMPDIR", &tmp);
    let answer = output(leash.args(["run", "--json", "-c", "echo hi; touch ~/x 2>/dev/null; true"]))?;
    let (envelope, decoy): (Value, _) = (serde_json::from_str(&answer)?, home.join("x"));
    let reported = envelope["denials"][0]["target"].as_str() == decoy.to_str();
    ensure!(envelope["stdout"] == "hi\n" && reported && !decoy.exists(), "it answered {answer}");
    Ok(())
}
