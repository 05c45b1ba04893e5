//! This program where a client runs it as its shell. It has the supervisor run the command, and ends as that does.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use leash::SignalQueue;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Access;
use rustix::io::Errno;

use super::folder::{REAL, SHIMS, SOCKET};
use super::wire::{Reply, Request};

/// Gives the exit code, or nothing if this process is no shim. Call it first in `main`.
///
/// It goes by the path that was executed, since clients clear their commands' variables.
pub fn shim() -> Option<u8> {
    let called = Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
    let (name, run) = (called.file_name()?, called.parent().filter(|folder| folder.ends_with(SHIMS))?.parent()?);
    let mut arguments = std::env::args_os().skip(1).peekable();
    let outcome = match arguments.peek().is_some_and(|first| is_script(first.as_ref())) {
        true => Err(std::process::Command::new(run.join(REAL).join(name)).arg0(name).args(arguments).exec()),
        false => relay(run, name),
    };
    Some(outcome.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "leash: error: cannot run this command: {error}");
        125
    }))
}

/// A program that starts `#!/usr/bin/env bash` is no command of the model's. It may be the client itself.
fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_absolute()
        && path.is_file()
        && rustix::fs::access(path, Access::EXEC_OK).is_ok()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

fn relay(run: &Path, name: &OsStr) -> io::Result<u8> {
    let folder = std::env::current_dir()?;
    // A socket's address has room for only 107 bytes.
    std::env::set_current_dir(run)?;
    let socket = UnixStream::connect(SOCKET)?;
    let (has_terminal, signals) = (leash::release_terminal(), SignalQueue::open()?);
    let (arguments, variables) = (std::env::args_os().skip(1).collect(), std::env::vars_os().collect());
    let process = rustix::process::getpid().as_raw_pid();
    let request = Request { name: name.into(), process, folder, has_terminal, arguments, variables };
    request.send(&socket, [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;

    let mut replies = BufReader::new(&socket);
    loop {
        if replies.buffer().is_empty() {
            let mut ready = [PollFd::new(&socket, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
            poll(&mut ready, None).or_else(|error| if error == Errno::INTR { Ok(0) } else { Err(error) })?;
            if !ready[1].revents().is_empty() {
                // If the command has ended meanwhile, the reply is there to read.
                _ = (&socket).write_all(&[signals.take()?]);
            }
            if ready[0].revents().is_empty() {
                continue;
            }
        }
        let mut line = String::new();
        replies.read_line(&mut line)?;
        let reply: Reply = serde_json::from_str(&line).map_err(|_| io::Error::other("leash has ended"))?;
        _ = io::stderr().write_all(reply.text.as_bytes());
        reply.signal.into_iter().for_each(leash::die_of);
        if let Some(code) = reply.exit_code {
            return Ok(code as u8);
        }
    }
}
