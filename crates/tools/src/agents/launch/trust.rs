//! Answers a client's question whether it may trust the folder, which it cannot save while its settings are read-only.

use std::path::Path;

use leash::printable;
use serde_json::Value;

use super::Launch;
use crate::agents::edit::read_settings;
use crate::agents::profile::{Channel, Trust};

/// Does nothing if the owner has decided. Otherwise a folder is trusted only if it has no settings that would act on that.
pub(super) fn answer(trust: &Trust, launch: &mut Launch, workspace: &Path) -> Option<()> {
    let Launch { agent, host, original, arguments, variables, notes, .. } = launch;
    let saved = read_settings(&host.locate(trust.file)?);
    let mut decided = saved.pointer(trust.table).and_then(Value::as_object).into_iter().flatten();
    let is_this = |folder: &Path| match trust.covers_below {
        true => workspace.starts_with(folder),
        false => folder == workspace || leash::repository_of(host, workspace) == folder,
    };
    if decided.any(|(folder, _)| is_this(folder.as_ref())) {
        return None;
    }
    let here = std::env::current_dir().unwrap_or_default();
    let folders = here.ancestors().take_while(|folder| folder.starts_with(workspace)).chain([workspace]);
    let mut files = folders.flat_map(|folder| trust.unlocks.iter().map(|name| folder.join(name)));
    let because_of = files.find(|file| file.exists() && !original.lacks(file));
    match trust.channel {
        Channel::Variable(name) if because_of.is_some() || host.var(name).is_some() => {}
        Channel::Variable(name) => _ = variables.insert(name.into(), "true".into()),
        Channel::Arguments(say) => arguments.extend(say(workspace.to_str()?, because_of.is_none())),
    }
    let (title, file) = (agent.title(), printable(because_of?));
    notes.push(format!("{title} has not been told to trust this folder, so it ignores {file}. It can save that answer only outside leash."));
    Some(())
}
