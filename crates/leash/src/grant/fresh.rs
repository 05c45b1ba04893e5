//! One attempt's own home, scratch, cache and records, in one folder that is removed at its end.

use std::fs::File;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::private::{LOCK, LOCK_USERS, PROVIDED, Private, SHORT_ENOUGH, check_owner, user_folder_name};
use super::tmp;
use crate::core::confine;
use crate::error::{During, Error};
use crate::fs;
use crate::host::{FreshPaths, Host};

/// Other attempts remove the folders that all of them share, whenever those are empty.
const TRIES: usize = 16;

/// The folders of one attempt at a task. Dropping it removes them, so end its commands first.
///
/// Under a grant that is built from its [`host`](Self::host), commands get an empty home, scratch folder and cache, and can
/// list only what they can read. The owner's config and toolchains still apply. If its process is killed, the next one
/// removes what is left.
#[derive(Debug)]
pub struct Fresh {
    host: Host,
    root: PathBuf,
    /// An `flock` on the root, which tells other attempts that this one lives.
    _alive: File,
    _share: Option<LockShare>,
}

impl Fresh {
    /// Makes the folders. Name the workspace, unless it is to be [`empty_workspace`](Self::empty_workspace) or none.
    pub fn new(host: &Host, workspace: Option<&Path>) -> Result<Self, Error> {
        let workspace = workspace.map(fs::resolve);
        let share = workspace.as_deref().map(|workspace| LockShare::join(host, workspace)).transpose()?;
        let name = format!("{:010x}", confine::random()?[0] >> 24);
        let mut made = Err(io::ErrorKind::NotFound.into());
        for place in places(host).filter(|place| !workspace.as_ref().is_some_and(|it| place.starts_with(it))) {
            sweep(&place);
            made = make_root(&place, &name).map(|alive| (place.join(&name), alive));
            if made.is_ok() {
                break;
            }
        }
        let (root, _alive) = made.during("make a fresh folder (set TMPDIR to a writable one)")?;
        let mut host = host.clone();
        let shared = share.as_ref().map(|share| share.folder.clone());
        host.fresh = Some(Arc::new(FreshPaths { root: root.clone(), shared }));
        Ok(Self { host, root, _alive, _share: share })
    }

    /// The environment to build the attempt's grants from.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Makes a folder to work in, which goes with the others.
    pub fn empty_workspace(&self) -> Result<PathBuf, Error> {
        let folder = self.root.join("work");
        fs::create_private_dir(&folder).during_on("make", &folder).map(|()| folder)
    }

    /// Removes what killed attempts have left.
    pub fn prune(host: &Host) {
        places(host).for_each(|place| sweep(&place));
    }
}

impl Drop for Fresh {
    fn drop(&mut self) {
        remove_root(&self.root);
    }
}

/// The folders that may hold this user's attempts, best first. Under `namespaces`, one in `/tmp` would show in the
/// command's own, where `rm -r /tmp/*` would empty its home.
fn places(host: &Host) -> impl Iterator<Item = PathBuf> {
    let chosen = host.absolute("TMPDIR");
    let apart = chosen.filter(|place| place.as_os_str().len() <= SHORT_ENOUGH && !place.starts_with("/tmp"));
    let all = [apart, Some("/var/tmp".as_ref()), chosen, Some("/tmp".as_ref()), Some("/dev/shm".as_ref())];
    all.into_iter().flatten().filter_map(|place| Some(fs::existing(place).ok()?.join(user_folder_name() + "-fresh")))
}

fn is_at(path: &Path, file: &File) -> bool {
    file.metadata().is_ok_and(|open| fs::is_same(path.symlink_metadata(), &open))
}

/// Opens a file or folder and locks it, again if it was removed before the lock was taken.
fn lock_in_place(path: &Path, open_and_lock: impl Fn() -> io::Result<File>) -> io::Result<File> {
    for _ in 0..TRIES {
        match open_and_lock() {
            Ok(file) if is_at(path, &file) => return Ok(file),
            Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Err(io::Error::other(format!("{} keeps being removed", path.display())))
}

fn make_root(place: &Path, name: &str) -> io::Result<File> {
    let root = place.join(name);
    lock_in_place(&root, || {
        fs::create_private_dir(place).and_then(|()| check_owner(place))?;
        std::fs::DirBuilder::new().mode(0o700).create(&root)?;
        File::open(&root).and_then(|folder| folder.lock().map(|()| folder))
    })
}

fn sweep(place: &Path) {
    for entry in check_owner(place).and_then(|()| fs::entries(place)).unwrap_or_default() {
        if let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
            && is_at(&entry.path(), &folder)
        {
            remove_root(&entry.path());
        }
    }
}

/// What cannot be removed now, a later attempt finds unlocked.
fn remove_root(root: &Path) {
    for path in tmp::all_made(&root.join(PROVIDED)).iter().map(PathBuf::as_path).chain([root]) {
        if std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)).is_err() {
            open_up(path);
            _ = std::fs::remove_dir_all(path);
        }
    }
    _ = root.parent().map(std::fs::remove_dir);
}

/// Makes each folder of a tree writable, as those of Go's module cache are not. It follows no link.
fn open_up(tree: &Path) {
    let mut waiting = vec![tree.to_owned()];
    while let Some(path) = waiting.pop() {
        if let Ok(folder) = fs::open_direct(&path, rustix::fs::OFlags::PATH | rustix::fs::OFlags::DIRECTORY) {
            _ = std::fs::set_permissions(fs::link_to(&folder), PermissionsExt::from_mode(0o700));
            waiting.extend(fs::entries(&path).unwrap_or_default().iter().map(std::fs::DirEntry::path));
        }
    }
}

/// A part in the repository's lock. All sandboxes that can change one workspace must take the same, fresh or not.
#[derive(Debug)]
struct LockShare {
    folder: PathBuf,
    /// The deepest folder on the way to it that was there before.
    existing: PathBuf,
    users: File,
}

impl LockShare {
    fn join(host: &Host, workspace: &Path) -> Result<Self, Error> {
        let folder = Private::choose(host, Some(&crate::git::repository_of(host, workspace)), Some(workspace))?.shared;
        let existing = folder.ancestors().skip(1).find(|path| path.exists()).unwrap_or(&folder).to_owned();
        let path = folder.join(LOCK_USERS);
        let users = lock_in_place(&path, || {
            fs::create_private_dir(&folder)?;
            File::create(&path).and_then(|file| file.lock_shared().map(|()| file))
        });
        Ok(Self { users: users.during_on("lock", &path)?, folder, existing })
    }
}

impl Drop for LockShare {
    fn drop(&mut self) {
        // Of two that leave at once, one must find itself alone.
        _ = self.users.unlock();
        let path = self.folder.join(LOCK_USERS);
        if self.users.try_lock().is_ok() && is_at(&path, &self.users) {
            // A sandbox that is not fresh makes its folders before it opens the lock.
            if !self.folder.join(PROVIDED).exists() {
                _ = std::fs::remove_file(self.folder.join(LOCK));
            }
            _ = std::fs::remove_file(path);
            _ = self.folder.ancestors().take_while(|folder| *folder != self.existing).try_for_each(std::fs::remove_dir);
        }
    }
}
