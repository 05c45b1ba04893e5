//! The programs that some tests need, beyond Rust, a C compiler, git and coreutils.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::cargo::Metadata;
use crate::install;

pub(crate) struct Program {
    /// Its first word is what a test's `#[ignore = "needs ..."]` calls it.
    name: &'static str,
    /// Its package on Debian and Ubuntu.
    pub(crate) package: &'static str,
    /// Succeeds where the program works. A version manager's shim is on `PATH` even where it does not.
    trial: &'static [&'static str],
}

pub(crate) const PYTHON: Program =
    Program { name: "python3 with venv", package: "python3-venv", trial: &["python3", "-c", "import ensurepip, venv"] };
pub(crate) const NPM: Program = Program { name: "npm", package: "npm", trial: &["npm", "--version"] };
pub(crate) const SSHD: Program =
    Program { name: "sshd", package: "openssh-server", trial: &["sh", "-c", "test -x /usr/sbin/sshd && ssh -V"] };

pub(crate) const EMULATORS: Program = Program {
    name: "QEMU with mmdebstrap and a C compiler for aarch64",
    package: "qemu-system-x86 qemu-system-arm mmdebstrap debian-archive-keyring kmod cpio gcc-aarch64-linux-gnu \
              libc6-dev-arm64-cross",
    trial: &[
        "bash",
        "-c",
        "PATH=$PATH:/sbin; type qemu-system-{x86_64,aarch64} mmdebstrap depmod cpio && \
         aarch64-linux-gnu-gcc -E -include stdio.h -",
    ],
};

const ALL: &[Program] = &[
    PYTHON,
    Program { name: "node", package: "nodejs", trial: &["node", "--version"] },
    NPM,
    Program { name: "java with javac", package: "default-jdk-headless", trial: &["javac", "-version"] },
    Program { name: "make", package: "make", trial: &["make", "--version"] },
    Program { name: "perl", package: "perl", trial: &["perl", "-v"] },
    Program { name: "ps", package: "procps", trial: &["ps", "--version"] },
    Program {
        name: "lowntfs-3g with the right to mount",
        package: "ntfs-3g uidmap",
        trial: &[
            "sh",
            "-c",
            "lowntfs-3g --version && test -w /dev/fuse && (unshare -m true || unshare --map-auto -rm true)",
        ],
    },
    Program { name: "sqlite3", package: "sqlite3", trial: &["sqlite3", "--version"] },
    Program { name: "tmux", package: "tmux", trial: &["tmux", "-V"] },
    Program { name: "direnv", package: "direnv", trial: &["direnv", "version"] },
    Program { name: "gdb", package: "gdb", trial: &["gdb", "--version"] },
    Program { name: "ssh", package: "openssh-client", trial: &["ssh", "-V"] },
    SSHD,
    EMULATORS,
    Program { name: "gpg with its agent", package: "gnupg", trial: &["gpg-agent", "--version"] },
    Program { name: "mvn", package: "maven", trial: &["mvn", "--version"] },
    Program { name: "go", package: "golang-go", trial: &["go", "version"] },
    Program { name: "bundle", package: "ruby-bundler", trial: &["bundle", "--version"] },
    Program { name: "cmake", package: "cmake", trial: &["cmake", "--version"] },
    Program { name: "ccache", package: "ccache", trial: &["ccache", "--version"] },
    // `with_own_tools` installs these, with the program that each row names.
    Program { name: "poetry", ..PYTHON },
    Program { name: "pre-commit", ..PYTHON },
    Program { name: "husky", ..NPM },
    Program { name: "corepack", ..NPM },
    Program { name: "pnpm", ..NPM },
    Program { name: "yarn", ..NPM },
    Program { name: "bun", ..NPM },
    Program { name: "deno", ..NPM },
    Program { name: "curl", package: "curl", trial: &["curl", "--version"] },
    Program { name: "wget", package: "wget", trial: &["wget", "--version"] },
];

impl Program {
    pub(crate) fn works(&self) -> bool {
        succeeds(Command::new(self.trial[0]).args(&self.trial[1..]))
    }
}

/// `PATH`, with the programs in front that distributions lack or have in too old a release.
pub(crate) fn with_own_tools(metadata: &Metadata) -> Result<OsString> {
    // A folder of links, so that nothing else of theirs, such as a virtualenv's `python3`, comes along.
    let links = metadata.target_directory.join("tools/suite");
    install::empty_folder(&links)?;
    let link = |bin: &Path, names: &[&str]| names.iter().try_for_each(|name| symlink(bin.join(name), links.join(name)));
    if PYTHON.works() {
        link(&install::python(metadata, "suite", &["poetry==2.1.3", "pre-commit==4.2.0"])?, &["poetry", "pre-commit"])?;
    }
    if NPM.works() {
        let packages =
            ["husky@9.1.7", "corepack@0.32.0", "pnpm@10.11.0", "@yarnpkg/cli-dist@4.9.1", "bun@1.2.15", "deno@2.3.5"];
        let modules = install::node(metadata, "suite", &packages)?.join("node_modules");
        // Corepack has programs called `pnpm` and `yarn` too.
        link(&modules.join(".bin"), &["husky", "corepack", "bun", "deno"])?;
        symlink(modules.join("@yarnpkg/cli-dist/bin/yarn.js"), links.join("yarn"))?;
        symlink(modules.join("pnpm/bin/pnpm.cjs"), links.join("pnpm"))?;
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths([links].into_iter().chain(std::env::split_paths(&path)))?)
}

pub(crate) fn missing() -> Vec<&'static Program> {
    ALL.iter().filter(|program| !program.works()).collect()
}

pub(crate) fn names(programs: &[&Program]) -> String {
    programs.iter().map(|program| program.name).collect::<Vec<_>>().join(", ")
}

/// The full name of each test under `folder` that needs one of the `missing` programs, with the names of those.
pub(crate) fn tests_that_need(missing: &[&Program], folder: &Path, module: &str) -> Result<Vec<(String, String)>> {
    let mut tests = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let module = match &*path.file_stem().unwrap_or_default().to_string_lossy() {
            "main" | "mod" => module.to_owned(),
            name => format!("{module}{name}::"),
        };
        if path.is_dir() {
            tests.extend(tests_that_need(missing, &path, &module)?);
            continue;
        }
        for marked in std::fs::read_to_string(&path)?.split("#[ignore").skip(1) {
            let (test, mut needed) = needs(marked).with_context(|| {
                format!("{}: write `#[ignore = \"needs A, B and C\"]`, with programs from {}", path.display(), file!())
            })?;
            needed.retain(|program| missing.iter().any(|absent| absent.name == program.name));
            if !needed.is_empty() {
                tests.push((format!("{module}{test}"), names(&needed)));
            }
        }
    }
    Ok(tests)
}

/// A test's name and programs, from the text that follows its `#[ignore`.
fn needs(marked: &str) -> Option<(&str, Vec<&'static Program>)> {
    let (list, rest) = marked.strip_prefix(" = \"needs ")?.split_once('"')?;
    let words = list.split([',', ' ']).filter(|word| !["", "and"].contains(word));
    let programs = words.map(|word| ALL.iter().find(|program| program.name.split(' ').next() == Some(word)));
    Some((rest.split_once("fn ")?.1.split_once('(')?.0, programs.collect::<Option<_>>()?))
}

/// Whether a command can be started and ends well. Its output is dropped.
pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|end| end.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_leaves_out_only_the_tests_that_name_it() {
        let suite = tempfile::tempdir().unwrap();
        let write = |text: &str| std::fs::write(suite.path().join("a.rs"), text).unwrap();
        write("#[ignore = \"needs gdb, make and npm\"]\nfn one() {}\n#[ignore = \"needs python3\"]\nfn two() {}");
        assert_eq!(tests_that_need(&[&NPM], suite.path(), "").unwrap(), [("a::one".into(), "npm".into())]);
        write("#[ignore = \"needs luck\"]\nfn three() {}");
        assert!(tests_that_need(&[], suite.path(), "").is_err());
    }
}
