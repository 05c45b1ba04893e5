//! Agents' own folders, where a grant opens them. They hold state, and beside it what the agent runs in every project.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::{SCRIPT, is_within_reach, links_in};
use crate::core::rules::{Effect, Origin, Rule, Rules};
use crate::fs;
use crate::grant::GrantSpec;
use crate::grant::pattern::Pattern;
use crate::host::agents::{AGENTS, MODULES, OWN_LINKS, ReadOnly};

#[derive(Debug, Default)]
pub(crate) struct UserFolders {
    /// Those that commands may write to, with links followed.
    open: BTreeSet<PathBuf>,
    workspace: Option<PathBuf>,
    /// The files in them that may name scripts.
    pub(super) settings: BTreeSet<PathBuf>,
}

impl UserFolders {
    /// Adds the protect rules for the folders that the grant opens.
    pub(crate) fn protect(rules: &mut Rules, spec: &GrantSpec) -> io::Result<Self> {
        let mut found = Self { workspace: spec.workspace.clone(), ..Self::default() };
        let is_widened = spec.allow.iter().any(|rule| rule.effect == Effect::Write && rule.origin == Origin::Explicit);
        // Following links costs system calls, which the usual command, with no grant beyond its workspace, is spared.
        let is_open =
            |folder: &PathBuf| spec.is_writable(folder) || is_widened && spec.is_writable(&fs::resolve(folder));
        for (agent, row) in AGENTS.iter().flat_map(|agent| agent.read_only.iter().map(move |row| (agent, row))) {
            for folder in agent.places(row.folder, |path| spec.host.locate(path)).into_iter().filter(is_open) {
                found.guard_row(rules, spec, &folder, row)?;
                if spec.host.home() != Some(&folder) && found.open.insert(fs::resolve(&folder)) {
                    found.guard_row(rules, spec, &folder, &MODULES)?;
                }
            }
        }
        Ok(found)
    }

    fn guard_row(&mut self, rules: &mut Rules, spec: &GrantSpec, folder: &Path, row: &ReadOnly) -> io::Result<()> {
        let entries = if row.paths.iter().any(|name| name.contains('*')) { fs::entries(folder)? } else { vec![] };
        for name in row.paths {
            let mut files = vec![folder.join(name)];
            if name.contains('*') {
                let pattern = Pattern::new(folder, &Path::new(".").join(name)).map_err(io::Error::other)?;
                rules.guard_pattern(&pattern, Rule::new(Effect::Protect, "", row.reason));
                let matches = entries.iter().filter(|it| crate::text::fits(name, it.file_name().as_encoded_bytes()));
                files = matches.map(|entry| entry.path()).collect();
            }
            for file in files {
                let links = links_in(&file, self.workspace.as_deref())?;
                self.settings.extend(row.names_scripts.then(|| file.clone()));
                for path in links.into_iter().filter(|link| is_within_reach(spec, &fs::resolve(link))).chain([file]) {
                    rules.guard(Rule::new(Effect::Protect, path, row.reason));
                }
            }
        }
        Ok(())
    }

    /// The part of a path below the open folder that it lies in. The workspace is not the agent's, wherever it lies.
    fn within<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let below = self.open.iter().find_map(|folder| path.strip_prefix(folder).ok())?;
        self.workspace.as_ref().is_none_or(|workspace| !path.starts_with(workspace)).then_some(below)
    }

    /// A script loads what lies beside it, and an agent keeps no state there.
    pub(super) fn guard_beside(&self, rules: &mut Rules, script: &Path) {
        let real = fs::resolve(script);
        let folder = real.parent().filter(|folder| self.within(folder).is_some_and(|below| below != Path::new("")));
        if let Some(folder) = folder.filter(|it| self.workspace.as_ref().is_none_or(|below| !below.starts_with(it))) {
            rules.guard(Rule::new(Effect::Protect, folder, SCRIPT));
        }
    }

    /// Whether the agent, when it next runs on the host, could write its state through a link at this path or below.
    pub(crate) fn refuses_link(&self, path: &[u8]) -> bool {
        self.within(fs::from_bytes(path)).is_some_and(|below| !OWN_LINKS.iter().any(|own| below == Path::new(own)))
    }
}
