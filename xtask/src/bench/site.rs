//! A throw-away workspace and home folder, and the ways to run a command in them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::race::Contender;
use crate::cargo::run;

pub(super) const BARE: &str = "no sandbox";
pub(super) const BUBBLEWRAP: &str = "bubblewrap";
pub(super) const BACKENDS: [&str; 2] = ["namespaces", "landlock"];

pub(super) struct Site {
    pub(super) workspace: PathBuf,
    pub(super) home: PathBuf,
    binary: PathBuf,
    probe: PathBuf,
    /// The choices of the probe's minimal supervisor.
    pub(super) minimal: Cell<&'static str>,
    env: BTreeMap<&'static str, OsString>,
    /// Holds this site, and those that were made from it.
    folder: Rc<TempDir>,
    scratch: RefCell<Vec<TempDir>>,
}

impl Site {
    pub(super) fn new(binary: &Path, probe: &Path) -> Result<Self> {
        // Not /tmp, which is private inside a sandbox.
        let folder = tempfile::Builder::new().prefix("leash-bench").tempdir_in("/var/tmp")?;
        Self::within(Rc::new(folder), "main", binary, probe)
    }

    /// A second workspace and home folder, which last as long as these.
    pub(super) fn another(&self, name: &str) -> Result<Self> {
        Self::within(Rc::clone(&self.folder), name, &self.binary, &self.probe)
    }

    fn within(folder: Rc<TempDir>, name: &str, binary: &Path, probe: &Path) -> Result<Self> {
        let root = folder.path().canonicalize()?.join(name);
        let [workspace, home, tmp] = ["workspace", "home", "tmp"].map(|name| root.join(name));
        [&workspace, &home, &tmp].into_iter().try_for_each(fs::create_dir_all)?;
        let mut env =
            BTreeMap::from([("HOME", home.clone().into()), ("TMPDIR", tmp.into()), ("LANG", "C.UTF-8".into())]);
        env.extend(["PATH", "RUSTUP_TOOLCHAIN"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        // The toolchains on PATH look for themselves in the home folder, which is now another.
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")] {
            let place = std::env::var_os(name).map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(usual)));
            env.extend(place.filter(|place| place.is_dir()).map(|place| (name, place.into())));
        }
        let (binary, probe) = (binary.to_owned(), probe.to_owned());
        let site =
            Self { workspace, home, binary, probe, minimal: Cell::new(""), env, folder, scratch: RefCell::default() };
        site.prepare("git init --quiet --initial-branch=main")?;
        Ok(site)
    }

    /// Removes another folder along with the site.
    pub(super) fn keep(&self, folder: TempDir) {
        self.scratch.borrow_mut().push(folder);
    }

    /// Writes a file, with its folders. A relative path starts at the workspace.
    pub(super) fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.workspace.join(path);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn prepare(&self, script: &str) -> Result<()> {
        run(&mut self.shell(script)).with_context(|| format!("cannot prepare the row with `{script}`"))
    }

    pub(super) fn shell(&self, script: &str) -> Command {
        self.program("bash", &["-ec", script])
    }

    pub(super) fn program(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(on_path(program.as_ref()));
        command.args(arguments).current_dir(&self.workspace).env_clear().envs(&self.env);
        command
    }

    pub(super) fn leash(&self, arguments: &[&str]) -> Command {
        self.program(&self.binary, arguments)
    }

    /// A denial fails the command, since work that was refused is not the same work.
    pub(super) fn confined(&self, backend: &str, flags: &[&str], words: &[&str]) -> Command {
        self.leash(&[&["run", "--fail-on-denial", "--backend", backend], flags, &["--"], words].concat())
    }

    /// Every namespace unshared, the root read-only, and the workspace writable.
    pub(super) fn bubblewrap(&self, writable: Option<&str>, words: &[&str]) -> Command {
        let confinement = "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";
        let mut command = self.program("bwrap", &confinement.split(' ').collect::<Vec<_>>());
        for folder in writable.map(Path::new).into_iter().chain([self.workspace.as_path()]) {
            command.arg("--bind").args([folder, folder]);
        }
        command.env("TMPDIR", "/tmp").args(words);
        command
    }

    /// No sandbox and bubblewrap.
    pub(super) fn baselines(&self, writable: Option<&str>, words: &[&str]) -> [Contender; 2] {
        [
            Contender::command(BARE, self.program(words[0], &words[1..])),
            Contender::command(BUBBLEWRAP, self.bubblewrap(writable, words)).against(BARE, None),
        ]
    }

    /// The baselines and both backends, on one command. Bubblewrap also gets the folder of a `--write` flag. Work that
    /// is held against no sandbox is also run under a minimal supervisor, which shows what the kernel's part costs.
    pub(super) fn contenders(
        &self,
        flags: &[&str],
        words: &[&str],
        against: &str,
        target: Option<f64>,
    ) -> Vec<Contender> {
        let writable = flags.iter().find_map(|flag| flag.strip_prefix("--write="));
        let leash = |backend| Contender::command(backend, self.confined(backend, flags, words));
        let minimal = (against == BARE).then(|| self.supervised(words));
        let backends = judged(BACKENDS.map(leash), against, target);
        self.baselines(writable, words).into_iter().chain(minimal).chain(backends).collect()
    }

    /// A command under the minimal supervisor.
    pub(super) fn supervised(&self, words: &[&str]) -> Contender {
        let command = self.program(&self.probe, &[&["minimal", self.minimal.get()], words].concat());
        Contender::command("minimal supervisor", command).against(BARE, None)
    }

    /// As [`Self::contenders`], for a script whose traces `reset` removes.
    pub(super) fn repeating(&self, flags: &[&str], reset: &str, script: &str, target: Option<f64>) -> Vec<Contender> {
        let contenders = self.contenders(flags, &["bash", "-ec", script], BARE, target);
        contenders.into_iter().map(|contender| contender.after(self.shell(reset))).collect()
    }
}

pub(super) fn judged(backends: [Contender; 2], against: &str, target: Option<f64>) -> [Contender; 2] {
    backends.map(|backend| backend.against(against, target))
}

/// Given a bare name and a new environment, std would fork instead of spawning, and charge that to the contender.
fn on_path(program: &OsStr) -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file());
    found.unwrap_or_else(|| program.into())
}
