//! What undo costs: the same work with it on and off, and changes that are large.

use anyhow::Result;

use super::race::Contender;
use super::site::{BACKENDS, BARE, Site, judged};
use super::{overhead, work};

fn on_and_off(site: &Site, reset: Option<&str>, words: &[&str], target: f64) -> Result<Vec<Contender>> {
    let config = |enabled: bool| {
        let path = site.home.join(format!("undo-{enabled}.toml"));
        site.put(&path, format!("undo.enabled = {enabled}\n")).map(|()| format!("--config={}", path.display()))
    };
    let [off, on] = [config(false)?, config(true)?];
    let pair = |backend| {
        let baseline = format!("{backend}, undo off");
        let on = Contender::command(backend, site.confined(backend, &[&on], words)).against(&baseline, Some(target));
        [Contender::command(baseline, site.confined(backend, &[&off], words)), on]
    };
    let prepared = |contender: Contender| reset.into_iter().fold(contender, |it, reset| it.after(site.shell(reset)));
    Ok(BACKENDS.into_iter().flat_map(pair).map(prepared).collect())
}

pub(super) fn start(site: &Site) -> Result<Vec<Contender>> {
    on_and_off(site, None, &["true"], 1.03)
}

pub(super) fn cargo(site: &Site) -> Result<Vec<Contender>> {
    work::small_crate(site)?;
    on_and_off(site, Some("echo // >>src/m0.rs"), &["cargo", "build", "--offline", "--quiet"], 1.03)
}

pub(super) fn npm(site: &Site) -> Result<Vec<Contender>> {
    work::npm_project(site)?;
    on_and_off(site, Some("rm -rf node_modules"), &["bash", "-ec", work::NPM_INSTALL], 1.03)
}

pub(super) fn remove(site: &Site) -> Result<Vec<Contender>> {
    on_and_off(site, Some(overhead::PLANT), &["rm", "-r", "include"], 1.25)
}

/// Both backends against no sandbox, each with its memory. `reset` runs before each round, off the clock.
fn costs(site: &Site, reset: &str, script: &str) -> Vec<Contender> {
    let leash = |backend| Contender::command(backend, site.confined(backend, &[], &["bash", "-ec", script])).weighed();
    let all = [Contender::command(BARE, site.shell(script)).weighed()].into_iter().chain(judged(
        BACKENDS.map(leash),
        BARE,
        None,
    ));
    all.map(|contender| contender.after(site.shell(reset))).collect()
}

/// Fails the row if the stored changes have outgrown so many mebibytes.
fn stores_at_most(mib: u64) -> String {
    format!("[ ! -d ~/.local/state/leash/changes ] || [ $(du -sm ~/.local/state/leash/changes | cut -f1) -le {mib} ]")
}

fn many_files(site: &Site) -> Result<()> {
    (0..200_000).try_for_each(|n| site.put(format!("many/d{}/f{n}", n / 100), format!("{n}\n")))
}

pub(super) fn rename(site: &Site) -> Result<Vec<Contender>> {
    many_files(site)?;
    Ok(costs(site, &format!("[ -d many ] || mv moved many; {}", stores_at_most(1)), "mv many moved"))
}

pub(super) fn select(site: &Site) -> Result<Vec<Contender>> {
    site.prepare(
        "echo db >.gitignore; sqlite3 db 'create table t as select randomblob(1e4) from generate_series(1, 2e4)'",
    )?;
    Ok(costs(site, &stores_at_most(210), "sqlite3 db 'select max(rowid) from t'"))
}

pub(super) fn sparse(site: &Site) -> Result<Vec<Contender>> {
    Ok(costs(site, &format!("truncate -s 100G disk; {}", stores_at_most(1)), "printf x >>disk"))
}

/// The contenders take turns, so each finds the tree as the one before it has left it.
pub(super) fn restore(site: &Site) -> Result<Vec<Contender>> {
    many_files(site)?;
    let remove = Contender::command("rm -r", site.confined("landlock", &[], &["rm", "-r", "many"])).weighed();
    let undo = Contender::command("undo", site.leash(&["undo"])).weighed().against("rm -r", None);
    let leash = site.leash(&[]).get_program().display().to_string();
    let [there, gone] =
        [format!("[ -d many ] || '{leash}' undo"), format!("[ ! -d many ] || '{leash}' run -- rm -r many")];
    Ok(vec![remove.after(site.shell(&there)), undo.after(site.shell(&gone))])
}
