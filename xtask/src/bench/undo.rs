//! Rows that do the same work with undo on and off.

use anyhow::Result;

use super::race::Contender;
use super::site::{BACKENDS, Site};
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
