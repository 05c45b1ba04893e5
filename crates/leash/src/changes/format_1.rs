//! Reads a journal in format 1 as entries of today's.

use std::io::BufRead;

use serde::Deserialize;

use super::class::Class;
use super::content::{SMALL, shorten};
use super::format::{self, Entry};
use super::state::{Found, Name, Source, Stamp, State, nanos};

#[derive(Clone, Copy, Default, Deserialize)]
struct OldStamp {
    inode: (u64, u64),
    size: u64,
    mtime: (i64, u32),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldState {
    mode: u32,
    owner: (u32, u32),
    stamp: OldStamp,
    target: Option<Name>,
    digest: Option<[u8; 16]>,
    links: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldEntry {
    path: Name,
    class: Class,
    before: OldState,
    after: Option<OldState>,
    is_same: bool,
    is_shared: bool,
    origin: Option<OldStamp>,
}

fn stamp(OldStamp { inode: (_, inode), size, mtime }: OldStamp) -> Stamp {
    Stamp { file: (inode, 0), size, mtime: nanos(mtime.0, mtime.1), ctime: 0 }
}

fn state(old: OldState, is_index: bool, origin: Option<OldStamp>) -> Found {
    let OldStamp { inode: (device, inode), size, mtime: (seconds, rest) } = old.stamp;
    let digest = old.digest.map(|digest| shorten(&digest));
    let state = State {
        mode: old.mode,
        owner: old.owner,
        stamp: stamp(old.stamp),
        links: old.links.max(1),
        target: old.target,
        hash: digest.filter(|_| !is_index && size <= SMALL),
        listing: digest.filter(|_| is_index).map(Box::new),
        origin: origin.map(stamp).map(Box::new),
        source: Some(Source::Named(format!("{device:x}.{inode:x}.{size:x}.{seconds:x}.{rest:x}").into_bytes().into())),
        ..State::default()
    };
    (old.mode != 0).then(|| state.into())
}

/// That format orders changes by their ends, so each entry gets that `time`.
pub(super) fn entries(journal: impl BufRead, time: u64) -> Option<Vec<Entry>> {
    let entry = |OldEntry { path, class, before, after, is_same, is_shared, origin }| {
        let (is_index, ended) = (class.is_index(&path), after.as_ref().map(|_| time));
        let (before, after) = (state(before, is_index, None), after.and_then(|after| state(after, is_index, origin)));
        Entry { path, class, before, after, began: time, touched: time, ended, is_same, is_shared, ..Entry::default() }
    };
    Some(format::entries(journal)?.into_iter().map(entry).collect())
}
