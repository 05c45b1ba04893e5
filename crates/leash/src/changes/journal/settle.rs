//! Noting the state in which the command has left each path, and closing the book.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::fs::OFlags;

use super::book::JournalState;
use crate::changes::class::Class;
use crate::changes::format::Entry;
use crate::changes::state::{State, digest, open_stamped};
use crate::changes::store::micros;
use crate::changes::summary::Summary;
use crate::{fs, lock};

/// A digest tells a later `touch` or an identical save from an edit. So that a build does not pay for that, only the
/// first so many entries get one, up to this size.
const DIGESTS: (usize, u64) = (512, 1 << 20);
const IGNORED_DIGESTS: (usize, u64) = (64, 64 << 10);

/// Settles the entries whose files nobody has open for writing, and says whether any are left.
pub(super) fn closed(book: &Mutex<JournalState>) -> bool {
    let mut numbers = std::mem::take(&mut lock(book).unsettled);
    numbers.sort_unstable();
    numbers.dedup();
    for number in numbers {
        let (path, touches) = match &*lock(book) {
            book if book.is_finished || book.entries[number].after.is_some() => continue,
            book => (book.entries[number].path.0.clone(), book.touches[number]),
        };
        let now = State::of(&path).ok();
        let file = now.as_ref().filter(|now| now.is_file()).map(|now| {
            fs::open_direct(fs::from_bytes(&path), OFlags::RDONLY | OFlags::NONBLOCK)
                .map(File::from)
                .map(|file| (file, now.stamp))
        });
        // The lock keeps the command from opening the file while it is asked about.
        let mut book = lock(book);
        let is_closed = match &file {
            _ if book.is_finished || book.touches[number] != touches => false,
            Some(Ok((file, stamp))) => {
                (book.originals.has_writer)(file.as_fd()) == Some(false)
                    && rustix::fs::fstat(file).is_ok_and(|stat| State::from(stat).stamp == *stamp)
            }
            Some(Err(_)) => false,
            None => true,
        };
        match now.filter(|_| is_closed) {
            Some(now) => book.settle(number, now),
            None => book.unsettled.push(number),
        }
    }
    let mut book = lock(book);
    _ = book.flush();
    !book.is_finished && !book.unsettled.is_empty()
}

impl JournalState {
    fn settle(&mut self, number: usize, mut now: State) {
        let class = self.class_now(number, &now);
        let entry = &mut self.entries[number];
        let (path, before) = (&entry.path.0, &mut entry.before);
        let mut has_content = !now.is_file();
        if now.is_file() {
            let is_index = class.is_index(path);
            let (most, largest) = if class == Class::Ignored { IGNORED_DIGESTS } else { DIGESTS };
            let has_stamp = before.is_file() && before.stamp == now.stamp;
            // A program can set a file's modification time back, and not its change time.
            has_content = has_stamp
                && (self.originals.is_in_place(now.stamp) || (class == Class::Ignored && before.ctime == now.ctime));
            let is_in_doubt = before.is_file()
                && !has_content
                && (has_stamp || is_index || (class != Class::Ignored && before.stamp.size == now.stamp.size));
            if is_in_doubt || is_index || (number < most && now.stamp.size <= largest) {
                now.digest = open_stamped(path, now.stamp).ok().and_then(|file| digest(&file, is_index));
            }
            if has_content {
                before.digest = now.digest;
            } else if is_in_doubt {
                before.digest = before.digest.or_else(|| self.originals.digest(before.stamp, self.blobs.as_ref()));
                has_content =
                    before.digest.zip(now.digest).map_or(has_stamp && before.ctime == now.ctime, |(a, b)| a == b);
            }
            if now.links > 1 {
                self.aliases.entry(now.stamp.inode).or_default().push(number);
            }
        }
        // An index that git has only refreshed is no change on its own, but comes back with the rest.
        let is_refreshed = class.is_index(path) && before.stamp != now.stamp && now.is_file();
        entry.is_same = has_content && !is_refreshed && before.has_shape_of(&now) && before.owner == now.owner;
        (entry.class, entry.after) = (class, Some(now));
        self.write_down(number);
    }

    /// Classes the added paths again, if the command has changed what git ignores.
    fn class_added(&mut self) {
        if self.has_new_patterns {
            self.classes.forget();
            for number in 0..self.entries.len() {
                let Some(after) = self.entries[number].after.clone() else { continue };
                let class = self.class_now(number, &after);
                if std::mem::replace(&mut self.entries[number].class, class) != class {
                    self.write_down(number);
                }
            }
        }
    }

    /// The changes so far. A file that may still be written counts as it is now.
    pub(super) fn summary(&mut self) -> Summary {
        self.class_added();
        let mut summary = Summary::new(self.workspace.as_ref());
        for entry in self.entries.iter().filter(|entry| !entry.is_same && !entry.is_refresh()) {
            let looked = entry.after.is_none().then(|| State::of(&entry.path.0).ok()).flatten();
            let before = &entry.before;
            if looked
                .as_ref()
                .is_some_and(|now| now.has_shape_of(before) && (!now.is_file() || now.stamp == before.stamp))
            {
                continue;
            }
            let after = entry.after.as_ref().or(looked.as_ref());
            summary.add(entry, after);
            let is_written =
                after.is_some_and(|after| after.stamp.inode == before.stamp.inode && after.stamp != before.stamp);
            if is_written && entry.class == Class::Source && self.originals.has_other_names(before.stamp) {
                summary.note_other_names(&entry.path.0);
            }
            if let Some(loss) = self.originals.loss(before.stamp).filter(|_| self.blobs.is_some() && before.is_file()) {
                summary.note_loss(entry, loss);
            }
        }
        summary.conclude(self.about.unseen, self.blobs.as_ref().map(|blobs| &*blobs.id), self.fault.as_ref());
        summary
    }

    /// Without `is_whole` no summary is stored.
    pub(super) fn finish(&mut self, is_whole: bool) -> Summary {
        self.is_finished = true;
        for number in 0..self.entries.len() {
            if self.entries[number].after.is_none()
                && let Ok(now) = State::of(&self.entries[number].path.0)
            {
                self.settle(number, now);
            }
        }
        let mut summary = self.summary();
        let (Some(mut blobs), Some(store)) = (self.blobs.take(), &self.store) else { return summary };
        if !is_whole {
            _ = blobs.flush();
            return summary;
        } else if !summary.has_changes && !self.is_undo() {
            blobs.discard();
            return summary;
        }
        let changed = || self.entries.iter().filter(|entry| !entry.is_same);
        let has_new_content = |entry: &&Entry| {
            entry
                .after
                .as_ref()
                .is_none_or(|after| after.stamp != entry.before.stamp || after.digest != entry.before.digest)
        };
        let needed: HashSet<_> = changed().filter(has_new_content).map(|entry| entry.before.stamp).collect();
        self.originals.release(|stamp| needed.contains(stamp), &mut blobs);
        for (entry, after) in changed().filter_map(|entry| Some((entry, entry.after.as_ref()?))) {
            if after.is_file() && after.stamp != entry.before.stamp && needed.contains(&after.stamp) {
                self.originals.keep_moved(after.stamp, &entry.path.0, &mut blobs);
            }
        }
        self.about.has_work = self.about.unseen > 0 || changed().any(|entry| entry.class != Class::Ignored);
        (self.about.ended, self.about.changes) = (Some(micros(SystemTime::now())), summary.changes.clone());
        match blobs.close(&mut self.about) {
            Ok(bytes) => store.account(bytes),
            Err(error) => summary.note_fault(&error),
        }
        summary
    }
}
