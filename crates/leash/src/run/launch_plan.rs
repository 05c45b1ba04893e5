//! What confines one command: its rules as they stand, and the mounts, Landlock rules and filter that follow from them.

use std::sync::Arc;

use envelope_types::{Strength, ToolEnvelope};

use super::streams::Streams;
use super::{Confinement, Shared};
use crate::core::plan::Plan;
use crate::core::rules::{Effect, Origin, Rule, Rules};
use crate::core::view::{Folders, View};
use crate::error::Error;
use crate::explain::strength;
use crate::grant::{GrantSpec, Limits};
use crate::guard::Snapshot;
use crate::permissions::Grant;

pub(super) struct LaunchPlan<'a> {
    pub(super) confinement: &'a Confinement,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) plan: Plan,
}

/// What of a command's is to have the same name for other commands.
#[derive(Clone, Copy, Default)]
pub(super) struct Sharing {
    pub(super) processes: bool,
    pub(super) terminals: bool,
}

pub(super) fn folders(snapshot: &Snapshot) -> Folders {
    let GrantSpec { workspace, private, .. } = &*snapshot.spec;
    Folders { workspace: workspace.clone(), scratch: private.scratch.clone(), provided: private.provided.clone() }
}

impl<'a> LaunchPlan<'a> {
    /// Nothing for an unbridled sandbox.
    pub(super) fn new(
        sandbox: &'a Shared,
        grant: &Grant,
        streams: Option<&Streams>,
        Sharing { processes, terminals }: Sharing,
    ) -> Result<Option<Self>, Error> {
        let Some(confinement) = &sandbox.confinement else { return Ok(None) };
        let (mut snapshot, features) = (grant.snapshot()?, confinement.features.clone());
        let features = if processes && features.observes() { features.sharing_processes() } else { features };
        let (folders, rules) = (folders(&snapshot), Arc::make_mut(&mut snapshot.rules));
        hide_shared_memory(rules, confinement);
        let view = View::new(rules, &folders, &features, terminals || streams.is_some_and(Streams::has_terminal));
        streams.into_iter().flat_map(Streams::rules).for_each(|(_, rule)| rules.add(rule));

        let (spec, net) = (snapshot.spec.clone(), snapshot.spec.net.clone());
        let plan = Plan {
            features,
            rules: snapshot.rules.clone(),
            view,
            folders,
            unix_sockets: Box::new(move || spec.net.unix_paths().filter_map(|path| spec.trusted(path)).collect()),
            allows_address: Box::new(move |address| net.allows_address(address)),
            proxy: None,
        };
        Ok(Some(Self { confinement, snapshot: snapshot.into(), plan }))
    }

    pub(super) fn claim(launch: Option<&Self>, limits: Limits, metered: Option<Strength>) -> ToolEnvelope {
        let Some(Self { confinement, snapshot, plan }) = launch else { return strength::unbridled(limits) };
        let mut claim = strength::claim(plan, &snapshot.spec, confinement.reporting, limits, metered);
        claim.disclosure.notes.extend(confinement.note.map(Into::into));
        claim
    }
}

/// With no `/dev/shm` of its own, a command shares the host's. What others had there when the sandbox was made is hidden.
fn hide_shared_memory(rules: &mut Rules, confinement: &Confinement) {
    for path in confinement.shared_memory.iter().filter(|path| path.exists()) {
        let is_granted = |rule: &Rule| {
            !rule.is_guard()
                && (rule.path.starts_with(path)
                    || (path.starts_with(&rule.path)
                        && rule.origin != Origin::Default
                        && (rule.effect == Effect::Write || rule.path == *"/dev/shm")))
        };
        if !rules.literal().iter().any(is_granted) {
            rules.add(Rule::new(Effect::Hide, path, "another program's shared memory"));
        }
    }
}
