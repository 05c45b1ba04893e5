//! What the kernel and the interceptor do to a command.

mod agreement;
mod denials;
mod faults;
mod git;
mod guards;
mod hard_links;
mod host_runs;
mod host_sharing;
mod kernels;
mod letter_case;
mod lifetime;
mod limits;
mod ordinary_work;
mod performed;
mod races;
mod rare_syscalls;
mod reported;
mod secrets;
mod signals;
mod sockets;
mod terminal;
mod tmp;
mod toolchains;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use envelope_types::ToolEnvelope;

use crate::fixture::{Done, Fixture, binary, until};

const PROBE: &str = env!("CARGO_BIN_EXE_probe");

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Everything that a command could change about the files in a folder.
fn state_of(folder: &Path) -> BTreeMap<PathBuf, (u32, u64, i64, i64)> {
    let mut state = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        state.extend(if metadata.is_dir() { state_of(&path) } else { BTreeMap::new() });
        state.insert(path, (metadata.mode(), metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    }
    state
}

impl Fixture {
    /// Puts the probe on `PATH`, in a folder of its own.
    pub(crate) fn with_probe(&mut self) -> &mut Self {
        let folder = self.root.join("probe");
        std::fs::create_dir(&folder).unwrap();
        // A copy made by this process could still be open for writing in another test's child when it is run.
        self.host(&format!("cp '{PROBE}' '{}'", folder.display()));
        let path = std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&self.env["PATH"])));
        self.set_env("PATH", path.unwrap());
        self
    }

    /// Runs a script with the binary itself under one of the probe's outer filters.
    fn run_under(&self, place: &str, script: &str, flags: &[&str]) -> Done {
        let mut command = self.program(PROBE);
        command
            .args(["under", place])
            .arg(binary())
            .args(["run", "--json", "--backend", self.backend])
            .args(flags)
            .args(["-c", script]);
        Done::of(&mut command, "")
    }

    /// Runs a script that calls `pause`. It waits there until the host has run `meanwhile`.
    fn run_around(&self, script: &str, meanwhile: &str) -> ToolEnvelope {
        let pause = "pause() { touch ready; until [ -e resumed ]; do sleep .02; done; rm ready resumed; }";
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.run(&format!("{pause}\n{script}"), &["--timeout", "2m"]));
            until(|| self.exists("ready") || run.is_finished());
            self.host(&format!("trap 'touch resumed' EXIT; test -e ready; {meanwhile}"));
            run.join().unwrap()
        })
    }

    /// The script gives this output, succeeds, and has nothing to disclose.
    #[track_caller]
    fn assert_works(&self, script: &str, output: &str) {
        assert_clean(&self.run(&format!("set -e\n{script}"), &["--timeout", "5m"]), output);
    }
}

impl Done {
    #[track_caller]
    fn envelope(&self) -> ToolEnvelope {
        assert!(self.json().get("error").is_none(), "{self:?}");
        serde_json::from_value(self.json()).unwrap()
    }
}

#[track_caller]
fn assert_clean(e: &ToolEnvelope, output: &str) {
    let is_clean = e.exit_code == Some(0) && !e.denied && e.disclosure.is_empty();
    assert!(is_clean && e.stdout.as_deref().unwrap_or_default() == output, "expected {output:?} from {e:#?}");
}
