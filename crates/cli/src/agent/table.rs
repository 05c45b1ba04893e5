//! What leash knows about each agent that it runs whole. To add one, add one row to [`ROWS`].
//!
//! A path starts with `~` or a `$VARIABLE`. What stays read-only inside a state folder is in the sandbox's own table of
//! files that the host runs.

use crate::setup::Client;

type Names = &'static [&'static str];

pub(super) struct Row {
    pub(super) client: Client,
    pub(super) title: &'static str,
    pub(super) program: &'static str,
    /// Its package for `npm install -g`.
    pub(super) package: &'static str,
    /// What its processes call themselves, besides the names of its program's file and link.
    pub(super) processes: Names,
    /// The folders that it writes. They are made if they are missing.
    pub(super) state: Names,
    /// Folders that it would make and may not, because they are read-only inside. They are made empty.
    pub(super) expects: Names,
    /// What else it reads, if that exists.
    pub(super) reads: Names,
    /// The files with its saved sign-ins. It has to read and renew them.
    pub(super) logins: Names,
    /// Files in which users also keep keys, and which it has to read.
    pub(super) dotenvs: Names,
    /// The user's own settings, weakest first. A project's never choose a host, since they may come from anyone.
    pub(super) settings: Names,
    /// The place in those of a table of variables that it sets for itself.
    pub(super) own_variables: Option<&'static str>,
    /// A file that mixes its server list with state that it keeps rewriting. It gets a copy, at the second path.
    pub(super) copied: Option<(&'static str, &'static str)>,
    /// A list of sign-ins that can also name code to load, and the fields that renewing one changes.
    pub(super) sign_ins: Option<(&'static str, Names)>,
    pub(super) trust: Option<Trust>,
    pub(super) apis: &'static [Api],
    pub(super) providers: Option<Providers>,
    /// The other hosts that it cannot work without.
    pub(super) hosts: Names,
    /// How the names of its variables start. Those that are named like secrets are left out.
    pub(super) pass: Names,
    /// Variables that switch off its own sandbox, and what could only be refused. A value may be a path.
    pub(super) set: &'static [(&'static str, &'static str)],
    /// Arguments that do the same. They come ahead of the user's.
    pub(super) arguments: Names,
    /// The hosts that it tries by itself and carries on without.
    pub(super) quiet: Names,
    /// The arguments that take up its latest conversation.
    pub(super) resume: &'static str,
}

pub(super) struct Api {
    /// For a client with many: its name among the sign-ins and the providers. It is opened only if it is in use.
    pub(super) provider: Option<&'static str>,
    pub(super) url: &'static str,
    /// The variables that name another URL, and the places in the settings that do, which start with a slash.
    pub(super) moved_by: Names,
    /// The variables that hold its keys.
    pub(super) keys: Names,
    /// The hosts that a saved sign-in uses.
    pub(super) login_hosts: Names,
}

/// How it learns whether the workspace is trusted.
pub(super) struct Trust {
    /// Where the owner's decisions are saved, by folder.
    pub(super) file: &'static str,
    pub(super) table: &'static str,
    pub(super) covers_below: bool,
    /// The project's files that it heeds only then.
    pub(super) unlocks: Names,
    pub(super) channel: Channel,
}

pub(super) enum Channel {
    Variable(&'static str),
    /// Codex's table of projects, on its command line.
    Projects,
}

/// Where the settings list APIs of the user's own.
pub(super) struct Providers {
    pub(super) table: &'static str,
    /// In each entry.
    pub(super) url: &'static str,
    /// The places in an entry that name a key's variable, bare or as `{env:NAME}`.
    pub(super) keys: Names,
}

const API: Api = Api { provider: None, url: "", moved_by: &[], keys: &[], login_hosts: &[] };
const ANTHROPIC: &str = "https://api.anthropic.com";
const OPENAI: &str = "https://api.openai.com";
const GOOGLE: &str = "https://generativelanguage.googleapis.com";
const CHATGPT: Names = &["chatgpt.com:443", "auth.openai.com:443"];

const fn provider(name: &'static str, url: &'static str, keys: Names) -> Api {
    Api { provider: Some(name), url, keys, ..API }
}

#[rustfmt::skip]
pub(super) static ROWS: &[Row] = &[
    Row {
        client: Client::ClaudeCode, title: "Claude Code", program: "claude", package: "@anthropic-ai/claude-code",
        processes: &["claude"],
        state: &["$CLAUDE_CONFIG_DIR"],
        expects: &["$CLAUDE_CONFIG_DIR/plugins"],
        reads: &[],
        logins: &["$CLAUDE_CONFIG_DIR/.credentials.json"],
        dotenvs: &[],
        settings: &["$CLAUDE_CONFIG_DIR/settings.json"],
        own_variables: Some("/env"),
        copied: Some(("~/.claude.json", "~/.claude/.claude.json")),
        sign_ins: None,
        trust: None,
        apis: &[Api { url: ANTHROPIC, moved_by: &["ANTHROPIC_BASE_URL"],
            keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"], ..API }],
        providers: None,
        hosts: &["api.anthropic.com:443", "platform.claude.com:443"],
        pass: &["ANTHROPIC_", "CLAUDE_", "DISABLE_", "ENABLE_", "BASH_DEFAULT_", "BASH_MAX_", "MCP_", "MAX_THINKING_",
            "MAX_MCP_", "API_TIMEOUT_", "USE_BUILTIN_RIPGREP"],
        set: &[("CLAUDE_CONFIG_DIR", "$CLAUDE_CONFIG_DIR"), ("DISABLE_AUTOUPDATER", "1"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")],
        arguments: &["--settings", r#"{"sandbox":{"enabled":false},"disableDeepLinkRegistration":"disable"}"#],
        quiet: &["*.datadoghq.com", "*.sentry.io", "downloads.claude.ai"],
        resume: "--continue",
    },
    Row {
        client: Client::Codex, title: "Codex", program: "codex", package: "@openai/codex",
        processes: &["codex"],
        state: &["$CODEX_HOME"],
        expects: &[],
        reads: &["~/.agents"],
        logins: &["$CODEX_HOME/auth.json", "$CODEX_HOME/.credentials.json"],
        dotenvs: &["$CODEX_HOME/.env"],
        settings: &["$CODEX_HOME/config.toml"],
        own_variables: None,
        copied: None,
        sign_ins: None,
        trust: Some(Trust { file: "$CODEX_HOME/config.toml", table: "/projects", covers_below: false,
            unlocks: &[".codex/config.toml", ".codex/hooks.json", ".codex/rules"], channel: Channel::Projects }),
        apis: &[
            Api { url: OPENAI, moved_by: &["/openai_base_url", "OPENAI_BASE_URL"], keys: &["CODEX_API_KEY", "OPENAI_API_KEY"],
                ..API },
            Api { url: "https://chatgpt.com", moved_by: &["/chatgpt_base_url"], login_hosts: CHATGPT, ..API },
        ],
        providers: Some(Providers { table: "/model_providers", url: "/base_url", keys: &["/env_key"] }),
        hosts: &[],
        pass: &["CODEX_", "OPENAI_"],
        set: &[("CODEX_HOME", "$CODEX_HOME")],
        arguments: &["-c", "sandbox_mode=\"danger-full-access\"", "-c", "features.shell_snapshot=false",
            "-c", "skills.bundled.enabled=false", "-c", "check_for_update_on_startup=false",
            "-c", "tui.show_tooltips=false"],
        quiet: &["ab.chatgpt.com"],
        resume: "resume --last",
    },
    Row {
        client: Client::Gemini, title: "Gemini CLI", program: "gemini", package: "@google/gemini-cli",
        processes: &["node", "MainThread", "node-MainThread"],
        state: &["$GEMINI_CLI_HOME/.gemini"],
        expects: &[],
        reads: &["~/.agents"],
        logins: &["$GEMINI_CLI_HOME/.gemini/oauth_creds.json", "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json",
            "$GEMINI_CLI_HOME/.gemini/mcp-oauth-tokens.json", "$GEMINI_CLI_HOME/.gemini/a2a-oauth-tokens.json"],
        dotenvs: &["$GEMINI_CLI_HOME/.gemini/.env"],
        settings: &["$GEMINI_CLI_HOME/.gemini/settings.json"],
        own_variables: None,
        copied: None,
        sign_ins: None,
        trust: Some(Trust { file: "$GEMINI_CLI_HOME/.gemini/trustedFolders.json", table: "", covers_below: true,
            unlocks: &[".gemini/settings.json", ".gemini/.env", ".gemini/extensions", ".gemini/commands", ".gemini/agents"],
            channel: Channel::Variable("GEMINI_CLI_TRUST_WORKSPACE") }),
        apis: &[
            Api { url: GOOGLE, moved_by: &["GOOGLE_GEMINI_BASE_URL"], keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"], ..API },
            Api { url: "https://cloudcode-pa.googleapis.com", moved_by: &["CODE_ASSIST_ENDPOINT"],
                login_hosts: &["oauth2.googleapis.com:443"], ..API },
        ],
        providers: None,
        hosts: &[],
        pass: &["GEMINI_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_", "GOOGLE_CLOUD_", "CODE_ASSIST_"],
        set: &[("GEMINI_SANDBOX", "false")],
        arguments: &[],
        quiet: &["play.googleapis.com", "www.googleapis.com"],
        resume: "--resume latest",
    },
    Row {
        client: Client::Opencode, title: "opencode", program: "opencode", package: "opencode-ai",
        processes: &["opencode", "opencode.exe", ".opencode"],
        state: &["$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode"],
        expects: &["$XDG_CONFIG_HOME/opencode", "$XDG_DATA_HOME/opentui/tree-sitter/languages",
            "$XDG_DATA_HOME/opentui/tree-sitter/queries"],
        reads: &["$XDG_CONFIG_HOME/opencode", "$XDG_DATA_HOME/opentui", "~/.opencode", "~/.agents",
            "~/.claude/CLAUDE.md", "~/.claude/skills"],
        logins: &["$XDG_DATA_HOME/opencode/auth.json", "$XDG_DATA_HOME/opencode/mcp-auth.json"],
        dotenvs: &[],
        settings: &["$XDG_CONFIG_HOME/opencode/config.json", "$XDG_CONFIG_HOME/opencode/opencode.json",
            "$XDG_CONFIG_HOME/opencode/opencode.jsonc"],
        own_variables: None,
        copied: None,
        sign_ins: Some(("$XDG_DATA_HOME/opencode/auth.json", &["access", "refresh", "expires", "accountId"])),
        trust: None,
        apis: &[
            Api { url: "https://opencode.ai", keys: &["OPENCODE_API_KEY"], ..API },
            Api { moved_by: &["/provider/anthropic/options/baseURL", "ANTHROPIC_BASE_URL"],
                ..provider("anthropic", ANTHROPIC, &["ANTHROPIC_API_KEY"]) },
            Api { moved_by: &["/provider/openai/options/baseURL", "OPENAI_BASE_URL"], login_hosts: CHATGPT,
                ..provider("openai", OPENAI, &["OPENAI_API_KEY"]) },
            Api { moved_by: &["/provider/google/options/baseURL"],
                ..provider("google", GOOGLE, &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"]) },
            Api { moved_by: &["/provider/openrouter/options/baseURL"],
                ..provider("openrouter", "https://openrouter.ai", &["OPENROUTER_API_KEY"]) },
            provider("github-copilot", "https://api.githubcopilot.com", &[]),
        ],
        providers: Some(Providers { table: "/provider", url: "/options/baseURL", keys: &["/options/apiKey", "/env/0"] }),
        hosts: &["models.opencode.ai:443", "models.dev:443"],
        pass: &["OPENCODE_", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"],
        set: &[("OPENCODE_DISABLE_AUTOUPDATE", "1"), ("OPENCODE_CONFIG_CONTENT", r#"{"snapshot":false}"#)],
        arguments: &[],
        quiet: &[],
        resume: "--continue",
    },
];
