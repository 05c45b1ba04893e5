//! Following one command's changes as they are made.

mod aliases;
mod book;
mod keep;
mod prepare;
mod settle;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use envelope_types::ToolEnvelope;
use tokio::sync::Notify;

use self::book::Book;
pub(crate) use self::book::{Spot, Step, Unkept};
use super::class::Classes;
use super::format::{About, Kind};
use super::state::{Name, State};
use super::store::Store;
use crate::core::mediator::{Caller, TMP};
use crate::core::rules::{Effect, Rule};
use crate::grant::Private;
use crate::guard::Snapshot;
use crate::{fs, lock};

/// How soon after a change the file is looked at, and how often again for as long as it is open for writing.
const FIRST_LOOK: Duration = Duration::from_millis(25);
const NEXT_LOOK: Duration = Duration::from_millis(75);

pub(crate) struct Journal {
    book: Mutex<Book>,
    touched: Notify,
    /// Folders that are followed too, from the first change that begins once the flag is set.
    scratch: (Vec<Name>, Arc<AtomicBool>),
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}

impl Journal {
    /// Follows the writable trees, except scratch, caches and devices. With no store it lists changes and keeps nothing.
    pub(crate) fn for_command(
        snapshot: &Snapshot,
        writable: &[PathBuf],
        unrecorded: &[PathBuf],
        run: Option<String>,
        store: Option<Store>,
    ) -> Self {
        let spec = &snapshot.spec;
        let name = |path: &Path| Name::from(fs::bytes(path));
        let mut left_out = vec![&*spec.private.scratch, &spec.private.cache, "/dev".as_ref(), "/proc".as_ref()];
        left_out.extend(unrecorded.iter().map(|folder| folder.as_path()));
        let is_work = |root: &Path| Some(root) == spec.workspace.as_deref() || !left_out.contains(&root);
        // A wider rule makes `/dev/shm` writable, and a folder there is work only if the owner has named it.
        let is_named = |rule: &&Rule| rule.effect == Effect::Write && rule.path.starts_with("/dev/shm");
        let in_memory = spec.allow.iter().filter(is_named).map(|rule| &rule.path);
        let roots = writable.iter().chain(&spec.workspace).chain(in_memory);
        let roots = roots.filter(|root| is_work(root) && *root != "/dev/shm");
        let (roots, workspace) = (roots.map(|root| name(root)).collect(), spec.workspace.as_deref().map(name));
        let about = About { kind: Kind::Command, roots, workspace, run, ..About::default() };
        let classes = Classes::new(&spec.host, spec.workspace.as_deref(), snapshot.repository.as_ref());
        Self::of(Book::new(about, left_out.into_iter().map(name).collect(), classes, store))
    }

    /// For an undo, which takes no step that it cannot note and keep.
    pub(super) fn for_undo(about: About, classes: Classes, store: Store) -> io::Result<Self> {
        let mut book = Book::new(about, vec![], classes, Some(store));
        book.open_store();
        book.flush().inspect_err(|_| {
            if let Some((blobs, store)) = book.blobs.take().zip(book.store.as_ref()) {
                store.forget(&blobs.id);
                blobs.discard();
            }
        })?;
        Ok(Self::of(book))
    }

    fn of(book: Book) -> Self {
        Self { book: Mutex::new(book), touched: Notify::new(), scratch: Default::default() }
    }

    /// Once `is_wanted` is set, also follows the scratch folder, a fresh attempt's cache, and the names that commands
    /// take in a `/tmp` that is the host's.
    pub(crate) fn with_scratch(mut self, private: &Private, shares_tmp: bool, is_wanted: Arc<AtomicBool>) -> Self {
        let cache = private.home.as_ref().map(|_| &*private.cache);
        let folders = [Some(&*private.scratch), cache, shares_tmp.then_some(TMP.as_ref())];
        self.scratch = (folders.into_iter().flatten().map(|folder| fs::bytes(folder).into()).collect(), is_wanted);
        self.add_scratch(&mut lock(&self.book));
        self
    }

    fn add_scratch(&self, book: &mut Book) {
        let (folders, is_wanted) = &self.scratch;
        folders.iter().filter(|_| is_wanted.load(SeqCst)).for_each(|folder| book.follow(folder));
    }

    /// Notes what `perform` is about to change and keeps what it would destroy, and then calls it.
    pub(crate) fn record<T, E: From<Unkept>>(
        &self,
        step: Step,
        by: Option<&Caller>,
        perform: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let book = &mut *lock(&self.book);
        if book.summary.is_some() {
            return perform();
        }
        let (clock, prepared) = (book.clock, prepare::before(book, &step));
        let result = prepared.map_err(E::from).and_then(|()| perform());
        prepare::after(book, &step, result.is_ok());
        if let Some(caller) =
            by.filter(|caller| book.clock != clock && result.is_ok() && book.named.insert(caller.call.thread))
        {
            book.about.programs.insert(caller.program().into());
        }
        if !book.unsettled.is_empty() {
            self.touched.notify_one();
        }
        result
    }

    /// The supervisor is about to make a file of its own at this path.
    pub(crate) fn expect_temporary(&self, path: &[u8]) {
        _ = self.record(Step::Create(Spot::of(path, None)), None, || Ok::<_, Unkept>(()));
    }

    /// A thread is about to run another program.
    pub(crate) fn note_exec(&self, thread: i32) {
        lock(&self.book).named.remove(&thread);
    }

    /// Notes that an undo has given a path this file's content.
    pub(super) fn restored(&self, path: &[u8], origin: &State) {
        let book = &mut *lock(&self.book);
        if let Some(&number) = book.numbers.get(path) {
            settle::settle(book, number, false, Some(origin));
        }
    }

    /// Once there is one.
    pub(super) fn id(&self) -> Option<String> {
        lock(&self.book).blobs.as_ref().map(|blobs| blobs.id.clone())
    }

    /// Notes each file's state soon after the command has closed it. Otherwise an edit that the owner makes later in a
    /// long run would be taken for the command's. It never returns.
    pub(crate) async fn follow(self: Arc<Self>) {
        let mut has_open_files = false;
        loop {
            if has_open_files {
                _ = tokio::time::timeout(NEXT_LOOK, self.touched.notified()).await;
            } else {
                self.touched.notified().await;
            }
            tokio::time::sleep(FIRST_LOOK).await;
            let journal = self.clone();
            has_open_files = tokio::task::spawn_blocking(move || settle::closed(&journal.book)).await.unwrap_or(false);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.book).entries.is_empty()
    }

    /// Call it once nothing can write any more. Only the first call does anything.
    pub(crate) fn finish(&self) {
        settle::finish(&mut lock(&self.book), true);
    }

    /// Ends an undo that failed. It then counts as one that was cut short.
    pub(super) fn abandon(&self) {
        settle::finish(&mut lock(&self.book), false);
    }

    /// Ends the change so far, adds it to the envelope, and begins the next. Files that are still open go on in that.
    pub(crate) fn close_change(&self, envelope: &mut ToolEnvelope) {
        let book = &mut *lock(&self.book);
        self.add_scratch(book);
        if book.summary.is_none() && !book.entries.is_empty() {
            let numbers = std::mem::take(&mut book.unsettled);
            let open = Vec::from_iter(numbers.into_iter().filter(|&number| !settle::settle(book, number, true, None)));
            let open = Vec::from_iter(open.into_iter().map(|number| book.path_of(number)));
            settle::finish(book, true);
            fill(envelope, book.summary.take().unwrap_or_default());
            *book = book.next();
            for (path, now) in open.iter().filter_map(|path| Some((path, State::at(path).ok()??))) {
                _ = prepare::before(book, &Step::Write(Spot::of(path, Some(&now))));
            }
            self.touched.notify_one();
        }
    }

    /// Adds the changes: all of them, or those so far.
    pub(crate) fn fill(&self, envelope: &mut ToolEnvelope) {
        let book = &mut *lock(&self.book);
        fill(envelope, book.summary.clone().unwrap_or_else(|| settle::so_far(book).0));
    }
}

fn fill(envelope: &mut ToolEnvelope, summary: ToolEnvelope) {
    (envelope.changes, envelope.change_id) = (summary.changes, summary.change_id);
    (envelope.changes_dropped, envelope.changes_unlisted) = (summary.changes_dropped, summary.changes_unlisted);
    (envelope.changes_ignored, envelope.changes_refs) = (summary.changes_ignored, summary.changes_refs);
    envelope.disclosure.notes.extend(summary.disclosure.notes);
}
