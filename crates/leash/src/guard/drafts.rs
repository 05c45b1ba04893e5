//! The files that a command is writing, where it matters what they hold afterwards.
//!
//! `close` is not observed. So each is looked at before every call and every few milliseconds, until it has no writer.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, OFlags};

use super::Snapshot;
use super::host_runs::Arming;
use super::secrets::{self, Suspect};
use crate::core::procfs;
use crate::records::{Records, Refusal};
use crate::sys;
use crate::{fs, git, lock};

const PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Drafts {
    snapshot: Arc<Snapshot>,
    records: Arc<Records>,
    keeper: i32,
    /// Holding each file keeps its inode's number from being used again.
    files: Mutex<Vec<(File, Purpose)>>,
    /// Some wait for their writers, and a thread is looking.
    is_watched: AtomicBool,
    places: Mutex<Option<(Instant, Vec<PathBuf>)>>,
}

enum Purpose {
    /// It has a secret's name, and becomes the command's own with the content that it has when it is closed. What the
    /// owner types into it later is a secret.
    Suspect(&'static Suspect),
    /// It is in memory. Its text goes to this file of git's, unless it would make the host's git run a program.
    Checked(File),
}

impl Purpose {
    fn waits(&self) -> bool {
        !matches!(self, Self::Suspect(row) if row.is_passing())
    }
}

impl Drafts {
    pub(crate) fn new(snapshot: Arc<Snapshot>, records: Arc<Records>, keeper: i32) -> Arc<Self> {
        Arc::new(Self {
            snapshot,
            records,
            keeper,
            files: Mutex::default(),
            is_watched: false.into(),
            places: Mutex::default(),
        })
    }

    /// Whether a file is open for writing. Where no lease tells, the command's descriptors do.
    fn has_writer(&self, file: &File) -> bool {
        let Some(metadata) = file.metadata().ok().filter(Metadata::is_file) else { return false };
        let writes = |pid, fd, _: &Path| {
            let link = format!("/proc/{pid}/fd/{fd}");
            // The link's own mode says how the descriptor is open.
            std::fs::symlink_metadata(&link).is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
                && fs::is_same(std::fs::metadata(link), &metadata)
        };
        let leased = File::open(fs::link_to(file)).ok().and_then(|file| sys::is_open_for_writing(file.as_fd()));
        leased.unwrap_or_else(|| procfs::tree_holds(self.keeper, writes))
    }

    pub(crate) fn with_arming<T>(&self, judge: impl FnOnce(Arming) -> T) -> T {
        // Another of the supervisor's threads may not have closed its copy yet.
        let stays_open =
            |file: File| (0..20).all(|_| self.has_writer(&file).then(|| std::thread::sleep(PAUSE)).is_some());
        let has_writer = |path: &Path| fs::open_direct(path, OFlags::PATH).is_ok_and(|file| stays_open(file.into()));
        judge(Arming { snapshot: &self.snapshot, places: &self.places, has_writer: &has_writer })
    }

    pub(crate) fn has(&self, metadata: &Metadata) -> bool {
        lock(&self.files).iter().any(|(file, _)| fs::is_same(file.metadata(), metadata))
    }

    /// Whether the file at a host's path is hidden from this command for its name.
    pub(crate) fn is_secret(&self, path: &Path) -> io::Result<bool> {
        Ok(secrets::secret_at(&self.snapshot, path)?.is_some()
            && !path.symlink_metadata().is_ok_and(|found| self.has(&found)))
    }

    /// `file` is open for its path alone.
    pub(crate) fn add_suspect(self: &Arc<Self>, file: File, row: &'static Suspect) {
        self.add(file, Purpose::Suspect(row));
    }

    /// Puts a copy in memory in the place of a file that has been opened for writing.
    pub(crate) fn add_checked(self: &Arc<Self>, opened: &mut OwnedFd, truncates: bool) -> io::Result<()> {
        let mut memory = File::from(rustix::fs::memfd_create("leash", MemfdFlags::CLOEXEC)?);
        if !truncates {
            io::copy(&mut File::open(fs::link_to(opened))?, &mut memory)?;
        }
        // A lease counts only the descriptors that `open` has made.
        let flags = rustix::fs::fcntl_getfl(&opened)? & (OFlags::ACCMODE | OFlags::APPEND);
        let real = std::mem::replace(opened, fs::reopen(&memory, flags)?);
        self.add(fs::pin(&memory.into())?, Purpose::Checked(fs::pin(&real)?));
        Ok(())
    }

    fn add(self: &Arc<Self>, file: File, purpose: Purpose) {
        let (mut files, waits) = (lock(&self.files), purpose.waits());
        files.push((file, purpose));
        if waits && !self.is_watched.swap(true, SeqCst) {
            let drafts = self.clone();
            let watch = move || {
                while drafts.is_watched.load(SeqCst) {
                    std::thread::sleep(PAUSE);
                    drafts.settle();
                }
            };
            // With no thread, the command's next call still looks.
            _ = std::thread::Builder::new().name("leash-drafts".into()).spawn(watch);
        }
    }

    pub(crate) fn forget_passing(&self, metadata: &Metadata) {
        lock(&self.files).retain(|(file, purpose)| purpose.waits() || !fs::is_same(file.metadata(), metadata));
    }

    pub(crate) fn settle(&self) {
        if !self.is_watched.load(SeqCst) {
            return;
        }
        let mut files = lock(&self.files);
        for (file, purpose) in files.extract_if(.., |(file, purpose)| purpose.waits() && !self.has_writer(file)) {
            match purpose {
                // A file that cannot be listed is hidden from then on.
                Purpose::Suspect(row) => _ = secrets::adopt(&self.snapshot, &file, row),
                Purpose::Checked(real) => self.save(&file, &real),
            }
        }
        self.is_watched.store(files.iter().any(|(_, purpose)| purpose.waits()), SeqCst);
    }

    fn save(&self, draft: &File, real: &File) {
        let path = std::fs::read_link(fs::link_to(real)).unwrap_or_default();
        let save = || {
            let mut text = Vec::new();
            File::open(fs::link_to(draft))?.take(git::MAX_INDEX).read_to_end(&mut text)?;
            match self.with_arming(|arming| arming.refuses_text(&path, &text))? {
                None => std::fs::write(fs::link_to(real), &text).map(|()| None),
                refusal => Ok(refusal),
            }
        };
        if let Some(mut refusal) =
            save().unwrap_or_else(|error: io::Error| Some(Refusal::new(format!("It could not be saved: {error}."))))
        {
            refusal.reason += " The program saw no error, and the file did not get its text.";
            self.records.add(refusal.of_write(fs::bytes(&path)));
        }
    }

    /// Call it once the command has ended. A writer that is left is the host's.
    pub(crate) fn finish(&self) {
        self.settle();
        lock(&self.files).clear();
    }
}
