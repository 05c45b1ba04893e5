//! What a step adds to a command of an agent's. The agent is a shell loop.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::race::{Contender, Sample};
use super::site::{BACKENDS, BARE, Site};

/// Runs one command for each line of input, and answers with its status.
const LOOP: &str = "while read; do bash -c true </dev/null; echo $?; done";

pub(super) fn contenders(site: &Site) -> Result<Vec<Contender>> {
    let mut all = vec![contender(BARE, site.program("bash", &["-c", LOOP]))?];
    for backend in BACKENDS {
        let agent = site.leash(&["agent", "--backend", backend, "--command", "bash", "--", "-c", LOOP]);
        all.push(contender(backend, agent)?.against(BARE, None).adding_at_most(10.0));
    }
    Ok(all)
}

fn contender(name: &str, mut command: Command) -> Result<Contender> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start the agent")?;
    let mut agent = Agent { answers: BufReader::new(child.stdout.take().context("it has no output")?), child };
    Ok(Contender::new(name, move || agent.time()))
}

struct Agent {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Agent {
    fn time(&mut self) -> Result<Sample> {
        let (start, mut status) = (Instant::now(), String::new());
        self.child.stdin.as_mut().context("it has no input")?.write_all(b"\n")?;
        self.answers.read_line(&mut status)?;
        ensure!(status == "0\n", "the command ended with {status:?}");
        Ok(Sample { time: start.elapsed(), memory: 0 })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}
