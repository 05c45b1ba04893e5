//! The files in a workspace that the owner's agents, editors and tools act on with no prompt.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Response {
    /// Read-only at the workspace's root, and noted in any folder below.
    Protect,
    /// The same, and the scripts that it names are protected too.
    Settings,
    /// Ordinary work must be able to write it, so a change is only noted.
    Note,
}

pub(super) struct Row {
    pub(super) answer: Response,
    /// Files or folders. The last name may hold one `*`.
    pub(super) paths: &'static [&'static str],
    /// A noun phrase.
    pub(super) reason: &'static str,
}

const fn row(answer: Response, paths: &'static [&'static str], reason: &'static str) -> Row {
    Row { answer, paths, reason }
}

use Response::{Note, Protect, Settings};

#[rustfmt::skip]
pub(super) const TABLE: &[Row] = &[
    row(Protect, &["leash.toml"], "leash's configuration"),
    row(Settings, &[".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".github/mcp.json", ".github/lsp.json"],
        "a list of servers that an agent starts on the host"),
    row(Settings, &[".claude/settings.json", ".claude/settings.local.json", ".claude/settings*.json"],
        "Claude Code's settings, which name commands that the host runs"),
    row(Settings, &[".codex/config.toml", ".codex/hooks.json"],
        "Codex's settings, which name commands that the host runs"),
    row(Settings, &[".gemini/settings.json"], "Gemini CLI's settings, which name commands that the host runs"),
    row(Protect, &[".gemini/.env"], "Gemini CLI's environment, which can name a command that the host runs"),
    row(Protect, &[".gemini/extensions", ".gemini/sandbox.Dockerfile", ".gemini/sandbox.bashrc"],
        "code that Gemini CLI loads when it starts"),
    row(Settings, &["opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc", ".opencode/opencode.json",
        ".opencode/opencode.jsonc", ".opencode/tui.json", ".opencode/tui.jsonc"],
        "opencode's settings, which name plugins and commands that the host runs"),
    row(Protect, &[".opencode/plugin", ".opencode/plugins", ".opencode/tool", ".opencode/tools"],
        "code that opencode loads when it starts"),
    row(Protect, &[".opencode/package.json", ".opencode/node_modules"],
        "the packages that opencode installs and loads when it starts"),
    row(Settings, &[".cursor/hooks.json"], "Cursor's hooks, which the host runs"),
    row(Settings, &[".cursor/worktrees.json", ".codex/environments/*.toml"],
        "the commands that an agent runs on the host to set up a worktree"),
    row(Settings, &[".github/hooks/*.json", ".github/copilot/settings.json", ".github/copilot/settings.local.json"],
        "Copilot's hooks and settings, which name commands that the host runs"),
    row(Protect, &[".github/extensions"], "code that Copilot CLI loads when it starts"),
    row(Protect, &[".claude/hooks", ".codex/hooks", ".gemini/hooks", ".cursor/hooks", ".github/hooks"],
        "an agent's hook scripts, which the host runs"),
    row(Protect, &[".codex/rules", ".gemini/policies", ".cursor/cli.json", ".cursor/permissions.json",
        ".cursor/sandbox.json"],
        "the rules for what an agent may run without asking"),
    row(Protect, &[".geminiignore", ".cursorignore"], "the list of files that an agent's own tools may not read"),
    row(Settings, &[".vscode/settings.json", ".vscode/tasks.json", "*.code-workspace"],
        "an editor's configuration, which names commands that the host runs"),

    row(Note, &[".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", "lefthook.*", ".lefthook.*",
        "lefthook-local.*", ".lefthook-local.*", ".config/lefthook*", ".lefthook", ".lefthook-local", ".husky",
        ".githooks", ".lintstagedrc*", "lint-staged.config.*", ".overcommit.yml", "hk.pkl"],
        "what a hook manager runs on a commit"),
    row(Note, &[".lfsconfig"], "Git LFS's settings, which choose the server that it sends files and logins to"),
    row(Note, &[".envrc", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"],
        "what a shell may run on entering the folder"),
    row(Note, &[".devcontainer", ".devcontainer.json", ".cursor/environment.json"],
        "a development container's set-up, which can run commands outside it"),
    row(Note, &[".vscode/launch.json", ".idea/runConfigurations", ".idea/watcherTasks.xml", ".zed/settings.json",
        ".zed/tasks.json", ".nvim.lua", ".exrc", ".dir-locals.el"],
        "what an editor may run for this project"),
    row(Note, &[".claude/skills", ".claude/commands", ".claude/agents", ".agents/skills", ".agents/plugins",
        ".codex/skills", ".codex/agents", ".gemini/skills", ".gemini/commands", ".gemini/agents", ".cursor/skills",
        ".cursor/commands", ".cursor/agents", ".github/skills", ".github/agents", ".github/prompts", ".opencode/skill",
        ".opencode/skills", ".opencode/command", ".opencode/commands", ".opencode/agent", ".opencode/agents",
        ".opencode/mode", ".opencode/modes"],
        "an agent's skills, commands or subagents, which can carry scripts, hooks and permissions"),
];

/// Folders that builds and installs fill. A program in one cannot be protected without stopping those.
pub(super) const GENERATED: &[&str] =
    &["node_modules", "target", "dist", "build", "out", "vendor", ".venv", "venv", ".tox", "site-packages"];

/// Folders of the project's own code. It is there to be changed, though a server runs it or a hook names it.
pub(super) const SOURCE: &[&str] = &["src", "lib", "app", "cmd", "packages", "test", "tests", "spec"];
