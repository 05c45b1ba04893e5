//! Codex.

use std::collections::BTreeSet;

use anyhow::Result;
use leash::{AgentFiles, Host};
use serde_json::json;

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::{Change, Content, Edit, File, TOP, read_settings};
use crate::agents::facts::{Facts, in_workspace};
use crate::agents::profile::{
    API, Api, Briefing, CHATGPT, CHATGPT_TOKENS, Channel, OPENAI, Profile, Providers, Renewal, Trust, usual,
};
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "codex", aliases: &[], title: "Codex",
    server: ServerSyntax { table: "mcp_servers", kind: None, reference: None, expands: &[], ..ServerSyntax::COMMON },
    plan,
    retired: None,
    shell_rules: &[(&[".codex/rules/", "$CODEX_HOME/rules/"], Form::Starlark)],
    profile: Some(&PROFILE),
};

#[rustfmt::skip]
static PROFILE: Profile = Profile {
    program: "codex", package: "@openai/codex",
    processes: &["codex"],
    reads: &["~/.agents"],
    dotenvs: &["$CODEX_HOME/.env"],
    trust: Some(Trust { file: "$CODEX_HOME/config.toml", table: "/projects", covers_below: false,
        unlocks: &[".codex/config.toml", ".codex/hooks.json", ".codex/rules"],
        channel: Channel::Arguments(trust_arguments) }),
    apis: &[
        Api { url: OPENAI, moved_by: &["/openai_base_url", "OPENAI_BASE_URL"],
            keys: &["CODEX_API_KEY", "OPENAI_API_KEY"], ..API },
        Api { url: "https://chatgpt.com", moved_by: &["/chatgpt_base_url"], login_urls: CHATGPT, ..API },
    ],
    providers: Some(Providers { table: "/model_providers", url: "/base_url", keys: &["/env_key"],
        takes_login: Some("/requires_openai_auth") }),
    renewals: &[Renewal { file: "$CODEX_HOME/auth.json", url: CHATGPT_TOKENS,
        moved_by: Some("CODEX_REFRESH_TOKEN_URL_OVERRIDE"), entry: "/tokens", tokens: ["access_token", "refresh_token"],
        expiry: None, stamp: Some("last_refresh") }],
    keyring: &[("/cli_auth_credentials_store", "keyring", TO_FILE), ("/cli_auth_credentials_store", "auto", TO_FILE)],
    // It saves this at its first start on a terminal, whatever its arguments say.
    overrides: &[("/tui/screen_reader_detection_done", "true")],
    more_settings: &["$CODEX_HOME/*.config.toml"],
    backups: &["$CODEX_HOME/shell_snapshots", "$CODEX_HOME/*.bak"],
    shared: &["plugins", "prompts", "packages", "AGENTS.md"],
    // The links by which it offers itself as `apply_patch`. Copies that run outside have theirs on `PATH`.
    discarded: &["$CODEX_HOME/tmp/arg0-linux", "$CODEX_HOME/tmp/arg0"],
    functions: &[("apply_patch", r#"codex --codex-run-as-apply-patch "${1-$(cat)}""#)],
    reads_passwd: true,
    // A `shell` argument that it does not know gets `/bin/sh`.
    other_shells: &["sh", "bash", "zsh", "pwsh", "powershell", "cmd", "cmd.exe"],
    briefing: Some(Briefing::Arguments(briefing_arguments)),
    pass: &["CODEX_", "OPENAI_"],
    set: &[("CODEX_HOME", "$CODEX_HOME")],
    // Its usual filter, less the error for a WebSocket, which no route carries.
    defaults: &[("RUST_LOG", "error,codex_mcp_startup=warn,opentelemetry_sdk=off,opentelemetry_otlp=off,\
        codex_api::endpoint::responses_websocket=off")],
    arguments: &["-c", "sandbox_mode=\"danger-full-access\"", "-c", "features.shell_snapshot=false",
        "-c", "skills.bundled.enabled=false", "-c", "check_for_update_on_startup=false",
        "-c", "tui.show_tooltips=false"],
    quiet: &["ab.chatgpt.com"],
    // Its announcements.
    tries: &["raw.githubusercontent.com"],
    resume: "resume --last --include-non-interactive",
    ..usual(AgentFiles::CODEX)
};

const TO_FILE: &str =
    "Set cli_auth_credentials_store = \"file\" in its config.toml, and run `codex login` outside leash.";

/// The argument takes the place of the settings' own text, so it carries that too.
fn briefing_arguments(text: &str, host: &Host) -> Vec<String> {
    const KEY: &str = "developer_instructions";
    let settings = host.locate("$CODEX_HOME/config.toml").map(|file| read_settings(&file)).unwrap_or_default();
    let theirs = settings[KEY].as_str().map(|theirs| format!("{theirs}\n\n"));
    vec!["-c".into(), format!("{KEY}={}", json!(theirs.unwrap_or_default() + text))]
}

fn trust_arguments(folder: &str, is_trusted: bool) -> Vec<String> {
    let level = if is_trusted { "trusted" } else { "untrusted" };
    vec!["-c".into(), format!("projects={{{}={{trust_level=\"{level}\"}}}}", json!(folder))]
}

fn plan(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    let mut changes = CLIENT.server.entry(facts)?;
    changes.push(Change::new(&["mcp_servers", "leash"], "omit_tools_from", Edit::including(["deferred"])));
    let approve = |tool: &&str| Change::set(&["mcp_servers", "leash", "tools", tool], "approval_mode", "approve");
    changes.extend(approved.iter().map(approve));
    changes.extend(["shell_tool", "unified_exec"].map(|feature| Change::set(&["features"], feature, false)));

    // A profile of leash's would take the place of the owner's own choice, which may be the stricter one.
    let has_own = ["$CODEX_HOME/config.toml", ".codex/config.toml"].into_iter().any(|name| {
        let settings = facts.settings(name);
        !settings["sandbox_mode"].is_null() || settings["default_permissions"].as_str().is_some_and(|it| it != "leash")
    });
    let patches = if has_own {
        "Codex's own tools that patch files and view images. Its shell is off. Your sandbox_mode or \
         default_permissions stays, so its patches can change protected files."
    } else {
        changes.push(Change::set(TOP, "default_permissions", "leash"));
        changes.push(Change::set(&["permissions", "leash"], "extends", ":workspace"));
        let within = ["permissions", "leash", "filesystem", ":workspace_roots"];
        changes.extend(closed_paths(facts).map(|path| Change::set(&within, path, "read")));
        "Codex's own tools that patch files and view images. Its shell is off and protected files are closed to its \
         patches, by its own rules and not by leash. Its --sandbox flag lifts the latter."
    };
    Ok(Plan {
        files: vec![File::new(".codex/config.toml", Content::Toml(changes))],
        unconfined: vec![patches, OTHERS],
        lapsed: "The prefix_rule entries in its .rules files, and what sandbox_mode and approval_policy say of commands.",
        next: "Start Codex in the workspace and trust the project: until then it ignores this file.",
        unapproved: "Codex asks before leash's tools that write. `codex exec` has nobody to ask, so it cancels them.",
    })
}

/// Codex takes no pattern, and keeps git's folder read-only by itself. Its sandbox does not start, and so no patch
/// applies, with two rules in a folder that is absent or with one inside another. Folders of settings come and go with
/// the branch, so each is closed whole.
fn closed_paths(facts: &Facts) -> impl Iterator<Item = &str> {
    let named = in_workspace(&facts.protected).filter(|glob| !glob.contains(['*', '?', '[', '\\']));
    let widened = named.map(|path| path.split_once('/').filter(|_| path.starts_with('.')).map_or(path, |(top, _)| top));
    let paths: BTreeSet<_> = widened.filter(|&path| path != ".git").collect();
    let is_inside = |path: &str| path.match_indices('/').any(|(end, _)| paths.contains(&path[..end]));
    paths.iter().copied().filter(|path| !is_inside(path)).collect::<Vec<_>>().into_iter()
}
