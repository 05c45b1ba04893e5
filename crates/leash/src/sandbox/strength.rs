//! How strongly each axis is enforced, given the kernel, the backend and the rules.

use envelope_types::Strength::{Advisory, Interceptor, Kernel as InKernel};
use envelope_types::{SandboxKind, Strength, ToolEnvelope};

use super::{Confinement, Reporting, View};
use crate::grant::{Effect, Limits, Need, Origin, Rule, Snapshot};
use crate::paths;

/// The first ABI with each right that a claim rests on.
const TRUNCATION: u32 = 3;
pub(crate) const SIGNALS: u32 = 6;
pub(crate) const SOCKET_PATHS: u32 = 9;
pub(crate) const UDP: u32 = 10;

/// The hide rules that count: the operator's, and the defaults whose paths exist.
fn hide_rules(snapshot: &Snapshot) -> impl Iterator<Item = &Rule> {
    let rules =
        snapshot.rules.literal().iter().filter(|rule| rule.effect == Effect::Hide && snapshot.rules.holds(rule));
    rules.filter(|rule| rule.origin == Origin::Explicit || rule.path.exists())
}

/// Whether mounts alone cover everything that is hidden.
fn hides_in_kernel(snapshot: &Snapshot, view: &View) -> bool {
    let is_mounted = |rule: &Rule| {
        rule.path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink())
            && !rule.path.starts_with(&snapshot.terms.private.scratch)
    };
    let explicit =
        snapshot.rules.literal().iter().filter(|rule| rule.effect == Effect::Hide && rule.origin == Origin::Explicit);
    view.is_isolated()
        && explicit.into_iter().all(is_mounted)
        && !snapshot.rules.wildcards().any(|rule| rule.effect == Effect::Hide)
}

/// Whether some rule depends on the interceptor seeing files opened for reading.
pub(super) fn needs_reads(snapshot: &Snapshot, view: &View) -> bool {
    // A mount vanishes when the host saves its file by a rename, as editors do.
    let is_edited = |rule: &Rule| {
        rule.origin == Origin::Explicit
            || (snapshot.rules.covers(&rule.path, Effect::Read) && !rule.path.starts_with("/etc"))
    };
    !hides_in_kernel(snapshot, view)
        || hide_rules(snapshot).any(is_edited)
        || view.covering(b"/dev/pts").is_none()
        || !snapshot.terms.net.direct_names().is_empty()
}

pub(super) fn claim(
    confinement: &Confinement,
    snapshot: &Snapshot,
    view: &View,
    limits: Limits,
    metered: Option<Strength>,
) -> ToolEnvelope {
    let (kernel, isolated) = (&confinement.kernel, view.is_isolated());
    let observed = if kernel.observes() { Interceptor } else { Advisory };
    let either = |in_kernel: bool| Some(if in_kernel { InKernel } else { observed });
    let is_open = |need| {
        snapshot.rules.decide(b"/", need).is_allowed() && snapshot.rules.covers(paths::from_bytes(b"/"), Effect::Read)
    };
    let net = &snapshot.terms.net;

    let mut envelope = ToolEnvelope::new(SandboxKind::Landlock);
    let report = &mut envelope.enforcement;
    report.fs_read = either(true).filter(|_| !is_open(Need::Read));
    report.fs_write = either(isolated || kernel.abi >= TRUNCATION).filter(|_| !is_open(Need::Write));
    report.fs_metadata = either(isolated).filter(|_| !is_open(Need::Write));
    report.fs_hide = either(hides_in_kernel(snapshot, view));
    // Some protected name is always absent, and only the interceptor can keep it so.
    report.fs_protect = either(false);
    report.exec = either(false).filter(|_| snapshot.terms.exec.is_restricted());
    let is_sealed = if isolated {
        kernel.abi >= SOCKET_PATHS && (kernel.borrows || !kernel.observes())
    } else {
        !kernel.observes() && kernel.abi >= UDP
    };
    report.net = match (is_sealed, net.is_closed() && net.published().is_empty()) {
        (true, true) => Some(InKernel),
        // The proxy is the only way out, and needs no listener.
        (true, false) if isolated => Some(Interceptor),
        _ => Some(observed),
    };
    // The keeper holds the timeout. Only in a PID namespace is it out of reach, and sure to take the tree with it.
    let timed = limits.timeout.map(|_| if isolated { InKernel } else { Interceptor });
    report.limits = timed.into_iter().chain(metered).min();

    let notes = &mut envelope.disclosure.notes;
    match (&kernel.no_listener, confinement.reporting) {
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
pub(super) fn unbridled(limits: Limits) -> ToolEnvelope {
    let mut envelope = ToolEnvelope::new(SandboxKind::None).with_disclosure(envelope_types::Disclosure::unbridled());
    envelope.enforcement.limits = (limits != Limits::default()).then_some(Interceptor);
    envelope
}
