//! The hosts that the owner allows while a command runs.

use std::sync::mpsc::{Sender, channel};

use crate::net::HostRule;

/// The owner's function runs on a thread of its own, since the interceptor's is confined and cannot read their files.
#[derive(Debug)]
pub(crate) struct LaterHosts(Sender<Sender<Vec<HostRule>>>);

impl LaterHosts {
    pub(crate) fn new(allowed: impl Fn() -> Vec<HostRule> + Send + 'static) -> Self {
        let (questions, asked) = channel::<Sender<_>>();
        // With no thread there is no answer, and the grant stays as it began.
        _ = std::thread::Builder::new().spawn(move || asked.iter().for_each(|answer| _ = answer.send(allowed())));
        Self(questions)
    }

    pub(super) fn now(&self) -> Vec<HostRule> {
        let (answer, answered) = channel();
        _ = self.0.send(answer);
        answered.recv().unwrap_or_default()
    }
}
