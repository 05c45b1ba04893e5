//! One leash's side: it tells watchers what happens, and takes the owner's requests. It never waits for either.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use envelope_types::{Denial, ToolEnvelope, abridge};
use leash::{Answer, Event, Question, Sandbox};
use rustix::io::Errno;
use rustix::net::SendFlags;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::folder::{Folder, LEASH, VIEW, random};
use super::wire::{Choice, Notice, Request, line};
use crate::{describe_changes, lock};

/// A watcher that falls further behind is hung up on. It connects again when it goes on.
const MAX_BEHIND: usize = 8 << 20;
const MAX_REQUEST: u64 = 64 << 10;
const MAX_COMMAND: usize = 4096;

/// How a leash shows to its owner.
pub struct Identity {
    /// Such as `agent codex`.
    pub title: String,
    /// What history files its calls under.
    pub conversation: String,
    /// Gets each denial as it happens.
    pub denials: Option<mpsc::UnboundedSender<Denial>>,
}

/// Grants a remedy until this leash ends.
type Allow = Box<dyn Fn(&str) -> Result<(), String> + Send + Sync>;

pub(crate) struct Control {
    source: String,
    hello: Vec<u8>,
    folder: Folder,
    socket: PathBuf,
    sandbox: Sandbox,
    allow: Allow,
    state: Mutex<State>,
    /// How many watchers there are.
    audience: watch::Sender<usize>,
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct State {
    watchers: Vec<Arc<Connection>>,
    /// What has been told of each command that runs.
    running: BTreeMap<u64, Vec<u8>>,
    questions: BTreeMap<u64, (Vec<u8>, Option<oneshot::Sender<Choice>>)>,
    asked: u64,
}

struct Connection {
    stream: UnixStream,
    is_view: bool,
    /// What the socket has not taken yet.
    behind: Mutex<Vec<u8>>,
    has_fallen_behind: Notify,
}

impl Connection {
    /// Writes at once if it can, since this process may be about to end.
    fn send(&self, bytes: &[u8]) {
        lock(&self.behind).extend(bytes);
        if self.flush().is_err() {
            self.has_fallen_behind.notify_one();
        }
    }

    fn flush(&self) -> io::Result<()> {
        let behind = &mut *lock(&self.behind);
        while !behind.is_empty() {
            match rustix::net::send(&self.stream, behind, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => drop(behind.drain(..sent)),
                Err(Errno::AGAIN) if behind.len() <= MAX_BEHIND => return Err(Errno::AGAIN.into()),
                Err(_) => {
                    *behind = Vec::new();
                    _ = rustix::net::shutdown(self.stream.as_fd(), rustix::net::Shutdown::Both);
                }
            }
        }
        Ok(())
    }

    /// Until the other side hangs up.
    async fn serve(&self) {
        let catch_up = async {
            while self.stream.async_io(Interest::WRITABLE, || self.flush()).await.is_ok() {
                self.has_fallen_behind.notified().await;
            }
        };
        let read = || Ok(rustix::io::read(&self.stream, &mut [0])?);
        tokio::select! {
            () = catch_up => {}
            _ = self.stream.async_io(Interest::READABLE, read) => {}
        }
    }
}

/// A question that watchers see. Dropping it takes it back.
pub(crate) struct OpenQuestion<'a>(&'a Control, u64, oneshot::Receiver<Choice>);

impl OpenQuestion<'_> {
    pub(crate) async fn answer(&mut self) -> Answer {
        match (&mut self.2).await {
            Ok(Choice::Yes) => Answer::Allow,
            Ok(Choice::Keep) => Answer::Keep,
            Ok(Choice::No) => Answer::Refuse,
            Err(_) => Answer::Dismissed,
        }
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let state = &mut *lock(&self.0.state);
        state.questions.remove(&self.1);
        state.tell(&line(&Notice::Answered { id: format!("{}-q{}", self.0.source, self.1) }));
    }
}

impl State {
    fn tell(&self, line: &[u8]) {
        self.watchers.iter().for_each(|watcher| watcher.send(line));
    }
}

impl Control {
    /// Call it on the runtime, before the sandbox's first command. Where there can be no socket, denials are still told.
    pub(crate) fn serve(sandbox: &Sandbox, identity: Identity, allow: Allow) -> Option<Arc<Self>> {
        let control = Self::listen(sandbox, &identity, allow).ok();
        let weak = control.as_ref().map_or(Weak::new(), Arc::downgrade);
        sandbox.observe(move |number, event| {
            if let (Event::Denied(denial), Some(denials)) = (event, &identity.denials) {
                _ = denials.send(denial.clone());
            }
            weak.upgrade().inspect(|control| control.observe(number, event));
        });
        control
    }

    fn listen(sandbox: &Sandbox, identity: &Identity, allow: Allow) -> io::Result<Arc<Self>> {
        let (grant, source) = (sandbox.grant(), format!("{:07x}", random() >> 36));
        let (folder, workspace) = (Folder::open(grant.host())?, grant.workspace().unwrap_or(Path::new("")));
        let (listener, socket) = folder.listen(LEASH, Some(workspace), &source)?;
        let hello = line(&Notice::Attached {
            source: source.clone(),
            title: identity.title.clone(),
            conversation: identity.conversation.clone(),
            workspace: leash::printable(workspace),
            pid: std::process::id(),
        });
        let (state, audience, tasks) = Default::default();
        let this =
            Arc::new(Self { source, hello, folder, socket, sandbox: sandbox.clone(), allow, state, audience, tasks });
        let listener = listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener))?;
        lock(&this.tasks).spawn(accept(Arc::downgrade(&this), listener));

        let (mut others, watchers): (Vec<_>, _) =
            this.folder.peers(Some(workspace)).into_iter().partition(|peer| peer.role == LEASH);
        for watcher in watchers {
            _ = watcher.connect().and_then(UnixStream::from_std).map(|stream| this.add(stream, watcher.role == VIEW));
        }
        // Each start clears one socket away if its leash has been killed, so they cannot pile up.
        others.retain(|other| other.name != this.source);
        _ = others.get(random() as usize % others.len().max(1)).map(|other| other.connect());
        Ok(this)
    }

    /// All that runs and waits now.
    fn current(&self, state: &State) -> Vec<u8> {
        let told =
            [&self.hello].into_iter().chain(state.running.values()).chain(state.questions.values().map(|open| &open.0));
        told.flatten().copied().chain(line(&Notice::Current)).collect()
    }

    fn add(self: &Arc<Self>, stream: UnixStream, is_view: bool) {
        let watcher =
            Arc::new(Connection { stream, is_view, behind: Mutex::default(), has_fallen_behind: Notify::new() });
        let state = &mut *lock(&self.state);
        watcher.send(&self.current(state));
        state.watchers.push(watcher.clone());
        self.audience.send_replace(state.watchers.len());
        let (this, tasks) = (Arc::downgrade(self), &mut *lock(&self.tasks));
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            watcher.serve().await;
            if let Some(this) = this.upgrade() {
                let watchers = &mut lock(&this.state).watchers;
                watchers.retain(|other| !Arc::ptr_eq(other, &watcher));
                this.audience.send_replace(watchers.len());
            }
        });
    }

    fn observe(&self, number: u64, event: Event) {
        let id = format!("{}-{number}", self.source);
        let changed = |envelope: &ToolEnvelope| {
            let mut unnamed = envelope.clone();
            unnamed.change_id = None;
            describe_changes(&unnamed)
        };
        let now = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, crate::text::millis);
        let told = line(&match event {
            Event::Started(text) => {
                Notice::Started { id, command: abridge(text, MAX_COMMAND).into(), started_at_ms: now() }
            }
            Event::Denied(denial) => Notice::Denied { id, denial: denial.clone().into() },
            Event::Outlived(exit_code) => Notice::Outlived { id, exit_code },
            Event::Changed(it) => Notice::Changed {
                id,
                change_id: it.change_id.clone().unwrap_or_default(),
                changed: changed(it).unwrap_or_default(),
            },
            Event::Ended(it @ &ToolEnvelope { exit_code, duration_ms, .. }) => {
                Notice::Ended { id, exit_code, duration_ms, change_id: it.change_id.clone(), changed: changed(it) }
            }
        });
        let state = &mut *lock(&self.state);
        state.tell(&told);
        match event {
            Event::Started(_) => _ = state.running.insert(number, told),
            Event::Ended(_) => _ = state.running.remove(&number),
            // History has it.
            Event::Changed(_) => {}
            _ => state.running.get_mut(&number).into_iter().for_each(|earlier| earlier.extend(&told)),
        }
    }

    pub(crate) fn open_question(&self, question: &Question) -> OpenQuestion<'_> {
        let (state, (sender, answer)) = (&mut *lock(&self.state), oneshot::channel());
        state.asked += 1;
        let told = line(&Notice::Question { id: format!("{}-q{}", self.source, state.asked), asked: question.into() });
        state.tell(&told);
        state.questions.insert(state.asked, (told, Some(sender)));
        OpenQuestion(self, state.asked, answer)
    }

    /// Waits until no watcher is open.
    pub(crate) async fn unwatched(&self) {
        _ = self.audience.subscribe().wait_for(|watchers| *watchers == 0).await;
    }

    /// Whether an interactive view is open.
    pub(crate) fn has_view(&self) -> bool {
        lock(&self.state).watchers.iter().any(|watcher| watcher.is_view)
    }

    /// For a process's end, which may not drop this.
    pub(crate) fn close(&self) {
        _ = std::fs::remove_file(&self.socket);
    }

    fn carry_out(&self, request: Request) -> Vec<u8> {
        let number = |id: &str, kind: &str| id.strip_prefix(&format!("{}-{kind}", self.source))?.parse::<u64>().ok();
        let outcome = match request {
            Request::Watch { .. } | Request::Status => return self.current(&lock(&self.state)),
            Request::Answer { id, choice } => {
                let open = number(&id, "q").and_then(|number| lock(&self.state).questions.get_mut(&number)?.1.take());
                open.and_then(|open| open.send(choice).ok()).ok_or(format!("no question {id} is open"))
            }
            Request::Stop { id } => number(&id, "")
                .filter(|&number| self.sandbox.kill(number))
                .map(drop)
                .ok_or(format!("no command {id} runs")),
            Request::Allow { remedy } => (self.allow)(&remedy),
        };
        line(&Notice::Done { error: outcome.err() })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Control").field(&self.source).finish()
    }
}

async fn accept(control: Weak<Control>, listener: UnixListener) {
    let mut requests = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = requests.spawn(take_request(control.clone(), stream)),
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
        while requests.try_join_next().is_some() {}
    }
}

async fn take_request(control: Weak<Control>, mut stream: UnixStream) -> Option<()> {
    let mut text = Vec::new();
    BufReader::new((&mut stream).take(MAX_REQUEST)).read_until(b'\n', &mut text).await.ok()?;
    let ((key, request), control): ((String, Request), _) = (serde_json::from_slice(&text).ok()?, control.upgrade()?);
    // Hashes are compared in constant time.
    (blake3::hash(key.as_bytes()) == blake3::hash(control.folder.key(false).ok()?.as_bytes())).then_some(())?;
    if let Request::Watch { is_view } = request {
        control.add(stream, is_view);
        return Some(());
    }
    let answer = control.carry_out(request);
    drop(control);
    tokio::io::AsyncWriteExt::write_all(&mut stream, &answer).await.ok()
}
