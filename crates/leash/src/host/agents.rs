//! Where each agent keeps its logins and settings. Every grant guards these, whichever agent is in use.
//!
//! A path starts with `~` or a `$VARIABLE`. How to run or set up an agent is in `leash-tools`, which reads this table.

use std::path::PathBuf;

use super::row::{NONE, Names, Toolchain, writes};

/// One agent's files in the home folder.
pub struct AgentFiles {
    /// The folders that it writes.
    pub state: Names,
    /// Its saved sign-ins, which stay hidden even inside a granted folder.
    pub logins: Names,
    /// The user's own settings, weakest first.
    pub settings: Names,
    /// The files whose hooks may name a script in whichever project is open.
    pub(crate) hooks: Names,
    pub(crate) read_only: &'static [ReadOnly],
    /// The variable that moves its folder, and its attempts to update code that is read-only.
    pub(super) toolchain: Toolchain,
}

/// What stays read-only in a folder when a grant opens it, since agents keep their settings beside their state.
pub(crate) struct ReadOnly {
    pub(crate) folder: &'static str,
    /// Files or folders. Any name may hold one `*`.
    pub(crate) paths: Names,
    /// Whether the scripts that these files name are protected too.
    pub(crate) names_scripts: bool,
    /// A noun phrase.
    pub(crate) reason: &'static str,
}

const fn settings(folder: &'static str, paths: Names, reason: &'static str) -> ReadOnly {
    ReadOnly { folder, paths, names_scripts: true, reason }
}

const fn code(folder: &'static str, paths: Names, reason: &'static str) -> ReadOnly {
    ReadOnly { folder, paths, names_scripts: false, reason }
}

pub(crate) static AGENTS: [&AgentFiles; 4] =
    [&AgentFiles::CLAUDE_CODE, &AgentFiles::CODEX, &AgentFiles::GEMINI, &AgentFiles::OPENCODE];

#[rustfmt::skip]
impl AgentFiles {
    /// Those of an agent that leash does not know.
    pub const UNKNOWN: Self = Self { state: &[], logins: &[], settings: &[], hooks: &[], read_only: &[], toolchain: NONE };

    /// Claude Code's.
    pub const CLAUDE_CODE: Self = Self {
        state: &["$CLAUDE_CONFIG_DIR"],
        logins: &["$CLAUDE_CONFIG_DIR/.credentials.json"],
        settings: &["$CLAUDE_CONFIG_DIR/settings.json"],
        hooks: &["$CLAUDE_CONFIG_DIR/settings.json"],
        read_only: &[
            settings("~", &[".claude.json"], "Claude Code's list of servers, which it starts on the host"),
            settings("$CLAUDE_CONFIG_DIR", &["settings.json", "settings.local.json", "settings*.json",
                "*-settings.json", "*_settings.json", ".claude.json", ".config.json", "policy-limits.json",
                "keybindings.json", "launch.json", "scheduled_tasks.json", "daemon.json"],
                "Claude Code's settings, which name commands that the host runs"),
            code("$CLAUDE_CONFIG_DIR", &["hooks", "plugins", "cowork_plugins", "skills", "commands", "agents",
                "workflows", "routines", "rules", "output-styles", "CLAUDE.md", "local", "chrome", "ide", "daemon",
                "jobs", "shell-snapshots", "session-env/*/*", ".git"],
                "what Claude Code loads or runs in every project"),
        ],
        toolchain: Toolchain {
            folders: &[("CLAUDE_CONFIG_DIR", "~/.claude")],
            quiet: &[writes(&["claude"], &["$CLAUDE_CONFIG_DIR/shell-snapshots", "$CLAUDE_CONFIG_DIR/plugins/store",
                "$CLAUDE_CONFIG_DIR/remote-settings.json", "$CLAUDE_CONFIG_DIR/policy-limits.json", "~/.claude.lock"])],
            ..NONE
        },
    };

    /// Codex's.
    pub const CODEX: Self = Self {
        state: &["$CODEX_HOME"],
        logins: &["$CODEX_HOME/auth.json", "$CODEX_HOME/.credentials.json"],
        settings: &["$CODEX_HOME/config.toml"],
        hooks: &["$CODEX_HOME/config.toml", "$CODEX_HOME/hooks.json"],
        read_only: &[
            settings("$CODEX_HOME", &["config.toml", "*.toml", "hooks.json"],
                "Codex's settings, which name commands that the host runs"),
            code("$CODEX_HOME", &[".env", "hooks", "rules", "plugins", ".tmp", "skills", "prompts", "agents",
                "automations", "AGENTS.md", "AGENTS.override.md", "packages", "bin", "app-server-control",
                "app-server-daemon", "shell_snapshots", "tmp", ".git"],
                "what Codex loads or runs in every project"),
        ],
        toolchain: Toolchain {
            folders: &[("CODEX_HOME", "~/.codex")],
            quiet: &[writes(&["codex"], &["$CODEX_HOME/tmp", "$CODEX_HOME/.tmp", "$CODEX_HOME/skills"])],
            ..NONE
        },
    };

    /// Gemini CLI's.
    pub const GEMINI: Self = Self {
        state: &["$GEMINI_CLI_HOME/.gemini"],
        logins: &["$GEMINI_CLI_HOME/.gemini/oauth_creds.json", "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json",
            "$GEMINI_CLI_HOME/.gemini/mcp-oauth-tokens.json", "$GEMINI_CLI_HOME/.gemini/a2a-oauth-tokens.json"],
        settings: &["$GEMINI_CLI_HOME/.gemini/settings.json"],
        hooks: &["$GEMINI_CLI_HOME/.gemini/settings.json"],
        read_only: &[
            settings("$GEMINI_CLI_HOME/.gemini", &["settings.json", "trustedFolders.json", "trusted_hooks.json",
                "policy_integrity.json", "mcp-server-enablement.json", "keybindings.json"],
                "Gemini CLI's settings, which name commands that the host runs"),
            code("$GEMINI_CLI_HOME/.gemini", &[".env", "hooks", "extensions", "policies", "commands", "skills",
                "agents", "acknowledgments", "GEMINI.md", "bin", "tmp/bin", "history/*/.git*", "cli-browser-profile",
                ".git"],
                "what Gemini CLI loads or runs in every project"),
        ],
        toolchain: Toolchain { folders: &[("GEMINI_CLI_HOME", "~")], ..NONE },
    };

    /// opencode's.
    pub const OPENCODE: Self = Self {
        state: &["$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode"],
        logins: &["$XDG_DATA_HOME/opencode/auth.json", "$XDG_DATA_HOME/opencode/mcp-auth.json"],
        settings: &["$XDG_CONFIG_HOME/opencode/config.json", "$XDG_CONFIG_HOME/opencode/opencode.json",
            "$XDG_CONFIG_HOME/opencode/opencode.jsonc"],
        hooks: &[],
        read_only: &[
            code("$XDG_CONFIG_HOME/opencode", &["*"], "opencode's settings and plugins, which the host runs"),
            code("$XDG_DATA_HOME/opencode", &["bin", "snapshot", "worktree"],
                "the programs and repositories that opencode uses on the host"),
        ],
        toolchain: Toolchain {
            quiet: &[
                writes(&["opencode"], &["$XDG_CONFIG_HOME/opencode/.gitignore"]),
                writes(&["gsettings"], &["~/.cache/dconf"]),
            ],
            indexers: &[(&["opencode"], "fff-bg-")],
            ..NONE
        },
    };
}

/// What else stays read-only in each of those folders, but for the home folder itself.
#[rustfmt::skip]
pub(crate) const MODULES: ReadOnly = code("", &["*.sh", "*.py", "*.pyc", "__pycache__", "*.js", "*.mjs", "*.cjs", "*.ts",
    "*.rb", "*.pl", "package.json", "node_modules"], "code that a script in an agent's own folder may load");

/// The links that agents keep among their state, and never write through.
pub(crate) const OWN_LINKS: Names = &["debug/latest"];

impl AgentFiles {
    /// The places to guard for one of its paths: the usual one, and the one that its own variable names. The agent may
    /// be started without that variable too.
    pub(crate) fn places(&self, path: &str, locate: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
        let usual = self.toolchain.folders.iter().find_map(|(variable, default)| {
            Some(format!("{default}{}", path.strip_prefix('$')?.strip_prefix(variable)?))
        });
        let mut places: Vec<_> = usual.as_deref().into_iter().chain([path]).filter_map(locate).collect();
        places.dedup();
        places
    }
}
