//! The Python and TypeScript libraries: their tools, linters and tests.

pub(crate) mod types;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::{Metadata, debug_binary, run};
use crate::install;
use crate::programs::{NPM, PYTHON};

const PYTHON_TOOLS: &[&str] =
    &["ruff==0.14.0", "mypy==1.18.2", "pytest==8.4.2", "datamodel-code-generator==0.35.0", "anthropic==0.69.0"];

/// A library's folder, with its tools installed.
pub(crate) struct Library {
    pub(crate) folder: PathBuf,
    bin: PathBuf,
}

impl Library {
    pub(crate) fn python(metadata: &Metadata) -> Result<Self> {
        let folder = metadata.workspace_root.join("crates/cli/clients/python");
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

/// Gives a sentence for each library that could not be checked.
pub(crate) fn check(metadata: &Metadata) -> Result<Vec<String>> {
    let (binary, mut left_out) = (debug_binary()?, Vec::new());
    match PYTHON.works() {
        true => python(metadata, &binary)?,
        false => left_out.push("The Python library was not checked. Missing: python3 with venv.".into()),
    }
    match NPM.works() {
        true => typescript(metadata, &binary)?,
        false => left_out.push("The TypeScript library was not checked. Missing: npm.".into()),
    }
    Ok(left_out)
}

fn python(metadata: &Metadata, binary: &Path) -> Result<()> {
    let library = Library::python(metadata)?;
    types::python(&library, binary)?.check()?;
    run(&mut library.tool("ruff check ."))?;
    run(&mut library.tool("ruff format --check ."))?;
    let mut mypy = library.tool("mypy --strict --python-version=3.10 src examples bench --cache-dir");
    run(mypy.arg(metadata.target_directory.join("mypy")))?;
    run(library
        .tool("pytest --quiet -p no:cacheprovider tests")
        .env("LEASH_CLI", binary)
        .env("PYTHONPATH", library.folder.join("src")))
}

fn typescript(metadata: &Metadata, binary: &Path) -> Result<()> {
    for generated in types::typescript(&Library::typescript(metadata)?, binary)? {
        generated.check()?;
    }
    let library = Library::compiled(metadata)?;
    for script in ["lint", "test"] {
        run(Command::new("npm")
            .args(["run", "--silent", script])
            .current_dir(&library.folder)
            .env("LEASH_CLI", binary))?;
    }
    Ok(())
}
