//! The owner's side: following each leash of a workspace, and asking one of them for something.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leash::Host;

use super::folder::{Folder, JSON, LEASH, Peer, VIEW, random};
use super::wire::{Choice, Notice, Request, line, source_of};
use crate::{Error, lock};

/// A leash that is suspended does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// The running leashes of one user.
#[derive(Clone)]
pub struct Remote(Arc<(Folder, String)>);

/// Follows them until the process ends. Dropping it lets no later one find it.
pub struct Watch {
    _remote: Remote,
    socket: PathBuf,
}

fn notices(stream: UnixStream) -> impl Iterator<Item = Notice> {
    // A line from a newer leash is passed over.
    BufReader::new(stream).split(b'\n').map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok())
}

impl Remote {
    /// Fails if there is no state folder to write in.
    pub fn open(host: &Host) -> Result<Self, Error> {
        let opened = Folder::open(host).and_then(|folder| folder.key(true).map(|key| Self(Arc::new((folder, key)))));
        opened.map_err(|error| Error::failed(format!("cannot reach leash's state: {error}")))
    }

    fn leashes(&self, workspace: Option<&Path>) -> impl Iterator<Item = Peer> {
        self.0.0.peers(workspace).into_iter().filter(|peer| peer.role == LEASH)
    }

    fn send(&self, peer: &Peer, request: &Request, patience: Option<Duration>) -> io::Result<UnixStream> {
        let mut stream = peer.connect()?;
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(patience))?;
        stream.write_all(&line(&(&self.0.1, request))).map(|()| stream)
    }

    /// What each leash of a workspace, or of all, says of itself now. A suspended one's list is empty.
    pub fn status(&self, workspace: Option<&Path>) -> Vec<Vec<Notice>> {
        let asked = self.leashes(workspace).filter_map(|peer| self.send(&peer, &Request::Status, Some(PATIENCE)).ok());
        Vec::from_iter(asked).into_iter().map(|stream| notices(stream).collect()).collect()
    }

    fn request(&self, id: &str, request: &Request) -> Result<(), Error> {
        let peer = self.leashes(None).find(|peer| peer.name == source_of(id));
        let stream = peer.and_then(|peer| self.send(&peer, request, Some(PATIENCE)).ok());
        let unknown = || Error::NotFound(format!("no running leash has `{}`", crate::text::excerpt(id)));
        match notices(stream.ok_or_else(unknown)?).next() {
            Some(Notice::Done { error }) => error.map_or(Ok(()), |error| Err(Error::NotFound(error))),
            _ => Err(Error::failed("that leash does not answer; it may be suspended")),
        }
    }

    /// Answers the question with this id.
    pub fn answer(&self, id: &str, choice: Choice) -> Result<(), Error> {
        self.request(id, &Request::Answer { id: id.into(), choice })
    }

    /// Ends the tree of the command with this id.
    pub fn stop(&self, id: &str) -> Result<(), Error> {
        self.request(id, &Request::Stop { id: id.into() })
    }

    /// Grants a remedy to the later commands of the leash that ran this one.
    pub fn allow(&self, id: &str, remedy: &str) -> Result<(), Error> {
        self.request(id, &Request::Allow { remedy: remedy.into() })
    }

    /// Calls `tell`, on threads of its own, with all that the leashes of a workspace, or of all, do from now on.
    /// `is_view` says that a person is looking, who is then asked about hosts that no rule names.
    pub fn watch(
        &self,
        workspace: Option<&Path>,
        is_view: bool,
        tell: impl Fn(Notice) + Send + Sync + 'static,
    ) -> io::Result<Watch> {
        let (listener, socket) =
            self.0.0.listen(if is_view { VIEW } else { JSON }, workspace, &format!("{:x}", random()))?;
        let follower =
            Arc::new(Follower { remote: self.clone(), is_view, tell: Box::new(tell), sources: Mutex::default() });
        // Each thread lets go of its sender once its leash has told what runs there.
        let (is_current, all_are) = std::sync::mpsc::channel::<()>();
        for stream in
            self.leashes(workspace).filter_map(|peer| self.send(&peer, &Request::Watch { is_view }, None).ok())
        {
            let (follower, is_current) = (follower.clone(), is_current.clone());
            std::thread::Builder::new().spawn(move || follower.follow(stream, Some(is_current)))?;
        }
        drop(is_current);
        _ = all_are.recv_timeout(PATIENCE);
        (follower.tell)(Notice::Ready);
        std::thread::Builder::new().spawn(move || {
            for stream in listener.incoming() {
                let follower = follower.clone();
                if stream
                    .and_then(|stream| std::thread::Builder::new().spawn(move || follower.follow(stream, None)))
                    .is_err()
                {
                    // Out of descriptors or threads.
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        })?;
        Ok(Watch { _remote: self.clone(), socket })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.socket);
    }
}

struct Follower {
    remote: Remote,
    is_view: bool,
    tell: Box<dyn Fn(Notice) + Send + Sync>,
    /// A leash and a watcher that start together may each connect to the other.
    sources: Mutex<HashSet<String>>,
}

impl Follower {
    fn follow(&self, stream: UnixStream, mut is_current: Option<std::sync::mpsc::Sender<()>>) {
        let mut next = Some(stream);
        while let Some(mut notices) = next.map(|stream| notices(stream).peekable()) {
            let Some(Notice::Attached { source, .. }) = notices.peek().cloned() else { return };
            if !lock(&self.sources).insert(source.clone()) {
                return;
            }
            for notice in notices {
                match notice {
                    Notice::Current => drop(is_current.take()),
                    notice => (self.tell)(notice),
                }
            }
            (self.tell)(Notice::Detached { source: source.clone() });
            lock(&self.sources).remove(&source);
            // It is still there if it has hung up because this fell behind.
            let peer = self.remote.leashes(None).find(|peer| peer.name == source);
            next = peer.and_then(|peer| self.remote.send(&peer, &Request::Watch { is_view: self.is_view }, None).ok());
        }
    }
}
