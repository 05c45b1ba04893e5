//! A glob's answers about a path and its folders fit together.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some((glob, path)) = text.split_once('\n') {
        leash::fuzz::check_glob(glob, path);
    }
});
