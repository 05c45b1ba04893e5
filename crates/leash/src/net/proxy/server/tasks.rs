//! Tasks that end with the command they serve.

use tokio::sync::watch;

/// Spawns tasks. The default lets them run to their end.
#[derive(Clone, Default)]
pub(super) struct Tasks(Option<watch::Receiver<()>>);

impl Tasks {
    /// Tasks that are cancelled when the second value is dropped.
    pub(super) fn owned() -> (Self, watch::Sender<()>) {
        let (owner, alive) = watch::channel(());
        (Self(Some(alive)), owner)
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let Some(mut alive) = self.0.clone() else { return drop(tokio::spawn(task)) };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = alive.changed() => {}
                () = task => {}
            }
        });
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}
