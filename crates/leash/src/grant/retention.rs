//! How much is kept of what commands change.

use std::time::Duration;

/// Bounds on what is kept so that changes can be undone. The oldest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Bytes for one workspace, of which one command's ignored files may take half. 1 GiB by default.
    pub max_size: u64,
    /// How long a change is kept. A week by default.
    pub keep_for: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_size: 1 << 30, keep_for: Duration::from_secs(7 * 24 * 3600) }
    }
}
