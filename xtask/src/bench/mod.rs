//! `cargo xtask bench`: leash on both backends, against no sandbox and bubblewrap.

mod attempts;
mod growth;
mod libraries;
mod mcp;
mod overhead;
mod race;
mod report;
mod session;
mod site;
mod step;
mod undo;
mod work;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};

use self::race::Contender;
use self::report::{Measured, Outcome};
use self::site::Site;
use crate::arch::{HOST, shipped_binary};
use crate::cargo::{cargo, output, probe};

struct Row {
    name: &'static str,
    what: &'static str,
    source: Source,
}

enum Source {
    /// Contenders that take turns for this many rounds.
    Race(usize, fn(&Site) -> Result<Vec<Contender>>),
    /// Figures that are no times.
    Figures(fn(&Site) -> Result<Value>),
    /// The arguments of a `cargo bench` that prints one JSON object.
    Crate(&'static str),
}

const fn race(
    name: &'static str,
    what: &'static str,
    rounds: usize,
    enter: fn(&Site) -> Result<Vec<Contender>>,
) -> Row {
    Row { name, what, source: Source::Race(rounds, enter) }
}

const ROWS: &[Row] = &[
    race("session", "60 steps of an agent's: search, read, git, edit, build, test", 5, session::contenders),
    race("start", "`run --no-record -- true`", 200, overhead::start),
    race("recorded", "`run -- true`, recorded", 200, overhead::recorded),
    race("mcp", "an MCP `bash` call of `true`, round trip, against `bash -c true`", 200, overhead::mcp),
    race("step", "an agent's `$SHELL -c true`, against the same with no sandbox", 200, step::contenders),
    race("python", "that call through the Python library, against bare MCP", 500, libraries::python),
    race("python-async", "the same with `AsyncLeash`", 500, libraries::python_async),
    race("typescript", "the same through the TypeScript library", 500, libraries::typescript),
    race("fresh-open", "a fresh sandbox on 20,000 files: open, one `exec`, close", 11, attempts::open),
    race("fresh-exec", "one more `exec` of `true` there", 200, attempts::exec),
    race("fresh-reset", "`reset` there after ten changed files", 11, attempts::reset),
    Row {
        name: "fresh-idle",
        what: "200 idle sandboxes, to fit in 2,048 MiB",
        source: Source::Figures(attempts::idle),
    },
    race("grep", "`grep -r` over /usr/include", 15, overhead::grep),
    race("ripgrep", "ripgrep over that tree, on every processor", 15, overhead::ripgrep),
    race("rm", "`rm -r` of that tree, in the workspace", 7, overhead::remove),
    race("rm-tmpfs", "the same on tmpfs, with the state on a disk", 7, overhead::remove_in_memory),
    race("tar", "`tar -x` of that tree, on tmpfs", 11, overhead::tar),
    race("spawn", "500 process starts", 15, overhead::spawn),
    race("cargo", "`cargo build` of a small crate", 7, work::cargo),
    race("capture", "capturing 1 GiB, against a pipe into `cat`", 11, overhead::capture),
    race("capture-zeros", "the same for zeros", 11, overhead::capture_zeros),
    race("npm", "an offline `npm install` of eslint and typescript", 5, work::npm),
    race("tsc", "`tsc` on 50 modules", 5, work::tsc),
    race("pytest", "`pytest` on 200 tests that use files", 5, work::pytest),
    race("make", "a parallel `make` of 48 C files", 9, work::make),
    race("undo-start", "`run -- true`, against undo off", 200, undo::start),
    race("undo-cargo", "an incremental `cargo build`, against undo off", 15, undo::cargo),
    race("undo-npm", "the `npm install`, against undo off", 7, undo::npm),
    race("undo-rm", "the `rm -r`, against undo off", 7, undo::remove),
    race("undo-rename", "renaming a folder of 200,000 files, which stores nothing", 5, undo::rename),
    race("undo-select", "a `select` on a 200 MB database, which is stored once", 5, undo::select),
    race("undo-sparse", "appending to a sparse file of 100 GiB", 9, undo::sparse),
    race("undo-restore", "removing 200,000 files, and undoing that", 1, undo::restore),
    race("grow-change", "changing one file among 2,000 and 20,000", 60, growth::change),
    race("grow-workspace", "start-up with 2,000 and 20,000 files in the workspace", 60, growth::workspace),
    race("grow-home", "start-up with 2,000 and 20,000 files in the home folder", 60, growth::home),
    race("grow-history", "a recorded start-up after 10,000 and 100,000 turns", 60, growth::history),
    race("grow-rules", "500 reads under 60 and 600 rules", 15, growth::rules),
    race("grow-denials", "500 and 5,000 refused reads, each of another file", 9, growth::denials),
    race("grow-hosts", "start-up with 4,000 and 40,000 allowed hosts", 9, growth::hosts),
    race("grow-suggest", "suggest after 1,000 and 10,000 denials", 9, growth::suggest),
    race("grow-colour", "10 and 100 MB of output with a colour for each word", 9, growth::colour),
    race("grow-refusal", "refusing a call of 1.5 and 15 MB of small objects", 15, growth::refusal),
    race("grow-calls", "6 and 60 MCP calls at once", 25, growth::calls),
    Row {
        name: "history",
        what: "recording, recall and the gate",
        source: Source::Crate("leash-store --bench history"),
    },
    Row { name: "network", what: "the proxy and policies", source: Source::Crate("leash-tools --bench network") },
];

#[derive(clap::Args)]
pub(crate) struct Bench {
    /// Measure only these rows
    #[arg(value_name = "ROW", value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    only: Vec<String>,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// Measure this leash-cli instead of a build as it is shipped; `history` and `network` always measure the checkout
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Give the ratios to another leash-cli, which takes turns with the first
    #[arg(long, value_name = "PATH")]
    beside: Option<PathBuf>,
    /// Run each contender this often, instead of the row's own number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
}

impl Bench {
    pub(crate) fn execute(self) -> Result<()> {
        let binary = match &self.binary {
            Some(path) => path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?,
            None => shipped_binary(HOST)?,
        };
        let probe = probe()?;
        let machine = report::Machine::describe()?;
        if !self.json {
            println!("{machine}");
        }
        let mut rows = Vec::new();
        for row in ROWS.iter().filter(|row| self.only.is_empty() || self.only.iter().any(|name| name == row.name)) {
            let outcome = self.measure(row, &binary, &probe);
            let outcome = outcome.unwrap_or_else(|error| Outcome::Error(format!("{error:#}")));
            let measured = Measured { row: row.name, what: row.what, outcome };
            match self.json {
                true => eprintln!("==> {}", row.name),
                false => println!("\n{measured}"),
            }
            rows.push(measured);
        }
        match self.json {
            true => println!("{:#}", json!({ "machine": machine, "rows": rows })),
            false => println!("\n{}", report::summary(&rows)),
        }
        let failed: Vec<_> = rows.iter().filter(|row| row.failed()).map(|row| row.row).collect();
        ensure!(failed.is_empty(), "these rows could not be measured: {}", failed.join(", "));
        Ok(())
    }

    fn measure(&self, row: &Row, binary: &Path, probe: &Path) -> Result<Outcome> {
        match row.source {
            Source::Race(rounds, enter) => {
                let site = Site::new(binary, probe)?;
                let mut contenders = enter(&site)?;
                let other = self.beside.as_deref().map(|path| Site::new(&path.canonicalize()?, probe)).transpose()?;
                if let Some(other) = &other {
                    contenders = race::beside(contenders, enter(other)?, &site::BACKENDS);
                }
                race::run(contenders, self.rounds.map_or(rounds, usize::from)).map(Outcome::Contenders)
            }
            Source::Figures(measure) => measure(&Site::new(binary, probe)?).map(Outcome::Figures),
            Source::Crate(target) => {
                let json = output(&mut cargo(&format!("bench --quiet --locked --package {target}")))?;
                serde_json::from_str(&json).map(Outcome::Figures).context("the benchmark printed no JSON")
            }
        }
    }
}
