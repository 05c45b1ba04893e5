//! The scripts that a command or a hook leads to, and whether each can be protected without stopping ordinary work.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::shell::{self, Program, Setting};
use super::table::{GENERATED, SOURCE};
use crate::fs;
use crate::grant::Terms;

const MAX_SIZE: u64 = 256 << 10;
/// Scripts may name each other in a loop, by ever longer spellings.
const MAX_DEPTH: u8 = 8;

/// What makes the host run a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// An event. What it runs is tooling.
    Hook,
    /// Opening the project. What it runs may be the project's own program.
    Start,
    /// The owner's choice.
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Script {
    pub(super) path: PathBuf,
    /// Otherwise a change is only noted.
    pub(super) is_protected: bool,
}

/// Collects scripts for one project.
pub(super) struct Scripts<'a> {
    terms: &'a Terms,
    project: &'a Path,
    pub(super) found: Vec<Script>,
}

impl<'a> Scripts<'a> {
    pub(super) fn new(terms: &'a Terms, project: &'a Path) -> Self {
        Self { terms, project, found: vec![] }
    }

    /// Adds what a shell command runs when it starts in `folder`.
    pub(super) fn command(&mut self, text: &str, folder: &Path, trigger: Trigger) -> io::Result<()> {
        self.text(text, folder, None, trigger, 0)
    }

    /// Adds what a hook's file runs.
    pub(super) fn hook(&mut self, file: &Path) -> io::Result<()> {
        self.file(file, self.project, Trigger::Hook, 0)
    }

    fn file(&mut self, file: &Path, folder: &Path, trigger: Trigger, depth: u8) -> io::Result<()> {
        let content = fs::found(fs::read_direct(&fs::resolve(file), MAX_SIZE))?.unwrap_or_default();
        let text = String::from_utf8_lossy(&content);
        if depth == MAX_DEPTH || content.contains(&0) {
            return Ok(());
        }
        if shell::is_shell_script(file, &text) {
            return self.text(&text, folder, Some(file), trigger, depth + 1);
        }
        // In another language, a script's name in a string may be run, or may only be read.
        let words = text.split(['"', '\'', '`']).skip(1).flat_map(str::split_whitespace);
        let names: BTreeSet<_> = words.map(Path::new).filter(|name| shell::has_script_extension(name)).collect();
        let paths = names.iter().flat_map(|name| [folder.join(name), file.with_file_name(name)]);
        for path in paths.filter(|path| path.is_file()) {
            let is_run = path.extension().is_some_and(|extension| extension == "sh")
                || rustix::fs::access(&path, Access::EXEC_OK).is_ok();
            let trigger = if is_run { trigger } else { Trigger::Request };
            self.add(Program { path, follows_build: false }, folder, trigger, depth + 1)?;
        }
        Ok(())
    }

    fn text(
        &mut self,
        text: &str,
        folder: &Path,
        script: Option<&Path>,
        trigger: Trigger,
        depth: u8,
    ) -> io::Result<()> {
        let setting = Setting { project: self.project, folder, host: &self.terms.host, script };
        shell::programs(text, setting).into_iter().try_for_each(|program| self.add(program, folder, trigger, depth))
    }

    fn add(&mut self, program: Program, folder: &Path, trigger: Trigger, depth: u8) -> io::Result<()> {
        let is_protected = trigger != Trigger::Request && !self.is_work(&program, trigger);
        let script = Script { path: program.path, is_protected };
        // The user's own scripts may hand over to the project's. The system's do not.
        let home = self.terms.host.home();
        let is_near = |path: &Path| self.terms.is_writable(path) || home.is_some_and(|home| path.starts_with(home));
        if self.found.contains(&script) || !(is_near(&script.path) || is_near(&fs::resolve(&script.path))) {
            return Ok(());
        }
        self.found.push(script.clone());
        if is_protected { self.file(&script.path, folder, trigger, depth) } else { Ok(()) }
    }

    /// Whether building, installing or editing the project's code has to write this file.
    fn is_work(&self, program: &Program, trigger: Trigger) -> bool {
        let path = fs::lexical(&program.path);
        let Some(folder) = path.strip_prefix(self.project).ok().and_then(Path::parent) else { return false };
        let is_in = |table: &[&str]| folder.iter().any(|name| table.iter().any(|known| name == *known));
        let may_be_compiled = || {
            let is_text = fs::read_direct(&fs::resolve(&path), MAX_SIZE).is_ok_and(|content| !content.contains(&0));
            !is_text && !shell::has_script_extension(&path)
        };
        let is_shell_script = path.extension().is_some_and(|extension| extension == "sh");
        let is_start = trigger == Trigger::Start;
        is_in(&["node_modules"])
            || (!is_shell_script && (is_in(GENERATED) || (is_start && is_in(SOURCE))))
            || ((is_start || program.follows_build) && may_be_compiled())
    }
}
