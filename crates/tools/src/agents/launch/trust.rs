//! Answers a client's question whether it may trust the folder, which it cannot save while its settings are read-only.

use std::path::{Path, PathBuf};

use leash::Host;
use serde_json::Value;

use crate::agents::edit::read_settings;
use crate::agents::profile::{Channel, Trust};
use crate::agents::setup::Original;

pub(super) struct TrustAnswer {
    pub(super) arguments: Vec<String>,
    pub(super) variable: Option<(String, String)>,
    /// The project's own settings, for which the answer is no.
    pub(super) because_of: Option<PathBuf>,
}

/// Nothing if the owner has decided. Otherwise a folder is trusted only if it has no settings that would act on that.
pub(super) fn answer(trust: &Trust, host: &Host, workspace: &Path, original: &Original) -> Option<TrustAnswer> {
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
    let (mut arguments, mut variable) = (Vec::new(), None);
    match trust.channel {
        Channel::Variable(name) => variable = because_of.is_none().then(|| (name.into(), "true".into())),
        Channel::Arguments(say) => arguments = say(workspace.to_str()?, because_of.is_none()),
    }
    Some(TrustAnswer { arguments, variable, because_of })
}
