//! The `[exec]` allow and deny lists.
//!
//! They judge a program by its name and place. A program that may read another can always copy or interpret it, so
//! no kernel rule would make them stronger than `interceptor`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Terms;
use crate::{Error, paths};

#[derive(Clone, Debug)]
struct Entry {
    /// A bare name, or nothing where a path was given.
    name: Option<String>,
    /// The real files that the entry stands for: the path given, or the name in each folder of `PATH`.
    places: Vec<PathBuf>,
    /// The folders of `PATH` that have the name.
    folders: Vec<PathBuf>,
}

impl Entry {
    fn new(terms: &Terms, typed: &str) -> Result<Self, Error> {
        let is_pattern = typed.contains(['*', '?']) || (!typed.contains('/') && typed.contains([' ', '\t', ',']));
        if is_pattern {
            return Err(Error::Argument(format!(
                "{typed:?} cannot be on an [exec] list: an entry is one program's name or path, with no arguments or wildcards"
            )));
        }
        if typed.contains('/') || typed.is_empty() {
            let (folder, rest) = terms.anchor(Path::new(typed))?;
            return Ok(Self { name: None, places: vec![paths::resolve(&folder.join(rest))], folders: vec![] });
        }
        let found = |folder: PathBuf| Some((paths::existing(&folder.join(typed)).ok()?, folder));
        let (places, folders) = terms.host.search_path().filter_map(found).unzip();
        Ok(Self { name: Some(typed.to_owned()), places, folders })
    }

    fn is_named(&self, path: &Path) -> bool {
        self.name.as_deref().is_some_and(|name| path.file_name() == Some(OsStr::new(name)))
    }

    fn holds(&self, real: &Path) -> bool {
        self.places.iter().any(|place| real.starts_with(place))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ExecRules {
    allow: Vec<Vec<Entry>>,
    deny: Vec<Entry>,
}

impl ExecRules {
    pub(super) fn narrowed(&self, terms: &Terms, allow: Option<&[String]>, deny: &[String]) -> Result<Self, Error> {
        let entries =
            |list: &[String]| list.iter().map(|typed| Entry::new(terms, typed)).collect::<Result<Vec<_>, _>>();
        let mut rules = self.clone();
        rules.allow.extend(allow.map(entries).transpose()?);
        rules.deny.extend(entries(deny)?);
        Ok(rules)
    }

    pub(crate) fn is_restricted(&self) -> bool {
        !self.allow.is_empty() || !self.deny.is_empty()
    }

    /// Whether the deny list refuses the file `real`, asked for as `called`.
    pub(crate) fn denies(&self, called: &Path, real: &Path) -> bool {
        // One file may serve many names (busybox, rustup), so a denied name does not take its siblings with it.
        let is_sibling = |entry: &Entry| {
            called.file_name() != real.file_name() && entry.folders.iter().any(|folder| called.parent() == Some(folder))
        };
        self.deny
            .iter()
            .any(|entry| entry.is_named(called) || entry.is_named(real) || (entry.holds(real) && !is_sibling(entry)))
    }

    /// Whether every allow list has it. A name counts only for a file that the sandbox could not have written.
    pub(crate) fn allows(&self, real: &Path, writable: bool) -> bool {
        self.allow.iter().all(|list| list.iter().any(|entry| entry.holds(real) || (!writable && entry.is_named(real))))
    }
}
