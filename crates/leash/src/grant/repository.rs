//! The workspace's git folder, and the files in a workspace that the host later runs unasked.

use std::path::Path;

use super::pattern::Pattern;
use super::{Effect, Role, Rule, Rules, Terms};
use crate::git::{Config, Repository};
use crate::paths;

const AGENT: &str = "an agent's configuration, which names commands that the host runs";
const IGNORED: &str = "the list of files that an agent's own tools may not read";
const EDITOR: &str = "an editor's configuration, which names commands that the host runs";
const CONFIG: &str = "git's configuration, which names commands that the host runs";
const HOOKS: &str = "git's hooks, which the host runs";
const POINTER: &str = "git's pointer to its repository";

const PROTECTED: &[(&str, &str)] = &[
    ("leash.toml", "leash's configuration"),
    (".mcp.json", AGENT),
    (".claude/settings.json", AGENT),
    (".claude/settings.local.json", AGENT),
    (".claude/settings*.json", AGENT),
    (".codex/config.toml", AGENT),
    (".gemini/settings.json", AGENT),
    (".geminiignore", IGNORED),
    (".cursor/mcp.json", AGENT),
    (".cursor/cli.json", AGENT),
    (".cursorignore", IGNORED),
    (".vscode/settings.json", EDITOR),
    (".vscode/tasks.json", EDITOR),
    (".vscode/mcp.json", EDITOR),
];

/// A submodule's name may hold slashes, and its git folder may have submodules of its own.
const MAX_DEPTH: u8 = 12;

/// Write access to a git folder that lies outside the workspace.
pub(super) fn reach(terms: &Terms) -> Vec<Rule> {
    let Some(repository) = &terms.repository else { return vec![] };
    let outside = !terms.is_writable(&repository.common);
    Vec::from_iter(outside.then(|| Rule::new(Effect::Write, &repository.common, "the workspace's git folder")))
}

pub(super) fn protect(rules: &mut Rules, terms: &Terms, workspace: &Path, repository: Option<&Repository>) {
    for (glob, what) in PROTECTED {
        if let Ok(pattern) = Pattern::new(workspace, Path::new(glob)) {
            rules.guard_pattern(&pattern, Rule::new(Effect::Protect, "", *what));
        }
    }
    if workspace.join(".git").symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        pointer(rules, &workspace.join(".git"));
    }
    if let Some(repository) = repository {
        git_folder(rules, terms, &repository.common, Some(&repository.worktree), 0);
    }
}

fn pointer(rules: &mut Rules, path: &Path) {
    rules.add(Rule::new(Effect::Protect, path, POINTER));
}

fn git_folder(rules: &mut Rules, terms: &Terms, folder: &Path, worktree: Option<&Path>, depth: u8) {
    rules.guard_if_closed(&folder.join("worktrees"));
    let config = Config::read(&folder.join("config"));
    let own_worktree = config.get("core.worktree").map(|path| paths::lexical(&folder.join(paths::from_bytes(path))));
    let worktree = worktree.or(own_worktree.as_deref());

    rules.guard(Rule::new(Effect::Protect, folder.join("config"), CONFIG).role(Role::GitConfig));
    rules.guard(Rule::new(Effect::Protect, folder.join("hooks"), HOOKS));
    rules.guard(Rule::new(Effect::Protect, folder.join("config.worktree"), CONFIG));
    rules.guard_if_closed(folder);
    pointer(rules, &folder.join("commondir"));
    let linked: Vec<_> = paths::entries(&folder.join("worktrees")).map(|entry| entry.path()).collect();
    linked.iter().for_each(|linked| linked_worktree(rules, terms, linked));
    if let Some(worktree) = worktree {
        let named = |key| config.all(key).chain(terms.git.config.all(key)).filter_map(|value| terms.git.expand(value));
        for hooks in named("core.hookspath")
            .map(|hooks| worktree.join(hooks))
            .filter(|hooks| !worktree.starts_with(paths::lexical(hooks)))
        {
            // Husky points git at generated stubs in `.husky/_`, which run the scripts beside that folder.
            let hooks = if hooks.ends_with(".husky/_") { hooks.with_file_name("") } else { hooks };
            rules.guard(Rule::new(Effect::Protect, paths::lexical(&hooks), HOOKS));
        }
        if worktree.join(".git").is_file() {
            pointer(rules, &worktree.join(".git"));
        }
    }
    for included in config.includes().filter_map(|value| terms.git.expand(value)) {
        rules.guard(Rule::new(Effect::Protect, paths::lexical(&folder.join(included)), CONFIG));
    }
    submodules(rules, terms, &folder.join("modules"), depth);
    linked.iter().for_each(|linked| submodules(rules, terms, &linked.join("modules"), depth));
}

/// Removing a worktree that lies in a writable folder gains a command nothing: it could make a repository of its own
/// there anyway. Any other worktree would be left pointing at a name that the next command could fill.
fn linked_worktree(rules: &mut Rules, terms: &Terms, folder: &Path) {
    let named = paths::read_direct(&folder.join("gitdir"), 4096);
    let back = named.as_ref().ok().map(|name| paths::lexical(&folder.join(paths::from_bytes(name.trim_ascii_end()))));
    let is_disposable = |back: &Path| {
        let is_ours = terms.workspace.iter().zip(back.parent()).any(|(workspace, root)| workspace.starts_with(root));
        !is_ours && (terms.is_writable(back) || back.try_exists().is_ok_and(|exists| !exists))
    };
    let role = if back.as_deref().is_some_and(is_disposable) { Role::Removable } else { Role::Plain };
    rules.guard(Rule::new(Effect::Protect, folder.join("config.worktree"), CONFIG).role(role));
    rules.guard_if_closed(folder);
    let back = back.filter(|back| back.is_file() && back.ends_with(".git"));
    for path in ["commondir", "gitdir"].map(|name| folder.join(name)).into_iter().chain(back) {
        rules.add(Rule::new(Effect::Protect, path, POINTER).role(role));
    }
}

fn submodules(rules: &mut Rules, terms: &Terms, folder: &Path, depth: u8) {
    rules.guard_if_closed(folder);
    let entries = paths::entries(folder);
    for entry in entries.filter(|entry| depth < MAX_DEPTH && entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        if entry.path().join("config").is_file() {
            git_folder(rules, terms, &entry.path(), None, depth + 1);
        } else {
            submodules(rules, terms, &entry.path(), depth + 1);
        }
    }
}
