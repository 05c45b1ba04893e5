//! No index makes its reader panic, or give a path that git could not have.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: (bool, u8, &[u8])| {
    let (compressed, count, entries) = input;
    let header = [0, 0, 0, if compressed { 4 } else { 2 }, 0, 0, 0, count];
    std::fs::write(leash_fuzz::ROOT.join("index"), [b"DIRC", &header[..], entries].concat()).unwrap();
    let paths = leash::fuzz::tracked_paths(&leash_fuzz::ROOT);
    assert!(paths.len() <= usize::from(count) && paths.iter().all(|path| path.len() <= 4096 && !path.contains(&0)));
});
