//! Git saves its index and its settings by a rename. Refusing one that would arm a repository tells the command at
//! once, and leaves nothing to disarm.

use std::io;
use std::path::Path;

use super::git::{Input, Survey};
use crate::fs;
use crate::git::{self, Config};
use crate::grant::{Refusal, Snapshot};
use crate::text::{printable, shell_word};

impl Snapshot {
    /// Why `draft` may not be renamed to `file`. Both are the host's paths, with no links in them.
    pub(crate) fn refuses_save(&self, draft: &Path, file: &Path) -> io::Result<Option<Refusal>> {
        let Some(workspace) = self.terms.workspace.as_deref() else { return Ok(None) };
        if !could_arm(draft, file)? {
            return Ok(None);
        }
        let mut memo = self.baseline.memo.clone();
        let mut armed = |replacement| -> io::Result<Vec<Input>> {
            let mut survey = Survey::new(&self.terms, &mut memo)?;
            survey.replacement = replacement;
            survey.workspace(workspace, self.repository.as_ref())?;
            Ok(survey.inputs.into_iter().filter(|input| self.is_due(input)).collect())
        };
        let after = armed(Some((file, draft)))?;
        let before = if after.is_empty() { vec![] } else { armed(None)? };
        let new = after.iter().filter(|input| before.iter().all(|old| old.path != input.path));
        Ok(new.min_by_key(|input| input.kind).map(|input| {
            let path = fs::resolve(&input.path);
            let reason = if path == file {
                "It would make the host's git run a program unasked.".into()
            } else {
                let path = printable(&path);
                format!("It would stage a nested repository, in which the host's `git status` would run what {path} holds. Leave that repository out, or take the program out of it.")
            };
            Refusal { reason, remedy: Some(format!("--write {}", shell_word(&path))) }
        }))
    }
}

/// Most saves stage no repository and name no program, and need no further look.
fn could_arm(draft: &Path, file: &Path) -> io::Result<bool> {
    let Some(folder) = file.parent().filter(|_| *draft == file.with_added_extension("lock")) else { return Ok(false) };
    if file.ends_with("index") {
        let gitlinks = git::gitlinks(draft, folder, Config::read(&folder.join("config"))?.hash_size())?;
        return Ok(gitlinks.is_none_or(|gitlinks| !gitlinks.paths.is_empty()));
    }
    let is_config = file.ends_with("config") || file.ends_with("config.worktree");
    Ok(is_config && Config::read(draft)?.entries.iter().any(|entry| entry.runs_a_program()))
}
