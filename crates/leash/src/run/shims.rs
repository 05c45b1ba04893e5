//! For a command whose shell is a shim: a process that only stands for another command, and waits for its end.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use envelope_types::{Denial, DenialKind};

use crate::core::mediator::{Caller, Deny, Execution, Operation, Response};
use crate::text::printable;
use crate::{fs, lock};

const UNSHIMMED: &str = "The agent would run this shell with its own rights. Use the default shell.";

/// The shells that one program may start only through their shims.
#[derive(Debug)]
pub(crate) struct Shimmed {
    /// The name of its executable. A child that has yet to call `execve` goes by the name of whichever thread forked.
    pub(super) program: String,
    pub(super) shells: Vec<String>,
    pub(super) shims: PathBuf,
}

impl Shimmed {
    pub(super) fn refusal(&self, caller: &Caller, execution: &Execution) -> Option<Deny> {
        let called = fs::from_bytes(&execution.called);
        let is_shell = self.shells.iter().any(|name| called.ends_with(name)) && called.parent() != Some(&self.shims);
        let executable = || std::fs::read_link(format!("/proc/{}/exe", caller.call.thread));
        (is_shell && executable().map_or(true, |path| path.ends_with(&self.program)))
            .then(|| Denial::new(DenialKind::Exec, printable(called), UNSHIMMED).into())
    }
}

type Relay = Box<dyn Fn(u8) + Send>;

/// By the id of a shim, what takes the signals that a group's commands send to it.
#[derive(Clone, Default)]
pub(super) struct Aliases(Arc<Mutex<HashMap<i32, Relay>>>);

impl std::fmt::Debug for Aliases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(lock(&self.0).keys()).finish()
    }
}

/// Dropping it ends what [`ProcessGroup::alias`](crate::ProcessGroup::alias) began.
#[derive(Debug)]
pub struct Alias(Aliases, i32);

impl Aliases {
    pub(super) fn add(&self, shim: i32, relay: Relay) -> Alias {
        lock(&self.0).insert(shim, relay);
        Alias(self.clone(), shim)
    }

    /// Nothing unless the refused call is a `kill` of a shim, or of the group that one leads.
    pub(super) fn answer(&self, caller: &Caller, refused: &Operation) -> Option<Response> {
        let &Operation::Signal(_, _, Some(signal)) = refused else { return None };
        let target = (i64::from(caller.call.number) == libc::SYS_kill).then_some(caller.call.arguments[0] as i32)?;
        lock(&self.0).get(&target.saturating_abs())?(signal.try_into().ok()?);
        Some(Response::done())
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}
