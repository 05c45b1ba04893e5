use capture::{Capture, Keep};
use proptest::prelude::*;

use crate::{captured, seeded};

fn clean(bytes: impl AsRef<[u8]>) -> String {
    captured(bytes.as_ref(), usize::MAX, 1 << 20, Keep::HeadAndTail).text
}

#[test]
fn colours_titles_and_links_go() {
    assert_eq!(clean("\x1b[1;31merror\x1b(B\x1b[m: x\n"), "error: x\n");
    assert_eq!(clean("\x1b]0;title\x07a\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\"), "alink");
    assert_eq!(clean("\x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K rest\n"), "match rest\n");
}

#[test]
fn a_progress_bar_becomes_its_last_state() {
    assert_eq!(clean("start\n 10%\r 50%\r100%\ndone\n"), "start\n100%\ndone\n");
    assert_eq!(clean("10%\r100%\r"), "100%");
    assert_eq!(clean("10%\r100%\r\n"), "100%\n");
    assert_eq!(clean("Building\r\x1b[KCompiling\n"), "Compiling\n");
    assert_eq!(clean("a\x1b[1G\x1b[0Kb\x1b[2K\x1b[Gc"), "c");
    assert_eq!(clean("wait |\x08/\x08-\x08ok"), "wait ok");
}

#[test]
fn crlf_endings_are_content() {
    assert_eq!(clean("a\r\n\r\nb\r\n"), "a\r\n\r\nb\r\n");
}

#[test]
fn a_carriage_return_does_not_erase_a_long_line_of_data() {
    let long = "x".repeat(5000);
    assert_eq!(clean(format!("{long}\rnext")), format!("{long}\nnext"));
}

#[test]
fn an_unfinished_sequence_swallows_no_later_line() {
    assert_eq!(clean("a\x1b]0;never ended\nb\n"), "a\nb\n");
}

#[test]
fn stray_bytes_are_spelled_out() {
    assert_eq!(clean(b"a\0\xffb caf\xe9 \xf0\x9f"), r"a\x00\xffb caf\xe9 \xf0\x9f");
    assert_eq!(clean("\u{9b}31m £5"), r"\xc2\x9b31m £5");
    assert_eq!(clean("a\0".repeat(100)), r"a\x00".repeat(100));
}

#[test]
fn binary_data_is_described_and_the_text_after_it_is_kept() {
    let bytes = [b"before\n".as_slice(), &[0; 100_000], b"and after\nend"].concat();
    assert_eq!(clean(bytes), format!("before\n{}[99984 more bytes of binary data]and after\nend", r"\x00".repeat(16)));
}

#[test]
fn a_look_shows_an_unfinished_line_and_never_half_a_character() {
    let mut capture = Capture::new(100, Keep::HeadAndTail);
    capture.push(b"ready> \xc3");
    assert_eq!(capture.take().text, "ready> ");
    capture.push(b"\xa9\n");
    let rest = capture.finish();
    assert_eq!((rest.text.as_str(), rest.raw_bytes), ("é\n", 2));
}

fn terminal_output() -> impl Strategy<Value = Vec<u8>> {
    let pieces = ["\r", "\n", "\x1b[", "\x1b]", "K", "2K", "m", "\x07", "\x08", "😀", "£", "\u{85}", "some words"];
    let piece = prop_oneof![
        10 => proptest::sample::select(pieces.to_vec()).prop_map(|piece| piece.as_bytes().to_vec()),
        3 => proptest::collection::vec(any::<u8>(), 0..60),
        1 => (0..3000usize, prop_oneof![Just(0), Just(b'x')]).prop_map(|(len, byte)| vec![byte; len]),
    ];
    proptest::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_give_safe_text_however_they_are_split(bytes in terminal_output(), chunk in 1..200usize) {
        let split = captured(&bytes, chunk, 1 << 20, Keep::HeadAndTail);
        prop_assert_eq!(&split.text, &clean(&bytes));
        prop_assert_eq!(split.raw_bytes, bytes.len() as u64);
        prop_assert!(!split.text.replace("\r\n", "").contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    }
}
