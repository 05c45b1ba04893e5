//! Reads git's configuration syntax. Whatever git might read differently is an error here.

use std::io;
use std::iter::Peekable;
use std::path::Path;

use crate::fs;

pub(crate) const MAX_SIZE: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// In lower case, like `key`.
    pub(crate) section: String,
    pub(crate) subsection: Option<Vec<u8>>,
    pub(crate) key: String,
    /// Nothing for a key with no `=`, which git reads as true.
    pub(crate) value: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) entries: Vec<Entry>,
}

impl Config {
    /// The entries of a file, as far as they can be read.
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        Ok(Self::parse_start(&fs::found(fs::read_direct(path, MAX_SIZE))?.unwrap_or_default()).0)
    }

    /// The entries of a text, if all of it is valid.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut config = Self::default();
        config.append(text).map(|()| config)
    }

    /// The entries ahead of a text's first error, and whether it has none.
    pub(crate) fn parse_start(text: &[u8]) -> (Self, bool) {
        let mut config = Self::default();
        let is_whole = config.append(text).is_some();
        (config, is_whole)
    }

    /// The length of an object's name. Git ignores extensions where no format version is given.
    pub(crate) fn hash_size(&self) -> usize {
        let has_extensions = self.get("core.repositoryformatversion").is_some_and(|version| !version.starts_with(b"-"));
        if has_extensions && self.get("extensions.objectformat") == Some(b"sha256") { 32 } else { 20 }
    }

    /// Every value of a lower-case `section.key`.
    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let is_it = move |entry: &&Entry| {
            entry.subsection.is_none() && name.split_once('.') == Some((&entry.section, &entry.key))
        };
        self.entries.iter().filter(is_it).map(|entry| entry.value.as_deref().unwrap_or(b"true"))
    }

    pub(crate) fn get<'a>(&'a self, name: &'a str) -> Option<&'a [u8]> {
        self.all(name).last()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        let is = |value: &[u8]| ["true", "yes", "on", "1"].iter().any(|yes| value.eq_ignore_ascii_case(yes.as_bytes()));
        self.get(name).is_some_and(is)
    }

    /// The files that this one may include, whatever their conditions.
    pub(crate) fn includes(&self) -> impl Iterator<Item = &[u8]> {
        let includes = self
            .entries
            .iter()
            .filter(|entry| entry.key == "path" && ["include", "includeif"].contains(&&*entry.section));
        includes.filter_map(|entry| entry.value.as_deref())
    }

    fn append(&mut self, text: &[u8]) -> Option<()> {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let is_line_end = |at: usize| text[at] == b'\r' && text.get(at + 1) == Some(&b'\n');
        let text: Vec<u8> = (0..text.len()).filter(|&at| !is_line_end(at)).map(|at| text[at]).collect();
        if text.iter().any(|byte| b"\0\r".contains(byte)) {
            return None;
        }
        let mut input = text.into_iter().peekable();
        let mut header = None;
        while let Some(&next) = input.peek() {
            match next {
                b' ' | b'\t' | b'\n' => _ = input.next(),
                b'#' | b';' => skip_line(&mut input),
                b'[' => header = Some(read_header(&mut input)?),
                _ if next.is_ascii_alphabetic() => {
                    let (section, subsection) = header.clone()?;
                    let key = read_name(&mut input, b"-");
                    skip_blanks(&mut input);
                    let value = match input.next() {
                        None | Some(b'\n') => None,
                        Some(b'=') => Some(read_value(&mut input)?),
                        Some(_) => return None,
                    };
                    self.entries.push(Entry { section, subsection, key, value });
                }
                _ => return None,
            }
        }
        Some(())
    }
}

type Input = Peekable<std::vec::IntoIter<u8>>;

fn skip_line(input: &mut Input) {
    input.find(|&byte| byte == b'\n');
}

fn skip_blanks(input: &mut Input) {
    while input.next_if(|byte| b" \t".contains(byte)).is_some() {}
}

fn read_name(input: &mut Input, also: &[u8]) -> String {
    let name = std::iter::from_fn(|| input.next_if(|byte| byte.is_ascii_alphanumeric() || also.contains(byte)));
    name.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// The old `[section.subsection]` stays one section name, which matches nothing that leash looks for or lets change.
fn read_header(input: &mut Input) -> Option<(String, Option<Vec<u8>>)> {
    input.next();
    let section = Some(read_name(input, b"-.")).filter(|name| !name.is_empty())?;
    if input.next_if_eq(&b']').is_some() {
        return Some((section, None));
    }
    input.next_if(|byte| b" \t".contains(byte))?;
    skip_blanks(input);
    input.next_if_eq(&b'"')?;
    let mut subsection = Vec::new();
    loop {
        match input.next_if(|&byte| byte != b'\n')? {
            b'"' => return input.next_if_eq(&b']').map(|_| (section, Some(subsection))),
            b'\\' => subsection.push(input.next_if(|&byte| byte != b'\n')?),
            byte => subsection.push(byte),
        }
    }
}

fn read_value(input: &mut Input) -> Option<Vec<u8>> {
    let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
    loop {
        match input.next().unwrap_or(b'\n') {
            b'\n' if quoted => return None,
            b'\n' => break,
            b'#' | b';' if !quoted => break skip_line(input),
            // Older versions of git read a tab here as a space. Stopping at it would lose the entries that follow.
            blank @ (b' ' | b'\t') if !quoted => {
                value.extend((!value.is_empty()).then_some(blank));
                continue;
            }
            b'"' => quoted = !quoted,
            b'\\' => match input.next()? {
                b'\n' => {}
                b'n' => value.push(b'\n'),
                b't' => value.push(b'\t'),
                b'b' => value.push(8),
                byte @ (b'\\' | b'"') => value.push(byte),
                _ => return None,
            },
            byte => value.push(byte),
        }
        kept = value.len();
    }
    value.truncate(kept);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_git_lists_it(config: &Config) -> Vec<u8> {
        let mut listing = Vec::new();
        for entry in &config.entries {
            let parts = [Some(entry.section.as_bytes()), entry.subsection.as_deref(), Some(entry.key.as_bytes())];
            listing.extend(parts.into_iter().flatten().collect::<Vec<_>>().join(&b'.'));
            listing.extend(entry.value.iter().flat_map(|value| [b"\n", &value[..]].concat()));
            listing.push(0);
        }
        listing
    }

    #[test]
    fn a_tab_inside_a_value_is_kept_and_ends_nothing() {
        let config = Config::parse(b"[alias]\nx = a\tb\n[core]\nhooksPath = h\n").unwrap();
        assert_eq!([config.get("alias.x"), config.get("core.hookspath")], [Some(&b"a\tb"[..]), Some(b"h")]);
    }

    #[test]
    fn what_is_accepted_reads_as_git_reads_it() {
        let pieces = [
            "[core]",
            "[Branch \"a.B\"]",
            "[x \"q\\\"]\"]",
            "\n",
            "\n",
            "\n",
            "\r\n",
            "Key",
            "k-2",
            " = ",
            "=",
            "v",
            "\"",
            "\\\n",
            "\\n",
            "\\\\",
            "#",
            ";",
            " ",
            "[",
            "]",
            "k = v\n",
            "k = v\n",
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut seed, mut compared) = (7_u64, 0);
        while compared < 150 {
            let mut text = String::from("[s]\n");
            for _ in 0..10 {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                text += pieces[(seed >> 33) as usize % pieces.len()];
            }
            let Some(config) = Config::parse(text.as_bytes()) else { continue };
            std::fs::write(file.path(), &text).unwrap();
            let git = std::process::Command::new("git")
                .args(["config", "-lzf"])
                .arg(file.path())
                .current_dir("/")
                .output()
                .unwrap();
            assert!(git.status.success(), "git refuses {text:?}");
            assert_eq!(
                String::from_utf8_lossy(&as_git_lists_it(&config)),
                String::from_utf8_lossy(&git.stdout),
                "{text:?}"
            );
            compared += 1;
        }
    }
}
