//! How strongly each axis is enforced, given the kernel, the backend and the rules.

use envelope_types::Strength::{Advisory, Interceptor, Kernel as InKernel};
use envelope_types::{SandboxKind, Strength, ToolEnvelope};

use super::kernel::Capabilities;
use super::options::Reporting;
use crate::fs;
use crate::grant::{Effect, Limits, Need, Snapshot};

pub(crate) fn claim(
    can: &Capabilities,
    reporting: Reporting,
    snapshot: &Snapshot,
    limits: Limits,
    metered: Option<Strength>,
) -> ToolEnvelope {
    let observed = if can.observes() { Interceptor } else { Advisory };
    let either = |in_kernel: bool| Some(if in_kernel { InKernel } else { observed });
    let is_open = |need| {
        snapshot.rules.decide(b"/", need).is_allowed() && snapshot.rules.covers(fs::from_bytes(b"/"), Effect::Read)
    };
    let net = &snapshot.terms.net;

    let mut envelope = ToolEnvelope::new(SandboxKind::Landlock);
    let report = &mut envelope.enforcement;
    report.fs_read = either(true).filter(|_| !is_open(Need::Read));
    report.fs_write = either(can.mounts || can.truncation_rules || can.observes()).filter(|_| !is_open(Need::Write));
    report.fs_metadata = either(can.mounts || can.observes()).filter(|_| !is_open(Need::Write));
    // A hidden or protected name can appear at any time. Only the supervisor can hold that, by making each call itself.
    report.fs_hide = either(can.observes());
    report.fs_protect = either(can.observes());
    report.exec = either(false).filter(|_| snapshot.terms.exec.is_restricted());
    let is_closed = net.is_closed() && net.published().is_empty();
    report.net = match (can.closes_other_sockets(), is_closed) {
        // With no listener the proxy is the only way out, and it serves whoever asks.
        (true, false) if can.private_network && !can.observes() => Some(Interceptor),
        (closes, _) => either(can.observes() || closes && is_closed),
    };
    // The keeper holds the timeout. Only in a PID namespace is it out of reach, and sure to take the tree with it.
    let timed = limits.timeout.map(|_| if can.private_processes { InKernel } else { Interceptor });
    report.limits = timed.into_iter().chain(metered).min();

    let notes = &mut envelope.disclosure.notes;
    match (&can.no_listener, reporting) {
        (Some(why), _) => notes.push(format!(
            "Denials go unreported, and only the kernel's rules hold: {why}. An axis marked advisory is not enforced."
        )),
        (None, Reporting::Writes) => {
            notes.push("With --report writes, refused reads and executions outside the grant are not listed.".into())
        }
        (None, Reporting::Off) => {
            notes.push("With --report off, refusals of files outside the grant are not listed.".into())
        }
        (None, Reporting::All) => {}
    }
    envelope
}

/// The limits still hold, though nothing keeps the command from undoing them.
pub(crate) fn unbridled(limits: Limits) -> ToolEnvelope {
    let mut envelope = ToolEnvelope::new(SandboxKind::None).with_disclosure(envelope_types::Disclosure::unbridled());
    envelope.enforcement.limits = (limits != Limits::default()).then_some(Interceptor);
    envelope
}
