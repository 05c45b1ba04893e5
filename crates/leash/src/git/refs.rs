//! Git's references, in files or in reftable: what they are, how they have changed, and the writes that set them.

use std::collections::{BTreeMap, BTreeSet};

use super::reftable::{self, Stack};
use crate::fs::{self, below};

/// The largest file of references that is read.
pub(crate) const LARGEST: u64 = 256 << 20;

/// By name, the old value and the new. A value is an object's name in hex, or `ref: ` and another reference's.
pub(crate) type Changed = BTreeMap<String, [Option<String>; 2]>;
/// Gives what a file holds, at some time.
pub(crate) type Files<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<u8>>;

pub(crate) fn read_file(path: &[u8]) -> Option<Vec<u8>> {
    fs::read_direct(fs::from_bytes(path), LARGEST).ok()
}

/// Whether a path is part of where this git folder keeps its references.
pub(crate) fn is_stored_in(folder: &[u8], path: &[u8]) -> bool {
    let is_in =
        |rest: &[u8]| ["/refs", "/reftable", "/packed-refs"].iter().any(|part| below(part.as_bytes(), rest).is_some());
    below(folder, path).is_some_and(is_in) && !path.ends_with(b".lock")
}

/// A command wrote these files, and a name or a value may become a file's.
fn is_name(name: &str) -> bool {
    let is_plain =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(|c: char| c.is_control() || c == ' ');
    name == "HEAD" || name.starts_with("refs/") && name.split('/').all(is_plain)
}

fn is_value(value: &str) -> bool {
    value
        .strip_prefix("ref: ")
        .map_or_else(|| [40, 64].contains(&value.len()) && value.bytes().all(|it| it.is_ascii_hexdigit()), is_name)
}

pub(crate) struct Refs<'a> {
    folder: &'a [u8],
    files: Files<'a>,
    /// Those in `packed-refs`, or in the tables.
    shared: BTreeMap<String, String>,
    stack: Option<Stack>,
}

impl<'a> Refs<'a> {
    /// Nothing if a table is missing or damaged.
    pub(crate) fn read(folder: &'a [u8], files: Files<'a>) -> Option<Self> {
        let mut refs = Self { folder, files, shared: BTreeMap::new(), stack: None };
        if let Some(list) = refs.file("reftable/tables.list") {
            let (stack, all) =
                reftable::read(String::from_utf8(list).ok()?, |name| refs.file(&format!("reftable/{name}")))?;
            (refs.stack, refs.shared) = (Some(stack), all);
        } else {
            let packed = refs.file("packed-refs").unwrap_or_default();
            let lines =
                packed.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok()?.split_once(' '));
            refs.shared = lines.map(|(value, name)| (name.into(), value.into())).collect();
        }
        refs.shared.retain(|name, value| is_name(name) && is_value(value));
        Some(refs)
    }

    fn path(&self, name: &str) -> Vec<u8> {
        [self.folder, b"/", name.as_bytes()].concat()
    }

    fn file(&self, name: &str) -> Option<Vec<u8>> {
        (self.files)(&self.path(name))
    }

    pub(crate) fn is_in_tables(&self) -> bool {
        self.stack.is_some()
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let loose = (!self.is_in_tables())
            .then(|| Some(str::from_utf8(&self.file(name)?).ok()?.trim_end().to_owned()))
            .flatten();
        loose.filter(|value| is_value(value)).or_else(|| self.shared.get(name).cloned())
    }

    /// The files to write or remove so that these references have these values, and all others stay. They are in order.
    pub(crate) fn edits(&self, settings: &[(&str, Option<&str>)]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        if let Some(stack) = &self.stack {
            let files = (!settings.is_empty()).then(|| stack.append(settings)).into_iter().flatten();
            return files.map(|(name, text)| (self.path(&format!("reftable/{name}")), Some(text))).collect();
        }
        let mut edits = Vec::from_iter(
            settings.iter().map(|(name, value)| (self.path(name), value.map(|it| format!("{it}\n").into()))),
        );
        let removed = BTreeSet::from_iter(
            settings
                .iter()
                .filter(|(name, value)| value.is_none() && self.shared.contains_key(*name))
                .map(|it| it.0.as_bytes()),
        );
        if let Some(packed) = self.file("packed-refs").filter(|_| !removed.is_empty()) {
            // A line with `^` belongs to the tag above it.
            let mut is_kept = true;
            let kept = packed.split_inclusive(|&byte| byte == b'\n').filter(|line| {
                if !line.starts_with(b"^") {
                    is_kept = line
                        .trim_ascii_end()
                        .splitn(2, |&byte| byte == b' ')
                        .nth(1)
                        .is_none_or(|name| !removed.contains(name));
                }
                is_kept
            });
            edits.push((self.path("packed-refs"), Some(kept.flatten().copied().collect())));
        }
        edits
    }
}

/// `touched` are the files that differ between the two times.
pub(crate) fn changed<'p>(
    folder: &[u8],
    touched: impl Iterator<Item = &'p [u8]>,
    before: Files,
    after: Files,
) -> Option<Changed> {
    let [old, new] = [Refs::read(folder, before)?, Refs::read(folder, after)?];
    let loose =
        touched.filter_map(|path| str::from_utf8(path.get(folder.len() + 1..)?).ok()).filter(|name| is_name(name));
    let shared =
        old.shared.keys().chain(new.shared.keys()).filter(|name| old.shared.get(*name) != new.shared.get(*name));
    let mut names = BTreeSet::from_iter(shared.cloned());
    names.extend(loose.map(String::from));
    Some(
        names
            .into_iter()
            .map(|name| ([old.get(&name), new.get(&name)], name))
            .filter(|([old, new], _)| old != new)
            .map(|(values, name)| (name, values))
            .collect(),
    )
}

/// The sum of several changes, the oldest first.
pub(crate) fn net(changes: impl Iterator<Item = Changed>) -> Changed {
    let mut sum = Changed::new();
    changes.flatten().for_each(|(name, [old, new])| sum.entry(name).or_insert([old, None])[1] = new);
    sum.retain(|_, [old, new]| old != new);
    sum
}
