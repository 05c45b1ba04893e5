//! A command that has started, and the task that watches it.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use capture::Stream;
use envelope_types::{Denial, ToolEnvelope};
use leash::{Child, Handle};
use regex::Regex;
use tokio::net::unix::pipe;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::AskOptions;
use super::input::Input;
use super::output::{Filter, Output};
use super::tap::Search;
use crate::changes::add_changes;
use crate::{Error, OutputSender, lock};

/// The most that a pipe can be made to hold without privilege.
const PIPE_CAPACITY: u64 = 1 << 20;
/// For a process that is about to end too, such as the `tee` in `> >(tee log)`.
const TO_FINISH: Duration = Duration::from_millis(100);

/// Something that runs as a job. Dropping it ends it.
pub(crate) trait Work: Send + Sync {
    /// It is safe to cancel, and to call again.
    fn ended(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>>;
    /// `None` while it runs.
    fn exit_code(&self) -> Option<i32>;
    /// Ends all its processes. [`ended`](Self::ended) says when they are gone.
    fn kill(&self);
    /// How it stands: every denial so far, the output since the last look, and no exit code until the end.
    fn look(&self) -> Result<ToolEnvelope, Error>;
    /// The one command that it is, which takes input and whose output can be searched.
    fn command(&self) -> Option<&Running> {
        None
    }
}

/// A command that has started. Dropping this ends its whole process tree.
#[derive(Debug)]
pub(crate) struct Running {
    state: Arc<Mutex<State>>,
    /// Closes when the command has ended and its output has been read.
    alive: watch::Receiver<()>,
}

#[derive(Debug)]
struct State {
    input: Option<Input>,
    output: Output,
    phase: Phase,
    /// The sum of the changes that were closed while it ran.
    closed: Option<Box<ToolEnvelope>>,
}

/// An ended command lets go of its handle, so that a finished job holds no descriptor.
#[derive(Debug)]
enum Phase {
    Running(Handle),
    Ended(Box<ToolEnvelope>),
    Lost(String),
}

impl State {
    fn end(&mut self, phase: Phase) {
        self.output.finish();
        (self.input, self.phase) = (None, phase);
    }
}

/// What a command gets beside its own description.
#[derive(Debug, Default)]
pub(crate) struct StartOptions {
    /// All of its input.
    pub(crate) input: Option<Vec<u8>>,
    /// With no `input`, its standard input stays open for [`Running::send`].
    pub(crate) awaits_input: bool,
    pub(crate) has_terminal: bool,
    pub(crate) asker: AskOptions,
    /// Where standard output and standard error also go.
    pub(crate) sender: Option<OutputSender>,
    pub(crate) filter: Option<Box<dyn Filter>>,
    /// Given back when the command ends.
    pub(crate) slot: Option<OwnedSemaphorePermit>,
    pub(crate) in_foreground: bool,
}

impl Running {
    pub(super) fn watch(mut child: Child, mut output: Output, options: StartOptions) -> io::Result<Self> {
        let StartOptions { input: given, sender, filter, slot, in_foreground, has_terminal, .. } = options;
        (output.sender, output.filter) = (sender, filter);
        let terminal = child.stdin.as_ref().filter(|_| has_terminal).map(|end| end.try_clone()).transpose()?;
        // A terminal's other end is read and written as a pipe is.
        let sender = if has_terminal { pipe::Sender::from_owned_fd_unchecked } else { pipe::Sender::from_owned_fd };
        let receiver =
            if has_terminal { pipe::Receiver::from_owned_fd_unchecked } else { pipe::Receiver::from_owned_fd };
        let pipes = Pipes {
            stdout: child.stdout.take().map(receiver).transpose()?,
            stderr: child.stderr.take().map(receiver).transpose()?,
            paced_by: output.sender.clone(),
        };
        let stdin = child.stdin.take().map(sender).transpose()?;
        let (mut input, writing) = stdin.map(|stdin| Input::open(stdin, terminal)).unzip();
        if let (Some(input), Some(given)) = (&mut input, given) {
            input.send(given, true).map_err(io::Error::other)?;
        }
        let (sender, alive) = watch::channel(());
        let state = Arc::new(Mutex::new(State { input, output, phase: Phase::Running(child.handle()), closed: None }));
        let shared = state.clone();
        tokio::spawn(async move {
            let end = async { if in_foreground { child.wait_in_foreground().await } else { child.wait().await } };
            let phase = match pipes.serve_until(end, writing, &shared).await {
                Ok(envelope) => Phase::Ended(Box::new(envelope)),
                Err(error) => Phase::Lost(error.to_string()),
            };
            lock(&shared).end(phase);
            drop((slot, sender));
        });
        Ok(Self { state, alive })
    }

    /// Adds to the command's input, and with `then_end` ends that.
    pub(crate) fn send(&self, bytes: Vec<u8>, then_end: bool) -> Result<(), Error> {
        let state = &mut *lock(&self.state);
        match (&mut state.input, &state.phase) {
            (Some(input), _) => input.send(bytes, then_end),
            (None, Phase::Running(_)) => Err(Error::invalid_input(
                "this job takes no input; start it with `background` or `tty` to send it some",
            )),
            (None, _) => Err(Error::failed("the job has ended, so nothing was sent; wait for it to see how")),
        }
    }

    /// Waits until the output since the last look has a match. False if the command ends without one.
    pub(crate) async fn shows(&self, pattern: Regex) -> bool {
        let (mut growth, mut search, mut from) = (lock(&self.state).output.tap.growth(), Search::new(pattern), None);
        loop {
            let has_ended = self.exit_code().is_some();
            let pieces = lock(&self.state).output.tap.read_on(&mut from);
            match tokio::task::spawn_blocking(move || (search.finds(pieces), search)).await {
                Ok((false, same)) if !has_ended => search = same,
                outcome => return outcome.is_ok_and(|(found, _)| found),
            }
            tokio::select! {
                _ = growth.changed() => {}
                () = self.ended() => {}
            }
        }
    }

    /// Waits until the command has written something more, and then nothing for this long.
    pub(crate) async fn pauses(&self, length: Duration) {
        let mut growth = lock(&self.state).output.tap.growth();
        _ = growth.changed().await;
        while tokio::time::timeout(length, growth.changed()).await.is_ok() {}
    }

    /// The exit code and signal of a command that lingers, a moment after its first process has ended. It never
    /// returns unless others outlive that.
    pub(crate) async fn left_running(&self) -> (Option<i32>, Option<i32>) {
        let handle = if let Phase::Running(handle) = &lock(&self.state).phase { Some(handle.clone()) } else { None };
        let Some(handle) = handle else { return std::future::pending().await };
        let status = handle.outlived().await;
        tokio::time::sleep(TO_FINISH).await;
        (status.signal().map(|signal| 128 + signal).or(status.code()), status.signal())
    }

    /// Makes what it has changed so far a change of its own. Its results go on listing all.
    pub(crate) fn close_change(&self) {
        let State { phase: Phase::Running(handle), closed, .. } = &mut *lock(&self.state) else { return };
        let (change, sum) = (handle.close_change(), closed.get_or_insert_default());
        add_changes(sum, &change);
        sum.disclosure.notes.extend(change.disclosure.notes);
    }

    pub(crate) fn last_line(&self) -> Option<String> {
        lock(&self.state).output.tap.last_line()
    }

    /// Gives every denial up to when it is called, even after this has been dropped.
    pub(crate) fn denials_later(&self) -> impl FnOnce() -> Vec<Denial> + Send + use<> {
        let state = self.state.clone();
        move || match &lock(&state).phase {
            Phase::Running(handle) => handle.envelope().denials,
            Phase::Ended(envelope) => envelope.denials.clone(),
            Phase::Lost(_) => Vec::new(),
        }
    }
}

impl Work for Running {
    fn ended(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async { _ = self.alive.clone().changed().await })
    }

    fn exit_code(&self) -> Option<i32> {
        match &lock(&self.state).phase {
            Phase::Running(_) => None,
            Phase::Ended(envelope) => envelope.exit_code,
            Phase::Lost(_) => Some(125),
        }
    }

    fn kill(&self) {
        if let Phase::Running(handle) = &lock(&self.state).phase {
            handle.kill();
        }
    }

    fn look(&self) -> Result<ToolEnvelope, Error> {
        let mut state = lock(&self.state);
        let mut envelope = match &state.phase {
            Phase::Running(handle) => handle.envelope(),
            Phase::Ended(envelope) => ToolEnvelope::clone(envelope),
            Phase::Lost(cause) => return Err(Error::failed(cause)),
        };
        if let Some(mut sum) = state.closed.clone() {
            add_changes(&mut sum, &envelope);
            (envelope.changes, envelope.change_id) = (sum.changes, sum.change_id);
            (envelope.changes_dropped, envelope.changes_unlisted) = (sum.changes_dropped, sum.changes_unlisted);
            (envelope.changes_ignored, envelope.changes_refs) = (sum.changes_ignored, sum.changes_refs);
            envelope.disclosure.notes.extend(sum.disclosure.notes);
        }
        state.output.take_into(&mut envelope);
        Ok(envelope)
    }

    fn command(&self) -> Option<&Running> {
        Some(self)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

struct Pipes {
    stdout: Option<pipe::Receiver>,
    stderr: Option<pipe::Receiver>,
    paced_by: Option<OutputSender>,
}

impl Pipes {
    async fn serve_until<T>(
        self,
        end: impl Future<Output = T>,
        writing: Option<impl Future<Output = ()>>,
        state: &Mutex<State>,
    ) -> T {
        let Self { mut stdout, mut stderr, paced_by } = self;
        let transfer = async {
            let out = read(&mut stdout, paced_by.as_ref(), Stream::Stdout, state);
            let err = read(&mut stderr, paced_by.as_ref(), Stream::Stderr, state);
            let writing = async {
                if let Some(writing) = writing {
                    writing.await;
                }
            };
            tokio::join!(writing, out, err);
            std::future::pending().await
        };
        // The end comes first, since a flood of output would use up each turn before it was looked at.
        let outcome = tokio::select! {
            biased;
            outcome = end => outcome,
            never = transfer => never,
        };
        for (pipe, stream) in [(stdout, Stream::Stdout), (stderr, Stream::Stderr)] {
            if let Some(pipe) = pipe.and_then(|pipe| pipe.into_nonblocking_fd().ok()) {
                let rest = remainder(pipe);
                lock(state).output.push(stream, &rest);
            }
        }
        outcome
    }
}

async fn read(
    pipe: &mut Option<pipe::Receiver>,
    paced_by: Option<&OutputSender>,
    stream: Stream,
    state: &Mutex<State>,
) {
    let Some(pipe) = pipe else { return };
    let sink = |bytes: &[u8]| lock(state).output.push(stream, bytes);
    // Reading a pipe fails only when the runtime shuts down, and a terminal when its last user has gone.
    match paced_by {
        Some(sender) => _ = sender.drain(pipe, sink).await,
        None => _ = capture::drain(pipe, sink).await,
    }
}

/// What a pipe holds now. Its end is not awaited: a process outside the tree may have been handed the other side.
pub(crate) fn remainder(pipe: OwnedFd) -> Vec<u8> {
    let mut rest = Vec::new();
    let _ = io::PipeReader::from(pipe).take(PIPE_CAPACITY).read_to_end(&mut rest);
    rest
}
