//! How strongly each axis is enforced, given the kernel, the backend and the rules.

use envelope_types::Strength::{self, Advisory, Interceptor, Kernel as InKernel};
use envelope_types::{Axis, SandboxKind, ToolEnvelope};

use super::Reporting;
use crate::core::plan::Plan;
use crate::core::rules::{Effect, Need};
use crate::fs;
use crate::grant::{GrantSpec, Limits};

pub(crate) fn claim(
    plan: &Plan,
    spec: &GrantSpec,
    reporting: Reporting,
    limits: Limits,
    metered: Option<Strength>,
) -> ToolEnvelope {
    let features = &plan.features;
    let observed = if features.observes() { Interceptor } else { Advisory };
    let of = |axis| Some(if plan.enforces(axis) { InKernel } else { observed });
    let is_closed =
        |need| !(plan.rules.decide(b"/", need).is_allowed() && plan.rules.covers(fs::from_bytes(b"/"), Effect::Read));

    let mut envelope = ToolEnvelope::new(SandboxKind::Landlock);
    let report = &mut envelope.enforcement;
    report.fs_read = of(Axis::FsRead).filter(|_| is_closed(Need::Read));
    [report.fs_write, report.fs_metadata] =
        [Axis::FsWrite, Axis::FsMetadata].map(|axis| of(axis).filter(|_| is_closed(Need::Write)));
    [report.fs_hide, report.fs_protect, report.net] = [Axis::FsHide, Axis::FsProtect, Axis::Net].map(of);
    report.exec = Some(observed).filter(|_| spec.exec.is_restricted());
    if !(features.observes() || spec.net.is_closed() && spec.net.published().is_empty()) {
        // The proxy then serves whoever asks. With no namespace, Landlock opens its port on every address.
        report.net = report.net.min(Some(if features.namespaces { Interceptor } else { Advisory }));
    }
    // The keeper holds the timeout. Only in a PID namespace is it out of reach, and sure to take the tree with it.
    let timed = limits.timeout.map(|_| if features.pid_namespace { InKernel } else { Interceptor });
    report.limits = timed.into_iter().chain(metered).min();

    let notes = &mut envelope.disclosure.notes;
    match (&features.no_listener, reporting) {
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
