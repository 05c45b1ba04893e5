//! The wheel. Its build is the one that makes the static binary.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::trial::Trial;
use crate::arch::{Arch, as_shipped};
use crate::cargo::{Metadata, at_root, output, run};
use crate::install;

pub(super) fn build(metadata: &Metadata, arch: Arch, notices: &str, folder: &Path) -> Result<PathBuf> {
    // Maturin takes licences only from beside the manifest. The file is removed when this returns.
    let licenses = TempPath::try_from_path(metadata.workspace_root.join("crates/cli/LICENSE-THIRD-PARTY"))?;
    std::fs::write(&licenses, notices)?;
    let bin = install::python(metadata, "dist", &["maturin==1.9.6", "wheel==0.45.1"])?;
    // The caller checks that it needs no C library at all, in place of the audit.
    let mut maturin = at_root(bin.join("maturin"), "build --locked --compatibility linux");
    maturin.args(["--auditwheel", "skip", "--manifest-path", "crates/cli/Cargo.toml"]);
    run(as_shipped(&mut maturin, arch)?.arg("--out").arg(folder))?;

    // Maturin tags a wheel for one C library, and this one runs with either.
    let built = folder.read_dir()?.next().context("maturin built no wheel")??.path();
    let tags = ["manylinux_2_17", "manylinux2014", "musllinux_1_1"].map(|tag| format!("{tag}_{}", arch.name)).join(".");
    Ok(folder.join(output(Command::new(bin.join("wheel")).args(["tags", "--platform-tag", &tags]).arg(built))?))
}

/// Unpacks it, and gives its binary.
pub(super) fn binary(wheel: &Path, folder: &Path) -> Result<PathBuf> {
    run(Command::new("python3").args(["-m", "zipfile", "--extract"]).arg(wheel).arg(folder))?;
    let find = ["-path", "*/scripts/leash-cli", "-print", "-exec", "chmod", "755", "{}", "+"];
    output(Command::new("find").arg(folder).args(find)).map(PathBuf::from)
}

/// Installs it and runs the example.
pub(super) fn install(metadata: &Metadata, wheel: &Path, folder: &Path) -> Result<()> {
    let (trial, venv) = (Trial::new(folder)?, folder.join("venv"));
    run(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    let offline = ["install", "--quiet", "--no-index", "--disable-pip-version-check"];
    run(Command::new(venv.join("bin/pip")).args(offline).arg(wheel))?;

    trial.binary(&venv.join("bin/leash-cli"))?;
    trial
        .example(&venv.join("bin/python"), &metadata.workspace_root.join("crates/cli/clients/python/examples/first.py"))
}
