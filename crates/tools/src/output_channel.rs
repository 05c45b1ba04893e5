//! A command's whole output, as it comes.

use std::io;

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

impl OutputSender {
    /// As [`capture::drain`], but no faster than the receiver reads. It is safe to cancel.
    pub(crate) async fn drain(&self, mut from: impl AsyncRead + Unpin, sink: impl Fn(&[u8])) -> io::Result<()> {
        let mut buffer = Vec::with_capacity(PIECE);
        loop {
            self.room().await;
            buffer.clear();
            if from.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
            sink(&buffer);
        }
    }

    /// Waits until the receiver has room, or is gone.
    pub(crate) async fn room(&self) {
        let mut unread = self.unread.subscribe();
        tokio::select! {
            _ = unread.wait_for(|&unread| unread < MAX_UNREAD) => {}
            () = self.pieces.closed() => {}
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.pieces.is_closed()
    }

    /// It never waits, so no receiver can hold up a command's end.
    pub(crate) fn send(&self, stream: Stream, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unread.send_modify(|unread| *unread += bytes.len());
            _ = self.pieces.send(OutputPiece { stream, bytes: bytes.to_vec() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_stream_is_read_no_faster_than_its_receiver_reads_and_to_its_end_without_one() {
        let ((sender, mut receiver), read) = (output_channel(), Cell::new(0));
        let all = vec![0; 3 * MAX_UNREAD];
        let mut draining = std::pin::pin!(sender.drain(&all[..], |bytes| {
            read.set(read.get() + bytes.len());
            sender.send(Stream::Stdout, bytes);
        }));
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
