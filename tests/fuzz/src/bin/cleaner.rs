//! Any bytes give safe text within the cap, however they are split.

#![no_main]

use capture::{Capture, Keep};

libfuzzer_sys::fuzz_target!(|input: (u8, u16, bool, &[u8])| {
    let (chunk, cap, tail, bytes) = input;
    let captured = |chunk: usize| {
        let mut capture = Capture::new(cap.into(), if tail { Keep::Tail } else { Keep::HeadAndTail });
        bytes.chunks(chunk).for_each(|chunk| capture.push(chunk));
        capture.finish()
    };
    let whole = captured(usize::MAX);
    assert_eq!(captured(usize::from(chunk) + 1), whole);
    assert!(whole.text.len() <= cap.into() && whole.truncated == (whole.text_bytes > cap.into()));
    assert!(
        whole.truncated || !whole.text.replace("\r\n", "").contains(|c: char| c.is_control() && c != '\n' && c != '\t')
    );
});
