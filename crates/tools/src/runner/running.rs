//! A command that has started, and the task that watches it.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use capture::Stream;
use envelope_types::ToolEnvelope;
use leash::{Child, Handle};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::output::Output;
use crate::Error;

/// The most that a pipe can be made to hold without privilege.
const PIPE_CAPACITY: u64 = 1 << 20;
/// After this much output, a stream is worth a larger pipe.
const FLOOD: u64 = 4 << 20;

/// A command that has started. Dropping this ends its whole process tree.
#[derive(Debug)]
pub struct Running {
    state: Arc<Mutex<State>>,
    /// Closes when the command has ended and its output has been read.
    alive: watch::Receiver<()>,
}

#[derive(Debug)]
struct State {
    output: Output,
    phase: Phase,
}

/// An ended command lets go of its handle, so that a finished job holds no descriptor.
#[derive(Debug)]
enum Phase {
    Running(Handle),
    Ended(Box<ToolEnvelope>),
    Lost(String),
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a command gets beside its own description.
#[derive(Debug, Default)]
pub(crate) struct Extras {
    pub(crate) input: Option<Vec<u8>>,
    /// Given back when the command ends.
    pub(crate) slot: Option<OwnedSemaphorePermit>,
    pub(crate) in_foreground: bool,
}

impl Running {
    pub(super) fn watch(mut child: Child, output: Output, extras: Extras) -> io::Result<Self> {
        let pipes = Pipes {
            stdin: child.stdin.take().map(pipe::Sender::from_owned_fd).transpose()?,
            stdout: child.stdout.take().map(pipe::Receiver::from_owned_fd).transpose()?,
            stderr: child.stderr.take().map(pipe::Receiver::from_owned_fd).transpose()?,
        };
        let (sender, alive) = watch::channel(());
        let state = Arc::new(Mutex::new(State { output, phase: Phase::Running(child.handle()) }));
        let shared = state.clone();
        tokio::spawn(async move {
            let Extras { input, slot, in_foreground } = extras;
            let end = async { if in_foreground { child.wait_in_foreground().await } else { child.wait().await } };
            let phase = match pipes.serve_until(end, input.unwrap_or_default(), &shared).await {
                Ok(envelope) => Phase::Ended(Box::new(envelope)),
                Err(error) => Phase::Lost(error.to_string()),
            };
            lock(&shared).phase = phase;
            drop((slot, sender));
        });
        Ok(Self { state, alive })
    }

    /// Waits until the command has ended. It is safe to cancel, and to call again.
    pub async fn ended(&self) {
        let _ = self.alive.clone().changed().await;
    }

    /// The exit code, once the command has ended.
    pub fn exit_code(&self) -> Option<i32> {
        match &lock(&self.state).phase {
            Phase::Running(_) => None,
            Phase::Ended(envelope) => envelope.exit_code,
            Phase::Lost(_) => Some(125),
        }
    }

    /// Ends the command's whole process tree. [`ended`](Self::ended) says when it is gone.
    pub fn kill(&self) {
        if let Phase::Running(handle) = &lock(&self.state).phase {
            handle.kill();
        }
    }

    /// The envelope as it stands: every denial so far, the output since the last look, and no exit code until the end.
    pub fn look(&self) -> Result<ToolEnvelope, Error> {
        let mut state = lock(&self.state);
        let mut envelope = match &state.phase {
            Phase::Running(handle) => handle.envelope(),
            Phase::Ended(envelope) => ToolEnvelope::clone(envelope),
            Phase::Lost(cause) => return Err(Error::failed(cause)),
        };
        state.output.take_into(&mut envelope);
        Ok(envelope)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

struct Pipes {
    stdin: Option<pipe::Sender>,
    stdout: Option<pipe::Receiver>,
    stderr: Option<pipe::Receiver>,
}

impl Pipes {
    async fn serve_until<T>(self, end: impl Future<Output = T>, input: Vec<u8>, state: &Mutex<State>) -> T {
        let Self { stdin, mut stdout, mut stderr } = self;
        let transfer = async {
            let (out, err) = (read(&mut stdout, Stream::Stdout, state), read(&mut stderr, Stream::Stderr, state));
            tokio::join!(feed(stdin, input), out, err);
            std::future::pending().await
        };
        // The end comes first, since a flood of output would use up each turn before it was looked at.
        let outcome = tokio::select! {
            biased;
            outcome = end => outcome,
            never = transfer => never,
        };
        for (pipe, stream) in [(stdout, Stream::Stdout), (stderr, Stream::Stderr)] {
            if let Some(pipe) = pipe {
                lock(state).output.push(stream, &remainder(pipe));
            }
        }
        outcome
    }
}

async fn feed(stdin: Option<pipe::Sender>, input: Vec<u8>) {
    if let Some(mut stdin) = stdin {
        // A command need not read its input.
        let _ = stdin.write_all(&input).await;
    }
}

async fn read(pipe: &mut Option<pipe::Receiver>, stream: Stream, state: &Mutex<State>) {
    let Some(pipe) = pipe else { return };
    let sink = |bytes: &[u8]| lock(state).output.push(stream, bytes);
    // Reading a pipe fails only when the runtime shuts down, and then nobody waits for the result.
    let mut start = AsyncReadExt::take(&mut *pipe, FLOOD);
    if capture::drain(&mut start, sink).await.is_ok() && start.limit() == 0 {
        // Pipe memory is rationed for each user, so only a flood gets a large one. It works without, more slowly.
        let _ = rustix::pipe::fcntl_setpipe_size(&*pipe, PIPE_CAPACITY as usize);
        let _ = capture::drain(pipe, sink).await;
    }
}

/// What a pipe holds now. Its end is not awaited: a process outside the tree may have been handed the other side.
pub(crate) fn remainder(pipe: pipe::Receiver) -> Vec<u8> {
    let mut rest = Vec::new();
    if let Ok(pipe) = pipe.into_nonblocking_fd() {
        let _ = io::PipeReader::from(pipe).take(PIPE_CAPACITY).read_to_end(&mut rest);
    }
    rest
}
