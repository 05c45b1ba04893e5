//! What the fuzz targets share.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use leash::Host;

/// This process's own folder, in the one that `cargo xtask fuzz` removes afterwards. It has `ws` and `home`.
pub static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = std::env::temp_dir().join(std::process::id().to_string());
    ["ws", "home", "tmp"].into_iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
    root.canonicalize().unwrap()
});

/// An environment whose folders all lie in [`ROOT`].
pub fn host() -> Host {
    Host::from_vars([("HOME", ROOT.join("home")), ("TMPDIR", ROOT.join("tmp")), ("PATH", "/usr/bin:/bin".into())])
}

/// Runs a future to its end.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// The names in the maze, and what else a path may hold.
const NAMES: [&str; 16] =
    ["f", "d", "d", "..", "..", ".", "", "ws", "home", "in", "out", "up", "abs", "file", "loop", "none"];

static MAZE: LazyLock<()> = LazyLock::new(|| {
    for folder in ["ws", "ws/d", "home", "home/d"].map(|name| ROOT.join(name)) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("f"), "").unwrap();
        let (inside, outside) = (ROOT.join("ws/d"), ROOT.join("home/d/"));
        let relative = [("out", "../home"), ("up", ".."), ("file", "out/f"), ("loop", "loop")];
        let links = relative.map(|(name, target)| (name, Path::new(target)));
        for (name, target) in links.into_iter().chain([("in", &*inside), ("abs", &*outside)]) {
            symlink(target, folder.join(name)).unwrap();
        }
    }
});

/// A relative path from `ws` through a maze of folders, files and links, with one component for each byte.
pub fn path_in_maze(steps: &[u8]) -> String {
    LazyLock::force(&MAZE);
    steps.iter().fold(".".into(), |path, &step| format!("{path}/{}", NAMES[usize::from(step) % NAMES.len()]))
}
