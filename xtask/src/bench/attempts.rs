//! What one attempt at a task costs through the Python library, against bubblewrap with a copy of the workspace.

use anyhow::{Context, Result};
use serde_json::Value;

use super::libraries::{caller, python_script};
use super::race::Contender;
use super::site::{BACKENDS, BUBBLEWRAP, Site};
use crate::cargo::output;

const COPY: &str = "copy, bubblewrap";

pub(super) fn open(site: &Site) -> Result<Vec<Contender>> {
    against_a_copy(site, "open", None)
}

pub(super) fn reset(site: &Site) -> Result<Vec<Contender>> {
    against_a_copy(site, "reset", Some(0.05))
}

pub(super) fn exec(site: &Site) -> Result<Vec<Contender>> {
    fill(site)?;
    beside(site, Contender::command(BUBBLEWRAP, site.bubblewrap(None, &["true"])), (BUBBLEWRAP, None), "exec")
}

pub(super) fn idle(site: &Site) -> Result<Value> {
    let mut script = python_script(site, "idle.py", &BACKENDS)?;
    serde_json::from_str(&output(&mut script)?).context("the benchmark printed no JSON")
}

/// Removing the last copy is off the clock.
fn against_a_copy(site: &Site, work: &str, target: Option<f64>) -> Result<Vec<Contender>> {
    let bubblewrap = site.bubblewrap(None, &["true"]);
    let mut copy = site.shell(r#"cp -a . ../copy; exec "$0" "$@""#);
    copy.arg(bubblewrap.get_program()).args(bubblewrap.get_args());
    fill(site)?;
    beside(site, Contender::command(COPY, copy).after(site.shell("rm -rf ../copy")), (COPY, target), work)
}

fn beside(site: &Site, baseline: Contender, (name, target): (&str, Option<f64>), work: &str) -> Result<Vec<Contender>> {
    let enter =
        |backend| Ok(caller(backend, python_script(site, "attempts.py", &[backend, work])?)?.against(name, target));
    [Ok(baseline)].into_iter().chain(BACKENDS.map(enter)).collect()
}

fn fill(site: &Site) -> Result<()> {
    (0..20_000).try_for_each(|n| site.put(format!("d{}/f{n}", n / 50), format!("line {n}\n").repeat(100)))
}
