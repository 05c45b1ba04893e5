//! The file that `--envelope` names.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leash::printable;

/// Opened before the start, so that a bad path stops the run and no link that the command plants is followed.
pub(super) struct EnvelopeFile {
    path: PathBuf,
    folder: Option<PathBuf>,
    file: File,
}

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(path)?.with_file_name("").canonicalize()
}

impl EnvelopeFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let opened = match path.symlink_metadata() {
            // An earlier command may have left a link here. Those under /dev, such as /dev/stderr, are the system's.
            Ok(found) if found.is_symlink() && !path.starts_with("/dev") && !path.starts_with("/proc") => {
                Err(io::Error::other("it is a link; remove it, or name the file that it leads to"))
            }
            _ => File::create(path),
        };
        Ok(Self {
            file: opened.with_context(|| Self::failure(path))?,
            path: path.to_owned(),
            folder: folder_of(path).ok(),
        })
    }

    pub(super) fn write(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.replace_content(&(serde_json::to_string(value)? + "\n")).with_context(|| Self::failure(&self.path))
    }

    fn replace_content(&mut self, json: &str) -> io::Result<()> {
        let opened = self.file.metadata()?;
        if opened.is_file() && !self.path.starts_with("/dev") && !self.path.starts_with("/proc") {
            // The command may have written to the file, or put one of its own in its place.
            let is_ours =
                self.path.symlink_metadata().is_ok_and(|now| (now.dev(), now.ino()) == (opened.dev(), opened.ino()));
            if !is_ours {
                // A removed one, as by `git clean`, is made again, unless a link now leads its name elsewhere.
                let again = folder_of(&self.path)
                    .is_ok_and(|now| Some(now) == self.folder)
                    .then(|| File::create_new(&self.path).ok());
                let replaced = || io::Error::other("the command replaced it; name a file outside the grant");
                self.file = again.flatten().ok_or_else(replaced)?;
            }
            self.file.set_len(0)?;
            self.file.rewind()?;
        }
        self.file.write_all(json.as_bytes())
    }

    fn failure(path: &Path) -> String {
        format!("cannot write the envelope to {}", printable(path))
    }
}
