//! The package for Debian and Ubuntu.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::cargo::{at_root, run};

/// Packs what `prefix` holds as `/usr`.
pub(crate) fn build(prefix: &Path, arch: Arch, version: &str, folder: &Path) -> Result<PathBuf> {
    let (root, package) = (folder.join("deb"), folder.join(format!("leash-cli_{version}_{}.deb", arch.debian)));
    let control = root.join("DEBIAN");
    fs::create_dir_all(&control)?;
    run(Command::new("cp").arg("--recursive").arg(prefix).arg(root.join("usr")))?;
    for script in ["postinst", "postrm"] {
        run(at_root("install", "xtask/src/dist/apparmor.sh").arg(control.join(script)))?;
    }
    let fields = format!(
        "Package: leash-cli\nVersion: {version}\nArchitecture: {}\nMaintainer: The Leash project\nSection: devel\n\
         Priority: optional\nRecommends: git\nDescription: Runs an AI agent's commands in a kernel sandbox\n",
        arch.debian
    );
    fs::write(control.join("control"), fields)?;
    run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(&root))?;
    let mut pack = Command::new("dpkg-deb");
    run(pack.args(["--root-owner-group", "-Zgzip", "--build"]).arg(root).arg(&package).stdout(std::io::stderr()))?;
    Ok(package)
}
