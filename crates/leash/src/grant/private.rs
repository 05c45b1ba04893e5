//! Each repository's own scratch and cache folders, kept between calls.
//!
//! They are private because a shared cache would let a confined command plant code for an unconfined one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::{Effect, Rule};
use crate::error::During;
use crate::{Error, Host, paths};

/// A Unix socket's path has 107 bytes, and programs need about half of them below `$TMPDIR`.
const SHORT_ENOUGH: usize = 32;
const ID_LENGTH: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct Private {
    /// `$TMPDIR`.
    pub(crate) scratch: PathBuf,
    /// `$XDG_CACHE_HOME`.
    pub(crate) cache: PathBuf,
    /// Files that the supervisor writes and commands only read.
    pub(crate) given: PathBuf,
    repository: PathBuf,
}

fn user_folder_name() -> String {
    format!("leash-{}", rustix::process::geteuid().as_raw())
}

/// This user's folder in a place that others may write to, unless someone else got there first.
fn claim(place: &Path) -> io::Result<PathBuf> {
    let folder = paths::existing(place)?.join(user_folder_name());
    let metadata = folder
        .symlink_metadata()
        .or_else(|_| paths::create_private_dir(&folder).and_then(|()| folder.symlink_metadata()))?;
    if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not this user's private folder", folder.display())));
    }
    Ok(folder)
}

fn ensure(folder: &Path) -> io::Result<()> {
    if folder.is_dir() { Ok(()) } else { paths::create_private_dir(folder) }
}

impl Private {
    pub(super) fn make(host: &Host, repository: Option<&Path>, workspace: Option<&Path>) -> Result<Self, Error> {
        let repository = repository.unwrap_or(Path::new(""));
        let caches = host.locate("$XDG_CACHE_HOME/leash").map(|folder| paths::resolve(&folder));
        let id = paths::short_hash(&[paths::bytes(repository), caches.as_deref().map_or(b"", paths::bytes)]);
        let id = &id[..ID_LENGTH];

        let chosen =
            host.absolute("TMPDIR").filter(|place| !workspace.is_some_and(|workspace| place.starts_with(workspace)));
        let (short, long) = (chosen.filter(|place| place.as_os_str().len() <= SHORT_ENOUGH), chosen);
        let places = [short, Some("/tmp".as_ref()), long, Some("/var/tmp".as_ref()), Some("/dev/shm".as_ref())];
        let mut scratch = Err(io::ErrorKind::NotFound.into());
        for place in places.into_iter().flatten() {
            scratch = claim(place).map(|folder| folder.join(id)).and_then(|folder| ensure(&folder).map(|()| folder));
            if scratch.is_ok() {
                break;
            }
        }
        let scratch: PathBuf = scratch.during("make a scratch folder (set TMPDIR to a writable one)")?;

        let at = |folder: PathBuf| Self {
            scratch: scratch.clone(),
            cache: folder.join("cache"),
            given: folder.join("given"),
            repository: repository.to_owned(),
        };
        let kept = caches.map(|caches| at(caches.join(id))).filter(|private| private.create().is_ok());
        Ok(kept.unwrap_or_else(|| at(scratch.with_extension("cache"))))
    }

    /// Makes whatever is missing, since a prune or the system's cleaner may have come by, and marks the folders as used.
    pub(crate) fn create(&self) -> io::Result<()> {
        ensure(&self.scratch)?;
        if !self.given.join("folder").is_dir() || !self.cache.is_dir() {
            ensure(&self.cache)?;
            paths::replace(&self.given.join("repository"), paths::bytes(&self.repository))?;
            paths::replace(&self.given.join("scratch"), paths::bytes(&self.scratch))?;
            // An empty file and an empty folder, to mount over hidden ones.
            fs::File::create(self.given.join("file"))?;
            ensure(&self.given.join("folder"))?;
        }
        fs::File::open(&self.given)?.set_modified(SystemTime::now())
    }

    /// Stores a file for commands to read, under a name that depends on its content.
    pub(crate) fn give(&self, kind: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.given.join(format!("{kind}-{}", paths::short_hash(&[content])));
        if !path.exists() {
            paths::replace(&path, content)?;
        }
        Ok(path)
    }

    pub(super) fn rules(&self) -> [Rule; 3] {
        [
            Rule::new(Effect::Write, &self.scratch, "the private scratch folder"),
            Rule::new(Effect::Write, &self.cache, "the private cache folder"),
            Rule::new(Effect::Read, &self.given, "files that leash provides"),
        ]
    }
}

/// The scratch and cache folders of one repository. They are made again when a command needs them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrivateFolders {
    /// The repository or workspace that they serve. Empty for commands with no workspace.
    pub repository: PathBuf,
    /// The folders. Confined commands chose their content, so remove them without following links.
    pub folders: Vec<PathBuf>,
    /// When a command last started with them.
    pub last_used: SystemTime,
}

/// Every repository's private folders under this environment, for pruning.
pub fn private_folders(host: &Host) -> Vec<PrivateFolders> {
    let fallbacks =
        host.absolute("TMPDIR").into_iter().chain([Path::new("/tmp")]).map(|place| place.join(user_folder_name()));
    let roots = match host.locate("$XDG_CACHE_HOME/leash").filter(|caches| caches.is_dir()) {
        Some(caches) => vec![caches],
        None if host.home().is_some_and(|home| rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_ok()) => {
            vec![]
        }
        None => fallbacks
            .filter(|folder| folder.parent().is_some_and(|place| folder.exists() && claim(place).is_ok()))
            .collect(),
    };
    let described = |folder: PathBuf| {
        let given = paths::resolve(&folder).join("given");
        let named = |name| Some(paths::from_bytes(&paths::read_direct(&given.join(name), 4096).ok()?).to_owned());
        let is_ours = |scratch: &PathBuf| {
            scratch.file_name() == folder.file_stem()
                && scratch.parent().is_some_and(|user| user.ends_with(user_folder_name()))
        };
        let scratch = named("scratch").filter(|scratch| is_ours(scratch) && scratch.exists());
        Some(PrivateFolders {
            repository: named("repository")?,
            last_used: given.metadata().ok()?.modified().ok()?,
            folders: scratch.into_iter().chain([folder]).collect(),
        })
    };
    roots
        .iter()
        .flat_map(|root| fs::read_dir(root).into_iter().flatten().flatten())
        .filter_map(|entry| described(entry.path()))
        .collect()
}
