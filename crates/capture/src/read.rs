//! Reads a stream to its end.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Most commands write little, so the buffer starts small and grows when reads fill it.
const FIRST_BUFFER: usize = 4 << 10;
/// Large enough to make system calls rare, small enough to stay in the processor's cache.
const LARGEST_BUFFER: usize = 256 << 10;

/// Hands everything that `reader` gives to `sink`, until its end.
pub async fn drain(mut reader: impl AsyncRead + Unpin, mut sink: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(FIRST_BUFFER);
    loop {
        match reader.read_buf(&mut buffer).await {
            Ok(0) => return Ok(()),
            Ok(_) => sink(&buffer),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        let filled = buffer.len();
        buffer.clear();
        if filled == buffer.capacity() {
            buffer.reserve_exact((filled * 4).min(LARGEST_BUFFER));
        }
    }
}
