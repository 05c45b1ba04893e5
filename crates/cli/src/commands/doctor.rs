//! `leash-cli doctor`.

use anyhow::Result;
use envelope_types::{Axis, Strength};
use leash::Host;
use tools::{Findings, Mechanism};

use crate::options::SessionOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG, paint};

pub(crate) fn execute(options: &SessionOptions) -> Result<u8> {
    let findings = Findings::of(&Host::current(), &options.session());
    output::print_either(options.common.json, &findings, &render(&findings))?;
    Ok(u8::from(!findings.ok))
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
    let mut text = paint(STRONG, "This machine") + "\n";
    text += &output::table(&findings.mechanisms.iter().map(mechanism).collect::<Vec<_>>());
    if let Some(error) = &findings.error {
        return format!("{text}\n{} {}\n", paint(BAD, "No command can run:"), paint(PLAIN, error));
    }
    let backend = findings.backend.as_ref().map_or("with no sandbox".into(), |backend| format!("on backend {backend}"));
    text +=
        &format!("\n{}\n{}", paint(STRONG, format_args!("Enforcement {backend}")), output::table(&Axis::ALL.map(axis)));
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
