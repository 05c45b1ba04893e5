//! The choices that shape a sandbox, apart from its grant.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::explain::Reporting;

/// Which kernel mechanisms confine commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// `namespaces` where trying it works, else `landlock`.
    #[default]
    Auto,
    /// Landlock, seccomp and the interceptor, inside user, mount, PID, IPC and network namespaces.
    Namespaces,
    /// Landlock, seccomp and the interceptor alone.
    Landlock,
}

macro_rules! spelled {
    ($type:ident, $what:literal, $($variant:ident = $name:literal),+) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),+ })
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(Error::Argument(format!("{text:?} is not {}; use one of: {}", $what, [$($name),+].join(", ")))),
                }
            }
        }
    };
}

spelled!(Backend, "a backend", Auto = "auto", Namespaces = "namespaces", Landlock = "landlock");
spelled!(Reporting, "a level of reporting", All = "all", Writes = "writes", Off = "off");

/// What some programs read in place of a file.
#[derive(Debug)]
pub(crate) struct StandIn {
    pub(crate) path: std::path::PathBuf,
    pub(crate) content: Vec<u8>,
    pub(crate) programs: Vec<String>,
}
