//! Globs over absolute paths, matched a component at a time, so that a folder can be asked what may match below it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::core::fold;
use crate::core::rules::{Glob, Match};
use crate::fs::{self, below};

/// The positions in a pattern are the bits of a `u64`.
const MAX_PARTS: usize = 62;

#[derive(Clone, Debug)]
enum Part {
    /// `**`: any number of folders.
    Descend,
    Exact(Vec<u8>),
    /// One `*` and nothing else special: the commonest form, which needs no compiled matcher.
    Around(Vec<u8>, Vec<u8>),
    Glob(GlobMatcher),
}

/// A literal folder, and a glob below it. Whatever lies under a match matches too.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    base: PathBuf,
    parts: Vec<Part>,
    /// The same in lower case. Some file systems ignore case, and one may be mounted anywhere below the base.
    folded: Vec<Part>,
    /// The names in the base that never match. Each may hold one `*`.
    spared: Vec<String>,
}

fn is_special(byte: &u8) -> bool {
    b"*?[{".contains(byte)
}

pub(crate) fn has_wildcard(text: &OsStr) -> bool {
    text.as_bytes().iter().any(is_special)
}

impl Pattern {
    /// `glob` is relative to `folder`, whose own name is never read as a glob. An error says what is wrong with it.
    pub(crate) fn new(folder: &Path, glob: &Path) -> Result<Self, String> {
        let mut components = glob.components().map(|component| component.as_os_str()).peekable();
        let mut base = folder.to_owned();
        while let Some(name) = components.next_if(|name| !has_wildcard(name)) {
            base.push(name);
        }
        let names: Vec<_> = components.collect();
        let mut parts = names.iter().map(|name| Part::new(name)).collect::<Result<Vec<_>, _>>()?;
        while matches!(parts.last(), Some(Part::Descend)) {
            parts.pop();
        }
        if parts.len() > MAX_PARTS {
            return Err(format!("it has more than {MAX_PARTS} components"));
        }
        let fold = |(part, name): (&Part, &&OsStr)| {
            let lower = Some(fold::letters(name.as_bytes())).filter(|lower| **lower != *name.as_bytes());
            lower.and_then(|lower| Part::new(OsStr::from_bytes(&lower)).ok()).unwrap_or_else(|| part.clone())
        };
        let folded = parts.iter().zip(&names).map(fold).collect();
        Ok(Self { base: fs::lexical(&base), folded, parts, spared: vec![] })
    }

    /// Matches every name in a folder but these.
    pub(crate) fn all_but(folder: &Path, spared: Vec<String>) -> Self {
        let any = vec![Part::Around(vec![], vec![])];
        Self { base: fs::lexical(folder), parts: any.clone(), folded: any, spared }
    }

    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.parts.is_empty()
    }

    pub(crate) fn with_base(&self, base: PathBuf) -> Self {
        Self { base, ..self.clone() }
    }

    /// `**` may stand for no folder at all.
    fn skip_descents(&self, mut positions: u64) -> u64 {
        for (at, part) in self.parts.iter().enumerate() {
            if matches!(part, Part::Descend) && positions & (1 << at) != 0 {
                positions |= 1 << (at + 1);
            }
        }
        positions
    }
}

impl Glob for Pattern {
    fn glob(&self) -> String {
        let text = |part: &Part| match part {
            Part::Descend => "**".into(),
            Part::Exact(name) => String::from_utf8_lossy(name).into_owned(),
            Part::Around(start, end) => String::from_utf8_lossy(&[&start[..], b"*", end].concat()).into_owned(),
            Part::Glob(matcher) => matcher.glob().glob().to_owned(),
        };
        self.parts.iter().map(text).collect::<Vec<_>>().join("/")
    }

    fn floats(&self) -> bool {
        matches!(self.parts.first(), Some(Part::Descend))
    }

    fn compare(&self, path: &[u8]) -> Match {
        let Some(rest) = below(fs::bytes(&self.base), path) else {
            return if below(path, fs::bytes(&self.base)).is_some() { Match::Below } else { Match::Never };
        };
        let names = || rest.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        if self.spared.iter().any(|spared| names().next().is_some_and(|name| crate::text::fits(spared, name))) {
            return Match::Never;
        }
        let end = 1 << self.parts.len();
        let mut positions = self.skip_descents(1);
        for name in names() {
            if positions & end != 0 || positions == 0 {
                break;
            }
            let mut next = 0;
            for (at, part) in self.parts.iter().enumerate().filter(|(at, _)| positions & (1 << at) != 0) {
                next |= match part {
                    Part::Descend => 1 << at,
                    part => u64::from(part.matches(name) || self.folded[at].matches(&fold::name(name))) << (at + 1),
                };
            }
            positions = self.skip_descents(next);
        }
        match positions {
            0 => Match::Never,
            _ if positions & end != 0 => Match::Yes,
            _ => Match::Below,
        }
    }
}

impl Part {
    fn new(name: &OsStr) -> Result<Self, String> {
        let bytes = name.as_bytes();
        let specials: Vec<usize> =
            (0..bytes.len()).filter(|&at| is_special(&bytes[at]) || bytes[at] == b'\\').collect();
        Ok(match specials[..] {
            _ if bytes == b"**" => Self::Descend,
            _ if bytes == b".." => return Err("`..` cannot follow a wildcard".into()),
            [] => Self::Exact(bytes.to_vec()),
            [at] if bytes[at] == b'*' => Self::Around(bytes[..at].to_vec(), bytes[at + 1..].to_vec()),
            _ => {
                let text = name.to_str().ok_or("a glob must be UTF-8")?;
                let glob = GlobBuilder::new(text).empty_alternates(true).build();
                let glob = glob.map_err(|error| format!("{}; brackets and braces cannot span a `/`", error.kind()))?;
                Self::Glob(glob.compile_matcher())
            }
        })
    }

    fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Descend => true,
            Self::Exact(exact) => name == exact,
            Self::Around(start, end) => name.strip_prefix(&start[..]).is_some_and(|rest| rest.ends_with(end)),
            Self::Glob(glob) => glob.is_match(fs::from_bytes(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Match::{Below, Never, Yes};
    use super::*;

    #[test]
    fn a_path_matches_may_hold_a_match_or_never_does() {
        for (glob, path, expected) in [
            ("secrets/**", "/w[1]/secrets", Yes),
            ("secrets/**", "/w[1]/secrets/a/b", Yes),
            ("secrets/**", "/w[1]/secrets2", Never),
            ("secrets/*.key", "/w[1]/secrets", Below),
            ("secrets/*.key", "/", Below),
            ("secrets/*.key", "/w[1]/secrets/a.key/inside", Yes),
            ("secrets/*.key", "/w[1]/secrets/deep/a.key", Never),
            ("**/*.{pem,key}", "/w[1]/a.pem", Yes),
            ("**/*.{pem,key}", "/w[1]/a/b/.key", Yes),
            ("**/*.{pem,key}", "/w[1]/a/b", Below),
            ("a/**/b/c?", "/w[1]/a/b/x/b/c1", Yes),
            ("**/*.{pem,Key}", "/w[1]/a/B.KEY", Yes),
            ("ab*ba", "/w[1]/aba", Never),
            ("/etc/*", "/etc/x", Yes),
        ] {
            let pattern = Pattern::new(Path::new("/w[1]"), Path::new(glob)).unwrap();
            assert_eq!(pattern.compare(path.as_bytes()), expected, "{glob} on {path}");
        }
    }

    #[test]
    fn a_broken_glob_is_an_error() {
        for glob in ["[a", "{a/b,c}", "*/../x"] {
            assert!(Pattern::new(Path::new("/"), Path::new(glob)).is_err(), "{glob}");
        }
    }
}
