//! Reads and writes a file from inside the sandbox.
//!
//! Each access is a confined command. So the grant is enforced by the same mechanisms as for `bash`, on the file that
//! is really opened, and denials, changes and undo come with it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use envelope_types::ToolEnvelope;
use leash::{Command, Request, Stdio};
use serde::Serialize;
use serde_json::json;

use crate::results::FileResult;
use crate::runner::{StartOptions, Work};
use crate::text::excerpt;
use crate::tool::render;
use crate::{Error, Session, ToolOutput};

/// `$1` is the path, and `$2` what to do. A read prints the file. A write takes the length on a line, then the content.
///
/// The file is written in place, which keeps its mode, owner, links and attributes. It grows to its new length first, so
/// that a full disk leaves it as it was.
const SCRIPT: &str = r#"
fail() { echo "$1" >&2; exit 1; }
stamp() { stat -Lc '%d %i %s %y %z' -- "$1"; }
[[ -d $1 ]] && fail 'it is a folder'
[[ -p $1 || -S $1 || -b $1 || -c $1 ]] && fail 'it is not a regular file'
[[ $2 == read ]] && exec cat -- "$1"
if [[ $2 == edit ]]; then
    before=$(stamp "$1" 2>/dev/null)
    cat -- "$1" || exit 1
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
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Edit,
}

/// Takes a file's new content. Dropping it leaves the file alone.
pub(super) struct Replacement(PipeWriter);

impl Replacement {
    pub(super) fn write(mut self, content: &[u8]) {
        // If the script has gone, its envelope says why.
        _ = writeln!(self.0, "{}", content.len()).and_then(|()| self.0.write_all(content));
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
    work: impl FnOnce(PipeReader, Replacement) -> T + Send + 'static,
) -> Result<(T, Outcome), Error> {
    if typed.is_empty() || typed.len() >= 4096 || typed.contains('\0') {
        return Err(Error::invalid_input("`path` must name a file, in less than 4096 bytes and with no NUL"));
    } else if typed.ends_with('/') {
        return Err(Error::invalid_input(format!("`{}` ends with a slash, so it is no file's path", excerpt(typed))));
    }
    // Models send several edits of one file at once. Each must start from the one before.
    let write_guard = if access == Access::Read { None } else { Some(session.write_lock.clone().lock_owned().await) };
    let (slot, runner) = (session.reserve()?, session.runner()?);
    let grant = runner.sandbox().grant();
    let path = grant.host().expand_home(Path::new(typed)).unwrap_or_else(|| typed.into());
    let path = grant.workspace().unwrap_or(Path::new(".")).join(path);

    let no_pipe = |error: io::Error| Error::failed(format!("cannot make a pipe: {error}"));
    let ((content, stdout), (stdin, replacement)) = (io::pipe().map_err(no_pipe)?, io::pipe().map_err(no_pipe)?);
    let verb = PathBuf::from(["read", "write", "edit"][access as usize]);
    let command = Command::own_script(SCRIPT).args([&path, &verb]).timeout(TIMEOUT);
    let command = command.stdin(Stdio::Fd(stdin.into())).stdout(Stdio::Fd(stdout.into()));
    let shown = leash::printable(typed);
    // As a task of its own, a write is not left half done when its call is cancelled.
    let task = tokio::spawn(async move {
        let running = runner.start(command, StartOptions { slot: Some(slot), ..StartOptions::default() }).await?;
        let done = tokio::task::spawn_blocking(move || work(content, Replacement(replacement))).await;
        running.ended().await;
        drop(write_guard);
        let envelope = running.look()?;
        // A hidden dotenv file reads as empty, and the owner may have made its denial quiet.
        let check = || runner.sandbox().check(&Request::Read(path)).ok().filter(|decision| !decision.allowed);
        let unlisted =
            (envelope.denials_quiet > 0 && access != Access::Write).then(check).flatten().map(|it| it.reason);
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
        let Self { path, envelope, unlisted } = self;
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
        let message = format!("cannot {verb} {path}: {cause}");
        let mut output = self.output(&message, json!({ "error": { "code": code, "message": message } }));
        (output.is_error, output.code) = (true, 1);
        Some(output)
    }

    /// A result that starts with this line, and has the fields of `value` beside those of every access.
    pub(super) fn output(&self, headline: &str, value: impl Serialize) -> ToolOutput {
        let content = format!("{headline}\n{}", render::remarks(&self.envelope));
        let result = FileResult::new(self.path.clone(), value, render::result(self.envelope.clone()));
        ToolOutput::success(content).with_data(json!(result)).with_denials(result.denials)
    }
}
