//! The nested repositories that an index stages. A command can write any bytes there, so an index that git might read
//! differently gives no answer.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::index::{MAX_SIZE, extensions, number, set_bits, shared_part};
use super::index_format;
use crate::fs;

const KIND: u32 = 0o170000;
const GITLINK: u32 = 0o160000;
const SPARSE_FOLDER: u32 = 0o040000;

#[derive(Default)]
pub(crate) struct Gitlinks {
    /// Relative to the worktree. One that ends in `/` is a folder whose content a sparse index does not list.
    pub(crate) paths: Vec<Vec<u8>>,
    /// The file with the rest of a split index.
    pub(crate) shared: Option<PathBuf>,
}

#[derive(Default)]
struct Part<'a> {
    gitlinks: Vec<Vec<u8>>,
    /// The numbers of the entries that are gitlinks, and take their paths from the shared index.
    nameless: Vec<usize>,
    link: Option<&'a [u8]>,
}

/// The gitlinks in an index of this git folder.
pub(crate) fn gitlinks(file: &Path, folder: &Path, hash_size: usize) -> io::Result<Option<Gitlinks>> {
    let Some(index) = fs::found(fs::read_direct(file, MAX_SIZE))? else { return Ok(None) };
    let Some(own) = parse(&index, hash_size, &[]) else { return Ok(None) };
    let mut found = Gitlinks { paths: own.gitlinks, shared: None };
    if let Some((name, mut bitmaps)) = own.link.and_then(|link| shared_part(link, hash_size)) {
        let file = folder.join(name);
        let Some(index) = fs::found(fs::read_direct(&file, MAX_SIZE))? else { return Ok(None) };
        let wanted = own.nameless.last().map_or(0, |last| last + 1);
        let replaced = set_bits(&mut bitmaps, 0).and_then(|_deleted| set_bits(&mut bitmaps, wanted));
        let replaced: Option<Vec<_>> = own.nameless.iter().map(|&at| replaced.as_ref()?.get(at).copied()).collect();
        let Some(shared) = replaced.and_then(|replaced| parse(&index, hash_size, &replaced)) else { return Ok(None) };
        found.paths.extend(shared.gitlinks);
        found.shared = Some(file);
    }
    let is_plain = |name| matches!(name, Component::Normal(name) if name != ".git");
    Ok(found.paths.iter().all(|path| fs::from_bytes(path).components().all(is_plain)).then_some(found))
}

/// `replaced` has the numbers, in order, of the entries that count as gitlinks whatever their own mode.
fn parse<'a>(index: &'a [u8], hash_size: usize, replaced: &[usize]) -> Option<Part<'a>> {
    let (mut part, mut starts) = (Part::default(), Vec::new());
    let rest = index_format::walk_entries(index, hash_size, |entry| {
        match entry.mode & KIND {
            GITLINK if entry.path.is_empty() => part.nameless.push(starts.len()),
            GITLINK | SPARSE_FOLDER => part.gitlinks.push(entry.path.to_vec()),
            _ if replaced.binary_search(&starts.len()).is_ok() => part.gitlinks.push(entry.path.to_vec()),
            _ => {}
        }
        starts.push(entry.start);
    })?;
    // Two optional tables say where the entries end, and where each thread begins to read. Git believes both.
    let last = index.len().checked_sub(2 * hash_size + 12).map(|at| &index[at..]);
    if let Some(mut end) = last.and_then(|last| last.strip_prefix(b"EOIE")?.get(4..))
        && number(&mut end)? != index.len() - rest.len()
    {
        return None;
    }
    for (name, data) in extensions(rest, hash_size) {
        match name {
            b"link" => part.link = Some(data),
            b"IEOT" => {
                let (mut blocks, mut next) = (data.get(4..)?, 0);
                while let Some((start, count)) = number(&mut blocks).zip(number(&mut blocks)) {
                    starts.get(next).filter(|expected| **expected == Some(start))?;
                    next += count;
                }
                (next == starts.len()).then_some(())?;
            }
            _ => {}
        }
    }
    Some(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_index_gives_its_gitlinks_and_a_misleading_one_gives_none() {
        let threads = "git config index.threads 3";
        let split = "git config splitIndex.maxPercentChange 100; git update-index --split-index";
        for before in ["true", "git update-index --index-version 4", threads, split, &format!("{threads}; {split}")] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            let script = format!(
                "git init -q; touch $(seq 100 299); git add .; {before}
                for p in 250 new; do git update-index --add --cacheinfo 160000,$(git hash-object 100),$p; done"
            );
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(["-ec", &script]).current_dir(&root).env("HOME", &root).status().unwrap().success());
            let (folder, file) = (root.join(".git"), root.join(".git/index"));
            let mut paths = gitlinks(&file, &folder, 20).unwrap().unwrap().paths;
            paths.sort();
            assert_eq!(paths, [b"250", b"new"], "{before}");

            let mut index = std::fs::read(&file).unwrap();
            match index.windows(4).position(|name| name == b"IEOT") {
                Some(table) => index[table + 15] += 8,
                None => index[73] ^= 1,
            }
            std::fs::write(&file, index).unwrap();
            assert!(gitlinks(&file, &folder, 20).unwrap().is_none(), "{before}");
        }
    }
}
