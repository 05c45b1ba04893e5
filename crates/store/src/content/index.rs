//! The paths in git's index. Git does not ignore a file that it tracks, whatever the patterns say.

use std::io;
use std::os::fd::OwnedFd;

use envelope_types::git_index;
use rustix::fs::Dir;

use super::file::read_control;

/// Sorted. The shared parts of a split index are taken whole, which can only count a file too many.
pub(super) fn tracked(git: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut paths = Vec::new();
    for entry in Dir::read_from(git)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"index" || name.to_bytes().starts_with(b"sharedindex.") {
            let bytes = read_control(git, name)?;
            // Only the repository's config says whether it uses SHA-1 or SHA-256; the wrong guess does not parse.
            let parsed = parse(&bytes, 20).or_else(|| parse(&bytes, 32));
            paths.extend(parsed.ok_or_else(|| io::Error::other("git's index is damaged or of an unknown version"))?);
        }
    }
    paths.sort();
    Ok(paths)
}

fn parse(bytes: &[u8], hash_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let mut paths = Vec::new();
    let rest = git_index::walk(bytes, hash_bytes, |path, _| paths.push(path.to_vec()))?;
    // An extension's name is letters, and without one only the checksum is left.
    (rest.len() == hash_bytes || rest.get(..4)?.iter().all(u8::is_ascii_alphabetic)).then_some(paths)
}
