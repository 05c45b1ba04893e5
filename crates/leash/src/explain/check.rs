//! Decisions in words: why something is refused, and the narrowest flag that would allow it.

use std::path::{Path, PathBuf};

use envelope_types::Denial;
use rustix::fs::CWD;
use rustix::io::Errno;

use super::remedy::refusal;
use crate::core::mediator::{Identity, OWN_IN_TMP, TMP};
use crate::core::rules::{Effect, Need, Origin, Verdict};
use crate::error::{During, Error};
use crate::fs;
use crate::grant::tmp::{is_discovered, is_made};
use crate::grant::{GrantSpec, LOOK};
use crate::guard::{Snapshot, programs, secrets};
use crate::net::{Decision as NetDecision, HostRule, RuleError, socket_remedy};
use crate::records::Refusal;
use crate::text::printable;

/// Something that a command might try. A relative path starts at this process's current folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Request {
    /// Read a file or list a folder.
    Read(PathBuf),
    /// Create or change a file.
    Write(PathBuf),
    /// Run a program: a path, or a name on `PATH`. Arguments may follow, after spaces.
    Exec(PathBuf),
    /// Connect to `HOST[:PORT]` or `unix:PATH`.
    Net(String),
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// Whether it would be allowed.
    pub allowed: bool,
    /// It is not, unless the owner says yes when asked.
    pub asks: bool,
    /// What was judged, as a denial would name it.
    pub target: String,
    /// The rule that decided, as a sentence.
    pub reason: String,
    /// For a refusal, the narrowest flag that would allow it, where there is one.
    pub remedy: Option<String>,
}

pub(crate) fn check(snapshot: &Snapshot, request: &Request) -> Result<Decision, Error> {
    let host = &snapshot.spec.host;
    let absolute = |path: &Path| {
        std::path::absolute(host.expand_home(path).as_deref().unwrap_or(path))
            .map_err(|source| Error::Path { path: path.to_owned(), source })
    };
    let mut arguments = Vec::new();
    let program;
    let request = match request {
        Request::Exec(line) if !absolute(line)?.exists() => {
            arguments
                .extend(fs::bytes(line).split(|&byte| byte == b' ').filter(|word| !word.is_empty()).map(Vec::from));
            program = Request::Exec(arguments.first().map_or(&**line, |name| fs::from_bytes(name)).to_owned());
            &program
        }
        other => other,
    };
    let (called, need) = match request {
        Request::Net(target) => return check_net(snapshot, target),
        Request::Read(path) => (absolute(path)?, if path.is_dir() { Need::List } else { Need::Read }),
        Request::Write(path) => (absolute(path)?, if absolute(path)?.exists() { Need::Write } else { Need::Entry }),
        Request::Exec(name) if fs::bytes(name).contains(&b'/') => (absolute(name)?, Need::Read),
        Request::Exec(name) => {
            let found = host.search_path().map(|folder| folder.join(name)).find(|path| path.is_file());
            (found.ok_or_else(|| Error::Argument(format!("{} is not on PATH", printable(name))))?, Need::Read)
        }
    };
    let real = fs::resolve_through(&called, &|folder| !snapshot.rules.hides(fs::bytes(folder)));
    // What is left of links is in a hidden folder, and the refusal is of the first.
    let real = real.ancestors().filter(|path| path.is_symlink()).last().unwrap_or(&real).to_owned();
    let verdict = snapshot.rules.decide(fs::bytes(&real), need);
    let secret = secrets::secret_at(snapshot, &real).during(LOOK)?;
    let verdict = secret.as_ref().map_or(verdict, |secret| secret.over(verdict, need));
    let is_exec = matches!(request, Request::Exec(_)) && verdict.is_allowed();
    let refused =
        is_exec.then(|| programs::exec_refusal(snapshot, (&called, &real), &arguments, programs::Exempt::No)).flatten();
    let asked = (is_exec && refused.is_none()).then(|| snapshot.spec.exec.asks(&called, &real, &arguments)).flatten();
    let (asks, listed) = (asked.is_some(), refused.or(asked.map(|rule| Refusal::new(rule.asks()))));
    let (allowed, Refusal { reason, remedy }) = match (verdict, listed) {
        (Verdict::Allowed(_), Some(refusal)) => (false, refusal),
        (Verdict::Allowed(rule), None) => {
            let reason = match rule {
                Some(rule) => format!("It is allowed as {} ({}).", rule.what, printable(&rule.path)),
                None if snapshot.rules.listable.is_some() => "It holds only the system's own names.".into(),
                None => "Any folder that is not hidden may be listed. The files in it stay closed.".into(),
            };
            (true, Refusal::new(reason))
        }
        _ => (false, refusal(snapshot, &real, need, verdict)),
    };
    Ok(Decision { allowed, asks, target: printable(real), reason, remedy })
}

fn check_net(snapshot: &Snapshot, target: &str) -> Result<Decision, Error> {
    let spec = &snapshot.spec;
    let rule: HostRule = target.parse().map_err(|error: RuleError| Error::Argument(error.to_string()))?;
    let answer = |allowed, target, reason, remedy| Ok(Decision { allowed, asks: false, target, reason, remedy });
    if let Some(path) = rule.unix_path().map(fs::resolve) {
        let target = format!("unix:{}", printable(&path));
        if let Some(reason) = spec.net.denies_socket(&path) {
            return answer(false, target, reason, None);
        }
        return match spec.net.unix_paths().any(|granted| fs::resolve(granted) == path) {
            true => answer(true, target, format!("It is allowed by the rule {rule}."), None),
            false => answer(
                false,
                target,
                "Only a server that the sandbox itself started may be reached there.".into(),
                socket_remedy(&path),
            ),
        };
    }
    let host =
        rule.exact().ok_or_else(|| Error::Argument(format!("{target:?} is a pattern; name one host")))?.to_string();
    let port = rule.ports().last().copied().unwrap_or(443);
    let target = format!("{host}:{port}");
    match spec.net.decide(&host, port) {
        NetDecision::Allowed(rule) => answer(true, target, format!("It is allowed by the rule {rule}."), None),
        NetDecision::Routed { policy, .. } => {
            answer(true, target, format!("HTTP requests are allowed, through the policy {policy}."), None)
        }
        NetDecision::Refused(Denial { reason, remedy, .. }) => {
            let asks = crate::net::endpoint(&host, port).is_ok_and(|to| spec.net.asks(&to).is_some());
            Ok(Decision { allowed: false, asks, target, reason, remedy })
        }
    }
}

pub(crate) fn summary(spec: &GrantSpec) -> String {
    let explicit = |effect| {
        let rules = spec.allow.iter().filter(|rule| rule.origin == Origin::Explicit && rule.effect == effect);
        rules.map(|rule| format!(", {}", printable(&rule.path))).collect::<String>()
    };
    let workspace =
        spec.workspace.as_ref().map_or(String::new(), |path| format!("the workspace {}, ", printable(path)));
    let guards = |effect| {
        let guards = spec.guards.iter().filter(|(kind, _)| *kind == effect);
        guards
            .map(|(_, pattern)| {
                format!(", {}{}", printable(pattern.base()), if pattern.is_literal() { "" } else { " (in part)" })
            })
            .collect::<String>()
    };
    let (home, owners) = if spec.private.home.is_some() { ("$HOME, ", "owner's ") } else { ("", "") };
    let mut lines = vec![
        format!("Write: {workspace}{home}$TMPDIR, $XDG_CACHE_HOME{}.", explicit(Effect::Write)),
        format!(
            "Read: also system folders and the toolchains on PATH{}. The rest of the {owners}home folder is closed.",
            explicit(Effect::Read)
        ),
        format!(
            "Hidden: {}credential stores{}.",
            if spec.hides_secrets { "untracked secrets such as .env (they read as empty), " } else { "" },
            guards(Effect::Hide)
        ),
        format!(
            "Read-only: leash.toml, git's hooks and config, agents' and editors' settings{}.",
            guards(Effect::Protect)
        ),
        format!(
            "Network: servers started in the sandbox{}.",
            spec.net
                .allowed()
                .iter()
                .map(|rule| format!(", {rule}"))
                .chain(spec.net.has_routes().then(|| ", and routed hosts through their policies".into()))
                .collect::<String>()
        ),
    ];
    lines.extend(spec.exec.is_restricted().then(|| "Programs: limited by the [exec] lists.".to_owned()));
    let hosts = |rules: &[HostRule]| rules.iter().map(|rule| format!("the host {rule}")).collect::<Vec<_>>();
    let [denied, asked] = spec.exec.as_typed();
    for (heading, rules) in [
        ("Never allowed", [denied, hosts(spec.net.denied())].concat()),
        ("Waits while the owner is asked", [asked, hosts(spec.net.asked())].concat()),
    ] {
        lines.extend((!rules.is_empty()).then(|| format!("{heading}: {}.", rules.join(", "))));
    }
    lines.join("\n")
}

/// Whether a command that shares the host's `/tmp` could use this real path there.
pub(crate) fn allows_in_tmp(snapshot: &Snapshot, path: &Path, need: Need) -> bool {
    let is_free = need == Need::Write
        && path.parent() == Some(Path::new(TMP))
        && Identity::at(CWD, fs::bytes(path)) == Err(Errno::NOENT)
        && path.file_name().is_some_and(|name| !is_discovered(name.as_encoded_bytes()));
    (is_free || is_made(&snapshot.spec.private.provided, path))
        && snapshot.rules.decide_under(Some(&OWN_IN_TMP), fs::bytes(path), need).is_allowed()
}
