//! The user and network namespaces that a sandbox's commands share.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::SeqCst};

use rustix::net::{AddressFamily, RecvFlags, SocketType};
use rustix::thread::CapabilitySet;

use super::channel;
use super::plan::Tag;
use super::raw::{self, Fd, Raw, SignalsBlocked, Stack, syscall};

#[derive(Debug)]
pub(crate) struct Namespaces {
    user: OwnedFd,
    net: OwnedFd,
    /// Made in advance, by a child that was inside anyway, since each command needs one for its proxy.
    spare_tcp: Mutex<Option<OwnedFd>>,
}

/// Runs `work` in a short-lived child that shares this process's memory and descriptors, and waits for it.
///
/// # Safety
///
/// `work` must keep to the rules for a shared address space.
pub(super) unsafe fn in_child(work: &dyn Fn() -> Raw<i32>) -> io::Result<i32> {
    type Errand<'a> = (&'a dyn Fn() -> Raw<i32>, AtomicI64);
    extern "C" fn run((work, result): &Errand) -> ! {
        result.store(work().map_or_else(|error| -i64::from(error), i64::from), SeqCst);
        raw::exit(0)
    }
    let (stack, errand): (_, Errand) = (Stack::new()?, (work, AtomicI64::new(-i64::from(libc::ESRCH))));
    let _blocked = SignalsBlocked::new();
    // SAFETY: signals are blocked, and this thread sleeps until the child has exited.
    let child =
        unsafe { raw::clone(libc::CLONE_VFORK | libc::CLONE_FILES, &stack, run, &errand) }.map_err(raw::os_error)?;
    _ = raw::wait(child, 0);
    let result = errand.1.load(SeqCst) as i32;
    if result < 0 { Err(raw::os_error(-result)) } else { Ok(result) }
}

impl Namespaces {
    /// Makes the namespaces, and tries in them what a command's set-up will need. Under Ubuntu's AppArmor rule, or in a
    /// container with parts of `/proc` covered, making them succeeds and using them fails.
    pub(crate) fn create() -> io::Result<Self> {
        let ((ours, theirs), stack) = (channel::pair()?, Stack::new()?);
        let channels = (theirs.as_raw_fd(), ours.as_raw_fd());
        let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNET | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
        let child = {
            let _blocked = SignalsBlocked::new();
            // SAFETY: signals are blocked, `try_out` makes raw calls only, and the child is reaped below.
            unsafe { raw::clone(flags, &stack, try_out, &channels) }.map_err(raw::os_error)?
        };
        drop(theirs);
        let made = map_ids(child).and_then(|()| {
            let open = |name| File::open(format!("/proc/{child}/ns/{name}")).map(OwnedFd::from);
            let (user, net) = (open("user")?, open("net")?);
            match channel::receive(&ours, RecvFlags::empty())? {
                ([tag, ..], spare) if tag == Tag::Ready as i32 => Ok(Self { user, net, spare_tcp: Mutex::new(spare) }),
                ([.., error], _) => Err(raw::os_error(error)),
            }
        });
        raw::kill(child, libc::SIGKILL);
        _ = raw::wait(child, 0);
        made
    }

    /// Like [`in_child`], inside these namespaces.
    ///
    /// # Safety
    ///
    /// The same.
    pub(super) unsafe fn inside(&self, work: &dyn Fn() -> Raw<i32>) -> io::Result<i32> {
        // SAFETY: `setns` involves no memory, and the caller answers for `work`.
        unsafe {
            in_child(&|| {
                syscall!(SYS_setns, self.user.as_raw_fd(), libc::CLONE_NEWUSER)?;
                syscall!(SYS_setns, self.net.as_raw_fd(), libc::CLONE_NEWNET)?;
                work()
            })
        }
    }

    /// Like [`Self::inside`], and makes the next command's socket on the way.
    ///
    /// # Safety
    ///
    /// The same.
    pub(super) unsafe fn inside_and_restock(&self, work: &dyn Fn() -> Raw<i32>) -> io::Result<i32> {
        let spare = AtomicI32::new(-1);
        // SAFETY: the closure adds one raw call. The child shares our descriptors, so the new one is ours alone.
        unsafe {
            let result = self.inside(&|| {
                let socket = syscall!(SYS_socket, libc::AF_INET, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0);
                spare.store(socket.map_or(-1, |fd| fd as i32), SeqCst);
                work()
            });
            *crate::lock(&self.spare_tcp) =
                Some(spare.into_inner()).filter(|&fd| fd >= 0).map(|fd| OwnedFd::from_raw_fd(fd));
            result
        }
    }

    /// A socket of the sandbox's network.
    pub(crate) fn socket(&self, family: AddressFamily, kind: SocketType, protocol: i32) -> io::Result<OwnedFd> {
        if let Some(spare) = crate::lock(&self.spare_tcp)
            .take_if(|_| (family, kind, protocol) == (AddressFamily::INET, SocketType::STREAM, 0))
        {
            return Ok(spare);
        }
        let kind = kind.as_raw() as i32 | libc::SOCK_CLOEXEC;
        // SAFETY: the closure makes one raw call. The child shares our descriptors, so the new one is ours alone.
        unsafe {
            self.inside(&|| syscall!(SYS_socket, family.as_raw(), kind, protocol).map(|fd| fd as i32))
                .map(|fd| OwnedFd::from_raw_fd(fd))
        }
    }
}

/// Everyone keeps their own id. Root maps every id that it has, so that files keep their owners.
fn map_ids(child: i32) -> io::Result<()> {
    let may_map_all =
        rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID);
    if !may_map_all {
        fs::write(format!("/proc/{child}/setgroups"), "deny")?;
    }
    for (file, own) in
        [("uid_map", rustix::process::geteuid().as_raw()), ("gid_map", rustix::process::getegid().as_raw())]
    {
        let identity = |line: &str| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            Some(format!("{0} {0} {1}\n", fields.first()?, fields.get(2)?))
        };
        let map = match may_map_all {
            true => fs::read_to_string(format!("/proc/self/{file}"))?.lines().filter_map(identity).collect(),
            false => format!("{own} {own} 1\n"),
        };
        fs::write(format!("/proc/{child}/{file}"), map)?;
    }
    Ok(())
}

/// Reports an error or hands over a socket, then stays until it is killed or the supervisor is gone.
extern "C" fn try_out(&(channel, supervisors): &(i32, i32)) -> ! {
    drop(Fd(supervisors));
    let mount_proc = || {
        let flags = libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC | libc::MS_RDONLY;
        let (private, root) = ([0, 0, libc::MS_PRIVATE, 0], c"/".as_ptr());
        // SAFETY: the strings end in NUL, and the array is the kernel's `mount_attr`.
        unsafe {
            syscall!(SYS_mount_setattr, libc::AT_FDCWD, root, 0, private.as_ptr(), size_of_val(&private))?;
            syscall!(SYS_mount, c"proc".as_ptr(), c"/proc".as_ptr(), c"proc".as_ptr(), flags, 0)
        }
    };
    let tried =
        raise_loopback().and_then(|socket| mount_proc().and_then(|_| channel::hand_over(channel, &socket, [0; 2])));
    if let Err(error) = tried {
        channel::send(channel, Tag::Failed, 0, error);
    }
    _ = raw::read(channel, &mut [0]);
    raw::exit(0)
}

/// Returns the TCP socket that it used, which is as good as new.
fn raise_loopback() -> Raw<Fd> {
    #[repr(C)]
    struct InterfaceFlags([u8; 16], i16, [u8; 22]);
    let request = InterfaceFlags(*b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0", libc::IFF_UP as i16, [0; 22]);
    // SAFETY: the structure has the size and layout of the kernel's `ifreq`.
    unsafe {
        let socket = Fd(syscall!(SYS_socket, libc::AF_INET, libc::SOCK_STREAM, 0)? as i32);
        syscall!(SYS_ioctl, socket.0, libc::SIOCSIFFLAGS, &raw const request).map(|_| socket)
    }
}
