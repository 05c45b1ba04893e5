//! No query is an error, or finds another workspace's turn.

#![no_main]

use std::path::Path;

use leash_fuzz::ROOT;
use store::{Recall, Store, Turn};

thread_local! {
    static STORE: Store = {
        let mut store = Store::open(ROOT.join("history.db")).unwrap();
        for workspace in ["/own", "/other"] {
            store.record(Path::new(workspace), &[Turn::new("c").with_user("a b OR é 日本 foo-bar.rs")], &[]).unwrap();
        }
        store
    };
}

libfuzzer_sys::fuzz_target!(|query: &str| {
    let hits = STORE.with(|store| store.recall(&Recall::new(query).within("/own"))).unwrap();
    assert!(hits.iter().all(|hit| hit.workspace == "/own"));
});
