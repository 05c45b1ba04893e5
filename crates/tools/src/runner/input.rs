//! What is sent to a running command's standard input.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::termios::{LocalModes, tcgetattr};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use crate::Error;

/// The most that may wait for a command that does not read.
const MAX_UNREAD: usize = 16 << 20;
/// A terminal in canonical mode (`ICANON`) drops whatever a line has beyond this.
const MAX_LINE: usize = 4095;
const CONTROL_D: u8 = 4;

#[derive(Debug)]
pub(super) struct Input {
    /// Nothing once the end has been sent.
    queue: Option<mpsc::UnboundedSender<Vec<u8>>>,
    unread: Arc<AtomicUsize>,
    terminal: Option<OwnedFd>,
    /// How much of a line has been typed.
    column: usize,
}

impl Input {
    /// With the future that writes it.
    pub(super) fn open(mut stdin: pipe::Sender, terminal: Option<OwnedFd>) -> (Self, impl Future<Output = ()>) {
        let ((queue, mut queued), unread) = (mpsc::unbounded_channel::<Vec<u8>>(), Arc::<AtomicUsize>::default());
        let input = Self { queue: Some(queue), unread: unread.clone(), terminal, column: 0 };
        let feed = async move {
            // A command need not read its input.
            while let Some(bytes) = queued.recv().await
                && stdin.write_all(&bytes).await.is_ok()
            {
                unread.fetch_sub(bytes.len(), Relaxed);
            }
        };
        (input, feed)
    }

    /// Sends all of it or none.
    pub(super) fn send(&mut self, mut bytes: Vec<u8>, then_end: bool) -> Result<(), Error> {
        let queue = self.queue.as_ref().filter(|queue| !queue.is_closed());
        let queue = queue.ok_or_else(|| Error::failed("the job's input is closed, so nothing was sent"))?;
        let unread = self.unread.load(Relaxed);
        if unread > 0 && unread + bytes.len() > MAX_UNREAD {
            return Err(Error::failed(
                "the job has not read its earlier input, so nothing was sent; wait for it first",
            ));
        }
        if let Some(terminal) = &self.terminal {
            let is_canonical = tcgetattr(terminal).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON));
            self.column = if is_canonical { column_after(self.column, &bytes)? } else { 0 };
            // In the middle of a line, the first Ctrl-D only flushes that line. The second gives EOF.
            let presses = if then_end { 1 + usize::from(std::mem::take(&mut self.column) > 0) } else { 0 };
            bytes.extend(std::iter::repeat_n(CONTROL_D, presses));
        }
        self.unread.fetch_add(bytes.len(), Relaxed);
        _ = queue.send(bytes);
        if then_end && self.terminal.is_none() {
            self.queue = None;
        }
        Ok(())
    }
}

/// Refuses what a terminal would cut short.
pub(super) fn column_after(mut column: usize, typed: &[u8]) -> Result<usize, Error> {
    for byte in typed {
        column = if matches!(*byte, b'\n' | b'\r' | CONTROL_D) { 0 } else { column + 1 };
        if column > MAX_LINE {
            return Err(Error::invalid_input(format!(
                "a terminal takes at most {MAX_LINE} bytes in a line, so nothing was sent; use a file, or no tty"
            )));
        }
    }
    Ok(column)
}
