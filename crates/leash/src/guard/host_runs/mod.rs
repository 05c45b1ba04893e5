//! What the host runs later: the files by which a command could get the owner's git, agent or editor to run its code.
//!
//! Those that are known when a command starts are protected. What git would newly run when it ends is disarmed, and
//! changes to the files that ordinary work has to write are noted.

mod disarm;
mod git;
mod notes;
mod saves;
mod scripts;
mod settings;
mod shell;
mod table;
mod user_folders;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use envelope_types::Denial;

use self::git::{Input, Kind, Survey};
pub(crate) use self::saves::Arming;
use self::scripts::Scripts;
use self::table::{Response, TABLE};
pub(crate) use self::user_folders::UserFolders;
use super::Snapshot;
use super::memo::Memo;
use crate::core::rules::{Effect, Glob, Role, Rule, Rules};
use crate::fs;
use crate::git::Repository;
use crate::grant::GrantSpec;
use crate::grant::pattern::Pattern;
use crate::host::agents::AGENTS;

const SCRIPT: &str = "a script that a hook or a protected setting makes the host run";

/// What was found when a command started.
#[derive(Debug, Default)]
pub(crate) struct Baseline {
    /// Git's inputs. They were there before the command, or it could not make them.
    known: BTreeSet<(PathBuf, Kind)>,
    /// The git folders and worktrees whose hooks were guarded.
    checkouts: BTreeSet<(PathBuf, PathBuf)>,
    /// The scripts that the host runs and that could not be protected.
    unprotected: BTreeSet<PathBuf>,
    /// The real names of the files that git's configuration comes from.
    configs: HashSet<OsString>,
}

/// What to tell the owner when a command has ended.
#[derive(Debug, Default)]
pub(crate) struct Review {
    pub(crate) denials: Vec<Denial>,
    pub(crate) notes: Vec<String>,
}

impl Baseline {
    /// Adds the protect rules for the workspace.
    pub(crate) fn protect(
        rules: &mut Rules,
        spec: &GrantSpec,
        memo: &mut Memo,
        repository: Option<&Repository>,
        user: &UserFolders,
    ) -> io::Result<Self> {
        let (mut baseline, mut survey) = (Self::default(), Survey::new(spec, memo)?);
        spec.workspace.iter().try_for_each(|workspace| survey.workspace(workspace, repository))?;
        survey.inputs.into_iter().for_each(|input| baseline.guard_input(rules, spec, input));
        let Some(workspace) = &spec.workspace else { return Ok(baseline) };

        // With this name, a folder passes for a git folder as soon as `.git` is missing or spoiled.
        let is_git_folder = |folder: &Path| folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        for folder in workspace.ancestors().filter(|folder| spec.is_writable(folder) && !is_git_folder(folder)) {
            let what = "the name that would make git take this folder for its own";
            rules.guard(Rule::new(Effect::Protect, folder.join("HEAD"), what));
        }
        baseline.guard_table(rules, spec, memo, workspace, user)?;
        Ok(baseline)
    }

    fn guard_input(&mut self, rules: &mut Rules, spec: &GrantSpec, Input { path, kind, role, checkout, .. }: Input) {
        self.checkouts.extend(checkout);
        let what = match kind {
            Kind::Pointer => Some("git's pointer to its repository"),
            Kind::Config => Some("git's configuration, which names commands that the host runs"),
            Kind::Hooks => Some("git's hooks, which the host runs"),
            Kind::Script => Some(SCRIPT),
            Kind::Closed | Kind::Index | Kind::Work => None,
        };
        match what {
            Some(what) if is_within_reach(spec, &path) => {
                rules.guard(Rule::new(Effect::Protect, &path, what).role(role))
            }
            None if kind == Kind::Closed => rules.guard_if_closed(&path),
            None if kind == Kind::Work => self.unprotected.extend([fs::lexical(&path), fs::resolve(&path)]),
            _ => {}
        }
        self.configs.extend((kind == Kind::Config).then(|| fs::resolve(&path).into()));
        self.known.insert((path, kind));
    }

    fn guard_table(
        &mut self,
        rules: &mut Rules,
        spec: &GrantSpec,
        memo: &mut Memo,
        workspace: &Path,
        user: &UserFolders,
    ) -> io::Result<()> {
        let (mut scripts, mut absent) = (Scripts::new(spec, workspace), BTreeMap::new());
        for row in TABLE.iter().filter(|row| row.answer != Response::Note) {
            for glob in row.paths {
                // Most clients' folders are absent, and then one look serves all the rows below.
                let top = glob.split('/').next().unwrap_or(glob);
                let is_absent = || {
                    workspace.join(top).symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
                };
                if !glob.contains('*') && *absent.entry(top).or_insert_with(is_absent) {
                    rules.add(Rule { is_absent: true, ..Rule::new(Effect::Protect, workspace.join(glob), row.reason) });
                    continue;
                }
                let mut files = vec![workspace.join(glob)];
                if glob.contains('*') {
                    let pattern = Pattern::new(workspace, Path::new(glob)).map_err(io::Error::other)?;
                    rules.guard_pattern(&pattern, Rule::new(Effect::Protect, "", row.reason));
                    files = matches(memo, pattern.base(), &pattern.glob())?;
                } else if row.answer == Response::Protect && !glob.ends_with("node_modules") {
                    files.extend(links_in(&files[0], Some(workspace))?);
                }
                for file in files {
                    if row.answer == Response::Settings {
                        settings::read(&file, workspace, &mut scripts)?;
                    }
                    rules.guard(Rule::new(Effect::Protect, file, row.reason));
                }
            }
        }
        let usual = AGENTS.iter().flat_map(|agent| agent.hooks).filter_map(|file| spec.host.locate(file));
        for file in usual.chain(user.settings.iter().cloned()).collect::<BTreeSet<_>>() {
            settings::read(&file, workspace, &mut scripts)?;
        }
        for script in scripts.found.into_iter().filter(|script| is_within_reach(spec, &script.path)) {
            if script.is_protected {
                user.guard_beside(rules, &script.path);
                rules.guard(Rule::new(Effect::Protect, script.path, SCRIPT));
            } else {
                self.unprotected.extend([fs::lexical(&script.path), fs::resolve(&script.path)]);
            }
        }
        Ok(())
    }

    pub(crate) fn is_git_config(&self, path: &Path) -> bool {
        self.configs.contains(path.as_os_str())
    }

    /// Whether a command could be behind this input's being armed.
    fn is_new(&self, input: &Input) -> bool {
        input.is_armed && !self.known.contains(&(input.path.clone(), input.kind))
    }
}

fn matches(memo: &mut Memo, folder: &Path, pattern: &str) -> io::Result<Vec<PathBuf>> {
    let names = memo.list(&[fs::bytes(folder), pattern.as_bytes()], || {
        let names = fs::entries(folder)?.into_iter().map(|entry| entry.file_name().into_vec());
        Ok(Some((names.filter(|name| crate::text::fits(pattern, name)).collect(), vec![folder.to_owned()])))
    })?;
    Ok(names.iter().flatten().map(|name| folder.join(fs::from_bytes(name))).collect())
}

/// What a link in a folder of hooks or plugins leads to is run too. One that leads to the whole workspace is left out.
fn links_in(folder: &Path, workspace: Option<&Path>) -> io::Result<Vec<PathBuf>> {
    let links = fs::entries(folder)?.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let is_part = |link: &PathBuf| workspace.is_none_or(|workspace| !workspace.starts_with(fs::resolve(link)));
    Ok(links.map(|link| link.path()).filter(is_part).collect())
}

/// Whether a command could change a file, or a link on the way to it.
fn is_within_reach(spec: &GrantSpec, path: &Path) -> bool {
    // A command may be able to take a name in /tmp that is free.
    let is_open = |path: &Path| spec.is_writable(path) || path.starts_with(crate::core::mediator::TMP);
    is_open(path) || is_open(&fs::resolve(path)) || fs::links_on(path).iter().any(|link| is_open(link))
}

/// Whether the command changed a path, what it holds, a folder above it or a link on the way.
fn is_touched(changed: &BTreeSet<&Path>, path: &Path) -> bool {
    fs::links_on(path).into_iter().chain([fs::resolve(path)]).any(|path| {
        path.ancestors().any(|above| changed.contains(above))
            || changed.range(&*path..).next().is_some_and(|below| below.starts_with(&path))
    })
}

/// Whether this input must not stay as it is.
fn is_due(snapshot: &Snapshot, input: &Input) -> bool {
    // In a linked worktree these are the project's own files, which were just checked out.
    let is_checkout = input.role == Role::Removable && input.kind >= Kind::Hooks;
    snapshot.baseline.is_new(input) && !is_checkout && !snapshot.spec.grants_exactly(&input.path)
}

/// Looks at what a command has left, once all its processes have ended. `changed` has the paths that it created,
/// wrote, renamed onto or removed, and `is_complete` says that none is missing.
pub(crate) fn review(snapshot: &Snapshot, changed: &[PathBuf], is_complete: bool) -> Review {
    let mut review = Review::default();
    let Some(workspace) = snapshot.spec.workspace.as_deref().filter(|_| !changed.is_empty() || !is_complete) else {
        return review;
    };
    let changed = changed.iter().map(PathBuf::as_path).collect();
    let disarmed = disarm::disarm(snapshot, workspace, is_complete.then_some(&changed), &mut review);
    if let Err(error) = disarmed.and(notes::add(snapshot, workspace, &changed, &mut review.notes)) {
        review.notes.push(format!(
                "Leash could not check what the command left for the host to run: {error}. Look at git's config and hooks, also in nested repositories, before you run git here."
            ));
    }
    review
}
