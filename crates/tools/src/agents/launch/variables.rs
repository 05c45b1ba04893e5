//! The client's own variables and first arguments. Its steps get none of them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use leash::is_secret_name;
use serde_json::{Map, Value};

use super::Launch;
use crate::Settings;

pub(super) fn set(launch: &mut Launch, owners: &Settings, shell: &Path, briefing: &Path) -> Result<()> {
    let (profile, host, granted) = (launch.agent.profile, &launch.host, &owners.config.env);
    for (name, value) in host.vars().iter().filter_map(|(name, value)| Some((name.to_str()?, value))) {
        let is_granted = granted.set.contains_key(name) || granted.pass.iter().any(|it| it == name);
        if is_granted || launch.variables.contains_key(name) || !profile.pass.iter().any(|it| name.starts_with(it)) {
            continue;
        } else if is_secret_name(name) && profile.renewals.iter().all(|it| it.moved_by != Some(name)) {
            launch.notes.push(format!("{name} may hold a secret, so it is not passed on. To pass it: --env {name}"));
        } else {
            launch.variables.insert(name.into(), value.clone());
        }
    }
    let owners_value =
        |name: &str| granted.set.get(name).map(OsString::from).or_else(|| host.var(name).map(Into::into));
    let paths = [("{shell}", shell), ("{briefing}", briefing)];
    for (name, value) in
        profile.set.iter().chain(profile.defaults.iter().filter(|(name, _)| owners_value(name).is_none()))
    {
        let Some(value) = host.locate(value).and_then(|path| path.to_str().map(String::from)) else { continue };
        let theirs = owners_value(name).and_then(|it| it.into_string().ok());
        let value = fill(&value, paths);
        launch.variables.insert(name.to_string(), merge_json(theirs.as_deref(), value).into());
    }
    launch.arguments.splice(..0, profile.arguments.iter().map(|word| fill(word, paths)));
    let search: Vec<PathBuf> = std::env::split_paths(&owners_value("PATH").unwrap_or_default()).collect();
    let search = std::env::join_paths([launch.steps.folder.shims()].into_iter().chain(search))?;
    launch.variables.extend([("PATH".into(), search), ("SHELL".into(), shell.into())]);
    Ok(())
}

/// Inside JSON, a path is escaped.
fn fill(template: &str, paths: [(&str, &Path); 2]) -> String {
    paths.into_iter().fold(template.into(), |text, (mark, path)| {
        let path = path.to_string_lossy();
        text.replace(&format!("\"{mark}\""), &Value::from(&*path).to_string()).replace(mark, &path)
    })
}

/// A variable that holds settings as JSON keeps the user's other keys, and the items of their lists.
fn merge_json(theirs: Option<&str>, ours: String) -> String {
    let object = |text: &str| serde_json::from_str::<Map<_, _>>(text).ok();
    let Some((mut merged, added)) = theirs.and_then(object).zip(object(&ours)) else { return ours };
    for (key, value) in added {
        match (merged.get_mut(&key), value) {
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (_, value) => _ = merged.insert(key, value),
        }
    }
    Value::Object(merged).to_string()
}
