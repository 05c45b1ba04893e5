//! What a client's file can say about connecting it to leash over MCP.

use anyhow::{Result, ensure};

use super::edit::{Change, Edit, File};
use super::facts::{Facts, text};
use super::profile::{Names, Profile};
use super::shell_rules::Source;

/// An agent or an editor that leash knows.
pub struct Client {
    /// On the command line, and in the name of `setup`'s record.
    pub name: &'static str,
    /// Its other names on the command line.
    pub aliases: Names,
    /// Its name in a sentence.
    pub title: &'static str,
    pub(super) server: ServerSyntax,
    /// What `setup` writes, given the tools to approve.
    pub(super) plan: fn(&Facts, &[&str]) -> Result<Plan>,
    /// What an earlier release wrote, and this one does not.
    pub(super) retired: Option<fn() -> File>,
    /// Where the owner restricts its own shell.
    pub(super) shell_rules: &'static [Source],
    /// Nothing if it cannot run whole inside the sandbox.
    pub(super) profile: Option<&'static Profile>,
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

/// The part of [`Plan::unconfined`] that holds for every client.
pub(super) const OTHERS: &str = "Its web tools, its hooks and extensions, and every other MCP server.";

/// How a client's settings describe an MCP server.
pub(super) struct ServerSyntax {
    /// The key of its table of servers.
    pub(super) table: &'static str,
    /// The entry's `type`, if it needs one.
    pub(super) kind: Option<&'static str>,
    /// Whether `command` is a list with the arguments in it. Otherwise they are in `args`.
    pub(super) command_is_list: bool,
    /// The key of the entry's variables.
    pub(super) variables: &'static str,
    /// What goes before and after a variable's name to stand for its value. Without these, `env_vars` lists the names.
    pub(super) reference: Option<[&'static str; 2]>,
    /// Text that the client would expand.
    pub(super) expands: Names,
}

impl ServerSyntax {
    pub(super) const COMMON: Self = Self {
        table: "mcpServers",
        kind: Some("stdio"),
        command_is_list: false,
        variables: "env",
        reference: Some(["${env:", "}"]),
        expands: &["${"],
    };

    /// The entry `leash` in the table of servers.
    pub(super) fn entry(&self, facts: &Facts) -> Result<Vec<Change>> {
        let (entry, env) = ([self.table, "leash"], [self.table, "leash", self.variables]);
        let binary = self.literal(text(&facts.binary)?)?;
        let words = vec!["mcp".into(), "--workspace".into(), self.literal(text(&facts.workspace)?)?];
        let mut changes = Vec::from_iter(self.kind.map(|kind| Change::set(&entry, "type", kind)));
        if self.command_is_list {
            changes.push(Change::new(&entry, "command", Edit::Arguments([vec![binary], words].concat())));
        } else {
            changes
                .extend([Change::set(&entry, "command", binary), Change::new(&entry, "args", Edit::Arguments(words))]);
        }
        for (name, value) in &facts.written {
            changes.push(Change::set(&env, *name, self.literal(value.clone())?));
        }
        changes.extend(facts.passed.iter().map(|name| match self.reference {
            Some([before, after]) => Change::set(&env, name, format!("{before}{name}{after}")),
            None => Change::new(&entry, "env_vars", Edit::including([name.clone()])),
        }));
        Ok(changes)
    }

    /// The value, unless the client would expand a part of it.
    pub(super) fn literal(&self, value: String) -> Result<String> {
        for mark in self.expands {
            ensure!(
                !value.contains(mark),
                "this client would take the `{mark}` in {value:?} for a variable; use a path without one"
            );
        }
        Ok(value)
    }
}
