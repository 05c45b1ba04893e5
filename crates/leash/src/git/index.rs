//! Lists the paths in git's index: formats 2, 3 and 4, split or whole.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ring::digest;

use super::{Config, Repository};
use crate::paths;

const MAX_SIZE: u64 = 1 << 30;
/// Ten 32-bit fields of `stat` data come before the object's name.
const STAT_SIZE: usize = 40;
const EXTENDED: u8 = 0x40;

impl Repository {
    /// Calls `visit` with each tracked path and its object's name. A damaged index counts up to the damage.
    pub(crate) fn for_each_tracked(&self, mut visit: impl FnMut(&[u8], &[u8])) {
        let is_sha256 = Config::read(&self.common.join("config")).get("extensions.objectformat") == Some(b"sha256");
        let mut read = |path: &Path| {
            let index = paths::read_direct(path, MAX_SIZE).ok()?;
            walk(&index, if is_sha256 { 32 } else { 20 }, &mut visit).map(|extensions| extensions.starts_with(b"link"))
        };
        if read(&self.folder.join("index")) == Some(true) {
            paths::entries(&self.folder)
                .filter(|entry| entry.file_name().as_bytes().starts_with(b"sharedindex."))
                .for_each(|shared| _ = read(&shared.path()));
        }
    }
}

/// Returns what follows the entries.
pub(crate) fn walk<'a>(index: &'a [u8], hash_size: usize, visit: &mut dyn FnMut(&[u8], &[u8])) -> Option<&'a [u8]> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = u32::from_be_bytes(*version) == 4;
    let mut path = Vec::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let object = rest.get(STAT_SIZE..STAT_SIZE + hash_size)?;
        let mut at = STAT_SIZE + hash_size + if rest.get(STAT_SIZE + hash_size)? & EXTENDED == 0 { 2 } else { 4 };
        let dropped = if is_compressed { varint(rest, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let name = std::ffi::CStr::from_bytes_until_nul(rest.get(at..)?).ok()?.to_bytes();
        path.extend_from_slice(name);
        if path.len() > libc::PATH_MAX as usize {
            return None;
        }
        visit(&path, object);
        at += name.len() + 1;
        rest = rest.get(if is_compressed { at } else { at.next_multiple_of(8) }..)?;
    }
    Some(rest)
}

/// Git's offset encoding: seven bits a byte, and one more for each continuation.
fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

/// Whether a file's content is the git object with this name.
pub(crate) fn is_blob(file: &Path, object: &[u8]) -> bool {
    let Ok(content) = paths::read_direct(file, 16 << 20) else { return false };
    let mut hasher =
        digest::Context::new(if object.len() == 32 { &digest::SHA256 } else { &digest::SHA1_FOR_LEGACY_USE_ONLY });
    hasher.update(format!("blob {}\0", content.len()).as_bytes());
    hasher.update(&content);
    hasher.finish().as_ref() == object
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
            Repository::find(&crate::Host::from_vars([("HOME", "/")]), &root).unwrap().for_each_tracked(
                |path, object| {
                    assert!(path != b"z" || is_blob(&root.join("z"), object));
                    found.extend((!path.is_empty()).then(|| String::from_utf8(path.to_vec()).unwrap()));
                },
            );
            assert_eq!(Vec::from_iter(found), [format!("{long}/a"), "n".into(), "z".into()], "{init} {then}");
        }
    }
}
