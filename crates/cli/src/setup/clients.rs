//! Each client's files, and what they cannot close.

use anyhow::{Result, ensure};

use super::change::{Change, Content, File, Wish};
use super::facts::{Facts, Hidden, escaped, text};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Client {
    /// Claude Code
    #[value(alias = "claude")]
    ClaudeCode,
    /// Codex
    Codex,
    /// Gemini CLI
    #[value(alias = "gemini-cli")]
    Gemini,
    /// Cursor and its CLI
    Cursor,
    /// VS Code
    #[value(alias = "vs-code")]
    Vscode,
}

pub(super) struct Plan {
    pub(super) files: Vec<File>,
    pub(super) unconfined: &'static [&'static str],
    /// The kinds of rule that the client applies to its own shell alone.
    pub(super) lapsed: &'static str,
    pub(super) next: &'static str,
}

const OTHERS: &str = "Its web tools, its hooks and extensions, and every other MCP server.";

impl Client {
    pub(super) fn plan(self, facts: &Facts) -> Result<Plan> {
        match self {
            Self::ClaudeCode => claude_code(facts),
            Self::Codex => codex(facts),
            Self::Gemini => gemini(facts),
            Self::Cursor => cursor(facts),
            Self::Vscode => vscode(facts),
        }
    }

    /// The entry `leash` in the client's table of servers.
    fn server(self, facts: &Facts, servers: &'static str) -> Result<Vec<Change>> {
        let (entry, env) = ([servers, "leash"], [servers, "leash", "env"]);
        let mut changes = Vec::new();
        if !matches!(self, Self::Codex | Self::Gemini) {
            changes.push(Change::new(&entry, "type", Wish::Text("stdio".into())));
        }
        changes.push(Change::new(&entry, "command", Wish::Text(self.literal(text(&facts.binary)?)?)));
        changes.push(Change::new(&entry, "args", Wish::Arguments(self.literal(text(&facts.workspace)?)?)));
        for (name, value) in &facts.written {
            changes.push(Change::new(&env, *name, Wish::Text(self.literal(value.clone())?)));
        }
        changes.extend(facts.passed.iter().map(|name| {
            let reference = match self {
                Self::Codex => return Change::new(&entry, "env_vars", Wish::Including(vec![name.clone()])),
                // With no default, a variable that is not set would make the whole file invalid.
                Self::ClaudeCode => format!("${{{name}:-}}"),
                Self::Gemini => format!("${{{name}}}"),
                Self::Cursor | Self::Vscode => format!("${{env:{name}}}"),
            };
            Change::new(&env, name, Wish::Text(reference))
        }));
        Ok(changes)
    }

    fn literal(self, value: String) -> Result<String> {
        let expands = match self {
            Self::Codex => false,
            Self::Gemini => value.contains('$'),
            Self::ClaudeCode | Self::Cursor | Self::Vscode => value.contains("${"),
        };
        ensure!(!expands, "this client would take the `$` in {value:?} for a variable; use a path without one");
        Ok(value)
    }
}

fn claude_code(facts: &Facts) -> Result<Plan> {
    // A leading `//` is the root: a single slash would start at the settings file.
    let workspace = escaped(&facts.workspace);
    let reads = facts.hidden.iter().map(|hidden| match hidden {
        Hidden::Workspace(glob) => format!("Read(/{workspace}/{glob})"),
        Hidden::Home(glob) => format!("Read(~/{glob})"),
        Hidden::Root(glob) => format!("Read(//{glob})"),
    });
    let deny =
        Change::new(&["permissions"], "deny", Wish::Including(["Bash".into()].into_iter().chain(reads).collect()));
    Ok(Plan {
        files: vec![
            File { name: ".mcp.json", content: Content::Json(Client::ClaudeCode.server(facts, "mcpServers")?) },
            File { name: ".claude/settings.local.json", content: Content::Json(vec![deny]) },
        ],
        unconfined: &[
            "Claude Code's own Read, Edit and Write tools. Its shell is off and hidden files are closed to Read, by \
             its own rules and not by leash.",
            OTHERS,
        ],
        lapsed: "Every Bash(...) permission rule, and hooks that match Bash.",
        next: "Start Claude Code in the workspace, and approve the server `leash`.",
    })
}

fn codex(facts: &Facts) -> Result<Plan> {
    let mut changes = Client::Codex.server(facts, "mcp_servers")?;
    changes.extend(["shell_tool", "unified_exec"].map(|feature| Change::new(&["features"], feature, Wish::Off)));
    Ok(Plan {
        files: vec![File { name: ".codex/config.toml", content: Content::Toml(changes) }],
        unconfined: &["Codex's own tools that patch files and view images. Its shell is off.", OTHERS],
        lapsed: "The prefix_rule entries in its .rules files, and what sandbox_mode and approval_policy say of commands.",
        next: "Start Codex in the workspace and trust the project: until then it ignores this file.",
    })
}

fn gemini(facts: &Facts) -> Result<Plan> {
    let mut changes = Client::Gemini.server(facts, "mcpServers")?;
    changes.push(Change::new(&["tools"], "exclude", Wish::Including(vec!["run_shell_command".into()])));
    Ok(Plan {
        files: vec![
            File { name: ".gemini/settings.json", content: Content::Json(changes) },
            File { name: ".geminiignore", content: ignored(facts) },
        ],
        unconfined: &[
            "Gemini CLI's own file tools. Its shell is off and the workspace's hidden files are ignored, by its own \
             rules and not by leash.",
            OTHERS,
        ],
        lapsed: "Every run_shell_command(...) entry, and policies for that tool.",
        next: "Start Gemini CLI in the workspace and trust the folder; /mcp then lists `leash`.",
    })
}

fn cursor(facts: &Facts) -> Result<Plan> {
    let home = facts.host.home().map(escaped).unwrap_or_default();
    let reads = facts.hidden.iter().map(|hidden| match hidden {
        Hidden::Workspace(glob) => format!("Read({glob})"),
        Hidden::Home(glob) => format!("Read({home}/{glob})"),
        Hidden::Root(glob) => format!("Read(/{glob})"),
    });
    let permissions = [("allow", Vec::new()), ("deny", ["Shell(*)".into()].into_iter().chain(reads).collect())];
    let permissions = permissions.map(|(key, rules)| Change::new(&["permissions"], key, Wish::Including(rules)));
    Ok(Plan {
        files: vec![
            File { name: ".cursor/mcp.json", content: Content::Json(Client::Cursor.server(facts, "mcpServers")?) },
            File { name: ".cursor/cli.json", content: Content::Json(permissions.into()) },
            File { name: ".cursorignore", content: ignored(facts) },
        ],
        unconfined: &[
            "The terminal of the editor's agent, which no file can switch off: have it ask before each command. The \
             CLI's shell is off.",
            "Cursor's own file tools. Hidden files are closed to them by its own rules and not by leash; in the \
             editor, only those in the workspace.",
            OTHERS,
        ],
        lapsed: "Every Shell(...) permission, and the terminal's allowlist.",
        next: "Open the workspace in Cursor, and enable the server `leash`.",
    })
}

fn vscode(facts: &Facts) -> Result<Plan> {
    Ok(Plan {
        files: vec![File {
            name: ".vscode/mcp.json",
            content: Content::Json(Client::Vscode.server(facts, "servers")?),
        }],
        unconfined: &[
            "The agent's own shell: untick the terminal and task tools under Configure Tools in the chat view.",
            "Its own file tools, which can read the hidden files too.",
            OTHERS,
        ],
        lapsed: "The chat.tools.terminal.* settings.",
        next: "Open the workspace in VS Code, and start the server `leash` from .vscode/mcp.json.",
    })
}

/// An ignore file reaches only into its own folder.
fn ignored(facts: &Facts) -> Content {
    let line = |hidden: &Hidden| match hidden {
        Hidden::Workspace(glob) if glob.starts_with("**/") => Some(glob.clone()),
        Hidden::Workspace(glob) => Some(format!("/{glob}")),
        Hidden::Home(_) | Hidden::Root(_) => None,
    };
    Content::Lines(facts.hidden.iter().filter_map(line).collect())
}
