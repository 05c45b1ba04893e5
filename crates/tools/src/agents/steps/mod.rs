//! Runs a client, and each command that it starts as a sibling: a step, with its own grant, denials and change.
//!
//! A process tree has one seccomp listener, so sandboxes do not nest. The client gets a [`shim`] for its shell instead.

mod folder;
mod invocation;
mod ledger;
mod report;
mod shim;
mod wire;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use envelope_types::{Denial, ToolEnvelope};
use leash::{Command, Grant, Narrowing, ProcessGroup, Stdio, printable};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(super) use self::folder::{RunFolder, SERVER_SHIM};
pub(super) use self::ledger::Ledger;
pub use self::ledger::Step;
use self::ledger::{Account, BACKGROUND, COMMAND, EDIT};
pub use self::report::explain;
pub use self::shim::shim;
use self::wire::{Reply, Request};
use super::profile::Profile;
use crate::runner::{Running, StartOptions, Work};
use crate::{Error, Session, lock};

/// A command that runs this long, such as a server, has its denials told on the way too.
const TELL_EVERY: Duration = Duration::from_secs(5);
const NOT_RUN: i32 = 125;

/// An MCP server from the owner's own settings. Nothing about it is the client's to choose, since it gets real keys.
pub(super) struct Server {
    pub(super) words: Vec<String>,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) folder: PathBuf,
}

/// What a run's steps have in common.
pub(super) struct Steps {
    pub(super) folder: RunFolder,
    pub(super) ledger: Arc<Ledger>,
    /// Closes the client's own files.
    pub(super) narrowing: Narrowing,
    pub(super) variables: Vec<(String, String)>,
    pub(super) servers: BTreeMap<String, Server>,
    pub(super) profile: &'static Profile,
}

struct Run {
    steps: Steps,
    session: Arc<Session>,
    id: String,
    client: Arc<Account>,
    group: ProcessGroup,
    /// The steps that have ended, and have left processes.
    lingering: Mutex<Vec<Arc<Account>>>,
    is_over: watch::Sender<bool>,
}

impl Steps {
    /// Runs the client in the foreground, and gives the envelope of the whole run. `record` may block, and may give a note.
    pub(super) async fn run(
        mut self,
        session: Arc<Session>,
        (grant, client): (Grant, Command),
        record: impl FnMut(Step) -> Option<String> + Send + 'static,
    ) -> Result<ToolEnvelope, Error> {
        let (id, options) =
            (leash::ChangeLog::new_run_id(), StartOptions { in_foreground: true, ..Default::default() });
        let client = session.follow_hosts(client.part_of(&id).private());
        let (running, handle) = session.runner()?.start_under(grant, client, options).await?;
        let cache = handle.environment().get(OsStr::new("XDG_CACHE_HOME")).map(Path::new);
        let caches = cache.into_iter().flat_map(|cache| self.profile.caches.iter().map(|name| cache.join(name)));
        self.narrowing = caches.fold(self.narrowing, Narrowing::protect);
        let (rows, client) = (self.ledger.open(), Account::new(handle, None));
        let recording = tokio::task::spawn_blocking(move || Vec::from_iter(rows.into_iter().filter_map(record)));
        self.ledger.editors.lock().await.push(client.clone());
        let (group, lingering, is_over) = Default::default();
        let (run, mut tasks) =
            (Arc::new(Run { steps: self, session, id, client, group, lingering, is_over }), JoinSet::new());
        loop {
            tokio::select! {
                () = running.ended() => break,
                accepted = run.steps.folder.listener.accept() => match accepted {
                    Ok((socket, _)) => _ = tasks.spawn(run.clone().serve(socket)),
                    // Out of descriptors, most likely.
                    Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                },
                Some(_) = tasks.join_next() => {}
            }
        }
        run.is_over.send_replace(true);
        let last = run.finish(EDIT, &run.client, &running).await;
        while tasks.join_next().await.is_some() {}
        let kept = run.session.settings().ok().and_then(|settings| settings.change_log().list().ok());
        let mut whole = run.steps.ledger.close(last.clone().unwrap_or_default(), &run.id, &kept.unwrap_or_default());
        let mut notes = recording.await.unwrap_or_default();
        notes.dedup();
        whole.disclosure.notes.extend(notes);
        last.map(|_| whole).map_err(Error::failed)
    }
}

impl Run {
    /// Serves one shim, until all that its command started has ended.
    async fn serve(self: Arc<Self>, mut socket: UnixStream) {
        let Ok((request, streams)) = Request::receive(&mut socket).await else { return };
        if self.is_declined(&request) {
            return reply(&mut socket, Reply { exit_code: Some(1), ..Reply::default() }).await;
        }
        let started = Instant::now();
        let tool = if request.name == SERVER_SHIM { EDIT } else { COMMAND };
        let shim = Some(request.process).filter(|_| self.steps.profile.tells_pids && tool == COMMAND);
        let (running, account) = match self.start(request, streams).await {
            Ok(started) => started,
            Err(error) => {
                let envelope = ToolEnvelope::default().with_exit_code(NOT_RUN);
                self.steps.ledger.send(Step { tool: COMMAND, command: None, envelope });
                let text = format!("leash: error: {}\n", printable(error.to_string()));
                return reply(&mut socket, Reply { text, exit_code: Some(NOT_RUN), signal: None }).await;
            }
        };
        let handle = account.handle.clone();
        let alias = shim.map(|shim| self.group.alias(shim, move |signal| handle.signal(signal)));
        let outlived = self.attend(&mut socket, &running, &account).await;
        drop(alias);
        let Some(status) = outlived else {
            let ending = match self.finish(tool, &account, &running).await {
                Ok(envelope) => self.ending(&envelope),
                Err(cause) => {
                    Reply { text: format!("leash: error: {cause}\n"), exit_code: Some(NOT_RUN), signal: None }
                }
            };
            return reply(&mut socket, ending).await;
        };
        let mut envelope = account.close_change().await;
        (envelope.signal, envelope.exit_code) = (status.signal(), status.code().or(status.signal().map(|it| 128 + it)));
        envelope.duration_ms = Some(started.elapsed().as_millis() as u64);
        let ending = self.ending(&envelope);
        account.told.keep_new(envelope.denials.clone());
        self.steps.ledger.enter(COMMAND, &account, envelope);
        lock(&self.lingering).push(account.clone());
        reply(&mut socket, ending).await;
        drop(socket);
        tokio::select! {
            () = running.ended() => {}
            () = self.end() => running.kill(),
        }
        _ = self.finish(BACKGROUND, &account, &running).await;
        lock(&self.lingering).retain(|other| !Arc::ptr_eq(other, &account));
    }

    fn is_declined(&self, request: &Request) -> bool {
        let (profile, script) = (self.steps.profile, request.arguments.last().and_then(|script| script.to_str()));
        let is_marked = |(script, mark): (&str, &str)| script.contains(mark) && (profile.unwrap)(script).is_none();
        script.zip(profile.declined).is_some_and(is_marked)
    }

    async fn start(&self, request: Request, streams: [OwnedFd; 3]) -> Result<(Running, Arc<Account>), Error> {
        self.steps.ledger.close_edits().await;
        let runner = self.session.runner()?;
        let (grant, is_server) = (runner.sandbox().grant().narrow(&self.steps.narrowing)?, request.name == SERVER_SHIM);
        let (command, text) =
            if is_server { self.server(&request) } else { self.shell(request, &grant) }.ok_or_else(|| {
                Error::invalid_input("this shell or MCP server was not there when the agent started; start it again")
            })?;
        let [input, output, errors] = streams.map(Stdio::Fd);
        let command = command.stdin(input).stdout(output).stderr(errors).label(&text).part_of(&self.id);
        let (running, handle) =
            runner.start_under(grant, self.session.follow_hosts(command), StartOptions::default()).await?;
        let account = Account::new(handle, Some(text));
        if is_server {
            self.steps.ledger.editors.lock().await.push(account.clone());
        }
        Ok((running, account))
    }

    /// With its text for people.
    fn shell(&self, request: Request, grant: &Grant) -> Option<(Command, String)> {
        let (arguments, script) = invocation::without_login(request.arguments);
        let words = || Vec::from_iter([&request.name].into_iter().chain(&arguments).map(leash::shell_word)).join(" ");
        let text = script.map_or_else(words, |script| (self.steps.profile.unwrap)(&script).unwrap_or(script));
        let shell = Command::new(self.steps.folder.shell(&request.name)?).own_program();
        let command = shell.args(arguments).current_dir(request.folder);
        let command = self.steps.variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        let (initial, places) = (self.client.handle.environment(), (grant.host(), &self.steps.folder));
        let command = invocation::carry_over(command, request.variables, initial, places).group(&self.group).linger();
        Some((if request.has_terminal { command.take_terminal() } else { command }, text))
    }

    /// Its text leaves out the arguments, which may hold keys.
    fn server(&self, request: &Request) -> Option<(Command, String)> {
        let server = self.steps.servers.get(request.arguments.first()?.to_str()?)?;
        let (program, arguments) = server.words.split_first()?;
        let command = Command::new(program).args(arguments.iter().map(OsString::from)).current_dir(&server.folder);
        let command = server.variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        Some((command.group(&ProcessGroup::default()).private(), program.clone()))
    }

    /// Passes the shim's signals on until the command has ended. Gives how, if processes of its live on.
    async fn attend(
        &self,
        socket: &mut UnixStream,
        running: &Running,
        account: &Account,
    ) -> Option<std::process::ExitStatus> {
        let mut is_terminated = false;
        loop {
            tokio::select! {
                () = running.ended() => return None,
                status = account.handle.outlived() => match is_terminated {
                    // The client's `SIGKILL`, which would follow, has no shim left to go to.
                    true => break,
                    false => return Some(status),
                },
                signal = socket.read_u8() => {
                    let Ok(signal) = signal else { break };
                    is_terminated |= i32::from(signal) == Signal::TERM.as_raw();
                    account.handle.signal(signal);
                }
                () = self.end() => break,
                () = tokio::time::sleep(TELL_EVERY) => {
                    let text = report::denials(&account.told.keep_new(account.handle.denials()), 0);
                    if !text.is_empty() {
                        reply(socket, Reply { text, ..Reply::default() }).await;
                    }
                }
            }
        }
        running.kill();
        None
    }

    /// Waits for a tree's end, and enters what is left of it.
    async fn finish(
        &self,
        tool: &'static str,
        account: &Arc<Account>,
        running: &Running,
    ) -> Result<ToolEnvelope, String> {
        running.ended().await;
        let ledger = &self.steps.ledger;
        if tool == EDIT {
            ledger.editors.lock().await.retain(|other| !Arc::ptr_eq(other, account));
        }
        let last = running.look().map_err(|error| error.to_string());
        let envelope = last.clone().unwrap_or_else(|_| account.handle.envelope());
        ledger.count_unlisted(&envelope);
        ledger.enter(tool, account, envelope);
        last
    }

    fn ending(&self, envelope: &ToolEnvelope) -> Reply {
        let untold = |account: &Arc<Account>| account.told.keep_new(account.handle.denials());
        let earlier: Vec<Denial> = lock(&self.lingering).iter().flat_map(untold).collect();
        Reply {
            text: report::ending(envelope, &earlier),
            exit_code: envelope.exit_code.or(Some(NOT_RUN)),
            signal: envelope.signal,
        }
    }

    /// Waits until the client has ended.
    async fn end(&self) {
        _ = self.is_over.subscribe().wait_for(|&is_over| is_over).await;
    }
}

/// A shim that is gone needs no answer.
async fn reply(socket: &mut UnixStream, reply: Reply) {
    let line = serde_json::to_string(&reply).unwrap_or_default() + "\n";
    _ = socket.write_all(line.as_bytes()).await;
}
