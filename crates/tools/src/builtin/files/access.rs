//! Reads and writes a file from inside the sandbox.
//!
//! Each access is a confined command. So the grant is enforced by the same mechanisms as for `bash`, on the file that
//! is really opened, and denials, changes and undo come with it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use envelope_types::ToolEnvelope;
use leash::{Command, Request, Stdio};
use rustix::io::Errno;
use serde::Serialize;
use serde_json::json;

use crate::results::{CallError, FileResult};
use crate::runner::{StartOptions, Work};
use crate::text::excerpt;
use crate::tool::render;
use crate::{Error, Session, ToolOutput};

/// `$1` is the path, and `$2` what to do. A read prints the file. A write takes the length on a line, then the content.
/// A rewrite prints the file's start first. `pack` and `unpack` read and write a folder, as a tar archive.
///
/// The file is written in place, which keeps its mode, owner, links and attributes. It grows to its new length first, so
/// that a full disk leaves it as it was.
const SCRIPT: &str = r#"
fail() { echo "$1" >&2; exit 1; }
stamp() { stat -Lc '%d %i %s %y %z' -- "$1"; }
unset TAR_OPTIONS
[[ $2 == pack ]] && exec tar -C "$1" -cf - .
if [[ $2 == unpack ]]; then
    read -r _ && mkdir -p -- "$1" && exec tar -C "$1" --no-same-owner -xpf -
    exit 1
fi
[[ -d $1 ]] && fail 'it is a folder'
[[ -p $1 || -S $1 || -b $1 || -c $1 ]] && fail 'it is not a regular file'
[[ $2 == read ]] && exec cat -- "$1"
if [[ $2 == edit ]]; then
    before=$(stamp "$1" 2>/dev/null)
    cat -- "$1" || exit 1
elif [[ $2 == rewrite && -s $1 ]]; then
    head -c 16M <>"$1" || exit 1
fi
exec >&-
read -r length || exit 0
[[ $2 == edit && $(stamp "$1") != "$before" ]] && exit 75
[[ -d ${1%/*}/ ]] || mkdir -p -- "${1%/*}" || exit 1
[[ -e $1 ]] || { cat >"$1"; exit; }
exec 3<>"$1" && size=$(stat -Lc %s -- "$1") || exit 1
if ((length > size)) && ! head -c $((length - size)) /dev/zero >>"$1"; then
    truncate -s "$size" -- "$1"
    exit 1
fi
cat >&3 || exit 1
((length >= size)) || exec truncate -s "$length" -- "$1"
"#;
/// The script's code for a file that changed between its read and its write.
const CHANGED: i32 = 75;
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
/// For a whole file or folder, which goes no faster than the caller's connection.
pub(super) const TRANSFER: Duration = Duration::from_secs(6 * 3600);

/// How the script's complaints end, with the C libraries' words for each error.
const ERRORS: &[(&str, Errno)] = &[
    ("No such file or directory", Errno::NOENT),
    ("Permission denied", Errno::ACCESS),
    ("Operation not permitted", Errno::PERM),
    ("it is a folder", Errno::ISDIR),
    ("Is a directory", Errno::ISDIR),
    ("Not a directory", Errno::NOTDIR),
    ("it is not a regular file", Errno::INVAL),
    ("File exists", Errno::EXIST),
    ("Read-only file system", Errno::ROFS),
    ("No space left on device", Errno::NOSPC),
    ("uota exceeded", Errno::DQUOT),
    ("File too large", Errno::FBIG),
    ("name too long", Errno::NAMETOOLONG),
    ("Too many levels of symbolic links", Errno::LOOP),
    ("Symbolic link loop", Errno::LOOP),
    ("Text file busy", Errno::TXTBSY),
    ("Input/output error", Errno::IO),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Edit,
    Pack,
    Unpack,
    Rewrite,
}

/// Takes a file's new content. Dropping it leaves the file alone.
pub(super) struct Replacement(PipeWriter);

impl Replacement {
    pub(super) fn write(self, content: &[u8]) {
        // If the script has gone, its envelope says why.
        _ = self.copy(content.len(), content);
    }

    pub(super) fn copy(mut self, length: usize, mut content: impl io::Read) -> io::Result<u64> {
        writeln!(self.0, "{length}").and_then(|()| io::copy(&mut content, &mut self.0))
    }
}

/// How an access ended.
pub(super) struct Outcome {
    pub(super) path: String,
    envelope: ToolEnvelope,
    /// Why the grant does not allow it, where no listed denial says so.
    unlisted: Option<String>,
}

/// Runs `work` on a thread for blocking work, with the file's content and the way to replace it.
pub(super) async fn run<T: Send + 'static>(
    session: &Session,
    typed: &str,
    access: Access,
    timeout: Duration,
    work: impl FnOnce(PipeReader, Replacement) -> T + Send + 'static,
) -> Result<(T, Outcome), Error> {
    if typed.is_empty() || typed.len() >= 4096 || typed.contains('\0') {
        return Err(Error::invalid_input("`path` must name a file, in less than 4096 bytes and with no NUL"));
    } else if typed.ends_with('/') && !matches!(access, Access::Pack | Access::Unpack) {
        return Err(Error::invalid_input(format!("`{}` ends with a slash, so it is no file's path", excerpt(typed))));
    }
    // Models send several edits of one file at once. Each must start from the one before.
    let only_reads = matches!(access, Access::Read | Access::Pack);
    let write_guard = if only_reads { None } else { Some(session.write_lock.clone().lock_owned().await) };
    let (slot, runner) = (session.reserve()?, session.runner()?);
    let grant = runner.sandbox().grant();
    let path = grant.workspace().unwrap_or(Path::new(".")).join(grant.expand_home(Path::new(typed)));

    let no_pipe = |error: io::Error| Error::failed(format!("cannot make a pipe: {error}"));
    let ((content, stdout), (stdin, replacement)) = (io::pipe().map_err(no_pipe)?, io::pipe().map_err(no_pipe)?);
    let verb = PathBuf::from(["read", "write", "edit", "pack", "unpack", "rewrite"][access as usize]);
    let command = Command::own_script(SCRIPT).args([&path, &verb]).timeout(timeout);
    let command = command.stdin(Stdio::Fd(stdin.into())).stdout(Stdio::Fd(stdout.into()));
    let shown = leash::printable(typed);
    let command = command.label(&format!("{} {shown}", verb.display()));
    // As a task of its own, a write is not left half done when its call is cancelled.
    let task = tokio::spawn(async move {
        let running = runner.start(command, StartOptions { slot: Some(slot), ..StartOptions::default() }).await?;
        let done = tokio::task::spawn_blocking(move || work(content, Replacement(replacement))).await;
        running.ended().await;
        drop(write_guard);
        let envelope = running.look()?;
        // A hidden dotenv file reads as empty, and the owner may have made its denial quiet.
        let check = || runner.sandbox().check(&Request::Read(path)).ok().filter(|decision| !decision.allowed);
        let unlisted = (envelope.denials_quiet > 0 && ![Access::Write, Access::Rewrite].contains(&access))
            .then(check)
            .flatten()
            .map(|it| it.reason);
        Ok((done.map_err(|error| Error::failed(error.to_string()))?, Outcome { path: shown, envelope, unlisted }))
    });
    task.await.map_err(|error| Error::failed(error.to_string()))?
}

impl Outcome {
    pub(super) fn lost_a_race(&self) -> bool {
        self.envelope.exit_code == Some(CHANGED)
    }

    /// The result of an access that failed. `was_cut_short` says that its reader stopped, which ends the script.
    pub(super) fn failure(&self, verb: &str, was_cut_short: bool) -> Option<ToolOutput> {
        let Self { envelope, unlisted, .. } = self;
        let complaint = envelope.stderr.as_deref().and_then(|text| text.lines().next()).unwrap_or("its command failed");
        let (code, cause) = match unlisted {
            _ if envelope.denied => ("denied", "the sandbox refused it"),
            Some(reason) => ("denied", reason.trim_end_matches('.')),
            None if envelope.timed_out == Some(true) => ("failed", "it took too long"),
            None if envelope.exit_code == Some(0) || was_cut_short => return None,
            None if self.lost_a_race() => ("failed", "another program keeps changing it"),
            None if complaint.ends_with("No such file or directory") => ("not_found", "there is no such file"),
            None if complaint.ends_with("command not found") => ("failed", complaint),
            None => ("failed", complaint.rsplit(": ").next().unwrap_or(complaint)),
        };
        let errno = match code {
            "denied" => Some(Errno::ACCESS),
            _ if envelope.timed_out == Some(true) => Some(Errno::TIMEDOUT),
            _ => ERRORS.iter().find(|(words, _)| complaint.ends_with(words)).map(|(_, errno)| *errno),
        };
        Some(self.error(verb, code, cause, errno))
    }

    pub(super) fn error(&self, verb: &str, code: &str, cause: &str, errno: Option<Errno>) -> ToolOutput {
        let message = format!("cannot {verb} {}: {cause}", self.path);
        let error = CallError { code: code.into(), message, errno: errno.map(Errno::raw_os_error) };
        let mut output = self.output(&error.message, json!({ "error": error }));
        (output.is_error, output.code) = (true, 1);
        output
    }

    /// A result that starts with this line, and has the fields of `value` beside those of every access.
    pub(super) fn output(&self, headline: &str, value: impl Serialize) -> ToolOutput {
        let content = format!("{headline}\n{}", render::remarks(&self.envelope));
        let result = FileResult::new(self.path.clone(), value, render::result(self.envelope.clone()));
        ToolOutput::success(content).with_data(json!(result)).with_denials(result.denials)
    }
}
