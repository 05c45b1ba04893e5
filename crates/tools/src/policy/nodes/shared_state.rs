//! What nodes share between requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use leash::Sandbox;
use tokio::sync::Semaphore;

use super::rate_limit::Bucket;

/// A node's command may itself call the routed host, so their number must be bounded.
const MAX_COMMANDS: usize = 32;

/// What nodes keep between requests. It outlasts the grant, so that a reload refills no counter.
#[derive(Debug, Clone)]
pub(crate) struct SharedState {
    /// By policy and node.
    pub(crate) buckets: Arc<Mutex<HashMap<(String, String), Bucket>>>,
    /// Weak, since the sandbox's grant holds the routes.
    sandbox: Weak<OnceLock<Sandbox>>,
    pub(crate) command_slots: Arc<Semaphore>,
}

impl SharedState {
    /// `command` nodes run in `sandbox` once it is set, and while its owner keeps it.
    pub(crate) fn new(sandbox: Weak<OnceLock<Sandbox>>) -> Self {
        Self { buckets: Arc::default(), sandbox, command_slots: Arc::new(Semaphore::new(MAX_COMMANDS)) }
    }

    pub(crate) fn sandbox(&self) -> Option<Sandbox> {
        self.sandbox.upgrade()?.get().cloned()
    }
}
