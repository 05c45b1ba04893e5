//! Turns what is to be hidden or protected into plain rules, by what the file system holds now.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

use super::pattern::Pattern;
use crate::core::rules::{Effect, Origin, Role, Rule, Rules};
use crate::fs;

impl Rules {
    /// Adds a hide or protect rule for a path both as it is spelled and where its links lead.
    pub(crate) fn guard(&mut self, mut rule: Rule) {
        let real = match fs::open_direct(&rule.path, OFlags::PATH) {
            Err(error) if fs::may_hold_links(error) => fs::resolve(&rule.path),
            found => {
                // The owner's rules are always looked at again, since the strength that is reported rests on them.
                rule.is_absent = found.err() == Some(Errno::NOENT)
                    && rule.origin != Origin::Explicit
                    && !rule.path.components().any(|name| name == Component::ParentDir);
                fs::lexical(&rule.path)
            }
        };
        if real != rule.path {
            // Replacing a link on the way would leave the rule behind. The link alone is pinned by this.
            let role = if rule.role == Role::Removable { rule.role } else { Role::Plain };
            for path in fs::links_on(&rule.path) {
                self.add(Rule { path, effect: Effect::Protect, role, ..rule.clone() });
            }
        }
        let respelled = self.respell(fs::bytes(&real), &|folder| fs::ignores_case(fs::from_bytes(folder)));
        self.add(Rule { path: respelled.map_or(real, |path| fs::from_bytes(&path).into()), ..rule });
    }

    /// Hides the folder that keeps this user from looking into `folder`, if one does. A command could have closed it,
    /// to open it again once the rules for what it holds had been left out.
    pub(crate) fn guard_if_closed(&mut self, folder: &Path) {
        let is_closed = |path: &Path, access| rustix::fs::access(path, access) == Err(Errno::ACCESS);
        if is_closed(folder, Access::READ_OK | Access::EXEC_OK) && !folder.is_file() {
            let outermost = folder.ancestors().filter(|path| is_closed(path, Access::EXEC_OK)).last().unwrap_or(folder);
            let what = "a folder that leash cannot look into until `chmod u+rx` on the host opens it";
            self.guard(Rule::new(Effect::Hide, fs::lexical(outermost), what));
        }
    }

    /// Like [`Self::guard`], for a glob.
    pub(crate) fn guard_pattern(&mut self, pattern: &Pattern, rule: Rule) {
        if pattern.is_literal() {
            self.guard(Rule { path: pattern.base().to_owned(), ..rule });
        } else {
            let base = fs::resolve(pattern.base());
            let respelled = self.respell(fs::bytes(&base), &|folder| fs::ignores_case(fs::from_bytes(folder)));
            let base = respelled.map_or(base, |path| fs::from_bytes(&path).into());
            self.add_glob(Arc::new(pattern.with_base(base.clone())), Rule { path: base, ..rule });
        }
    }

    /// The hide or protect rules that hold, each as a path and the glob below it.
    pub(crate) fn guarded(&self, effect: Effect) -> Vec<(PathBuf, Option<String>)> {
        let paths = self.literal().iter().filter(|rule| rule.effect == effect && self.holds(rule));
        let globs = self.globs().iter().filter(|(_, rule)| rule.effect == effect);
        let globs = globs.map(|(pattern, rule)| (rule.path.clone(), Some(pattern.glob())));
        paths.map(|rule| (rule.path.clone(), None)).chain(globs).collect()
    }

    /// Whether the owner has granted some path under this folder by name.
    pub(crate) fn grants_below(&self, folder: &[u8]) -> bool {
        let is_below = |rule: &Rule| rule.path.starts_with(fs::from_bytes(folder));
        self.literal().iter().any(|rule| !rule.is_guard() && rule.origin == Origin::Explicit && is_below(rule))
    }
}
