use capture::Keep;
use proptest::prelude::*;

use crate::{captured, seeded};

#[test]
fn output_of_exactly_the_cap_is_whole() {
    assert!(!captured(&[b'x'; 100], 7, 100, Keep::HeadAndTail).truncated);
    assert!(captured(&[b'x'; 101], 7, 100, Keep::HeadAndTail).truncated);
}

#[test]
fn cleaning_comes_before_the_cap() {
    let kept = captured("\rworking".repeat(1000).as_bytes(), 64, 10, Keep::HeadAndTail);
    assert_eq!((kept.text.as_str(), kept.truncated, kept.raw_bytes), ("working", false, 8000));
}

fn text() -> impl Strategy<Value = String> {
    proptest::collection::vec(proptest::sample::select(vec!['a', 'b', '\n', 'é', '日', '😀']), 0..400)
        .prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn head_marker_and_tail_account_for_every_byte(text in text(), chunk in 1..300usize, cap in 0..400usize) {
        let kept = captured(text.as_bytes(), chunk, cap, Keep::HeadAndTail);
        prop_assert!(kept.text.len() <= cap);
        prop_assert_eq!(kept.truncated, text.len() > cap);
        if !kept.truncated {
            prop_assert_eq!(kept.text, text);
        } else if cap >= 40 {
            let (head, rest) = kept.text.split_once("\n[... ").unwrap();
            let (omitted, tail) = rest.split_once(" bytes omitted ...]\n").unwrap();
            prop_assert!(text.starts_with(head) && text.ends_with(tail));
            prop_assert_eq!(head.len() + omitted.parse::<usize>().unwrap() + tail.len(), text.len());
        }
    }

    #[test]
    fn the_tail_is_the_longest_that_fits(text in text(), chunk in 1..300usize, cap in 0..400usize) {
        let start = text.ceil_char_boundary(text.len().saturating_sub(cap));
        prop_assert_eq!(captured(text.as_bytes(), chunk, cap, Keep::Tail).text, &text[start..]);
    }
}
