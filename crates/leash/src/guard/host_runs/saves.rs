//! The repositories that were made or staged since a command started, and so have no rules.
//!
//! An editor runs `git status` at any moment, so waiting for the command's end is not enough. A call that could arm
//! one of them is judged by a fresh look at all that git would use. Paths here are the host's, with no links in them.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::git::{Input, Kind, Survey};
use crate::core::rules::Role;
use crate::git::{self, Config, Repository};
use crate::guard::{Snapshot, host_runs};
use crate::records::Refusal;
use crate::text::{printable, shell_word};
use crate::{fs, lock};

/// Judges changes to those repositories.
pub(crate) struct Arming<'a> {
    pub(crate) snapshot: &'a Snapshot,
    /// The names at which git looked for git folders, and when. An install makes links by the thousand.
    pub(crate) places: &'a Mutex<Option<(Instant, Vec<PathBuf>)>>,
    /// Whether some process has a file open for writing.
    pub(crate) has_writer: &'a dyn Fn(&Path) -> bool,
}

fn refusal(reason: String, path: &Path) -> Refusal {
    Refusal { reason, remedy: Some(format!("--write {}", shell_word(path))) }
}

fn is_settings(path: &Path) -> bool {
    path.ends_with("config") || path.ends_with("config.worktree")
}

fn is_pointer(path: &Path) -> bool {
    path.ends_with(".git") || path.ends_with("commondir")
}

fn is_in_git_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.iter().any(|name| name == ".git") || folder.join("HEAD").exists())
}

/// The folder that a file with this text would point git to.
fn pointed_to(file: &Path, text: &[u8]) -> PathBuf {
    let name = if file.ends_with(".git") { text.strip_prefix(b"gitdir: ").unwrap_or(text) } else { text };
    let end = name.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    file.with_file_name(fs::from_bytes(name[..end].split(|&byte| byte == 0).next().unwrap_or_default()))
}

impl Arming<'_> {
    /// What git would use from the workspace, or from a `nested` folder, and the names at which it looks for git folders.
    fn survey(
        &self,
        replacement: Option<(&Path, &Path)>,
        nested: Option<&Path>,
    ) -> io::Result<(Vec<Input>, Vec<PathBuf>)> {
        // Whatever asks may be about to change the answer.
        lock(self.places).take();
        let (snapshot, mut memo) = (self.snapshot, lock(&self.snapshot.memo).clone());
        let mut survey = Survey::new(&snapshot.spec, &mut memo)?;
        survey.replacement = replacement;
        match (nested, &snapshot.spec.workspace) {
            (Some(folder), _) => survey.git_folder(folder)?,
            (None, Some(workspace)) => survey.workspace(workspace, snapshot.repository.as_ref())?,
            (None, None) => {}
        }
        Ok((survey.inputs, survey.places))
    }

    /// Whether git could be led to any folder at all: the index stages a repository, or a command has made the `.git`.
    fn may_lead_anywhere(&self) -> io::Result<bool> {
        let Some(Repository { folder, .. }) = &self.snapshot.repository else {
            return Ok(self.snapshot.spec.workspace.iter().any(|root| root.join(".git").symlink_metadata().is_ok()));
        };
        let index = folder.join("index");
        let staged = lock(&self.snapshot.memo).list(&[fs::bytes(&index), b"staged"], || {
            let found = git::gitlinks(&index, folder, Config::read(&folder.join("config"))?.hash_size())?;
            Ok(found.map(|found| (found.paths, vec![index.clone()])))
        })?;
        Ok(staged.map_or_else(|| index.exists(), |paths| !paths.is_empty()))
    }

    /// Whether a command could change this input. A linked worktree's are the project's own files.
    fn is_unguarded(&self, input: &Input) -> bool {
        !self.snapshot.baseline.known.contains(&(input.path.clone(), input.kind))
            && input.role != Role::Removable
            && !self.snapshot.spec.grants_exactly(&input.path)
    }

    /// Whether it makes git run something, or a descriptor that is open could still make it.
    fn is_unsafe(&self, input: &Input) -> bool {
        let is_open = || {
            let inside = fs::entries(&input.path).unwrap_or_default().into_iter().map(|entry| entry.path());
            inside.chain([input.path.clone()]).any(|file| (self.has_writer)(&fs::resolve(&file)))
        };
        host_runs::is_due(self.snapshot, input) || input.kind <= Kind::Hooks && self.is_unguarded(input) && is_open()
    }

    /// Why a file may not get content that nobody has checked.
    pub(crate) fn refuses_write(&self, file: &Path) -> io::Result<Option<Refusal>> {
        let is_hook = file.ancestors().take(2).any(|path| path.ends_with("hooks"))
            && file.extension().is_none_or(|extension| extension != "sample")
            && !self.is_in_template(file);
        if !(is_settings(file) || is_hook || file.ends_with("index"))
            || !(is_in_git_folder(file) || self.may_lead_anywhere()?)
        {
            return Ok(None);
        }
        let (inputs, places) = self.survey(None, None)?;
        let inputs =
            inputs.iter().filter(|input| matches!(input.kind, Kind::Config | Kind::Hooks) && self.is_unguarded(input));
        let indexes =
            places.iter().map(|place| place.join("index")).filter(|index| !self.snapshot.spec.grants_exactly(index));
        let found = inputs.map(|input| fs::resolve(&input.path)).chain(indexes).find(|path| file.starts_with(path));
        let reason = "The host's git would act on it at once. Git itself may change it, as with `git config`.";
        Ok(found.map(|path| refusal(reason.into(), &path)))
    }

    /// `git init` stops if it cannot copy the user's own hooks. The copy is compared when the command ends.
    fn is_in_template(&self, hook: &Path) -> bool {
        let spec = &self.snapshot.spec;
        let template = spec.git.config.get("init.templatedir").and_then(|value| git::path_value(&spec.host, value));
        template.zip(hook.file_name()).is_some_and(|(folder, name)| folder.join("hooks").join(name).is_file())
    }

    /// Whether a file may be written only through a copy, whose text [`Self::refuses_text`] judges.
    pub(crate) fn is_checked(&self, file: &Path) -> io::Result<bool> {
        Ok(self.follows(file)? || (is_settings(file) || file.ends_with("index")) && self.refuses_write(file)?.is_some())
    }

    pub(crate) fn refuses_text(&self, file: &Path, text: &[u8]) -> io::Result<Option<Refusal>> {
        if is_pointer(file) {
            return self.refuses_entering(&pointed_to(file, text));
        }
        let draft = self.snapshot.spec.private.made.join(fs::short_hash(&[fs::bytes(file), text]));
        std::fs::write(&draft, text)?;
        let refusal = self.refuses_save(&draft, file);
        std::fs::remove_file(draft).and(refusal)
    }

    /// Whether the host's git would follow a pointer at this name.
    fn follows(&self, file: &Path) -> io::Result<bool> {
        if !is_pointer(file) || self.snapshot.spec.grants_exactly(file) {
            return Ok(false);
        }
        let place = if file.ends_with(".git") { Some(file) } else { file.parent() };
        Ok(self.survey(None, None)?.1.iter().any(|known| Some(&**known) == place))
    }

    fn refuses_entering(&self, folder: &Path) -> io::Result<Option<Refusal>> {
        let reason = match self.survey(None, Some(folder))?.0.iter().find(|input| self.is_unsafe(input)) {
            Some(input) => format!(
                "It would lead the host's git to {}, which may name a program.",
                printable(fs::resolve(&input.path))
            ),
            None if fs::links_on(folder).iter().any(|link| link.starts_with("/proc")) => {
                "It leads through /proc.".into()
            }
            None => return Ok(None),
        };
        Ok(Some(Refusal::new(reason)))
    }

    /// Why a link to `target` may not be made.
    pub(crate) fn refuses_symlink(&self, link: &Path, target: &Path) -> io::Result<Option<Refusal>> {
        const FRESH: Duration = Duration::from_millis(100);
        let target = link.with_file_name(target);
        if self.follows(link)? {
            return self.refuses_entering(&target);
        } else if self.may_lead_anywhere()? {
            let known = lock(self.places).take().filter(|(then, _)| then.elapsed() < FRESH);
            let (then, places) =
                known.map_or_else(|| self.survey(None, None).map(|(_, places)| (Instant::now(), places)), Ok)?;
            let behind: Vec<_> =
                places.iter().filter_map(|place| Some(target.join(place.strip_prefix(link).ok()?))).collect();
            *lock(self.places) = Some((then, places));
            if let Some(refusal) = behind.iter().find_map(|folder| self.refuses_entering(folder).transpose()) {
                return refusal.map(Some);
            }
        }
        self.refuses_write(link)
    }

    /// Why `from` may not get the name `to`, by a rename or with `is_link` beside its own.
    pub(crate) fn refuses_move(&self, from: &Path, to: &Path, is_link: bool) -> io::Result<Option<Refusal>> {
        let is_save = is_settings(to) || to.ends_with("index");
        let Some(source) = fs::found(from.symlink_metadata())? else { return Ok(None) };
        if let Ok(target) = std::fs::read_link(from) {
            return self.refuses_symlink(to, &target);
        }
        let places = match self.follows(to)? {
            true => vec![to.to_owned()],
            false if source.is_dir() && self.may_lead_anywhere()? => self.survey(None, None)?.1,
            false => vec![],
        };
        for (place, rest) in places.iter().filter_map(|place| Some((place, place.strip_prefix(to).ok()?))) {
            let moved: PathBuf = from.iter().chain(rest).collect();
            let found = match (std::fs::read_link(&moved), fs::read_direct(&moved, 4096)) {
                (Ok(target), _) => self.refuses_entering(&place.with_file_name(target))?,
                (_, Ok(text)) if !is_link && !(self.has_writer)(&moved) => {
                    self.refuses_entering(&pointed_to(place, &text))?
                }
                _ if moved.is_file() => Some(refusal("It could lead the host's git to any repository.".into(), place)),
                _ => self.refuses_entering(&moved)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        // A second name or an open descriptor could change it after the check.
        if is_save && source.is_file() && source.nlink() == 1 && !is_link && !(self.has_writer)(from) {
            self.refuses_save(from, to)
        } else {
            self.refuses_write(to)
        }
    }

    /// Git saves its index and its settings by a rename. Most saves stage no repository and name no program.
    fn refuses_save(&self, draft: &Path, file: &Path) -> io::Result<Option<Refusal>> {
        let could_arm = match file.parent() {
            _ if !is_in_git_folder(file) && !self.may_lead_anywhere()? => false,
            Some(folder) if file.ends_with("index") => {
                let gitlinks = git::gitlinks(draft, folder, Config::read(&folder.join("config"))?.hash_size())?;
                gitlinks.is_none_or(|gitlinks| !gitlinks.paths.is_empty())
            }
            _ => {
                let (config, is_whole) =
                    Config::parse_start(&fs::found(fs::read_direct(draft, git::MAX_CONFIG))?.unwrap_or(vec![0]));
                !is_whole || config.entries.iter().any(|entry| entry.runs_a_program() || entry.key == "worktree")
            }
        };
        let unsafe_inputs = |replacement| -> io::Result<Vec<Input>> {
            Ok(self.survey(replacement, None)?.0.into_iter().filter(|input| self.is_unsafe(input)).collect())
        };
        let after = if could_arm { unsafe_inputs(Some((file, draft)))? } else { vec![] };
        let before = if after.is_empty() { vec![] } else { unsafe_inputs(None)? };
        let new = after
            .iter()
            .filter(|input| before.iter().all(|old| (&old.path, old.is_armed) != (&input.path, input.is_armed)));
        Ok(new.min_by_key(|input| input.kind).map(|input| {
            let path = fs::resolve(&input.path);
            let reason = match printable(&path) {
                _ if path == file => "It would make the host's git run a program unasked.".into(),
                path if !input.is_armed => format!("It would stage a nested repository while {path} is open for writing."),
                path => format!("It would stage a nested repository, in which the host's `git status` would run what {path} holds. Leave that repository out, or take the program out of it."),
            };
            refusal(reason, &path)
        }))
    }
}
