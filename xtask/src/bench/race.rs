//! Runs contenders in turn, so that a change in the machine's load falls on all of them alike.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wait4::Wait4;

use crate::cargo::run as run_to_end;

pub(super) struct Sample {
    pub(super) time: Duration,
    /// The largest resident set of the process and those that it waited for, in bytes.
    pub(super) memory: u64,
}

pub(super) struct Contender {
    name: String,
    /// The contender that its ratio is taken to.
    against: Option<String>,
    /// The most that its ratio should be.
    target: Option<f64>,
    /// The most milliseconds that it should add, in place of such a ratio.
    allowance: Option<f64>,
    /// Memory compares only between like contenders: a PID namespace hides what the command itself used.
    weighed: bool,
    once: Box<dyn FnMut() -> Result<Sample>>,
}

impl Contender {
    pub(super) fn new(name: impl Into<String>, once: impl FnMut() -> Result<Sample> + 'static) -> Self {
        Self { name: name.into(), against: None, target: None, allowance: None, weighed: false, once: Box::new(once) }
    }

    /// A command that must succeed, timed from its start to its end.
    pub(super) fn command(name: impl Into<String>, mut command: Command) -> Self {
        Self::new(name, move || time(&mut command))
    }

    pub(super) fn against(self, baseline: impl Into<String>, target: Option<f64>) -> Self {
        Self { against: Some(baseline.into()), target, ..self }
    }

    pub(super) fn adding_at_most(self, milliseconds: f64) -> Self {
        Self { allowance: Some(milliseconds), ..self }
    }

    /// Reports its memory too, and holds that to the same target.
    pub(super) fn weighed(self) -> Self {
        Self { weighed: true, ..self }
    }

    /// Runs a command before each round, off the clock.
    pub(super) fn after(self, mut reset: Command) -> Self {
        let mut once = self.once;
        Self { once: Box::new(move || run_to_end(&mut reset).and_then(|()| once())), ..self }
    }
}

/// The contenders with these names, each against its namesake among `others`.
pub(super) fn beside(own: Vec<Contender>, others: Vec<Contender>, names: &[&str]) -> Vec<Contender> {
    let [own, others] = [own, others].map(|all| all.into_iter().filter(|one| names.contains(&&*one.name)));
    let pair = |(own, other): (Contender, Contender)| {
        let name = format!("{}, the other", other.name);
        [own.against(&name, Some(1.05)), Contender { name, against: None, ..other }]
    };
    own.zip(others).flat_map(pair).collect()
}

fn time(command: &mut Command) -> Result<Sample> {
    // Not /dev/null, which makes grep stop at its first match in each file.
    let mut log = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    // A child's peak starts at its parent's, so ours is reset to what we hold now.
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak of resident memory")?;
    let start = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let ended = child.wait4()?;
    let time = start.elapsed();
    let mut said = Vec::new();
    if !ended.status.success() {
        log.rewind().and_then(|()| log.read_to_end(&mut said))?;
    }
    let tail = String::from_utf8_lossy(&said[said.len().saturating_sub(2000)..]);
    ensure!(ended.status.success(), "it ended with {}:\n{tail}", ended.status);
    Ok(Sample { time, memory: ended.rusage.maxrss })
}

#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) contender: String,
    pub(super) rounds: usize,
    pub(super) median_ms: f64,
    pub(super) lower_quartile_ms: f64,
    pub(super) upper_quartile_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) memory_mib: Option<f64>,
    #[serde(flatten)]
    pub(super) comparison: Option<Comparison>,
}

#[derive(Serialize)]
pub(super) struct Comparison {
    pub(super) against: String,
    pub(super) ratio: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) memory_ratio: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) met: Option<bool>,
}

/// One round warms the caches and is not counted. Each round starts with another contender.
pub(super) fn run(mut contenders: Vec<Contender>, rounds: usize) -> Result<Vec<Figures>> {
    let count = contenders.len();
    let mut samples: Vec<Vec<Sample>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..=rounds {
        for turn in (0..count).map(|turn| (turn + round) % count) {
            let Contender { name, once, .. } = &mut contenders[turn];
            let sample = once().with_context(|| format!("contender `{name}` failed"))?;
            samples[turn].extend((round > 0).then_some(sample));
        }
    }
    let mut figures: Vec<_> = contenders.iter().zip(&samples).map(|(one, taken)| summarize(one, taken)).collect();
    for (at, Contender { against, target, allowance, .. }) in contenders.into_iter().enumerate() {
        let Some(against) = against.filter(|against| *against != figures[at].contender) else { continue };
        let baseline = figures.iter().find(|other| other.contender == against).context("the baseline is missing")?;
        let ratio = figures[at].median_ms / baseline.median_ms;
        let memory_ratio = figures[at].memory_mib.zip(baseline.memory_mib).map(|(own, other)| own / other);
        let target = target.or(allowance.map(|added| (100.0 + 100.0 * added / baseline.median_ms).floor() / 100.0));
        let met = target.map(|target| ratio <= target && memory_ratio.is_none_or(|ratio| ratio <= target));
        figures[at].comparison = Some(Comparison { against, ratio, memory_ratio, target, met });
    }
    Ok(figures)
}

fn summarize(contender: &Contender, samples: &[Sample]) -> Figures {
    let [lower_quartile_ms, median_ms, upper_quartile_ms] =
        quartiles(samples.iter().map(|sample| sample.time.as_secs_f64() * 1e3).collect());
    let [_, memory_mib, _] = quartiles(samples.iter().map(|sample| sample.memory as f64 / 1_048_576.0).collect());
    let memory_mib = contender.weighed.then_some(memory_mib);
    let (contender, rounds) = (contender.name.clone(), samples.len());
    Figures { contender, rounds, median_ms, lower_quartile_ms, upper_quartile_ms, memory_mib, comparison: None }
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [0.25, 0.5, 0.75].map(|share| {
        let place = share * (values.len() - 1) as f64;
        let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
        below + (above - below) * place.fract()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taking(name: &str, millis: &'static [u64]) -> Contender {
        let mut millis = millis.iter();
        Contender::new(name, move || Ok(Sample { time: Duration::from_millis(*millis.next().unwrap()), memory: 1 }))
    }

    #[test]
    fn the_ratio_is_of_medians_without_the_first_round() {
        let slow = taking("slow", &[900, 40, 20, 30]).against("quick", Some(2.5));
        let figures = run(vec![taking("quick", &[900, 10, 10, 10]), slow], 3).unwrap();
        let comparison = figures[1].comparison.as_ref().unwrap();
        assert_eq!((figures[1].lower_quartile_ms, comparison.ratio, comparison.met), (25.0, 3.0, Some(false)));
    }

    #[test]
    fn a_command_is_not_charged_with_memory_that_the_benchmark_once_held() {
        drop(std::hint::black_box(vec![1_u8; 200 << 20]));
        assert!(time(&mut Command::new("true")).unwrap().memory < 100 << 20);
    }

    #[test]
    fn a_command_that_fails_gives_no_figure() {
        assert!(run(vec![Contender::command("failing", Command::new("false"))], 1).is_err());
    }
}
