//! Rows that do the same thing at one size and at ten times that size.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::mcp;
use super::race::Contender;
use super::site::{BACKENDS, Site};
use crate::cargo::run;

/// No growth, with room for noise.
const FLAT: f64 = 1.1;
const PROPORTIONAL: f64 = 10.0;

fn fill_workspace(site: &Site, times: usize) -> Result<()> {
    files(site, &site.workspace, 2000 * times)?;
    site.prepare("git add --all")
}

pub(super) fn workspace(site: &Site) -> Result<Vec<Contender>> {
    at_both_sizes(site, FLAT, fill_workspace, start)
}

pub(super) fn change(site: &Site) -> Result<Vec<Contender>> {
    at_both_sizes(site, FLAT, fill_workspace, |name, site, backend, _| {
        Ok(Contender::command(name, site.confined(backend, &[], &["bash", "-c", "echo $RANDOM$RANDOM >one"])))
    })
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

pub(super) fn hosts(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times: usize| {
        let hosts: Vec<_> = (0..4000 * times).map(|n| format!("h{n}.test")).collect();
        site.put(site.home.join(".config/leash/config.toml"), format!("[net]\nallow = {hosts:?}\n"))
    };
    at_both_sizes(site, PROPORTIONAL, fill, start)
}

pub(super) fn suggest(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times: usize| {
        files(site, &site.home, 1000 * times)?;
        // A call lists only so many denials.
        (0..20 * times).try_for_each(|folder| {
            let reads = format!("cat ~/d{folder}/* || true");
            run(site.leash(&["run", "--json", "-c", &reads]).stdout(Stdio::null()))
        })
    };
    without_sandbox(site, fill, |site| site.leash(&["suggest"]))
}

pub(super) fn colour(site: &Site) -> Result<Vec<Contender>> {
    let line = "\x1b[1;32mword\x1b[0m ".repeat(6) + "end\n";
    let fill = |site: &Site, times: usize| site.put("coloured", line.repeat(100_000 * times));
    at_both_sizes(site, PROPORTIONAL, fill, |name, site, backend, _| {
        Ok(Contender::command(name, site.leash(&["run", "--json", "--backend", backend, "-c", "cat coloured"])))
    })
}

pub(super) fn refusal(site: &Site) -> Result<Vec<Contender>> {
    let fill = |site: &Site, times: usize| {
        site.put("call", format!(r#"{{"command": [{}0]}}"#, r#"{"a": 0}, "#.repeat(150_000 * times)))
    };
    without_sandbox(site, fill, |site| {
        let mut shell = site.shell(r#"! "$0" call bash - <call 2>&1"#);
        shell.arg(site.leash(&[]).get_program());
        shell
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

/// As [`at_both_sizes`], for a command that has no backend.
fn without_sandbox(
    site: &Site,
    fill: impl Fn(&Site, usize) -> Result<()>,
    command: impl Fn(&Site) -> Command,
) -> Result<Vec<Contender>> {
    let large = site.another("large")?;
    fill(site, 1)?;
    fill(&large, 10)?;
    let tenfold = Contender::command("leash x10", command(&large)).weighed().against("leash", Some(PROPORTIONAL));
    Ok(vec![Contender::command("leash", command(site)).weighed(), tenfold])
}

fn start(name: &str, site: &Site, backend: &str, _times: usize) -> Result<Contender> {
    Ok(Contender::command(name, site.confined(backend, &[], &["true"])))
}

/// Fifty to a folder.
fn files(site: &Site, folder: &Path, count: usize) -> Result<()> {
    (0..count).try_for_each(|n| site.put(folder.join(format!("d{}/f{n}", n / 50)), ""))
}
