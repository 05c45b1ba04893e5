//! The paths that git tracks, from an index that is split or whole.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use envelope_types::git_index;
use rustix::fs::{AtFlags, Mode, OFlags};

use super::Repository;
use crate::fs;

pub(super) const MAX_SIZE: u64 = 1 << 30;

/// The names and contents of the extensions, in what follows an index's entries.
pub(super) fn extensions(rest: &[u8], hash_size: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = &rest[..rest.len().saturating_sub(hash_size)];
    std::iter::from_fn(move || {
        let (name, size) = rest.split_off(..8)?.split_at(4);
        let size = u32::from_be_bytes(*size.first_chunk()?) as usize;
        Some((name, rest.split_off(..size.min(rest.len()))?))
    })
}

impl Repository {
    /// Calls `visit` with each tracked path and its object's name. A damaged index counts up to the damage.
    pub(crate) fn for_each_tracked(&self, mut visit: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
        let hash_size = self.config()?.hash_size();
        let mut read = |path: &Path| -> io::Result<bool> {
            let index = fs::found(fs::read_direct(path, MAX_SIZE))?.unwrap_or_default();
            let rest = git_index::walk(&index, hash_size, &mut visit).unwrap_or_default();
            Ok(extensions(rest, hash_size).any(|(name, _)| name == b"link"))
        };
        let is_split = read(&self.folder.join("index"))?;
        if is_split {
            for entry in fs::entries(&self.folder)? {
                if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                    read(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// Makes git compare a file's content the next time that it looks, by setting the size in its entry to 0. With any
    /// other size that is not the file's, git would call it modified unread.
    pub(crate) fn doubt_entry(&self, relative: &[u8]) -> io::Result<()> {
        let (hash_size, file) = (self.config()?.hash_size(), self.folder.join("index"));
        let (folder, name) = fs::split(&file)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut lock =
            std::fs::File::from(rustix::fs::openat(&folder, "index.lock", flags, Mode::from_raw_mode(0o666))?);
        let mut rewrite = || {
            let (mut index, mut places) = (fs::read_direct(&file, MAX_SIZE)?, vec![]);
            let visit = |entry: git_index::Entry| places.extend((entry.path == relative).then_some(entry.size_at));
            git_index::walk_entries(&index, hash_size, visit)
                .filter(|rest| rest.len() >= hash_size)
                .ok_or(io::ErrorKind::InvalidData)?;
            places.into_iter().for_each(|at| index[at..at + 4].fill(0));
            index.truncate(index.len() - hash_size);
            lock.write_all(&[&index[..], &hash(&index, hash_size)].concat())?;
            // Git trusts only the entries that are older than the index, and that must stay the same ones.
            lock.set_modified(file.symlink_metadata()?.modified()?)?;
            Ok(rustix::fs::renameat(&folder, "index.lock", &folder, name)?)
        };
        rewrite().inspect_err(|_| _ = rustix::fs::unlinkat(&folder, "index.lock", AtFlags::empty()))
    }
}

fn hash(bytes: &[u8], size: usize) -> Vec<u8> {
    match size {
        32 => hmac_sha256::Hash::hash(bytes).into(),
        _ => sha1_smol::Sha1::from(bytes).digest().bytes().into(),
    }
}

/// Whether a file's content is the git object with this name.
pub(crate) fn is_blob(file: &Path, object: &[u8]) -> io::Result<bool> {
    let Some(content) = fs::found(fs::read_direct(file, 16 << 20))? else { return Ok(false) };
    let blob = [format!("blob {}\0", content.len()).as_bytes(), &content].concat();
    Ok(hash(&blob, object.len()) == object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_format_lists_its_paths() {
        let long = "d".repeat(200);
        for (init, then) in [
            ("", "true"),
            ("", "git update-index --index-version 4"),
            ("", "git update-index --split-index"),
            ("", "git -c index.threads=2 update-index --split-index; git -c index.threads=2 add -f n z"),
            ("--object-format=sha256", "true"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            let script = format!(
                "git init -q {init}; mkdir {long}; echo x >{long}/a; echo x >z; git add .; : >n; git add -N n; {then}"
            );
            let status =
                std::process::Command::new("sh").args(["-ec", &script]).current_dir(&root).env("HOME", &root).status();
            assert!(status.unwrap().success());

            let mut found = std::collections::BTreeSet::new();
            let repository = Repository::find(&crate::Host::from_vars([("HOME", "/")]), &root).unwrap().unwrap();
            let visit = |path: &[u8], object: &[u8]| {
                assert!(path != b"z" || is_blob(&root.join("z"), object).unwrap());
                found.extend((!path.is_empty()).then(|| String::from_utf8(path.to_vec()).unwrap()));
            };
            repository.for_each_tracked(visit).unwrap();
            assert_eq!(Vec::from_iter(found), [format!("{long}/a"), "n".into(), "z".into()], "{init} {then}");
        }
    }
}
