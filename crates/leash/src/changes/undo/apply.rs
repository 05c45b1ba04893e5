//! Carrying a plan out, in a workspace that is not trusted: every path is opened through no link.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::plan::{Plan, Target, folders_of};
use crate::changes::contents::Contents;
use crate::changes::journal::{Journal, Spot, Step};
use crate::changes::state::{Name, Stamp, State, pin};
use crate::fs;

struct Hands<'a> {
    roots: &'a [Name],
    contents: &'a Contents,
    journal: &'a Journal,
    /// The name under which each file is written, before it is moved to its own.
    draft: String,
    /// Folders that are known to be open to this user.
    opened: HashSet<Vec<u8>>,
    /// What folders get at the end, when nothing more has to be written in them.
    last: BTreeMap<Vec<u8>, State>,
    /// Where each file has been restored, so that its other names become links to it again.
    restored: HashMap<Stamp, Vec<u8>>,
}

fn spot<'a>(path: &'a [u8], now: &State) -> Spot<'a> {
    Spot { path, inode: now.exists().then_some(now.stamp.inode) }
}

/// A failure comes with its path.
pub(super) fn apply(
    plan: &mut Plan,
    roots: &[Name],
    contents: &Contents,
    journal: &Journal,
    id: &str,
) -> Result<(), (Vec<u8>, io::Error)> {
    let (draft, opened, last, restored) =
        (format!(".leash-undo-{id}"), HashSet::new(), BTreeMap::new(), HashMap::new());
    let mut hands = Hands { roots, contents, journal, draft, opened, last, restored };
    let at = |path: &[u8]| {
        let path = path.to_vec();
        move |error| (path, error)
    };
    for (path, target) in plan.targets.iter().rev() {
        match hands.clear(path, &target.state) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty && !target.state.exists() => {
                let inside = [path, &b"/"[..]].concat();
                let is_explained =
                    plan.left.range(inside.clone()..).next().is_some_and(|left| left.starts_with(&inside));
                plan.left.extend((!is_explained && plan.spared.is_empty()).then(|| path.clone()));
            }
            cleared => cleared.map_err(at(path))?,
        }
    }
    for (path, target) in plan.targets.iter().filter(|(_, target)| target.state.exists()) {
        hands.restore(path, target).map_err(at(path))?;
    }
    for (path, state) in std::mem::take(&mut hands.last).iter().rev() {
        hands.set_attributes(path, state).map_err(at(path))?;
    }
    Ok(())
}

/// An owner that this user cannot give is left, and then so are the bits that would run the file as this user.
fn dress(file: &std::os::fd::OwnedFd, state: &State) -> io::Result<()> {
    let now = State::from(rustix::fs::fstat(file)?);
    let (user, group) = (Some(Uid::from_raw(state.owner.0)), Some(Gid::from_raw(state.owner.1)));
    let is_owned = now.owner == state.owner || rustix::fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH).is_ok();
    if now.kind() != FileType::Symlink {
        let mode = if is_owned || now.is_folder() { state.mode } else { state.mode & !0o6000 };
        rustix::fs::chmod(fs::link_to(file), Mode::from_raw_mode(mode))?;
    }
    Ok(())
}

impl Hands<'_> {
    fn record(&self, step: Step, perform: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.journal.record(step, perform)
    }

    /// Makes the folders above a path writable for now. With `create`, it also makes them.
    fn open_way(&mut self, path: &[u8], create: bool) -> io::Result<()> {
        if self.opened.contains(fs::parent_of(path)) {
            return Ok(());
        }
        for folder in folders_of(self.roots, path) {
            let now = State::of(folder)?;
            if !now.is_folder() && !create {
                break;
            } else if !now.is_folder() {
                self.remove(folder, &now)?;
                self.make_folder(folder, 0o777)?;
            } else if now.mode & 0o700 != 0o700 && now.owner.0 == rustix::process::geteuid().as_raw() {
                self.set_attributes(folder, &State { mode: now.mode | 0o700, ..now.clone() })?;
                self.last.entry(folder.to_vec()).or_insert(now);
            }
            self.opened.insert(folder.to_vec());
        }
        Ok(())
    }

    /// Removes what is at a path, unless it can be turned into `wanted` or replaced by it in one step.
    fn clear(&mut self, path: &[u8], wanted: &State) -> io::Result<()> {
        self.open_way(path, false)?;
        let now = State::of(path)?;
        if wanted.exists() && wanted.is_folder() == now.is_folder() { Ok(()) } else { self.remove(path, &now) }
    }

    fn remove(&mut self, path: &[u8], now: &State) -> io::Result<()> {
        if now.exists() {
            let (folder, name) = fs::split(fs::from_bytes(path))?;
            let flags = if now.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            self.record(Step::Remove(spot(path, now)), || Ok(rustix::fs::unlinkat(folder, name, flags)?))?;
            self.opened.remove(path);
            self.last.remove(path);
        }
        Ok(())
    }

    fn make_folder(&self, path: &[u8], mode: u32) -> io::Result<()> {
        let (folder, name) = fs::split(fs::from_bytes(path))?;
        let make = || Ok(rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(mode))?);
        self.record(Step::Create(Spot { path, inode: None }), make)
    }

    fn set_attributes(&self, path: &[u8], state: &State) -> io::Result<()> {
        let file = pin(path)?;
        let now = State::from(rustix::fs::fstat(&file)?);
        if now.kind() != state.kind() {
            return Err(Errno::STALE.into());
        }
        self.record(Step::Attributes(spot(path, &now)), || dress(&file, state))
    }

    fn restore(&mut self, path: &[u8], Target { state, class, near, now: planned }: &Target) -> io::Result<()> {
        self.open_way(path, true)?;
        let (now, is_index) = (State::of(path)?, class.is_index(path));
        if state.is_folder() {
            self.last.insert(path.to_vec(), state.clone());
            return if now.is_folder() { Ok(()) } else { self.make_folder(path, 0o700) };
        }
        // What the plan saw has its digest, if one is needed.
        let now = State {
            digest: planned.as_ref().filter(|seen| seen.stamp == now.stamp).and_then(|seen| seen.digest),
            ..now
        };
        let is_one_file = now.is_file() && now.stamp.inode == state.stamp.inode;
        // A change through another name of the file would change the mode there too.
        if self.contents.has_bytes(&now, state, *near, is_index) && (is_one_file || now.links == 1) {
            return self.set_attributes(path, state);
        }
        let content = || self.contents.open(state, *near, is_index).ok_or(io::Error::from(Errno::STALE));
        let is_root = folders_of(self.roots, path).is_empty();
        if state.is_file() && now.is_file() && (is_root || (is_one_file && (2..=state.links).contains(&now.links))) {
            self.overwrite(path, &now, content()?)?;
            self.set_attributes(path, state)?;
        } else {
            self.replace(path, &now, state, content)?;
        }
        if state.is_file() {
            self.journal.restored(path, state.stamp);
            self.restored.entry(state.stamp).or_insert_with(|| path.to_vec());
        }
        Ok(())
    }

    /// For a file whose other names were changed with it, or whose folder is not ours to write in.
    fn overwrite(&self, path: &[u8], now: &State, mut content: File) -> io::Result<()> {
        self.set_attributes(path, &State { mode: now.mode | 0o200, ..now.clone() })?;
        self.record(Step::Write(spot(path, now)), || {
            let file = fs::open_direct(fs::from_bytes(path), OFlags::WRONLY | OFlags::TRUNC | OFlags::NONBLOCK)?;
            io::copy(&mut content, &mut File::from(file)).map(drop)
        })
    }

    fn replace(
        &self,
        path: &[u8],
        now: &State,
        state: &State,
        content: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<()> {
        let (folder, name) = fs::split(fs::from_bytes(path))?;
        let draft = fs::from_bytes(path).with_file_name(&self.draft);
        let draft = fs::bytes(&draft);
        let make = || -> io::Result<()> {
            match (state.kind(), self.restored.get(&state.stamp)) {
                (FileType::RegularFile, Some(twin)) => {
                    let twin = pin(twin)?;
                    rustix::fs::linkat(CWD, fs::link_to(&twin), &folder, &self.draft, AtFlags::SYMLINK_FOLLOW)?;
                }
                (FileType::RegularFile, None) => {
                    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                    let file = rustix::fs::openat(&folder, &self.draft, flags, Mode::RUSR | Mode::WUSR)?;
                    io::copy(&mut content()?, &mut File::from(file))?;
                }
                (FileType::Symlink, _) => rustix::fs::symlinkat(&state.target.0[..], &folder, &self.draft)?,
                (kind @ (FileType::Fifo | FileType::Socket), _) => {
                    rustix::fs::mknodat(&folder, &self.draft, kind, Mode::empty(), 0)?
                }
                _ => return Err(Errno::OPNOTSUPP.into()),
            }
            dress(&pin(draft)?, state)
        };
        let made = self.record(Step::Create(Spot { path: draft, inode: None }), make).and_then(|()| {
            let step = Step::Move { from: spot(draft, &State::of(draft)?), to: spot(path, now), swaps: false };
            self.record(step, || Ok(rustix::fs::renameat(&folder, &self.draft, &folder, name)?))
        });
        made.inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &self.draft, AtFlags::empty()))
    }
}
