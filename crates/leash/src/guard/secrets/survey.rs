//! A look at the workspace's root and at each package's, when a command starts.
//!
//! It finds the manifests, and the secrets that a mount can cover, so that those look empty to `stat` too.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use super::names;
use super::{secret_as, suspect, suspect_through};
use crate::core::rules::Role;
use crate::git::Repository;
use crate::guard::Snapshot;
use crate::host::toolchains::column;
use crate::{fs, lock};

fn manifest(path: &[u8]) -> Option<&'static str> {
    let name = path.rsplit(|&byte| byte == b'/').next()?;
    column(|row| row.manifests).copied().find(|manifest| manifest.as_bytes() == name)
}

fn is_of_interest(path: &[u8]) -> bool {
    manifest(path).is_some() || names::row_of(path).is_some()
}

/// Paths in an index, each with its object's name.
pub(super) type Tracked = Vec<(Vec<u8>, Vec<u8>)>;

/// The manifests and the suspects in a repository's index.
pub(super) fn tracked(snapshot: &Snapshot, repository: &Repository) -> io::Result<Arc<Tracked>> {
    let index = repository.folder.join("index");
    let stamp = index.symlink_metadata().as_ref().map(fs::stamp).unwrap_or_default();
    if let Some((_, tracked)) = lock(&snapshot.secrets.indexes).get(&index).filter(|(then, _)| *then == stamp) {
        return Ok(tracked.clone());
    }
    let list = lock(&snapshot.memo).list(&[fs::bytes(&index), b"suspects"], || {
        let mut list = Vec::new();
        repository.for_each_tracked(|path, object| {
            list.extend(is_of_interest(path).then(|| [path.to_vec(), object.to_vec()]).into_iter().flatten());
        })?;
        Ok(Some((list, vec![index.clone()])))
    })?;
    let tracked =
        Arc::new(Tracked::from_iter(list.unwrap_or_default().as_chunks().0.iter().map(|pair| pair.clone().into())));
    lock(&snapshot.secrets.indexes).insert(index, (stamp, tracked.clone()));
    Ok(tracked)
}

pub(crate) fn survey(snapshot: &mut Snapshot, workspace: &Path) -> io::Result<()> {
    let mut folders = BTreeSet::from([workspace.to_owned()]);
    if let Some(repository) = &snapshot.repository {
        for (path, _) in tracked(snapshot, repository)?.iter() {
            let file = repository.worktree.join(fs::from_bytes(path));
            if let Some(name) = manifest(path).filter(|_| file.starts_with(workspace) && fs::lexical(&file) == file) {
                snapshot.manifests.insert(name);
                folders.extend(file.parent().map(Path::to_owned));
            }
        }
    }
    for folder in folders {
        let names = lock(&snapshot.memo).list(&[fs::bytes(&folder), b"suspects"], || {
            let names = fs::entries(&folder)?.into_iter().map(|entry| entry.file_name().into_vec());
            Ok(Some((names.filter(|name| is_of_interest(name)).collect(), vec![folder.clone()])))
        })?;
        for name in names.unwrap_or_default() {
            match manifest(&name) {
                Some(manifest) => _ = snapshot.manifests.insert(manifest),
                None => cover(snapshot, &folder.join(fs::from_bytes(&name)))?,
            }
        }
    }
    Ok(())
}

fn cover(snapshot: &mut Snapshot, path: &Path) -> io::Result<()> {
    let real = fs::resolve(path);
    let row = if real == path {
        suspect(snapshot, fs::bytes(path))
    } else {
        suspect_through(snapshot, fs::bytes(path), fs::bytes(&real))
    };
    let secret = row.map_or(Ok(None), |row| secret_as(snapshot, &real, row))?;
    // Git would take an empty cover for a tracked file's new content.
    if let Some(mut secret) = secret.filter(|it| it.rule.role == Role::Secret && !it.is_tracked && !it.is_empty) {
        secret.rule.path = path.to_owned();
        Arc::make_mut(&mut snapshot.rules).guard(secret.rule);
    }
    Ok(())
}
