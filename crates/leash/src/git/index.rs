//! The paths that git tracks, from an index that is split or whole.

use std::io::{self, Write};

use rustix::fs::AtFlags;

use super::index_format::Entry;
use super::{Repository, index_format};
use crate::fs;

pub(crate) const MAX_SIZE: u64 = 1 << 30;

/// The names and contents of the extensions, in what follows an index's entries.
pub(super) fn extensions(rest: &[u8], hash_size: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = &rest[..rest.len().saturating_sub(hash_size)];
    std::iter::from_fn(move || {
        let (name, size) = rest.split_off(..8)?.split_at(4);
        let size = u32::from_be_bytes(*size.first_chunk()?) as usize;
        Some((name, rest.split_off(..size.min(rest.len()))?))
    })
}

/// The name of the file with the rest of a split index, and the bitmaps of the entries deleted and replaced there.
pub(super) fn shared_part(link: &[u8], hash_size: usize) -> Option<(String, &[u8])> {
    let (name, bitmaps) = link.split_at_checked(hash_size).filter(|(name, _)| name.iter().any(|&byte| byte != 0))?;
    Some((format!("sharedindex.{}", name.iter().map(|byte| format!("{byte:02x}")).collect::<String>()), bitmaps))
}

pub(super) fn number(bytes: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize)
}

/// Takes one EWAH bitmap from `bytes`, and gives the positions of its first `wanted` set bits.
pub(super) fn set_bits(bytes: &mut &[u8], wanted: usize) -> Option<Vec<usize>> {
    let (_bits, count) = (number(bytes)?, number(bytes)?);
    let mut words = bytes.split_off(..count * 8)?.as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
    number(bytes)?;
    let (mut found, mut at) = (Vec::new(), 0usize);
    // Each marker has a bit to repeat, the number of words to fill with it, and the number of plain words that follow.
    while let Some(marker) = words.next() {
        let end = at.checked_add((marker >> 1) as u32 as usize * 64)?;
        if marker & 1 == 1 {
            found.extend((at..end).take(wanted.saturating_sub(found.len())));
        }
        at = end;
        for word in words.by_ref().take((marker >> 33) as usize) {
            let bits = (0..64).filter(|bit| word >> bit & 1 == 1).map(|bit| at + bit);
            found.extend(bits.take(wanted.saturating_sub(found.len())));
            at = at.checked_add(64)?;
        }
    }
    Some(found)
}

impl Repository {
    /// Calls `visit` with each tracked path and its object's name. A damaged index counts up to the damage.
    pub(crate) fn for_each_tracked(&self, visit: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
        self.read_index(visit).map(drop)
    }

    /// The same, and says whether the index was whole.
    pub(super) fn read_index(&self, mut visit: impl FnMut(&[u8], &[u8])) -> io::Result<bool> {
        let hash_size = self.config()?.hash_size();
        let read = |name: &str| fs::found(fs::read_direct(&self.folder.join(name), MAX_SIZE));
        let Some(index) = read("index")? else { return Ok(true) };
        let mut replacements = Vec::new();
        let rest = index_format::walk_entries(&index, hash_size, |Entry { path, object, .. }| match path {
            [] => replacements.push(object.to_vec()),
            _ => visit(path, object),
        });
        let link = extensions(rest.unwrap_or_default(), hash_size).find(|(name, _)| name == b"link");
        let Some((name, mut bitmaps)) = link.and_then(|(_, link)| shared_part(link, hash_size)) else {
            return Ok(rest.is_some());
        };
        let shared = read(&name)?.unwrap_or_default();
        // An entry takes more bytes than that, so no more bits can matter.
        let [deleted, replaced] = [(); 2].map(|()| set_bits(&mut bitmaps, shared.len() / 32).unwrap_or_default());
        let mut at = 0;
        let rest = index_format::walk_entries(&shared, hash_size, |Entry { path, object, .. }| {
            let replacement = replaced.binary_search(&at).ok().and_then(|nth| replacements.get(nth));
            if deleted.binary_search(&at).is_err() {
                visit(path, replacement.map_or(object, Vec::as_slice));
            }
            at += 1;
        });
        Ok(rest.is_some())
    }

    /// An index whose entries' `stat` data `edit` has changed. It gets each path, and those 40 bytes.
    pub(crate) fn restamped(
        &self,
        mut index: Vec<u8>,
        mut edit: impl FnMut(&[u8], &mut [u8; 40]),
    ) -> io::Result<Vec<u8>> {
        let (hash_size, mut entries) = (self.config()?.hash_size(), Vec::new());
        index_format::walk_entries(&index, hash_size, |entry| entries.push((entry.path.to_vec(), entry.size_at + 4)))
            .filter(|rest| rest.len() >= hash_size)
            .ok_or(io::ErrorKind::InvalidData)?;
        for (path, end) in entries {
            index[..end].last_chunk_mut().into_iter().for_each(|stat| edit(&path, stat));
        }
        index.truncate(index.len() - hash_size);
        index.extend(hash(&index, hash_size));
        Ok(index)
    }

    /// Makes git compare a file's content the next time that it looks, by setting the size in its entry to 0. With any
    /// other size that is not the file's, git would call it modified unread.
    pub(crate) fn doubt_entry(&self, relative: &[u8]) -> io::Result<()> {
        let file = self.folder.join("index");
        let (folder, name) = fs::split(&file)?;
        let mut lock = fs::create_new(&folder, "index.lock", 0o666)?;
        let mut rewrite = || {
            let doubt = |path: &[u8], stat: &mut [u8; 40]| {
                if path == relative {
                    stat[36..].fill(0);
                }
            };
            lock.write_all(&self.restamped(fs::read_direct(&file, MAX_SIZE)?, doubt)?)?;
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

/// The names of this size that git may have for a file's content: as it is, and with `core.autocrlf`.
pub(crate) fn blob_names(content: &[u8], size: usize) -> [Vec<u8>; 2] {
    let is_kept = |at: &usize| !content[*at..].starts_with(b"\r\n");
    let unix: Vec<u8> = (0..content.len()).filter(is_kept).map(|at| content[at]).collect();
    [content, &unix].map(|content| hash(&[format!("blob {}\0", content.len()).as_bytes(), content].concat(), size))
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
            ("", "git config splitIndex.maxPercentChange 100; echo y >z; : >gone; git add .; git update-index --split-index
                git rm -q --cached gone; echo x >z; git add z"),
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
                assert!(path != b"z" || blob_names(b"x\r\n", object.len())[1] == object);
                found.insert(String::from_utf8(path.to_vec()).unwrap());
            };
            repository.for_each_tracked(visit).unwrap();
            assert_eq!(Vec::from_iter(found), [format!("{long}/a"), "n".into(), "z".into()], "{init} {then}");
        }
    }
}
