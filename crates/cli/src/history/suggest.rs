//! `leash-cli suggest`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use leash::printable;
use serde_json::json;
use tools::Suggestion;

use crate::options::SessionOptions;
use crate::output;

pub(crate) fn execute(options: &SessionOptions) -> Result<u8> {
    let settings = options.sources().load()?;
    let workspace = super::filed_under(settings.workspace.clone());
    let denials = super::open_existing(&settings.host)?.map(|store| store.denials(&workspace)).transpose()?;
    let suggestion = Suggestion::new(settings, denials.unwrap_or_default())?;
    let Suggestion { read, write, hosts, left_out, .. } = &suggestion;
    match options.common.json {
        true => output::print_json(&json!({ "read": read, "write": write, "allow": hosts, "left_out": left_out })),
        false => output::print(&output::escape_unprintable(&toml(&suggestion))),
    }
    .map(|()| 0)
}

fn toml(suggestion: &Suggestion) -> String {
    let files = list("read", &spelled(&suggestion.read)) + &list("write", &spelled(&suggestion.write));
    let tables = [("fs", files), ("net", list("allow", &suggestion.hosts))];
    let mut text: String =
        tables.iter().filter(|(_, keys)| !keys.is_empty()).map(|(name, keys)| format!("\n[{name}]\n{keys}")).collect();
    let heading = if text.is_empty() {
        "# Nothing to suggest.\n"
    } else {
        "# Review this, then add it to leash.toml. Nothing was applied.\n"
    };
    // The targets are not named, so that none is pasted in by mistake.
    let mut counts = BTreeMap::<_, usize>::new();
    suggestion.left_out.iter().for_each(|(_, why)| *counts.entry(why).or_default() += 1);
    for (why, count) in counts {
        let _ = write!(text, "\n# {count} left out: {}. --json names them.", printable(why));
    }
    format!("{heading}{}\n", text.trim_end())
}

/// A config trims its entries, so a slash has to keep the space that a name ends in.
fn spelled(paths: &BTreeMap<PathBuf, u64>) -> BTreeMap<String, u64> {
    let spell = |path: &str| format!("{path}{}", if path.ends_with(char::is_whitespace) { "/" } else { "" });
    paths.iter().map(|(path, count)| (spell(&path.to_string_lossy()), *count)).collect()
}

/// A JSON string is a TOML string too.
fn list(key: &str, entries: &BTreeMap<impl serde::Serialize, u64>) -> String {
    let line = |(entry, count): (_, &u64)| {
        format!("    {}, # refused {count} time{}\n", json!(entry), if *count == 1 { "" } else { "s" })
    };
    if entries.is_empty() {
        String::new()
    } else {
        format!("{key} = [\n{}]\n", entries.iter().map(line).collect::<String>())
    }
}
