//! The workspace's git folder.

use crate::core::rules::{Effect, Rule};
use crate::grant::GrantSpec;

/// Write access to a git folder that lies outside the workspace.
pub(crate) fn rules(spec: &GrantSpec) -> Vec<Rule> {
    let Some(repository) = &spec.repository else { return vec![] };
    let outside = !spec.is_writable(&repository.common);
    Vec::from_iter(outside.then(|| Rule::new(Effect::Write, &repository.common, "the workspace's git folder")))
}
