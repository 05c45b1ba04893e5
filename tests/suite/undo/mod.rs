//! What results say has changed, and taking it back.

mod conflicts;
mod databases;
mod model;
mod parts;
mod protected;
mod reporting;
mod restoring;
mod retention;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use envelope_types::ToolEnvelope;

use crate::fixture::{Done, Fixture};

const PROJECT: &str = "git init -q; mkdir -p src/deep empty data; echo one >src/a; echo two >src/deep/b; echo : >run; chmod +x run
    ln -s src/a link; echo data/ >.gitignore; git add -A; git commit -qm one; echo unsaved >>src/a; echo draft >notes; echo rows >data/db";

/// Each path with its mode, and its content or target.
type Tree = BTreeMap<PathBuf, (u32, String)>;

fn tree_of(root: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if found.is_file() => std::fs::read(&path).unwrap_or_default(),
            Err(_) => vec![],
        };
        if found.is_dir() {
            pending.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        }
        tree.insert(path.strip_prefix(root).unwrap().to_owned(), (found.mode(), content.escape_ascii().to_string()));
    }
    tree
}

/// Such as `modified src/a`.
fn listed(envelope: &ToolEnvelope) -> Vec<String> {
    envelope.changes.iter().map(|change| format!("{} {}", change.kind, change.path)).collect()
}

impl Fixture {
    fn project(&self) -> Tree {
        self.host(PROJECT);
        self.tree()
    }

    fn tree(&self) -> Tree {
        tree_of(&self.ws)
    }

    #[track_caller]
    fn succeeds(&self, words: &[&str]) -> Done {
        let done = self.cli(words);
        assert_eq!(done.code, 0, "{words:?}: {done:?}");
        done
    }

    /// The id of a script's change.
    #[track_caller]
    fn change(&self, script: &str) -> String {
        let e = self.run(script, &[]);
        e.change_id.clone().unwrap_or_else(|| panic!("{script} changed nothing: {e:?}"))
    }

    #[track_caller]
    fn assert_tree(&self, wanted: &Tree, what: &str) {
        let found = self.tree();
        let differences =
            |a: &Tree, b: &Tree| Vec::from_iter(a.clone().into_iter().filter(|(path, it)| b.get(path) != Some(it)));
        assert_eq!(differences(&found, wanted), differences(wanted, &found), "found, and wanted, after {what}");
    }

    fn kept(&self) -> PathBuf {
        self.home.join(".local/state/leash/changes")
    }
}
