//! What this machine can enforce, and how to get more.

mod apparmor;

use envelope_types::{Axis, EnforcementReport, Strength};
use leash::{Backend, Host, Machine};
use serde::Serialize;

pub use self::apparmor::apparmor_profile;
use crate::{Error, Session};

/// What a command would get here, under one session's configuration.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Findings {
    /// Whether a command can run confined.
    pub ok: bool,
    /// Why no command can run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The kernel's Landlock ABI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landlock_abi: Option<u32>,
    /// The backend that a command would run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// Each kernel mechanism that leash can use.
    pub mechanisms: Vec<Mechanism>,
    /// The strength of each axis.
    pub enforcement: EnforcementReport,
    /// One entry for each axis that is weaker than `kernel`.
    pub advice: Vec<Advice>,
    /// What is kept for undo in this workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<UndoUsage>,
    /// Anything else that the owner should know.
    pub notes: Vec<String>,
}

/// What is kept for undo.
#[derive(Debug, Clone, Serialize)]
pub struct UndoUsage {
    /// Whether a command's changes would be kept.
    pub enabled: bool,
    /// How many changes are stored.
    pub changes: usize,
    /// The room that they take.
    pub bytes: u64,
}

/// A kernel mechanism, as this machine has it.
#[derive(Debug, Clone, Serialize)]
pub struct Mechanism {
    /// Such as `landlock`.
    pub name: &'static str,
    /// Whether it works here.
    pub available: bool,
    /// What it gives, or why it is missing and how to get it.
    pub detail: String,
}

/// How to raise an axis.
#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    /// The axis.
    pub axis: Axis,
    /// What would raise it, or why nothing can.
    pub text: &'static str,
}

const SIGNING: &str = "Git is set to sign commits, and does not sign inside the sandbox. To let it, grant the signing \
                       agent's socket: leash-cli allow --allow-host unix:PATH.";

impl Findings {
    /// Probes the machine and reads the session's configuration. It runs no command.
    pub fn of(host: &Host, session: &Session) -> Self {
        let machine = Machine::probe(host);
        let found = Self::of_session(session, &machine)
            .unwrap_or_else(|error| Self { error: Some(error.to_string()), ..Self::default() });
        Self { landlock_abi: machine.landlock_abi.clone().ok(), mechanisms: mechanisms(machine), ..found }
    }

    /// Runs a real command in the workspace, since a probe can pass where a start fails.
    pub async fn try_a_command(&mut self, session: &Session) {
        const TRIAL: &str = r#"ls >/dev/null && rm "$(mktemp)""#;
        if !self.ok {
            return;
        }
        let command = leash::Command::own_script(TRIAL).timeout(std::time::Duration::from_secs(30));
        self.error = match async { session.runner()?.run(command).await }.await {
            Ok(envelope) if envelope.exit_code == Some(0) => None,
            Ok(envelope) => {
                let said = envelope.denials.first().map(|denial| denial.reason.clone()).or(envelope.stderr);
                Some(format!(
                    "a trial ended with code {}. {}",
                    envelope.exit_code.unwrap_or(0),
                    said.unwrap_or_default().trim()
                ))
            }
            Err(error) => Some(error.to_string()),
        };
        self.ok = self.error.is_none();
    }

    fn of_session(session: &Session, machine: &Machine) -> Result<Self, Error> {
        let (settings, runner) = (session.settings()?, session.runner()?);
        let (forecast, backend) = (runner.sandbox().forecast()?, runner.sandbox().backend());
        let is_weak = |&axis: &Axis| forecast.enforcement.get(axis).is_some_and(|strength| strength < Strength::Kernel);
        let advice =
            Axis::ALL.into_iter().filter(is_weak).map(|axis| Advice { axis, text: advice(axis, machine, backend) });
        let usage = settings.change_log().usage().ok();
        let undo = usage.map(|(changes, bytes)| UndoUsage { enabled: settings.keeps_changes(), changes, bytes });
        let mut notes = [settings.notes, forecast.disclosure.notes].concat();
        if !leash::HeldWrite::waiting(&runner.sandbox().grant()).is_empty() {
            notes.push("Git's changes to protected files are waiting for `leash-cli accept`.".into());
        }
        if leash::signs_commits(&settings.host, settings.workspace.as_deref()) {
            notes.push(SIGNING.into());
        }
        Ok(Self {
            ok: backend.is_some(),
            backend: backend.map(|backend| backend.to_string()),
            advice: advice.collect(),
            enforcement: forecast.enforcement,
            undo,
            notes,
            ..Self::default()
        })
    }
}

fn mechanisms(machine: Machine) -> Vec<Mechanism> {
    let row = |name, outcome: Result<(), String>, gives: &str, cure: &str| Mechanism {
        name,
        available: outcome.is_ok(),
        detail: outcome.map_or_else(|cause| cause + cure, |()| gives.into()),
    };
    let abi = format!("ABI {}", machine.landlock_abi.as_ref().unwrap_or(&0));
    let pidfd_getfd = if machine.borrows_descriptors { Ok(()) } else { Err("it is refused here".into()) };
    vec![
        row("landlock", machine.landlock_abi.map(drop), &abi, ""),
        row(
            "namespaces",
            machine.namespaces,
            "private mounts, processes and loopback",
            apparmor::offer().unwrap_or("; allow unprivileged user namespaces"),
        ),
        row("listener", machine.listener, "guards hold, and refusals and changes are recorded", ""),
        row(
            "pidfd_getfd",
            pidfd_getfd,
            "leash can make connections in a command's place",
            "; in a container, allow that call in the seccomp profile",
        ),
        row(
            "cgroup",
            machine.cgroup,
            "memory and process limits hold in the kernel",
            "; start leash in a delegated cgroup, as `systemd-run --user --scope -p Delegate=yes` does",
        ),
    ]
}

fn advice(axis: Axis, machine: &Machine, backend: Option<Backend>) -> &'static str {
    let has_namespaces = backend == Some(Backend::Namespaces);
    match axis {
        Axis::Limits => "It is `kernel` in a delegated cgroup.",
        Axis::Exec => "This is the most: a program that can be read can be copied or interpreted.",
        Axis::FsRead | Axis::FsWrite | Axis::FsProtect | Axis::FsMetadata | Axis::FsHide => {
            "It is `kernel` where leash gets a seccomp listener."
        }
        Axis::Net if has_namespaces => {
            "Leash's own code judges host names and socket paths; the kernel closes the rest."
        }
        _ if machine.namespaces.is_ok() => "Backend `namespaces` works here, and puts more of it in the kernel.",
        _ => "Backend `namespaces` would put more of it in the kernel.",
    }
}
