//! Where each file gets its content from. Names that were one file become one file again, and a file that only moved is
//! moved back.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::plan::{Plan, Target};
use crate::access::walk;
use crate::changes::class::{Class, is_for_builds};
use crate::changes::content::Content;
use crate::changes::contents::Contents;
use crate::changes::state::{FileId, Name, Source, State, file};
use crate::fs;

/// In the order in which they are carried out.
pub(super) enum Fill {
    /// It has the content already, or needs none.
    Stay,
    /// For a file whose other names are not known, or whose folder is not ours to write in.
    InPlace(Option<Content>),
    /// The file at this path now, which has to go from there.
    Take(Name),
    /// The file at this path now, which stays there.
    Link(Name),
    /// With the content, if that is in a file which the undo may move or remove.
    Copy(Option<Content>),
    /// The file that this other target gets.
    Join(usize),
}

/// One for each target.
pub(super) fn choose(
    plan: &Plan,
    roots: &[Name],
    workspace: Option<&[u8]>,
    contents: &Contents,
) -> io::Result<Vec<Fill>> {
    let (all, family) = (|| plan.targets.iter().chain(&plan.settled), |state: &State| contents.family(state));
    let is_same = |a: &State, b: &State| contents.same_bytes(a, b) == Some(true);
    // For each file that had several names, how many of them are to have it.
    let mut linked: HashMap<FileId, u32> =
        all().filter_map(|it| file(&it.want)).filter(|want| want.links > 1).map(|want| (family(want), 0)).collect();
    all()
        .filter_map(|it| file(&it.want))
        .for_each(|want| _ = linked.entry(family(want)).and_modify(|names| *names += 1));
    let stays = |target: &Target| {
        file(&target.now).zip(file(&target.want)).is_some_and(|(now, want)| {
            let is_alone = now.links == 1 && [now, want].iter().all(|state| !linked.contains_key(&family(state)));
            (family(now) == family(want) || is_alone) && is_same(now, want) && target.goal.is_some()
        })
    };
    let mut live = HashMap::<FileId, Vec<(Name, Arc<State>)>>::new();
    all()
        .filter_map(|it| it.real.clone().zip(file(&it.now).cloned()))
        .for_each(|it| live.entry(family(&it.1)).or_default().push(it));
    let wanted = plan
        .targets
        .iter()
        .filter(|it| matches!(it.class, Class::Source | Class::Ignored))
        .filter_map(|it| file(&it.want));
    let has_more_names = |want: &&Arc<State>| linked.get(&family(want)).is_some_and(|names| *names < want.links);
    // An earlier undo of another of its names may have made the file anew.
    let is_at_hand = |want: &State| live.get(&family(want)).into_iter().flatten().any(|(_, now)| is_same(now, want));
    let sought: HashSet<_> =
        wanted.filter(has_more_names).filter(|want| !is_at_hand(want)).map(|want| family(want)).collect();
    for root in roots.iter().filter(|_| !sought.is_empty()) {
        _ = walk(root, |path, kind| {
            if let Some(now) = kind
                .is_file()
                .then(|| State::at_resolved(path).ok()?)
                .flatten()
                .filter(|now| sought.contains(&family(now)))
            {
                let now = State { source: Some(Source::Live(path.into())), ..now };
                live.entry(family(&now)).or_default().push((path.into(), now.into()));
            }
            !is_for_builds(path)
        });
    }

    let (mut fills, mut first, mut room) =
        (Vec::from_iter(plan.targets.iter().map(|_| Fill::Stay)), HashMap::<FileId, usize>::new(), 0);
    let is_in_place = |target: &Target| {
        file(&target.now).zip(file(&target.want)).is_some_and(|(now, want)| {
            let has_unknown_names = linked.get(&family(want)).is_some_and(|names| *names < want.links)
                && (2..=want.links).contains(&now.links);
            roots.contains(&target.path()) || has_unknown_names && family(now) == family(want)
        })
    };
    let (in_place, others): (Vec<_>, Vec<_>) =
        plan.targets.iter().enumerate().filter(|(_, it)| !stays(it)).partition(|(_, it)| is_in_place(it));
    for (at, target) in in_place.into_iter().chain(others) {
        let Some(want) = file(&target.want) else { continue };
        let twin = first
            .get(&family(want))
            .copied()
            .filter(|&twin| file(&plan.targets[twin].want).is_some_and(|it| is_same(it, want)));
        let holders = || {
            live.get(&family(want)).into_iter().flatten().filter(|(_, now)| is_same(now, want)).map(|(path, _)| path)
        };
        let goes = |path: &&Name| plan.at(path).is_some_and(|holder| !stays(holder) && !is_in_place(holder));
        let mut content = || {
            let (content, holder) = contents.find(want).ok_or(Errno::STALE)?;
            room +=
                if workspace.is_some_and(|it| fs::below(it, &target.path()).is_some()) { content.room() } else { 0 };
            Ok::<_, Errno>(matches!(holder.source, Some(Source::Live(_))).then_some(content))
        };
        fills[at] = match (
            twin,
            holders().find(|path| !goes(path)).filter(|_| linked.contains_key(&family(want))),
            holders().find(goes),
        ) {
            _ if is_in_place(target) => Fill::InPlace(content()?),
            (Some(twin), ..) => Fill::Join(twin),
            (_, Some(stays), _) => Fill::Link(stays.clone()),
            (_, _, Some(goes)) => Fill::Take(goes.clone()),
            _ => Fill::Copy(content()?),
        };
        if linked.contains_key(&family(want)) || matches!(fills[at], Fill::Take(_)) {
            first.entry(family(want)).or_insert(at);
        }
    }
    // Better not to begin than to stop between a database and its log.
    let disk = workspace.and_then(|workspace| rustix::fs::statvfs(workspace).ok()).filter(|disk| disk.f_blocks > 0);
    match disk.map(|disk| {
        if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail }.saturating_mul(disk.f_frsize)
    }) {
        Some(free) if free < room => {
            Err(io::Error::other(format!("the old content needs {room} bytes, and the disk has {free}")))
        }
        _ => Ok(fills),
    }
}
