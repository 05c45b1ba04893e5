//! The benchmark's results, for people and as JSON.

use std::fmt::{self, Display, Formatter};
use std::fs::read_to_string;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::race::Figures;
use crate::cargo::output;

#[derive(Serialize)]
pub(super) struct Machine {
    processor: String,
    cores: usize,
    kernel: String,
    bubblewrap: String,
    load_average: String,
}

impl Machine {
    pub(super) fn describe() -> Result<Self> {
        let processors = read_to_string("/proc/cpuinfo")?;
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Ok(Self {
            processor: model.map_or(std::env::consts::ARCH, |(_, name)| name).to_owned(),
            cores: std::thread::available_parallelism()?.get(),
            kernel: read_to_string("/proc/sys/kernel/osrelease")?.trim().to_owned(),
            bubblewrap: output(Command::new("bwrap").arg("--version")).context("install the package bubblewrap")?,
            load_average: read_to_string("/proc/loadavg")?.split(' ').take(1).collect(),
        })
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { processor, cores, kernel, bubblewrap, load_average } = self;
        write!(f, "{processor}, {cores} cores, Linux {kernel}, {bubblewrap}, load {load_average} at the start")
    }
}

#[derive(Serialize)]
pub(super) struct Measured {
    pub(super) row: &'static str,
    pub(super) what: &'static str,
    #[serde(flatten)]
    pub(super) outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Contenders(Vec<Figures>),
    /// What a benchmark of its own printed.
    Figures(Value),
    Error(String),
}

impl Measured {
    pub(super) fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Error(_))
    }

    /// Whether each of the row's targets is met, if it has any.
    fn met(&self) -> Option<bool> {
        let Outcome::Contenders(contenders) = &self.outcome else { return None };
        contenders.iter().filter_map(|figures| figures.comparison.as_ref()?.met).min()
    }
}

impl Display for Measured {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.row, self.what)?;
        match &self.outcome {
            Outcome::Contenders(contenders) => {
                write!(f, "\n  {:16}{:>11}{:>22}  ratio", "", "median ms", "quartiles")?;
                contenders.iter().try_for_each(|figures| write!(f, "\n  {figures}"))
            }
            Outcome::Figures(figures) => leaves(f, "", figures),
            Outcome::Error(error) => write!(f, "\n  not measured: {error}"),
        }
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let spread = format!("{:.2} to {:.2}", self.lower_quartile_ms, self.upper_quartile_ms);
        write!(f, "{:16}{:11.2}{spread:>22}", self.contender, self.median_ms)?;
        let Some(comparison) = &self.comparison else { return Ok(()) };
        write!(f, "  {:.2} of {}", comparison.ratio, comparison.against)?;
        if let Some((ratio, mib)) = comparison.memory_ratio.zip(self.memory_mib) {
            write!(f, ", and {ratio:.2} of its memory at {mib:.1} MiB")?;
        }
        match comparison.target.zip(comparison.met) {
            Some((target, met)) => write!(f, "; at most {target:?}: {}", if met { "met" } else { "MISSED" }),
            None => Ok(()),
        }
    }
}

/// A line for each value, under its dotted path.
fn leaves(f: &mut Formatter<'_>, path: &str, value: &Value) -> fmt::Result {
    match value {
        Value::Object(fields) => fields.iter().try_for_each(|(key, field)| leaves(f, &format!("{path}.{key}"), field)),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(at, item)| leaves(f, &format!("{path}[{at}]"), item))
        }
        _ => {
            let shown = value.as_f64().filter(|_| value.is_f64()).map_or(value.to_string(), |n| format!("{n:.2}"));
            write!(f, "\n  {:48}{shown:>11}", path.trim_start_matches('.'))
        }
    }
}

pub(super) fn summary(rows: &[Measured]) -> String {
    let with = |met| rows.iter().filter(move |row| row.met() == Some(met)).map(|row| row.row);
    let missed: Vec<_> = with(false).collect();
    let names = if missed.is_empty() { "none".into() } else { missed.join(", ") };
    format!("Rows that meet their target: {}. Rows that miss it: {names}.", with(true).count())
}
