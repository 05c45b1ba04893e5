//! Runs work whose cost an agent's input decides on a thread of its own, so that other calls go on meanwhile.

use std::io;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// Room for the deepest validation that a schema is allowed. Only what is used takes memory.
const STACK: usize = 64 << 20;

/// The work's I/O and timers are still the runtime's. Dropping the future drops the work, when that next waits.
pub(crate) async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    let ((mut sender, result), runtime) = (oneshot::channel(), Handle::current());
    std::thread::Builder::new().name("policy".into()).stack_size(STACK).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                value = work => drop(sender.send(value)),
            }
        });
    })?;
    result.await.map_err(|_| io::Error::other("its thread panicked, which is a bug"))
}
