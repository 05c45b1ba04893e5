//! What the shim and the supervisor say to each other, over a Unix socket.
//!
//! The shim sends one [`Request`] with its three streams attached, and then a byte for each signal that it gets. The
//! supervisor sends lines of JSON, each a [`Reply`].

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;

/// More than the kernel lets `execve` take.
const LARGEST: u32 = 8 << 20;

pub(super) struct Request {
    /// What the shim was run as, such as `bash`.
    pub(super) name: OsString,
    /// The shim's id, as the client numbers it.
    pub(super) process: i32,
    pub(super) folder: PathBuf,
    /// The shim has given up its controlling terminal, which is its standard input.
    pub(super) has_terminal: bool,
    pub(super) arguments: Vec<OsString>,
    pub(super) variables: Vec<(OsString, OsString)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    /// For the shim's standard error.
    pub(super) text: String,
    /// Nothing while the command runs.
    pub(super) exit_code: Option<i32>,
    pub(super) signal: Option<i32>,
}

impl Request {
    /// Its length, and then strings that each end in NUL, as none of them can hold one.
    pub(super) fn send(self, mut socket: &std::os::unix::net::UnixStream, streams: [BorrowedFd; 3]) -> io::Result<()> {
        let head = [self.has_terminal.to_string(), self.process.to_string(), self.arguments.len().to_string()]
            .map(OsString::from);
        let variables = self.variables.into_iter().flat_map(|(name, value)| [name, value]);
        let fields = [self.name, self.folder.into()].into_iter().chain(head).chain(self.arguments).chain(variables);
        let body = fields.fold(Vec::new(), |mut body, field| {
            body.extend_from_slice(field.as_bytes());
            body.push(0);
            body
        });
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_be_bytes();
        rustix::net::sendmsg(socket, &[IoSlice::new(&length)], &mut control, SendFlags::NOSIGNAL)?;
        socket.write_all(&body)
    }

    pub(super) async fn receive(socket: &mut UnixStream) -> io::Result<(Self, [OwnedFd; 3])> {
        let (mut length, mut streams) = ([0; 4], Vec::new());
        let first = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let mut parts = [IoSliceMut::new(&mut length)];
            let got = rustix::net::recvmsg(&*socket, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC)?;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(passed) = message {
                    streams.extend(passed);
                }
            }
            Ok(got.bytes)
        };
        let got = socket.async_io(Interest::READABLE, first).await?;
        let malformed = || io::Error::from(io::ErrorKind::InvalidData);
        let length = Some(u32::from_be_bytes(length)).filter(|&it| got == 4 && it <= LARGEST).ok_or_else(malformed)?;
        let mut body = vec![0; length as usize];
        socket.read_exact(&mut body).await?;
        Self::parse(&body).zip(streams.try_into().ok()).ok_or_else(malformed)
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let mut fields = body.strip_suffix(&[0])?.split(|&byte| byte == 0).map(|it| OsString::from_vec(it.into()));
        let (name, folder, has_terminal) = (fields.next()?, fields.next()?.into(), fields.next()? == "true");
        let process = fields.next()?.to_str()?.parse().ok()?;
        let count = fields.next()?.to_str()?.parse().ok()?;
        let arguments = fields.by_ref().take(count).collect();
        let variables = std::iter::from_fn(|| fields.next().zip(fields.next())).collect();
        Some(Self { name, process, folder, has_terminal, arguments, variables })
    }
}
