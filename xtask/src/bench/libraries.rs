//! A call through each library, against the same call as bare JSON-RPC.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::mcp;
use super::race::{Contender, Sample};
use super::site::{BACKENDS, Site};
use crate::cargo::Metadata;
use crate::libraries::{Library, PYTHON_FOLDER};

pub(super) fn python(site: &Site) -> Result<Vec<Contender>> {
    in_python(site, "sync")
}

pub(super) fn python_async(site: &Site) -> Result<Vec<Contender>> {
    in_python(site, "async")
}

fn in_python(site: &Site, class: &str) -> Result<Vec<Contender>> {
    contenders(site, |backend| python_script(site, "calls.py", &[backend, class]))
}

/// One of the Python library's scripts in `bench`.
pub(super) fn python_script(site: &Site, name: &str, arguments: &[&str]) -> Result<Command> {
    let (folder, mut python) = (Metadata::load()?.workspace_root.join(PYTHON_FOLDER), site.program("python3", &[]));
    python.arg(folder.join("bench").join(name)).args(arguments).env("PYTHONPATH", folder.join("src"));
    python.env("LEASH_CLI", site.leash(&[]).get_program());
    Ok(python)
}

pub(super) fn typescript(site: &Site) -> Result<Vec<Contender>> {
    let script = Library::compiled(&Metadata::load()?)?.folder.join("build/bench/calls.js");
    contenders(site, |backend| {
        let mut node = site.program("node", &[]);
        node.arg(&script).arg(backend).env("LEASH_CLI", site.leash(&[]).get_program());
        Ok(node)
    })
}

fn contenders(site: &Site, program: impl Fn(&str) -> Result<Command>) -> Result<Vec<Contender>> {
    let mut all = Vec::new();
    for backend in BACKENDS {
        let bare = format!("MCP, {backend}");
        all.push(mcp::contender(&bare, site, backend, 1)?);
        all.push(caller(backend, program(backend)?)?.against(bare, Some(1.2)));
    }
    Ok(all)
}

/// A program that makes one call for each line that it reads, and prints the nanoseconds that this took.
pub(super) fn caller(name: &str, mut program: Command) -> Result<Contender> {
    let mut caller = Caller::start(&mut program)?;
    Ok(Contender::new(name, move || caller.time()))
}

struct Caller {
    child: Child,
    times: BufReader<ChildStdout>,
}

impl Caller {
    fn start(program: &mut Command) -> Result<Self> {
        let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start it")?;
        let times = BufReader::new(child.stdout.take().context("it has no output")?);
        Ok(Self { child, times })
    }

    fn time(&mut self) -> Result<Sample> {
        self.child.stdin.as_mut().context("it has no input")?.write_all(b"\n")?;
        let line = (&mut self.times).lines().next().context("it ended early")??;
        Ok(Sample { time: Duration::from_nanos(line.parse()?), memory: 0 })
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}
