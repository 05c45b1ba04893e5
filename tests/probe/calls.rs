//! One raw system call.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

/// An argument is a number, `<PATH` for a descriptor open for reading, `[N,N]` for words in memory, or else a string.
pub(crate) fn make(number: &str, arguments: &[&str]) -> io::Result<()> {
    let mut words = [0_i64; 6];
    for (word, argument) in words.iter_mut().zip(arguments) {
        *word = if let Ok(number) = argument.parse() {
            number
        } else if let Some(path) = argument.strip_prefix('<') {
            File::open(path)?.into_raw_fd().into()
        } else if let Some(list) = argument.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            list.split(',').map(|word| word.parse().unwrap()).collect::<Vec<u64>>().leak().as_ptr() as i64
        } else {
            CString::new(*argument)?.into_raw() as i64
        };
    }
    let [a, b, c, d, e, f] = words;
    // SAFETY: the pointers are to memory that is never freed, and each test passes what its call expects.
    checked(unsafe { libc::syscall(number.parse().unwrap(), a, b, c, d, e, f) }).map(drop)
}

/// What a call has just returned, or its error.
pub(crate) fn checked(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|&result| result >= 0).ok_or_else(io::Error::last_os_error)
}
