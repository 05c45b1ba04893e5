//! The folder `changes` in leash's state, with a folder for each change.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustix::fs::{FlockOperation, flock};

use super::format::{self, About, Entry, Kind, VERSION};
use crate::fs::below;
use crate::grant::Retention;
use crate::host::Host;
use crate::{fs, lock};

pub(super) const JOURNAL: &str = "journal";
pub(super) const SUMMARY: &str = "summary";

/// One workspace's part of the folder.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub(super) folder: PathBuf,
    /// Stands for the workspace in names.
    pub(super) key: String,
    pub(super) retention: Retention,
    /// Gets the id of each change that is begun.
    begun: Arc<Mutex<Vec<String>>>,
}

/// One stored change.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) key: String,
    pub(super) id: String,
    pub(super) folder: PathBuf,
    pub(super) about: About,
    /// When it ended, or else when it last changed anything.
    pub(super) time: u64,
    pub(super) is_running: bool,
}

/// Microseconds since 1970.
pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

pub(super) fn private_file() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl Store {
    pub(crate) fn of(host: &Host, workspace: Option<&Path>, retention: Retention) -> Option<Self> {
        let key = fs::short_hash(&[workspace.map_or(b"", fs::bytes)]);
        Some(Self { folder: fs::resolve(&host.changes_dir()?), key, retention, begun: Arc::default() })
    }

    pub(crate) fn telling(self, begun: Arc<Mutex<Vec<String>>>) -> Self {
        Self { begun, ..self }
    }

    /// Makes the folder if it is missing.
    pub(crate) fn prepare(&self) -> io::Result<&Path> {
        if !self.folder.is_dir() {
            fs::create_private_dir(&self.folder)?;
        }
        Ok(&self.folder)
    }

    /// Makes a change's folder and its empty journal, which is locked for as long as the change goes on.
    pub(super) fn begin(&self) -> io::Result<(String, PathBuf, File)> {
        let mut number = micros(SystemTime::now()) / 1000;
        loop {
            // The time in base 36: short, and never that of a change that has been pruned.
            let digits = std::iter::successors(Some(number), |rest| Some(rest / 36).filter(|rest| *rest > 0));
            let digits: Vec<_> = digits.filter_map(|rest| char::from_digit((rest % 36) as u32, 36)).collect();
            let id: String = digits.into_iter().rev().collect();
            let folder = self.folder.join(format!("{}-{id}", self.key));
            match std::fs::DirBuilder::new().mode(0o700).create(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                made => {
                    let journal = made.and_then(|()| private_file().open(folder.join(JOURNAL)))?;
                    flock(&journal, FlockOperation::LockExclusive)?;
                    lock(&self.begun).push(id.clone());
                    return Ok((id, folder, journal));
                }
            }
        }
    }

    /// Leaves word that a command ran whose changes nobody saw, so that no undo passes over it in silence.
    pub(crate) fn mark_unrecorded(&self) {
        if self.prepare().and_then(|_| self.begin()).is_ok() {
            self.account(0);
        }
    }

    /// Takes a lock that all users of this name wait for.
    pub(super) fn lock(&self, name: &str) -> io::Result<File> {
        let file = private_file().open(self.folder.join(name))?;
        rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))?;
        Ok(file)
    }

    /// This workspace's changes or everyone's, oldest first.
    pub(super) fn records(&self, of_all: bool) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for entry in fs::entries(&self.folder)? {
            let name = entry.file_name();
            match name.to_str().and_then(|name| name.split_once('-')) {
                Some((key, id)) if of_all || key == self.key => records.extend(Record::read(key, id, entry.path())?),
                _ => {}
            }
        }
        records.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id)));
        Ok(records)
    }
}

impl Record {
    /// Nothing if it has just been pruned.
    fn read(key: &str, id: &str, folder: PathBuf) -> io::Result<Option<Self>> {
        let summary = fs::found(std::fs::read(folder.join(SUMMARY)))?;
        let mut about: About = summary.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        let (mut time, mut is_running) = (about.ended, false);
        if time.is_none() {
            let journal = fs::found(File::open(folder.join(JOURNAL)))?;
            let metadata = journal.as_ref().map_or_else(|| folder.metadata(), File::metadata);
            time = metadata.and_then(|metadata| metadata.modified()).ok().map(micros);
            if let Some(journal) = journal {
                is_running = flock(&journal, FlockOperation::NonBlockingLockShared).is_err();
                let first = BufReader::new(journal).lines().next().and_then(Result::ok).unwrap_or_default();
                about = serde_json::from_str(&first).unwrap_or_default();
            }
        }
        Ok(time.map(|time| Self { key: key.into(), id: id.into(), folder, about, time, is_running }))
    }

    /// When it first changed anything, which its id tells.
    pub(super) fn began(&self) -> u64 {
        u64::from_str_radix(&self.id, 36).map_or(0, |millis| millis.saturating_mul(1000))
    }

    /// Whether its supervisor was killed, or could not write it down to the end.
    pub(super) fn is_cut_short(&self) -> bool {
        self.about.ended.is_none() && !self.is_running
    }

    pub(super) fn entries(&self) -> io::Result<Vec<Entry>> {
        let fault = |what| io::Error::other(format!("the record of change {} {what}", self.id));
        if self.about.version > VERSION {
            return Err(fault("is from a newer leash; use that one"));
        } else if self.about.kind == Kind::Unrecorded {
            return Ok(vec![]);
        }
        let is_inside = |entry: &Entry| {
            let path = fs::from_bytes(&entry.path.0);
            self.about.roots.iter().any(|root| below(&root.0, &entry.path.0).is_some())
                && fs::bytes(&fs::lexical(path)) == entry.path.0
        };
        let entries = format::entries(&std::fs::read(self.folder.join(JOURNAL))?);
        entries.filter(|entries| entries.iter().all(is_inside)).ok_or_else(|| fault("is damaged"))
    }
}
