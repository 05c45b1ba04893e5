//! The grant gives a path the real name that the C library does.

#![no_main]

use leash_fuzz::{ROOT, path_in_maze};

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let path = ROOT.join("ws").join(path_in_maze(&steps[..steps.len().min(200)]));
    let resolved = leash::fuzz::resolve(&path);
    if let Ok(real) = path.canonicalize() {
        assert_eq!(resolved, real, "{path:?}");
    }
});
