//! The programs that some tests need, beyond Rust, a C compiler, git and coreutils.

use std::process::{Command, Stdio};

pub(crate) struct Program {
    name: &'static str,
    /// Its package on Debian and Ubuntu.
    pub(crate) package: &'static str,
    /// Succeeds where the program works. A version manager's shim is on `PATH` even where it does not.
    trial: &'static [&'static str],
}

pub(crate) const PYTHON: Program =
    Program { name: "python3 with venv", package: "python3-venv", trial: &["python3", "-c", "import ensurepip, venv"] };
pub(crate) const NPM: Program = Program { name: "npm", package: "npm", trial: &["npm", "--version"] };

const ALL: &[Program] = &[
    PYTHON,
    Program { name: "node", package: "nodejs", trial: &["node", "--version"] },
    NPM,
    Program { name: "java with javac", package: "default-jdk-headless", trial: &["javac", "-version"] },
    Program { name: "make", package: "make", trial: &["make", "--version"] },
    Program { name: "perl", package: "perl", trial: &["perl", "-v"] },
    Program { name: "sqlite3", package: "sqlite3", trial: &["sqlite3", "--version"] },
    Program { name: "gdb", package: "gdb", trial: &["gdb", "--version"] },
    Program { name: "curl", package: "curl", trial: &["curl", "--version"] },
    Program { name: "wget", package: "wget", trial: &["wget", "--version"] },
];

impl Program {
    pub(crate) fn works(&self) -> bool {
        succeeds(Command::new(self.trial[0]).args(&self.trial[1..]))
    }
}

pub(crate) fn missing() -> Vec<&'static Program> {
    ALL.iter().filter(|program| !program.works()).collect()
}

pub(crate) fn names(programs: &[&Program]) -> String {
    programs.iter().map(|program| program.name).collect::<Vec<_>>().join(", ")
}

/// Whether a command can be started and ends well. Its output is dropped.
pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|end| end.success())
}
