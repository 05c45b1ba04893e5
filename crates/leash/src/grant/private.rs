//! Each repository's own scratch and cache folders, which last from one command to the next.
//!
//! They are private because a shared cache would let a confined command plant code for an unconfined one.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use crate::core::rules::{Effect, Rule};
use crate::error::{During, Error};
use crate::fs;
use crate::host::{FreshPaths, Host};

/// A Unix socket's path has 107 bytes, and programs need about half of them below `$TMPDIR`.
pub(super) const SHORT_ENOUGH: usize = 32;
const ID_LENGTH: usize = 12;
pub(super) const PROVIDED: &str = "given";
pub(super) const LOCK: &str = "lock";
/// Each fresh attempt that uses the repository's lock holds a shared `flock` on this, and the last one removes both.
pub(super) const LOCK_USERS: &str = "lock-users";

#[derive(Clone, Debug)]
pub(crate) struct Private {
    /// `$TMPDIR`.
    pub(crate) scratch: PathBuf,
    /// `$XDG_CACHE_HOME`.
    pub(crate) cache: PathBuf,
    /// `$HOME`, for a fresh attempt.
    pub(crate) home: Option<PathBuf>,
    /// Files that the supervisor writes and commands only read.
    pub(crate) provided: PathBuf,
    /// What git would have written to protected files.
    pub(crate) pending_writes: PathBuf,
    /// The list of files with a secret's name that commands have made.
    pub(crate) made: PathBuf,
    /// Holds the repository's lock.
    pub(super) shared: PathBuf,
    repository: PathBuf,
}

pub(super) fn user_folder_name() -> String {
    format!("leash-{}", rustix::process::geteuid().as_raw())
}

/// Fails if someone else made this user's folder first, which anyone can do in `/tmp`.
pub(super) fn check_owner(folder: &Path) -> io::Result<()> {
    let metadata = folder.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not this user's private folder", folder.display())));
    }
    Ok(())
}

/// Fails unless this folder can be written to, or could be made. It leaves nothing behind.
fn check_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(folder);
    rustix::fs::access(nearest.join("."), Access::WRITE_OK | Access::EXEC_OK)?;
    if nearest != folder {
        // `access` knows nothing of a sandbox around this process. A file with no name asks the kernel itself.
        match rustix::fs::open(nearest, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(_) | Err(Errno::OPNOTSUPP) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn scratch_in(temporary: &Path, id: &str) -> io::Result<PathBuf> {
    let user = fs::existing(temporary)?.join(user_folder_name());
    match check_owner(&user) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => check_writable(&user.join(id)).map(|()| user.join(id)),
    }
}

fn ensure(folder: &Path) -> io::Result<()> {
    if folder.is_dir() { Ok(()) } else { fs::create_private_dir(folder) }
}

impl Private {
    /// Decides where the folders go, without making them.
    pub(super) fn choose(host: &Host, repository: Option<&Path>, workspace: Option<&Path>) -> Result<Self, Error> {
        let repository = repository.unwrap_or(Path::new(""));
        if let Some(FreshPaths { root, shared }) = host.fresh.as_deref() {
            let (home, shared) = (Some(root.join("home")), shared.as_ref().unwrap_or(root).clone());
            return Ok(Self { home, shared, ..Self::at(root.clone(), root.join("tmp"), repository) });
        }
        let caches = host.locate("$XDG_CACHE_HOME/leash").map(|folder| fs::resolve(&folder));
        let id = fs::short_hash(&[fs::bytes(repository), caches.as_deref().map_or(b"", fs::bytes)]);
        let id = &id[..ID_LENGTH];

        let chosen =
            host.absolute("TMPDIR").filter(|place| !workspace.is_some_and(|workspace| place.starts_with(workspace)));
        let (short, long) = (chosen.filter(|place| place.as_os_str().len() <= SHORT_ENOUGH), chosen);
        let places = [short, Some("/tmp".as_ref()), long, Some("/var/tmp".as_ref()), Some("/dev/shm".as_ref())];
        let mut scratch = Err(io::ErrorKind::NotFound.into());
        for place in places.into_iter().flatten() {
            scratch = scratch_in(place, id);
            if scratch.is_ok() {
                break;
            }
        }
        let scratch: PathBuf = scratch.during("make a scratch folder (set TMPDIR to a writable one)")?;

        let folder = match caches.map(|caches| caches.join(id)) {
            Some(folder) if fs::found(check_writable(&folder)).during("find the cache folder")?.is_some() => folder,
            _ => scratch.with_extension("cache"),
        };
        Ok(Self::at(folder, scratch, repository))
    }

    fn at(folder: PathBuf, scratch: PathBuf, repository: &Path) -> Self {
        Self {
            scratch,
            cache: folder.join("cache"),
            home: None,
            provided: folder.join(PROVIDED),
            pending_writes: folder.join("aside"),
            made: folder.join(PROVIDED).join("made"),
            shared: folder,
            repository: repository.to_owned(),
        }
    }

    /// Makes whatever is missing, since a prune or the system's cleaner may have come by, and marks the folders as used.
    pub(crate) fn create(&self) -> io::Result<()> {
        if let Some(user) = self.scratch.parent() {
            ensure(user).and_then(|()| check_owner(user))?;
        }
        ensure(&self.scratch)?;
        self.home.iter().try_for_each(|home| ensure(home).and_then(|()| ensure(&self.shared)))?;
        if !self.made.is_dir() || !self.cache.is_dir() || !self.pending_writes.is_dir() {
            ensure(&self.cache)?;
            ensure(&self.pending_writes)?;
            fs::replace(&self.provided.join("repository"), fs::bytes(&self.repository))?;
            fs::replace(&self.provided.join("scratch"), fs::bytes(&self.scratch))?;
            // An empty file and an empty folder, to mount over hidden ones.
            std::fs::File::create(self.provided.join("file"))?;
            ensure(&self.provided.join("folder"))?;
            ensure(&self.made)?;
        }
        std::fs::File::open(&self.provided)?.set_modified(SystemTime::now())
    }

    /// The file that the repository's interceptors `flock` during a change. None of them can open it.
    pub(crate) fn open_lock(&self) -> io::Result<std::os::fd::OwnedFd> {
        // The last fresh attempt may be removing it at this moment.
        let users = fs::found(std::fs::File::open(self.shared.join(LOCK_USERS)))?;
        users.iter().try_for_each(std::fs::File::lock_shared)?;
        std::fs::File::create(self.shared.join(LOCK)).map(Into::into)
    }

    /// Stores a file for commands to read, under a name that depends on its content.
    pub(crate) fn provide(&self, kind: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.provided.join(format!("{kind}-{}", fs::short_hash(&[content])));
        if !path.exists() {
            fs::replace(&path, content)?;
        }
        Ok(path)
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = Rule> {
        let home = self.home.iter().map(|home| Rule::new(Effect::Write, home, "the attempt's own home folder"));
        home.chain([
            Rule::new(Effect::Write, &self.scratch, "the private scratch folder"),
            Rule::new(Effect::Write, &self.cache, "the private cache folder"),
            Rule::new(Effect::Read, &self.provided, "files that leash provides"),
        ])
    }
}

/// The scratch and cache folders of one repository. They are made again when a command needs them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrivateFolders {
    /// The repository or workspace that they serve. Empty for commands with no workspace.
    pub repository: PathBuf,
    /// The folders, and the files and folders that its commands have made in the host's `/tmp`. Confined commands chose
    /// their content, so remove them without following links.
    pub folders: Vec<PathBuf>,
    /// When a command last started with them.
    pub last_used: SystemTime,
}

impl PrivateFolders {
    /// Whether they are those of this workspace, or of the repository whose main checkout it is.
    pub fn serves(&self, workspace: &Path) -> bool {
        self.repository == workspace || self.repository == workspace.join(".git")
    }
}

/// Every repository's private folders under this environment, for pruning.
pub fn private_folders(host: &Host) -> Vec<PrivateFolders> {
    let fallbacks =
        host.absolute("TMPDIR").into_iter().chain([Path::new("/tmp")]).map(|place| place.join(user_folder_name()));
    let roots = match host.locate("$XDG_CACHE_HOME/leash").filter(|caches| caches.is_dir()) {
        Some(caches) => vec![caches],
        None if host.home().is_some_and(|home| rustix::fs::access(home, Access::WRITE_OK).is_ok()) => {
            vec![]
        }
        None => fallbacks.filter(|folder| check_owner(folder).is_ok()).collect(),
    };
    let described = |folder: PathBuf| {
        let given = fs::resolve(&folder).join(PROVIDED);
        let named = |name| Some(fs::from_bytes(&fs::read_direct(&given.join(name), 4096).ok()?).to_owned());
        let is_ours = |scratch: &PathBuf| {
            scratch.file_name() == folder.file_stem()
                && scratch.parent().is_some_and(|user| user.ends_with(user_folder_name()))
        };
        let scratch = named("scratch").filter(|scratch| is_ours(scratch) && scratch.exists());
        Some(PrivateFolders {
            repository: named("repository")?,
            last_used: given.metadata().ok()?.modified().ok()?,
            folders: super::tmp::all_made(&given).into_iter().chain(scratch).chain([folder]).collect(),
        })
    };
    roots
        .iter()
        .flat_map(|root| std::fs::read_dir(root).into_iter().flatten().flatten())
        .filter_map(|entry| described(entry.path()))
        .collect()
}
