//! The mediator answers the calls that the filter stops. Each takes four steps, and an error in any of them fails it:
//!
//! 1. [`decode`] copies its registers and memory into a `Call`.
//! 2. [`resolve`] finds and pins what the call's names and addresses lead to, which gives an [`Operation`].
//! 3. [`judge`] decides that against the plan, with no system call. Only it can make an [`Allowed`].
//! 4. [`perform`] takes an `Allowed`, and makes the call or lets it continue. Nothing else can do either.
//!
//! A call that continues has its arguments read again, and another thread may have changed them. So one continues only
//! where a kernel rule holds the same line.
//!
//! Between the second step and the fourth, [`Hooks`] have the call.

mod caller;
mod credentials;
mod decode;
mod judge;
mod ledger;
mod objects;
mod operation;
mod perform;
mod queues;
mod repo_lock;
mod request;
mod resolve;
mod senders;
mod serve;
mod tmp;
mod tree;
mod waiters;

pub(crate) use self::caller::{Caller, EarlyError, LastCallers};
pub(crate) use self::decode::{Address, Change, New, Object, OpenHow};
pub(crate) use self::judge::{Allowed, Deny, Permit};
pub(crate) use self::ledger::{Identity, Ledger, OWN_IN_TMP, TMP, top_of};
pub(crate) use self::operation::{Ending, Execution, Location, Operation, Peer, Rename, Socket, SocketOwner, Status};
pub(crate) use self::request::{Hooks, Mediator, Request, Response, Siblings};
pub(crate) use self::serve::Scheduling;
pub(crate) use self::tmp::SharedTmp;
pub(crate) use self::tree::Tree;
