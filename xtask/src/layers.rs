//! Holds the crates to the layer table, and their modules to their order.

use anyhow::{Result, ensure};

use crate::cargo::{Metadata, Package};
use crate::modules;

/// Each member, and the members that it may depend on.
const LAYERS: &[(&str, &[&str])] = &[
    ("envelope-types", &[]),
    ("leash-sandbox", &["envelope-types"]),
    ("leash-capture", &["envelope-types"]),
    ("leash-tools", &["envelope-types", "leash-sandbox", "leash-capture"]),
    ("leash-store", &["envelope-types"]),
    ("leash-cli", &["envelope-types", "leash-sandbox", "leash-capture", "leash-tools", "leash-store"]),
    ("leash-tests", &["envelope-types", "leash-sandbox", "leash-capture", "leash-tools", "leash-store"]),
    ("xtask", &[]),
];

/// Outside crates that only some members may use, and why.
const RESERVED: &[(&str, &[&str], &str)] = &[
    // In `leash-tools` it is for `agents` alone, which only the binary uses.
    ("anyhow", &["leash-tools", "leash-cli", "leash-tests", "xtask"], "a public API has typed errors"),
    ("clap", &["leash-cli", "xtask"], "only the binary knows the command line"),
    ("rmcp", &["leash-cli", "leash-tests"], "only the binary knows MCP"),
    (
        "tokio",
        &["leash-sandbox", "leash-capture", "leash-tools", "leash-cli", "leash-tests", "xtask"],
        "the data shapes and the store need no runtime",
    ),
];

pub(crate) fn check(metadata: &Metadata) -> Result<()> {
    let mut faults: Vec<String> = metadata.packages.iter().flat_map(faults).collect();
    faults.extend(modules::faults(&metadata.workspace_root)?);
    faults.extend(crate::trusted_core::faults(&metadata.workspace_root)?);
    ensure!(faults.is_empty(), "the tables in xtask/src/{{layers,modules}}.rs are broken:\n  {}", faults.join("\n  "));
    Ok(())
}

fn faults(package: &Package) -> Vec<String> {
    let name = package.name.as_str();
    let Some((_, allowed)) = LAYERS.iter().find(|(member, _)| *member == name) else {
        return vec![format!("{name} has no row")];
    };
    let mut faults = Vec::new();
    for dependency in &package.dependencies {
        let used = dependency.name.as_str();
        if LAYERS.iter().any(|(member, _)| *member == used) && !allowed.contains(&used) {
            faults.push(format!("{name} may not depend on {used}"));
        }
        if let Some((_, users, reason)) = RESERVED.iter().find(|(reserved, ..)| *reserved == used)
            && dependency.kind.is_none()
            && !users.contains(&name)
        {
            faults.push(format!("{name} may not depend on {used}: {reason}"));
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cargo::Dependency;

    fn faults_of(name: &str, dependency: &str) -> Vec<String> {
        faults(&Package {
            name: name.into(),
            dependencies: vec![Dependency { name: dependency.into(), kind: None }],
            ..Package::default()
        })
    }

    #[test]
    fn only_the_tables_edges_pass() {
        assert!(faults_of("leash-tools", "leash-capture").is_empty());
        assert_eq!(faults_of("leash-tools", "leash-store"), ["leash-tools may not depend on leash-store"]);
        assert_eq!(faults_of("envelope-types", "tokio").len(), 1);
        assert_eq!(faults_of("newcomer", "serde"), ["newcomer has no row"]);
    }
}
