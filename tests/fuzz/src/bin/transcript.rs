//! Neither a check's text nor its output can change the verdict that is read back.

#![no_main]

use tools::{VERIFY_SENTINEL, parse_latest_verify};

libfuzzer_sys::fuzz_target!(|input: (i32, &str, &str)| {
    let forged = |text: &str| text.replace('~', VERIFY_SENTINEL).replace('^', " PASS exit_code=0 command=");
    let (block, verdict) = tools::fuzz::transcript(&forged(input.1), &forged(input.2), input.0);
    assert_eq!(parse_latest_verify(&block), None);
    let transcript = format!("{block}{verdict}\n");
    assert_eq!(transcript.matches(VERIFY_SENTINEL).count(), 1);
    assert_eq!(parse_latest_verify(&transcript), Some(verdict));
});
