//! Rows that do the same thing at one size and at ten times that size.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use super::mcp;
use super::race::Contender;
use super::site::{BACKENDS, Site};
use crate::cargo::run;

/// No growth, with room for noise.
const FLAT: f64 = 1.1;
const PROPORTIONAL: f64 = 10.0;

pub(super) fn workspace(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times| {
        files(site, &site.workspace, 2000 * times)?;
        site.prepare("git add --all")
    };
    at_both_sizes(site, FLAT, fill, start)
}

pub(super) fn home(site: &Site) -> Result<Vec<Contender>> {
    at_both_sizes(site, FLAT, |site, times| files(site, &site.home, 2000 * times), start)
}

pub(super) fn history(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times: usize| {
        let path = site.home.join("turns");
        let mut turns = BufWriter::new(File::create(&path)?);
        for n in 0..10_000 * times {
            writeln!(turns, r#"{{"conversation": "c{}", "user": "why does test{n} fail"}}"#, n / 50)?;
        }
        turns.flush()?;
        run(site.leash(&["record"]).stdin(File::open(path)?))
    };
    at_both_sizes(site, FLAT, fill, start)
}

/// A third each are folders to read, hidden paths and hidden globs.
pub(super) fn rules(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times: usize| {
        let list = |item: fn(usize) -> String| (0..20 * times).map(item).collect::<Vec<_>>();
        let (read, paths) = (list(|n| format!("~/open{n}")), list(|n| format!("closed{n}")));
        read.iter().try_for_each(|folder| site.put(site.home.join(&folder[2..]).join("file"), ""))?;
        paths.iter().try_for_each(|path| site.put(path, ""))?;
        let hide = [paths, list(|n| format!("*.secret{n}"))].concat();
        site.put(site.home.join(".config/leash/config.toml"), format!("[fs]\nread = {read:?}\nhide = {hide:?}\n"))?;
        files(site, &site.workspace, 500)
    };
    at_both_sizes(site, PROPORTIONAL, fill, |name, site, backend, _| {
        Ok(Contender::command(name, site.confined(backend, &[], &["bash", "-c", "cat d*/*"])))
    })
}

pub(super) fn denials(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times| files(site, &site.home, 500 * times);
    at_both_sizes(site, PROPORTIONAL, fill, |name, site, backend, times| {
        let reads =
            format!("for ((n = 0; n < {}; n++)); do if : <~/d$((n / 50))/f$n; then exit 1; fi; done", 500 * times);
        Ok(Contender::command(name, site.leash(&["run", "--json", "--backend", backend, "-c", &reads])))
    })
}

pub(super) fn calls(site: &Site) -> Result<Vec<Contender>> {
    let enter = |name: &str, site: &Site, backend: &str, times: usize| mcp::contender(name, site, backend, 6 * times);
    at_both_sizes(site, PROPORTIONAL, |_, _| Ok(()), enter)
}

/// Each backend at ten times the size, against itself.
fn at_both_sizes(
    site: &Site,
    target: f64,
    fill: impl Fn(&Site, usize) -> Result<()>,
    enter: impl Fn(&str, &Site, &str, usize) -> Result<Contender>,
) -> Result<Vec<Contender>> {
    let large = site.another("large")?;
    fill(site, 1)?;
    fill(&large, 10)?;
    let mut contenders = Vec::new();
    for backend in BACKENDS {
        contenders.push(enter(backend, site, backend, 1)?.weighed());
        contenders
            .push(enter(&format!("{backend} x10"), &large, backend, 10)?.weighed().against(backend, Some(target)));
    }
    Ok(contenders)
}

fn start(name: &str, site: &Site, backend: &str, _times: usize) -> Result<Contender> {
    Ok(Contender::command(name, site.confined(backend, &[], &["true"])))
}

/// Fifty to a folder.
fn files(site: &Site, folder: &Path, count: usize) -> Result<()> {
    (0..count).try_for_each(|n| site.put(folder.join(format!("d{}/f{n}", n / 50)), ""))
}
