//! Reads credentials, and takes secrets out of responses and traces.

pub(crate) mod credential;
pub(crate) mod redact;
pub(crate) mod scrub;

/// What stands for a secret.
pub(crate) const REDACTED: &str = "<redacted>";
