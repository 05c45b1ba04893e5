//! What the gate asks about git's ignore rules. This crate reads none of git's files itself.

use std::io;
use std::path::Path;
use std::sync::Arc;

/// The rules that hold in one folder. Paths are absolute, and have no link in them.
pub trait IgnoreRules: Send + Sync {
    /// The rules within a folder that has a `.gitignore` or a `.git`.
    fn inside(&self, folder: &Path) -> Arc<dyn IgnoreRules>;
    /// Whether the patterns ignore this entry of the folder.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool;
    /// Whether git tracks this path or anything below it.
    fn tracks(&self, path: &Path) -> io::Result<bool>;
}

type Find = dyn Fn(&Path) -> Arc<dyn IgnoreRules> + Send + Sync;

/// Gives the rules that a workspace inherits.
#[derive(Default)]
pub(crate) struct Excludes(pub(crate) Option<Box<Find>>);

impl std::fmt::Debug for Excludes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Excludes")
    }
}
