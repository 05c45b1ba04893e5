//! opencode.

use anyhow::Result;
use leash::AgentFiles;

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::{Change, Content, Edit, File, TOP};
use crate::agents::facts::{Facts, in_workspace, text};
use crate::agents::profile::{
    ANTHROPIC, Api, CHATGPT, CHATGPT_TOKENS, GOOGLE, OPENAI, OPENROUTER, Profile, Providers, Renewal, provider, usual,
};
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "opencode", aliases: &[], title: "opencode",
    server: ServerSyntax { table: "mcp", kind: Some("local"), command_is_list: true, variables: "environment",
        reference: Some(["{env:", "}"]), expands: &["{env:", "{file:"] },
    plan,
    retired: None,
    shell_rules: &[(&["opencode.json", "opencode.jsonc", "$XDG_CONFIG_HOME/opencode/opencode.json",
        "$XDG_CONFIG_HOME/opencode/opencode.jsonc"], Form::Map("/permission/bash"))],
    profile: Some(&PROFILE),
};

const ZEN: &str = "https://opencode.ai";

#[rustfmt::skip]
static PROFILE: Profile = Profile {
    program: "opencode", package: "opencode-ai",
    processes: &["opencode", "opencode.exe", ".opencode"],
    expects: &["$XDG_CONFIG_HOME/opencode", "$XDG_DATA_HOME/opentui/tree-sitter/languages",
        "$XDG_DATA_HOME/opentui/tree-sitter/queries"],
    reads: &["$XDG_CONFIG_HOME/opencode", "$XDG_DATA_HOME/opentui", "~/.opencode", "~/.agents",
        "~/.claude/CLAUDE.md", "~/.claude/skills"],
    caches: &["opencode"],
    // It would save this line in each file that lacks it.
    overrides: &[("/$schema", r#""https://opencode.ai/config.json""#)],
    renewals: &[Renewal { file: "$XDG_DATA_HOME/opencode/auth.json", url: CHATGPT_TOKENS, moved_by: None,
        entry: "/openai", tokens: ["access", "refresh"], expiry: Some("expires"), stamp: None }],
    apis: &[
        provider("opencode", ZEN, &["OPENCODE_API_KEY"]),
        provider("opencode-go", ZEN, &[]),
        Api { moved_by: &["/provider/anthropic/options/baseURL", "ANTHROPIC_BASE_URL"],
            ..provider("anthropic", ANTHROPIC, &["ANTHROPIC_API_KEY"]) },
        Api { moved_by: &["/provider/openai/options/baseURL", "OPENAI_BASE_URL"], login_urls: CHATGPT,
            ..provider("openai", OPENAI, &["OPENAI_API_KEY"]) },
        Api { moved_by: &["/provider/google/options/baseURL"],
            ..provider("google", GOOGLE, &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"]) },
        Api { moved_by: &["/provider/openrouter/options/baseURL"],
            ..provider("openrouter", OPENROUTER, &["OPENROUTER_API_KEY"]) },
        provider("github-copilot", "https://api.githubcopilot.com", &[]),
    ],
    providers: Some(Providers { table: "/provider", url: "/options/baseURL", keys: &["/options/apiKey", "/env/0"],
        takes_login: None }),
    hosts: &["opencode.ai:443", "models.opencode.ai:443", "models.dev:443"],
    pass: &["OPENCODE_", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"],
    set: &[("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_CONFIG_CONTENT", r#"{"snapshot":false,"shell":"{shell}","instructions":["{briefing}"]}"#)],
    // It fetches a package for its plugins, until it has once been run outside.
    tries: &["registry.npmjs.org"],
    resume: "--continue",
    ..usual(AgentFiles::OPENCODE)
};

fn plan(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    // It reads both, so a file that git tracks can stay as it is.
    let is_tracked = |name: &&str| leash::git_tracks(&facts.host, &facts.workspace, name.as_ref());
    let name =
        ["opencode.json", "opencode.jsonc"].into_iter().find(|name| !is_tracked(name)).unwrap_or("opencode.json");
    let rule = |within: &[&str], key: String, word: &str| Change::new(within, key, Edit::Rule(word.into()));
    // It would add this line by itself.
    let mut changes = vec![Change::new(TOP, "$schema", Edit::Default("https://opencode.ai/config.json".into()))];
    changes.extend(CLIENT.server.entry(facts)?);
    changes.push(rule(&["permission"], "bash".into(), "deny"));
    changes.extend(approved.iter().map(|tool| rule(&["permission"], format!("leash_{tool}"), "allow")));
    // Its patterns start at the worktree's root.
    let root = leash::git_info_exclude(&facts.host, &facts.workspace).map_or("/".into(), |(_, root)| root);
    let start = facts.workspace.strip_prefix(root).unwrap_or(&facts.workspace);
    for (tool, places) in [("read", &facts.hidden), ("edit", &facts.protected)] {
        // Patterns would take the place of a bare word in the files that this one outranks.
        let outranked =
            ["opencode.json", "$XDG_CONFIG_HOME/opencode/opencode.jsonc", "$XDG_CONFIG_HOME/opencode/opencode.json"];
        let word = outranked.into_iter().find_map(|it| facts.settings(it)["permission"].get(tool).cloned());
        if let Some(word) = word.filter(|word| word.is_string() && facts.settings(name)["permission"][tool].is_null()) {
            changes.push(Change::new(&["permission", tool], "*", Edit::Rule(word)));
        }
        for glob in in_workspace(places) {
            let glob = glob.trim_end_matches("/**").replace('\\', "");
            let mut patterns = vec![glob.replace("**/", ""), glob.replace("**/", "*/")];
            patterns.dedup();
            let is_file = glob.rsplit('/').next().is_some_and(|name| name.rfind('.') > Some(0));
            if !is_file || facts.workspace.join(&glob).is_dir() {
                patterns.push(glob.replace("**/", "*") + "/*");
            }
            for pattern in patterns {
                changes.push(rule(&["permission", tool], CLIENT.server.literal(text(start.join(pattern))?)?, "deny"));
            }
        }
    }
    Ok(Plan {
        files: vec![File::new(name, Content::Json(changes))],
        unconfined: vec![
            "opencode's own file tools, formatters and language servers. Its shell is off, and the workspace's hidden \
             files are closed to read and its protected ones to edits, by its own rules and not by leash. Its grep \
             still searches hidden files.",
            OTHERS,
        ],
        lapsed: "Every pattern under permission.bash.",
        next: "Start opencode in the workspace.",
        unapproved: "If your permission rules have opencode ask before leash's tools, `opencode run` refuses them.",
    })
}
