//! Finds the owner's rules that restrict a client's own shell. The client does not apply them to leash's.

use serde_json::Value;

use super::clients::Client;
use super::facts::Facts;
use super::{file, json};

/// Each rule that can be read, with its file.
pub(super) fn find(client: Client, facts: &Facts) -> Vec<String> {
    let (files, lists, prefix): (&[&str], &[&str], _) = match client {
        Client::ClaudeCode => (
            &[".claude/settings.json", ".claude/settings.local.json", "~/.claude/settings.json"],
            &["/permissions/deny", "/permissions/ask"],
            "Bash(",
        ),
        Client::Gemini => (
            &[".gemini/settings.json", "~/.gemini/settings.json"],
            &["/tools/exclude", "/tools/core"],
            "run_shell_command(",
        ),
        Client::Cursor => (&[".cursor/cli.json", "~/.cursor/cli-config.json"], &["/permissions/deny"], "Shell("),
        Client::Vscode => {
            (&[".vscode/settings.json", "~/.config/Code/User/settings.json"], &["/chat.tools.terminal.autoApprove"], "")
        }
        // Its rules are programs in Starlark.
        Client::Codex => return Vec::new(),
    };
    let mut found = Vec::new();
    for name in files {
        let Some(settings) = read(facts, name) else { continue };
        let rules = lists.iter().filter_map(|list| settings.pointer(list)).flat_map(restrictions);
        let rules = rules.filter(|rule| rule.starts_with(prefix) && *rule != "Shell(*)");
        found.extend(rules.map(|rule| format!("{rule}, in {name}")));
    }
    found
}

fn read(facts: &Facts, name: &str) -> Option<Value> {
    let path = match name.strip_prefix("~/") {
        Some(rest) => facts.host.home()?.join(rest),
        None => facts.workspace.join(name),
    };
    json::parse(&file::read(&path).ok()??.1)
}

/// A list's entries, or the keys of a map that are switched off.
fn restrictions(rules: &Value) -> Vec<&str> {
    match rules {
        Value::Array(list) => list.iter().filter_map(Value::as_str).collect(),
        Value::Object(map) => map.iter().filter(|(_, on)| **on == false).map(|(rule, _)| rule.as_str()).collect(),
        _ => Vec::new(),
    }
}
