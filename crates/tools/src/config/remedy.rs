//! Reads a denial's remedy back into the flags that it names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use envelope_types::Denial;
use leash::Host;

use super::{Allowance, Settings};
use crate::Error;

impl Allowance {
    /// The flags that would allow what was refused. None if the denial has no remedy, or one from a newer leash.
    ///
    /// ```
    /// use envelope_types::{Denial, DenialKind};
    /// use tools::Allowance;
    ///
    /// let denial = Denial::new(DenialKind::Open, "/srv/my notes", "").with_remedy("--read '/srv/my notes'");
    /// assert_eq!(Allowance::for_denial(&denial), [Allowance::Read("/srv/my notes".into())]);
    /// ```
    pub fn for_denial(denial: &Denial) -> Vec<Self> {
        denial.remedy.as_deref().and_then(Self::parse).unwrap_or_default()
    }

    /// The flags of a remedy, with or without the `leash-cli allow` ahead of them. Nothing if it holds anything else.
    pub fn parse(remedy: &str) -> Option<Vec<Self>> {
        let remedy = remedy.trim();
        let mut words = words(remedy.strip_prefix("leash-cli allow ").unwrap_or(remedy))?.into_iter();
        let mut flags = Vec::new();
        while let Some(mut flag) = words.next() {
            let value = match flag.iter().position(|&byte| byte == b'=') {
                Some(at) => flag.split_off(at).split_off(1),
                None => words.next()?,
            };
            flags.push(Self::from_words(&flag, &OsString::from_vec(value))?);
        }
        (!flags.is_empty()).then_some(flags)
    }

    /// The flags of a denial's remedy, if they can be granted and still mean what they did.
    #[doc(hidden)]
    pub fn vetted(remedy: &str, host: &Host, workspace: Option<&Path>) -> Result<Vec<Self>, Error> {
        let flags =
            Self::parse(remedy).ok_or_else(|| Error::failed(format!("`{remedy}` has to be given at the start")))?;
        if flags.iter().any(|flag| flag.clone().resolved(host) != *flag) {
            return Err(Error::failed(format!(
                "`{remedy}` has become a link since it was refused; try the command again"
            )));
        }
        Settings::try_flags(host, workspace, &flags).map(|()| flags)
    }

    /// What the owner types to apply a remedy: the whole `leash-cli allow` line, if it can be kept.
    #[doc(hidden)]
    pub fn line_for(remedy: &str) -> String {
        Self::parse(remedy).map_or(remedy.into(), |_| format!("leash-cli allow {remedy}"))
    }
}

impl Settings {
    /// Fails if these flags cannot be granted. Kept, they would stop every later command.
    #[doc(hidden)]
    pub fn try_flags(host: &Host, workspace: Option<&Path>, flags: &[Allowance]) -> Result<(), Error> {
        let mut trial = Self::new(host.clone(), workspace.map(Into::into));
        flags.iter().for_each(|flag| trial.config.allow(flag.clone()));
        trial.grant().map(drop)
    }
}

/// Splits at spaces, and undoes the quoting of [`leash::shell_word`]. Its `$'...'` is more than a POSIX splitter reads.
fn words(text: &str) -> Option<Vec<Vec<u8>>> {
    let (mut words, mut bytes) = (vec![Vec::new()], text.bytes().peekable());
    while let Some(byte) = bytes.next() {
        let word = words.last_mut()?;
        let has_escapes = byte == b'$' && bytes.next_if_eq(&b'\'').is_some();
        match byte {
            b' ' => words.push(Vec::new()),
            b'\\' => word.push(bytes.next()?),
            _ if has_escapes || byte == b'\'' || byte == b'"' => loop {
                match bytes.next()? {
                    end if end == if has_escapes { b'\'' } else { byte } => break,
                    b'\\' if has_escapes => word.push(match bytes.next()? {
                        b'x' => u8::from_str_radix(str::from_utf8(&[bytes.next()?, bytes.next()?]).ok()?, 16).ok()?,
                        escaped => escaped,
                    }),
                    plain => word.push(plain),
                }
            },
            plain => word.push(plain),
        }
    }
    words.retain(|word| !word.is_empty());
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_reads_back_as_it_is_shown() {
        let names: [&[u8]; 5] = [b"/a/b=c", b"/a b", b"/it's \"$x\" \\", b"/\x1b\n'\\n", b"/\xff\xfeab"];
        let paths = names.map(|name| Allowance::Read(OsString::from_vec(name.into()).into()));
        for flag in paths.into_iter().chain([Allowance::Host("-a.test:1".into()), Allowance::Host("[::1]:2".into())]) {
            assert_eq!(Allowance::parse(&format!("leash-cli allow {flag}")), Some(vec![flag]));
        }
        for text in ["", "--unbridled", "--read", "--read 'a", "--read a b", "--backend landlock"] {
            assert_eq!(Allowance::parse(text), None, "{text}");
        }
    }
}
