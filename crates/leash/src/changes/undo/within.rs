//! An agent's undo does only what a command under its grant could.

use super::host_tmp::HostTmp;
use super::plan::{Plan, Target};
use crate::changes::contents::Contents;
use crate::changes::state::{Name, State};
use crate::core::rules::{Need, Role, Verdict};
use crate::guard::{Snapshot, secrets};
use crate::{fs, git};

pub(super) fn refused(plan: &Plan, snapshot: &Snapshot, contents: &Contents, tmp: &HostTmp) -> Vec<Name> {
    let is_allowed = |path: &Name, Target { now, want, arrives, .. }: &Target| {
        let [old, new] = [now, want].map(|state| state.as_deref().map(State::kind));
        let is_link = new.is_some_and(|kind| kind.is_symlink());
        let (stays, has_guards) = (old == new && !is_link, |folder: &[u8]| snapshot.rules.guards_below(folder, false));
        let moves_guards = arrives
            .as_ref()
            .is_some_and(|from| has_guards(from) || has_guards(path) || secrets::move_matters(snapshot, from, path));
        match snapshot.rules.decide(path, if stays { Need::Metadata } else { Need::Entry }) {
            Verdict::Guarded(rule) if rule.role == Role::Editable && stays => {
                let old = want.as_ref().and_then(|want| contents.read(want, git::MAX_CONFIG));
                let texts = fs::read_direct(fs::from_bytes(path), git::MAX_CONFIG).ok().zip(old);
                texts.is_some_and(|(now, old)| git::harmless_change(&now, &old, &|_, _| false).as_deref() == Some(&old))
            }
            verdict => {
                let is_secret = || !matches!(secrets::secret_at(snapshot, fs::from_bytes(path)), Ok(None));
                (verdict.is_allowed() || matches!(verdict, Verdict::Closed) && tmp.has(path))
                    && !moves_guards
                    && !(is_link && snapshot.rules.guards_below(path, true))
                    && !is_secret()
            }
        }
    };
    let refused = plan
        .targets
        .iter()
        .filter(|target| ![&target.real, &target.goal].into_iter().flatten().all(|path| is_allowed(path, target)));
    refused.map(Target::path).collect()
}
