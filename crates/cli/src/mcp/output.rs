//! Leash's own request `leash/output`, which reads a call's whole output as it comes.
//!
//! The client asks for each batch, so one that reads slowly holds up its own command and no other.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::ErrorData;
use serde_json::{Value, json};
use tools::{OutputPiece, OutputReceiver, OutputSender, lock};

/// Both the request's method, and the key in a call's `_meta` whose value names its output.
pub(super) const OUTPUT: &str = "leash/output";
/// Beyond this many, the oldest whose command has ended is forgotten.
const MAX_UNREAD: usize = 256;

type Shared = Arc<tokio::sync::Mutex<OutputReceiver>>;

/// The outputs that have not been read to their end, oldest first.
#[derive(Default)]
pub(super) struct Outputs(Mutex<VecDeque<(Value, Shared)>>);

impl Outputs {
    pub(super) fn open(&self, name: &Value) -> OutputSender {
        self.close(name);
        let ((sender, receiver), mut table) = (tools::output_channel(), lock(&self.0));
        if table.len() >= MAX_UNREAD
            && let Some(at) = table.iter().position(|(_, it)| it.try_lock().is_ok_and(|it| it.has_ended()))
        {
            table.remove(at);
        }
        table.push_back((name.clone(), Arc::new(receiver.into())));
        sender
    }

    pub(super) fn close(&self, name: &Value) {
        lock(&self.0).retain(|(other, _)| other != name);
    }

    /// The next pieces, and none at the end. It is safe to cancel.
    pub(super) async fn read(&self, name: &Value) -> Result<Value, ErrorData> {
        let found = lock(&self.0).iter().find(|(other, _)| other == name).map(|(_, receiver)| receiver.clone());
        let receiver = found.ok_or_else(|| ErrorData::invalid_params("no call's output is kept by that name", None))?;
        let pieces = receiver.lock().await.next().await.unwrap_or_default();
        if pieces.is_empty() {
            self.close(name);
        }
        let show = |it: OutputPiece| json!({ "stream": it.stream.name(), "base64": BASE64_STANDARD.encode(it.bytes) });
        Ok(json!({ "pieces": pieces.into_iter().map(show).collect::<Value>() }))
    }
}
