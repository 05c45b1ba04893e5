//! The licences of the crates that are linked into the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;

use crate::cargo::{Metadata, Package, cargo, output};

/// A list of the crates, and then each distinct text once, under the crates that carry it.
pub(crate) fn gather() -> Result<String> {
    let tree =
        output(&mut cargo("tree --locked -p leash-cli --edges normal,no-proc-macro --prefix none --color never"))?;
    let linked: BTreeSet<Vec<&str>> = tree.lines().map(|line| line.split(' ').take(2).collect()).collect();
    let metadata = Metadata::with_dependencies()?;
    let is_foreign = |package: &&Package| !package.manifest_path.starts_with(metadata.workspace_root.join("crates"));

    let mut notices = String::from(
        "leash-cli is statically linked with the GNU C Library, which is under the LGPL, version 2.1 or later:\n\
         https://www.gnu.org/software/libc/. To link it with another version, run `cargo xtask dist` in its source.\n\n\
         It contains these crates.\n\n",
    );
    let mut texts: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for package in metadata.packages.iter().filter(is_foreign) {
        let Package { name, version, license, manifest_path, .. } = package;
        if !linked.contains(&vec![name.as_str(), &format!("v{version}")]) {
            continue;
        }
        notices += &format!("{name} {version}: {}\n", license.as_deref().unwrap_or("see below"));
        for entry in fs::read_dir(manifest_path.with_file_name(""))? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().to_uppercase();
            if ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| file.starts_with(start))
                && entry.path().is_file()
            {
                texts.entry(String::from_utf8_lossy(&fs::read(entry.path())?).into_owned()).or_default().push(name);
            }
        }
    }
    notices.extend(texts.iter().map(|(text, crates)| format!("\n==== {} ====\n\n{text}", crates.join(", "))));
    Ok(notices)
}
