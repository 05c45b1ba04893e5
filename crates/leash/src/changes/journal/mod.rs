//! Following one command's changes as they are made.

mod book;
mod originals;
mod settle;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use envelope_types::ToolEnvelope;
use tokio::sync::Notify;

use self::book::JournalState;
pub(crate) use self::book::{Spot, Step};
use self::originals::HasWriter;
use super::class::Classes;
use super::format::{About, Kind};
use super::state::{Name, Stamp};
use super::store::Store;
use super::summary::Summary;
use crate::guard::Snapshot;
use crate::{fs, lock};

/// How soon after a change the file is looked at, and how often again for as long as it is open for writing.
const FIRST_LOOK: Duration = Duration::from_millis(25);
const NEXT_LOOK: Duration = Duration::from_millis(75);

pub(crate) struct Journal {
    book: Mutex<JournalState>,
    touched: Notify,
    summary: OnceLock<Summary>,
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Journal").field("summary", &self.summary).finish_non_exhaustive()
    }
}

impl Journal {
    /// Follows the writable trees, except scratch, caches and devices. With no store it lists changes and keeps nothing.
    pub(crate) fn for_command(
        snapshot: &Snapshot,
        writable: &[std::path::PathBuf],
        unrecorded: &[std::path::PathBuf],
        store: Option<Store>,
        has_writer: HasWriter,
    ) -> Self {
        let spec = &snapshot.spec;
        let name = |path: &Path| Name(fs::bytes(path).to_vec());
        let mut left_out = vec![&*spec.private.scratch, &spec.private.cache, "/dev".as_ref(), "/proc".as_ref()];
        left_out.extend(unrecorded.iter().map(|folder| folder.as_path()));
        let is_work = |root: &Path| Some(root) == spec.workspace.as_deref() || !left_out.contains(&root);
        let roots = writable.iter().chain(&spec.workspace).filter(|root| is_work(root) && *root != "/dev/shm");
        let about = About { kind: Kind::Command, roots: roots.map(|root| name(root)).collect(), ..About::default() };
        let classes = Classes::new(&spec.host, spec.workspace.as_deref(), snapshot.repository.as_ref());
        let mut book = JournalState::new(
            about,
            left_out.into_iter().map(name).collect(),
            spec.workspace.as_deref().map(name),
            classes,
            store,
        );
        book.originals.has_writer = has_writer;
        Self::of(book)
    }

    /// For an undo. It has no limit on its size, and a step that cannot be noted or kept is not taken.
    pub(super) fn for_undo(about: About, workspace: Option<&Path>, classes: Classes, store: Store) -> io::Result<Self> {
        let workspace = workspace.map(|path| Name(fs::bytes(path).to_vec()));
        let mut book = JournalState::new(about, vec![], workspace, classes, Some(store));
        book.flush_always()?;
        Ok(Self::of(book))
    }

    fn of(book: JournalState) -> Self {
        Self { book: Mutex::new(book), touched: Notify::new(), summary: OnceLock::new() }
    }

    /// Notes what `perform` is about to change and keeps what it would destroy, and then calls it.
    pub(crate) fn record<T, E: From<io::Error>>(
        &self,
        step: Step,
        perform: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut book = lock(&self.book);
        let prepared = book.prepare(&step);
        let result = if book.is_undo() { prepared.map_err(E::from).and_then(|()| perform()) } else { perform() };
        if result.is_err() {
            book.retract(&step);
        }
        if !book.unsettled.is_empty() {
            self.touched.notify_one();
        }
        result
    }

    /// Notes that an undo has given a path this content.
    pub(super) fn restored(&self, path: &[u8], origin: Stamp) {
        lock(&self.book).set_origin(path, origin);
    }

    /// The id and the folder, once there is one.
    pub(super) fn place(&self) -> Option<(String, std::path::PathBuf)> {
        lock(&self.book).blobs.as_ref().map(|blobs| (blobs.id.clone(), blobs.folder.clone()))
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
        lock(&self.book).is_empty()
    }

    /// Call it once nothing can write any more. Only the first call does anything.
    pub(crate) fn finish(&self) {
        self.summary.get_or_init(|| lock(&self.book).finish(true));
    }

    /// Ends an undo that failed. It then counts as one that was cut short.
    pub(super) fn abandon(&self) {
        lock(&self.book).finish(false);
    }

    /// Adds the changes: all of them, or those so far.
    pub(crate) fn fill(&self, envelope: &mut ToolEnvelope) {
        let so_far = || {
            let mut book = lock(&self.book);
            if book.is_finished { None } else { Some(book.summary()) }
        };
        self.summary.get().cloned().or_else(so_far).unwrap_or_else(|| self.summary.wait().clone()).fill(envelope);
    }
}
