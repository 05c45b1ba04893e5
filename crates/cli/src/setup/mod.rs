//! `leash-cli setup`: connects an MCP client to leash, in the workspace's own files.

mod change;
mod clients;
mod facts;
mod file;
mod json;
mod record;
mod shell_rules;
mod toml;

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leash::printable;
use serde_json::json;

use self::change::{Content, File};
pub(crate) use self::clients::Client;
use self::clients::Plan;
pub(crate) use self::facts::read_settings;
use self::facts::{Facts, escaped, text};
use self::file::Draft;
use self::record::{Record, redone, taken_back};
use crate::options::CommonOptions;
use crate::output::{self, CAUTION, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The MCP client
    client: Client,
    /// Merge the configuration into the client's files, keeping all else that they hold
    #[arg(long)]
    write: bool,
    /// Also tell the client not to ask before leash's confined tools
    #[arg(long)]
    approve: bool,
    /// Take back what --write did, keeping all else
    #[arg(long, conflicts_with = "approve")]
    remove: bool,
    #[command(flatten)]
    common: CommonOptions,
}

const MACHINE: &str = "The files name paths of this machine, so --write lists them in git's info/exclude. \
    Run setup again when PATH, env.pass or what is hidden or protected changes. --remove takes it all back.";

impl Setup {
    pub(crate) fn execute(self) -> Result<u8> {
        let mut facts = Facts::gather(&self.common)?;
        if self.remove {
            return self.take_back(&facts);
        }
        let Plan { files, unconfined, lapsed, next, unapproved } = self.client.plan(&facts, self.approve)?;
        let rules = shell_rules::find(self.client, &facts);
        let lapsed: Vec<&str> = [lapsed].into_iter().chain(rules.iter().map(|rule| rule.shown.as_str())).collect();
        let [deny, ask] = [(false, &facts.exec.deny), (true, &facts.exec.ask)].map(|(asks, known)| {
            let entries = rules.iter().filter(|rule| rule.asks == asks).filter_map(|rule| rule.entry.clone());
            Vec::from_iter(entries.filter(|entry| !known.contains(entry)).collect::<std::collections::BTreeSet<_>>())
        });
        let mut next = vec![next.to_owned(), MACHINE.to_owned()];
        if !self.approve && !unapproved.is_empty() && !self.is_approved(&facts)? {
            next.push(format!("{unapproved} --approve allows those that are confined."));
        }
        let changed = if self.write { self.install(&mut facts, &files)? } else { Vec::new() };

        let (mut text, mut listed) = (String::new(), Vec::new());
        for (at, file) in files.iter().enumerate() {
            let (path, content) = (printable(facts.workspace.join(&file.name)), file.content.applied_to("")?);
            let _ = match changed.get(at) {
                Some(true) => writeln!(text, "Wrote {}", paint(STRONG, &path)),
                Some(false) => writeln!(text, "{} is up to date", paint(STRONG, &path)),
                None => writeln!(text, "Add to {}:\n\n{}", paint(STRONG, &path), output::escape_unprintable(&content)),
            };
            listed.push(json!({ "path": path, "content": content, "written": changed.get(at) == Some(&true) }));
        }
        if self.common.json {
            let answer = json!({ "files": listed, "unconfined": unconfined, "lapsed_rules": lapsed,
                "exec": { "deny": deny, "ask": ask }, "next": next, "notes": facts.notes });
            return output::print_json(&answer).map(|()| 0);
        }
        text += if self.write { "\n" } else { "Nothing was written. --write merges this into those files.\n\n" };
        text += &section("Stays unconfined", &unconfined);
        text += &section("Shell rules that stop applying; restate them in leash.toml", &lapsed);
        if !(deny.is_empty() && ask.is_empty()) {
            let (deny, ask) = (toml::spelled(deny), toml::spelled(ask));
            let _ =
                write!(text, "  Those that leash can say, for leash.toml:\n\n[exec]\ndeny = {deny}\nask = {ask}\n\n");
        }
        text += &section("Next", &next);
        output::eprint(&output::notes(&facts.notes));
        output::print(&text).map(|()| 0)
    }

    /// Whether the files have all that `--approve` would write.
    fn is_approved(&self, facts: &Facts) -> Result<bool> {
        Ok(self.client.plan(facts, true)?.files.iter().all(|File { name, content }| {
            let draft = Draft::of(&facts.workspace, name, |old| content.applied_to(old.unwrap_or_default()).map(Some));
            draft.is_ok_and(|draft| !draft.is_change())
        }))
    }

    /// Says for each file whether there was anything to change.
    fn install(&self, facts: &mut Facts, files: &[File]) -> Result<Vec<bool>> {
        let mut record = Record::load(self.client, facts, &self.client.plan(facts, true)?.files)?;
        let exclude = out_of_git(facts, files)?;
        // Nothing is written until every file is known to take its changes.
        let mut drafts = Vec::new();
        for file in files.iter().chain(&exclude) {
            let change = |old: Option<&str>| file.content.applied_to(old.unwrap_or_default()).map(Some);
            let draft = Draft::of(&facts.workspace, &file.name, change)?;
            // They may have come with the repository, and may widen the grant.
            let additions = file.content.additions(draft.new.as_deref().unwrap_or_default()).join(" ");
            if !additions.is_empty() {
                let found = format!("Leash's entry in {} also has `{}`", file.name, printable(&additions));
                ensure!(
                    !(self.approve && additions.contains("--unbridled")),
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

    fn take_back(&self, facts: &Facts) -> Result<u8> {
        let record = Record::load(self.client, facts, &self.client.plan(facts, true)?.files)?;
        let drafts = record.steps.iter().map(|(name, steps)| {
            Draft::of(&facts.workspace, name, |old| {
                record.steps_of_others(name).iter().try_fold(taken_back(steps, old)?, redone)
            })
        });
        let drafts: Vec<_> = drafts.collect::<Result<Vec<_>>>()?.into_iter().filter(Draft::is_change).collect();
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
        if self.common.json {
            let file = |draft: &Draft| json!({ "path": printable(&draft.path), "removed": draft.new.is_none() });
            let files: Vec<_> = drafts.iter().map(file).collect();
            return output::print_json(&json!({ "files": files, "notes": notes })).map(|()| 0);
        }
        let line = |draft: &Draft| {
            format!(
                "{} {}\n",
                if draft.new.is_some() { "Restored" } else { "Removed" },
                paint(STRONG, draft.path.display())
            )
        };
        output::eprint(&output::notes(&notes));
        let text: String = drafts.iter().map(line).collect();
        output::print(if text.is_empty() { "There is nothing to take back.\n" } else { &text }).map(|()| 0)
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
pub(crate) struct Original {
    pub(crate) files: Vec<(PathBuf, String)>,
    /// The owner's own flags and variables in leash's entry.
    pub(crate) additions: Vec<String>,
}

impl Original {
    pub(crate) fn of(client: Client, common: &CommonOptions) -> Result<Self> {
        let (facts, mut original) = (Facts::gather(common)?, Self::default());
        // Where setup could not run, it has not.
        let Ok(Plan { files, .. }) = client.plan(&facts, true) else { return Ok(original) };
        let record = Record::load(client, &facts, &files)?;
        // What is ignored stays ignored, and git's list is not the client's.
        for File { name, content } in files.iter().filter(|file| !matches!(file.content, Content::Lines(_))) {
            let Some(steps) = record.steps.get(name) else { continue };
            let draft = Draft::of(&facts.workspace, name, |old| taken_back(steps, old))?;
            original.additions.extend(content.additions(draft.old_text().unwrap_or_default()));
            if draft.is_change() {
                original.files.push((draft.path, draft.new.map_or_else(|| content.empty(), Ok)?));
            }
        }
        Ok(original)
    }

    /// Whether the file says nothing but what `setup` wrote.
    pub(crate) fn lacks(&self, file: &Path) -> bool {
        self.files.iter().any(|(path, content)| path == file && matches!(content.trim(), "" | "{}"))
    }
}

fn section(title: &str, lines: &[impl AsRef<str>]) -> String {
    let lines: String = lines.iter().map(|line| format!("  - {}\n", printable(line.as_ref()))).collect();
    format!("{}\n{lines}", paint(CAUTION, format_args!("{title}:")))
}
