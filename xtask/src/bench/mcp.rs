//! Just enough of an MCP client to time `bash` calls.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::race::{Contender, Sample};
use super::site::Site;

/// Sends this many calls of `true` at once, and waits for all their results.
pub(super) fn contender(name: &str, site: &Site, backend: &str, calls: usize) -> Result<Contender> {
    let mut server = Server::start(site, backend)?;
    Ok(Contender::new(name, move || server.time(calls)))
}

struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
}

impl Server {
    fn start(site: &Site, backend: &str) -> Result<Self> {
        let mut command = site.leash(&["mcp", "--backend", backend]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start leash-cli")?;
        let answers = BufReader::new(child.stdout.take().context("the server has no output")?);
        let mut server = Self { child, answers, last_id: 0 };
        let client = json!({ "name": "bench", "version": "1" });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        let hello = server.request("initialize", &hello);
        server.exchange(&hello, 1)?;
        server.exchange("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n", 0)?;
        Ok(server)
    }

    fn request(&mut self, method: &str, params: &Value) -> String {
        self.last_id += 1;
        format!("{}\n", json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }))
    }

    fn exchange(&mut self, lines: &str, answers: usize) -> Result<Vec<String>> {
        self.child.stdin.as_mut().context("the server has no input")?.write_all(lines.as_bytes())?;
        let read = (&mut self.answers).lines().take(answers).collect::<Result<Vec<_>, _>>()?;
        ensure!(read.len() == answers, "the server ended early");
        Ok(read)
    }

    fn time(&mut self, calls: usize) -> Result<Sample> {
        let call = json!({ "name": "bash", "arguments": { "command": "true" } });
        let lines: String = (0..calls).map(|_| self.request("tools/call", &call)).collect();
        let start = Instant::now();
        let answers = self.exchange(&lines, calls)?;
        let time = start.elapsed();
        for answer in answers {
            let code = &serde_json::from_str::<Value>(&answer)?["result"]["structuredContent"]["exit_code"];
            ensure!(code == 0, "a call failed: {answer}");
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(Sample { time, memory: peak.context("the server's memory is not shown")?.parse::<u64>()? * 1024 })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the server's input, which ends it.
        let _ = self.child.wait();
    }
}
