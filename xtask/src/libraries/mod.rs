//! The Python and TypeScript libraries: their tools, linters and tests.

pub(crate) mod types;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};

use crate::cargo::{Metadata, debug_binary, run};
use crate::install;
use crate::programs::{NPM, PYTHON, SSHD};

pub(crate) const PYTHON_FOLDER: &str = "crates/cli/clients/python";
const PYTHON_TOOLS: &[&str] =
    &["ruff==0.14.0", "mypy==1.18.2", "pytest==8.4.2", "datamodel-code-generator==0.35.0", "anthropic==0.69.0"];
const FRAMEWORKS: &[&str] = &[
    "inspect-ai==0.3.298",
    "deepagents==0.7.32",
    "langchain-tests==1.1.9",
    "openai-agents==0.30.0",
    "ray==2.61.0",
    "pytest-asyncio==1.5.0",
    "mypy==1.18.2",
];
/// What imports one of those.
const ADAPTERS: &[&str] = &[
    "src/leash_cli/deepagents.py",
    "src/leash_cli/inspect.py",
    "src/leash_cli/openai_agents.py",
    "examples/inspect_task.py",
    "examples/ray_eval.py",
];
const MYPY: &str = "mypy --strict --python-version=3.10";

/// A library's folder, with its tools installed.
pub(crate) struct Library {
    pub(crate) folder: PathBuf,
    bin: PathBuf,
}

impl Library {
    pub(crate) fn python(metadata: &Metadata) -> Result<Self> {
        let folder = metadata.workspace_root.join(PYTHON_FOLDER);
        Ok(Self { folder, bin: install::python(metadata, "library", PYTHON_TOOLS)? })
    }

    pub(crate) fn typescript(metadata: &Metadata) -> Result<Self> {
        let folder = metadata.workspace_root.join("crates/cli/clients/typescript");
        Ok(Self { bin: install::locked_node(&folder)?, folder })
    }

    /// The TypeScript library, type-checked and compiled into its `build`.
    pub(crate) fn compiled(metadata: &Metadata) -> Result<Self> {
        let library = Self::typescript(metadata)?;
        install::empty_folder(&library.folder.join("build"))?;
        run(&mut library.tool("tsc"))?;
        Ok(library)
    }

    /// One of its tools with these space-separated arguments, in its folder.
    pub(crate) fn tool(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(self.bin.join(words.next().unwrap_or_default()));
        command.args(words).current_dir(&self.folder).env("RUFF_NO_CACHE", "true");
        command
    }
}

/// Gives a sentence for each thing that could not be checked.
pub(crate) fn check(metadata: &Metadata) -> Result<Vec<String>> {
    let (binary, [has_python, has_npm, has_sshd]) = (&debug_binary()?, [PYTHON, NPM, SSHD].map(|it| it.works()));
    // The frameworks' own checks spend much of their time waiting.
    std::thread::scope(|scope| {
        let adapters = has_python.then(|| scope.spawn(|| adapters(metadata, binary)));
        has_python.then(|| python(metadata, binary, has_sshd)).transpose()?;
        has_npm.then(|| typescript(metadata, binary, has_sshd)).transpose()?;
        adapters.map_or(Ok(()), |thread| thread.join().map_err(|_| anyhow!("the adapters' check panicked"))?)
    })?;
    let left_out = [
        (has_python, "The Python library was not checked. Missing: python3 with venv."),
        (has_npm, "The TypeScript library was not checked. Missing: npm."),
        (has_sshd, "The libraries' `launcher` was not checked. Missing: sshd."),
    ];
    Ok(left_out.into_iter().filter(|(ran, _)| !ran).map(|(_, sentence)| sentence.into()).collect())
}

fn pytest(library: &Library, binary: &Path) -> Command {
    let mut pytest = library.tool("pytest --quiet -p no:cacheprovider");
    pytest.env("LEASH_CLI", binary).env("PYTHONPATH", library.folder.join("src"));
    pytest
}

fn python(metadata: &Metadata, binary: &Path, has_sshd: bool) -> Result<()> {
    let library = Library::python(metadata)?;
    types::python(&library, binary)?.check()?;
    run(&mut library.tool("ruff check ."))?;
    run(&mut library.tool("ruff format --check ."))?;
    let mut mypy = library.tool(&format!("{MYPY} src examples bench --exclude {}", ADAPTERS.join("|")));
    run(mypy.arg("--cache-dir").arg(metadata.target_directory.join("mypy")))?;
    let without_ssh = (!has_sshd).then_some("--ignore=tests/test_launcher.py");
    run(pytest(&library, binary).args(["tests", "--ignore=tests/frameworks"]).args(without_ssh))
}

/// In an environment of their own, which also shows that the rest of the library needs no framework.
fn adapters(metadata: &Metadata, binary: &Path) -> Result<()> {
    let bin = install::python_with_uv(metadata, "frameworks", FRAMEWORKS)?;
    let library = Library { folder: metadata.workspace_root.join(PYTHON_FOLDER), bin };
    let mut mypy = library.tool(&format!("{MYPY} --config-file=tests/frameworks/mypy.ini"));
    run(mypy.args(ADAPTERS).arg("--cache-dir").arg(metadata.target_directory.join("mypy-frameworks")))?;
    run(pytest(&library, binary).args([
        "-o",
        "asyncio_mode=auto",
        "-o",
        "asyncio_default_fixture_loop_scope=function",
        "tests/frameworks",
    ]))
}

fn typescript(metadata: &Metadata, binary: &Path, has_sshd: bool) -> Result<()> {
    for generated in types::typescript(&Library::typescript(metadata)?, binary)? {
        generated.check()?;
    }
    let library = Library::compiled(metadata)?;
    if !has_sshd {
        std::fs::remove_file(library.folder.join("build/tests/launcher.test.js"))?;
    }
    for script in ["lint", "test"] {
        run(Command::new("npm")
            .args(["run", "--silent", script])
            .current_dir(&library.folder)
            .env("LEASH_CLI", binary))?;
    }
    Ok(())
}
