//! Tells the owner which of a command's changes the host may run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{Kind, Survey};
use super::is_touched;
use super::table::{GENERATED, TABLE};
use crate::core::fold;
use crate::fs;
use crate::guard::Snapshot;
use crate::text::{printable, some_of};

const NESTED: &str = "part of a nested repository, which makes git run a program there";
const SCRIPT: &str = "a program that a hook, a server or a task runs";
const REBASE: &str = "a rebase's list, with a command that `git rebase --continue` runs";

pub(super) fn add(
    snapshot: &Snapshot,
    workspace: &Path,
    changed: &BTreeSet<&Path>,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    let mut found: BTreeMap<&str, BTreeSet<PathBuf>> = BTreeMap::new();
    let mut note = |reason, path: PathBuf| {
        if path.symlink_metadata().is_ok() {
            found.entry(reason).or_default().insert(path);
        }
    };
    let mut repositories = BTreeSet::new();
    // By their first name, unless that has a star. A command may have changed very many paths.
    let mut globs: BTreeMap<Option<Vec<u8>>, Vec<_>> = BTreeMap::new();
    for (row, glob) in TABLE.iter().flat_map(|row| row.paths.iter().map(move |glob| (row, glob))) {
        let parts: Vec<String> = glob.split('/').map(str::to_ascii_lowercase).collect();
        globs.entry((!parts[0].contains('*')).then(|| parts[0].clone().into())).or_default().push((row, glob, parts));
    }
    let (mut paths, mut gone) = (changed.iter().copied().peekable(), None);
    while let Some(path) = paths.next() {
        if let Some(todo) = rebase_list(path)? {
            note(REBASE, todo);
        }
        let Ok(relative) = path.strip_prefix(workspace) else { continue };
        let names: Vec<_> = relative.iter().map(OsStrExt::as_bytes).collect();
        repositories.extend(repository_of(path, &names));
        if names.iter().any(|name| *name == b".git" || GENERATED.iter().any(|folder| folder.as_bytes() == *name)) {
            continue;
        }
        // One look serves all that a removed folder held.
        if gone.is_some_and(|folder| path.starts_with(folder)) {
            continue;
        }
        let Ok(kind) = path.symlink_metadata().map(|found| found.file_type()) else {
            gone = Some(path);
            continue;
        };
        // A folder that was moved here brings files that are not listed.
        let is_moved = paths.peek().is_none_or(|next| !next.starts_with(path)) && !kind.is_file() && path.is_dir();
        repositories.extend(is_moved.then_some(path));
        // The host may look them up on a file system that ignores case.
        let names: Vec<_> = names.into_iter().map(fold::name).collect();
        for names in (0..names.len()).map(|start| &names[start..]) {
            for (row, glob, parts) in
                [Some(names[0].to_vec()), None].iter().filter_map(|first| globs.get(first)).flatten()
            {
                if names.iter().zip(parts).all(|(name, part)| crate::text::fits(part, name)) {
                    match glob.split('/').skip(names.len()).collect::<PathBuf>() {
                        rest if rest.as_os_str().is_empty() => note(row.reason, path.to_owned()),
                        rest if is_moved || kind.is_symlink() => note(row.reason, path.join(rest)),
                        _ => {}
                    }
                }
            }
        }
    }
    for script in snapshot.baseline.unprotected.iter().filter(|script| is_touched(changed, script)) {
        note(SCRIPT, script.clone());
    }
    let mut memo = crate::lock(&snapshot.memo).clone();
    if !repositories.is_empty() {
        let mut survey = Survey::new(&snapshot.spec, &mut memo)?;
        repositories.iter().try_for_each(|folder| survey.nested(folder))?;
        let inputs =
            survey.inputs.into_iter().filter(|input| input.kind < Kind::Script && snapshot.baseline.is_new(input));
        // A new worktree spells the repository's own hooks in another way.
        let inputs = inputs.filter(|input| !snapshot.baseline.known.contains(&(fs::resolve(&input.path), input.kind)));
        for input in
            inputs.filter(|input| input.pointers.iter().chain([&input.path]).any(|path| is_touched(changed, path)))
        {
            note(NESTED, fs::lexical(&input.path));
        }
    }
    notes.extend(found.iter().map(|(reason, paths)| sentence(workspace, reason, paths)));
    Ok(())
}

/// The folder below the workspace in which git might take this path for part of a repository. `names` are its components
/// below the workspace.
fn repository_of<'a>(path: &'a Path, names: &[&[u8]]) -> Option<&'a Path> {
    let is_gits = |name: &&[u8]| matches!(*name, b"HEAD" | b"config" | b"commondir" | b"hooks");
    let depth = names.iter().rposition(|name| *name == b".git").or_else(|| names.iter().rposition(is_gits))?;
    path.ancestors().nth(names.len() - depth).filter(|_| depth > 0)
}

/// The list of a stopped rebase, if this path is part of that and the list has a command in it.
fn rebase_list(path: &Path) -> io::Result<Option<PathBuf>> {
    let Some(folder) = path.ancestors().take(2).find(|folder| folder.ends_with("rebase-merge")) else {
        return Ok(None);
    };
    let list = folder.join("git-rebase-todo");
    let text = fs::found(fs::read_direct(&fs::resolve(&list), 64 << 20))?.unwrap_or_default();
    let is_command =
        |line: &[u8]| matches!(line.trim_ascii().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"));
    Ok(text.split(|&byte| byte == b'\n').any(is_command).then_some(list))
}

fn sentence(workspace: &Path, reason: &str, paths: &BTreeSet<PathBuf>) -> String {
    let is_last =
        |path: &&PathBuf| paths.range::<PathBuf, _>(*path..).nth(1).is_none_or(|next| !next.starts_with(path));
    let names = paths.iter().filter(is_last).map(|path| printable(path.strip_prefix(workspace).unwrap_or(path)));
    format!("Review before the host runs it: {} ({reason}).", some_of(&Vec::from_iter(names)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_git_folder_names_the_repository() {
        for (path, folder) in [
            ("/w/a/b/.git", Some("/w/a/b")),
            ("/w/a/.git/hooks/config", Some("/w/a")),
            ("/w/a/.git/b/.git/HEAD", Some("/w/a/.git/b")),
            ("/w/hooks/bare/HEAD", Some("/w/hooks/bare")),
            ("/w/.git/modules/a/config", None),
            ("/w/a/b", None),
        ] {
            let names: Vec<_> = path.split('/').skip(2).map(str::as_bytes).collect();
            assert_eq!(repository_of(path.as_ref(), &names), folder.map(Path::new), "{path}");
        }
    }
}
