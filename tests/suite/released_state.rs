//! State that the released binary wrote opens whole. `tests/released/write.sh` makes the fixture.

use serde_json::Value;

use crate::fixture::{Fixture, binary};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/released");

/// Whether `now` says all that `then` said. It may have more fields, and word a `reason` differently.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, then)| key == "reason" || covers(&now[key], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn the_releases_state_gives_the_releases_answers() {
    let t = Fixture::new();
    t.host(&format!("cp -R '{FIXTURE}/.' .; cp '{}' leash-cli", binary().display()));
    let (answers, released) = (t.host("sh inside.sh sh ../ask.sh"), t.read("answers.jsonl"));
    let values =
        |text| serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>().unwrap();
    let (answers, released) = (values(&answers), values(&released));
    assert_eq!((answers.len(), released.len()), (10, 10));
    for (now, then) in answers.iter().zip(&released) {
        assert!(covers(now, then), "the release said {then:#}, and this binary says {now:#}");
    }
}

#[test]
fn changes_in_format_1_show_and_undo() {
    let t = Fixture::new();
    t.host(&format!("tar --no-same-owner -xpf '{FIXTURE}/changes.tar'; cp '{}' leash-cli", binary().display()));
    let inside = |script: &str| t.host(&format!("sh '{FIXTURE}/inside.sh' sh -ec '{script}'"));
    assert!(inside("leash-cli diff").contains("+new\n"));
    assert_eq!(inside("leash-cli redo >&2; ls; leash-cli undo >&2; ls"), "lib\nlib\nnew\n");
    inside("leash-cli undo; leash-cli undo; diff -r --no-dereference . ../before; [ ! -x src/b ]");
}
