//! What a refused call would have met without the leash. One that would have failed anyway is no denial.

use rustix::fs::{Access, AtFlags, FileType, RenameFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::core::filter::calls::Ipc;
use crate::core::mediator::{Change, Deny, Ending, Location, Object, OpenHow, Operation, Peer, Rename, Status, Tree};
use crate::fs::{self, below, parent_of};
use crate::guard::context::CallContext;

fn unless(fails: bool, error: Errno) -> Result<(), Errno> {
    if fails { Err(error) } else { Ok(()) }
}

pub(crate) fn outcome(context: &CallContext, operation: &Operation, deny: &Deny) -> Result<(), Errno> {
    let tree = context.tree;
    match operation {
        Operation::Open(file, how) => open(context, file, *how),
        Operation::Execute(execution) if execution.file.path.is_empty() => Ok(()),
        Operation::Execute(execution) => {
            runs(context, &execution.file)?;
            if let Deny::File(interpreter, _) = deny { permits(tree, interpreter, Access::EXEC_OK) } else { Ok(()) }
        }
        Operation::Create(file, _) => create(context, file),
        Operation::Bind(_, _, Some(file)) => {
            unless(file.status.is_ok(), Errno::ADDRINUSE).and_then(|()| create(context, file))
        }
        Operation::Remove { file, is_folder } => {
            let found_folder = file.kind()?.is_dir();
            if !file.path.starts_with(b"/proc/") {
                permits(tree, parent_of(&file.path), Access::WRITE_OK | Access::EXEC_OK)?;
            }
            unless(found_folder != *is_folder, if found_folder { Errno::ISDIR } else { Errno::NOTDIR })?;
            change_folder(context, file)?;
            unless(
                found_folder && tree.names_in(&file.path).is_ok_and(|mut names| names.next().is_some()),
                Errno::NOTEMPTY,
            )
        }
        Operation::Rename(operation) => rename(context, operation),
        Operation::Link { from, to } => {
            let source = from.status?;
            create(context, to)?;
            unless(source.device != tree.status(parent_of(&to.path))?.device, Errno::XDEV)?;
            let may_link = owns(context, source) || permits(tree, &from.path, Access::WRITE_OK).is_ok();
            unless(from.is(FileType::Directory) || !may_link, Errno::PERM)
        }
        Operation::Change(file, change) => match (change, owns(context, file.status?)) {
            (Change::Length(_), _) if file.is(FileType::Directory) => Err(Errno::ISDIR),
            (Change::Length(_), _)
            | (Change::Times(_) | Change::SetAttribute { .. } | Change::RemoveAttribute(_), false) => {
                permits(tree, &file.path, Access::WRITE_OK)
            }
            (Change::Owner(user, _), true) if !context.features.is_root => {
                unless(![u32::MAX, file.status?.owner].contains(user), Errno::PERM)
            }
            (_, is_owner) => unless(!is_owner, Errno::PERM),
        },
        Operation::Connect(_, _, peer) => connect(peer),
        Operation::Send(_, datagrams) => datagrams.first().map_or(Ok(()), |(_, peer)| connect(peer)),
        Operation::Object(kind, Object::Use(id) | Object::Remove(id), _) => {
            unless(!object_exists(*kind, *id), Errno::INVAL)
        }
        Operation::Forbidden(call) => forbidden(context, call.number),
        _ => Ok(()),
    }
}

/// The calls that the machine's own settings close to a plain user, those on a missing file, and sockets that no
/// kernel makes.
fn forbidden(context: &CallContext, number: libc::c_long) -> Result<(), Errno> {
    const USER_MODE_ONLY: i32 = 1;
    let [first, second, third, ..] = context.caller.call.arguments.map(|argument| argument as i32);
    let is = |setting: &str, test: fn(i32) -> bool| {
        let text = std::fs::read_to_string(format!("/proc/sys/{setting}")).unwrap_or_default();
        !context.features.is_root && text.trim().parse().is_ok_and(test)
    };
    match number {
        libc::SYS_bpf => unless(is("kernel/unprivileged_bpf_disabled", |value| value != 0), Errno::PERM),
        libc::SYS_perf_event_open => unless(is("kernel/perf_event_paranoid", |value| value > 2), Errno::ACCESS),
        libc::SYS_userfaultfd if first & USER_MODE_ONLY == 0 => {
            unless(is("vm/unprivileged_userfaultfd", |value| value == 0), Errno::PERM)
        }
        libc::SYS_chroot | libc::SYS_umount2 | libc::SYS_swapon | libc::SYS_swapoff | libc::SYS_acct => {
            let path = context.caller.string(context.caller.call.arguments[0]).unwrap_or_default();
            let folder = context.caller.name_of(libc::AT_FDCWD).unwrap_or_default();
            let file = fs::from_bytes(&folder).join(fs::from_bytes(&path));
            unless(context.tree.status(fs::bytes(&file)).err() == Some(Errno::NOENT), Errno::NOENT)
        }
        libc::SYS_socket => socket(first, second, third),
        libc::SYS_socketpair => socket(first, second, third).and(unless(first != libc::AF_TIPC, Errno::OPNOTSUPP)),
        _ => Ok(()),
    }
}

/// Only the usual protocols are tried, since asking for a rare one makes the kernel load its module.
fn socket(family: i32, kind: i32, protocol: i32) -> Result<(), Errno> {
    const FAMILIES: i32 = 46;
    const KINDS: i32 = 11;
    let kind = kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    unless(!(1..FAMILIES).contains(&family), Errno::AFNOSUPPORT)?;
    unless(!(0..KINDS).contains(&kind), Errno::INVAL)?;
    let is_usual = [libc::IPPROTO_TCP, libc::IPPROTO_UDP, libc::IPPROTO_ICMP, libc::IPPROTO_ICMPV6].contains(&protocol);
    if [libc::AF_INET, libc::AF_INET6].contains(&family)
        && [libc::SOCK_STREAM, libc::SOCK_DGRAM].contains(&kind)
        && is_usual
    {
        let (family, kind) = (AddressFamily::from_raw(family as u16), SocketType::from_raw(kind as u32));
        let protocol = std::num::NonZero::new(protocol as u32).map(rustix::net::Protocol::from_raw);
        rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?;
    }
    Ok(())
}

fn owns(context: &CallContext, status: Status) -> bool {
    context.features.is_root || status.owner == rustix::process::geteuid().as_raw()
}

fn open(context: &CallContext, file: &Location, how: OpenHow) -> Result<(), Errno> {
    let is_unnamed = how.has(libc::O_TMPFILE);
    match file.kind() {
        Err(Errno::NOENT) if how.has(libc::O_CREAT) && file.ending == Ending::Name => return create(context, file),
        Err(error) => return Err(error),
        Ok(_) if how.has(libc::O_CREAT | libc::O_EXCL) => return Err(Errno::EXIST),
        Ok(FileType::Directory) => unless(!is_unnamed && (how.writes() || how.has(libc::O_CREAT)), Errno::ISDIR)?,
        Ok(_) if how.has(libc::O_DIRECTORY) => return Err(Errno::NOTDIR),
        Ok(FileType::Symlink) => return Err(Errno::LOOP),
        Ok(FileType::Socket) => return Err(Errno::NXIO),
        Ok(_) => {}
    }
    let mut access = Access::empty();
    access.set(Access::READ_OK, how.flags & libc::O_ACCMODE != libc::O_WRONLY && !is_unnamed);
    access.set(Access::WRITE_OK, how.writes());
    permits(context.tree, &file.path, access)
}

fn create(context: &CallContext, file: &Location) -> Result<(), Errno> {
    match file.status {
        Ok(_) => Err(Errno::EXIST),
        Err(Errno::NOENT) => change_folder(context, file),
        Err(error) => Err(error),
    }
}

/// Whether this user could change the names in the file's folder.
fn change_folder(context: &CallContext, file: &Location) -> Result<(), Errno> {
    let path = parent_of(&file.path);
    let folder = context.tree.status(path)?;
    // The kernel's own file systems take no new names, even from root.
    unless(below(b"/proc", path).is_some(), file.status.map_or(Errno::NOENT, |_| Errno::PERM))?;
    unless(below(b"/sys", path).is_some() && below(b"/sys/fs", path).is_none(), Errno::PERM)?;
    permits(context.tree, path, Access::WRITE_OK | Access::EXEC_OK)?;
    let is_sticky = folder.mode & libc::S_ISVTX != 0 && !owns(context, folder);
    unless(is_sticky && file.status.is_ok_and(|status| !owns(context, status)), Errno::PERM)
}

fn rename(context: &CallContext, Rename { from, to, flags, .. }: &Rename) -> Result<(), Errno> {
    let swaps = flags.contains(RenameFlags::EXCHANGE);
    unless(from.status?.device != context.tree.status(parent_of(&to.path))?.device, Errno::XDEV)?;
    match to.kind() {
        Ok(_) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST),
        Ok(old) if !swaps && old.is_dir() != from.is(FileType::Directory) => {
            Err(if old.is_dir() { Errno::ISDIR } else { Errno::NOTDIR })
        }
        Err(error) if swaps => Err(error),
        _ => change_folder(context, from).and_then(|()| change_folder(context, to)),
    }
}

fn connect(peer: &Peer) -> Result<(), Errno> {
    let Peer::Path(_, file, _) = peer else { return Ok(()) };
    rustix::fs::access(crate::fs::link_to(file), Access::WRITE_OK)?;
    // A datagram socket's `connect` sends nothing, and tells a live socket of any type from one that was left behind.
    let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let tried = rustix::net::connect(probe, &SocketAddrUnix::new(crate::fs::link_to(file))?);
    unless(tried == Err(Errno::CONNREFUSED), Errno::CONNREFUSED)
}

pub(crate) fn runs(context: &CallContext, program: &Location) -> Result<(), Errno> {
    unless(!program.kind()?.is_file(), Errno::ACCESS)?;
    permits(context.tree, &program.path, Access::EXEC_OK)
}

/// Whether the machine has an object with this id.
fn object_exists(kind: Ipc, id: i32) -> bool {
    let table = std::fs::read_to_string(format!("/proc/sysvipc/{}", kind.prefix())).unwrap_or_default();
    table.lines().any(|line| line.split_whitespace().nth(1).is_some_and(|listed| listed.parse() == Ok(id)))
}

/// Whether the file's own permissions would let this user do it.
fn permits(tree: &Tree, path: &[u8], access: Access) -> Result<(), Errno> {
    let (folder, rest) = tree.start(path)?;
    match rustix::fs::accessat(folder, rest, access, AtFlags::empty()) {
        // That mount is read-only because of the leash.
        Err(Errno::ROFS) if tree.view.covering(path) == Some("/proc") => Ok(()),
        result => result,
    }
}

/// The kernel looks for a free descriptor first, so an open that fails with `EMFILE` creates and truncates nothing.
pub(crate) fn has_descriptor_left(context: &CallContext) -> Result<(), Errno> {
    let thread = context.caller.call.thread;
    let is_taken = |number| std::fs::read_link(format!("/proc/{thread}/fd/{number}")).is_ok();
    let is_full = crate::sys::descriptor_limit(thread).is_some_and(|limit| (0..limit).rev().all(is_taken));
    if is_full { Err(Errno::MFILE) } else { Ok(()) }
}
