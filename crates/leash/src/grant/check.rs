//! Decisions in words: why something is refused, and the narrowest flag that would allow it.

use std::path::{Path, PathBuf};

use super::{Effect, LOOK, Need, Origin, Refusal, Snapshot, Terms, Verdict, refusal};
use crate::error::During;
use crate::net::{Decision as NetDecision, HostRule, RuleError, socket_remedy};
use crate::text::printable;
use crate::{Error, fs};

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
    /// What was judged, as a denial would name it.
    pub target: String,
    /// The rule that decided, as a sentence.
    pub reason: String,
    /// For a refusal, the narrowest flag that would allow it, where there is one.
    pub remedy: Option<String>,
}

impl Snapshot {
    /// Why the program lists refuse to run the file `real`, asked for as `called`.
    pub(crate) fn exec_refusal(&self, called: &Path, real: &Path, arguments: &[Vec<u8>]) -> Option<Refusal> {
        let exec = &self.terms.exec;
        let reason = if exec.denies(called, real) {
            "The program is on the [exec] deny list."
        } else if !exec.allows(real, self.rules.covers(real, Effect::Write)) {
            "The program is not on the [exec] allow list."
        } else if let Some(run) = exec.denies_run(called, real, arguments) {
            &format!("`{}` is on the [exec] deny list.", printable(run.rule))
        } else {
            return None;
        };
        Some(Refusal { reason: reason.into(), remedy: None })
    }
}

pub(super) fn check(snapshot: &Snapshot, request: &Request) -> Result<Decision, Error> {
    let host = &snapshot.terms.host;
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
    let real =
        fs::resolve_through(&called, &|folder| snapshot.rules.decide(fs::bytes(folder), Need::List).is_allowed());
    // What is left of links is in a hidden folder, and the refusal is of the first.
    let real = real.ancestors().filter(|path| path.is_symlink()).last().unwrap_or(&real).to_owned();
    let verdict = snapshot.rules.decide(fs::bytes(&real), need);
    let secret = snapshot.secret_at(&real).during(LOOK)?;
    let verdict = secret.as_ref().map_or(verdict, |secret| secret.over(verdict, need));
    let asks = || Some(Refusal { reason: snapshot.terms.exec.asks(&called, &real, &arguments)?.asks(), remedy: None });
    let refuses = || snapshot.exec_refusal(&called, &real, &arguments).or_else(asks);
    let listed = matches!(request, Request::Exec(_)).then(refuses).flatten();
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
    if let Some(path) = rule.unix_path().map(fs::resolve) {
        let target = format!("unix:{}", printable(&path));
        if let Some(reason) = terms.net.denies_socket(&path) {
            return answer(false, target, reason, None);
        }
        return match terms.net.unix_paths().any(|granted| fs::resolve(granted) == path) {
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
        let rules = terms.allow.iter().filter(|rule| rule.origin == Origin::Explicit && rule.effect == effect);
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
        format!(
            "Hidden: {}credential stores{}.",
            if terms.hides_secrets { "untracked secrets such as .env (they read as empty), " } else { "" },
            guards(Effect::Hide)
        ),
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
    let hosts = |rules: &[HostRule]| rules.iter().map(|rule| format!("the host {rule}")).collect::<Vec<_>>();
    let [denied, asked] = terms.exec.as_typed();
    for (heading, rules) in [
        ("Never allowed", [denied, hosts(terms.net.denied())].concat()),
        ("Waits while the owner is asked", [asked, hosts(terms.net.asked())].concat()),
    ] {
        lines.extend((!rules.is_empty()).then(|| format!("{heading}: {}.", rules.join(", "))));
    }
    lines.join("\n")
}
