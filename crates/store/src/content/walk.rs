//! Walks a workspace on several threads, from descriptor to descriptor, so that no link can lead out of it.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{AtFlags, CWD, Dir, FileType, statat};

use super::file::{FileState, open_folder};
use super::ignored::{Excludes, IgnoreRules};
use super::{Files, Snapshot};
use crate::Error;

/// A large folder is shared out in batches of this many names.
const BATCH: usize = 512;

struct Folder {
    fd: OwnedFd,
    /// Absolute, with a slash at its end.
    path: Vec<u8>,
    rules: Option<Arc<dyn IgnoreRules>>,
    /// Git ignores it, so only what git tracks in it counts.
    ignored: bool,
}

struct Walk<'a> {
    root_len: usize,
    earlier: &'a Files<'a>,
    found: Mutex<Vec<u8>>,
    failure: Mutex<Option<Error>>,
}

pub(super) fn walk(workspace: &Path, excludes: &Excludes, earlier: &Files<'_>) -> Result<Snapshot, Error> {
    let failed = |cause| Error::io(workspace, cause);
    let root = workspace.canonicalize().map_err(failed)?;
    let fd = open_folder(CWD, &root).map_err(failed)?;
    let rules = excludes.0.as_ref().map(|above| above(&root));
    let top = Folder { fd, path: root.join("").as_os_str().as_bytes().to_vec(), rules, ignored: false };
    let walk = Walk { root_len: top.path.len(), earlier, found: Mutex::default(), failure: Mutex::default() };
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| failed(io::Error::other(error)))?.scope(|scope| walk.list(scope, top)).map_err(failed)?;
    match walk.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(error) => Err(error),
        None => Ok(Snapshot(walk.found.into_inner().unwrap_or_else(PoisonError::into_inner))),
    }
}

impl Walk<'_> {
    fn list<'s>(&'s self, scope: &rayon_core::Scope<'s>, mut folder: Folder) -> io::Result<()> {
        let mut names = Vec::new();
        let mut has_rules = false;
        for entry in Dir::read_from(&folder.fd)? {
            let entry = entry?;
            let name = entry.file_name();
            has_rules |= name == c".git" || name == c".gitignore";
            // A tracked submodule answers to its own repository alone.
            folder.ignored &= name != c".git";
            if !matches!(name.to_bytes(), b"." | b".." | b".git") {
                names.push(name.to_owned());
            }
        }
        if has_rules {
            folder.rules = folder.rules.map(|rules| rules.inside(OsStr::from_bytes(&folder.path).as_ref()));
        }
        let folder = Arc::new(folder);
        while !names.is_empty() {
            let (folder, batch) = (folder.clone(), names.split_off(names.len().saturating_sub(BATCH)));
            scope.spawn(move |scope| self.visit_all(scope, &folder, batch));
        }
        Ok(())
    }

    fn visit_all<'s>(&'s self, scope: &rayon_core::Scope<'s>, folder: &Arc<Folder>, names: Vec<CString>) {
        let mut found = Snapshot::default();
        let mut path = folder.path.clone();
        for name in names {
            path.truncate(folder.path.len());
            path.extend(name.to_bytes());
            self.note(&path, self.visit(scope, folder, name, &path, &mut found));
        }
        self.keep(found);
    }

    fn visit<'s>(
        &'s self,
        scope: &rayon_core::Scope<'s>,
        folder: &Arc<Folder>,
        name: CString,
        path: &[u8],
        found: &mut Snapshot,
    ) -> io::Result<()> {
        let stat = statat(&folder.fd, &name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        let (rules, named) = (folder.rules.as_deref(), Path::new(OsStr::from_bytes(path)));
        let ignoring = rules.filter(|rules| folder.ignored || rules.ignores(named, kind == FileType::Directory));
        let ignored = ignoring.is_some();
        if ignoring.map(|rules| rules.tracks(named)).transpose()? == Some(false) {
            return Ok(());
        }
        match kind {
            FileType::RegularFile | FileType::Symlink => {
                let relative = &path[self.root_len..];
                found.push(relative, &FileState::of(folder.fd.as_fd(), &name, &stat, self.earlier.get(relative))?);
            }
            FileType::Directory => {
                let (parent, path) = (folder.clone(), [path, b"/"].concat());
                // It is opened only when its turn comes, which keeps the open descriptors few.
                scope.spawn(move |scope| {
                    let done = match open_folder(&parent.fd, &name) {
                        Ok(fd) => {
                            self.list(scope, Folder { fd, path: path.clone(), rules: parent.rules.clone(), ignored })
                        }
                        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                            FileState::of(parent.fd.as_fd(), &name, &stat, None).map(|state| {
                                let mut closed = Snapshot::default();
                                closed.push(&path[self.root_len..], &state);
                                self.keep(closed);
                            })
                        }
                        Err(error) => Err(error),
                    };
                    self.note(&path, done);
                });
            }
            // Git has no notion of pipes, sockets and devices.
            _ => {}
        }
        Ok(())
    }

    fn keep(&self, found: Snapshot) {
        self.found.lock().unwrap_or_else(PoisonError::into_inner).extend(found.0);
    }

    /// A file that vanished under the walk is simply not there; any other failure fails the walk.
    fn note(&self, path: &[u8], done: io::Result<()>) {
        if let Some(cause) = done.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(Error::io(OsStr::from_bytes(path), cause));
        }
    }
}
