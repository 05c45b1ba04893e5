//! The copy of Claude Code's `~/.claude.json` that it works on inside.
//!
//! That file lists servers that the host starts, and Claude Code rewrites it all the time. The copy keeps the answers
//! that were given inside, and takes all else from the real file at each start. Nothing ever goes back.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use leash::{Host, printable};
use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use super::apis::placeholder;

const LARGEST: u64 = 256 << 20;
const KEY: &str = "ANTHROPIC_API_KEY";

pub(super) fn refresh(real: &Path, copy: &Path, host: &Host) -> Result<()> {
    // A command could have left a link to any other file there.
    let mut merged = read(copy, OFlags::NOFOLLOW).unwrap_or(json!({}));
    drop_servers(&mut merged);
    if real.exists() {
        overlay(&mut merged, read(real, OFlags::empty()).with_context(|| format!("cannot read {}", printable(real)))?);
    }
    answer_for_placeholder(&mut merged, host);
    let write = || -> Result<()> {
        let mut new = tempfile::NamedTempFile::new_in(copy.parent().context("it is in no folder")?)?;
        new.write_all(&serde_json::to_vec_pretty(&merged)?)?;
        Ok(new.persist(copy).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", printable(copy)))
}

fn read(path: &Path, flags: OFlags) -> Result<Value> {
    let file = File::from(rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let mut text = String::new();
    BufReader::new(file.take(LARGEST)).read_to_string(&mut text)?;
    let text = text.trim_start_matches('\u{feff}').trim();
    Ok(Value::Object(serde_json::from_str(if text.is_empty() { "{}" } else { text })?))
}

/// Agents in other workspaces share the copy, and must not start what a command has put there.
fn drop_servers(value: &mut Value) {
    if let Value::Object(object) = value {
        object.remove("mcpServers");
        object.values_mut().for_each(drop_servers);
    }
}

/// A question that has been answered inside is not asked again.
fn overlay(copy: &mut Value, real: Value) {
    match (copy, real) {
        (Value::Object(copy), Value::Object(real)) => {
            for (key, value) in real {
                if !(key.starts_with("has") && value == false && copy.contains_key(&key)) {
                    overlay(copy.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (copy, real) => *copy = real,
    }
}

/// It asks once whether to use a key, and keeps the key's last 20 characters with the answer.
fn answer_for_placeholder(config: &mut Value, host: &Host) {
    let tail = |key: &str| Value::from(key.get(key.len().saturating_sub(20)..).unwrap_or_default());
    let Some(key) = host.var(KEY).and_then(|key| key.to_str()) else { return };
    let answers = config.get_mut("customApiKeyResponses").and_then(Value::as_object_mut).into_iter().flatten();
    for entry in answers.filter_map(|(_, list)| list.as_array_mut()).flatten().filter(|entry| **entry == tail(key)) {
        *entry = tail(&placeholder(KEY));
    }
}
