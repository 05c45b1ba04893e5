//! A rule's answers about a run and about its first arguments fit together.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some((rule, run)) = text.split_once('|') {
        leash::fuzz::check_exec_rule(rule, run.as_bytes());
    }
});
