//! A confined read is refused, and recorded under its real name, exactly when that name is outside the grant.

#![no_main]

use std::collections::BTreeSet;
use std::sync::LazyLock;

use leash::{Backend, Command, Grant, Sandbox, Stdio};
use leash_fuzz::{ROOT, block_on, host, path_in_maze};

static SANDBOXES: LazyLock<[Sandbox; 2]> = LazyLock::new(|| {
    let grant = Grant::builder(host()).workspace(ROOT.join("ws")).build().unwrap();
    [Backend::Namespaces, Backend::Landlock]
        .map(|backend| Sandbox::builder(grant.clone()).backend(backend).build().unwrap())
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&backend, steps)) = input.split_first() else { return };
    let steps = &steps[..steps.len().min(60)];
    // A random walk seldom ends at a file, so each part of it is tried, with and without a file's name at its end.
    let walks = (0..steps.len()).flat_map(|from| (from..steps.len().min(from + 8)).map(move |to| &steps[from..=to]));
    let paths: BTreeSet<_> = walks.map(path_in_maze).flat_map(|path| [format!("{path}/f"), path]).collect();
    let files =
        paths.iter().filter_map(|path| ROOT.join("ws").join(path).canonicalize().ok()).filter(|real| real.is_file());
    let mut expected = std::collections::BTreeMap::new();
    for real in files.filter(|real| !real.starts_with(ROOT.join("ws"))) {
        *expected.entry(real.display().to_string()).or_default() += 1;
    }

    let reads =
        Command::shell("for path; do true <\"$path\"; done").args(&paths).stdout(Stdio::Null).stderr(Stdio::Null);
    let envelope = block_on(async { SANDBOXES[usize::from(backend % 2)].spawn(reads).unwrap().wait().await.unwrap() });
    let recorded = envelope.denials.into_iter().map(|denial| (denial.target, denial.count)).collect();
    assert_eq!(expected, recorded, "{paths:?}");
});
