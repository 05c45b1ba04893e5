//! Records two turns in a temporary history, and finds one of them again.
//!
//!     cargo run -p leash-store --example remember -- "flaky test"

use std::path::Path;

use envelope_types::ToolEvent;
use store::{Recall, Store, Turn};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    let workspace = Path::new("/srv/project");
    let call = ToolEvent::from_call("bash", &serde_json::json!({"command": "cargo test"}), false, Some(1200));
    let turns =
        [Turn::new("c1").with_user("Why is this test flaky?").with_event(call), Turn::new("c1").with_user("Thanks.")];

    let mut store = Store::open(state.path().join("history.db"))?;
    store.record(workspace, &turns, &[])?;
    let query = std::env::args().nth(1).unwrap_or_else(|| "flaky".to_owned());
    for hit in store.recall(&Recall::new(query).within(workspace))? {
        println!("{} #{}: {}", hit.conversation, hit.position, hit.snippet);
    }
    Ok(())
}
