//! The interceptor: a thread for each command, and more under load, which answer its file, exec, socket and signal calls.
//!
//! Each call takes four steps, and an error in any of them refuses it:
//!
//! 1. [`decode`] copies its registers and memory into a `Call`.
//! 2. [`resolve`] finds what the call's names and addresses lead to, which gives an [`operation::Operation`].
//! 3. [`judge`] decides that against the grant. It is pure.
//! 4. [`act`] records a refusal and fails the call, lets it continue, or performs it.
//!
//! A call that continues has its arguments read again, and another thread may have changed them. So every open for
//! reading and every change to a file is performed, and the command's Landlock rules let a continued call change nothing.

mod act;
mod arming;
mod caller;
mod crew;
mod decode;
mod drafts;
mod interruptions;
mod judge;
mod mimic;
mod objects;
mod operation;
mod pace;
mod resolve;
mod secrets;
mod serve;
mod tmp;
mod turn;

pub(crate) use act::{Queues, Senders};
pub(crate) use drafts::Drafts;
pub(crate) use mimic::Mimic;
pub(crate) use objects::Objects;
pub(crate) use serve::{Context, serve};
pub(crate) use tmp::SharedTmp;
