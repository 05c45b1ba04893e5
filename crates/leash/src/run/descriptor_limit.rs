//! The supervisor's own limit on open files.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each proxied connection takes the supervisor two descriptors, and the usual soft limit is 1,024. Returns the limits as
/// they were, which commands get back.
pub(crate) fn raise() -> Option<[u64; 2]> {
    const ENOUGH: u64 = 16_384;
    static BEFORE: OnceLock<Option<[u64; 2]>> = OnceLock::new();
    *BEFORE.get_or_init(|| {
        let limit = getrlimit(Resource::Nofile);
        let (soft, hard) = (limit.current.filter(|&soft| soft < ENOUGH)?, limit.maximum.unwrap_or(u64::MAX));
        setrlimit(Resource::Nofile, Rlimit { current: Some(hard.min(ENOUGH)), ..limit }).ok().map(|()| [soft, hard])
    })
}
