//! Follows git's own rules from a folder to every file that decides what the host's git runs there.
//!
//! Nothing is checked for validity. A folder that git would pass over today is one repair away from being used.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::io::Errno;

use super::scripts::{Scripts, Trigger};
use crate::core::rules::Role;
use crate::fs;
use crate::git::{self, Config, Repository, path_value};
use crate::grant::GrantSpec;
use crate::guard::memo::Memo;

/// Git follows includes no deeper.
const MAX_INCLUDE_DEPTH: u8 = 10;
/// A few files that include each other many times over would take for ever.
const MAX_CONFIG_FILES: usize = 256;
/// Git works with relative paths, and so reaches files whose absolute names are too long to open.
const MAX_PATH: usize = 3500;

#[rustfmt::skip]
const HOOKS: &[&str] = &["applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
    "prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push",
    "pre-receive", "update", "proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout",
    "pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change"];

/// In the order in which one leads git to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A folder or an index whose mode keeps this user out, so that what lies behind it is unknown.
    Closed,
    Pointer,
    Config,
    /// Listed only if it cannot be read as git would.
    Index,
    Hooks,
    Script,
    /// A script that ordinary work has to write.
    Work,
}

/// A file or folder that git relies on. It need not exist.
#[derive(Clone, Debug)]
pub(super) struct Input {
    /// As git spells it, with its links.
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
    pub(super) role: Role,
    /// It makes git run something, or there is no telling that it does not.
    pub(super) is_armed: bool,
    /// The pointers that lead git to it, the nearest first.
    pub(super) pointers: Vec<PathBuf>,
    /// For hooks and scripts: the git folder and the worktree in which they are run.
    pub(super) checkout: Option<(PathBuf, PathBuf)>,
}

/// A place where git may look for a repository.
enum Place {
    Worktree(PathBuf),
    Folder(PathBuf),
}

pub(super) struct Survey<'a> {
    spec: &'a GrantSpec,
    memo: &'a mut Memo,
    /// The system's and the user's settings.
    outer: Config,
    pending: VecDeque<Place>,
    /// Linked worktrees. The host's git enters one only when the owner works there, unless it is staged.
    linked: Vec<PathBuf>,
    seen: BTreeSet<(bool, PathBuf)>,
    role: Role,
    pointers: Vec<PathBuf>,
    /// A file, and the draft to read in its place.
    pub(super) replacement: Option<(&'a Path, &'a Path)>,
    pub(super) inputs: Vec<Input>,
    /// The git folders whose indexes were read.
    pub(super) indexes: Vec<PathBuf>,
    /// The real names at which git looks for a git folder, whether or not one is there.
    pub(super) places: Vec<PathBuf>,
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether no other name leads to the same content.
fn is_plain_file(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() == 1)
}

/// Whether git would get to the same place by this path as the supervisor does. Links in `/proc` differ by process.
fn is_clear(path: &Path) -> bool {
    fs::existing(path).map_or_else(|error| is_absent(&error), |real| fs::bytes(&real).len() < MAX_PATH)
        && fs::bytes(path).len() < MAX_PATH
        && !fs::links_on(path).iter().any(|link| link.starts_with("/proc"))
}

impl<'a> Survey<'a> {
    pub(super) fn new(spec: &'a GrantSpec, memo: &'a mut Memo) -> io::Result<Self> {
        let mut survey = Self {
            spec,
            memo,
            outer: Config::default(),
            pending: VecDeque::new(),
            linked: vec![],
            seen: BTreeSet::new(),
            role: Role::Plain,
            pointers: vec![],
            replacement: None,
            inputs: vec![],
            indexes: vec![],
            places: vec![],
        };
        let files = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "$GIT_CONFIG_SYSTEM"];
        let mut outer = Config::default();
        for file in files.iter().chain(git::USER_FILES).filter_map(|file| spec.host.locate(file)) {
            survey.config(&file, Role::Plain, &mut outer, 0)?;
        }
        survey.programs(&outer, Path::new("/"))?;
        survey.outer = outer;
        Ok(survey)
    }

    /// Everything that git may use when it is started in the workspace.
    pub(super) fn workspace(&mut self, workspace: &Path, repository: Option<&Repository>) -> io::Result<()> {
        let own = repository.map(|repository| &*repository.worktree);
        for folder in workspace.ancestors() {
            let is_writable = self.spec.is_writable(folder);
            self.pending.extend((is_writable || own == Some(folder)).then(|| Place::Worktree(folder.into())));
            self.pending.extend((is_writable && folder.join("HEAD").is_file()).then(|| Place::Folder(folder.into())));
        }
        self.finish()
    }

    /// Everything that git may use when it is started in a folder that holds `.git`, or is a git folder.
    pub(super) fn nested(&mut self, folder: &Path) -> io::Result<()> {
        self.pending.push_back(Place::Worktree(folder.into()));
        self.pending.extend(is_present(&folder.join("HEAD")).then(|| Place::Folder(folder.into())));
        self.finish()
    }

    /// Everything that git may use when a pointer leads it to this folder.
    pub(super) fn git_folder(&mut self, folder: &Path) -> io::Result<()> {
        self.pending.push_back(Place::Folder(folder.into()));
        self.finish()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.role = Role::Plain;
        loop {
            while let Some(place) = self.pending.pop_front() {
                self.pointers.clear();
                match place {
                    Place::Worktree(root) if self.seen.insert((true, fs::resolve(&root))) => self.worktree(&root)?,
                    Place::Folder(folder) if !self.seen.contains(&(false, fs::resolve(&folder))) => {
                        self.repository(&folder, None)?;
                    }
                    _ => {}
                }
            }
            let Some(linked) = self.linked.pop() else { return Ok(()) };
            self.role = Role::Removable;
            self.pending.push_back(Place::Worktree(linked));
        }
    }

    fn add(&mut self, path: &Path, kind: Kind, role: Role, is_armed: bool) {
        let role = if self.role == Role::Removable && role == Role::Plain { self.role } else { role };
        self.inputs.push(Input {
            path: path.to_owned(),
            kind,
            role,
            is_armed,
            pointers: self.pointers.clone(),
            checkout: None,
        });
    }

    /// An owner who lets commands write a file of git's accepts what it leads to: the inputs from `first` on.
    fn accept_if_granted(&mut self, path: &Path, first: usize) {
        if self.spec.grants_exactly(path) {
            self.inputs[first..].iter_mut().for_each(|input| input.is_armed = false);
        }
    }

    /// The file that has this one's content.
    fn source(&self, file: &Path) -> PathBuf {
        let draft = self.replacement.filter(|(replaced, _)| fs::resolve(file) == *replaced);
        draft.map_or(file, |(_, draft)| draft).to_owned()
    }

    fn note_if_closed(&mut self, path: &Path, access: Access) {
        if rustix::fs::access(path, access) == Err(Errno::ACCESS) {
            self.add(path, Kind::Closed, Role::Plain, true);
        }
    }

    fn entries(&mut self, folder: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
        if !folder.is_file() {
            self.note_if_closed(folder, Access::READ_OK | Access::EXEC_OK);
        }
        fs::entries(folder)
    }

    fn worktree(&mut self, root: &Path) -> io::Result<()> {
        let dot_git = root.join(".git");
        self.places.extend((self.role != Role::Removable).then(|| fs::resolve(root).join(".git")));
        let folder = match dot_git.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => Some(dot_git),
            Ok(_) if dot_git.is_dir() => {
                // A guard on the link itself would cover all that lies behind it. Those on the files there pin it.
                if !is_clear(&dot_git) {
                    self.add(&dot_git, Kind::Pointer, Role::Plain, true);
                }
                self.pointers.push(dot_git.clone());
                Some(dot_git)
            }
            Ok(_) => self.pointer(&dot_git, b"gitdir: ", Role::Plain)?,
            Err(_) => {
                self.note_if_closed(&dot_git, Access::EXISTS);
                None
            }
        };
        folder.map_or(Ok(()), |folder| self.repository(&folder, Some(root)))
    }

    /// Adds a file that names a folder, and gives that folder.
    fn pointer(&mut self, file: &Path, prefix: &[u8], role: Role) -> io::Result<Option<PathBuf>> {
        if !is_present(file) {
            self.add(file, Kind::Pointer, role, false);
            return Ok(None);
        }
        let content = fs::found(fs::read_direct(&fs::resolve(file), MAX_PATH as u64))?;
        let target = content.as_deref().and_then(|content| content.strip_prefix(prefix)).map(|name| {
            let end = name.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
            file.with_file_name(fs::from_bytes(&name[..end]))
        });
        let is_known = content.is_some() && is_plain_file(file) && target.as_deref().is_none_or(is_clear);
        self.add(file, Kind::Pointer, role, !is_known);
        self.pointers.insert(0, file.to_owned());
        Ok(target)
    }

    fn repository(&mut self, folder: &Path, worktree: Option<&Path>) -> io::Result<()> {
        self.seen.insert((false, fs::resolve(folder)));
        self.places.extend((self.role != Role::Removable).then(|| fs::resolve(folder)));
        self.note_if_closed(folder, Access::READ_OK | Access::EXEC_OK);
        let common = self.pointer(&folder.join("commondir"), b"", Role::Plain)?.unwrap_or(folder.to_owned());
        let mut own = Config::default();
        self.config(&common.join("config"), Role::Editable, &mut own, 0)?;
        self.config(&folder.join("config.worktree"), Role::Editable, &mut own, 0)?;
        let all = Config { entries: [&self.outer.entries[..], &own.entries].concat() };

        let named = own.all("core.worktree").map(|path| folder.join(fs::from_bytes(path)));
        let named: Vec<_> = named.filter(|path| path.is_dir()).collect();
        if !named.iter().all(|path| is_clear(path)) {
            self.add(&common.join("config"), Kind::Pointer, Role::Editable, true);
        }
        let mut roots: Vec<_> = worktree.into_iter().chain(named.iter().map(|path| &**path)).map(fs::resolve).collect();
        roots.dedup();
        for root in &roots {
            self.staged(folder, root, &own)?;
            self.pending.push_back(Place::Worktree(root.clone()));
        }
        // With no worktree, git runs programs in its own folder.
        for root in if roots.is_empty() { vec![fs::resolve(folder)] } else { roots } {
            let first = self.inputs.len();
            self.programs(&all, &root)?;
            self.accept_if_granted(&common.join("config"), first);
            self.hooks(&common.join("hooks"), &root)?;
            let checkout = Some((fs::resolve(&common), root.clone()));
            self.inputs[first..].iter_mut().for_each(|input| input.checkout = checkout.clone());
            self.remotes(&own, &root);
        }
        self.pointers.clear();
        if self.seen.insert((false, fs::resolve(&common).join("worktrees"))) {
            let linked = self.entries(&common.join("worktrees"))?;
            linked.iter().try_for_each(|linked| self.linked_worktree(&linked.path()))?;
            self.submodules(&common.join("modules"))?;
        }
        Ok(())
    }

    /// Adds a file of settings and those that it includes, whatever their conditions.
    fn config(&mut self, file: &Path, role: Role, into: &mut Config, depth: u8) -> io::Result<()> {
        let source = self.source(file);
        if !is_present(&source) {
            self.add(file, Kind::Config, role, false);
            return Ok(());
        }
        let text = fs::found(fs::read_direct(&fs::resolve(&source), git::MAX_CONFIG))?;
        let (config, is_whole) = text.map(|text| Config::parse_start(&text)).unwrap_or_default();
        let is_inert = is_whole && is_plain_file(&source) && !config.entries.iter().any(|entry| entry.runs_a_program());
        let first = self.inputs.len();
        self.add(file, Kind::Config, role, !is_inert);
        for included in config.includes().filter_map(|value| path_value(&self.spec.host, value)) {
            let read = self.inputs.iter().rev().take_while(|input| input.kind == Kind::Config).count();
            if depth < MAX_INCLUDE_DEPTH && read < MAX_CONFIG_FILES {
                self.config(&file.with_file_name(included), Role::Plain, into, depth + 1)?;
            }
        }
        self.accept_if_granted(file, first);
        into.entries.extend(config.entries);
        Ok(())
    }

    /// Adds the hooks and the programs that settings name.
    fn programs(&mut self, config: &Config, root: &Path) -> io::Result<()> {
        let paths = |key| config.all(key).filter_map(|value| path_value(&self.spec.host, value)).collect::<Vec<_>>();
        let templates = paths("init.templatedir").into_iter().map(|folder| folder.join("hooks"));
        for hooks in paths("core.hookspath").into_iter().chain(templates) {
            if hooks != Path::new("/dev/null") && (hooks.is_absolute() || root.parent().is_some()) {
                self.hooks(&root.join(hooks), root)?;
            }
        }
        let mut scripts = Scripts::new(self.spec, root);
        for entry in &config.entries {
            let trigger = if entry.section == "alias" { Trigger::Request } else { Trigger::Hook };
            entry.command().map_or(Ok(()), |text| scripts.command(&String::from_utf8_lossy(text), root, trigger))?;
        }
        self.scripts(scripts);
        Ok(())
    }

    fn scripts(&mut self, scripts: Scripts) {
        for script in scripts.found {
            let kind = if script.is_protected { Kind::Script } else { Kind::Work };
            self.add(&script.path, kind, Role::Plain, script.is_protected && is_present(&script.path));
        }
    }

    fn hooks(&mut self, folder: &Path, root: &Path) -> io::Result<()> {
        let (mut files, first) = (Vec::new(), self.inputs.len());
        if root.starts_with(fs::resolve(folder)) && !folder.is_symlink() {
            // The folder holds the project too, so only the names that git looks for count.
            files.extend(HOOKS.iter().map(|name| folder.join(name)));
            files.iter().for_each(|file| self.add(file, Kind::Hooks, Role::Plain, is_present(file)));
        } else {
            let is_sample = |entry: &std::fs::DirEntry| {
                entry.path().extension().is_some_and(|extension| extension == "sample")
                    && entry.file_type().is_ok_and(|kind| kind.is_file())
            };
            files.extend(self.entries(folder)?.iter().filter(|entry| !is_sample(entry)).map(|entry| entry.path()));
            let is_armed = folder.is_symlink() || !files.iter().all(|file| self.is_from_template(file));
            self.add(folder, Kind::Hooks, Role::Plain, is_armed);
            // Husky points git at generated stubs in `.husky/_`, which run the scripts beside that folder.
            if let Some(husky) = folder.parent().filter(|_| folder.ends_with(".husky/_")) {
                self.add(husky, Kind::Hooks, Role::Plain, is_armed);
                files.extend(HOOKS.iter().map(|name| husky.join(name)).filter(|file| is_present(file)));
            }
            // Hook managers keep more in folders such as `pre-commit.d`.
            for inner in files.clone().iter().filter(|file| file.is_dir()) {
                files.extend(fs::entries(inner)?.iter().map(|entry| entry.path()));
            }
        }
        let mut scripts = Scripts::new(self.spec, root);
        for file in &files {
            if file.is_symlink() && !root.starts_with(fs::resolve(file)) {
                self.add(file, Kind::Script, Role::Plain, true);
            }
            scripts.hook(file)?;
        }
        self.scripts(scripts);
        self.accept_if_granted(folder, first);
        Ok(())
    }

    /// Whether a hook is the copy that `git init` makes of one of the user's own.
    fn is_from_template(&self, hook: &Path) -> bool {
        let read = |file: &Path| fs::read_direct(&fs::resolve(file), git::MAX_CONFIG).ok();
        let template = self.outer.get("init.templatedir").and_then(|value| path_value(&self.spec.host, value));
        let original = template.zip(hook.file_name()).and_then(|(folder, name)| read(&folder.join("hooks").join(name)));
        original.is_some() && is_plain_file(hook) && original == read(hook)
    }

    /// `git status` enters each repository that the index stages.
    fn staged(&mut self, folder: &Path, root: &Path, config: &Config) -> io::Result<()> {
        let file = folder.join("index");
        if !is_present(&self.source(&file)) {
            return Ok(());
        }
        self.note_if_closed(&file, Access::READ_OK);
        let (folder, hash_size) = (fs::resolve(folder), config.hash_size());
        let real = self.source(&folder.join("index"));
        let paths = self.memo.list(&[fs::bytes(&real), &[hash_size as u8]], || {
            let found = git::gitlinks(&real, &folder, hash_size)?;
            Ok(found.map(|found| (found.paths, found.shared.into_iter().chain([real.clone()]).collect())))
        })?;
        let mut is_known = paths.is_some();
        let paths = paths.unwrap_or_default().into_iter();
        let mut paths: Vec<_> = paths.map(|path| (root.join(fs::from_bytes(&path)), path.ends_with(b"/"))).collect();
        while let Some((path, is_sparse)) = paths.pop() {
            is_known &= fs::bytes(&path).len() < MAX_PATH;
            if is_sparse {
                let inner = self.entries(&path)?.into_iter().filter(|entry| entry.file_name() != ".git");
                let inner = inner.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                paths.extend(inner.map(|entry| (entry.path(), true)));
            }
            self.pending.push_back(Place::Worktree(path));
        }
        if !is_known {
            self.add(&file, Kind::Index, Role::Plain, true);
        }
        self.indexes.push(folder);
        Ok(())
    }

    /// A push to a repository on this machine runs its hooks.
    fn remotes(&mut self, config: &Config, root: &Path) {
        let urls = config.entries.iter().filter(|entry| entry.section == "remote" && entry.key.ends_with("url"));
        for url in urls.filter_map(|entry| entry.value.as_deref()) {
            let name = url.strip_prefix(b"file://").unwrap_or(url);
            let Some(path) = path_value(&self.spec.host, name).filter(|_| !name.contains(&b':')) else { continue };
            let path = fs::resolve(&root.join(path));
            if self.spec.is_writable(&path) {
                self.pending.extend(is_present(&path.join("HEAD")).then(|| Place::Folder(path.clone())));
                self.pending.push_back(Place::Worktree(path));
            }
        }
    }

    /// Removing a worktree that lies in a writable folder gains a command nothing: it could make a repository of its
    /// own there anyway. Any other worktree would be left pointing at a name that the next command could fill.
    fn linked_worktree(&mut self, folder: &Path) -> io::Result<()> {
        let named = fs::found(fs::read_direct(&fs::resolve(&folder.join("gitdir")), 4096))?;
        let back = named.map(|name| fs::lexical(&fs::resolve(folder).join(fs::from_bytes(name.trim_ascii_end()))));
        let is_disposable = |back: &Path| {
            let is_ours = self.spec.workspace.iter().zip(back.parent()).any(|(ours, root)| ours.starts_with(root));
            !is_ours && (self.spec.is_writable(back) || back.try_exists().is_ok_and(|exists| !exists))
        };
        let role = if back.as_deref().is_some_and(is_disposable) { Role::Removable } else { Role::Plain };
        self.note_if_closed(folder, Access::EXEC_OK);
        self.config(&folder.join("config.worktree"), role, &mut Config::default(), 0)?;
        let back = back.filter(|back| back.is_file() && back.ends_with(".git"));
        for path in ["commondir", "gitdir"].map(|name| folder.join(name)).iter().chain(&back) {
            self.add(path, Kind::Pointer, role, false);
        }
        self.linked.extend(back.filter(|_| role == Role::Removable).and_then(|back| Some(back.parent()?.to_owned())));
        self.submodules(&folder.join("modules"))
    }

    /// `git submodule update` takes up a git folder that it finds here. A submodule's name may hold slashes.
    fn submodules(&mut self, modules: &Path) -> io::Result<()> {
        let mut folders = vec![modules.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in self.entries(&folder)? {
                let path = entry.path();
                if ["config", "HEAD"].iter().any(|name| path.join(name).is_file()) {
                    self.pending.push_back(Place::Folder(path));
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                }
            }
        }
        Ok(())
    }
}
