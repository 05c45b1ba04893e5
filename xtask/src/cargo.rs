//! Runs cargo, and reads what it knows of the workspace.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub(crate) const BUILD: &str = "build --locked -p leash-cli --message-format=json-render-diagnostics";

/// The cargo that started this program, at the workspace's root, with these space-separated arguments.
pub(crate) fn cargo(arguments: &str) -> Command {
    at_root(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()), arguments)
}

/// The same for a program that runs cargo in its turn.
pub(crate) fn at_root(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    // `cargo run` describes this package in these. Build scripts that watch them would be rebuilt on every switch.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// The output of a command that must succeed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {program}"))?;
    ensure!(done.status.success(), "{program} ended with {}", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).trim_end().to_owned())
}

/// The `leash-cli` that `LEASH_CLI` names, as for the tests, or else a quick build.
pub(crate) fn debug_binary() -> Result<PathBuf> {
    match std::env::var_os("LEASH_CLI") {
        Some(path) => std::fs::canonicalize(path).context("cannot find the binary that LEASH_CLI names"),
        None => binary(&mut cargo(BUILD)),
    }
}

/// Builds the tests' probe program, optimised.
pub(crate) fn probe() -> Result<PathBuf> {
    binary(&mut cargo("build --quiet --locked --release -p leash-tests --bin probe --message-format=json"))
}

pub(crate) fn binary(build: &mut Command) -> Result<PathBuf> {
    built_program(&output(build)?, None)
}

/// The first executable in cargo's messages, or the one with this name.
pub(crate) fn built_program(messages: &str, name: Option<&str>) -> Result<PathBuf> {
    let messages = serde_json::Deserializer::from_str(messages).into_iter::<serde_json::Value>().flatten();
    let mut named = messages.filter(|message| name.is_none_or(|name| message["target"]["name"] == name));
    let path = named.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    path.with_context(|| format!("cargo built no {}", name.unwrap_or("binary")))
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) packages: Vec<Package>,
    pub(crate) workspace_root: PathBuf,
    pub(crate) target_directory: PathBuf,
}

#[derive(Default, Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) license: Option<String>,
    pub(crate) manifest_path: PathBuf,
    pub(crate) dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    /// `dev` or `build`; none for an ordinary dependency.
    pub(crate) kind: Option<String>,
}

impl Metadata {
    pub(crate) fn load() -> Result<Self> {
        Self::read("--no-deps")
    }

    /// With every package that a build for this machine may use.
    pub(crate) fn with_dependencies() -> Result<Self> {
        Self::read("--locked --filter-platform host-tuple")
    }

    fn read(flags: &str) -> Result<Self> {
        let json = output(&mut cargo(&format!("metadata --format-version 1 {flags}")))?;
        serde_json::from_str(&json).context("cannot read cargo metadata")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readmes_first_command_has_its_profile_and_one_program_to_run() {
        let (_, command) = include_str!("../../README.md").split_once("\ncargo run --profile ").unwrap();
        let profile = format!("[profile.{}]", command.split(' ').next().unwrap());
        assert!(include_str!("../../Cargo.toml").lines().any(|line| line == profile), "{profile}");
        // The workspace has other programs, and cargo does not choose among them.
        let metadata = output(&mut cargo("metadata --format-version 1 --no-deps")).unwrap();
        let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
        let named = metadata["packages"].as_array().unwrap().iter().filter_map(|it| it["default_run"].as_str());
        assert_eq!(named.collect::<Vec<_>>(), ["leash-cli"]);
    }
}
