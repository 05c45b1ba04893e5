//! The user and network namespaces that a sandbox's commands share.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::SeqCst};

use rustix::net::{AddressFamily, RecvFlags, SocketType};
use rustix::thread::CapabilitySet;

use super::channel;
use super::child::channel::{hand_over, send};
use super::child::confine::drop_privileges;
use super::child::plan::Tag;
use super::child::raw::{self, Fd, Raw, syscall};
use super::stack::{SignalsBlocked, Stack};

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
pub(crate) unsafe fn in_child(work: &dyn Fn() -> Raw<i32>) -> io::Result<i32> {
    type Task<'a> = (&'a dyn Fn() -> Raw<i32>, AtomicI64);
    extern "C" fn run((work, result): &Task) -> ! {
        result.store(work().map_or_else(|error| -i64::from(error), i64::from), SeqCst);
        raw::exit(0)
    }
    let (stack, task): (_, Task) = (Stack::new()?, (work, AtomicI64::new(-i64::from(libc::ESRCH))));
    let _blocked = SignalsBlocked::new();
    // SAFETY: signals are blocked, and this thread sleeps until the child has exited.
    let child = unsafe { raw::clone(libc::CLONE_VFORK | libc::CLONE_FILES, stack.top(), run, &task) }
        .map_err(super::os_error)?;
    _ = raw::wait(child, 0);
    let result = task.1.load(SeqCst) as i32;
    if result < 0 { Err(super::os_error(-result)) } else { Ok(result) }
}

impl Namespaces {
    /// Makes the namespaces, and tries in them what a command's set-up will need. Under Ubuntu's AppArmor rule, or in a
    /// container with parts of `/proc` covered, making them succeeds and using them fails.
    pub(crate) fn create() -> io::Result<Self> {
        let ((ours, theirs), stack) = (channel::pair()?, Stack::new()?);
        let channels = (theirs.as_raw_fd(), ours.as_raw_fd(), host_has_ipv6());
        let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNET | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
        let child = {
            let _blocked = SignalsBlocked::new();
            // SAFETY: signals are blocked, `probe_namespaces` makes raw calls only, and the child is reaped below.
            unsafe { raw::clone(flags, stack.top(), probe_namespaces, &channels) }.map_err(super::os_error)?
        };
        drop(theirs);
        let made = map_ids(child).and_then(|()| {
            let open = |name| File::open(format!("/proc/{child}/ns/{name}")).map(OwnedFd::from);
            let (user, net) = (open("user")?, open("net")?);
            match channel::receive(&ours, RecvFlags::empty())? {
                ([tag, ..], spare) if tag == Tag::Ready as i32 => Ok(Self { user, net, spare_tcp: Mutex::new(spare) }),
                ([.., error], _) => Err(super::os_error(error)),
            }
        });
        raw::kill(child, libc::SIGKILL);
        _ = raw::wait(child, 0);
        made
    }

    /// Like [`in_child`], inside these namespaces.
    ///
    /// Root enters the user namespace too, though a write there clears a setgid bit. From outside, the user who made it
    /// has every capability over its network.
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
            *crate::core::sync::lock(&self.spare_tcp) =
                Some(spare.into_inner()).filter(|&fd| fd >= 0).map(|fd| OwnedFd::from_raw_fd(fd));
            result
        }
    }

    /// A socket of the sandbox's network.
    pub(crate) fn socket(&self, family: AddressFamily, kind: SocketType, protocol: i32) -> io::Result<OwnedFd> {
        if let Some(spare) = crate::core::sync::lock(&self.spare_tcp)
            .take_if(|_| (family, kind, protocol) == (AddressFamily::INET, SocketType::STREAM, 0))
        {
            return Ok(spare);
        }
        let kind = kind.as_raw() as i32 | libc::SOCK_CLOEXEC;
        // SAFETY: the closure makes raw calls only. The child shares our descriptors, so the new one is ours alone.
        unsafe {
            // A netlink socket keeps the privileges of whoever made it.
            let make = || drop_privileges(0).and_then(|_| syscall!(SYS_socket, family.as_raw(), kind, protocol));
            self.inside(&|| make().map(|fd| fd as i32)).map(|fd| OwnedFd::from_raw_fd(fd))
        }
    }

    /// A pair of Unix sockets, whose abstract names are those of the sandbox's network.
    pub(crate) fn socket_pair(&self, kind: SocketType) -> io::Result<[OwnedFd; 2]> {
        let (kind, pair) = (kind.as_raw() as i32 | libc::SOCK_CLOEXEC, [const { AtomicI32::new(-1) }; 2]);
        // SAFETY: as above, and the array is the two integers that the kernel writes.
        unsafe {
            self.inside(&|| syscall!(SYS_socketpair, libc::AF_UNIX, kind, 0, pair.as_ptr()).map(|_| 0))?;
            Ok(pair.map(|fd| OwnedFd::from_raw_fd(fd.into_inner())))
        }
    }
}

/// Everyone keeps their own id. Root maps every id that it has, so that files keep their owners.
fn map_ids(child: i32) -> io::Result<()> {
    let may_map_all =
        rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID);
    if !may_map_all {
        std::fs::write(format!("/proc/{child}/setgroups"), "deny")?;
    }
    for (file, own) in
        [("uid_map", rustix::process::geteuid().as_raw()), ("gid_map", rustix::process::getegid().as_raw())]
    {
        let identity = |line: &str| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            Some(format!("{0} {0} {1}\n", fields.first()?, fields.get(2)?))
        };
        let map = match may_map_all {
            true => std::fs::read_to_string(format!("/proc/self/{file}"))?.lines().filter_map(identity).collect(),
            false => format!("{own} {own} 1\n"),
        };
        std::fs::write(format!("/proc/{child}/{file}"), map)?;
    }
    Ok(())
}

/// Reports an error or hands over a socket, then stays until it is killed or the supervisor is gone.
extern "C" fn probe_namespaces(&(channel, supervisors, has_ipv6): &(i32, i32, bool)) -> ! {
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
        raise_loopback(has_ipv6).and_then(|socket| mount_proc().and_then(|_| hand_over(channel, &socket, [0; 2])));
    if let Err(error) = tried {
        send(channel, Tag::Failed, 0, error);
    }
    _ = raw::read(channel, &mut [0]);
    raw::exit(0)
}

/// Whether the host has an IPv6 address other than `::1`.
fn host_has_ipv6() -> bool {
    std::fs::read_to_string("/proc/net/if_inet6").is_ok_and(|table| table.lines().any(|line| !line.ends_with(" lo")))
}

/// Returns the TCP socket that it used, which is as good as new.
///
/// `getaddrinfo` with `AI_ADDRCONFIG` takes a family to be missing if its only address is `127.0.0.1` or `::1`, even
/// for `localhost`. So the interface gets a second address in each family that the host has.
fn raise_loopback(has_ipv6: bool) -> Raw<Fd> {
    #[repr(C)]
    struct InterfaceFlags([u8; 16], i16, [u8; 22]);
    let up = InterfaceFlags(*b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0", libc::IFF_UP as i16, [0; 22]);
    // SAFETY: the structure has the size and layout of the kernel's `ifreq`.
    let (socket, routes) = unsafe {
        let socket = Fd(syscall!(SYS_socket, libc::AF_INET, libc::SOCK_STREAM, 0)? as i32);
        syscall!(SYS_ioctl, socket.0, libc::SIOCSIFFLAGS, &raw const up)?;
        (socket, syscall!(SYS_socket, libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_ROUTE))
    };
    if let Ok(routes) = routes.map(|routes| Fd(routes as i32)) {
        add_address(&routes, [libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST], [127, 0, 0, 2]);
        if has_ipv6 {
            add_address(&routes, [libc::AF_INET6 as u8, 64, 0, 0], (0xfe80 << 112 | 1_u128).to_be_bytes());
        }
    }
    Ok(socket)
}

/// `kind` is the family, the prefix's length, flags and the scope. The `ioctl` for this would add an alias, which
/// programs take for another interface. A failure is ignored, since new namespaces may have IPv6 switched off.
fn add_address<const N: usize>(routes: &Fd, kind: [u8; 4], address: [u8; N]) {
    const LOOPBACK_INDEX: u32 = 1;
    #[repr(C)]
    struct Request<const N: usize>(u32, [u16; 2], [u32; 2], [u8; 4], u32, [u16; 2], [u8; N]);
    let (size, flags) = (size_of::<Request<N>>(), (libc::NLM_F_REQUEST | libc::NLM_F_CREATE) as u16);
    let attribute = [4 + N as u16, libc::IFA_LOCAL];
    let request = Request(size as u32, [libc::RTM_NEWADDR, flags], [0; 2], kind, LOOPBACK_INDEX, attribute, address);
    // SAFETY: the kernel reads the structure's size, which is its `nlmsghdr`, `ifaddrmsg` and one `rtattr`.
    _ = unsafe { syscall!(SYS_write, routes.0, &raw const request, size) };
}
