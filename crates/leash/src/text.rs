//! File names as text that is safe in JSON, on a terminal and in a shell.

use std::ffi::OsStr;

pub use crate::core::printable::printable;
use crate::core::printable::{escape, is_unsafe};

/// The first few of some names, for a sentence.
pub(crate) fn some_of(names: &[String]) -> String {
    const NAMED: usize = 8;
    match names.split_at_checked(NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A name as one word that a shell reads back as the same bytes.
pub fn shell_word(name: impl AsRef<OsStr>) -> String {
    let name = name.as_ref();
    match name.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+:,@%=".contains(c)) => {
            text.to_owned()
        }
        Some(text) if !text.chars().any(is_unsafe) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", escape(name, &['\\', '\''])),
    }
}

/// Whether a name fits a pattern with at most one `*`.
pub fn fits(pattern: &str, name: &[u8]) -> bool {
    // Nearly every name fails here.
    if pattern.as_bytes().first().is_some_and(|first| *first != b'*' && Some(first) != name.first()) {
        return false;
    }
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start.as_bytes()).is_some_and(|rest| rest.ends_with(end.as_bytes())),
        None => name == pattern.as_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_shell_reads_every_word_back_unchanged() {
        let names: [&[u8]; 7] =
            [b"/a/b.c", b"a b", b"it's $x `y` *", b"\x1b[31m\n'\\n", b"\xff\xfeab", "é日本".as_bytes(), b""];
        for name in names {
            let word = shell_word(OsStr::from_bytes(name));
            assert!(!word.chars().any(is_unsafe), "{word:?}");
            let echoed =
                std::process::Command::new("bash").args(["-c", &format!("printf %s {word}")]).output().unwrap();
            assert_eq!(echoed.stdout, name, "{word}");
        }
    }

    #[test]
    fn only_what_is_unsafe_is_escaped() {
        assert_eq!(printable(OsStr::from_bytes(b"caf\xc3\xa9 \x1b\xff")), r"café \x1b\xff");
        assert_eq!(printable("a\u{202e}b"), r"a\xe2\x80\xaeb");
    }
}
