//! The smallest config that would have allowed some denials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use envelope_types::{Denial, DenialKind};
use leash::net::{HostRule, socket_name};
use leash::{Decision, Grant, Host, Request, shell_word};

use crate::{Error, Settings};

/// What to add to a config. Each entry has the number of refusals that it would have prevented.
#[derive(Debug, Clone, Default)]
pub struct Suggestion {
    /// For `fs.read`.
    pub read: BTreeMap<PathBuf, u64>,
    /// For `fs.write`.
    pub write: BTreeMap<PathBuf, u64>,
    /// For `net.allow`.
    pub hosts: BTreeMap<String, u64>,
    /// The target of each denial that gets no entry, and why.
    pub left_out: Vec<(String, &'static str)>,
}

type Allows = Box<dyn Fn(Request) -> bool>;

/// What each denial is held against, worked out once.
struct Grants<'a> {
    current: Allows,
    widest: Allows,
    /// Those that exist.
    hidden: Vec<PathBuf>,
    home: Option<PathBuf>,
    host: &'a Host,
}

fn allows(grant: &Grant) -> Result<Allows, Error> {
    let check = grant.checker()?;
    Ok(Box::new(move |request| matches!(check(&request), Ok(Decision { allowed: true, .. }))))
}

impl Suggestion {
    /// Leaves out what `settings` allow already, hide or protect, and folders that are too wide to grant.
    pub fn new(settings: Settings, denials: Vec<Denial>) -> Result<Self, Error> {
        let current = settings.grant()?;
        // What is still refused under this grant is hidden or protected.
        let mut widest = Settings::new(settings.host, settings.workspace);
        (widest.config.fs.hide, widest.config.fs.protect) = (settings.config.fs.hide, settings.config.fs.protect);
        widest.config.fs.write.push("/".into());
        let widest = widest.grant()?;

        let hidden = widest.hidden()?.into_iter().map(|(path, _)| path).filter(|path| path.exists()).collect();
        let host = widest.host();
        let home = host.home().map(|home| home.canonicalize().unwrap_or_else(|_| home.to_owned()));
        let grants = Grants { current: allows(&current)?, widest: allows(&widest)?, hidden, home, host };

        let mut suggestion = Self::default();
        for denial in denials {
            if let Err(why) = suggestion.add(&denial, &grants) {
                suggestion.left_out.push((denial.target, why));
            }
        }
        suggestion.merge_nested();
        Ok(suggestion)
    }

    fn add(&mut self, denial: &Denial, grants: &Grants<'_>) -> Result<(), &'static str> {
        const GRANTED: &str = "allowed by now";
        const NO_FLAG: &str = "no grant allows it";
        const UNSPELLED: &str = "a config cannot spell its name";
        let Grants { current, widest, hidden, home, host } = grants;
        let (flag, word) = denial.remedy.as_deref().and_then(|remedy| remedy.split_once([' ', '='])).ok_or(NO_FLAG)?;
        if (denial.kind, flag) == (DenialKind::Net, "--allow-host") {
            let rule: HostRule = match socket_name(&denial.target).is_some() {
                true => format!("{}/", denial.target).parse(),
                false => word.trim_matches('\'').parse(),
            }
            .map_err(|_| NO_FLAG)?;
            if rule.unix_path().is_some() && shell_word(rule.to_string()) != word {
                return Err(UNSPELLED);
            }
            if current(Request::Net(rule.to_string())) {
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
        let path = target.ancestors().find(|path| shell_word(path) == word).ok_or(UNSPELLED)?;
        if current(request(target.to_owned())) {
            return Err(GRANTED);
        }
        let is_open = |path: &Path| widest(request(path.to_owned()));
        if !is_open(target) || !is_open(path) {
            return Err("hidden or protected");
        }
        let real = path.canonicalize().ok().filter(|real| real == path).ok_or("no longer there")?;
        // Such a folder, like `~/.config` or `/etc`, also holds much that the host runs unasked.
        let holds_hidden = || hidden.iter().any(|hidden| hidden.starts_with(&real));
        if host.is_too_wide(&real)
            || home.as_ref().is_some_and(|home| home.starts_with(&real))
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
}
