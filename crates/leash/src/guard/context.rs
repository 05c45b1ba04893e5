//! What the guards, the explanations and the workarounds know of one call.

use std::path::PathBuf;
use std::sync::Arc;

use envelope_types::Denial;

use super::Snapshot;
use super::drafts::Drafts;
use super::secrets::Secret;
use crate::core::features::Features;
use crate::core::mediator::{Caller, Location, Operation, Peer, Request, Tree};
use crate::core::rules::{Need, Verdict};
use crate::fs;
use crate::records::{Addressee, Records};

pub(crate) struct CallContext<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) caller: &'a Caller<'a>,
    pub(crate) tree: &'a Tree<'a>,
    pub(crate) features: &'a Features,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) records: &'a Arc<Records>,
    pub(crate) drafts: &'a Arc<Drafts>,
    /// Those of the call's files that no rule hides, and that have been found to be secrets.
    pub(crate) secrets: &'a [Secret],
}

impl CallContext<'_> {
    /// What the rules and the secrets say of a path of the command's.
    pub(crate) fn decide(&self, path: &[u8], need: Need) -> Verdict<'_> {
        let verdict = self.request.decide(path, need);
        self.secret(path).map_or(verdict, |secret| secret.over(verdict, need))
    }

    pub(crate) fn allows(&self, path: &[u8], need: Need) -> bool {
        self.decide(path, need).is_allowed()
    }

    pub(crate) fn secret(&self, path: &[u8]) -> Option<&Secret> {
        self.secrets.iter().find(|secret| *fs::bytes(&secret.rule.path) == *self.tree.view.on_host(path))
    }

    pub(crate) fn on_host(&self, path: &[u8]) -> PathBuf {
        fs::from_bytes(&self.tree.view.on_host(path)).to_owned()
    }

    /// A call that a signal has interrupted meanwhile was refused nothing.
    pub(crate) fn record(&self, mut denial: Denial) {
        denial.program.get_or_insert_with(|| self.caller.program().to_owned());
        let refused = self.addressee();
        if self.caller.confirm().is_ok() {
            self.records.add_for(refused.as_deref(), denial);
        }
    }

    pub(crate) fn addressee(&self) -> Option<Arc<Addressee>> {
        self.records.addressee(|| self.caller.process())
    }
}

/// Where a call connects or sends to.
pub(crate) fn peers_of(operation: &Operation) -> impl Iterator<Item = &Peer> {
    let sent = if let Operation::Send(_, datagrams) = operation { &datagrams[..] } else { &[] };
    sent.iter().map(|(_, peer)| peer).chain(if let Operation::Connect(_, _, peer) = operation {
        Some(peer)
    } else {
        None
    })
}

/// The files that a call changes, creates or removes.
pub(crate) fn changed_by(operation: &Operation) -> [Option<&Location>; 2] {
    match operation {
        Operation::Open(file, how) if how.writes() || (how.creates() && file.status.is_err()) => [Some(file), None],
        Operation::Create(file, _)
        | Operation::Remove { file, .. }
        | Operation::Change(file, _)
        | Operation::Link { to: file, .. } => [Some(file), None],
        Operation::Rename(rename) => [Some(&rename.from), Some(&rename.to)],
        _ => [None, None],
    }
}
