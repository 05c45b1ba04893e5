//! Installs what a task needs under `target/tools`, once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{Metadata, cargo, run};

/// A cargo subcommand's program: the one on `PATH` if it has this version, or else one of our own. The version is one
/// that the pinned toolchain can build.
pub(crate) fn rust(metadata: &Metadata, name: &str, version: &str) -> Result<PathBuf> {
    let root = metadata.target_directory.join("tools");
    let own = root.join("bin").join(name);
    let works = |program: &PathBuf| {
        let answer = Command::new(program).arg("--version").output();
        answer
            .is_ok_and(|answer| String::from_utf8_lossy(&answer.stdout).split_whitespace().any(|word| word == version))
    };
    if let Some(found) = [PathBuf::from(name), own.clone()].into_iter().find(works) {
        return Ok(found);
    }
    eprintln!("installing {name} into {}", root.display());
    // Unoptimised, it builds in a fraction of the time and still does its work in seconds.
    let mut install = cargo("install --locked --debug --force --root");
    run(install.arg(&root).args([name, "--version", version]).env("CARGO_PROFILE_DEV_DEBUG", "false"))
        .with_context(|| format!("cannot install {name}"))?;
    Ok(own)
}

/// The `bin` folder of a virtual environment that has these packages.
pub(crate) fn python(metadata: &Metadata, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(metadata, &format!("python-{name}"), packages, |folder| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        let quietly = ["install", "--quiet", "--disable-pip-version-check"];
        run(Command::new(folder.join("bin/pip")).args(quietly).args(packages).stdout(std::io::stderr()))
    })?;
    Ok(folder.join("bin"))
}

/// As [`python`], with uv, which installs a few hundred packages in seconds.
pub(crate) fn python_with_uv(metadata: &Metadata, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(metadata, &format!("python-{name}"), packages, |folder| {
        run(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(folder))?;
        let mut uv = Command::new(python(metadata, "uv", &["uv==0.14.0"])?.join("uv"));
        uv.args(["pip", "install", "--quiet", "--no-cache", "--python"]).arg(folder.join("bin/python"));
        run(uv.args(packages).stdout(std::io::stderr()))
    })?;
    Ok(folder.join("bin"))
}

/// The `bin` folder of exactly these packages of conda-forge, without those that they name.
pub(crate) fn conda(metadata: &Metadata, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(metadata, &format!("conda-{name}"), packages, |folder| {
        fs::remove_dir(folder)?;
        let quietly = ["create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(quietly).arg(folder).args(packages).stdout(std::io::stderr()))
    })?;
    Ok(folder.join("bin"))
}

/// A project that has these packages in `node_modules`, and their archives in `cache`.
pub(crate) fn node(metadata: &Metadata, name: &str, packages: &[&str]) -> Result<PathBuf> {
    once(metadata, &format!("node-{name}"), packages, |folder| {
        fs::write(folder.join("package.json"), r#"{"private": true}"#)?;
        let quietly = ["install", "--save-exact", "--no-audit", "--no-fund", "--loglevel=error", "--cache=cache"];
        // With each archive's address in the lock file, the cache alone is enough for another install.
        let mut npm = Command::new("npm");
        npm.args(quietly).arg("--omit-lockfile-registry-resolved=false");
        run(npm.args(packages).current_dir(folder).stdout(std::io::stderr()))
    })
}

/// The folder of a project's programs, as its lock file has them.
pub(crate) fn locked_node(project: &Path) -> Result<PathBuf> {
    let (receipt, wanted) = (project.join("node_modules/.installed"), fs::read(project.join("package-lock.json"))?);
    if !fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        let quietly = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
        run(Command::new("npm").args(quietly).current_dir(project).stdout(std::io::stderr()))?;
        fs::write(receipt, wanted)?;
    }
    Ok(project.join("node_modules/.bin"))
}

/// Fills the folder anew unless an earlier run finished with the same packages.
fn once(metadata: &Metadata, name: &str, packages: &[&str], fill: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = metadata.target_directory.join("tools").join(name);
    // A virtual environment stops working when the checkout moves.
    let (receipt, wanted) = (folder.join(".installed"), format!("{} {packages:?}", folder.display()));
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(folder);
    }
    eprintln!("installing {} into {}", packages.join(", "), folder.display());
    empty_folder(&folder)?;
    fill(&folder).with_context(|| format!("cannot install {}", packages.join(", ")))?;
    fs::write(receipt, wanted)?;
    Ok(folder)
}

/// Makes the folder, without whatever it held.
pub(crate) fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}
