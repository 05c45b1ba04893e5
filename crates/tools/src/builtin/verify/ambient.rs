//! Runs a check with the owner's own authority, as CI does. Nothing here touches the sandbox.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use rustix::process::{self, Pid, PidfdFlags, Signal};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::progress::Progress;
use crate::feed::Feed;
use crate::runner::remainder;

/// Marks the processes of one check, so that those which left its process group can be found.
const MARK: &str = "LEASH_VERIFY_RUN";

/// Gives the exit code, and a remark if it is not the command's own.
pub(super) async fn run(
    workspace: &Path,
    command: &str,
    timeout: Duration,
    output: &Progress,
    feed: Option<Feed>,
) -> (i32, String) {
    match supervise(workspace, command, timeout, output, feed).await {
        Ok(Some(code)) => (code, String::new()),
        Ok(None) => (124, format!("timed out after {}", humantime::format_duration(timeout))),
        Err(error) => (125, format!("cannot run bash in {}: {error}", leash::printable(workspace))),
    }
}

/// The exit code, or `None` after a timeout.
async fn supervise(
    folder: &Path,
    command: &str,
    timeout: Duration,
    output: &Progress,
    mut feed: Option<Feed>,
) -> io::Result<Option<i32>> {
    let tree = Tree::new()?;
    let (reader, writer) = io::pipe()?;
    let mut child = Command::new("bash")
        .args(["-o", "pipefail", "-c", "--", command])
        .current_dir(folder)
        .env(MARK, &tree.mark)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(tree.group.as_raw_nonzero().get())
        .kill_on_drop(true)
        .spawn()?;

    let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
    let reading = async {
        match &mut feed {
            Some(feed) => feed.drain(&mut reader, |bytes| output.push(bytes)).await?,
            None => capture::drain(&mut reader, |bytes| output.push(bytes)).await?,
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        status = tokio::time::timeout(timeout, child.wait()) => status.ok().transpose()?,
        failed = reading => return failed,
    };
    drop(tree);
    let rest = remainder(reader);
    output.push(&rest);
    if let Some(feed) = feed {
        feed.finish(&rest);
    }
    Ok(status.map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))))
}

/// The processes of one check. Dropping it ends them.
struct Tree {
    /// Leads the group, and ends it if this process is killed. While it is not reaped, the group's id is not reused.
    _leader: Child,
    group: Pid,
    mark: String,
}

impl Tree {
    fn new() -> io::Result<Self> {
        let leader = Command::new("bash")
            .args(["--norc", "-c", "trap '' HUP INT TERM; read -r; kill -KILL -- -$$"])
            .env_remove("BASH_ENV")
            .env_remove("TMOUT")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self { _leader: leader, group, mark: format!("{}-{}", group.as_raw_nonzero(), now.as_nanos()) })
    }

    /// Ends the processes that inherited the mark, and says whether there were any.
    fn end_marked(&self) -> bool {
        let entry = format!("{MARK}={}", self.mark);
        let is_marked = |pid: Pid| {
            std::fs::read(format!("/proc/{}/environ", pid.as_raw_nonzero()))
                .is_ok_and(|environment| environment.split(|&byte| byte == 0).any(|pair| pair == entry.as_bytes()))
        };
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut any = false;
        for pid in processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)) {
            // The handle comes first, so that the signal cannot reach a later process with the same id.
            if let Ok(handle) = process::pidfd_open(pid, PidfdFlags::empty())
                && is_marked(pid)
            {
                any |= process::pidfd_send_signal(handle, Signal::KILL).is_ok();
            }
        }
        any
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = process::kill_process_group(self.group, Signal::KILL);
        // One may have forked while the list was read.
        for _ in 0..4 {
            if !self.end_marked() {
                break;
            }
        }
    }
}
