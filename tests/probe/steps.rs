//! Makes one change to files for each line of its input, and answers each with a line that has the errno.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

fn exchange(a: &str, b: &str) -> io::Result<()> {
    let (a, b, here) = (CString::new(a)?, CString::new(b)?, libc::AT_FDCWD);
    // SAFETY: both strings end with a NUL, and outlive the call.
    let failed =
        unsafe { libc::syscall(libc::SYS_renameat2, here, a.as_ptr(), here, b.as_ptr(), libc::RENAME_EXCHANGE) };
    if failed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// In the order of the names, so that two trees fail alike.
fn remove_all(path: &str) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.is_dir() {
        return fs::remove_file(path);
    }
    let mut inside = Vec::from_iter(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
    inside.sort();
    inside.iter().try_for_each(|path| remove_all(path.to_str().unwrap())).and_then(|()| fs::remove_dir(path))
}

fn step(words: &[&str]) -> io::Result<()> {
    let content = |text: &str, times: &str| text.repeat(times.parse().unwrap());
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(500_000_000);
    match *words {
        ["write", path, text, times] => fs::write(path, content(text, times)),
        ["append", path, text, times] => {
            File::options().append(true).open(path)?.write_all(content(text, times).as_bytes())
        }
        // As `cp -p` does, from a file with the one time that all such files have.
        ["backdate", path, text, times] => {
            let mut file = File::create(path)?;
            file.write_all(content(text, times).as_bytes()).and_then(|()| file.set_modified(long_ago))
        }
        ["touch", path] => File::open(path)?.set_modified(long_ago),
        ["chmod", path, mode] => {
            fs::set_permissions(path, PermissionsExt::from_mode(u32::from_str_radix(mode, 8).unwrap()))
        }
        ["mkdir", path] => fs::create_dir(path),
        ["remove", path] => remove_all(path),
        ["move", from, to] => fs::rename(from, to),
        ["swap", a, b] => exchange(a, b),
        ["link", from, to] => fs::hard_link(from, to),
        ["symlink", target, path] => symlink(target, path),
        _ => panic!("no such step: {words:?}"),
    }
}

pub(crate) fn run() -> io::Result<()> {
    io::stdin().lock().lines().try_for_each(|line| {
        let errno = step(&Vec::from_iter(line?.split(' '))).err().and_then(|error| error.raw_os_error());
        writeln!(io::stdout(), "{}", errno.unwrap_or(0))
    })
}
