//! Keeps the stored changes within their size and age.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::blob_store::{IGNORED, KEPT, room};
use super::format::Kind;
use super::store::{Record, Store, micros};
use crate::fs;
use crate::grant::Retention;

const TALLY: &str = "tally";
/// All workspaces together get this many times the default size, or the size of this one if that is more.
const WORKSPACES: u64 = 4;
const AGE_CHECK: Duration = Duration::from_secs(3600);

/// Saves most commands from listing the changes. It may count too much, and then a listing corrects it.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    bytes: BTreeMap<String, u64>,
    /// When the ages were last looked at.
    checked: u64,
}

/// A change, and the room that it takes.
struct Sized {
    record: Record,
    bytes: u64,
    ignored: u64,
}

fn measure(folder: &Path) -> u64 {
    let entries = fs::entries(folder).unwrap_or_default();
    entries.iter().filter_map(|entry| entry.metadata().ok()).map(|metadata| room(metadata.len())).sum()
}

impl Sized {
    fn of(record: Record) -> Self {
        let (folder, about) = (&record.folder, &record.about);
        let (bytes, ignored) = match about.ended {
            Some(_) if folder.join(IGNORED).exists() => (about.bytes, about.ignored_bytes),
            Some(_) => (about.bytes, 0),
            None => (room(1) + measure(folder) + measure(&folder.join(KEPT)), measure(&folder.join(IGNORED))),
        };
        Self { record, bytes, ignored }
    }

    /// Gives the bytes freed.
    fn remove(&mut self) -> io::Result<u64> {
        std::fs::remove_dir_all(&self.record.folder)?;
        Ok(std::mem::take(&mut self.bytes) + std::mem::take(&mut self.ignored))
    }

    /// Whether it is nothing but ignored files, as a build is.
    fn is_build(&self) -> bool {
        let about = &self.record.about;
        about.kind == Kind::Command && about.ended.is_some() && !about.has_work
    }
}

/// Removes the oldest first, and all that is ignored before anything that is not. The newest change stays whole, and
/// what it holds of ignored files pushes nothing else out.
fn shrink(mut changes: Vec<&mut Sized>, limit: u64) {
    let mut total: u64 = changes.iter().map(|change| change.bytes + change.ignored).sum();
    let Some(newest) = changes.pop().filter(|_| total > limit) else { return };
    // A margin, so that the next few commands need not do this again.
    let goal = limit - limit / 10;
    changes.retain(|change| !change.record.is_running);
    for change in &mut changes {
        if total > goal && change.is_build() {
            total -= change.remove().unwrap_or(0);
        } else if total > goal && std::fs::remove_dir_all(change.record.folder.join(IGNORED)).is_ok() {
            total -= std::mem::take(&mut change.ignored);
        }
    }
    total -= newest.ignored + if newest.is_build() { newest.bytes } else { 0 };
    let goal = if total > limit { goal } else { limit };
    for change in changes {
        if total > goal {
            total -= change.remove().unwrap_or(0);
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
        if is_due && let Ok(mut changes) = self.sized() {
            for change in changes.iter_mut().filter(|change| self.has_expired(&change.record)) {
                _ = change.remove();
            }
            shrink(
                changes.iter_mut().filter(|change| change.bytes > 0 && change.record.key == self.key).collect(),
                max_size,
            );
            shrink(changes.iter_mut().filter(|change| change.bytes > 0).collect(), overall);
            tally = Tally { checked: now, ..Tally::default() };
            // A running change is counted when it ends.
            for change in changes.into_iter().filter(|change| change.bytes > 0 && !change.record.is_running) {
                *tally.bytes.entry(change.record.key).or_default() += change.bytes + change.ignored;
            }
        }
        let new = serde_json::to_vec(&tally).unwrap_or_default();
        if file.write_all_at(&new, 0).is_ok() && new.len() < text.len() {
            _ = file.set_len(new.len() as u64);
        }
    }

    fn has_expired(&self, record: &Record) -> bool {
        let keep_for = match record.about.keep_for {
            _ if record.key == self.key => self.retention.keep_for,
            0 => Retention::default().keep_for,
            seconds => Duration::from_secs(seconds),
        };
        !record.is_running && u128::from(micros(SystemTime::now()).saturating_sub(record.time)) > keep_for.as_micros()
    }

    fn sized(&self) -> io::Result<Vec<Sized>> {
        Ok(self.records(true)?.into_iter().map(Sized::of).collect())
    }

    /// How many changes this workspace has, and the bytes that they take.
    pub(super) fn usage(&self) -> io::Result<(usize, u64)> {
        let changes: Vec<_> = self.records(false)?.into_iter().map(Sized::of).collect();
        Ok((changes.len(), changes.iter().map(|change| change.bytes + change.ignored).sum()))
    }

    /// Removes each workspace's changes that ended up to `before`, or have expired. Gives the bytes freed.
    pub(super) fn prune(&self, before: SystemTime) -> io::Result<u64> {
        let is_old =
            |record: &Record| !record.is_running && (record.time <= micros(before) || self.has_expired(record));
        self.sized()?.iter_mut().filter(|change| is_old(&change.record)).map(Sized::remove).sum()
    }
}
