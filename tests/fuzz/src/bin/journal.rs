//! A damaged journal gives an error or a diff, and never a panic.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use leash::{ChangeLog, Command, Grant, Retention, Sandbox, Selection};
use leash_fuzz::{ROOT, block_on, host};

/// A real change's journal, and its text.
static JOURNAL: LazyLock<(PathBuf, Vec<u8>)> = LazyLock::new(|| {
    std::fs::write(ROOT.join("ws/a"), "one\n").unwrap();
    let grant = Grant::builder(host()).workspace(ROOT.join("ws")).keep_changes(Retention::default()).build().unwrap();
    let command = Command::shell("mv a b; echo two >>b; ln -s b c; mkdir d");
    block_on(async { Sandbox::new(grant).unwrap().start(command).await.unwrap().wait().await.unwrap() });
    let changes = host().state_dir().unwrap().join("changes").read_dir().unwrap();
    let path = changes.map(|entry| entry.unwrap().path().join("journal")).find(|path| path.exists()).unwrap();
    let text = std::fs::read(&path).unwrap();
    (path, text)
});

libfuzzer_sys::fuzz_target!(|edits: Vec<(u16, u8, Vec<u8>)>| {
    let mut text = JOURNAL.1.clone();
    for (at, length, new) in edits {
        let at = usize::from(at) % (text.len() + 1);
        text.splice(at..text.len().min(at + usize::from(length)), new);
    }
    std::fs::write(&JOURNAL.0, text).unwrap();
    let diff =
        ChangeLog::new(&host(), Some(&ROOT.join("ws")), Retention::default()).diff(&Selection::default(), true, None);
    for file in diff.iter().flat_map(|diff| &diff.files) {
        assert!(file.path.components().all(|name| matches!(name, std::path::Component::Normal(_))));
        tools::Patch::of(file);
    }
});
