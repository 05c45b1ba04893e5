//! Keeps the stored changes within their size and age. What cannot be made again goes last.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::format::{JOURNAL, Kind, SHELVES};
use super::history::History;
use super::store::{Record, Store, micros};
use crate::fs;
use crate::grant::Retention;

const TALLY: &str = "tally";
/// All workspaces together get this many times the default size, or the size of this one if that is more.
const WORKSPACES: u64 = 4;
const AGE_CHECK: Duration = Duration::from_secs(3600);
/// The tier after the shelves': the content of changes that have been undone, and objects that no change has.
const SPARE: usize = SHELVES.len();

/// Saves most commands from listing the changes. It may count too much, and then a listing corrects it.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    bytes: BTreeMap<String, u64>,
    /// When the ages were last looked at.
    checked: u64,
}

/// What is pruned in one go. A change whose journal has gone keeps its summary, so that nobody takes it for nothing.
struct Piece {
    key: String,
    /// The first is the one that the rest is useless without.
    paths: Vec<PathBuf>,
    bytes: u64,
    /// The lowest is kept longest.
    tier: usize,
    time: u64,
    /// It is of a change that still runs, or of a workspace's latest.
    is_exempt: bool,
}

impl Piece {
    fn remove(&mut self) {
        self.paths.iter().for_each(|path| _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)));
        self.bytes = 0;
    }
}

fn measure(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    let inside = if found.is_dir() { fs::entries(path).unwrap_or_default() } else { vec![] };
    found.blocks() * 512 + inside.iter().map(|entry| measure(&entry.path())).sum::<u64>()
}

fn pieces_of(record: &Record, stands: bool, is_exempt: bool) -> Vec<Piece> {
    let Record { key, folder, about, time, .. } = record;
    let piece = |names: &[&str], bytes, tier| {
        let paths = Vec::from_iter(names.iter().map(|name| folder.join(name)));
        let bytes = if about.ended.is_some() { bytes } else { measure(&paths[0]) };
        paths[0].exists().then(|| Piece { key: key.clone(), paths, bytes, tier, time: *time, is_exempt })
    };
    let is_build = about.ended.is_some() && !about.has_work;
    let journal = piece(&[&[JOURNAL][..], &SHELVES].concat(), about.bytes, if is_build { SPARE - 1 } else { 0 });
    let shelves = (0..SHELVES.len())
        .filter_map(|at| piece(&SHELVES[at..=at], about.shelves[at], if stands { at } else { SPARE }));
    journal.into_iter().chain(shelves).collect()
}

/// Keeps what fits, from the lowest tier and the newest. So one large piece pushes out no small ones.
fn shrink(mut pieces: Vec<&mut Piece>, limit: u64) {
    pieces.retain(|piece| !piece.is_exempt);
    if pieces.iter().map(|piece| piece.bytes).sum::<u64>() > limit {
        pieces.sort_by_key(|piece| (piece.tier, Reverse(piece.time)));
        // A margin, so that the next few commands need not do this again.
        let mut room = limit - limit / 10;
        for piece in pieces {
            match room.checked_sub(piece.bytes).filter(|_| piece.paths[0].exists()) {
                Some(left) => room = left,
                None => piece.remove(),
            }
        }
    }
}

impl Store {
    /// Counts a change that has ended, and prunes if that is due. What fails now, a later command does.
    pub(super) fn account(&self, added: u64) {
        let Ok(mut file) = self.lock(TALLY) else { return };
        let mut text = Vec::new();
        let mut tally: Tally =
            file.read_to_end(&mut text).ok().and_then(|_| serde_json::from_slice(&text).ok()).unwrap_or_default();
        let Retention { max_size, keep_for } = self.retention;
        let (now, overall) = (micros(SystemTime::now()), max_size.max(WORKSPACES * Retention::default().max_size));
        let own = *tally.bytes.entry(self.key.clone()).and_modify(|bytes| *bytes += added).or_insert(added);
        let is_due = own > max_size
            || tally.bytes.values().sum::<u64>() > overall
            || u128::from(now.abs_diff(tally.checked)) > keep_for.min(AGE_CHECK).as_micros();
        let own_age = |key: &str| (key == self.key).then_some(keep_for);
        if is_due && let Ok(mut pieces) = self.expire(true, 0, own_age) {
            shrink(pieces.iter_mut().filter(|piece| piece.key == self.key).collect(), max_size);
            shrink(pieces.iter_mut().collect(), overall);
            self.sweep(true, &pieces);
            tally = Tally { checked: now, ..Tally::default() };
            pieces.into_iter().for_each(|piece| *tally.bytes.entry(piece.key).or_default() += piece.bytes);
        }
        let new = serde_json::to_vec(&tally).unwrap_or_default();
        if file.write_all_at(&new, 0).is_ok() && new.len() < text.len() {
            _ = file.set_len(new.len() as u64);
        }
    }

    /// Removes what is no newer than `before`, or has expired, and gives the rest. `keep_for` overrules a change's own.
    fn expire(&self, of_all: bool, before: u64, keep_for: impl Fn(&str) -> Option<Duration>) -> io::Result<Vec<Piece>> {
        let is_old = |key: &str, time: u64, seconds: u64| {
            let own = if seconds == 0 { Retention::default().keep_for } else { Duration::from_secs(seconds) };
            time <= before
                || u128::from(micros(SystemTime::now()).saturating_sub(time)) > keep_for(key).unwrap_or(own).as_micros()
        };
        let (mut unused, mut records) = (self.unused_objects(of_all), self.records(of_all)?);
        unused.extract_if(.., |piece| is_old(&piece.key, piece.time, 0)).for_each(|mut piece| piece.remove());
        let has_ended =
            |it: &mut Record| !it.is_running && is_old(&it.key, it.about.ended.unwrap_or(it.time), it.about.keep_for);
        records.extract_if(.., has_ended).try_for_each(|record| std::fs::remove_dir_all(record.folder))?;
        Ok(self.pieces(records).into_iter().chain(unused).collect())
    }

    fn pieces(&self, records: Vec<Record>) -> Vec<Piece> {
        let history = History::of(records);
        let own = || history.records.iter().filter(|record| record.key == self.key && !record.is_running);
        let is_work =
            |record: &&Record| record.about.kind == Kind::Command && record.about.has_work && history.stands(record);
        let latest = [own().max_by_key(|record| record.time), own().filter(is_work).max_by_key(|record| record.time)];
        let is_exempt =
            |record: &Record| record.is_running || latest.iter().flatten().any(|it| it.folder == record.folder);
        history.records.iter().flat_map(|record| pieces_of(record, history.stands(record), is_exempt(record))).collect()
    }

    /// The copies that no change has. One of a database that was only read saves copying it the next time.
    fn unused_objects(&self, of_all: bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for folder in fs::entries(&self.folder).unwrap_or_default() {
            let name = folder.file_name();
            let Some(key) = name.to_str().and_then(|name| name.strip_prefix("objects.")) else { continue };
            for object in
                fs::entries(&folder.path()).unwrap_or_default().into_iter().filter(|_| of_all || key == self.key)
            {
                let Some(found) = object.metadata().ok().filter(|found| found.nlink() == 1) else { continue };
                let (bytes, time) = (found.blocks() * 512, found.ctime() as u64 * 1_000_000);
                pieces.push(Piece {
                    key: key.into(),
                    paths: vec![object.path()],
                    bytes,
                    tier: SPARE,
                    time,
                    is_exempt: false,
                });
            }
        }
        pieces
    }

    /// Removes the objects whose last change has just been pruned.
    fn sweep(&self, of_all: bool, kept: &[Piece]) {
        let kept: HashSet<_> = kept.iter().map(|piece| &piece.paths[0]).collect();
        self.unused_objects(of_all).iter_mut().filter(|piece| !kept.contains(&piece.paths[0])).for_each(Piece::remove);
    }

    fn measure(&self, of_all: bool) -> io::Result<(usize, u64)> {
        let records = self.records(of_all)?;
        let count = records.iter().filter(|record| !record.is_pruned()).count();
        Ok((count, self.pieces(records).into_iter().chain(self.unused_objects(of_all)).map(|piece| piece.bytes).sum()))
    }

    /// How many changes this workspace has, and the bytes that they take.
    pub(super) fn usage(&self) -> io::Result<(usize, u64)> {
        self.measure(false)
    }

    /// Removes the changes that ended up to `before`, or have expired. Gives the bytes freed.
    pub(super) fn prune(&self, of_all: bool, before: SystemTime) -> io::Result<u64> {
        let (_, taken) = self.measure(of_all)?;
        let left = self.expire(of_all, micros(before), |_| None)?;
        self.sweep(of_all, &left);
        Ok(taken.saturating_sub(left.iter().map(|piece| piece.bytes).sum()))
    }
}
