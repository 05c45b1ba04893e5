//! A running command, and the envelope that it ends in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use envelope_types::{Denial, Limit, ToolEnvelope};
use rustix::process::{Signal, getpid, kill_process};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::watch;

use super::events::{Emitter, Event};
use super::network::Connections;
use super::post_run::PostRun;
use super::questions::Questions;
use super::usage::Meter;
use crate::changes::Journal;
use crate::compat::environment::Environment;
use crate::core::mark::Mark;
use crate::core::mediator::Siblings;
use crate::core::procfs;
use crate::error::{During, Error};
use crate::lock;
use crate::records::Records;
use crate::sys::{self, Caught, Exit, Keeper, Order, Report, Signals};

const TIMED_OUT: i32 = 124;
const KEEPER_KILLED: &str =
    "The process that keeps the command was killed, as when memory runs out, so the command was ended.";
const SAMPLE_EVERY: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A command that has started. Dropping it ends the command's whole process tree.
#[derive(Debug)]
pub struct Child {
    /// The end to write to, if standard input is piped.
    pub stdin: Option<OwnedFd>,
    /// The end to read from, if standard output is piped.
    pub stdout: Option<OwnedFd>,
    /// The end to read from, if standard error is piped.
    pub stderr: Option<OwnedFd>,
    pub(super) handle: Handle,
    pub(super) meter: Meter,
    pub(super) connections: Option<Arc<Connections>>,
    pub(super) shares_group: bool,
    pub(super) post_run: Option<Arc<PostRun>>,
    pub(super) siblings: Siblings,
}

/// Looks at a running command, or ends it, while something else waits for it. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Handle(pub(super) Arc<Running>);

#[derive(Debug)]
pub(super) struct Running {
    pub(super) keeper: Keeper,
    pub(super) records: Arc<Records>,
    pub(super) questions: Arc<Questions>,
    pub(super) events: Emitter,
    pub(super) _rules: Vec<OwnedFd>,
    /// Nothing if the command's changes are not seen.
    pub(super) journal: Option<Arc<Journal>>,
    /// The kind, the strengths and the disclosure.
    pub(super) claim: ToolEnvelope,
    pub(super) mark: Mark,
    pub(super) started: Instant,
    pub(super) environment: Environment,
    pub(super) outlived: watch::Sender<Option<ExitStatus>>,
    /// For a command with a timeout of its own, the grant's. Only that bounds what outlives the first process.
    pub(super) longest: Option<Duration>,
}

impl Handle {
    /// Ends the whole tree: `SIGTERM` now, and `SIGKILL` for whatever is left half a second later.
    pub fn kill(&self) {
        self.0.keeper.order(Order::END);
    }

    /// Ends the command's change so far, so that it can be undone while the command runs on, and begins another. The
    /// envelope has only that change, and later ones do not have it.
    pub fn close_change(&self) -> ToolEnvelope {
        let mut envelope = ToolEnvelope::new(self.0.claim.sandbox_kind);
        self.0.journal.iter().for_each(|journal| journal.close_change(&mut envelope));
        envelope.change_id.iter().for_each(|_| self.0.events.emit(Event::Changed(&envelope)));
        envelope
    }

    /// Sends a signal to the command's process group, unless its first process has ended.
    pub fn signal(&self, signal: u8) {
        if i32::from(signal) <= libc::SIGRTMAX() {
            self.0.keeper.order(Order(signal));
        }
    }

    /// How the first process of a command that [lingers](crate::Command::linger) has ended. It is pending for ever unless
    /// others outlive that process while the [`Child`] is waited for.
    pub async fn outlived(&self) -> ExitStatus {
        let mut outlived = self.0.outlived.subscribe();
        outlived.wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or_default()
    }

    /// The variables that the command started with.
    pub fn environment(&self) -> &BTreeMap<OsString, OsString> {
        &self.0.environment.0
    }

    /// The denials so far, which cost less to ask for than the [`envelope`](Self::envelope).
    pub fn denials(&self) -> Vec<Denial> {
        self.0.records.fill(self.0.claim.clone()).denials
    }

    /// The envelope so far: the strengths, the denials, the changes and the time, with no exit code and no output.
    pub fn envelope(&self) -> ToolEnvelope {
        let mut envelope = self.0.records.fill(self.0.claim.clone());
        self.0.journal.iter().for_each(|journal| journal.fill(&mut envelope));
        let waiting = self.0.questions.waiting().into_iter();
        envelope
            .disclosure
            .notes
            .extend(waiting.map(|it| format!("It waits for the owner's answer on {}.", it.target)));
        envelope.duration_ms = Some(self.0.started.elapsed().as_millis() as u64);
        envelope
    }
}

impl Child {
    /// A handle that outlives [`wait`](Self::wait).
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits until the command and all that it started have ended. The envelope has everything but the output.
    ///
    /// Take the pipes first and read them meanwhile. Those left in the `Child` are closed. The proxy, and limits that
    /// are sampled, are served by the runtime while this is awaited.
    pub async fn wait(mut self) -> Result<ToolEnvelope, Error> {
        self.watch(None).await
    }

    /// Like [`wait`](Self::wait), for a program that is a thin wrapper around this one command. Meanwhile the signals
    /// that would end this process go to the command, and when the command is suspended this process is too.
    pub async fn wait_in_foreground(mut self) -> Result<ToolEnvelope, Error> {
        let signals = Signals::catch().during("catch signals")?;
        let terminal = self.shares_group.then(|| std::fs::File::open("/dev/tty").ok()).flatten();
        let envelope = self.watch(Some(&signals)).await;
        // A shell inside took the terminal for a group of its own, which is gone now.
        let is_empty = |group| rustix::process::test_kill_process_group(group) == Err(rustix::io::Errno::SRCH);
        if let Some(terminal) = terminal.filter(|terminal| {
            rustix::termios::tcgetpgrp(terminal)
                .map_or(true, |group| Some(group.as_raw_pid()) != sys::group_of(0) && is_empty(group))
        }) {
            sys::take_terminal(terminal.as_fd());
        }
        envelope
    }

    async fn watch(&mut self, signals: Option<&Signals>) -> Result<ToolEnvelope, Error> {
        const STEP: &str = "follow the command to its end";
        (self.stdin, self.stdout, self.stderr) = (None, None, None);
        let keeper = &self.handle.0.keeper;
        let reports = keeper.as_fd().try_clone_to_owned().map(std::os::unix::net::UnixStream::from).during(STEP)?;
        let reports = reports.set_nonblocking(true).and_then(|()| UnixStream::from_std(reports)).during(STEP)?;
        let mut limit = None;
        let mut pause = SAMPLE_EVERY;
        let questions = &self.handle.0.questions;
        let mut open = questions.open_questions();
        open.mark_changed();
        let (mut is_clock_held, mut deadline, mut is_overdue) = (false, None, false);
        let journal = self.handle.0.journal.clone();
        let mut following = std::pin::pin!(follow(journal.clone()));
        let exit = loop {
            tokio::select! {
                () = &mut following => {}
                report = reports.async_io(Interest::READABLE, || keeper.report()) => match report {
                    Ok(Report::Ended(exit)) => break Some(Exit { timed_out: exit.timed_out || is_overdue, ..exit }),
                    Ok(Report::Stopped) if signals.is_some() && !questions.is_frozen() && is_stopped(keeper) => suspend(keeper),
                    Ok(Report::Stopped) => {}
                    Ok(Report::Outlived(status)) => {
                        self.handle.0.events.emit(Event::Outlived(status.code().unwrap_or(128 + status.signal().unwrap_or(0))));
                        let Running { outlived, longest, started, .. } = &*self.handle.0;
                        outlived.send_replace(Some(status));
                        let left = longest.map(|longest| longest.saturating_sub(started.elapsed()));
                        deadline = left.map(|left| Box::pin(tokio::time::sleep(left)));
                        deadline.iter().for_each(|_| keeper.order(Order::HOLD_CLOCK));
                    }
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break None,
                    Err(error) => return Err(error).during(STEP),
                },
                Some(()) = async { deadline.as_mut()?.await; Some(()) }, if !is_overdue => {
                    is_overdue = true;
                    keeper.order(Order::KILL);
                }
                Ok(()) = open.changed(), if deadline.is_none() => {
                    let is_waiting = *open.borrow() > 0;
                    if std::mem::replace(&mut is_clock_held, is_waiting) != is_waiting {
                        keeper.order(if is_waiting { Order::HOLD_CLOCK } else { Order::RUN_CLOCK });
                    }
                }
                Ok(caught) = next_signal(signals) => self.pass_on(caught),
                () = tokio::time::sleep(pause), if self.meter.is_active() && limit.is_none() => {
                    let began = Instant::now();
                    limit = self.meter.exceeded(keeper.pid());
                    // A large tree is sampled less often, but one that starves us of time gains no long pause by it.
                    pause = (began.elapsed() * 10).clamp(SAMPLE_EVERY, LONGEST_PAUSE);
                    if limit.is_some() {
                        keeper.order(Order::KILL);
                    }
                }
            }
        };
        questions.close();
        let mark = self.handle.0.mark;
        if exit.is_none() {
            tokio::task::spawn_blocking(move || mark.sweep()).await.map_err(io::Error::other).during(STEP)?;
        }
        if let Some(post_run) = self.post_run.clone().filter(|_| journal.is_some_and(|journal| !journal.is_empty())) {
            tokio::task::spawn_blocking(move || _ = post_run.review()).await.map_err(io::Error::other).during(STEP)?;
        }
        let killed = Exit { status: ExitStatusExt::from_raw(libc::SIGKILL), timed_out: false, leftovers: 0 };
        let mut envelope = self.conclude(exit.unwrap_or(killed), limit.or_else(|| self.meter.hit_in_kernel()));
        envelope.disclosure.notes.extend(exit.is_none().then(|| KEEPER_KILLED.into()));
        if let Some(connections) = &self.connections {
            connections.drain().await;
        }
        self.handle.0.events.ended(&envelope);
        Ok(envelope)
    }

    fn pass_on(&self, Caught { signal, from_terminal }: Caught) {
        let keeper = &self.handle.0.keeper;
        // A stopped process would not act on the signal.
        if self.handle.0.questions.is_frozen() {
            self.handle.0.questions.withdraw();
        }
        if i32::from(signal) == libc::SIGTSTP && !self.shares_group {
            // In a session of its own, the command would ignore `SIGTSTP`.
            keeper.order(Order(libc::SIGSTOP as u8));
            suspend(keeper);
        } else if !(from_terminal && self.shares_group) {
            keeper.order(Order(signal));
        }
    }

    fn conclude(&self, exit: Exit, limit: Option<Limit>) -> ToolEnvelope {
        let review = self.post_run.as_deref().map(PostRun::review).unwrap_or_default();
        let mut envelope = self.handle.envelope();
        envelope.disclosure.notes.extend_from_slice(review);
        envelope.limit = limit;
        if exit.timed_out {
            (envelope.exit_code, envelope.timed_out) = (Some(TIMED_OUT), Some(true));
        } else {
            envelope.signal = exit.status.signal();
            envelope.exit_code = envelope.signal.map(|signal| 128 + signal).or(exit.status.code());
        }
        let notes = &mut envelope.disclosure.notes;
        match exit.leftovers {
            0 => {}
            1 => notes.push("1 process was still running when the command ended, and was ended with it.".into()),
            many => notes
                .push(format!("{many} processes were still running when the command ended, and were ended with it.")),
        }
        notes.extend(self.handle.0.records.quiet_note().filter(|_| envelope.exit_code != Some(0)));
        envelope
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Its id stays its own until the keeper is dropped.
        lock(&self.siblings).retain(|&keeper| keeper != self.handle.0.keeper.pid());
        self.handle.0.events.ended(&ToolEnvelope::default());
        self.handle.0.keeper.abandon();
        self.handle.0.questions.close();
        self.connections.iter().for_each(|connections| connections.close());
    }
}

async fn follow(journal: Option<Arc<Journal>>) {
    match journal {
        Some(journal) => journal.follow().await,
        None => std::future::pending().await,
    }
}

async fn next_signal(signals: Option<&Signals>) -> io::Result<Caught> {
    match signals {
        Some(signals) => signals.next().await,
        None => std::future::pending().await,
    }
}

/// A report can be older than the thaw that followed a question.
fn is_stopped(keeper: &Keeper) -> bool {
    procfs::descendants(keeper.pid()).into_iter().any(super::freeze::is_stopped)
}

/// Stops this process, so that the shell above sees its job stop, and wakes the command once we are woken.
fn suspend(keeper: &Keeper) {
    _ = kill_process(getpid(), Signal::STOP);
    keeper.order(Order(libc::SIGCONT as u8));
}
