//! The clients, and what they have in common. Each one's files are in [`plans`].

mod plans;

use anyhow::{Result, ensure};

use super::change::{Change, Content, File, Wish};
use super::facts::{Facts, text};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Client {
    /// Claude Code
    #[value(alias = "claude")]
    ClaudeCode,
    /// Codex
    Codex,
    /// Gemini CLI
    #[value(alias = "gemini-cli")]
    Gemini,
    /// opencode
    Opencode,
    /// Cursor and its CLI
    Cursor,
    /// VS Code
    #[value(alias = "vs-code")]
    Vscode,
}

pub(super) struct Plan {
    pub(super) files: Vec<File>,
    pub(super) unconfined: Vec<&'static str>,
    /// The kinds of rule that the client applies to its own shell alone.
    pub(super) lapsed: &'static str,
    pub(super) next: &'static str,
    /// What happens without `--approve`.
    pub(super) unapproved: &'static str,
}

/// The tools that `--approve` covers. `verify` is not one, since a config can take its checks out of the sandbox.
#[rustfmt::skip]
const CONFINED: [&str; 11] = [
    "bash", "job", "read_file", "write_file", "edit_file", "read_output", "undo", "request_access", "recall",
    "run_sandbox", "describe_policies",
];

impl Client {
    pub(crate) fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(super) fn plan(self, facts: &Facts, approve: bool) -> Result<Plan> {
        let approved = if approve { &CONFINED[..] } else { &[] };
        match self {
            Self::ClaudeCode => plans::claude_code(facts, approved),
            Self::Codex => plans::codex(facts, approved),
            Self::Gemini => plans::gemini(facts, approved),
            Self::Opencode => plans::opencode(facts, approved),
            Self::Cursor => plans::cursor(facts, approved),
            Self::Vscode => plans::vscode(facts),
        }
    }

    /// What an earlier release wrote, and this one does not.
    pub(super) fn retired(self) -> Option<File> {
        let exclude = Change::new(&["tools"], "exclude", Wish::including(["run_shell_command"]));
        (self == Self::Gemini).then(|| File::new(".gemini/settings.json", Content::Json(vec![exclude])))
    }

    /// The entry `leash` in the client's table of servers.
    fn server(self, facts: &Facts, servers: &'static str) -> Result<Vec<Change>> {
        let entry = [servers, "leash"];
        let env = [servers, "leash", if self == Self::Opencode { "environment" } else { "env" }];
        let binary = self.literal(text(&facts.binary)?)?;
        let words = vec!["mcp".into(), "--workspace".into(), self.literal(text(&facts.workspace)?)?];
        let mut changes = match self {
            Self::Codex | Self::Gemini => vec![],
            Self::Opencode => vec![Change::set(&entry, "type", "local")],
            Self::ClaudeCode | Self::Cursor | Self::Vscode => vec![Change::set(&entry, "type", "stdio")],
        };
        if self == Self::Opencode {
            changes.push(Change::new(&entry, "command", Wish::Arguments([vec![binary], words].concat())));
        } else {
            changes
                .extend([Change::set(&entry, "command", binary), Change::new(&entry, "args", Wish::Arguments(words))]);
        }
        for (name, value) in &facts.written {
            changes.push(Change::set(&env, *name, self.literal(value.clone())?));
        }
        changes.extend(facts.passed.iter().map(|name| {
            let reference = match self {
                Self::Codex => return Change::new(&entry, "env_vars", Wish::including([name.clone()])),
                // With no default, a variable that is not set would make the whole file invalid.
                Self::ClaudeCode => format!("${{{name}:-}}"),
                Self::Gemini => format!("${{{name}}}"),
                Self::Opencode => format!("{{env:{name}}}"),
                Self::Cursor | Self::Vscode => format!("${{env:{name}}}"),
            };
            Change::set(&env, name, reference)
        }));
        Ok(changes)
    }

    fn literal(self, value: String) -> Result<String> {
        let marks: &[&str] = match self {
            Self::Codex => &[],
            Self::Gemini => &["$"],
            Self::Opencode => &["{env:", "{file:"],
            Self::ClaudeCode | Self::Cursor | Self::Vscode => &["${"],
        };
        for mark in marks {
            ensure!(
                !value.contains(mark),
                "this client would take the `{mark}` in {value:?} for a variable; use a path without one"
            );
        }
        Ok(value)
    }
}
