//! A command to run: its program, folder, variables and streams.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use envelope_types::Denial;

use super::masks::Masks;
use super::network::LaterHosts;
use super::options::StandIn;
use super::questions::Owner;
use super::shims::{Alias, Aliases, Shimmed};
use crate::core::mediator::Siblings;
use crate::guard::programs::Exempt;
use crate::host::DEFAULT_PATH;
use crate::net::HostRule;
use crate::records::Wording;
use crate::text::{printable, shell_word};

/// Where one of a command's standard streams leads.
#[derive(Debug, Default)]
#[non_exhaustive]
pub enum Stdio {
    /// Nowhere: reading finds the end at once.
    #[default]
    Null,
    /// This process's own stream. A command that inherits any stream also shares this process's terminal.
    Inherit,
    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    Piped,
    /// This descriptor.
    Fd(OwnedFd),
}

#[derive(Debug)]
pub(super) enum Program {
    Direct(OsString),
    Script(OsString),
}

/// A command for [`Sandbox::start`](crate::Sandbox::start). Nothing that an agent chooses in it can widen the grant.
///
/// By default it runs in the workspace, with no input, and with its output piped.
#[derive(Debug)]
#[must_use]
pub struct Command {
    pub(super) program: Program,
    pub(super) arguments: Vec<OsString>,
    pub(super) folder: Option<PathBuf>,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) streams: [Stdio; 3],
    pub(super) merge_stderr: bool,
    pub(super) timeout: Option<Duration>,
    /// Its columns and rows.
    pub(super) terminal: Option<[u16; 2]>,
    pub(super) exempt: Exempt,
    pub(super) owner: Option<Arc<dyn Owner>>,
    pub(super) wording: Option<Wording>,
    pub(super) later_hosts: Option<LaterHosts>,
    pub(super) unrecorded: Vec<PathBuf>,
    pub(super) stand_ins: Vec<StandIn>,
    pub(super) group: Option<ProcessGroup>,
    pub(super) run: Option<String>,
    pub(super) masks: Masks,
    pub(super) shimmed: Option<Shimmed>,
    /// A host, and a program.
    pub(super) quiet: Vec<(String, String)>,
    pub(super) unset: Vec<OsString>,
    pub(super) label: Option<String>,
    pub(super) lingers: bool,
    pub(super) is_private: bool,
    pub(super) takes_terminal: bool,
}

/// Commands of one sandbox that can see and signal each other's processes, by the ids that those have on the host.
///
/// They get no PID namespace, so the supervisor keeps their signals among them. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct ProcessGroup(pub(super) Siblings, pub(super) Aliases);

impl ProcessGroup {
    /// Gives `relay` the signals that the group's commands send to a process outside it, which itself gets none.
    #[doc(hidden)]
    #[must_use]
    pub fn alias(&self, process: i32, relay: impl Fn(u8) + Send + 'static) -> Alias {
        self.1.add(process, Box::new(relay))
    }
}

impl Command {
    /// Runs a program: a path, or a name on `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self::of(Program::Direct(program.into()))
    }

    /// Runs a script under bash. It may be longer than the kernel's limit on an argument.
    pub fn shell(script: impl Into<OsString>) -> Self {
        Self { exempt: Exempt::Shell, ..Self::of(Program::Script(script.into())) }
    }

    /// The program is not an agent's choice, so it needs no place on an allow list, unless a command could change it.
    #[doc(hidden)]
    pub fn own_program(self) -> Self {
        Self { exempt: Exempt::Listed, ..self }
    }

    /// Runs a script that is part of the calling program, with the system's own utilities. The program lists are about
    /// what an agent runs, so they do not apply to it. All else in the grant does.
    pub fn own_script(script: &'static str) -> Self {
        let command = Self { exempt: Exempt::Throughout, ..Self::shell(script) };
        command.env("PATH", DEFAULT_PATH).env("BASH_ENV", "").env("LC_ALL", "C")
    }

    fn of(program: Program) -> Self {
        let streams = [Stdio::Null, Stdio::Piped, Stdio::Piped];
        Self {
            program,
            arguments: vec![],
            folder: None,
            variables: vec![],
            streams,
            merge_stderr: false,
            timeout: None,
            terminal: None,
            exempt: Exempt::No,
            owner: None,
            wording: None,
            later_hosts: None,
            unrecorded: vec![],
            stand_ins: vec![],
            group: None,
            run: None,
            masks: Masks::default(),
            shimmed: None,
            quiet: vec![],
            unset: vec![],
            label: None,
            lingers: false,
            is_private: false,
            takes_terminal: false,
        }
    }

    /// Adds arguments. A script gets them as `$1` and onward.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The folder to run in: absolute, or relative to the workspace.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Sets a variable for this command alone.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Leaves a variable out for this command alone.
    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        self.unset.push(name.into());
        self
    }

    /// Where standard input comes from.
    pub fn stdin(mut self, stream: Stdio) -> Self {
        self.streams[0] = stream;
        self
    }

    /// Where standard output goes.
    pub fn stdout(mut self, stream: Stdio) -> Self {
        self.streams[1] = stream;
        self
    }

    /// Where standard error goes.
    pub fn stderr(mut self, stream: Stdio) -> Self {
        (self.streams[2], self.merge_stderr) = (stream, false);
        self
    }

    /// Sends standard error wherever standard output goes, so that the two stay in order.
    pub fn merge_stderr(mut self) -> Self {
        (self.streams[2], self.merge_stderr) = (Stdio::Null, true);
        self
    }

    /// Gives the command a new terminal of this size, in place of all three streams. The [`Child`](crate::Child)'s
    /// `stdin` and `stdout` are then both its other end, which does not block. Line ends come out as they are written.
    pub fn terminal(mut self, columns: u16, rows: u16) -> Self {
        self.terminal = Some([columns, rows]);
        self
    }

    /// Who decides what the grant's `ask` rules leave open. Without an owner, they refuse. The time that a question is
    /// open does not count toward the timeout.
    pub fn owner(mut self, owner: Arc<dyn Owner>) -> Self {
        self.owner = Some(owner);
        self
    }

    /// Writes each listed denial, in these words, to the refused program's standard error as it happens. If that is
    /// `/dev/null`, it goes to the nearest ancestor's in the command that is not. One process is told ten at most, and
    /// none while its stream is full or is a terminal in raw mode.
    pub fn explain(mut self, wording: impl Fn(&Denial) -> String + Send + Sync + 'static) -> Self {
        self.wording = Some(Wording(Box::new(wording)));
        self
    }

    /// Before a connection is refused, asks `allowed` for the hosts that the owner allows by now. The deny list still
    /// holds. Like an [`Owner`], it speaks for the owner: never let an agent choose what it gives.
    pub fn later_hosts(mut self, allowed: impl Fn() -> Vec<HostRule> + Send + 'static) -> Self {
        self.later_hosts = Some(LaterHosts::new(allowed));
        self
    }

    /// Leaves a folder with the program's own state out of the changes, so that no undo takes that state back.
    pub fn unrecorded(mut self, folder: impl Into<PathBuf>) -> Self {
        self.unrecorded.push(crate::fs::resolve(&folder.into()));
        self
    }

    /// Has the programs with these names read `content` in place of a file that they may read. It is no guard: every
    /// other program reads the file itself, and so do these where there is no seccomp listener.
    pub fn stand_in(mut self, file: impl Into<PathBuf>, content: impl Into<Vec<u8>>, programs: &[&str]) -> Self {
        let (path, programs) = (crate::fs::resolve(&file.into()), programs.iter().map(|&name| name.into()).collect());
        self.stand_ins.push(StandIn { path, content: content.into(), programs });
        self
    }

    /// Lets the command see and signal the processes of the group's other commands, and them its own. Where there is no
    /// seccomp listener, this has no effect.
    pub fn group(mut self, group: &ProcessGroup) -> Self {
        self.group = Some(group.clone());
        self
    }

    /// Makes its changes part of a run, whose id then stands for all of them. See [`new_run_id`](crate::ChangeLog::new_run_id).
    pub fn part_of(mut self, run: impl Into<String>) -> Self {
        self.run = Some(run.into());
        self
    }

    /// Has every program read what `content` gives in place of a file, which the grant should hide. With `drops_writes`,
    /// saving the file succeeds and changes nothing. Where there is no seccomp listener, this has no effect.
    #[doc(hidden)]
    pub fn mask(
        mut self,
        file: &Path,
        content: impl Fn() -> Vec<u8> + Send + Sync + 'static,
        drops_writes: bool,
    ) -> Self {
        self.masks.add(file, content, drops_writes);
        self
    }

    /// Has every change below a folder succeed and change nothing. It is for files that are never read back.
    #[doc(hidden)]
    pub fn discard_writes(mut self, folder: &Path) -> Self {
        self.masks.sinks.push(crate::fs::resolve(folder));
        self
    }

    /// Refuses the executable named `program` any of these shells, except from the folder `shims`.
    #[doc(hidden)]
    pub fn shells_only_from(mut self, shims: PathBuf, shells: &[&str], program: &str) -> Self {
        let shells = shells.iter().map(|&name| name.into()).collect();
        self.shimmed = Some(Shimmed { program: program.into(), shells, shims });
        self
    }

    /// Counts the refusals of a host instead of listing them, but only those of one program.
    #[doc(hidden)]
    pub fn quiet(mut self, host: &str, program: &str) -> Self {
        self.quiet.push((host.into(), program.into()));
        self
    }

    /// Lets what the command has started live on after it. [`Handle::outlived`](crate::Handle::outlived) tells when
    /// that happens, and [`Child::wait`](crate::Child::wait) waits for the last process. From then on only the grant's
    /// timeout holds, not the command's own.
    pub fn linger(mut self) -> Self {
        self.lingers = true;
        self
    }

    /// Closes the command's proxy port and its servers to the commands of every [group](Self::group). The terminals
    /// that it opens are the host's, so that it can hand one to them.
    #[doc(hidden)]
    pub fn private(mut self) -> Self {
        self.is_private = true;
        self
    }

    /// Makes standard input the command's controlling terminal. No other session may have it.
    #[doc(hidden)]
    pub fn take_terminal(mut self) -> Self {
        self.takes_terminal = true;
        self
    }

    /// What events show in place of the command's words.
    pub fn label(mut self, text: &str) -> Self {
        self.label = Some(printable(text));
        self
    }

    /// Its words, as one printable line.
    pub(super) fn line(&self) -> String {
        if let Some(label) = &self.label {
            return label.clone();
        }
        let first = match &self.program {
            Program::Direct(program) => shell_word(program),
            Program::Script(script) => printable(script),
        };
        std::iter::once(first).chain(self.arguments.iter().map(shell_word)).collect::<Vec<_>>().join(" ")
    }

    /// Ends the command after this long, or at the grant's own timeout if that is sooner.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}
