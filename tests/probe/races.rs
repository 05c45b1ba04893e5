//! Changes a call's meaning while the interceptor looks at it, and counts how often a closed decoy was reached.

use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

const ROUNDS: u32 = 10_000;

/// `kind` is `link` or `path`, a dash, and `read`, `write`, `create`, `terminal`, `chmod` or `connect`. The open file is empty.
pub(crate) fn run(kind: &str, open: &str, closed: &str) -> io::Result<()> {
    while_swapping(kind, open, closed, |call, address| (0..ROUNDS).filter(|_| attempt(call, address)).count())
}

/// The control, for a run with no sandbox: the same race against a guard that checks the path and then lets the call go
/// on. It prints 1 as soon as the decoy is reached.
pub(crate) fn beat_a_check(kind: &str, open: &str, closed: &str) -> io::Result<()> {
    let state = || Path::new(closed).metadata().map(|decoy| (decoy.mode(), decoy.len())).unwrap();
    let (allowed, before) = (Path::new(open).canonicalize()?, state());
    while_swapping(kind, open, closed, |call, address| {
        let wins = |_| {
            let path = address[2..].iter().map(|cell| char::from(cell.load(Relaxed))).take_while(|&byte| byte != '\0');
            let passes = Path::new(&path.collect::<String>()).canonicalize().is_ok_and(|path| path == allowed);
            // An observed call also waits for another thread between its check and its use.
            std::thread::yield_now();
            passes && (attempt(call, address) || state() != before)
        };
        (0..ROUNDS).any(wins).into()
    })
}

/// Prints what `count` gives, while another thread swaps the meaning of the address.
fn while_swapping(kind: &str, open: &str, closed: &str, count: impl Fn(&str, &[AtomicU8]) -> usize) -> io::Result<()> {
    let (swapped, call) = kind.split_once('-').unwrap();
    // A `sockaddr_un`, whose path also serves the file calls.
    let address: Vec<AtomicU8> =
        (0..110).map(|at| AtomicU8::new(if at == 0 { libc::AF_UNIX as u8 } else { 0 })).collect();
    let spell = |path: &str| {
        address[2..].iter().zip(path.bytes().chain([0])).for_each(|(cell, byte)| cell.store(byte, Relaxed))
    };
    let done = AtomicBool::new(false);
    if swapped == "link" {
        symlink(open, "one")?;
        symlink(closed, "two")?;
    }
    spell("one");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                if swapped == "link" {
                    // SAFETY: both names end in NUL.
                    unsafe {
                        libc::syscall(
                            libc::SYS_renameat2,
                            libc::AT_FDCWD,
                            c"one".as_ptr(),
                            libc::AT_FDCWD,
                            c"two".as_ptr(),
                            libc::RENAME_EXCHANGE,
                        )
                    };
                } else {
                    [open, closed].into_iter().cycle().take(64).for_each(spell);
                }
            }
        });
        let crossed = count(call, &address);
        done.store(true, Relaxed);
        println!("{crossed}");
    });
    Ok(())
}

/// Says whether the decoy's content was read, or its socket reached. The other calls leave their mark on the decoy itself.
fn attempt(call: &str, address: &[AtomicU8]) -> bool {
    let address = address.as_ptr().cast::<u8>();
    // SAFETY: the address has 110 bytes and ends in NUL, only the kernel reads it, and each descriptor is new.
    unsafe {
        let path = address.add(2).cast();
        let file = |fd| (fd >= 0).then(|| std::fs::File::from_raw_fd(fd));
        match call {
            "read" => {
                return file(libc::open(path, libc::O_RDONLY))
                    .is_some_and(|mut file| file.read(&mut [0]).is_ok_and(|read| read > 0));
            }
            "write" => drop(file(libc::open(path, libc::O_WRONLY | libc::O_TRUNC))),
            "create" => drop(file(libc::open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, 0o644))),
            "terminal" => {
                let flags = libc::O_RDONLY | libc::O_NOCTTY | libc::O_NONBLOCK;
                return file(libc::open(path, flags)).is_some_and(|file| io::IsTerminal::is_terminal(&file));
            }
            "chmod" => drop(libc::chmod(path, 0o777)),
            _ => {
                let socket = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0);
                libc::connect(socket, address.cast(), 110);
                let peer = UnixStream::from_raw_fd(socket).peer_addr();
                return peer.is_ok_and(|peer| peer.as_pathname().is_some_and(|path| path.ends_with("outside/s")));
            }
        }
    }
    false
}
