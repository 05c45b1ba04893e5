//! Carrying a plan out, in a workspace that is not trusted: every path is opened through no link.
//!
//! First all that has to go is removed, or set aside if it is needed elsewhere. Then the folders are put in place, and
//! then what they hold.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid};
use rustix::io::Errno;

use super::fill::Fill;
use super::plan::Target;
use crate::access::{self, permitted, pin, split};
use crate::changes::content::{Content, SMALL};
use crate::changes::contents::Contents;
use crate::changes::journal::{Journal, Spot, Step};
use crate::changes::state::{Name, State, is_folder};
use crate::fs::{self, below, parent_of};

struct Writer<'a> {
    roots: &'a [Name],
    contents: Contents,
    journal: &'a Journal,
    /// The start of the names under which things wait for their own.
    prefix: String,
    /// By its old path, where each is that was set aside.
    aside: HashMap<Name, Name>,
}

fn spot(path: &[u8]) -> io::Result<Spot> {
    Ok(Spot::of(path, State::at(path)?.as_ref()))
}

/// Gives the folders that stay because they are not empty. A failure comes with its path.
pub(super) fn apply(
    targets: Vec<Target>,
    fills: Vec<Fill>,
    roots: &[Name],
    contents: Contents,
    journal: &Journal,
    id: &str,
) -> Result<Vec<Name>, (Name, io::Error)> {
    let mut writer = Writer { roots, contents, journal, prefix: format!(".leash-undo-{id}"), aside: HashMap::new() };
    let taken: HashSet<&Name> =
        fills.iter().filter_map(|fill| if let Fill::Take(path) = fill { Some(path) } else { None }).collect();
    let going = targets.iter().filter(|target| is_folder(&target.now) && (target.leaves || target.is_cleared()));
    let (going, mut not_empty): (HashSet<&[u8]>, Vec<Name>) =
        (going.filter_map(|target| target.real.as_deref()).collect(), vec![]);
    for (target, path) in targets.iter().rev().filter_map(|target| Some((target, target.real.as_ref()?))) {
        let cleared = if target.leaves || taken.contains(path) {
            let outermost =
                fs::from_bytes(path).ancestors().map(fs::bytes).filter(|folder| going.contains(folder)).last();
            writer.set_aside(path, parent_of(outermost.unwrap_or(path)))
        } else if target.is_cleared() {
            writer.remove(path)
        } else {
            Ok(())
        };
        match cleared {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty && target.want.is_none() => {
                not_empty.extend((!not_empty.iter().any(|inner| below(path, inner).is_some())).then(|| path.clone()));
            }
            cleared => cleared.map_err(|error| (path.clone(), error))?,
        }
    }

    let moves = Vec::from_iter(targets.iter().filter_map(|target| target.arrives.clone().zip(target.goal.clone())));
    let now_at = |path: &Name| {
        let innermost = moves.iter().filter(|(from, _)| below(from, path).is_some()).max_by_key(|(from, _)| from.len());
        innermost.and_then(|(from, to)| path.moved(from, to)).unwrap_or_else(|| path.clone())
    };
    let twins: HashMap<usize, Option<Name>> = fills
        .iter()
        .filter_map(|fill| if let Fill::Join(at) = fill { Some((*at, targets[*at].goal.clone())) } else { None })
        .collect();
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    for (Target { goal, want, arrives, .. }, fill) in targets.into_iter().zip(fills) {
        match goal.zip(want) {
            Some((path, want)) if want.is_folder() => folders.push((path, want, arrives)),
            Some((path, want)) => files.push((path, want, fill)),
            None => {}
        }
    }
    folders.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    for (path, _, arrives) in &folders {
        writer.place_folder(path, arrives.as_ref()).map_err(|error| (path.clone(), error))?;
    }
    files.sort_by_key(|(.., fill)| matches!(fill, Fill::Join(_)));
    for (path, want, fill) in files {
        let fill = match fill {
            Fill::Link(holder) => Fill::Link(now_at(&holder)),
            Fill::Join(at) => Fill::Link(twins.get(&at).cloned().flatten().unwrap_or_default()),
            fill => fill,
        };
        writer.restore(&path, &want, fill).map_err(|error| (path.clone(), error))?;
    }
    for (path, want, _) in folders.iter().rev() {
        writer.set_attributes(path, want).map_err(|error| (path.clone(), error))?;
    }
    not_empty.reverse();
    Ok(not_empty)
}

/// An owner that this user cannot give is left, and then so are the bits that would run the file as this user.
fn set_owner_and_mode(file: &OwnedFd, state: &State) -> io::Result<()> {
    let now = State::of(file)?;
    let (user, group) = (Some(Uid::from_raw(state.owner.0)), Some(Gid::from_raw(state.owner.1)));
    let is_owned = now.owner == state.owner || rustix::fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH).is_ok();
    if now.kind() != FileType::Symlink {
        let mode = if is_owned || now.is_folder() { state.mode } else { state.mode & !0o6000 };
        rustix::fs::chmod(fs::link_to(file), Mode::from_raw_mode(mode))?;
    }
    Ok(())
}

impl Writer<'_> {
    fn record<T>(&self, step: Step, perform: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.journal.record(step, None, perform)
    }

    /// Makes a call on a name in its folder.
    fn at<T>(
        &self,
        step: fn(Spot) -> Step,
        path: &[u8],
        call: impl Fn(&OwnedFd, &[u8]) -> Result<T, Errno>,
    ) -> io::Result<T> {
        let (folder, name) = split(path)?;
        self.record(step(spot(path)?), || Ok(permitted(&[&folder], || call(&folder, name))?))
    }

    fn remove(&self, path: &[u8]) -> io::Result<()> {
        let Some(now) = State::at(path)? else { return Ok(()) };
        let flags = if now.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        self.at(Step::Remove, path, |folder, name| rustix::fs::unlinkat(folder, name, flags))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> io::Result<()> {
        let ((a, old), (b, new), moved) = (split(from)?, split(to)?, pin(from)?);
        let rename = || Ok(permitted(&[&a, &b, &moved], || rustix::fs::renameat(&a, old, &b, new))?);
        self.record(Step::Move(spot(from)?, spot(to)?), rename)
    }

    fn set_aside(&mut self, path: &Name, folder: &[u8]) -> io::Result<()> {
        let aside = Name::from([folder, format!("/{}-{}", self.prefix, self.aside.len()).as_bytes()].concat());
        self.rename(path, &aside).map(|()| _ = self.aside.insert(path.clone(), aside))
    }

    /// Makes the folders above a path, as far as they lie in a root.
    fn make_way(&self, path: &[u8]) -> io::Result<()> {
        let mut missing = Vec::new();
        for folder in fs::from_bytes(path).ancestors().skip(1).map(fs::bytes) {
            if !self.roots.iter().any(|root| below(root, folder).is_some())
                || State::at(folder)?.is_some_and(|it| it.is_folder())
            {
                break;
            }
            missing.push(folder);
        }
        missing.into_iter().rev().try_for_each(|folder| self.make_folder(folder, 0o777))
    }

    fn make_folder(&self, path: &[u8], mode: u32) -> io::Result<()> {
        self.remove(path)?;
        self.at(Step::Create, path, |folder, name| rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(mode)))
    }

    fn place_folder(&self, path: &[u8], arrives: Option<&Name>) -> io::Result<()> {
        self.make_way(path)?;
        match arrives.and_then(|old| self.aside.get(old)) {
            Some(aside) => self.rename(aside, path),
            None if State::at(path)?.is_some_and(|now| now.is_folder()) => Ok(()),
            None => self.make_folder(path, 0o700),
        }
    }

    fn set_attributes(&self, path: &[u8], state: &State) -> io::Result<()> {
        let file = pin(path)?;
        match State::of(&file)? {
            now if now.kind() != state.kind() => Err(Errno::STALE.into()),
            now if (now.mode, now.owner) == (state.mode, state.owner) => Ok(()),
            now => self.record(Step::Attributes(Spot::of(path, Some(&now))), || set_owner_and_mode(&file, state)),
        }
    }

    fn restore(&self, path: &[u8], want: &State, fill: Fill) -> io::Result<()> {
        self.make_way(path)?;
        let content = |open: Option<Content>| open.or_else(|| Some(self.contents.find(want)?.0)).ok_or(Errno::STALE);
        match fill {
            Fill::Stay if want.is_file() => {}
            Fill::InPlace(open) => {
                let (content, flags) = (content(open)?, OFlags::WRONLY | OFlags::TRUNC);
                self.record(Step::Write(spot(path)?), || content.copy_to(&access::open(path, flags)?))?;
            }
            Fill::Take(old) => {
                let (is_replacing, now) = (State::at(path)?.is_some(), Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
                self.rename(self.aside.get(&old).ok_or(Errno::STALE)?, path)?;
                // So that a build notices.
                let touch = |folder: &OwnedFd, name: &[u8]| {
                    rustix::fs::utimensat(
                        folder,
                        name,
                        &Timestamps { last_access: now, last_modification: now },
                        AtFlags::SYMLINK_NOFOLLOW,
                    )
                };
                _ = is_replacing.then(|| self.at(Step::Times, path, touch));
            }
            Fill::Link(holder) => {
                let file = pin(&holder)?;
                let link = |folder: &OwnedFd, name: &[u8]| {
                    rustix::fs::linkat(CWD, fs::link_to(&file), folder, name, AtFlags::SYMLINK_FOLLOW)
                };
                if State::at(path)?.is_none_or(|now| State::of(&file).is_ok_and(|it| it.inode() != now.inode())) {
                    self.replace(path, false, |draft| self.at(Step::Create, draft, link))?;
                }
            }
            Fill::Copy(open) => {
                let (content, flags) =
                    (content(open)?, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
                self.replace(path, content.size() > SMALL, |draft| {
                    let file =
                        File::from(self.at(Step::Create, draft, |folder, name| {
                            rustix::fs::openat(folder, name, flags, Mode::RUSR)
                        })?);
                    content.copy_to(&file).and_then(|()| set_owner_and_mode(&file.into(), want))
                })?;
            }
            Fill::Stay | Fill::Join(_) => self.replace(path, false, |draft| {
                self.at(Step::Create, draft, |folder, name| match (&want.target, want.kind()) {
                    (Some(target), _) => rustix::fs::symlinkat(&target[..], folder, name),
                    (_, kind @ (FileType::Fifo | FileType::Socket)) => {
                        rustix::fs::mknodat(folder, name, kind, Mode::empty(), 0)
                    }
                    _ => Err(Errno::OPNOTSUPP),
                })
            })?,
        }
        self.set_attributes(path, want).map(|()| self.journal.restored(path, want))
    }

    /// `make` is given the path itself if that is free and the file quick to make, and otherwise one beside it.
    fn replace(&self, path: &[u8], is_slow: bool, make: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let beside =
            (is_slow || State::at(path)?.is_some()).then(|| [parent_of(path), b"/", self.prefix.as_bytes()].concat());
        let draft = beside.as_deref().unwrap_or(path);
        let made = make(draft).and_then(|()| beside.as_ref().map_or(Ok(()), |draft| self.rename(draft, path)));
        let is_ours = |error: &&io::Error| error.kind() != io::ErrorKind::AlreadyExists;
        // The journal has its entry open still, and may have no room for more.
        _ = made
            .as_ref()
            .err()
            .filter(is_ours)
            .map(|_| split(draft).map(|(folder, name)| rustix::fs::unlinkat(folder, name, AtFlags::empty())));
        made
    }
}
