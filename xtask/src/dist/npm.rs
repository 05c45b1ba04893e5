//! The npm tarball. The binary is in a package for its platform, which is bundled so that this one file installs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::trial::Trial;
use crate::arch::Arch;
use crate::cargo::{at_root, output, run};
use crate::libraries::Library;

pub(super) fn build(
    library: &Library,
    arch: Arch,
    version: &str,
    binary: &Path,
    notices: &str,
    folder: &Path,
) -> Result<PathBuf> {
    let cpu = arch.npm;
    let name = format!("leash-cli-linux-{cpu}");
    let platform = folder.join("node_modules").join(&name);
    [platform.join("bin"), folder.join("build")].iter().try_for_each(fs::create_dir_all)?;
    run(at_root("cp", "README.md LICENSE-MIT LICENSE-APACHE").arg(folder))?;
    run(Command::new("cp").arg("--recursive").arg(library.folder.join("build/src")).arg(folder.join("build")))?;
    fs::copy(binary, platform.join("bin/leash-cli"))?;
    fs::write(platform.join("THIRD-PARTY-LICENSES"), notices)?;

    let mut package: Value = serde_json::from_slice(&fs::read(library.folder.join("package.json"))?)?;
    let own = json!({ "name": name, "version": version, "license": package["license"], "os": ["linux"], "cpu": [cpu] });
    fs::write(platform.join("package.json"), format!("{own:#}\n"))?;
    if let Some(fields) = package.as_object_mut() {
        fields.retain(|field, _| !["scripts", "devDependencies", "prettier"].contains(&field.as_str()));
    }
    package["version"] = version.into();
    package["bin"] = json!({ "leash-cli": format!("node_modules/{name}/bin/leash-cli") });
    package["optionalDependencies"] = json!({ &name: version });
    package["bundleDependencies"] = json!([name]);
    fs::write(folder.join("package.json"), format!("{package:#}\n"))?;
    Ok(folder.join(output(Command::new("npm").args(["pack", "--silent"]).current_dir(folder))?))
}

/// Installs it, compiles the example against its types, and runs that.
pub(super) fn install(library: &Library, tarball: &Path, folder: &Path) -> Result<()> {
    let trial = Trial::new(folder)?;
    fs::write(folder.join("package.json"), r#"{"private": true, "type": "module"}"#)?;
    let offline = ["install", "--offline", "--ignore-scripts", "--no-audit", "--no-fund", "--silent", "--cache=cache"];
    run(Command::new("npm").args(offline).arg(tarball).current_dir(folder))?;
    trial.binary(&folder.join("node_modules/.bin/leash-cli"))?;

    fs::copy(library.folder.join("examples/first.ts"), folder.join("first.ts"))?;
    let mut tsc = library.tool("tsc --strict --module nodenext --target es2022 --types node first.ts --typeRoots");
    run(tsc.arg(library.folder.join("node_modules/@types")).current_dir(folder))?;
    let node = output(Command::new("node").args(["--print", "process.execPath"]))?;
    trial.example(Path::new(&node), &folder.join("first.js"))
}
