//! Why the rules on files refuse something, and the narrowest flag that would allow it.

use std::path::Path;

use crate::core::mediator::TMP;
use crate::core::rules::{Effect, Need, Origin, Role, Rule, Verdict};
use crate::fs;
use crate::git::Repository;
use crate::grant::defaults::credentials;
use crate::grant::tmp;
use crate::guard::Snapshot;
use crate::records::Refusal;
use crate::text::{printable, shell_word};

/// Every program keeps files in these, and in each folder above them.
const SHARED: &[&str] = &["$XDG_CONFIG_HOME", "$XDG_DATA_HOME", "$XDG_STATE_HOME", "$XDG_CACHE_HOME"];
/// The same holds for each folder that lies directly in one of these.
const SHARED_BELOW: &[&str] = &["/", "/usr", "/usr/local", "/var", "/run/user"];

fn writes(need: Need) -> bool {
    !matches!(need, Need::Read | Need::List)
}

/// Explains a verdict that is not `Allowed`.
pub(crate) fn refusal(snapshot: &Snapshot, path: &Path, need: Need, verdict: Verdict) -> Refusal {
    match verdict {
        Verdict::Guarded(rule) => guarded(snapshot, path, need, rule),
        _ => closed(snapshot, path, need),
    }
}

fn closed(snapshot: &Snapshot, path: &Path, need: Need) -> Refusal {
    if let Some(folder) = separate_git_folder(snapshot).filter(|folder| path.starts_with(folder)) {
        let reason = "It is in the git folder that the workspace's .git file names. A command can write such a file, so \
                      that folder needs a grant. Its hooks and config stay protected.";
        return Refusal { reason: reason.into(), remedy: Some(format!("--write {}", shell_word(&folder))) };
    }
    let subject = if need == Need::Entry { path.parent().unwrap_or(path) } else { path };
    // Only what exists can be granted.
    let subject = subject.ancestors().find(|path| path.exists()).unwrap_or(subject);
    let subject = if writes(need) { subject } else { package_tree(subject).unwrap_or(subject) };
    let mut reason =
        format!("It is outside what the grant lets a command {}.", if writes(need) { "change" } else { "read" });
    let is_temporary = |path: &Path| [TMP, "/var/tmp"].iter().any(|folder| path == Path::new(folder));
    let name = crate::core::mediator::top_of(fs::bytes(path)).map(|top| &top[TMP.len() + 1..]);
    // Such a folder has the host's sockets, or files that its programs trust.
    let is_the_hosts = writes(need) && name.is_some_and(tmp::is_discovered);
    if is_the_hosts
        || writes(need) && (is_temporary(subject) || subject.parent().is_some_and(is_temporary) && !subject.is_dir())
    {
        if is_the_hosts {
            reason += " Programs on the host look for that name in /tmp.";
        }
        reason += " Temporary files belong in $TMPDIR.";
        if is_temporary(subject) || is_the_hosts {
            return Refusal::new(reason);
        }
    }
    // Entries of /proc belong to one process, so no flag would help the next.
    if path.starts_with("/proc") { Refusal::new(reason) } else { offer(snapshot, reason, path, subject, need) }
}

/// The outermost folder of installed packages that a file lies in. A program that loads one file there loads many.
fn package_tree(file: &Path) -> Option<&Path> {
    let is_tree = |folder: &&Path| {
        folder.ends_with("node_modules") || folder.ends_with("site-packages")
            // People make a virtualenv of their project's own folder too.
            || folder.join("pyvenv.cfg").is_file() && folder.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b"venv"))
    };
    file.ancestors().filter(is_tree).last()
}

fn guarded(snapshot: &Snapshot, path: &Path, need: Need, rule: &Rule) -> Refusal {
    let state = if rule.effect == Effect::Hide { "hidden" } else { "read-only" };
    let mut reason = match rule.origin {
        Origin::Explicit => format!("It is {state}, by {}.", rule.what),
        _ if rule.role == Role::Secret && !writes(need) => {
            format!("It is {}, so it is hidden and reads as empty.", rule.what)
        }
        _ if rule.role == Role::Tokens && !writes(need) => {
            format!("It is {}, so it reads without the tokens that it holds.", rule.what)
        }
        _ if rule.role == Role::Tokens => format!("It is read-only, as {}, with tokens that are hidden.", rule.what),
        _ if rule.path == path || rule.path.is_dir() && !path.starts_with(&rule.path) => {
            format!("It is {state}, as {}.", rule.what)
        }
        _ => format!("It is {state}, as part of {}.", rule.what),
    };
    if rule.role == Role::Editable {
        reason +=
            " A command may set names and tracking, and add a remote on an allowed host, which no branch may track.";
    }
    let mut is_liftable = rule.origin == Origin::Default;
    if rule.role == Role::Credentials {
        reason.extend(credentials::advice(&snapshot.spec.host, path));
        is_liftable &= need == Need::Read && credentials::is_public(&snapshot.spec.host, path);
    }
    // A new name needs its folder, unless that folder is writable and only this one name is guarded.
    let subject = match path.parent() {
        Some(folder) if need == Need::Entry && !snapshot.rules.decide(fs::bytes(folder), Need::Write).is_allowed() => {
            folder
        }
        _ => path,
    };
    if is_liftable && (subject.exists() || writes(need) && snapshot.spec.is_writable(subject)) {
        offer(snapshot, reason, path, subject, need)
    } else {
        Refusal::new(reason)
    }
}

/// A grant of `subject` would allow it. Where that opens far more than one program's files, there is no remedy.
fn offer(snapshot: &Snapshot, mut reason: String, path: &Path, subject: &Path, need: Need) -> Refusal {
    let flag = if writes(need) { "--write" } else { "--read" };
    if !subject.is_dir() || !writes(need) || !is_shared(snapshot, subject) {
        return Refusal { reason, remedy: Some(format!("{flag} {}", shell_word(subject))) };
    }
    reason += &format!(" A grant of {} would open far more than that.", printable(subject));
    if let Some(missing) = path.ancestors().find(|name| name.parent() == Some(subject) && !name.exists()) {
        let nearest = path.ancestors().take_while(|name| name.starts_with(missing));
        let narrow = nearest.filter(|name| !is_shared(snapshot, name)).last().unwrap_or(path);
        reason += &format!(" Once {} has been created on the host, it can be granted alone.", printable(narrow));
    }
    Refusal::new(reason)
}

fn is_shared(snapshot: &Snapshot, folder: &Path) -> bool {
    let host = &snapshot.spec.host;
    let holds = |path: &Path| fs::resolve(path).starts_with(folder);
    let holds_a_secret = |rule: &Rule| {
        rule.role == Role::Credentials && !rule.is_absent && rule.path != folder && rule.path.starts_with(folder)
    };
    host.is_too_wide(folder)
        || folder.parent().is_some_and(|parent| SHARED_BELOW.iter().any(|shared| parent == Path::new(shared)))
        || SHARED.iter().filter_map(|shared| host.locate(shared)).any(|shared| holds(&shared))
        // The host runs whatever is put there.
        || host.search_path().any(|programs| holds(&programs) && !snapshot.spec.is_writable(&programs))
        || snapshot.rules.literal().iter().any(holds_a_secret)
}

/// The git folder that the workspace points to, where nothing points back.
fn separate_git_folder(snapshot: &Snapshot) -> Option<std::path::PathBuf> {
    let workspace = snapshot.spec.workspace.as_deref().filter(|_| snapshot.repository.is_none())?;
    let folder = Repository::named_by(workspace).ok()??.common;
    (!is_shared(snapshot, &folder)).then_some(folder)
}
