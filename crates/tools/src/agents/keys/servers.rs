//! The owner's MCP servers that are given keys. The client starts the shim instead, and the supervisor the server.

use std::collections::BTreeMap;
use std::path::Path;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::Collector;
use super::leaves::{Leaf, children, is_secret_variable};
use crate::agents::steps::{SERVER_SHIM, Server};

/// Rewrites each such entry, at any depth below `path`.
pub(super) fn take(collector: &mut Collector, file: &Path, value: &mut Value, path: &mut Vec<String>) {
    let syntax = collector.syntax;
    let is_entry = path.iter().rev().nth(1).is_some_and(|table| table == syntax.table);
    let Some(entry) = value.as_object_mut().filter(|entry| is_entry && entry.contains_key("command")) else {
        for (key, inner) in children(value) {
            path.push(key);
            take(collector, file, inner, path);
            path.pop();
        }
        return;
    };
    let Some(server) = read(collector, file, entry) else { return };
    let id = Leaf { path, url: None }.id(file);
    entry.retain(|key, _| ![syntax.variables, "env_vars", "args"].contains(&key.as_str()));
    match syntax.command_is_list {
        true => entry.extend([("command".into(), json!([SERVER_SHIM, id]))]),
        false => entry.extend([("command".into(), json!(SERVER_SHIM)), ("args".into(), json!([id]))]),
    }
    if !collector.is_another_projects(path) {
        collector.found.servers.insert(id, server);
    }
}

/// Nothing if it has no variables, and no argument that looks like a key.
fn read(collector: &Collector, file: &Path, entry: &Map<String, Value>) -> Option<Server> {
    let texts = |key: &str| match entry.get(key) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        other => Vec::from_iter(other.and_then(Value::as_str)),
    };
    let (words, passed) = ([texts("command"), texts("args")].concat(), texts("env_vars"));
    let given = Vec::from_iter(entry.get(collector.syntax.variables).and_then(Value::as_object).into_iter().flatten());
    let names_key = |word: &&str| is_secret_variable(word.split(['=', ':']).next().unwrap_or_default(), word);
    if given.is_empty() && passed.is_empty() && !words.iter().skip(1).any(names_key) {
        return None;
    }
    let expand = |text: &str| expand(collector, file, text);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), expand);
    let mut variables: BTreeMap<_, _> =
        passed.into_iter().filter_map(|name| Some((name.into(), variable(collector, name)?))).collect();
    variables.extend(given.into_iter().map(|(name, value)| (name.clone(), text(value))));
    let folder = std::env::current_dir().unwrap_or_default().join(texts("cwd").pop().map(expand).unwrap_or_default());
    Some(Server { words: words.into_iter().map(expand).collect(), variables, folder })
}

fn variable(collector: &Collector, name: &str) -> Option<String> {
    let given = collector.owners.config.env.set.get(name).or(collector.found.variables.get(name)).cloned();
    given.or_else(|| collector.owners.host.var(name)?.to_str().map(String::from))
}

/// Fills in the references that this client would have.
fn expand(collector: &Collector, file: &Path, text: &str) -> String {
    const REFERENCE: &str = r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)|\{env:(\w+)\}|\{file:([^}]+)\}";
    let marks = collector.syntax.expands;
    let Some(pattern) = marks.iter().any(|mark| text.contains(mark)).then(|| Regex::new(REFERENCE).ok()).flatten()
    else {
        return text.into();
    };
    let value = |found: &Captures| {
        let group = |at: usize| found.get(at).map(|part| part.as_str());
        if !marks.iter().any(|mark| found[0].starts_with(mark)) {
            return found[0].to_owned();
        }
        let content = group(5).and_then(|name| {
            let path = file.parent()?.join(collector.owners.host.expand_home(name.as_ref())?);
            let text = crate::config::read_secret_file(&path, collector.owners.workspace.as_deref()).ok()?;
            Some(text.trim().to_owned())
        });
        let named = group(1).or(group(3)).or(group(4)).and_then(|name| variable(collector, name));
        // A shell among the server's words may know a variable that the client does not.
        let unknown = found[0].starts_with('$').then(|| group(2).unwrap_or(&found[0]).to_owned());
        content.or(named).or(unknown).unwrap_or_default()
    };
    pattern.replace_all(text, value).into_owned()
}
