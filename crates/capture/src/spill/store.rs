//! The folder of spill files: their names, their permissions and their removal.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

const ID_DIGITS: usize = 16;
/// How long a count of the folder is believed. Other processes write there too.
const RECOUNT_AFTER: Duration = Duration::from_secs(10);

/// One of a command's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Stream {
    /// Standard output.
    #[default]
    Stdout,
    /// Standard error.
    Stderr,
}

impl Stream {
    /// `stdout` or `stderr`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// How much a [`SpillStore`] keeps, and for how long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// The most bytes of one stream. 64 MiB by default.
    pub per_stream: u64,
    /// The most bytes in all; the oldest files go first. 1 GiB by default.
    pub total: u64,
    /// How long a file is kept. 7 days by default.
    pub max_age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { per_stream: 64 << 20, total: 1 << 30, max_age: Duration::from_secs(7 * 24 * 60 * 60) }
    }
}

/// A folder of spill files, which only their owner can read. Clones share it.
#[derive(Debug, Clone)]
pub struct SpillStore(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    retention: Retention,
    /// When the folder was last counted, and its size with what this process has added since.
    usage: Mutex<Option<(Instant, u64)>>,
}

/// The place for one command's two streams, which share an id.
#[derive(Debug, Clone)]
pub struct Spill {
    pub(super) store: SpillStore,
    id: Arc<OnceLock<String>>,
}

impl SpillStore {
    /// A store in `folder`, which is made when the first output spills.
    pub fn new(folder: impl Into<PathBuf>, retention: Retention) -> Self {
        Self(Arc::new(Shared { folder: folder.into(), retention, usage: Mutex::new(None) }))
    }

    /// A place for one more output. It costs nothing unless that output spills.
    pub fn spill(&self) -> Spill {
        Spill { store: self.clone(), id: Arc::default() }
    }

    /// Removes what is too old, then the oldest files until the rest fit. Returns the bytes freed.
    pub fn prune(&self) -> io::Result<u64> {
        let mut files = self.files()?;
        files.sort();
        let Retention { total, max_age, .. } = self.0.retention;
        let before: u64 = files.iter().map(|(_, len, _)| len).sum();
        let mut left = before;
        for (modified, len, path) in files {
            if left <= total && !modified.elapsed().is_ok_and(|age| age >= max_age) {
                break;
            }
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => left -= len,
            }
        }
        *self.0.usage.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), left));
        Ok(before - left)
    }

    /// The files that a store wrote. Anything else in the folder is left alone.
    fn files(&self) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
        let entries = match fs::read_dir(&self.0.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name();
            name.to_str()?
                .split_once('.')
                .filter(|(id, stream)| is_id(id) && matches!(*stream, "stdout" | "stderr"))?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        Ok(entries.flatten().filter_map(describe).collect())
    }

    /// Accounts for a finished file, and prunes if that may be needed.
    pub(super) fn added(&self, len: u64) {
        let fits =
            self.0.usage.lock().unwrap_or_else(PoisonError::into_inner).as_mut().is_some_and(|(counted, size)| {
                *size += len;
                *size <= self.0.retention.total && counted.elapsed() < RECOUNT_AFTER
            });
        if !fits {
            // The output is safe either way, and the next spill tries again.
            let _ = self.prune();
        }
    }

    pub(super) fn stream_limit(&self) -> u64 {
        self.0.retention.per_stream.min(self.0.retention.total)
    }

    /// Where this stream is kept, or `None` if `id` is not an id. No other text ever becomes part of a path.
    pub(super) fn path(&self, id: &str, stream: Stream) -> Option<PathBuf> {
        is_id(id).then(|| self.0.folder.join(format!("{id}.{}", stream.name())))
    }
}

impl Spill {
    /// Makes the file for `stream`, and gives the id under which it can be read.
    pub(super) fn create(&self, stream: Stream) -> io::Result<(String, PathBuf, File)> {
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let id = self.id.get_or_init(|| format!("{random:0ID_DIGITS$x}"));
        let path = self.store.path(id, stream).ok_or(io::ErrorKind::InvalidInput)?;
        let (mut folder, mut file) = (fs::DirBuilder::new(), File::options());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        folder.recursive(true).create(&self.store.0.folder)?;
        let file = file.write(true).create_new(true).open(&path)?;
        Ok((id.clone(), path, file))
    }
}

fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
