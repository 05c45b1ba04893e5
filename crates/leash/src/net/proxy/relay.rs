//! Moves bytes between two connections.

use std::io;
use std::os::fd::OwnedFd;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

const BUFFER: usize = 32 * 1024;
/// What a direction copies before it is worth a pipe's two descriptors.
const BULK: usize = 1024 * 1024;
const PIPE_SIZE: usize = 512 * 1024;

/// Relays until both directions have ended or either has failed. The end of one direction is passed on by itself.
pub(crate) async fn relay(mut a: TcpStream, mut b: TcpStream) {
    // Each write is one that the sender has already decided to make. Failing to say so only costs time.
    let _ = (a.set_nodelay(true), b.set_nodelay(true));
    let ((from_a, to_a), (from_b, to_b)) = (a.split(), b.split());
    // Either peer learns of a failure from the close.
    let _ = tokio::try_join!(pump(from_a, to_b), pump(from_b, to_a));
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER);
    let mut copied = 0;
    while from.read_buf(&mut buffer).await? > 0 {
        if to.write_all(&buffer).await.is_err() {
            // The peer has stopped reading, but what it sent before that may still be on its way back.
            return Ok(());
        }
        copied += buffer.len();
        buffer.clear();
        if copied >= BULK {
            copied = 0;
            if let Ok(pipe) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) {
                pump_in_kernel(from.as_ref(), to.as_ref(), pipe).await?;
                break;
            }
        }
    }
    // A peer that has already gone needs no notice.
    let _ = to.shutdown().await;
    Ok(())
}

/// The pipe is drained after each fill, so "would block" is always about the socket.
async fn pump_in_kernel(from: &TcpStream, to: &TcpStream, (drain, fill): (OwnedFd, OwnedFd)) -> io::Result<()> {
    // A pipe that stays small is only slower.
    let _ = fcntl_setpipe_size(&fill, PIPE_SIZE);
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    loop {
        let mut held =
            from.async_io(Interest::READABLE, || Ok(splice(from, None, &fill, None, PIPE_SIZE, flags)?)).await?;
        if held == 0 {
            return Ok(());
        }
        while held > 0 {
            match to.async_io(Interest::WRITABLE, || Ok(splice(&drain, None, to, None, held, flags)?)).await {
                Ok(sent) => held -= sent,
                Err(_) => return Ok(()),
            }
        }
    }
}
