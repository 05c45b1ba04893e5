//! Seeded random calls on files in the current folder. It prints each result, and then the tree that they have left.

use std::ffi::CString;
use std::fmt::Write;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use libc::*;

const CALLS: usize = 1500;
const NAMES: [&str; 5] = ["a", "b", "c", "a", "b"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn some_of(&mut self, flags: &[i32]) -> i32 {
        flags.iter().filter(|_| self.below(5) == 0).fold(0, |all, flag| all | flag)
    }

    /// It never leads above the folder that it starts in, and neither does a link to it.
    fn path(&mut self) -> CString {
        let (first, second) = (self.pick(&NAMES), self.pick(&NAMES));
        let path = match self.below(12) {
            0..=5 => first.to_owned(),
            6..=9 => format!("{first}/{second}"),
            10 => format!("./{first}//{second}/{first}"),
            _ => format!("{first}/../{second}"),
        };
        CString::new(path + self.pick(&["", "", "", "", "", "", "", "", "", "/", "/.", "/.."])).unwrap()
    }
}

pub(crate) fn run(seed: u64) -> io::Result<()> {
    let (mut random, mut log, mut open) = (Random(seed), String::new(), [-1_i32; 4]);
    let top = std::fs::File::open(".")?;
    for _ in 0..CALLS {
        let (path, other, slot) = (random.path(), random.path(), random.below(open.len()));
        let (fd, mode) = (open[slot], random.pick(&[0o777, 0o755, 0o755, 0o700, 0o644, 0o4711, 0o1777, 0o500, 0o200]));
        let climbs = [&path, &other].iter().any(|path| path.to_bytes().windows(2).any(|pair| pair == b".."));
        let at = if climbs { AT_FDCWD } else { random.pick(&[AT_FDCWD, AT_FDCWD, AT_FDCWD, fd]) };
        let by_descriptor = CString::new(format!("/proc/self/fd/{fd}"))?;
        let p = if random.below(20) == 0 { &by_descriptor } else { &path }.as_ptr();
        let (q, no_follow) = (other.as_ptr(), random.some_of(&[AT_SYMLINK_NOFOLLOW]) * i32::from(p == path.as_ptr()));
        let times = [7, 0, 1_000_000 + random.below(9) as i64, 5_i64];
        // SAFETY: the strings end in NUL, and each other pointer is to as much as its call reads or writes.
        let (name, result) = unsafe {
            match random.below(22) {
                0..=4 => {
                    let access = random.pick(&[O_RDONLY, O_WRONLY, O_RDWR]) | random.pick(&[0, O_CREAT]);
                    let more = random.some_of(&[O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW, O_CLOEXEC]);
                    let flags = access | more | random.pick(&[0, 0, 0, 0, 0, O_DIRECTORY, O_TMPFILE]) | O_NONBLOCK;
                    // The kernels before 6.4 disagree with each other on this pair.
                    let flags = if flags & O_DIRECTORY == 0 { flags } else { flags & !O_CREAT };
                    close(fd);
                    let how = [
                        flags as u64,
                        if flags & O_CREAT != 0 || flags & O_TMPFILE == O_TMPFILE { mode } else { 0 },
                        0,
                    ];
                    let at = if at == fd { AT_FDCWD } else { at };
                    open[slot] = match random.below(4) {
                        0 => syscall(SYS_openat2, at, p, how.as_ptr(), size_of_val(&how)),
                        _ => syscall(SYS_openat, at, p, flags, mode),
                    } as i32;
                    let new = open[slot];
                    let state = if new < 0 {
                        -1
                    } else {
                        fcntl(new, F_GETFL) & !(O_DIRECTORY | O_NOFOLLOW) | fcntl(new, F_GETFD) << 28
                    };
                    (format!("open {flags:o}"), state.into())
                }
                5 => ("write".into(), write(fd, p.cast(), 1) as i64),
                6 | 7 => ("mkdir".into(), syscall(SYS_mkdirat, at, p, mode)),
                8 => ("mknod".into(), syscall(SYS_mknodat, at, p, random.pick(&[S_IFIFO, S_IFREG]) as u64 | mode, 0)),
                9 if !climbs => ("symlink".into(), syscall(SYS_symlinkat, q, at, p)),
                9..=11 => ("unlink".into(), syscall(SYS_unlinkat, at, p, 0)),
                12 => ("rmdir".into(), syscall(SYS_unlinkat, at, p, AT_REMOVEDIR)),
                13 | 14 => {
                    let flags = random.pick(&[0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE]);
                    (format!("rename {flags}"), syscall(SYS_renameat2, at, path.as_ptr(), AT_FDCWD, q, flags))
                }
                15 => {
                    let flags =
                        if p == path.as_ptr() { random.pick(&[0, AT_SYMLINK_FOLLOW]) } else { AT_SYMLINK_FOLLOW };
                    (format!("link {flags}"), syscall(SYS_linkat, at, p, AT_FDCWD, q, flags))
                }
                16 => ("chmod".into(), syscall(SYS_fchmodat, at, p, mode)),
                17 => ("fchmod".into(), syscall(SYS_fchmod, fd, mode)),
                18 => ("utimensat".into(), syscall(SYS_utimensat, at, p, times.as_ptr(), no_follow)),
                19 => ("truncate".into(), syscall(SYS_truncate, p, random.below(9))),
                20 => match random.below(3) {
                    0 => ("chown".into(), syscall(SYS_fchownat, at, p, random.pick(&[1, getuid()]), -1, no_follow)),
                    1 => ("setxattr".into(), syscall(SYS_setxattr, p, c"user.x".as_ptr(), q, 1, random.below(3))),
                    _ => ("removexattr".into(), syscall(SYS_lremovexattr, path.as_ptr(), c"user.x".as_ptr())),
                },
                _ => ("umask".into(), umask(random.pick(&[0o22, 0o77, 0o2, 0])).into()),
            }
        };
        let result = if result < 0 { format!("{}", io::Error::last_os_error()) } else { format!("{result:o}") };
        let path = if p == path.as_ptr() { path } else { c"descriptor".into() };
        writeln!(log, "{name} {} {path:?} {other:?}: {result}", if at == AT_FDCWD { "." } else { "at" }).unwrap();
    }
    top.set_permissions(PermissionsExt::from_mode(0o700))?;
    list(Path::new("."), &mut log)?;
    print!("{log}");
    Ok(())
}

fn list(folder: &Path, log: &mut String) -> io::Result<()> {
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let found = path.symlink_metadata()?;
        let (size, set_time) =
            (found.is_file().then_some(found.len()), Some(found.mtime()).filter(|&time| time < 2_000_000));
        let facts = (found.uid(), found.nlink(), size, set_time, path.read_link().ok());
        writeln!(log, "{path:?} {:o} {facts:?}", found.mode()).unwrap();
        if found.is_dir() {
            list(&path, log)?;
        }
    }
    Ok(())
}

fn start_timer(flags: i32) {
    extern "C" fn nothing(_: i32) {}
    let every = timeval { tv_sec: 0, tv_usec: 500 };
    // SAFETY: the handler does nothing, and zeros are valid for the rest of its description.
    unsafe {
        let action = sigaction { sa_sigaction: nothing as *const () as usize, sa_flags: flags, ..std::mem::zeroed() };
        sigaction(SIGALRM, &action, std::ptr::null_mut());
        syscall(SYS_setitimer, ITIMER_REAL, &itimerval { it_interval: every, it_value: every }, 0);
    }
}

fn make_and_remove() -> io::Result<()> {
    std::fs::create_dir("new").and_then(|()| std::fs::remove_dir("new"))
}

/// Makes and removes a folder under a stream of signals, each of which restarts the call that it interrupts.
/// Prints how many of the calls failed.
pub(crate) fn restarted() -> io::Result<()> {
    start_timer(SA_RESTART);
    let calls = (0..1000).flat_map(|_| [std::fs::create_dir("new"), std::fs::remove_dir("new")]);
    println!("{}", calls.filter(Result::is_err).count());
    Ok(())
}

/// The same with no restarts, until a call has failed and a few more have followed it.
pub(crate) fn interrupted() -> io::Result<()> {
    start_timer(0);
    let error = (0..1_000_000).find_map(|_| make_and_remove().err()).unwrap();
    (0..10).for_each(|_| _ = make_and_remove());
    println!("{}", if error.kind() == io::ErrorKind::Interrupted { "EINTR" } else { "other" });
    Ok(())
}
