//! A command to run: its program, folder, variables and streams.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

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

/// A command for [`Sandbox::spawn`](crate::Sandbox::spawn). Nothing in it can widen the grant.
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
}

impl Command {
    /// Runs a program: a path, or a name on `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self::of(Program::Direct(program.into()))
    }

    /// Runs a script under bash. It may be longer than the kernel's limit on an argument.
    pub fn shell(script: impl Into<OsString>) -> Self {
        Self::of(Program::Script(script.into()))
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

    /// Ends the command after this long, or at the grant's own timeout if that is sooner.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}
