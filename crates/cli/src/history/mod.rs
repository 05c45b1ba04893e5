//! Joins `tools` to `store`, which do not know each other, and gives history its commands.

pub(crate) mod gate;
pub(crate) mod log;
pub(crate) mod prune;
pub(crate) mod recall;
pub(crate) mod record;
pub(crate) mod suggest;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use leash::Host;
use store::Store;

use crate::options::CommonOptions;

fn database(host: &Host) -> Result<PathBuf> {
    Ok(host.records_dir().context("there is no folder for history; set HOME or XDG_STATE_HOME")?.join("history.db"))
}

fn open(host: &Host) -> Result<Store> {
    Ok(Store::open(database(host)?)?)
}

/// For commands that only read, and so have no reason to make a database.
pub(crate) fn open_existing(host: &Host) -> Result<Option<Store>> {
    let path = database(host)?;
    let exists = path.try_exists().with_context(|| format!("cannot reach the history at {}", path.display()))?;
    Ok(exists.then(|| Store::open(path)).transpose()?)
}

/// Calls made outside any workspace are filed under the current folder.
fn filed_under(workspace: Option<PathBuf>) -> PathBuf {
    workspace.or_else(|| std::env::current_dir().ok()).unwrap_or_default()
}

fn locate(common: &CommonOptions) -> Result<(Host, PathBuf)> {
    let sources = common.sources();
    let workspace = filed_under(sources.find_workspace()?);
    Ok((sources.host, workspace))
}

/// A point in time, given as an age such as `2h`, or as a date or time in UTC.
fn moment(text: &str) -> Result<SystemTime> {
    let age = if text == "0" { Ok(Duration::ZERO) } else { humantime::parse_duration(text) };
    age.map(|age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH))
        .or_else(|_| humantime::parse_rfc3339_weak(text))
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")))
        .ok()
        .context("write an age such as 2h or 30d, or a UTC time such as 2030-01-31 or 2030-01-31T12:00:00Z")
}

fn timestamp(millis: i64) -> String {
    // The formatter takes years up to 9999.
    let since = Duration::from_millis(millis.clamp(0, 253_402_300_799_000).unsigned_abs());
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since).to_string()
}
