//! Nothing that a command can write in its workspace makes another repository count as its own.

#![no_main]

use std::fs;

use leash_fuzz::{ROOT, host};

const PIECES: [&str; 12] =
    ["gitdir: ", "..", "/", "/", "home", "ws", ".git", "own", "worktrees", "w", "\n", "[core]\nworktree = "];
const FORGED: [&str; 4] = ["ws/.git", "ws/own/worktrees/w/gitdir", "ws/own/worktrees/w/commondir", "ws/own/config"];

libfuzzer_sys::fuzz_target!(|contents: [Vec<u8>; 4]| {
    for repository in ["home/.git", "ws/own"].map(|name| ROOT.join(name)) {
        ["objects", "worktrees/w"].into_iter().for_each(|name| fs::create_dir_all(repository.join(name)).unwrap());
        fs::write(repository.join("HEAD"), "").unwrap();
    }
    fs::write(ROOT.join("home/.git/worktrees/w/gitdir"), "../../../.git").unwrap();
    for (file, content) in FORGED.iter().zip(contents) {
        let piece = |byte: u8| if byte < 128 { PIECES[usize::from(byte) % PIECES.len()].into() } else { vec![!byte] };
        fs::write(ROOT.join(file), content.into_iter().flat_map(piece).collect::<Vec<u8>>()).unwrap();
    }
    assert!(leash::repository_of(&host(), &ROOT.join("ws")).starts_with(ROOT.join("ws")));
});
