//! Tries what was installed as a new user would: in an empty folder, with an empty home.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cargo::output;

pub(super) struct Trial {
    workspace: PathBuf,
    home: PathBuf,
    tmp: PathBuf,
}

impl Trial {
    pub(super) fn new(folder: &Path) -> Result<Self> {
        let [workspace, home, tmp] = ["workspace", "home", "tmp"].map(|name| folder.join(name));
        [&workspace, &home, &tmp].into_iter().try_for_each(fs::create_dir_all)?;
        Ok(Self { workspace, home, tmp })
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.workspace).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", &self.home).env("TMPDIR", &self.tmp);
        command
    }

    /// A command runs, and its write to the home folder is refused and reported.
    pub(super) fn binary(&self, binary: &Path) -> Result<()> {
        let answer =
            output(self.command(binary).args(["run", "--json", "-c", "echo hi; touch ~/x 2>/dev/null; true"]))?;
        let (envelope, decoy): (Value, _) = (serde_json::from_str(&answer)?, self.home.join("x"));
        let reported = envelope["denials"][0]["target"].as_str() == decoy.to_str();
        ensure!(envelope["stdout"] == "hi\n" && reported && !decoy.exists(), "it answered {answer}");
        Ok(())
    }

    /// A library's first example names its denial, and takes its change back.
    pub(super) fn example(&self, interpreter: &Path, example: &Path) -> Result<()> {
        let (said, decoy) = (output(self.command(interpreter).arg(example))?, self.home.join("x"));
        ensure!(said == format!("refused: {}\nremoved: note", decoy.display()), "the example said {said}");
        ensure!(!decoy.exists() && self.workspace.read_dir()?.next().is_none(), "the example left a file");
        Ok(())
    }
}
