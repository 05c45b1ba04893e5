//! A first `leash.toml` that fits the project in a workspace. It reads files, and runs nothing.

mod checks;
mod hosts;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use leash::Host;
use serde::Serialize;

pub(crate) use self::hosts::registries;
use super::{WorkspaceFile, parse};
use crate::ConfigError;

/// A short, commented config for a project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Starter {
    /// The checks that the project's files suggest, which become its verify commands.
    pub verify: Vec<String>,
    /// The hosts of its git remotes and registries. They are written as comments, so none is allowed yet.
    pub hosts: Vec<String>,
}

impl Starter {
    /// Looks at the workspace.
    pub fn for_project(host: &Host, workspace: &Path) -> Self {
        Self { verify: checks::find(workspace), hosts: hosts::find(host, workspace) }
    }

    /// The file's text.
    pub fn text(&self) -> String {
        let quoted = |text: &String| toml::Value::from(text.as_str()).to_string();
        let hosts = match self.hosts.as_slice() {
            [] => "    # \"api.example.com\",\n".to_owned(),
            hosts => hosts.iter().map(|host| format!("    # {},\n", quoted(host))).collect(),
        };
        let commands = match self.verify.as_slice() {
            [] => "# commands = [\"make test\"]".to_owned(),
            commands => format!("commands = [{}]", commands.iter().map(quoted).collect::<Vec<_>>().join(", ")),
        };
        format!(include_str!("template.toml.in"), hosts = hosts, commands = commands)
    }

    /// Writes the workspace's `leash.toml` and trusts it. A file that is there already is never replaced.
    pub fn install(&self, host: &Host, workspace: &Path) -> Result<PathBuf, ConfigError> {
        let (path, text) = (workspace.join(WorkspaceFile::NAME), self.text());
        let failed = |cause| ConfigError::NotCreated { path: path.clone(), cause };
        let mut file = File::create_new(&path).map_err(failed)?;
        let written = file.write_all(text.as_bytes()).map_err(failed);
        let trusted = written.and_then(|()| WorkspaceFile::from_bytes(host, workspace, text.into_bytes())?.trust());
        if trusted.is_err() {
            let _ = std::fs::remove_file(&path);
        }
        trusted.map(|()| path)
    }
}

/// The start of a project's file, or nothing if it is missing or a link.
fn peek(path: &Path) -> String {
    let bytes = parse::open_untrusted(path).and_then(parse::read_start).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}
