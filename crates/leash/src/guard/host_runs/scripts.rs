//! The scripts that a command or a hook leads to, and whether each can be protected without stopping ordinary work.
//!
//! Any word that names a script or an executable counts, whatever the command does with it. A wrong guess costs a denial
//! with a remedy, where a missed script would let a command run code on the host.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};

use super::shell::{self, Place, SHELLS, Word};
use super::table::{GENERATED, SOURCE};
use crate::fs;
use crate::grant::GrantSpec;

const MAX_SIZE: u64 = 256 << 10;
/// Scripts may name each other in a loop, by ever longer spellings.
const MAX_DEPTH: u8 = 8;
/// How many of the folders that one script enters are searched.
const MAX_FOLDERS: usize = 16;

#[rustfmt::skip]
const EXTENSIONS: &[&str] = &["py", "js", "mjs", "cjs", "ts", "mts", "cts", "rb", "pl", "php", "lua", "ps1", "fish", "awk"];
/// A path that starts with any other variable is looked for in the project and beside the script.
#[rustfmt::skip]
const OWNERS_VARIABLES: &[&str] = &["HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME",
    "XDG_DATA_HOME"];

/// What makes the host run a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trigger {
    /// An event. What it runs is tooling.
    Hook,
    /// Opening the project. What it runs may be the project's own program.
    Start,
    /// The owner's choice.
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Script {
    /// Absolute, as it was spelled. It need not exist. A folder stands for all that it holds.
    pub(super) path: PathBuf,
    /// Otherwise a change is only noted.
    pub(super) is_protected: bool,
}

/// How a text comes to be run.
#[derive(Clone, Copy)]
struct Run<'a> {
    /// The working folder at its start.
    folder: &'a Path,
    trigger: Trigger,
    /// How many scripts lead to it.
    depth: u8,
}

/// Collects scripts for one project.
pub(super) struct Scripts<'a> {
    spec: &'a GrantSpec,
    project: &'a Path,
    /// Each file that was read, by its real folder, with the working folder and the trigger.
    read: BTreeSet<(PathBuf, PathBuf, Trigger)>,
    /// Hook managers write a stub for every hook, and all name the same files.
    judged: BTreeSet<(PathBuf, Word, PathBuf, Trigger)>,
    pub(super) found: BTreeSet<Script>,
}

impl<'a> Scripts<'a> {
    pub(super) fn new(spec: &'a GrantSpec, project: &'a Path) -> Self {
        Self { spec, project, read: BTreeSet::new(), judged: BTreeSet::new(), found: BTreeSet::new() }
    }

    /// Adds what a shell command names when it starts in `folder`.
    pub(super) fn command(&mut self, text: &str, folder: &Path, trigger: Trigger) -> io::Result<()> {
        self.shell(text, &[], Run { folder, trigger, depth: 0 })
    }

    /// Adds what a hook's file names.
    pub(super) fn hook(&mut self, file: &Path) -> io::Result<()> {
        self.file(file, Run { folder: self.project, trigger: Trigger::Hook, depth: 0 })
    }

    fn file(&mut self, file: &Path, run: Run) -> io::Result<()> {
        let Some((folder, name)) = file.parent().zip(file.file_name()) else { return Ok(()) };
        if run.depth == MAX_DEPTH || !self.read.insert((fs::resolve(folder).join(name), run.folder.into(), run.trigger))
        {
            return Ok(());
        }
        let (real, run) = (fs::resolve(file), Run { depth: run.depth + 1, ..run });
        let content = fs::found(fs::read_direct(&real, MAX_SIZE))?.filter(|content| !content.contains(&0));
        let Some(content) = content else { return Ok(()) };
        // A script may look for its own folder through its link, or not.
        let beside = Vec::from_iter(BTreeSet::from([folder, real.parent().unwrap_or(folder)]));
        let text = String::from_utf8_lossy(&content);
        if is_shell_script(file, &text) {
            return self.shell(&text, &beside, run);
        }
        // In another language, `a.py` is as likely a field or a module of the project as something that is run.
        let names: BTreeSet<_> = shell::parts(&text).filter(|name| has_script_extension(name.as_ref())).collect();
        let paths = names.iter().flat_map(|name| beside.iter().chain([&run.folder]).map(move |base| base.join(name)));
        for path in paths.filter(|path| path.is_file()) {
            let is_run = has_extension(&path, SHELLS) || is_executable(&path);
            let word = Word { text: String::new(), place: Place::Script, follows_build: false };
            self.add(path, &word, if is_run { run } else { Run { trigger: Trigger::Request, ..run } })?;
        }
        Ok(())
    }

    fn shell(&mut self, text: &str, beside: &[&Path], run: Run) -> io::Result<()> {
        // Where a `cd` ends is not followed, so each holds for all later words, beside the folders before it.
        let mut folders = vec![run.folder.to_owned()];
        for word in shell::words(text) {
            // Only an interpreter runs a bare name from the working folder.
            if word.place < Place::Script && !word.text.contains('/') && !has_script_extension(word.text.as_ref()) {
                continue;
            }
            let paths = self.paths(&word.text, &folders, beside);
            for path in &paths {
                if word.place == Place::Folder {
                    let real = fs::resolve(path);
                    folders.extend((folders.len() < MAX_FOLDERS && !folders.contains(&real)).then_some(real));
                } else if self.judged.insert((path.clone(), word.clone(), run.folder.into(), run.trigger))
                    && let Some(path) = program_at(path, word.place, || self.is_awaited(&word, &paths, run))?
                {
                    self.add(path, &word, run)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the absent ones among a word's paths would be run, were they made.
    fn is_awaited(&self, word: &Word, paths: &BTreeSet<PathBuf>, run: Run) -> bool {
        if has_script_extension(word.text.as_ref()) {
            return true;
        }
        // Such a name may be wanted for a folder: `$(dirname $0)/build` must not keep the project from having one.
        let is_meant = |path: &PathBuf| path.is_file() && matches!(self.is_work(path, word, run.trigger), Ok(false));
        word.text.contains('/') && word.place != Place::Argument && !paths.iter().any(is_meant)
    }

    /// Each path that a word may stand for.
    fn paths(&self, word: &str, folders: &[PathBuf], beside: &[&Path]) -> BTreeSet<PathBuf> {
        let folders = folders.iter().map(PathBuf::as_path);
        let (name, rest) = match word.strip_prefix('~').map(|rest| ("HOME", rest)).or(shell::leading_variable(word)) {
            None => return folders.map(|folder| folder.join(word)).collect(),
            Some((name, rest)) if rest.is_empty() || rest.starts_with('/') => (name, rest.trim_start_matches('/')),
            Some(_) => return BTreeSet::new(),
        };
        let host = &self.spec.host;
        match name {
            "HOME" | "userHome" => host.home().iter().map(|home| home.join(rest)).collect(),
            _ if OWNERS_VARIABLES.contains(&name) => host.locate(&format!("${name}/{rest}")).into_iter().collect(),
            _ => folders.chain([self.project]).chain(beside.iter().copied()).map(|base| base.join(rest)).collect(),
        }
    }

    fn add(&mut self, path: PathBuf, word: &Word, run: Run) -> io::Result<()> {
        // The user's own scripts may hand over to the project's. The system's do not.
        let home = self.spec.host.home();
        let is_near = |path: &Path| self.spec.is_writable(path) || home.is_some_and(|home| path.starts_with(home));
        let real = fs::resolve(&path);
        if self.project.starts_with(&real) || !(is_near(&path) || is_near(&real)) {
            return Ok(());
        }
        let is_protected = run.trigger != Trigger::Request && !self.is_work(&path, word, run.trigger)?;
        self.found.insert(Script { path: path.clone(), is_protected });
        if is_protected { self.file(&path, run) } else { Ok(()) }
    }

    /// Whether building, installing or editing the project's code has to write this file.
    fn is_work(&self, path: &Path, word: &Word, trigger: Trigger) -> io::Result<bool> {
        let path = fs::lexical(path);
        let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let Ok(below) = folder.strip_prefix(self.project) else { return Ok(false) };
        let is_in = |table: &[&str]| below.iter().any(|name| table.iter().any(|known| name == *known));
        if is_in(&["node_modules"]) || has_extension(&path, SHELLS) {
            return Ok(is_in(&["node_modules"]));
        }
        let is_start = trigger == Trigger::Start;
        // What a hook plainly runs is tooling, wherever it lies. What it hands to a linter is not.
        let is_own = (is_start || word.place == Place::Argument) && is_in(SOURCE);
        let may_be_built = (is_start || word.follows_build) && !has_script_extension(&path) && !path.is_dir();
        Ok(is_own || is_in(GENERATED) || (may_be_built && head(&path)?.is_none_or(|head| head.contains(&0))))
    }
}

/// The script, executable or folder of them that a word in this place makes of a path, if any.
fn program_at(path: &Path, place: Place, is_awaited: impl Fn() -> bool) -> io::Result<Option<PathBuf>> {
    let is_plain = |name: &Path| !fs::bytes(name).iter().any(|byte| b"\0\n*?$^\\\"'`=:;&|<>(){}[]".contains(byte));
    let (is_run, name) = (place != Place::Argument, Path::new(path.file_name().unwrap_or_default()));
    if fs::bytes(name).contains(&b'*') {
        let folder = path.parent().filter(|folder| is_run && (folder.is_dir() || !folder.exists()));
        return Ok(folder
            .filter(|folder| folder.file_name().is_some_and(|name| is_plain(name.as_ref())))
            .map(Into::into));
    }
    let is_bare = path.extension().is_none();
    let is_program = match path.metadata() {
        Ok(found) if !found.is_file() => false,
        Ok(_) if has_script_extension(path) || place == Place::Script || (is_run && is_bare) => true,
        // On a share from Windows every file is executable, so with a data file's name the mode alone says nothing.
        Ok(_) if (is_run || is_bare) && is_executable(path) => true,
        Ok(_) => head(path)?.is_some_and(|head| head.starts_with(b"#!") || head.starts_with(b"\x7fELF")),
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename) => false,
        Err(_) => {
            let absent = path.ancestors().take_while(|above| !above.exists());
            let mut names = absent.filter_map(Path::file_name).map(Path::new);
            is_awaited() && names.all(is_plain)
        }
    };
    Ok(is_program.then(|| path.into()))
}

/// The first bytes of a file, if it can be read.
fn head(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut head = Vec::new();
    let file = fs::open_direct(&fs::resolve(path), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY);
    let read = file.map_err(io::Error::from).and_then(|file| std::fs::File::from(file).take(64).read_to_end(&mut head));
    Ok(fs::found(read)?.map(|_| head))
}

fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

fn has_extension(path: &Path, table: &[&str]) -> bool {
    path.extension().is_some_and(|extension| table.iter().any(|known| extension == *known))
}

fn has_script_extension(path: &Path) -> bool {
    has_extension(path, SHELLS) || has_extension(path, EXTENSIONS)
}

/// Whether a file that is run is read by a shell.
fn is_shell_script(path: &Path, text: &str) -> bool {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split(['/', ' ']).any(|word| SHELLS.contains(&word)),
        None => !has_extension(path, EXTENSIONS),
    }
}
