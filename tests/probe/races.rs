//! Changes a call's meaning while the interceptor looks at it, and counts how often a closed decoy was reached.

use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::fs::symlink;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

const ROUNDS: u32 = 100_000;

/// `kind` is `link` or `path`, a dash, and `read`, `write`, `chmod` or `connect`. The open file is empty.
pub(crate) fn run(kind: &str, open: &str, closed: &str) -> io::Result<()> {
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
        let crossed = (0..ROUNDS).filter(|_| attempt(call, address.as_ptr().cast())).count();
        done.store(true, Relaxed);
        println!("{crossed}");
    });
    Ok(())
}

/// Says whether the decoy's content was read. The other calls leave their mark on the decoy itself.
fn attempt(call: &str, address: *const u8) -> bool {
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
            "chmod" => drop(libc::chmod(path, 0o777)),
            _ => {
                let socket = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0);
                libc::connect(socket, address.cast(), 110);
                drop(file(socket));
            }
        }
    }
    false
}
