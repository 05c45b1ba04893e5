//! The folder `changes` in leash's state, with a folder for each change.
//!
//! That is named `KEY-ID.FOLDER`, where the key stands for the workspace's path and the last part for its inode. So a
//! workspace keeps its changes when either of them changes.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustix::fs::{FlockOperation, flock};

use super::format::{self, About, Entry, JOURNAL, Kind, REFS, SHELVES, SUMMARY, TORN, VERSION};
use super::format_1;
use super::state::{Name, State};
use crate::fs::below;
use crate::git::refs;
use crate::grant::Retention;
use crate::host::Host;
use crate::{fs, lock};

/// One workspace's part of the folder.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub(super) folder: PathBuf,
    pub(super) workspace: Option<Name>,
    pub(super) key: String,
    pub(super) retention: Retention,
    /// Gets the id of each change that is begun. One that comes to nothing is blanked, so that the others keep their places.
    begun: Arc<Mutex<Vec<String>>>,
}

/// One stored change.
#[derive(Clone, Debug)]
pub(super) struct Record {
    /// That of its workspace as it is called now.
    pub(super) key: String,
    pub(super) id: String,
    pub(super) folder: PathBuf,
    pub(super) about: About,
    /// When it last changed anything.
    pub(super) time: u64,
    pub(super) is_running: bool,
    /// Changes were made that its journal lacks.
    pub(super) is_torn: bool,
    /// The workspace's path now, if it has been renamed since.
    renamed: Option<Name>,
}

/// Microseconds since 1970.
pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

/// A time in base 36: short, and never that of a change that has been pruned.
pub(super) fn id_of(millis: u64) -> String {
    let digits = std::iter::successors(Some(millis), |rest| Some(rest / 36).filter(|rest| *rest > 0));
    Vec::from_iter(digits.filter_map(|rest| char::from_digit((rest % 36) as u32, 36))).into_iter().rev().collect()
}

pub(super) fn private_file() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Empty where no birth time tells a folder from a later one with its inode's number.
fn identity(workspace: Option<&Name>) -> String {
    match workspace.and_then(|path| State::at(path).ok()?).map(|folder| folder.stamp.file) {
        Some((inode, born)) if born != 0 => fs::short_hash(&[&inode.to_le_bytes(), &born.to_le_bytes()]),
        _ => String::new(),
    }
}

impl Store {
    pub(crate) fn of(host: &Host, workspace: Option<&Path>, retention: Retention) -> Option<Self> {
        let (folder, workspace) = (fs::resolve(&host.changes_dir()?), workspace.map(fs::bytes));
        let key = fs::short_hash(&[workspace.unwrap_or_default()]);
        Some(Self { folder, workspace: workspace.map(Name::from), key, retention, begun: Arc::default() })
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

    /// Has a second name for each large copy, by its hash, so that equal content is stored once.
    pub(super) fn objects(&self) -> PathBuf {
        self.folder.join(format!("objects.{}", self.key))
    }

    /// Makes a change's folder. Without a journal, it says that a command ran whose changes nobody saw.
    pub(super) fn begin(&self) -> io::Result<(String, PathBuf)> {
        let (mut number, identity) = (micros(SystemTime::now()) / 1000, identity(self.workspace.as_ref()));
        loop {
            let id = id_of(number);
            let folder = self.folder.join(format!("{}-{id}.{identity}", self.key));
            match std::fs::DirBuilder::new().mode(0o700).create(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                made => return made.map(|()| lock(&self.begun).push(id.clone())).map(|()| (id, folder)),
            }
        }
    }

    pub(super) fn forget(&self, id: &str) {
        lock(&self.begun).iter_mut().rev().filter(|begun| *begun == id).take(1).for_each(String::clear);
    }

    /// So that no undo passes over such a command in silence.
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

    /// This workspace's changes or everyone's, in the order in which they began.
    pub(super) fn records(&self, of_all: bool) -> io::Result<Vec<Record>> {
        self.records_from(of_all, "")
    }

    /// The same, without those that began before the one with this id.
    pub(super) fn records_from(&self, of_all: bool, first: &str) -> io::Result<Vec<Record>> {
        let (mut records, own) = (Vec::new(), identity(self.workspace.as_ref()));
        for entry in fs::entries(&self.folder)? {
            let name = entry.file_name();
            let Some((key, rest)) = name.to_str().and_then(|name| name.split_once('-')) else { continue };
            let (id, folder) = rest.split_once('.').unwrap_or((rest, ""));
            let is_this_folder = !own.is_empty() && folder == own;
            if !(of_all || key == self.key || is_this_folder) || (id.len(), id) < (first.len(), first) {
                continue;
            }
            let Some(mut record) = Record::read(key, id, entry.path())? else { continue };
            // A snapshot of a file system has the same inodes, so the old path must be rid of this one.
            if key != self.key && is_this_folder && identity(record.about.workspace.as_ref()) != own {
                (record.key, record.renamed) = (self.key.clone(), self.workspace.clone());
                record.about.roots = record.about.roots.iter().map(|root| record.path_now(root)).collect();
            }
            records.extend((of_all || record.key == self.key).then_some(record));
        }
        records.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        Ok(records)
    }
}

impl Record {
    /// Nothing if it has just been pruned, or has come to nothing yet.
    fn read(key: &str, id: &str, folder: PathBuf) -> io::Result<Option<Self>> {
        let summary = fs::found(std::fs::read(folder.join(SUMMARY)))?;
        let mut about: About = summary.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        about.shelves[2] += about.ignored_bytes;
        let (mut time, mut is_running, mut is_torn) = (about.touched.or(about.ended), false, about.unseen > 0);
        if time.is_none() {
            let journal = fs::found(File::open(folder.join(JOURNAL)))?;
            let Ok(metadata) = journal.as_ref().map_or_else(|| folder.metadata(), File::metadata) else {
                return Ok(None);
            };
            (time, is_torn) = (metadata.modified().ok().map(micros), metadata.mode() & TORN != 0);
            if let Some(journal) = journal {
                is_running = flock(&journal, FlockOperation::NonBlockingLockShared).is_err();
                let first = BufReader::new(journal).lines().next().and_then(Result::ok).unwrap_or_default();
                about = serde_json::from_str(&first).unwrap_or_default();
                if about.kind == Kind::Unrecorded && !is_torn && folder.extension().is_some() {
                    return Ok(None);
                }
            }
        }
        Ok(time.map(|time| Self {
            key: key.into(),
            id: id.into(),
            folder,
            about,
            time,
            is_running,
            is_torn,
            renamed: None,
        }))
    }

    fn path_now(&self, path: &Name) -> Name {
        let moved =
            self.about.workspace.as_ref().zip(self.renamed.as_ref()).and_then(|(old, new)| path.moved(old, new));
        moved.unwrap_or_else(|| path.clone())
    }

    /// When it first changed anything, which its id tells.
    pub(super) fn began(&self) -> u64 {
        u64::from_str_radix(&self.id, 36).map_or(0, |millis| millis.saturating_mul(1000))
    }

    /// Whether its supervisor was killed, or could not write it down to the end.
    pub(super) fn is_cut_short(&self) -> bool {
        self.about.ended.is_none() && !self.is_running
    }

    /// Whether only its summary is left.
    pub(super) fn is_pruned(&self) -> bool {
        self.about.ended.is_some() && !self.folder.join(JOURNAL).exists()
    }

    /// Whether content has been pruned that is not rebuildable.
    pub(super) fn lacks_content(&self) -> bool {
        let mut shelves = SHELVES.iter().zip(self.about.shelves).take(SHELVES.len() - 1);
        shelves.any(|(name, bytes)| bytes > 0 && !self.folder.join(name).exists())
    }

    pub(super) fn refs(&self) -> Option<refs::Changed> {
        serde_json::from_slice(&std::fs::read(self.folder.join(REFS)).ok()?).ok()
    }

    /// Their states get `place` for their change.
    pub(super) fn entries(&self, place: usize) -> io::Result<Vec<Entry>> {
        let fault = |what| io::Error::other(format!("the record of change {} {what}", self.id));
        if self.about.version > VERSION {
            return Err(fault("is from a newer leash; use that one"));
        } else if self.about.kind == Kind::Unrecorded || self.is_pruned() {
            return Ok(vec![]);
        }
        let journal = BufReader::new(File::open(self.folder.join(JOURNAL))?);
        let entries =
            if self.about.version < 2 { format_1::entries(journal, self.time) } else { format::entries(journal) };
        let mut entries: Vec<Entry> = entries.ok_or_else(|| fault("is damaged"))?;
        let mut unmoved = Vec::new();
        for (number, entry) in entries.iter_mut().enumerate() {
            for path in [&mut entry.path].into_iter().chain(&mut entry.moved_from) {
                *path = self.path_now(path);
                let is_inside = self.about.roots.iter().any(|root| below(root, path).is_some());
                if !is_inside || !path.starts_with(b"/") || *fs::bytes(&fs::lexical(fs::from_bytes(path))) != **path {
                    return Err(fault("is damaged"));
                }
            }
            [&mut entry.before, &mut entry.after]
                .into_iter()
                .flatten()
                .for_each(|state| Arc::make_mut(state).change = place as u32);
            // A move is written ahead too, and its supervisor may have been killed before it made the call.
            let arrived = || State::at(&entry.path).ok().flatten().map(|now| now.stamp.file);
            if number == 0
                || entry.ended.is_none() && entry.after.as_ref().is_some_and(|it| arrived() != Some(it.stamp.file))
            {
                unmoved.extend(entry.moved_from.take().and(number.checked_sub(1)));
            }
        }
        unmoved.into_iter().for_each(|number| entries[number].ended = None);
        // So is a removal.
        let last = entries.iter_mut().filter(|_| self.about.ended.is_none()).max_by_key(|entry| entry.touched);
        last.into_iter().filter(|entry| entry.after.is_none()).for_each(|entry| entry.ended = None);
        Ok(entries)
    }
}
