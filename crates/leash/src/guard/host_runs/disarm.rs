//! Moves aside what git would run in a repository that was new, or newly staged, and so had no guards.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use envelope_types::{Access, Denial, DenialKind};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::git::{Input, Kind, Survey};
use super::{Review, is_touched};
use crate::core::rules::{Need, Role};
use crate::fs;
use crate::git::{self, Config};
use crate::guard::{Snapshot, host_runs};
use crate::text::{printable, shell_word};

/// `changed` is missing if it is not known what the command changed.
pub(super) fn disarm(
    snapshot: &Snapshot,
    workspace: &Path,
    changed: Option<&BTreeSet<&Path>>,
    review: &mut Review,
) -> io::Result<()> {
    let mut memo = crate::lock(&snapshot.memo).clone();
    let (mut tried, mut outcome) = (BTreeSet::new(), Ok(()));
    // One kind at a time: a setting that has been taken out must not get the file that it named moved too.
    loop {
        let mut survey = Survey::new(&snapshot.spec, &mut memo)?;
        survey.workspace(workspace, snapshot.repository.as_ref())?;
        // The command could not change a guarded repository's settings, so the owner has named this since.
        let is_owners = |input: &Input| {
            input.checkout.as_ref().is_some_and(|checkout| snapshot.baseline.checkouts.contains(checkout))
                && changed.is_none_or(|changed| !is_touched(changed, &input.path))
        };
        let is_due = |input: &&Input| {
            host_runs::is_due(snapshot, input)
                && !is_owners(input)
                && !tried.contains(&(input.path.clone(), input.kind))
        };
        let due: Vec<_> = survey.inputs.iter().filter(is_due).collect();
        let Some(kind) = due.iter().map(|input| input.kind).min() else { return outcome };
        if kind != Kind::Closed && changed.is_some_and(|changed| !had_a_part(changed, &survey)) && tried.is_empty() {
            return outcome;
        }
        for input in due.into_iter().filter(|input| input.kind == kind) {
            if tried.insert((input.path.clone(), kind)) {
                let done = if kind == Kind::Closed {
                    reopen(snapshot, input, review)
                } else {
                    move_aside(snapshot, input, review)
                };
                outcome =
                    outcome.and(done.map_err(|error| io::Error::other(format!("{}: {error}", printable(&input.path)))));
            }
        }
    }
}

/// Whether the command changed anything that git relies on. If not, what is new is the owner's own work.
fn had_a_part(changed: &BTreeSet<&Path>, survey: &Survey) -> bool {
    let inputs = survey.inputs.iter().filter(|input| input.kind != Kind::Work);
    let mut paths = inputs.flat_map(|input| input.pointers.iter().chain([&input.path])).chain(&survey.indexes);
    paths.any(|path| is_touched(changed, path))
}

/// The path with the links before its last name followed.
fn entry_of(path: &Path) -> PathBuf {
    path.parent()
        .zip(path.file_name())
        .map_or_else(|| fs::resolve(path), |(folder, name)| fs::resolve(folder).join(name))
}

/// Gives the owner's rights back, on a file whose mode the command could change.
fn open_up(snapshot: &Snapshot, path: &Path) -> io::Result<bool> {
    if !snapshot.rules.decide(fs::bytes(path), Need::Metadata).is_allowed() {
        return Ok(false);
    }
    let file = File::from(fs::open_direct(path, OFlags::PATH)?);
    let metadata = file.metadata()?;
    let mode = metadata.mode() | if metadata.is_dir() { 0o700 } else { 0o600 };
    std::fs::set_permissions(fs::link_to(&file), Permissions::from_mode(mode))?;
    Ok(mode != metadata.mode())
}

/// The owner would open a closed folder to get git working again, and so run whatever it hides.
fn reopen(snapshot: &Snapshot, input: &Input, review: &mut Review) -> io::Result<()> {
    // Each folder that is opened may show a link to the next.
    loop {
        let real = fs::resolve(&input.path);
        let is_closed = |path: &&Path| {
            let lacks = |right| rustix::fs::access(*path, right) == Err(Errno::ACCESS);
            (path.is_dir() && lacks(rustix::fs::Access::EXEC_OK))
                || (*path == real && lacks(rustix::fs::Access::READ_OK))
        };
        match real.ancestors().filter(is_closed).last() {
            Some(closed) if open_up(snapshot, closed)? => review.notes.push(format!(
                "The command closed {}, which git relies on. Leash opened it to you again, to see what git would run.",
                printable(closed)
            )),
            _ => return Ok(()),
        }
    }
}

fn move_aside(snapshot: &Snapshot, input: &Input, review: &mut Review) -> io::Result<()> {
    let own = entry_of(&input.path);
    // Where the file itself is not the command's, the pointer that leads git there is.
    let mut candidates = [own.clone()].into_iter().chain(input.pointers.iter().map(|pointer| entry_of(pointer)));
    let movable = candidates.find(|path| {
        snapshot.rules.decide(fs::bytes(path), Need::Entry).is_allowed()
            && !snapshot.rules.guards_below(fs::bytes(path), true)
    });
    let Some(path) = movable.filter(|path| path.symlink_metadata().is_ok()) else { return Ok(()) };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };

    let is_config = path == own && (input.kind == Kind::Config || input.role == Role::Editable);
    let text = if is_config { fs::found(fs::read_direct(&path, git::MAX_CONFIG))? } else { None };
    let folder = fs::open_direct(parent, OFlags::PATH | OFlags::DIRECTORY)?;
    // A name that the command could guess would be taken already.
    let mut aside = OsString::from(name);
    aside.push(format!(".disarmed-{:08x}", RandomState::new().hash_one(0) as u32));
    let rename = || rustix::fs::renameat(&folder, name, &folder, &aside);
    let mode = path.symlink_metadata()?.mode() & 0o666 | 0o600;
    match rename() {
        Err(Errno::ACCESS) if open_up(snapshot, parent)? => rename()?,
        renamed => renamed?,
    }

    let what = match input.kind {
        _ if path != own => "leads git to a repository that runs a program",
        Kind::Config => "may name a program for git to run",
        Kind::Pointer | Kind::Index => "may lead git to a repository that leash cannot check",
        _ => "is run by git",
    };
    let kept = if text.is_some() { " The settings that name no program stay in force." } else { "" };
    let reason = format!(
        "It {what}, and the host's git would have used it unasked. When the command ended, leash renamed it to {}.{kept}",
        printable(&aside)
    );
    let denial = Denial::new(DenialKind::Open, printable(&path), reason).with_access(Access::Write);
    review.denials.push(if path == own {
        denial.with_remedy(format!("--write {}", shell_word(&path)))
    } else {
        denial
    });

    if let Some(text) = text {
        let entries = Config::parse_start(&text).0.entries.into_iter();
        let inert =
            entries.filter(|entry| !entry.runs_a_program() && (input.kind == Kind::Config || entry.key != "worktree"));
        let mut file = fs::create_new(&folder, name, mode)?;
        file.write_all(&inert.flat_map(|entry| entry.text()).collect::<Vec<_>>())?;
    }
    Ok(())
}
