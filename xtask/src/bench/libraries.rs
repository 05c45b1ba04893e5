//! A call through each library, against the same call as bare JSON-RPC.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::mcp;
use super::race::{Contender, Sample};
use super::site::{BACKENDS, Site};
use crate::cargo::Metadata;
use crate::libraries::Library;

pub(super) fn python(site: &Site) -> Result<Vec<Contender>> {
    in_python(site, "sync")
}

pub(super) fn python_async(site: &Site) -> Result<Vec<Contender>> {
    in_python(site, "async")
}

fn in_python(site: &Site, class: &str) -> Result<Vec<Contender>> {
    let folder = Metadata::load()?.workspace_root.join("crates/cli/clients/python");
    contenders(site, |backend| {
        let mut python = site.program("python3", &[]);
        python.arg(folder.join("bench/calls.py")).args([backend, class]).env("PYTHONPATH", folder.join("src"));
        python
    })
}

pub(super) fn typescript(site: &Site) -> Result<Vec<Contender>> {
    let script = Library::compiled(&Metadata::load()?)?.folder.join("build/bench/calls.js");
    contenders(site, |backend| {
        let mut node = site.program("node", &[]);
        node.arg(&script).arg(backend);
        node
    })
}

fn contenders(site: &Site, program: impl Fn(&str) -> Command) -> Result<Vec<Contender>> {
    let (binary, mut all) = (PathBuf::from(site.leash(&[]).get_program()), Vec::new());
    for backend in BACKENDS {
        let (bare, mut caller) =
            (format!("MCP, {backend}"), Caller::start(program(backend).env("LEASH_CLI", &binary))?);
        all.push(mcp::contender(&bare, site, backend, 1)?);
        all.push(Contender::new(backend, move || caller.time()).against(bare, Some(1.2)));
    }
    Ok(all)
}

/// A program that makes one call for each line that it reads, and prints the nanoseconds that this took.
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
