//! A look at the workspace's root and at each package's, when a command starts.
//!
//! It finds the manifests, and the secrets that a mount can cover. Those then look empty to `stat` too, as `cp` needs.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::names;
use crate::git::Repository;
use crate::grant::{Role, Snapshot};
use crate::host::toolchains::column;
use crate::{fs, lock};

fn manifest(path: &[u8]) -> Option<&'static str> {
    let name = path.rsplit(|&byte| byte == b'/').next()?;
    column(|row| row.manifests).copied().find(|manifest| manifest.as_bytes() == name)
}

fn is_of_interest(path: &[u8]) -> bool {
    manifest(path).is_some() || names::row_of(path).is_some()
}

impl Snapshot {
    /// The manifests and the suspects in a repository's index, each with its object's name.
    pub(super) fn tracked(&self, repository: &Repository) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let index = repository.folder.join("index");
        let list = lock(&self.memo).list(&[fs::bytes(&index), b"suspects"], || {
            let mut list = Vec::new();
            repository.for_each_tracked(|path, object| {
                list.extend(is_of_interest(path).then(|| [path.to_vec(), object.to_vec()]).into_iter().flatten());
            })?;
            Ok(Some((list, vec![index.clone()])))
        })?;
        Ok(list.unwrap_or_default().as_chunks().0.iter().cloned().map(|[path, object]| (path, object)).collect())
    }

    pub(in crate::grant) fn survey(&mut self, workspace: &Path) -> io::Result<()> {
        let mut folders = BTreeSet::from([workspace.to_owned()]);
        if let Some(repository) = &self.repository {
            for (path, _) in self.tracked(repository)? {
                let file = repository.worktree.join(fs::from_bytes(&path));
                if let Some(name) =
                    manifest(&path).filter(|_| file.starts_with(workspace) && fs::lexical(&file) == file)
                {
                    self.manifests.insert(name);
                    folders.extend(file.parent().map(Path::to_owned));
                }
            }
        }
        for folder in folders {
            let names = lock(&self.memo).list(&[fs::bytes(&folder), b"suspects"], || {
                let names = fs::entries(&folder)?.into_iter().map(|entry| entry.file_name().into_vec());
                Ok(Some((names.filter(|name| is_of_interest(name)).collect(), vec![folder.clone()])))
            })?;
            for name in names.unwrap_or_default() {
                match manifest(&name) {
                    Some(manifest) => _ = self.manifests.insert(manifest),
                    None => self.cover(&folder.join(fs::from_bytes(&name)))?,
                }
            }
        }
        Ok(())
    }

    fn cover(&mut self, path: &Path) -> io::Result<()> {
        let real = fs::resolve(path);
        let row = if real == path {
            self.suspect(fs::bytes(path))
        } else {
            self.suspect_through(fs::bytes(path), fs::bytes(&real))
        };
        let secret = row.map_or(Ok(None), |row| self.secret_as(&real, row))?;
        // Git would take an empty cover for a tracked file's new content.
        if let Some(mut secret) = secret.filter(|it| it.rule.role == Role::Secret && !it.is_tracked && !it.is_empty) {
            secret.rule.path = path.to_owned();
            self.rules.guard(secret.rule);
        }
        Ok(())
    }
}
