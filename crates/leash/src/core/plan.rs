//! What the kernel enforces for one command. The Landlock rules, the judge and the reported strengths all read this.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use envelope_types::Axis;

use super::features::Features;
use super::rules::{Effect, Role, Rule, Rules};
use super::view::{Folders, View};

pub(crate) struct Plan {
    pub(crate) features: Features,
    pub(crate) rules: Arc<Rules>,
    pub(crate) view: View,
    pub(crate) folders: Folders,
    /// The real names of the host's Unix sockets that the owner has allowed.
    pub(crate) unix_sockets: Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>,
    /// Whether the owner has allowed TCP to an address.
    pub(crate) allows_address: Box<dyn Fn(SocketAddr) -> bool + Send + Sync>,
    /// Where the command's proxy listens.
    pub(crate) proxy: Option<SocketAddr>,
}

/// What a Landlock rule gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    Nothing,
    Read,
    /// Also writing to that one file.
    Stream,
    Write,
}

impl Rights {
    pub(super) fn of(rule: &Rule) -> Self {
        match (rule.effect, rule.role) {
            (Effect::Write, Role::Stream) => Self::Stream,
            (Effect::Write, _) => Self::Write,
            _ => Self::Read,
        }
    }
}

impl Plan {
    /// What the kernel lets the command itself do under a read or write rule. With a listener that is never `Write`, so a
    /// call that continues can change nothing but a stream, whatever its arguments have become.
    pub(super) fn command_rights(&self, rule: &Rule) -> Rights {
        match Rights::of(rule) {
            rights if !self.features.observes() => rights,
            // The host's terminals.
            _ if rule.path == Path::new("/dev/pts") && self.view.covering(b"/dev/pts").is_none() => Rights::Nothing,
            Rights::Write => Rights::Read,
            rights => rights,
        }
    }

    /// Whether the kernel lets the command itself reach the sandbox's addresses and other commands' abstract sockets. It
    /// can only where those have a network of their own. Elsewhere Landlock refuses them along with the host's.
    pub(super) fn command_uses_network(&self) -> bool {
        self.features.namespaces
    }

    /// Whether the threads that perform calls get Landlock rules for the grant. Landlock forbids mounting, so where there
    /// are mounts those do the job. Under the first ABI, no confined thread could move a file to another folder.
    pub(super) fn confines_performer(&self) -> bool {
        self.features.observes() && !self.features.namespaces && self.features.moves_between_folders
    }

    /// Whether an axis holds whatever the command does: by a kernel rule, or because the supervisor makes each call.
    pub(crate) fn enforces(&self, axis: Axis) -> bool {
        let features = &self.features;
        match axis {
            Axis::FsRead => true,
            Axis::FsWrite => features.observes() || features.namespaces || features.truncation_rules,
            Axis::FsMetadata => features.observes() || features.namespaces,
            // Such a name can appear at any time, and no kernel rule is about a name.
            Axis::FsHide | Axis::FsProtect => features.observes(),
            Axis::Net => features.observes() || features.closes_other_sockets(),
            _ => false,
        }
    }
}
