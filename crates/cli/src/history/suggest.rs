//! `leash-cli suggest`: the smallest config that would have allowed the recorded denials.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use envelope_types::{Denial, DenialKind};
use leash::net::HostRule;
use leash::{Grant, Request, printable, shell_word};
use serde_json::json;
use tools::Settings;

use crate::options::SessionOptions;
use crate::output;

/// Each entry has the number of refusals that it would have prevented.
#[derive(Default)]
struct Suggestion {
    read: BTreeMap<PathBuf, u64>,
    write: BTreeMap<PathBuf, u64>,
    hosts: BTreeMap<String, u64>,
    left_out: Vec<(String, &'static str)>,
}

pub(crate) fn execute(options: &SessionOptions) -> Result<u8> {
    let settings = options.sources().load()?;
    let workspace = super::filed_under(settings.workspace.clone());
    let denials = super::open_existing(&settings.host)?.map(|store| store.denials(&workspace)).transpose()?;

    let current = settings.grant()?;

    // What is still refused under this grant is hidden or protected.
    let mut widest = Settings::new(settings.host, settings.workspace);
    (widest.config.fs.hide, widest.config.fs.protect) = (settings.config.fs.hide, settings.config.fs.protect);
    widest.config.fs.write.push("/".into());
    let widest = widest.grant()?;

    let mut suggestion = Suggestion::default();
    for denial in denials.unwrap_or_default() {
        if let Err(why) = suggestion.add(&denial, &current, &widest) {
            suggestion.left_out.push((denial.target, why));
        }
    }
    suggestion.merge_nested();
    let Suggestion { read, write, hosts, left_out } = &suggestion;
    match options.place.json {
        true => output::print_json(&json!({ "read": read, "write": write, "allow": hosts, "left_out": left_out })),
        false => output::print(&suggestion.toml()),
    }
    .map(|()| 0)
}

impl Suggestion {
    fn add(&mut self, denial: &Denial, current: &Grant, widest: &Grant) -> Result<(), &'static str> {
        const GRANTED: &str = "allowed by now";
        const NO_FLAG: &str = "no grant allows it";
        let allows = |grant: &Grant, request| grant.check(&request).is_ok_and(|decision| decision.allowed);
        let (flag, word) = denial.remedy.as_deref().and_then(|remedy| remedy.split_once(' ')).ok_or(NO_FLAG)?;
        if (denial.kind, flag) == (DenialKind::Net, "--allow-host") {
            let host = if word == shell_word(&denial.target) { &denial.target } else { word.trim_matches('\'') };
            let rule: HostRule = host.parse().map_err(|_| NO_FLAG)?;
            if allows(current, Request::Net(host.to_owned())) {
                return Err(GRANTED);
            }
            *self.hosts.entry(rule.to_string()).or_default() += denial.count;
            return Ok(());
        }
        let (list, request): (_, fn(PathBuf) -> Request) = match flag {
            "--read" => (&mut self.read, Request::Read),
            "--write" => (&mut self.write, Request::Write),
            _ => return Err(NO_FLAG),
        };
        let target = Path::new(&denial.target);
        let path = target.ancestors().find(|path| shell_word(path) == word).ok_or("a config cannot spell its name")?;
        if allows(current, request(target.to_owned())) {
            return Err(GRANTED);
        }
        let is_open = |path: &Path| allows(widest, request(path.to_owned()));
        if !is_open(target) || !is_open(path) {
            return Err("hidden or protected");
        }
        let real = path.canonicalize().ok().filter(|real| real == path).ok_or("no longer there")?;
        let home = widest.host().home().map(|home| home.canonicalize().unwrap_or_else(|_| home.to_owned()));
        // Such a folder, like `~/.config` or `/etc`, also holds much that the host runs unasked.
        let holds_hidden = || {
            let hidden = widest.hidden().unwrap_or_default();
            hidden.iter().any(|(hidden, _)| hidden.starts_with(&real) && hidden.exists())
        };
        if widest.host().is_too_wide(&real)
            || home.is_some_and(|home| home.starts_with(&real))
            || (flag == "--write" && holds_hidden())
        {
            return Err("too wide a folder would have to be granted");
        }
        *list.entry(real).or_default() += denial.count;
        Ok(())
    }

    /// Drops each path that another entry covers, and gives its count to that entry.
    fn merge_nested(&mut self) {
        let (read, write) = (std::mem::take(&mut self.read), std::mem::take(&mut self.write));
        // Folders sort before what is in them.
        let covering = |list: &BTreeMap<PathBuf, u64>, path: &Path| {
            path.ancestors().find(|above| list.contains_key(*above)).map(PathBuf::from)
        };
        for (path, count) in write {
            *self.write.entry(covering(&self.write, &path).unwrap_or(path)).or_default() += count;
        }
        for (path, count) in read {
            let list = if covering(&self.write, &path).is_some() { &mut self.write } else { &mut self.read };
            *list.entry(covering(list, &path).unwrap_or(path)).or_default() += count;
        }
    }

    fn toml(&self) -> String {
        let files = list("read", &self.read) + &list("write", &self.write);
        let tables = [("fs", files), ("net", list("allow", &self.hosts))];
        let mut text: String = tables
            .iter()
            .filter(|(_, keys)| !keys.is_empty())
            .map(|(name, keys)| format!("\n[{name}]\n{keys}"))
            .collect();
        let heading = if text.is_empty() {
            "# Nothing to suggest.\n"
        } else {
            "# Review this, then add it to leash.toml. Nothing was applied.\n"
        };
        // The targets are not named, so that none is pasted in by mistake.
        let mut counts = BTreeMap::<_, usize>::new();
        self.left_out.iter().for_each(|(_, why)| *counts.entry(why).or_default() += 1);
        for (why, count) in counts {
            let _ = write!(text, "\n# {count} left out: {}. --json names them.", printable(why));
        }
        format!("{heading}{}\n", text.trim_end())
    }
}

/// A JSON string is a TOML string too.
fn list(key: &str, entries: &BTreeMap<impl serde::Serialize, u64>) -> String {
    let line = |(entry, count): (_, &u64)| {
        format!("    {}, # refused {count} time{}\n", json!(entry), if *count == 1 { "" } else { "s" })
    };
    if entries.is_empty() {
        String::new()
    } else {
        format!("{key} = [\n{}]\n", entries.iter().map(line).collect::<String>())
    }
}
