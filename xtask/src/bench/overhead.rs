//! Rows that each isolate one cost: a start, an open, a new file, a new process, a byte of output.

use anyhow::{Context, Result};

use super::mcp;
use super::race::Contender;
use super::site::{BACKENDS, BARE, BUBBLEWRAP, Site, judged};

const GREP: &[&str] = &["grep", "-r", "EXIT_FAILURE", "/usr/include"];

pub(super) fn start(site: &Site) -> Result<Vec<Contender>> {
    Ok(site.contenders(&["--no-record"], &["true"], BUBBLEWRAP, Some(1.0)))
}

pub(super) fn recorded(site: &Site) -> Result<Vec<Contender>> {
    Ok(site.contenders(&[], &["true"], BUBBLEWRAP, Some(1.0)))
}

pub(super) fn mcp(site: &Site) -> Result<Vec<Contender>> {
    let [namespaces, landlock] = BACKENDS.map(|backend| mcp::contender(backend, site, backend, 1));
    let servers = judged([namespaces?, landlock?], BUBBLEWRAP, Some(0.6));
    Ok(site.baselines(None, &["bash", "-c", "true"]).into_iter().chain(servers).collect())
}

pub(super) fn grep(site: &Site) -> Result<Vec<Contender>> {
    site.minimal.set("one-core");
    Ok(site.contenders(&[], GREP, BARE, Some(3.2)))
}

pub(super) fn ripgrep(site: &Site) -> Result<Vec<Contender>> {
    site.minimal.set("parallel");
    Ok(site.contenders(&[], &["rg", "EXIT_FAILURE", "/usr/include"], BARE, None))
}

/// Unpacks the tree on the workspace's own file system, where leash's state and the minimal supervisor's are too.
pub(super) const PLANT: &str = "rm -rf include kept ~/.local/state/leash/changes; mkdir kept; cp -r /usr/include .";

pub(super) fn remove(site: &Site) -> Result<Vec<Contender>> {
    Ok(site.repeating(&[], PLANT, "rm -r include", Some(3.2)))
}

fn in_memory() -> Result<(tempfile::TempDir, String)> {
    let memory = tempfile::Builder::new().prefix("leash-bench").tempdir_in("/dev/shm").context("/dev/shm is needed")?;
    let folder = memory.path().display().to_string();
    Ok((memory, folder))
}

pub(super) fn remove_in_memory(site: &Site) -> Result<Vec<Contender>> {
    let (memory, folder) = in_memory()?;
    let reset = format!("rm -rf ~/.local/state/leash/changes; cp -r /usr/include {folder}");
    site.keep(memory);
    // The minimal supervisor keeps files by links, which cannot cross file systems.
    let (flag, tree) = (format!("--write={folder}"), format!("{folder}/include"));
    let leash = |backend| Contender::command(backend, site.confined(backend, &[&flag], &["rm", "-r", &tree]));
    let bare = Contender::command(BARE, site.program("rm", &["-r", &tree]));
    let all = [bare].into_iter().chain(judged(BACKENDS.map(leash), BARE, Some(6.0)));
    Ok(all.map(|contender| contender.after(site.shell(&reset))).collect())
}

pub(super) fn tar(site: &Site) -> Result<Vec<Contender>> {
    let (memory, folder) = in_memory()?;
    site.prepare("tar -cf include.tar -C /usr include")?;
    let (reset, script) = (format!("rm -rf {folder}/include"), format!("tar -xf include.tar -C {folder}"));
    site.minimal.set("one-core");
    let contenders = site.repeating(&[&format!("--write={folder}")], &reset, &script, Some(4.5));
    site.keep(memory);
    Ok(contenders)
}

pub(super) fn spawn(site: &Site) -> Result<Vec<Contender>> {
    let script = "program=$(type -P true); for ((n = 0; n < 500; n++)); do $program; done";
    Ok(site.contenders(&[], &["bash", "-ec", script], BARE, Some(1.3)))
}

pub(super) fn capture(site: &Site) -> Result<Vec<Contender>> {
    capturing(site, "yes '   Compiling a line of ordinary output, as a build prints it v1.0.0' | head -c 1G")
}

pub(super) fn capture_zeros(site: &Site) -> Result<Vec<Contender>> {
    capturing(site, "head -c 1G /dev/zero")
}

fn capturing(site: &Site, produce: &str) -> Result<Vec<Contender>> {
    let pipe = Contender::command("pipe", site.shell(&format!("{produce} | cat >/dev/null")));
    let leash = |backend| Contender::command(backend, site.confined(backend, &["--json"], &["bash", "-c", produce]));
    Ok([pipe].into_iter().chain(judged(BACKENDS.map(leash), "pipe", Some(1.1))).collect())
}
