//! The list of files that commands have made. It is a folder with an empty file for each, so it needs no lock.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs;

#[derive(Clone, Copy)]
pub(super) struct Made<'a>(pub(super) &'a Path);

impl Made<'_> {
    /// An entry stands for one inode with one content. The owner's next edit, in place or by a rename, matches none.
    fn entry(self, file: &File, metadata: &Metadata) -> io::Result<PathBuf> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&metadata.ino().to_ne_bytes());
        match metadata.is_file().then(|| fs::found(File::open(fs::link_to(file)))).transpose()?.flatten() {
            Some(content) => hasher.update_reader(content)?,
            None => {
                hasher.update(format!("{} {}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()).as_bytes())
            }
        };
        Ok(self.0.join(&hasher.finalize().to_hex()[..32]))
    }

    pub(super) fn has(self, file: &File, metadata: &Metadata) -> io::Result<bool> {
        Ok(self.entry(file, metadata)?.exists())
    }

    pub(super) fn add(self, file: &File, metadata: &Metadata) -> io::Result<()> {
        File::create(self.entry(file, metadata)?).map(drop)
    }

    /// A marker stays a command's, whatever it holds later.
    pub(super) fn has_marker(self, metadata: &Metadata) -> bool {
        self.0.join(metadata.ino().to_string()).exists()
    }

    pub(super) fn add_marker(self, metadata: &Metadata) -> io::Result<()> {
        File::create(self.0.join(metadata.ino().to_string())).map(drop)
    }
}
