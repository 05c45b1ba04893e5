//! Remotes that a command adds.
//!
//! Git pushes to `origin`, or to the only remote, without being told to. So the supervisor gives each remote that a
//! command adds a push URL that leads nowhere on the host. That is also the mark by which it is known later.

use super::config::{Config, Entry};

/// How that push URL starts. Inside the sandbox, git is told to drop this part.
pub(crate) const HELD_BACK: &str = "/dev/null/added-in-the-sandbox/unset-this-pushurl-to-push-to/";

/// Whether commands may reach a host on a port.
pub(crate) type Reaches<'a> = &'a dyn Fn(&str, u16) -> bool;

fn entries_of<'a>(config: &'a Config, name: &'a [u8]) -> impl Iterator<Item = &'a Entry> {
    config.entries.iter().filter(move |entry| entry.section == "remote" && entry.subsection.as_deref() == Some(name))
}

fn is_mark(entry: &Entry) -> bool {
    entry.key == "pushurl" && entry.value.as_ref().is_some_and(|url| url.starts_with(HELD_BACK.as_bytes()))
}

pub(super) fn is_added(config: &Config, name: &[u8]) -> bool {
    entries_of(config, name).any(is_mark)
}

pub(super) fn is_owners(config: &Config, name: &[u8]) -> bool {
    entries_of(config, name).next().is_some() && !is_added(config, name)
}

/// The remote that this setting belongs to, unless that is one of the owner's.
pub(super) fn added_by<'a>(entry: &'a Entry, old: &Config) -> Option<&'a [u8]> {
    entry.subsection.as_deref().filter(|name| entry.section == "remote" && !is_owners(old, name))
}

/// Whether a command may write this setting of a remote of its own.
pub(super) fn is_allowed(entry: &Entry, old: &Config, reaches: Reaches) -> bool {
    let (Some(name), Some(Ok(value))) = (&entry.subsection, entry.value.as_deref().map(str::from_utf8)) else {
        return false;
    };
    // A branch may still name a remote that is gone.
    let is_chosen = |known: &Entry| {
        ["remote", "pushremote", "pushdefault"].contains(&&*known.key) && known.value.as_ref() == Some(name)
    };
    let is_new_name = str::from_utf8(name).is_ok_and(|name| is_plain(name, "")) && !old.entries.iter().any(is_chosen);
    match &*entry.key {
        "url" => is_new_name && endpoint(value).is_some_and(|(host, port)| reaches(host, port)),
        "fetch" => value
            .split_once(':')
            .and_then(|(_, local)| local.strip_prefix("refs/remotes/")?.split_once('/'))
            .is_some_and(|(remote, _)| is_plain(remote, "") && !is_owners(old, remote.as_bytes())),
        key => key == "tagopt" || is_mark(entry),
    }
}

/// The text with the right mark on each remote that is not the owner's. Nothing if git would read it otherwise.
pub(super) fn marked(text: &[u8], old: &Config) -> Option<Vec<u8>> {
    let (mut text, mut expected) = (text.to_vec(), Config::parse(text)?);
    let mut names: Vec<_> = expected.entries.iter().filter_map(|entry| added_by(entry, old)).map(Vec::from).collect();
    names.sort();
    names.dedup();
    for name in names {
        let url = entries_of(&expected, &name).find(|entry| entry.key == "url")?;
        let value = Some([HELD_BACK.as_bytes(), url.value.as_deref()?].concat());
        let mark = Entry { key: "pushurl".into(), value, ..url.clone() };
        if expected.entries.contains(&mark) {
            continue;
        }
        // After `git remote set-url`, the old mark names the old URL. Git may have put more keys under its header.
        let stale = entries_of(&expected, &name).find(|entry| is_mark(entry)).cloned();
        if let Some(stale) = stale {
            let header = |entry: &Entry| entry.text().iter().position(|&byte| byte == b'\n');
            let (line, anew) = (stale.text().split_off(header(&stale)?), mark.text().split_off(header(&mark)?));
            let at = text.windows(line.len()).position(|part| part == line)?;
            text.splice(at..at + line.len(), anew);
            *expected.entries.iter_mut().find(|entry| **entry == stale)? = mark;
        } else {
            text.extend(mark.text());
            expected.entries.push(mark);
        }
    }
    (Config::parse(&text)?.entries == expected.entries).then_some(text)
}

fn is_plain(word: &str, also: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter) || also.contains(letter))
}

/// The host and port of a URL that git, curl and SSH can only read in one way.
fn endpoint(url: &str) -> Option<(&str, u16)> {
    let (authority, path, usual) = match url.split_once("://") {
        Some((scheme, rest)) => {
            let ports = [("https", 443), ("http", 80), ("ssh", 22), ("git", 9418)];
            let (authority, path) = rest.split_once('/')?;
            (authority, path, ports.iter().find(|(known, _)| *known == scheme)?.1)
        }
        None => url.split_once(':').map(|(authority, path)| (authority, path, 22))?,
    };
    let (user, address) = authority.split_once('@').unwrap_or(("git", authority));
    let (host, port) = match address.split_once(':') {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (address, usual),
    };
    (is_plain(user, "") && is_plain(host, "") && is_plain(path.trim_start_matches(['/', '~']), "/~+%"))
        .then_some((host, port))
}
