use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use capture::{Capture, Captured, Keep, PageError, PageRequest, Retention, SpillStore, Spilled, Stream};
use tempfile::TempDir;

fn store(retention: Retention) -> (TempDir, SpillStore) {
    let folder = TempDir::new().unwrap();
    let store = SpillStore::new(folder.path().join("output"), retention);
    (folder, store)
}

fn capture(store: &SpillStore, text: &str) -> Captured {
    let mut capture = Capture::new(100, Keep::HeadAndTail);
    capture.spill_to(&store.spill(), Stream::Stdout);
    text.as_bytes().chunks(37).for_each(|chunk| capture.push(chunk));
    capture.finish()
}

fn spill(store: &SpillStore, text: &str) -> String {
    capture(store, text).spilled.unwrap().id().unwrap().to_owned()
}

fn read_all(store: &SpillStore, id: &str, mut request: PageRequest) -> String {
    let mut all = String::new();
    loop {
        let page = store.page(id, &request).unwrap();
        assert!(page.text.len() <= request.cap);
        all += &page.text;
        match page.next {
            Some(next) => request.from = next,
            None => return all,
        }
    }
}

fn grep(pattern: &str) -> PageRequest {
    let mut request = PageRequest::new(500);
    request.grep = Some(pattern.to_owned());
    request
}

fn numbers() -> String {
    (1..=1000).map(|n| format!("{n}\n")).collect()
}

#[test]
fn output_within_the_cap_never_touches_the_disk() {
    let (folder, store) = store(Retention::default());
    assert_eq!(capture(&store, "short").spilled, None);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn pages_add_up_to_the_whole_even_through_a_huge_line() {
    let (_folder, store) = store(Retention::default());
    let text = format!("{}{}\nlast", numbers(), "日本".repeat(3000));
    assert_eq!(read_all(&store, &spill(&store, &text), PageRequest::new(500)), text);
}

#[test]
fn a_page_is_chosen_by_line() {
    let (_folder, store) = store(Retention::default());
    let mut request = PageRequest::new(500);
    (request.from.line, request.lines) = (500, Some(2));
    let page = store.page(&spill(&store, &numbers()), &request).unwrap();
    assert_eq!((page.text.as_str(), page.next.unwrap().line, page.total_lines), ("500\n501\n", 502, 1000));
}

#[test]
fn grep_takes_patterns_and_plain_text() {
    let (_folder, store) = store(Retention::default());
    let id = spill(&store, &format!("{}f(x) [\n", numbers()));
    assert_eq!(read_all(&store, &id, grep("^99[89]$")), "998:998\n999:999\n");
    assert_eq!(read_all(&store, &id, grep("f(x)")), "1001:f(x) [\n");
    assert_eq!(read_all(&store, &id, grep("[")), "1001:f(x) [\n");
    assert_eq!(read_all(&store, &id, grep("0$")).lines().count(), 100);
}

#[test]
fn grep_finds_every_match_in_a_huge_line() {
    let (_folder, store) = store(Retention::default());
    let id = spill(&store, &format!("{0}needle{0}needle{0}", "é".repeat(50_000)));
    assert_eq!(read_all(&store, &id, grep("needle")).matches("needle").count(), 2);
}

#[test]
fn only_ids_are_taken() {
    let (folder, store) = store(Retention::default());
    let id = spill(&store, &numbers());
    fs::write(folder.path().join("decoy.stdout"), "secret").unwrap();
    let mut request = PageRequest::new(100);
    assert!(matches!(store.page("../decoy", &request), Err(PageError::NotAnId)));
    assert!(matches!(store.page("0123456789abcdef", &request), Err(PageError::NotFound { .. })));
    request.stream = Some(Stream::Stderr);
    assert!(matches!(store.page(&id, &request), Err(PageError::NotSpilled { .. })));
}

#[cfg(unix)]
#[test]
fn files_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, store) = store(Retention::default());
    let id = spill(&store, &numbers());
    let mode = |path: &str| fs::metadata(folder.path().join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("output"), mode(&format!("output/{id}.stdout"))), (0o700, 0o600));
}

#[test]
fn a_stream_over_its_limit_keeps_its_start_and_says_so() {
    let mut retention = Retention::default();
    retention.per_stream = 1000;
    let (_folder, store) = store(retention);
    let Some(Spilled::Start { id, bytes: 1000 }) = capture(&store, &numbers()).spilled else { panic!("not cut") };
    assert_eq!(read_all(&store, &id, PageRequest::new(500)), numbers()[..1000]);
}

#[test]
fn the_oldest_and_the_expired_go_first() {
    let mut retention = Retention::default();
    retention.total = 2500;
    let (folder, store) = store(retention);
    let path = |id: &str| folder.path().join(format!("output/{id}.stdout"));
    let aged = |days: u64| {
        let id = spill(&store, &"x".repeat(1000));
        let then = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::options().write(true).open(path(&id)).unwrap().set_modified(then).unwrap();
        id
    };
    let ids = [aged(1), aged(2), aged(8)];
    assert_eq!(ids.each_ref().map(|id| path(id).exists()), [true, false, true]);
    assert_eq!(store.prune().unwrap(), 1000);
    assert_eq!(ids.each_ref().map(|id| path(id).exists()), [true, false, false]);
}

#[test]
fn without_a_disk_the_capped_text_remains() {
    let (folder, store) = store(Retention::default());
    fs::write(folder.path().join("output"), "a file where the folder belongs").unwrap();
    let kept = capture(&store, &numbers());
    assert!(matches!(kept.spilled, Some(Spilled::Failed { .. })) && kept.text.ends_with("1000\n"), "{kept:?}");
}
