//! Claude Code.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use leash::{AgentFiles, Host, printable};
use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::file::write_json;
use crate::agents::edit::{Change, Content, Edit, File, TOP};
use crate::agents::facts::{Facts, Place, escaped};
use crate::agents::profile::{ANTHROPIC, API, Api, Copied, Profile, placeholder, usual};
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "claude-code", aliases: &["claude"], title: "Claude Code",
    // With no default, a variable that is not set would make the whole file invalid.
    server: ServerSyntax { reference: Some(["${", ":-}"]), ..ServerSyntax::COMMON },
    plan,
    retired: None,
    shell_rules: &[(&[".claude/settings.json", ".claude/settings.local.json", "$CLAUDE_CONFIG_DIR/settings.json"],
        Form::Lists { tool: "Bash(", deny: "/permissions/deny", ask: Some("/permissions/ask") })],
    profile: Some(&PROFILE),
};

#[rustfmt::skip]
static PROFILE: Profile = Profile {
    program: "claude", package: "@anthropic-ai/claude-code",
    processes: &["claude"],
    expects: &["$CLAUDE_CONFIG_DIR/plugins"],
    own_variables: Some("/env"),
    copied: Some(Copied { real: "~/.claude.json", copy: "~/.claude/.claude.json", refresh: refresh_copy }),
    apis: &[Api { url: ANTHROPIC, moved_by: &["ANTHROPIC_BASE_URL"],
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"], ..API }],
    hosts: &["api.anthropic.com:443", "platform.claude.com:443"],
    pass: &["ANTHROPIC_", "CLAUDE_", "DISABLE_", "ENABLE_", "BASH_DEFAULT_", "BASH_MAX_", "MCP_", "MAX_THINKING_",
        "MAX_MCP_", "API_TIMEOUT_", "USE_BUILTIN_RIPGREP"],
    set: &[("CLAUDE_CONFIG_DIR", "$CLAUDE_CONFIG_DIR"), ("DISABLE_AUTOUPDATER", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")],
    arguments: &["--settings", r#"{"sandbox":{"enabled":false},"disableDeepLinkRegistration":"disable"}"#],
    quiet: &["*.datadoghq.com", "*.sentry.io", "downloads.claude.ai"],
    resume: "--continue",
    ..usual(AgentFiles::CLAUDE_CODE)
};

fn plan(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    // A leading `//` is the root: a single slash would start at the settings file.
    let workspace = escaped(&facts.workspace);
    let rule = |tool: &str, place: &Place| match place {
        Place::Workspace(glob) => format!("{tool}(/{workspace}/{glob})"),
        Place::Home(glob) => format!("{tool}(~/{glob})"),
        Place::Root(glob) => format!("{tool}(//{glob})"),
    };
    let mut denied = ["Bash", "Monitor", "PowerShell"].map(String::from).to_vec();
    denied.extend(facts.hidden.iter().map(|place| rule("Read", place)));
    denied.extend(facts.protected.iter().map(|place| rule("Edit", place)));
    let mut settings = vec![Change::new(&["permissions"], "deny", Edit::including(denied))];
    if !approved.is_empty() {
        let tools = approved.iter().map(|tool| format!("mcp__leash__{tool}"));
        settings.push(Change::new(&["permissions"], "allow", Edit::including(tools)));
        settings.push(Change::new(TOP, "enabledMcpjsonServers", Edit::including(["leash"])));
    }
    let mut server = CLIENT.server.entry(facts)?;
    server.push(Change::set(&["mcpServers", "leash"], "alwaysLoad", true));
    Ok(Plan {
        files: vec![
            File::new(".mcp.json", Content::Json(server)),
            File::new(".claude/settings.local.json", Content::Json(settings)),
        ],
        unconfined: vec![
            "Claude Code's own Read, Edit and Write tools. Its shells are off, hidden files are closed to Read and \
             protected ones to Edit and Write, by its own rules and not by leash.",
            OTHERS,
        ],
        lapsed: "Every Bash(...) permission rule, and hooks that match Bash.",
        next: "Start Claude Code in the workspace, and approve the server `leash` if it asks.",
        unapproved: "Claude Code asks before each of leash's tools. `claude -p` has nobody to ask, so it refuses them.",
    })
}

/// `~/.claude.json` lists servers that the host starts, and Claude Code rewrites it all the time. The copy keeps the
/// answers that were given inside, and takes all else from the real file at each start. Nothing ever goes back.
fn refresh_copy(real: &Path, copy: &Path, host: &Host) -> Result<()> {
    // A command could have left a link to any other file there.
    let mut merged = read(copy, OFlags::NOFOLLOW).unwrap_or(json!({}));
    drop_servers(&mut merged);
    if real.exists() {
        overlay(&mut merged, read(real, OFlags::empty()).with_context(|| format!("cannot read {}", printable(real)))?);
    }
    answer_for_placeholder(&mut merged, host);
    write_json(copy, &merged).with_context(|| format!("cannot write {}", printable(copy)))
}

fn read(path: &Path, flags: OFlags) -> Result<Value> {
    const LARGEST: u64 = 256 << 20;
    let file = std::fs::File::from(rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let mut text = String::new();
    file.take(LARGEST).read_to_string(&mut text)?;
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
    const KEY: &str = "ANTHROPIC_API_KEY";
    let tail = |key: &str| Value::from(key.get(key.len().saturating_sub(20)..).unwrap_or_default());
    let Some(key) = host.var(KEY).and_then(|key| key.to_str()) else { return };
    let answers = config.get_mut("customApiKeyResponses").and_then(Value::as_object_mut).into_iter().flatten();
    for entry in answers.filter_map(|(_, list)| list.as_array_mut()).flatten().filter(|entry| **entry == tail(key)) {
        *entry = tail(&placeholder(KEY));
    }
}
