//! A command's whole output, as it comes.

use std::{fmt, io};

use capture::Stream;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{mpsc, watch};

/// How much may wait for the receiver before the command has to.
const MAX_UNREAD: usize = 1 << 20;
const PIECE: usize = 64 << 10;

/// Some bytes of one stream, as the command wrote them. A piece may end within a line or a character.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutputPiece {
    /// Where they were written.
    pub stream: Stream,
    /// The bytes.
    pub bytes: Vec<u8>,
}

/// The end that [`ExecutionContext::with_output`](crate::ExecutionContext::with_output) takes.
#[derive(Debug, Clone)]
pub struct OutputSender {
    pieces: mpsc::UnboundedSender<OutputPiece>,
    unread: watch::Sender<usize>,
}

/// The end that reads. Once 1 MiB is unread, the command waits as it would on a full pipe. Dropping it lets the command go on.
#[derive(Debug)]
pub struct OutputReceiver {
    pieces: mpsc::UnboundedReceiver<OutputPiece>,
    unread: watch::Sender<usize>,
}

/// A channel for all that a call's commands write, neither cleaned nor capped.
pub fn output_channel() -> (OutputSender, OutputReceiver) {
    let ((sender, receiver), unread) = (mpsc::unbounded_channel(), watch::Sender::new(0));
    (OutputSender { pieces: sender, unread: unread.clone() }, OutputReceiver { pieces: receiver, unread })
}

impl OutputReceiver {
    /// All that is unread, once there is any. `None` when the commands have ended and no context holds the sender. It is
    /// safe to cancel.
    pub async fn next(&mut self) -> Option<Vec<OutputPiece>> {
        let mut pieces = vec![self.pieces.recv().await?];
        while let Ok(mut piece) = self.pieces.try_recv() {
            match pieces.last_mut() {
                Some(last) if last.stream == piece.stream => last.bytes.append(&mut piece.bytes),
                _ => pieces.push(piece),
            }
        }
        self.unread.send_modify(|unread| *unread -= pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>());
        Some(pieces)
    }

    /// Whether nothing more can be added to what is unread.
    pub fn has_ended(&self) -> bool {
        self.pieces.is_closed()
    }
}

/// Gives what is passed on of these bytes, and is told whether they are the last.
type Filter = Box<dyn FnMut(&[u8], bool) -> Vec<u8> + Send + Sync>;

/// One stream of one command, on its way to a receiver.
pub(crate) struct Feed {
    to: OutputSender,
    stream: Stream,
    filter: Option<Filter>,
}

impl OutputSender {
    pub(crate) fn feed(&self, stream: Stream) -> Feed {
        Feed { to: self.clone(), stream, filter: None }
    }
}

impl Feed {
    pub(crate) fn filtered(self, filter: impl FnMut(&[u8], bool) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { filter: Some(Box::new(filter)), ..self }
    }

    /// As [`capture::drain`], but no faster than the receiver reads. It is safe to cancel.
    pub(crate) async fn drain(&mut self, mut from: impl AsyncRead + Unpin, sink: impl Fn(&[u8])) -> io::Result<()> {
        let (mut buffer, mut unread) = (Vec::with_capacity(PIECE), self.to.unread.subscribe());
        loop {
            tokio::select! {
                _ = unread.wait_for(|&unread| unread < MAX_UNREAD) => {}
                () = self.to.pieces.closed() => {}
            }
            buffer.clear();
            if from.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
            sink(&buffer);
            self.send(&buffer, false);
        }
    }

    /// Passes on what the pipe held when the command ended. It does not wait, so no receiver can hold up that end.
    pub(crate) fn finish(mut self, rest: &[u8]) {
        self.send(rest, true);
    }

    fn send(&mut self, bytes: &[u8], is_last: bool) {
        let bytes = self.filter.as_mut().map_or_else(|| bytes.to_vec(), |filter| filter(bytes, is_last));
        if !bytes.is_empty() {
            self.to.unread.send_modify(|unread| *unread += bytes.len());
            _ = self.to.pieces.send(OutputPiece { stream: self.stream, bytes });
        }
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Feed").field(&self.stream).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_stream_is_read_no_faster_than_its_receiver_reads_and_to_its_end_without_one() {
        let ((sender, mut receiver), read) = (output_channel(), Cell::new(0));
        let (mut feed, all) = (sender.feed(Stream::Stdout), vec![0; 3 * MAX_UNREAD]);
        let mut draining = std::pin::pin!(feed.drain(&all[..], |bytes| read.set(read.get() + bytes.len())));
        tokio::select! {
            biased;
            _ = &mut draining => panic!("it did not wait"),
            () = async { for _ in 0..100 { tokio::task::yield_now().await } } => {}
        }
        assert_eq!((read.get(), receiver.next().await.unwrap()[0].bytes.len()), (MAX_UNREAD, MAX_UNREAD));
        drop(receiver);
        draining.await.unwrap();
        assert_eq!(read.get(), all.len());
    }
}
