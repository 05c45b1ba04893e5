//! `leash-cli doctor`.

use anyhow::{Context, Result};
use envelope_types::{Axis, Strength};
use leash::Host;
use tools::{Findings, Mechanism};

use crate::options::SessionOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG, paint};

pub(crate) async fn execute(mut options: SessionOptions) -> Result<u8> {
    let mut findings = Findings::of(&Host::current(), &options.session());
    // The trial must leave nothing for undo to stop at.
    options.no_record = true;
    findings.try_a_command(&options.session()).await;
    output::print_either(options.common.json, &findings, &render(&findings))?;
    Ok(u8::from(!findings.ok))
}

pub(crate) fn print_profile() -> Result<u8> {
    let binary = std::env::current_exe()?;
    let profile = tools::apparmor_profile(&binary)
        .with_context(|| format!("AppArmor would read {binary:?} as a pattern; copy it to /usr/local/bin"))?;
    output::print(&profile).map(|()| 0)
}

fn render(findings: &Findings) -> String {
    let mechanism = |mechanism: &Mechanism| {
        let state = if mechanism.available { (GOOD, "yes".into()) } else { (CAUTION, "no".into()) };
        [(PLAIN, mechanism.name.into()), state, (PLAIN, mechanism.detail.clone())]
    };
    let axis = |axis: Axis| {
        let strength = match findings.enforcement.get(axis) {
            Some(strength) => (if strength == Strength::Kernel { GOOD } else { CAUTION }, strength.to_string()),
            None => (PLAIN, "not restricted".into()),
        };
        let advice = findings.advice.iter().find(|advice| advice.axis == axis).map_or("", |advice| advice.text);
        [(PLAIN, axis.to_string()), strength, (PLAIN, advice.into())]
    };
    let machine = output::table(&findings.mechanisms.iter().map(mechanism).collect::<Vec<_>>());
    let machine = format!("\n{}\n{machine}", paint(STRONG, "This machine"));
    let mut text = match (&findings.error, &findings.backend) {
        (Some(error), _) => return format!("{} {}\n{machine}", paint(BAD, "No command can run:"), paint(PLAIN, error)),
        (None, Some(backend)) => {
            format!("{} a command ran confined here, on backend {backend}.\n", paint(GOOD, "Ready:"))
        }
        (None, None) => format!("{} leave --unbridled out to have a sandbox.\n", paint(BAD, "Not confined:")),
    };
    text += &format!("\n{}\n{}{machine}", paint(STRONG, "Enforcement"), output::table(&Axis::ALL.map(axis)));
    if let Some(undo) = &findings.undo {
        let (state, size) = (if undo.enabled { "on" } else { "off" }, bytesize::ByteSize(undo.bytes));
        text += &format!(
            "\n{} {state}. Changes kept for this workspace: {}, in {size}.\n",
            paint(STRONG, "Undo:"),
            undo.changes
        );
    }
    for note in &findings.notes {
        text += &format!("\n{} {}\n", paint(CAUTION, "Note:"), paint(PLAIN, note));
    }
    text
}
