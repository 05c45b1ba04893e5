//! One command's denials, merged and bounded.

mod tell;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use envelope_types::{Access, Denial, DenialKind, ToolEnvelope};

use self::tell::Explainer;
pub(crate) use self::tell::{Addressee, Wording};
use crate::text::printable;
use crate::{fs, lock};

/// Beyond this many dropped denials, repeats are no longer recognised, and count again.
const MAX_REMEMBERED: usize = 200_000;
const MAX_QUIET_NAMED: usize = 8;

/// Whether a refusal has made no difference.
pub(crate) type Check = Box<dyn FnOnce() -> bool + Send>;

pub(crate) struct Records {
    is_quiet: Box<dyn Fn(&Denial) -> bool + Send + Sync>,
    explainer: Option<Explainer>,
    /// It is told of each denial when that is first listed.
    observer: Box<dyn Fn(&Denial) + Send + Sync>,
    hasher: RandomState,
    state: Mutex<Recorded>,
    /// By target, the refusals that may turn out to have made no difference.
    pending: Mutex<BTreeMap<String, (Denial, Option<Check>)>>,
}

#[derive(Debug, Default)]
struct Recorded {
    listed: Vec<Denial>,
    places: HashMap<u64, usize>,
    dropped: u64,
    dropped_keys: HashSet<u64>,
    quiet: u64,
    quiet_targets: Vec<String>,
    /// How many calls signals have interrupted, and the first program that it happened to.
    interrupted: Option<(u64, String)>,
    changed: HashSet<OsString>,
}

impl std::fmt::Debug for Records {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.state.fmt(f)
    }
}

impl Records {
    pub(crate) fn new(
        is_quiet: impl Fn(&Denial) -> bool + Send + Sync + 'static,
        observer: impl Fn(&Denial) + Send + Sync + 'static,
    ) -> Self {
        Self {
            is_quiet: Box::new(is_quiet),
            explainer: None,
            observer: Box::new(observer),
            hasher: RandomState::new(),
            state: Mutex::default(),
            pending: Mutex::default(),
        }
    }

    pub(crate) fn explaining(self, wording: Option<Wording>) -> Self {
        Self { explainer: wording.map(Explainer::new), ..self }
    }

    /// The process with this id, if refusals are explained.
    pub(crate) fn addressee(&self, id: impl FnOnce() -> i32) -> Option<Arc<Addressee>> {
        self.explainer.as_ref().and_then(|_| Addressee::open(id())).map(Arc::new)
    }

    /// Like [`Self::add`], and tells the refused process.
    pub(crate) fn add_for(&self, refused: Option<&Addressee>, denial: Denial) {
        if let Some((explainer, refused)) = self.explainer.as_ref().zip(refused)
            && !self.is_quiet(&denial)
        {
            explainer.tell(refused, self.key(&denial), &denial);
        }
        self.add(denial);
    }

    /// Records a refusal. Call it before the program can learn of the refusal, so that its end cannot come first.
    pub(crate) fn add(&self, denial: Denial) {
        if (self.is_quiet)(&denial) {
            return self.add_quiet(denial.target);
        }
        let key = self.key(&denial);
        let state = &mut *lock(&self.state);
        if let Some(known) = state.places.get(&key).and_then(|&at| state.listed.get_mut(at)) {
            known.count += 1;
        } else if state.listed.len() < ToolEnvelope::MAX_DENIALS {
            state.places.insert(key, state.listed.len());
            (self.observer)(&denial);
            state.listed.push(denial);
        } else if !state.dropped_keys.contains(&key) {
            state.dropped += 1;
            state.dropped_keys.extend((state.dropped_keys.len() < MAX_REMEMBERED).then_some(key));
        }
    }

    fn key(&self, denial: &Denial) -> u64 {
        self.hasher.hash_one(denial.identity())
    }

    /// Records a refusal anew, now that more is known about it.
    pub(crate) fn replace(&self, old: &Denial, new: Denial) {
        let mut state = lock(&self.state);
        if let Some(&at) = state.places.get(&self.key(old)) {
            state.listed[at].count -= 1;
            state.listed.retain(|denial| denial.count > 0);
            state.places = state.listed.iter().enumerate().map(|(at, denial)| (self.key(denial), at)).collect();
        }
        drop(state);
        self.add(new);
    }

    pub(crate) fn is_quiet(&self, denial: &Denial) -> bool {
        (self.is_quiet)(denial)
    }

    /// Records a refusal when the command has ended, unless it has made no difference. One with no check is a removal,
    /// which a later write of the same file takes back.
    pub(crate) fn add_unless(&self, denial: Denial, is_moot: Option<Check>) {
        let earlier = lock(&self.pending).insert(denial.target.clone(), (denial, is_moot));
        if let Some((denial, Some(is_moot))) = earlier
            && !is_moot()
        {
            self.add(denial);
        }
    }

    pub(crate) fn settle(&self) {
        for (denial, is_moot) in std::mem::take(&mut *lock(&self.pending)).into_values() {
            if !is_moot.is_some_and(|is_moot| is_moot()) {
                self.add(denial);
            }
        }
    }

    pub(crate) fn add_quiet(&self, target: String) {
        let mut state = lock(&self.state);
        state.quiet += 1;
        if state.quiet_targets.len() <= MAX_QUIET_NAMED && !state.quiet_targets.contains(&target) {
            state.quiet_targets.push(target);
        }
    }

    /// Takes note of a host's path that the command has created, written, moved or removed.
    pub(crate) fn note_change(&self, path: &Path) {
        let mut state = lock(&self.state);
        if !state.changed.contains(path.as_os_str()) && state.changed.len() < MAX_REMEMBERED {
            state.changed.insert(path.into());
        }
    }

    /// The paths that the command has changed, and whether those are all.
    pub(crate) fn changed_paths(&self) -> (Vec<PathBuf>, bool) {
        let changed = &lock(&self.state).changed;
        let mut paths = Vec::from_iter(changed.iter().map(PathBuf::from));
        // In the order of paths, which are slow to compare name by name.
        paths.sort_by_cached_key(|path| {
            Vec::from_iter(crate::fs::bytes(path).iter().map(|&it| if it == b'/' { 0 } else { it }))
        });
        (paths, changed.len() < MAX_REMEMBERED)
    }

    pub(crate) fn add_interrupted(&self, program: &str, count: u64) {
        lock(&self.state).interrupted.get_or_insert_with(|| (0, program.to_owned())).0 += count;
    }

    pub(crate) fn fill(&self, envelope: ToolEnvelope) -> ToolEnvelope {
        let state = lock(&self.state);
        let mut envelope = envelope.with_denials(state.listed.clone());
        (envelope.denials_dropped, envelope.denials_quiet) = (state.dropped, state.quiet);
        envelope.disclosure.notes.extend(state.interrupted.iter().map(|(count, program)| {
            format!(
                "Signals interrupted {count} of the calls that leash observes, probably in {program}. \
                 Unless its handler has SA_RESTART, those failed with EINTR."
            )
        }));
        envelope
    }

    /// For a command that failed, since a quiet refusal may be the cause.
    pub(crate) fn quiet_note(&self) -> Option<String> {
        let state = lock(&self.state);
        let (named, more) = state.quiet_targets.split_at(state.quiet_targets.len().min(MAX_QUIET_NAMED));
        let more = if more.is_empty() { "" } else { " and more" };
        (!named.is_empty())
            .then(|| format!("Also refused, though programs usually do without: {}{more}.", named.join(", ")))
    }
}

/// Why something is refused, and the narrowest flag that would allow it.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) reason: String,
    pub(crate) remedy: Option<String>,
}

impl Refusal {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), remedy: None }
    }

    pub(crate) fn of(self, kind: DenialKind, path: &[u8]) -> Denial {
        let mut denial = Denial::new(kind, printable(fs::from_bytes(path)), self.reason);
        denial.remedy = self.remedy;
        denial
    }

    pub(crate) fn of_write(self, path: &[u8]) -> Denial {
        self.of(DenialKind::Open, path).with_access(Access::Write)
    }
}
