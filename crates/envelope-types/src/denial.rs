//! One refusal by the sandbox.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::word::any_word;

words! {
    /// What kind of operation was refused.
    #[derive(Default)]
    #[non_exhaustive]
    DenialKind as "denial kind" {
        /// Reading or changing a file or folder.
        #[default]
        Open = "open",
        /// Starting a program.
        Exec = "exec",
        /// Reaching a host or a socket.
        Net = "net",
        /// A filtered system call.
        Syscall = "syscall",
    } else Unknown
}

words! {
    /// What a refused `open` wanted to do.
    Access as "access" {
        /// Read the file.
        Read = "read",
        /// Create, change or remove the file.
        Write = "write",
    }
}

/// An operation that would have gone ahead without the sandbox, and that the sandbox refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Denial {
    /// What kind of operation it was.
    pub kind: DenialKind,
    /// An absolute resolved path, `host:port`, `unix:PATH` or a system call's name.
    pub target: String,
    /// Why it was refused, as a sentence.
    pub reason: String,
    /// For `open`, whether it was a read or a write.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "known_access")]
    pub access: Option<Access>,
    /// The program that tried it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// How many times it was tried. JSON omits a count of 1.
    #[serde(skip_serializing_if = "is_once")]
    #[schemars(extend("default" = 1))]
    pub count: u64,
    /// The narrowest flag that would allow it, ready to paste into a shell. A credential store has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

fn known_access<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Access>, D::Error> {
    any_word(from).map(Option::flatten)
}

fn is_once(count: &u64) -> bool {
    *count == 1
}

impl Default for Denial {
    fn default() -> Self {
        Self::new(DenialKind::default(), "", "")
    }
}

impl Denial {
    /// A refusal that happened once.
    pub fn new(kind: DenialKind, target: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { kind, target: target.into(), reason: reason.into(), access: None, program: None, count: 1, remedy: None }
    }

    /// Says whether it was a read or a write.
    #[must_use]
    pub fn with_access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    /// What repeats of it share. Each rule on a program gives a denial of its own.
    #[doc(hidden)]
    pub fn identity(&self) -> impl Eq + std::hash::Hash {
        (self.kind, &self.target, self.access, (self.kind == DenialKind::Exec).then_some(&self.reason))
    }

    /// Names the program that tried it.
    #[must_use]
    pub fn with_program(self, program: impl Into<String>) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    /// Gives the flag that would allow it.
    #[must_use]
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Says how many times it was tried.
    #[must_use]
    pub fn with_count(self, count: u64) -> Self {
        Self { count, ..self }
    }
}
