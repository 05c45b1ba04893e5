//! What confines one command: its rules as they stand, and the mounts, Landlock rules and filter that follow from them.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use envelope_types::{Strength, ToolEnvelope};

use super::streams::Streams;
use super::{Confinement, Shared};
use crate::error::During;
use crate::grant::{Effect, Limits, Rule, Snapshot};
use crate::linux::landlock::{self, Landlock};
use crate::linux::seccomp::{self, Watch};
use crate::linux::sys::Plan;
use crate::linux::view::View;
use crate::linux::{mounts, strength};
use crate::{Error, Grant};

pub(super) struct Cage<'a> {
    pub(super) confinement: &'a Confinement,
    pub(super) snapshot: Snapshot,
    pub(super) view: View,
}

impl<'a> Cage<'a> {
    /// Nothing for an unbridled sandbox.
    pub(super) fn new(sandbox: &'a Shared, grant: &Grant, has_terminal: bool) -> Result<Option<Self>, Error> {
        let Some(confinement) = &sandbox.confinement else { return Ok(None) };
        let mut snapshot = grant.snapshot()?;
        hide_shared_memory(&mut snapshot, confinement);
        let view = View::new(&snapshot, &confinement.can, has_terminal);
        Ok(Some(Self { confinement, snapshot, view }))
    }

    pub(super) fn claim(cage: Option<&Self>, limits: Limits, metered: Option<Strength>) -> ToolEnvelope {
        let Some(Self { confinement, snapshot, .. }) = cage else { return strength::unbridled(limits) };
        let mut claim = strength::claim(&confinement.can, confinement.reporting, snapshot, limits, metered);
        claim.disclosure.notes.extend(confinement.note.map(Into::into));
        claim
    }

    /// Adds the mounts, the Landlock rules and the filter. The rulesets must stay open until the keeper has started.
    pub(super) fn enclose(
        &mut self,
        plan: &mut Plan,
        streams: &Streams,
        proxy_port: Option<u16>,
        own_folders: &[&Path],
    ) -> Result<(OwnedFd, Option<OwnedFd>), Error> {
        let (can, view) = (&self.confinement.can, &self.view);
        if can.mounts {
            (plan.mounts, plan.read_only_root) = mounts::steps(view, &self.snapshot)?;
            plan.nulls = streams.nulls();
        }
        let streams: Vec<_> = streams.rules().collect();
        let inputs =
            landlock::Inputs { can, snapshot: &self.snapshot, view, streams: &streams, proxy_port, own_folders };
        let Landlock { command, late_rules, performer } = landlock::build(&inputs)?;
        streams.into_iter().for_each(|(_, rule)| self.snapshot.rules.add(rule));
        (plan.ruleset, plan.late_rules, plan.privileges) = (Some(command.as_raw_fd()), late_rules, can.privileges);
        if can.observes() {
            let waits = if can.waits_through_signals { libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
            (plan.pass, plan.listener_flags) = (Some(secret()?), libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | waits);
        }
        let watch = Watch { can, terminals: view.covering(b"/dev/pts").is_none(), pass: plan.pass };
        plan.filter = seccomp::filter(&watch).during("compile the seccomp filter")?;
        Ok((command, performer))
    }
}

/// With no `/dev/shm` of its own, a command shares the host's. What others had there when the sandbox was made is hidden.
fn hide_shared_memory(snapshot: &mut Snapshot, confinement: &Confinement) {
    for path in confinement.shared_memory.iter().filter(|path| path.exists()) {
        let is_granted = |rule: &Rule| {
            !rule.is_guard()
                && (rule.path.starts_with(path)
                    || (path.starts_with(&rule.path)
                        && rule.origin != crate::grant::Origin::Default
                        && (rule.effect == Effect::Write || rule.path == *"/dev/shm")))
        };
        if !snapshot.rules.literal().iter().any(is_granted) {
            snapshot.rules.add(Rule::new(Effect::Hide, path, "another program's shared memory"));
        }
    }
}

pub(super) fn secret() -> Result<[u64; 2], Error> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).during("get random bytes")?;
    let value = u128::from_ne_bytes(bytes);
    Ok([value as u64, (value >> 64) as u64])
}
