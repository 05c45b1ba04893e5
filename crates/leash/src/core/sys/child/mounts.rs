//! Carries out a plan's mount steps, in the keeper's new mount namespace.
//!
//! Every path is opened with no link in it, and mounts are attached by descriptor, so a running command cannot redirect
//! one by swapping a folder for a link.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use super::plan::{Failure, KeeperPlan, MountKind, MountStep, Step, at};
use super::raw::{Fd, Raw, syscall};

const ATTRIBUTE_READ_ONLY: u64 = 1;
const RECURSIVE: i32 = 0x8000;

pub(crate) fn apply(plan: &KeeperPlan) -> Result<(), Failure> {
    if plan.mounts.is_empty() {
        return Ok(());
    }
    let each = |action: fn(&MountStep) -> Raw<()>| {
        let mut steps = plan.mounts.iter().zip(Step::Mount as i32..);
        steps.try_for_each(|(step, number)| action(step).map_err(|error| (number, error)))
    };
    // A mount that the host makes later would arrive writable, so none is taken.
    let root = open(c"/").map_err(at(Step::ReadOnlyRoot))?;
    set(&root, RECURSIVE, 0, libc::MS_PRIVATE).map_err(at(Step::ReadOnlyRoot))?;
    each(take_copy)?;
    if plan.read_only_root {
        set(&root, RECURSIVE, ATTRIBUTE_READ_ONLY, 0).map_err(at(Step::ReadOnlyRoot))?;
    }
    each(apply_step)
}

fn take_copy(step: &MountStep) -> Raw<()> {
    if let MountKind::Host { source, writable } = &step.kind {
        let copy = core::mem::ManuallyDrop::new(copy(&open(source)?, *writable)?);
        step.copy.store(copy.0, Relaxed);
    }
    Ok(())
}

fn apply_step(step: &MountStep) -> Raw<()> {
    let target = match open(&step.target) {
        // What was to be covered has gone since the plan was made. The interceptor guards its name.
        Err(libc::ENOENT) if !matches!(step.kind, MountKind::Host { writable: true, .. }) => return Ok(()),
        target => target?,
    };
    // SAFETY: in each call, the strings end in NUL.
    let done = unsafe {
        match &step.kind {
            MountKind::Host { .. } => attach(&Fd(step.copy.load(Relaxed)), &target),
            MountKind::ReadOnly => attach(&copy(&target, false)?, &target),
            MountKind::Pin => attach(&copy(&target, true)?, &target),
            MountKind::Seal => set(&target, 0, ATTRIBUTE_READ_ONLY, 0),
            MountKind::New { kind, flags, options } => {
                syscall!(SYS_mount, kind.as_ptr(), step.target.as_ptr(), kind.as_ptr(), *flags, options.as_ptr())
            }
            MountKind::Point { is_folder: true, name } => syscall!(SYS_mkdirat, target.0, name.as_ptr(), 0o700),
            MountKind::Point { name, .. } => syscall!(SYS_mknodat, target.0, name.as_ptr(), libc::S_IFREG | 0o600, 0),
        }
    };
    done.map(drop).or_else(|error| if error == libc::EEXIST { Ok(()) } else { Err(error) })
}

fn open(path: &CStr) -> Raw<Fd> {
    let how = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_NO_SYMLINKS];
    // SAFETY: the path ends in NUL, and the array is the kernel's `open_how`.
    unsafe { syscall!(SYS_openat2, libc::AT_FDCWD, path.as_ptr(), how.as_ptr(), size_of_val(&how)) }
        .map(|fd| Fd(fd as i32))
}

fn copy(source: &Fd, writable: bool) -> Raw<Fd> {
    const CLONE: i32 = 1;
    let flags = CLONE | libc::O_CLOEXEC | libc::AT_EMPTY_PATH | RECURSIVE;
    // SAFETY: the path ends in NUL.
    let copy = Fd(unsafe { syscall!(SYS_open_tree, source.0, c"".as_ptr(), flags) }? as i32);
    if !writable {
        set(&copy, RECURSIVE, ATTRIBUTE_READ_ONLY, 0)?;
    }
    Ok(copy)
}

fn attach(copy: &Fd, target: &Fd) -> Raw {
    const BOTH_BY_DESCRIPTOR: usize = 0x04 | 0x40;
    // SAFETY: the paths end in NUL.
    unsafe { syscall!(SYS_move_mount, copy.0, c"".as_ptr(), target.0, c"".as_ptr(), BOTH_BY_DESCRIPTOR) }
}

fn set(mount: &Fd, flags: i32, attributes: u64, propagation: u64) -> Raw {
    let change = [attributes, 0, propagation, 0];
    // SAFETY: the path ends in NUL, and the array is the kernel's `mount_attr`.
    unsafe {
        syscall!(
            SYS_mount_setattr,
            mount.0,
            c"".as_ptr(),
            flags | libc::AT_EMPTY_PATH,
            change.as_ptr(),
            size_of_val(&change)
        )
    }
}
