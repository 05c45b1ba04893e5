//! A command's standard streams, as descriptors.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::fs::{FileType, OFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, InputModes, OptionalActions, OutputModes, Winsize};

use super::Stdio;
use crate::core::rules::{Effect, Role, Rule};
use crate::fs;

/// The command's descriptors are numbered below this.
const RESERVED: i32 = 4;
const OUTPUT_PIPE: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Streams {
    /// The command's 0, 1 and 2, and 3 if it has a script to read.
    pub(super) theirs: Vec<OwnedFd>,
    /// The other ends of the pipes.
    pub(super) ours: [Option<OwnedFd>; 3],
    pub(super) inherits: bool,
}

fn moved_up(fd: BorrowedFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, RESERVED)?)
}

impl Streams {
    pub(super) fn open(choices: [Stdio; 3], merge_stderr: bool) -> io::Result<Self> {
        let inherits = choices.iter().any(|choice| matches!(choice, Stdio::Inherit));
        let mut streams = Self { theirs: vec![], ours: [None, None, None], inherits };
        for (number, choice) in choices.into_iter().enumerate() {
            let fd = match choice {
                _ if number == 2 && merge_stderr => moved_up(streams.theirs[1].as_fd())?,
                Stdio::Null => File::options().read(true).write(true).open("/dev/null")?.into(),
                Stdio::Inherit => moved_up([io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()][number])?,
                Stdio::Fd(fd) => fd,
                Stdio::Piped => {
                    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
                    if number == 1 {
                        // It only saves wake-ups, and a user's allowance of pipe memory may be used up.
                        _ = rustix::pipe::fcntl_setpipe_size(&reader, OUTPUT_PIPE);
                    }
                    let (theirs, ours) = if number == 0 { (reader, writer) } else { (writer, reader) };
                    streams.ours[number] = Some(ours);
                    theirs
                }
            };
            streams.push(fd)?;
        }
        Ok(streams)
    }

    /// All three are one new terminal.
    pub(super) fn on_terminal([ws_col, ws_row]: [u16; 2]) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let terminal = ioctl_tiocgptpeer(&master, flags)?;
        let mut modes = termios::tcgetattr(&terminal)?;
        // The output is read as text, where a carriage return on each line would pass for the program's own.
        modes.output_modes -= OutputModes::ONLCR;
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let theirs = (0..3).map(|_| moved_up(terminal.as_fd())).collect::<io::Result<_>>()?;
        Ok(Self { theirs, ours: [Some(master.try_clone()?), Some(master), None], inherits: false })
    }

    pub(super) fn push(&mut self, fd: OwnedFd) -> io::Result<()> {
        self.theirs.push(if fd.as_raw_fd() < RESERVED { moved_up(fd.as_fd())? } else { fd });
        Ok(())
    }

    pub(super) fn nulls(&self) -> Vec<RawFd> {
        self.theirs.iter().filter(|fd| fs::is_dev_null(fd)).map(AsRawFd::as_raw_fd).collect()
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.theirs.iter().any(IsTerminal::is_terminal)
    }

    /// Programs open `/dev/stdout` and its like by name. Where a stream is a file or a terminal, that needs a rule, which
    /// gives no more than the descriptor already does.
    pub(super) fn rules(&self) -> impl Iterator<Item = (BorrowedFd<'_>, Rule)> {
        self.theirs.iter().zip(&self.ours).filter(|(_, ours)| ours.is_none()).filter_map(|(fd, _)| {
            let kind = FileType::from_raw_mode(rustix::fs::fstat(fd).ok()?.st_mode);
            let name = std::fs::read_link(fs::link_to(fd)).ok()?;
            let name = fs::from_bytes(fs::undeleted(fs::bytes(&name), || !name.exists()));
            if kind == FileType::Directory || name.is_relative() || name == "/dev/null" || fs::is_memfd(fs::bytes(name))
            {
                return None;
            }
            let writes = rustix::fs::fcntl_getfl(fd).ok()?.intersects(OFlags::WRONLY | OFlags::RDWR);
            let rule = Rule::new(
                if writes { Effect::Write } else { Effect::Read },
                name,
                "one of the command's standard streams",
            );
            Some((fd.as_fd(), rule.role(Role::Stream)))
        })
    }
}
