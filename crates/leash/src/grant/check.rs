//! Decisions in words: why something is refused, and the narrowest flag that would allow it.

use std::path::{Path, PathBuf};

use super::{Effect, Need, Origin, Role, Snapshot, Terms, Verdict};
use crate::net::{Decision as NetDecision, HostRule, RuleError};
use crate::text::{printable, shell_word};
use crate::{Error, paths};

/// Something that a command might try. A relative path starts at this process's current folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Request {
    /// Read a file or list a folder.
    Read(PathBuf),
    /// Create or change a file.
    Write(PathBuf),
    /// Run a program: a path, or a name on `PATH`.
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
    /// What was judged, as a denial would name it.
    pub target: String,
    /// The rule that decided, as a sentence.
    pub reason: String,
    /// For a refusal, the narrowest flag that would allow it, where there is one.
    pub remedy: Option<String>,
}

pub(crate) struct Refusal {
    pub(crate) reason: String,
    pub(crate) remedy: Option<String>,
}

/// Explains a verdict that is not `Allowed`.
pub(crate) fn refusal(snapshot: &Snapshot, path: &Path, need: Need, verdict: Verdict) -> Refusal {
    let writes = !matches!(need, Need::Read | Need::List);
    let flag = |path: &Path| format!("{} {}", if writes { "--write" } else { "--read" }, shell_word(path));
    let Verdict::Guarded(rule) = verdict else {
        let subject = if need == Need::Entry { path.parent().unwrap_or(path) } else { path };
        let mut reason =
            format!("It is outside what the grant lets a command {}.", if writes { "change" } else { "read" });
        if writes && (subject == Path::new("/tmp") || subject == Path::new("/var/tmp")) {
            reason += " Temporary files belong in $TMPDIR.";
        }
        // Entries of /proc belong to one process, so no flag would help the next.
        return Refusal { reason, remedy: (!path.starts_with("/proc")).then(|| flag(subject)) };
    };
    let state = if rule.effect == Effect::Hide { "hidden" } else { "read-only" };
    let reason = match rule.origin {
        Origin::Explicit => format!("It is {state}, by {}.", rule.what),
        _ if rule.role == Role::Dotenv && !writes => {
            format!("It is {}, so it is hidden and reads as empty.", rule.what)
        }
        _ if rule.path == path || rule.path.is_dir() && !path.starts_with(&rule.path) => {
            format!("It is {state}, as {}.", rule.what)
        }
        _ => format!("It is {state}, as part of {}.", rule.what),
    };
    let liftable = rule.origin == Origin::Default && rule.role != Role::Credentials;
    // A new name needs its folder, unless that folder is writable and only this one name is guarded.
    let guards_folder =
        path.parent().filter(|folder| !snapshot.rules.decide(paths::bytes(folder), Need::Write).is_allowed());
    let subject = guards_folder.filter(|_| need == Need::Entry).unwrap_or(path);
    Refusal { reason, remedy: liftable.then(|| flag(subject)) }
}

impl Snapshot {
    /// Why the program lists refuse to run the file `real`, asked for as `called`.
    pub(crate) fn exec_refusal(&self, called: &Path, real: &Path) -> Option<Refusal> {
        let exec = &self.terms.exec;
        let reason = if exec.denies(called, real) {
            "The program is on the [exec] deny list."
        } else if !exec.allows(real, self.rules.covers(real, Effect::Write)) {
            "The program is not on the [exec] allow list."
        } else {
            return None;
        };
        Some(Refusal { reason: reason.into(), remedy: None })
    }
}

pub(super) fn check(snapshot: &Snapshot, request: &Request) -> Result<Decision, Error> {
    let host = &snapshot.terms.host;
    let absolute = |path: &Path| match path.strip_prefix("~").ok().zip(host.home()) {
        Some((rest, home)) => Ok(home.join(rest)),
        None => std::path::absolute(path).map_err(|source| Error::Path { path: path.to_owned(), source }),
    };
    let (called, need) = match request {
        Request::Net(target) => return check_net(snapshot, target),
        Request::Read(path) => (absolute(path)?, if path.is_dir() { Need::List } else { Need::Read }),
        Request::Write(path) => (absolute(path)?, if absolute(path)?.exists() { Need::Write } else { Need::Entry }),
        Request::Exec(name) if paths::bytes(name).contains(&b'/') => (absolute(name)?, Need::Read),
        Request::Exec(name) => {
            let found = host.search_path().map(|folder| folder.join(name)).find(|path| path.is_file());
            (found.ok_or_else(|| Error::Argument(format!("{} is not on PATH", printable(name))))?, Need::Read)
        }
    };
    let real =
        paths::resolve_through(&called, &|folder| snapshot.rules.decide(paths::bytes(folder), Need::List).is_allowed());
    // What is left of links is in a hidden folder, and the refusal is of the first.
    let real = real.ancestors().filter(|path| path.is_symlink()).last().unwrap_or(&real).to_owned();
    let verdict = snapshot.rules.decide(paths::bytes(&real), need);
    let listed = matches!(request, Request::Exec(_)).then(|| snapshot.exec_refusal(&called, &real)).flatten();
    let (allowed, Refusal { reason, remedy }) = match (verdict, listed) {
        (Verdict::Allowed(_), Some(refusal)) => (false, refusal),
        (Verdict::Allowed(rule), None) => {
            let reason = match rule {
                Some(rule) => format!("It is allowed as {} ({}).", rule.what, printable(&rule.path)),
                None => "Any folder that is not hidden may be listed. The files in it stay closed.".into(),
            };
            (true, Refusal { reason, remedy: None })
        }
        _ => (false, refusal(snapshot, &real, need, verdict)),
    };
    Ok(Decision { allowed, target: printable(real), reason, remedy })
}

fn check_net(snapshot: &Snapshot, target: &str) -> Result<Decision, Error> {
    let terms = &snapshot.terms;
    let rule: HostRule = target.parse().map_err(|error: RuleError| Error::Argument(error.to_string()))?;
    let answer = |allowed, target, reason, remedy| Ok(Decision { allowed, target, reason, remedy });
    if let Some(path) = rule.unix_path().map(paths::resolve) {
        let target = format!("unix:{}", printable(&path));
        return match terms.net.unix_paths().any(|granted| paths::resolve(granted) == path) {
            true => answer(true, target, format!("It is allowed by the rule {rule}."), None),
            false => {
                let remedy = format!("--allow-host {}", shell_word(&target));
                answer(
                    false,
                    target,
                    "Only a server that the sandbox itself started may be reached there.".into(),
                    Some(remedy),
                )
            }
        };
    }
    let host =
        rule.exact().ok_or_else(|| Error::Argument(format!("{target:?} is a pattern; name one host")))?.to_string();
    let port = rule.ports().last().copied().unwrap_or(443);
    let target = format!("{host}:{port}");
    match terms.net.decide(&host, port) {
        NetDecision::Allowed(rule) => answer(true, target, format!("It is allowed by the rule {rule}."), None),
        NetDecision::Routed { policy, .. } => {
            answer(true, target, format!("HTTP requests are allowed, through the policy {policy}."), None)
        }
        NetDecision::Refused(denial) => answer(false, target, denial.reason, denial.remedy),
    }
}

pub(super) fn summary(terms: &Terms) -> String {
    let explicit = |effect| {
        let rules = terms.reach.iter().filter(|rule| rule.origin == Origin::Explicit && rule.effect == effect);
        rules.map(|rule| format!(", {}", printable(&rule.path))).collect::<String>()
    };
    let workspace =
        terms.workspace.as_ref().map_or(String::new(), |path| format!("the workspace {}, ", printable(path)));
    let guards = |effect| {
        let guards = terms.guards.iter().filter(|(kind, _)| *kind == effect);
        guards
            .map(|(_, pattern)| {
                format!(", {}{}", printable(pattern.base()), if pattern.is_literal() { "" } else { " (in part)" })
            })
            .collect::<String>()
    };
    let mut lines = vec![
        format!("Write: {workspace}$TMPDIR, $XDG_CACHE_HOME{}.", explicit(Effect::Write)),
        format!(
            "Read: also system folders and the toolchains on PATH{}. The rest of the home folder is closed.",
            explicit(Effect::Read)
        ),
        format!("Hidden: untracked .env files (they read as empty), credential stores{}.", guards(Effect::Hide)),
        format!(
            "Read-only: leash.toml, git's hooks and config, agents' and editors' settings{}.",
            guards(Effect::Protect)
        ),
        format!(
            "Network: servers started in the sandbox{}.",
            terms
                .net
                .allowed()
                .iter()
                .map(|rule| format!(", {rule}"))
                .chain(terms.net.has_routes().then(|| ", and routed hosts through their policies".into()))
                .collect::<String>()
        ),
    ];
    lines.extend(terms.exec.is_restricted().then(|| "Programs: limited by the [exec] lists.".to_owned()));
    lines.join("\n")
}
