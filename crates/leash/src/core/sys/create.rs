//! Creating files under another process's umask, which the kernel takes from the calling thread alone.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::fs::Mode;

use super::child::confine::drop_privileges;
use super::child::raw::{Raw, syscall};
use super::namespaces::{Namespaces, in_child};
use super::os_error;

/// How this thread can take on a umask.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Umask {
    /// It has one of its own.
    Private,
    /// It shares this one with the whole process, because a container's filter refuses `unshare`. A call that needs
    /// another is made by a short-lived child.
    Shared(Option<u32>),
}

impl Umask {
    /// `current` gives the process's umask.
    pub(crate) fn for_this_thread(current: impl FnOnce() -> Option<u32>) -> Self {
        // SAFETY: the thread gets its own copy of the root, the current folder and the umask, which no memory depends on.
        if unsafe { syscall!(SYS_unshare, libc::CLONE_FS) }.is_ok() { Self::Private } else { Self::Shared(current()) }
    }

    /// # Safety
    ///
    /// `call` must keep to the rules for a shared address space.
    unsafe fn with(self, mask: Option<u32>, call: &dyn Fn() -> Raw) -> io::Result<i32> {
        let masked = || {
            mask.map(|mask| rustix::process::umask(Mode::from_raw_mode(mask)));
            call().map(|value| value as i32)
        };
        match self {
            Self::Private => masked().map_err(os_error),
            Self::Shared(own) if mask.is_none() || mask == own => call().map(|value| value as i32).map_err(os_error),
            // SAFETY: `umask` is one raw call, and the caller answers for `call`.
            Self::Shared(_) => unsafe { in_child(&masked) },
        }
    }

    /// `openat2`, whose `open_how` is `how`.
    pub(crate) fn open(self, mask: Option<u32>, folder: BorrowedFd, path: &CStr, how: [u64; 3]) -> io::Result<OwnedFd> {
        // SAFETY: the path ends in NUL, and the array is the kernel's structure. The new descriptor is ours alone.
        unsafe {
            let open = || syscall!(SYS_openat2, folder.as_raw_fd(), path.as_ptr(), how.as_ptr(), size_of_val(&how));
            self.with(mask, &open).map(|fd| OwnedFd::from_raw_fd(fd))
        }
    }

    pub(crate) fn make_folder(self, mask: u32, folder: BorrowedFd, name: &CStr, mode: u32) -> io::Result<()> {
        // SAFETY: the name ends in NUL.
        unsafe { self.with(Some(mask), &|| syscall!(SYS_mkdirat, folder.as_raw_fd(), name.as_ptr(), mode)) }.map(drop)
    }

    pub(crate) fn make_node(self, mask: u32, folder: BorrowedFd, name: &CStr, mode: u32) -> io::Result<()> {
        // SAFETY: the name ends in NUL.
        unsafe { self.with(Some(mask), &|| syscall!(SYS_mknodat, folder.as_raw_fd(), name.as_ptr(), mode, 0)) }
            .map(drop)
    }
}

/// A command's root folder, and what it takes to stand in it.
pub(crate) struct Root<'a> {
    pub(crate) namespaces: &'a Namespaces,
    pub(crate) folder: BorrowedFd<'a>,
    pub(crate) privileges: u32,
}

/// Binds a socket to a path from `folder`. Peers are told the path as it is spelled, so it cannot be given by descriptor.
pub(crate) fn bind(
    socket: BorrowedFd,
    address: &[u8],
    mask: u32,
    folder: BorrowedFd,
    root: Option<Root>,
) -> io::Result<()> {
    // SAFETY: the closure makes raw calls only, on a string that ends in NUL and on the slice with its length.
    unsafe {
        let bind = || {
            if let Some(root) = &root {
                syscall!(SYS_fchdir, root.folder.as_raw_fd())?;
                syscall!(SYS_chroot, c".".as_ptr())?;
                drop_privileges(root.privileges)?;
            }
            syscall!(SYS_fchdir, folder.as_raw_fd())?;
            syscall!(SYS_umask, mask)?;
            syscall!(SYS_bind, socket.as_raw_fd(), address.as_ptr(), address.len()).map(|_| 0)
        };
        root.as_ref().map_or_else(|| in_child(&bind), |root| root.namespaces.inside(&bind)).map(drop)
    }
}
