//! Tells a program why it was refused, on its own standard error and at once.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use envelope_types::Denial;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::termios::{LocalModes, tcgetattr};

use crate::core::procfs;
use crate::{fs, lock};

/// A search through a closed tree must not bury the program's own output.
const MAX_PER_PROCESS: usize = 10;
const MAX_PROCESSES: usize = 1024;
const MAX_LEVELS: u8 = 4;

/// Turns a denial into the text for its program.
pub(crate) struct Wording(pub(crate) Box<dyn Fn(&Denial) -> String + Send + Sync>);

impl std::fmt::Debug for Wording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Wording")
    }
}

/// A process that may have to be told. It is held by a descriptor, so that no later one with its id is told instead.
#[derive(Debug)]
pub(crate) struct Addressee {
    id: i32,
    process: OwnedFd,
}

impl Addressee {
    pub(super) fn open(id: i32) -> Option<Self> {
        Some(Self { id, process: pidfd_open(Pid::from_raw(id)?, PidfdFlags::empty()).ok()? })
    }

    /// Nothing for the command's first process, whose parent is the keeper.
    fn parent(&self) -> Option<Self> {
        let parent = Self::open(procfs::parent(self.id)?)?;
        let is_inside = u32::try_from(procfs::parent(parent.id)?).is_ok_and(|above| above != std::process::id());
        (is_inside && procfs::parent(self.id) == Some(parent.id) && self.is_alive()).then_some(parent)
    }

    /// Until it has ended, its id in `/proc` is its own.
    fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(&self.process, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    fn stderr(&self) -> Option<OwnedFd> {
        match pidfd_getfd(&self.process, 2, PidfdGetfdFlags::empty()) {
            // Containers refuse that call. A pipe or a device can be opened anew; a file would lose its position.
            Err(Errno::PERM | Errno::NOSYS) => {
                let link = format!("/proc/{}/fd/2", self.id);
                let found = rustix::fs::open(&link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
                let kind = FileType::from_raw_mode(rustix::fs::fstat(&found).ok()?.st_mode);
                let is_writable = Mode::from_raw_mode(rustix::fs::lstat(&link).ok()?.st_mode).contains(Mode::WUSR);
                let is_stream = matches!(kind, FileType::Fifo | FileType::CharacterDevice);
                (is_stream && is_writable && self.is_alive()).then(|| reopen(&found).ok())?
            }
            stream => stream.ok(),
        }
    }

    /// `2>/dev/null` silences a program's complaints, and whoever reads the script's output still needs the reason.
    fn audible_stderr(&self, levels: u8) -> Option<OwnedFd> {
        let stream = self.stderr()?;
        if fs::is_dev_null(&stream) { self.parent()?.audible_stderr(levels.checked_sub(1)?) } else { Some(stream) }
    }
}

/// A descriptor of leash's own, whose flags do not change the program's.
fn reopen(stream: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    fs::reopen(stream, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY)
}

pub(super) struct Explainer {
    wording: Wording,
    /// By process, the denials that it has been told.
    told: Mutex<HashMap<i32, HashSet<u64>>>,
}

impl Explainer {
    pub(super) fn new(wording: Wording) -> Self {
        Self { wording, told: Mutex::default() }
    }

    pub(super) fn tell(&self, to: &Addressee, key: u64, denial: &Denial) {
        let mut all = lock(&self.told);
        if all.len() >= MAX_PROCESSES {
            all.clear();
        }
        let told = all.entry(to.id).or_default();
        if told.len() < MAX_PER_PROCESS && told.insert(key) {
            // The record stands whether or not the program can be told.
            _ = to.audible_stderr(MAX_LEVELS).map(|stream| write(stream, self.wording.0(denial).as_bytes()));
        }
    }
}

/// Never waits: the reader may be the very program that is waiting for its answer.
fn write(stream: OwnedFd, text: &[u8]) -> io::Result<usize> {
    if !rustix::fs::fcntl_getfl(&stream)?.intersects(OFlags::WRONLY | OFlags::RDWR) {
        return Ok(0);
    }
    let status = rustix::fs::fstat(&stream)?;
    Ok(match FileType::from_raw_mode(status.st_mode) {
        FileType::Socket => rustix::net::send(&stream, text, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?,
        FileType::Fifo => rustix::io::write(reopen(&stream)?, text)?,
        // On procfs a write is a request, which the kernel would judge by the supervisor's rights.
        FileType::RegularFile if rustix::fs::fstatfs(&stream)?.f_type != rustix::fs::PROC_SUPER_MAGIC => {
            rustix::io::write(&stream, text)?
        }
        FileType::CharacterDevice if takes_lines(&stream) => rustix::io::write(&stream, text)?,
        _ => 0,
    })
}

/// Whether it is a terminal with room, on which no program is drawing a screen that a line would spoil.
fn takes_lines(terminal: &OwnedFd) -> bool {
    let mut asked = [PollFd::new(terminal, PollFlags::OUT)];
    tcgetattr(terminal).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
        && poll(&mut asked, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
