//! The folder of sockets. Each is named `ROLE.WORKSPACE.NAME`, where the workspace is a hash or `all`.

use std::fs::{DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use leash::Host;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// A leash that runs commands, an interactive view, and `watch --json`.
pub(super) const LEASH: &str = "leash";
pub(super) const VIEW: &str = "view";
pub(super) const JSON: &str = "json";
const ALL: &str = "all";
const KEY: &str = "key";

#[derive(Debug)]
pub(super) struct Folder(File);

/// Someone's socket.
pub(super) struct Peer {
    pub(super) role: String,
    workspace: String,
    pub(super) name: String,
    file: PathBuf,
}

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Nothing stands for every workspace.
fn key_of(workspace: Option<&Path>) -> String {
    workspace.map_or(ALL.into(), |path| blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..16].into())
}

impl Folder {
    pub(super) fn open(host: &Host) -> io::Result<Self> {
        let path = host.control_dir().ok_or_else(|| io::Error::other("set HOME or XDG_STATE_HOME"))?;
        let make = |_| DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| File::open(&path));
        // A clean attempt leaves nothing behind.
        File::open(&path).or_else(|error| if host.is_fresh() { Err(error) } else { make(error) }).map(Self)
    }

    /// Through the descriptor, since a socket's address has room for only 107 bytes.
    fn inside(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    /// Gives the file too. It gets its name only once it listens, or someone could take it for a dead process's.
    pub(super) fn listen(
        &self,
        role: &str,
        workspace: Option<&Path>,
        name: &str,
    ) -> io::Result<(UnixListener, PathBuf)> {
        let (draft, file) = (self.inside(name), self.inside(&format!("{role}.{}.{name}", key_of(workspace))));
        let listener = UnixListener::bind(&draft)?;
        std::fs::rename(&draft, &file).inspect_err(|_| _ = std::fs::remove_file(&draft))?;
        Ok((listener, file))
    }

    pub(super) fn peers(&self, workspace: Option<&Path>) -> Vec<Peer> {
        let peer = |file: PathBuf| {
            let mut parts = file.file_name()?.to_str()?.split('.').map(String::from);
            Some(Peer { role: parts.next()?, workspace: parts.next()?, name: parts.next()?, file: file.clone() })
        };
        let (key, entries) = (key_of(workspace), self.inside("").read_dir().into_iter().flatten().flatten());
        let is_meant = |peer: &Peer| key == ALL || peer.workspace == ALL || peer.workspace == key;
        entries.filter_map(|entry| peer(entry.path())).filter(is_meant).collect()
    }

    /// What a request must begin with. With no listener, some kernels let a command connect to any socket, but not
    /// read this. Only the owner's side makes it, so that a start costs nothing.
    pub(super) fn key(&self, may_make: bool) -> io::Result<String> {
        match std::fs::read_to_string(self.inside(KEY)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_make => {
                let mut draft = tempfile::NamedTempFile::new_in(self.inside(""))?;
                write!(draft, "{:016x}{:016x}", random(), random())?;
                // Someone else may have come first.
                _ = draft.persist_noclobber(self.inside(KEY));
                self.key(false)
            }
            key => key,
        }
    }
}

impl Peer {
    /// It never waits, and the stream does not block. The socket of a process that has been killed is removed.
    pub(super) fn connect(&self) -> io::Result<UnixStream> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        let connected = rustix::net::connect(&socket, &SocketAddrUnix::new(&self.file)?);
        if connected == Err(Errno::CONNREFUSED) {
            _ = std::fs::remove_file(&self.file);
        }
        Ok(connected.map(|()| socket.into())?)
    }
}
