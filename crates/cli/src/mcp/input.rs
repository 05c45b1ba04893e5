//! Leash's own request `leash/input`, which gives a call its input piece by piece.
//!
//! Each is answered once the call has room for it, so a client that waits for that sends any amount in bounded memory.

use std::sync::Mutex;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::ErrorData;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tools::lock;

/// Both the request's method, and the key in a call's `_meta` whose value names its input.
pub(super) const INPUT: &str = "leash/input";

/// The inputs that a call may still read.
#[derive(Default)]
pub(super) struct Inputs(Mutex<Vec<(Value, mpsc::Sender<Vec<u8>>)>>);

impl Inputs {
    pub(super) fn open(&self, name: &Value) -> mpsc::Receiver<Vec<u8>> {
        let ((sender, receiver), mut table) = (mpsc::channel(1), lock(&self.0));
        table.retain(|(other, sender)| other != name && !sender.is_closed());
        table.push((name.clone(), sender));
        receiver
    }

    /// An empty piece ends the input. The answer says whether the call takes more.
    pub(super) async fn write(&self, params: &Value) -> Result<Value, ErrorData> {
        let piece = params["base64"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let piece = piece.ok_or_else(|| ErrorData::invalid_params("`base64` must hold a piece of the input", None))?;
        let found = lock(&self.0).iter().find(|(name, _)| *name == params["name"]).map(|(_, sender)| sender.clone());
        let is_last = piece.is_empty();
        let is_taken = if let Some(sender) = found { sender.send(piece).await.is_ok() } else { false };
        Ok(json!({ "open": is_taken && !is_last }))
    }
}
