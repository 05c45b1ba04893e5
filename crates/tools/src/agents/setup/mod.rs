//! Connects an MCP client to leash, in the workspace's own files, and takes that back.

mod record;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leash::{Host, printable};
use serde::Serialize;

use self::record::{Record, redone, taken_back};
use super::client::{Client, Plan};
use super::edit::file::PendingWrite;
use super::edit::{Content, File};
use super::facts::{Facts, escaped, text};
use super::shell_rules;

/// The tools that `--approve` covers. `verify` is not one, since a config can take its checks out of the sandbox.
#[rustfmt::skip]
const CONFINED: [&str; 12] = [
    "bash", "job", "read_file", "write_file", "edit_file", "read_output", "undo", "diff", "request_access", "recall",
    "run_sandbox", "describe_policies",
];

const MACHINE: &str = "The files name paths of this machine, so --write lists them in git's info/exclude. \
    Run setup again when PATH, env.pass or what is hidden or protected changes. --remove takes it all back.";

/// One client in one workspace.
pub struct Setup {
    client: &'static Client,
    facts: Facts,
}

/// What connecting a client takes, and what it leaves open.
pub struct Proposal {
    pub files: Vec<ProposedFile>,
    /// What leash does not confine.
    pub unconfined: Vec<&'static str>,
    /// The owner's rules for the client's own shell, which stop applying.
    pub lapsed_rules: Vec<String>,
    /// Those as entries of `exec.deny`, where one says the same.
    pub deny: Vec<String>,
    /// The same for `exec.ask`.
    pub ask: Vec<String>,
    /// What the owner does now.
    pub next: Vec<String>,
    pub notes: Vec<String>,
}

/// Leash's part of one file.
#[derive(Serialize)]
pub struct ProposedFile {
    /// Fit to print.
    pub path: String,
    /// As it would stand alone.
    pub content: String,
    /// Whether the file was changed.
    pub written: bool,
}

/// What taking a setup back did.
#[derive(Serialize)]
pub struct Removal {
    pub files: Vec<RestoredFile>,
    pub notes: Vec<String>,
}

/// A file without leash's part.
#[derive(Serialize)]
pub struct RestoredFile {
    /// Fit to print.
    pub path: String,
    /// Whether nothing was left of it.
    pub removed: bool,
}

impl Proposal {
    /// The table `[exec]` for `leash.toml`, if there is an entry for it.
    pub fn exec_table(&self) -> Option<String> {
        let [deny, ask] = [&self.deny, &self.ask].map(|entries| super::edit::toml::spelled(&entries[..]));
        (!(self.deny.is_empty() && self.ask.is_empty())).then(|| format!("[exec]\ndeny = {deny}\nask = {ask}\n"))
    }
}

impl Setup {
    /// Reads the workspace's configuration, and writes nothing.
    pub fn new(client: &'static Client, host: Host, workspace: PathBuf) -> Result<Self> {
        Ok(Self { client, facts: Facts::gather(host, workspace)? })
    }

    fn plan(&self, approve: bool) -> Result<Plan> {
        (self.client.plan)(&self.facts, if approve { &CONFINED } else { &[] })
    }

    /// With `approve`, the client does not ask before confined tools. Only with `write` does any file change.
    pub fn propose(mut self, approve: bool, write: bool) -> Result<Proposal> {
        let Plan { files, unconfined, lapsed, next, unapproved } = self.plan(approve)?;
        let rules = shell_rules::find(self.client.shell_rules, &self.facts);
        let [deny, ask] = [(false, &self.facts.exec.deny), (true, &self.facts.exec.ask)].map(|(asks, known)| {
            let entries = rules.iter().filter(|rule| rule.asks == asks).filter_map(|rule| rule.entry.clone());
            Vec::from_iter(entries.filter(|entry| !known.contains(entry)).collect::<BTreeSet<_>>())
        });
        let lapsed_rules = [lapsed.to_owned()].into_iter().chain(rules.into_iter().map(|rule| rule.shown)).collect();
        let mut next = vec![next.to_owned(), MACHINE.to_owned()];
        if !approve && !unapproved.is_empty() && !self.is_approved()? {
            next.push(format!("{unapproved} --approve allows those that are confined."));
        }
        let changed = if write { self.install(&files, approve)? } else { vec![false; files.len()] };
        let files = files.iter().zip(changed).map(|(File { name, content }, written)| {
            let path = printable(self.facts.workspace.join(name));
            Ok(ProposedFile { path, content: content.applied_to("")?, written })
        });
        let files = files.collect::<Result<_>>()?;
        Ok(Proposal { files, unconfined, lapsed_rules, deny, ask, next, notes: self.facts.notes })
    }

    /// Whether the files have all that `--approve` would write.
    fn is_approved(&self) -> Result<bool> {
        Ok(self.plan(true)?.files.iter().all(|File { name, content }| {
            let change = |old: Option<&str>| content.applied_to(old.unwrap_or_default()).map(Some);
            PendingWrite::of(&self.facts.workspace, name, change).is_ok_and(|draft| !draft.is_change())
        }))
    }

    /// Says for each file whether there was anything to change.
    fn install(&mut self, files: &[File], approve: bool) -> Result<Vec<bool>> {
        let mut record = Record::load(self.client, &self.facts, &self.plan(true)?.files)?;
        let facts = &mut self.facts;
        let exclude = out_of_git(facts, files)?;
        // Nothing is written until every file is known to take its changes.
        let mut drafts = Vec::new();
        for file in files.iter().chain(&exclude) {
            let change = |old: Option<&str>| file.content.applied_to(old.unwrap_or_default()).map(Some);
            let draft = PendingWrite::of(&facts.workspace, &file.name, change)?;
            // They may have come with the repository, and may widen the grant.
            let additions = file.content.additions(draft.new.as_deref().unwrap_or_default()).join(" ");
            if !additions.is_empty() {
                let found = format!("Leash's entry in {} also has `{}`", file.name, printable(&additions));
                ensure!(
                    !(approve && additions.contains("--unbridled")),
                    "{found}, so its tools are not confined. Nothing was written. Remove that flag, or --approve"
                );
                facts.notes.push(format!("{found}. Remove whatever you did not add."));
            }
            let before = taken_back(&record.steps_of_others(&file.name), draft.old_text())?;
            if draft.is_change() || (before != draft.new && !record.steps.contains_key(&file.name)) {
                record.add(file, before);
            }
            drafts.push(draft);
        }
        record.save()?;
        drafts.iter().map(|draft| draft.install(&facts.workspace).map(|()| draft.is_change())).collect()
    }

    /// Removes what was written, and keeps all else.
    pub fn take_back(&self) -> Result<Removal> {
        let facts = &self.facts;
        let record = Record::load(self.client, &self.facts, &self.plan(true)?.files)?;
        let drafts = record.steps.iter().map(|(name, steps)| {
            PendingWrite::of(&facts.workspace, name, |old| {
                record.steps_of_others(name).iter().try_fold(taken_back(steps, old)?, redone)
            })
        });
        let drafts: Vec<_> = drafts.collect::<Result<Vec<_>>>()?.into_iter().filter(PendingWrite::is_change).collect();
        let mut notes = Vec::new();
        if record.is_inferred() {
            let old = drafts.iter().filter_map(|draft| Some((&*draft.path, draft.old_text()?)));
            notes.push(format!(
                "There was no record of what the files held before, so every rule that setup writes was removed, even \
                 one that you had written too. Copies of the files are in {}",
                printable(record.keep(old).context("cannot keep copies of the files, so nothing was written")?)
            ));
        }
        drafts.iter().try_for_each(|draft| draft.install(&facts.workspace))?;
        record.discard()?;
        let file = |draft: &PendingWrite| RestoredFile { path: printable(&draft.path), removed: draft.new.is_none() };
        Ok(Removal { files: drafts.iter().map(file).collect(), notes })
    }

    pub(super) fn original(&self) -> Result<Original> {
        let (facts, mut original) = (&self.facts, Original::default());
        // Where setup could not run, it has not.
        let Ok(Plan { files, .. }) = self.plan(true) else { return Ok(original) };
        let record = Record::load(self.client, facts, &files)?;
        // What is ignored stays ignored, and git's list is not the client's.
        for File { name, content } in files.iter().filter(|file| !matches!(file.content, Content::Lines(_))) {
            let Some(steps) = record.steps.get(name) else { continue };
            let draft = PendingWrite::of(&facts.workspace, name, |old| taken_back(steps, old))?;
            original.additions.extend(content.additions(draft.old_text().unwrap_or_default()));
            if draft.is_change() {
                original.files.push((draft.path, draft.new.map_or_else(|| content.empty(), Ok)?));
            }
        }
        Ok(original)
    }
}

/// The lines that keep these files out of git. A note names each that git tracks already.
fn out_of_git(facts: &mut Facts, files: &[File]) -> Result<Option<File>> {
    let Some((exclude, root)) = leash::git_info_exclude(&facts.host, &facts.workspace) else { return Ok(None) };
    let mut lines = Vec::new();
    for File { name, .. } in files {
        if leash::git_tracks(&facts.host, &facts.workspace, name.as_ref()) {
            facts.notes.push(format!(
                "Git tracks {name}, so it cannot be excluded. To keep this machine's part out of your commits: \
                 git update-index --skip-worktree {name}"
            ));
        } else if let Ok(relative) = facts.workspace.join(name).strip_prefix(&root) {
            lines.push(format!("/{}", escaped(relative)));
        }
    }
    Ok(Some(File::new(text(exclude)?, Content::Lines(lines))))
}

/// A client's files as they would be with no `setup`, for a client that runs whole inside the sandbox.
#[derive(Default)]
pub(super) struct Original {
    pub(super) files: Vec<(PathBuf, String)>,
    /// The owner's own flags and variables in leash's entry.
    pub(super) additions: Vec<String>,
}

impl Original {
    /// Whether the file says nothing but what `setup` wrote.
    pub(super) fn lacks(&self, file: &Path) -> bool {
        self.files.iter().any(|(path, content)| path == file && matches!(content.trim(), "" | "{}"))
    }
}
