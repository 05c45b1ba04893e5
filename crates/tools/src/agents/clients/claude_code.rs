//! Claude Code.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use leash::{AgentFiles, Host};
use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::{Change, Content, Edit, File, TOP, read_settings};
use crate::agents::facts::{Facts, Place, escaped};
use crate::agents::profile::{ANTHROPIC, API, Api, Briefing, Copied, Profile, Projects, Renewal, placeholder, usual};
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
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        login_urls: &[ANTHROPIC, "https://platform.claude.com"], ..API }],
    renewals: &[Renewal { file: "$CLAUDE_CONFIG_DIR/.credentials.json", url: "https://platform.claude.com/v1/oauth/token",
        moved_by: None, entry: "/claudeAiOauth", tokens: ["accessToken", "refreshToken"], expiry: Some("expiresAt"),
        stamp: None }],
    more_settings: &["$CLAUDE_CONFIG_DIR/settings.*.json", "$CLAUDE_CONFIG_DIR/*-settings.json",
        "$CLAUDE_CONFIG_DIR/.claude.json", "$CLAUDE_CONFIG_DIR/.config.json"],
    backups: &["$CLAUDE_CONFIG_DIR/backups", "$CLAUDE_CONFIG_DIR/*.backup*", "$CLAUDE_CONFIG_DIR/*.bak"],
    shared: &["plugins", "commands", "agents", "local"],
    projects: Some(Projects { folders: &["$CLAUDE_CONFIG_DIR/projects"], own: own_projects }),
    unwrap,
    // Its shell snapshot, which it would read the start-up files for, and later run on the host. That defines `rg`.
    declined: Some("SNAPSHOT_FILE="),
    functions: &[("rg", r#"(exec -a rg "$CLAUDE_CODE_EXECPATH" "$@")"#)],
    briefing: Some(Briefing::Flag("--append-system-prompt")),
    pass: &["ANTHROPIC_", "CLAUDE_", "DISABLE_", "ENABLE_", "BASH_DEFAULT_", "BASH_MAX_", "MCP_", "MAX_THINKING_",
        "MAX_MCP_", "API_TIMEOUT_", "USE_BUILTIN_RIPGREP"],
    set: &[("CLAUDE_CONFIG_DIR", "$CLAUDE_CONFIG_DIR"), ("CLAUDE_CODE_SHELL", "{shell}"), ("DISABLE_AUTOUPDATER", "1"),
        // It needs bubblewrap, which cannot run inside. Steps get no key as it is.
        ("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB", "0"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")],
    arguments: &["--settings", concat!(r#"{"sandbox":{"enabled":false},"disableDeepLinkRegistration":"disable","#,
        r#""env":{"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB":"0","CLAUDE_CODE_SHELL":"{shell}"}}"#)],
    quiet: &["*.datadoghq.com", "*.sentry.io", "downloads.claude.ai"],
    resume: "--continue",
    resume_since,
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

/// A project's folder is its path with dashes. A long one is cut, and ends in a hash.
fn own_projects(_: &Host, roots: &[PathBuf]) -> Vec<String> {
    const LONGEST: usize = 200;
    let names = |root: &PathBuf| {
        let dashed = |unit| char::from_u32(u32::from(unit)).filter(char::is_ascii_alphanumeric).unwrap_or('-');
        let name: String = root.to_string_lossy().encode_utf16().map(dashed).collect();
        match name.len() > LONGEST {
            true => vec![format!("{}-*", &name[..LONGEST])],
            false => vec![format!("{name}--claude-worktrees-*"), name],
        }
    };
    roots.iter().flat_map(names).collect()
}

/// On a terminal, `--continue` passes over the conversations that `-p` began.
fn resume_since(host: &Host, folder: &Path, start: SystemTime) -> Option<String> {
    let project = host.locate("$CLAUDE_CONFIG_DIR/projects")?.join(own_projects(host, &[folder.into()]).pop()?);
    let conversation = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
        let time = entry.metadata().ok()?.modified().ok()?;
        (time >= start && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')).then_some((time, id))
    };
    let (_, id) = std::fs::read_dir(project).ok()?.flatten().filter_map(conversation).max()?;
    Some(format!("--resume {id}"))
}

fn unwrap(script: &str) -> Option<String> {
    shlex::Shlex::new(script.split_once("&& eval ")?.1).next()
}

/// `~/.claude.json` lists servers that the host starts, and Claude Code rewrites it all the time. The copy keeps the
/// answers that were given inside, and takes all else from the real file at each start. Nothing ever goes back.
fn refresh_copy(mut real: Value, copy: &Path, host: &Host) -> Value {
    let mut merged = read(copy).unwrap_or(json!({}));
    drop_servers(&mut merged);
    answer_for_placeholder(&mut real, host);
    overlay(&mut merged, real);
    merged
}

fn read(path: &Path) -> Result<Value> {
    const LARGEST: u64 = 256 << 20;
    // A command could have left a link to any other file there.
    let file = std::fs::File::from(rustix::fs::open(
        path,
        OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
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

/// It asks once whether to use a key, and keeps the key's last 20 characters with the answer. No real ones stay.
fn answer_for_placeholder(config: &mut Value, host: &Host) {
    const KEY: &str = "ANTHROPIC_API_KEY";
    let tail = |key: &str| Value::from(key.get(key.len().saturating_sub(20)..).unwrap_or_default());
    let settings = host.locate("$CLAUDE_CONFIG_DIR/settings.json").map(|it| read_settings(&it)).unwrap_or_default();
    let used = host.var(KEY).and_then(|key| key.to_str()).or(settings["env"][KEY].as_str()).map(tail);
    let answers = config.get_mut("customApiKeyResponses").and_then(Value::as_object_mut).into_iter().flatten();
    for list in answers.filter_map(|(_, list)| list.as_array_mut()) {
        *list = list.iter().filter(|entry| Some(*entry) == used.as_ref()).map(|_| tail(&placeholder(KEY))).collect();
    }
}
