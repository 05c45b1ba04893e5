//! Restrictions, which are safe to take from anyone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::GrantSpec;
use super::pattern::Pattern;
use crate::core::rules::Effect;
use crate::error::Error;
use crate::fs;
use crate::text::printable;

/// Bounds on one command's whole process tree. Passing one ends the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Time from the start.
    pub timeout: Option<Duration>,
    /// Bytes of memory in use. Address space that is only reserved does not count.
    pub memory: Option<u64>,
    /// Processes at one time. Where a cgroup holds the limit, threads count too.
    pub processes: Option<u32>,
}

/// The tighter of two optional bounds.
pub(crate) fn lower<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

impl Limits {
    /// These limits, with a timeout no longer than this one.
    pub(crate) fn within(self, timeout: Option<Duration>) -> Self {
        Self { timeout: lower(self.timeout, timeout), ..self }
    }
}

/// Restrictions to add to a grant. None of them can allow anything, so they may come from an untrusted source.
///
/// A path is absolute, under `~`, or relative to the workspace, and may be a glob. It need not exist.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Narrowing {
    guards: Vec<(Effect, PathBuf)>,
    hidden_folders: Vec<Pattern>,
    allow_exec: Option<Vec<String>>,
    deny_exec: Vec<String>,
    ask_exec: Vec<String>,
    limits: Limits,
}

impl Narrowing {
    /// No restriction yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Closes a path, and all under it, to reading, listing and writing.
    pub fn hide(mut self, glob: impl Into<PathBuf>) -> Self {
        self.guards.push((Effect::Hide, glob.into()));
        self
    }

    /// Hides all that an absolute folder holds, now or later, but for these names. Each may hold one `*`.
    pub fn hide_all_but(mut self, folder: &Path, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.hidden_folders.push(Pattern::all_but(folder, names.into_iter().map(Into::into).collect()));
        self
    }

    /// Makes a path, and all under it, read-only.
    pub fn protect(mut self, glob: impl Into<PathBuf>) -> Self {
        self.guards.push((Effect::Protect, glob.into()));
        self
    }

    /// Lets only these programs run: names, or paths of files or folders. Calls on one `Narrowing` add to one list; a
    /// program must be on the list of every `Narrowing` that has one.
    pub fn allow_exec(mut self, programs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow_exec.get_or_insert_default().extend(programs.into_iter().map(Into::into));
        self
    }

    /// Refuses to run these programs: names, or paths of files or folders. Subcommands and options may follow, as in
    /// `git push --force`, and then only a run that has them is refused.
    pub fn deny_exec(mut self, programs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.deny_exec.extend(programs.into_iter().map(Into::into));
        self
    }

    /// Has these programs wait while the [`Owner`](crate::Owner) is asked, and refuses them with nobody to ask. They
    /// are written as for [`deny_exec`](Self::deny_exec).
    pub fn ask_exec(mut self, programs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ask_exec.extend(programs.into_iter().map(Into::into));
        self
    }

    /// Ends each command after this long, at the latest.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits = self.limits.within(Some(timeout));
        self
    }

    /// Ends a command whose processes together use more than this many bytes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.limits.memory = lower(self.limits.memory, Some(bytes));
        self
    }

    /// Ends a command that needs more than this many processes at once.
    pub fn processes(mut self, count: u32) -> Self {
        self.limits.processes = lower(self.limits.processes, Some(count));
        self
    }

    pub(crate) fn apply(&self, spec: &mut GrantSpec) -> Result<(), Error> {
        let Limits { timeout, memory, processes } = self.limits;
        if timeout == Some(Duration::ZERO) || memory == Some(0) || processes == Some(0) {
            return Err(Error::Argument("a limit of 0 lets nothing run; leave it out for no limit".into()));
        }
        spec.limits = Limits {
            timeout: lower(spec.limits.timeout, timeout),
            memory: lower(spec.limits.memory, memory),
            processes: lower(spec.limits.processes, processes),
        };
        for (effect, glob) in &self.guards {
            let first = glob.iter().next().map_or(&[][..], |name| fs::bytes(name.as_ref()));
            if first.starts_with(b"$") && !spec.is_in_workspace(fs::from_bytes(first)) {
                let reason = "variables are not expanded; write `~`, or a path from the workspace".into();
                return Err(Error::Pattern { pattern: printable(glob), reason });
            }
            spec.guards.push((*effect, spec.pattern(glob)?));
            // As in a `.gitignore`, `/secrets` means the workspace's, where the machine has no such folder.
            if let Ok(rest) = glob.strip_prefix("/")
                && rest
                    .iter()
                    .next()
                    .is_some_and(|top| !Path::new("/").join(top).exists() && spec.is_in_workspace(top.as_ref()))
            {
                spec.guards.push((*effect, spec.pattern(&Path::new(".").join(rest))?));
            }
        }
        spec.guards.extend(self.hidden_folders.iter().map(|pattern| (Effect::Hide, pattern.clone())));
        spec.exec = spec.exec.narrowed(spec, self.allow_exec.as_deref(), &self.deny_exec, &self.ask_exec)?;
        Ok(())
    }
}
