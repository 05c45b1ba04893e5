//! `leash-cli doctor`.

use anyhow::Result;
use envelope_types::{Axis, EnforcementReport, Strength};
use leash::{Backend, Host, Machine};
use serde::Serialize;

use crate::options::SessionOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG, paint};

#[derive(Serialize)]
struct Findings {
    /// Whether a command can run confined, with these options and this configuration.
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    landlock_abi: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<String>,
    mechanisms: Vec<Mechanism>,
    enforcement: EnforcementReport,
    /// For each axis that is weaker than `kernel`, how to raise it.
    advice: Vec<Advice>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Mechanism {
    name: &'static str,
    available: bool,
    /// What it gives, or why it is missing and how to get it.
    detail: String,
}

#[derive(Serialize)]
struct Advice {
    axis: Axis,
    text: &'static str,
}

const SIGNING: &str = "Git is set to sign commits, and does not sign inside the sandbox. To let it, grant the signing \
                       agent's socket: leash-cli allow --allow-host unix:PATH.";

pub(crate) fn execute(options: &SessionOptions) -> Result<u8> {
    let findings = examine(options);
    if options.place.json { output::print_json(&findings) } else { output::print(&render(&findings)) }?;
    Ok(u8::from(!findings.ok))
}

fn examine(options: &SessionOptions) -> Findings {
    let machine = Machine::probe(&Host::current());
    let mut findings = Findings {
        ok: false,
        error: None,
        landlock_abi: machine.landlock_abi.clone().ok(),
        backend: None,
        mechanisms: mechanisms(&machine),
        enforcement: EnforcementReport::default(),
        advice: Vec::new(),
        notes: Vec::new(),
    };
    let session = options.session();
    let tried = session.settings().and_then(|settings| {
        let runner = session.runner()?;
        Ok((settings, runner.sandbox().forecast()?, runner.sandbox().backend()))
    });
    match tried {
        Ok((settings, forecast, backend)) => {
            let weak = Axis::ALL
                .into_iter()
                .filter(|&axis| forecast.enforcement.get(axis).is_some_and(|s| s < Strength::Kernel));
            findings.advice = weak.map(|axis| Advice { axis, text: advice(axis, &machine, backend) }).collect();
            findings.ok = backend.is_some();
            findings.backend = backend.map(|backend| backend.to_string());
            findings.enforcement = forecast.enforcement;
            let signs = leash::signs_commits(&settings.host, settings.workspace.as_deref());
            findings.notes = [settings.notes, forecast.disclosure.notes].concat();
            findings.notes.extend(signs.then(|| SIGNING.to_owned()));
        }
        Err(error) => findings.error = Some(error.to_string()),
    }
    findings
}

fn mechanisms(machine: &Machine) -> Vec<Mechanism> {
    let mechanism = |name, outcome: Result<String, &String>, cure: &str| Mechanism {
        name,
        available: outcome.is_ok(),
        detail: outcome.unwrap_or_else(|cause| format!("{cause}{cure}")),
    };
    let gives =
        |outcome: &Result<(), String>, what: &str| outcome.as_ref().map(|()| what.to_owned()).map_err(Clone::clone);
    let borrows = if machine.borrows_descriptors { Ok(()) } else { Err("it is refused here".to_owned()) };
    let rows = [
        ("landlock", machine.landlock_abi.as_ref().map(|abi| format!("ABI {abi}")).map_err(Clone::clone), ""),
        (
            "namespaces",
            gives(&machine.namespaces, "private mounts, processes and loopback"),
            "; allow unprivileged user namespaces \
             (on Ubuntu, with an AppArmor profile for leash-cli that has `userns,`)",
        ),
        ("listener", gives(&machine.listener, "refusals are recorded"), "; until that changes, denials go unreported"),
        (
            "pidfd_getfd",
            gives(&borrows, "leash can make connections in a command's place"),
            "; in a container, allow that call in the seccomp profile",
        ),
        (
            "cgroup",
            gives(&machine.cgroup, "memory and process limits hold in the kernel"),
            "; start leash in a delegated cgroup, as `systemd-run --user --scope -p Delegate=yes` does",
        ),
    ];
    rows.into_iter().map(|(name, outcome, cure)| mechanism(name, outcome.as_ref().cloned(), cure)).collect()
}

fn advice(axis: Axis, machine: &Machine, backend: Option<Backend>) -> &'static str {
    let has_namespaces = backend == Some(Backend::Namespaces);
    match axis {
        Axis::Limits => "It is `kernel` in a delegated cgroup.",
        Axis::Exec => "This is the most: a program that can be read can be copied or interpreted.",
        Axis::FsProtect => "This is the most for files that must not be created, such as an absent leash.toml.",
        Axis::FsRead | Axis::FsWrite => "It is `kernel` from Landlock ABI 3 (Linux 6.2).",
        Axis::FsHide if has_namespaces => "It is `kernel` when every hidden path exists and has no wildcard in a name.",
        Axis::Net if has_namespaces => {
            "Leash's own code judges host names and socket paths; the kernel closes the rest."
        }
        Axis::FsMetadata if has_namespaces => "Landlock does not cover modes, owners and times.",
        _ if machine.namespaces.is_ok() => "Backend `namespaces` works here, and puts more of it in the kernel.",
        _ => "Backend `namespaces` would put more of it in the kernel.",
    }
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
    for note in &findings.notes {
        text += &format!("\n{} {}\n", paint(CAUTION, "Note:"), paint(PLAIN, note));
    }
    text
}
