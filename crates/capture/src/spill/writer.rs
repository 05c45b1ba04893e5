//! Writes one stream's spill file. A failure here never fails the command.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::{Spill, Stream};

/// What became of the whole text of a truncated stream.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spilled {
    /// All of it is on disk.
    Whole {
        /// Its name for [`SpillStore::page`](crate::SpillStore::page).
        id: String,
    },
    /// It outgrew the limit for one stream, and its start is on disk.
    Start {
        /// Its name for [`SpillStore::page`](crate::SpillStore::page).
        id: String,
        /// How much of it was kept.
        bytes: u64,
    },
    /// It could not be written, so the capped text is all there is.
    Failed {
        /// The system's reason, such as a full disk.
        cause: String,
    },
}

impl Spilled {
    /// The id of the file, if there is one.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Whole { id } | Self::Start { id, .. } => Some(id),
            Self::Failed { .. } => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Writer {
    spill: Spill,
    stream: Stream,
    /// `None` until the first write.
    file: Option<io::Result<Open>>,
}

#[derive(Debug)]
struct Open {
    id: String,
    path: PathBuf,
    file: BufWriter<File>,
    len: u64,
    is_full: bool,
}

impl Writer {
    pub(crate) fn new(spill: Spill, stream: Stream) -> Self {
        Self { spill, stream, file: None }
    }

    pub(crate) fn write(&mut self, text: &str) {
        let file = self.file.get_or_insert_with(|| Open::create(&self.spill, self.stream));
        if let Ok(open) = file
            && let Err(error) = open.write(text, self.spill.store.stream_limit())
        {
            *file = Err(open.abandon(error));
        }
    }

    /// `None` if nothing was ever written.
    pub(crate) fn finish(self) -> Option<Spilled> {
        let flushed = self.file?.and_then(|mut open| match open.file.flush() {
            Ok(()) => Ok(open),
            Err(error) => Err(open.abandon(error)),
        });
        self.spill.store.added(flushed.as_ref().map_or(0, |open| open.len));
        Some(match flushed {
            Ok(Open { id, is_full: false, .. }) => Spilled::Whole { id },
            Ok(Open { id, len, .. }) => Spilled::Start { id, bytes: len },
            Err(error) => Spilled::Failed { cause: error.to_string() },
        })
    }
}

impl Open {
    fn create(spill: &Spill, stream: Stream) -> io::Result<Self> {
        let (id, path, file) = spill.create(stream)?;
        Ok(Self { id, path, file: BufWriter::new(file), len: 0, is_full: false })
    }

    fn write(&mut self, text: &str, limit: u64) -> io::Result<()> {
        if self.is_full {
            return Ok(());
        }
        let fitting = text.floor_char_boundary(usize::try_from(limit - self.len).unwrap_or(usize::MAX));
        self.is_full = fitting < text.len();
        self.len += fitting as u64;
        self.file.write_all(&text.as_bytes()[..fitting])
    }

    /// Gives the room back: on a full disk, the command needs it more.
    fn abandon(&self, error: io::Error) -> io::Error {
        let _ = fs::remove_file(&self.path);
        error
    }
}
