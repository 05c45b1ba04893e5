//! What a run claims about its own confinement.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::is_default;
use crate::word::any_word;

words! {
    /// The minimum claim about a run's confinement, which [`EnforcementReport`] refines.
    #[derive(Default)]
    #[non_exhaustive]
    SandboxKind as "sandbox kind" {
        /// The command ran unconfined.
        #[default]
        None = "none",
        /// The command ran under Landlock, on either backend.
        Landlock = "landlock",
    } else Unknown
}

words! {
    /// How strongly a restriction holds. The order is from the weakest to the strongest.
    Strength as "strength" {
        /// It was checked before the start only.
        Advisory = "advisory",
        /// Leash's own code decides each operation.
        Interceptor = "interceptor",
        /// It holds whatever the program does.
        Kernel = "kernel",
    }
}

words! {
    /// A thing that a sandbox can restrict.
    #[non_exhaustive]
    Axis as "axis" {
        /// Reading files.
        FsRead = "fs_read",
        /// Writing files.
        FsWrite = "fs_write",
        /// Starting programs.
        Exec = "exec",
        /// The network and sockets.
        Net = "net",
        /// Hidden paths inside readable trees.
        FsHide = "fs_hide",
        /// Read-only paths inside writable trees.
        FsProtect = "fs_protect",
        /// Modes, owners, times and extended attributes.
        FsMetadata = "fs_metadata",
        /// Memory and process limits.
        Limits = "limits",
    }
}

/// For each restricted axis, the weakest strength among its rules in this run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct EnforcementReport {
    /// Reading files.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub fs_read: Option<Strength>,
    /// Writing files.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub fs_write: Option<Strength>,
    /// Starting programs.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub exec: Option<Strength>,
    /// The network and sockets.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub net: Option<Strength>,
    /// Hidden paths inside readable trees.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub fs_hide: Option<Strength>,
    /// Read-only paths inside writable trees.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub fs_protect: Option<Strength>,
    /// Modes, owners, times and extended attributes.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub fs_metadata: Option<Strength>,
    /// Memory and process limits.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "strength")]
    pub limits: Option<Strength>,
}

/// A strength from a newer leash reads as the weakest, so that nobody relies on more than they know.
fn strength<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Strength>, D::Error> {
    Ok(any_word(from)?.map(|known| known.unwrap_or(Strength::Advisory)))
}

impl EnforcementReport {
    /// The strength of an axis, or `None` if it is not restricted.
    pub fn get(&self, axis: Axis) -> Option<Strength> {
        match axis {
            Axis::FsRead => self.fs_read,
            Axis::FsWrite => self.fs_write,
            Axis::Exec => self.exec,
            Axis::Net => self.net,
            Axis::FsHide => self.fs_hide,
            Axis::FsProtect => self.fs_protect,
            Axis::FsMetadata => self.fs_metadata,
            Axis::Limits => self.limits,
        }
    }

    /// Replaces the strength of an axis.
    pub fn set(&mut self, axis: Axis, strength: Strength) {
        let slot = match axis {
            Axis::FsRead => &mut self.fs_read,
            Axis::FsWrite => &mut self.fs_write,
            Axis::Exec => &mut self.exec,
            Axis::Net => &mut self.net,
            Axis::FsHide => &mut self.fs_hide,
            Axis::FsProtect => &mut self.fs_protect,
            Axis::FsMetadata => &mut self.fs_metadata,
            Axis::Limits => &mut self.limits,
        };
        *slot = Some(strength);
    }

    /// Whether no axis is restricted.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

/// What the operator should know about a run. It never changes the claim in [`EnforcementReport`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Disclosure {
    /// The operator switched the sandbox off.
    #[serde(skip_serializing_if = "is_default")]
    pub unbridled: bool,
    /// One sentence for each thing that was out of the ordinary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Disclosure {
    /// The disclosure of a run without a sandbox.
    pub fn unbridled() -> Self {
        Self { unbridled: true, notes: Vec::new() }
    }

    /// Adds a note.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}
