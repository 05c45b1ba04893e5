//! The workspace's git folder.

use crate::grant::{Effect, Rule, Terms};

/// Write access to a git folder that lies outside the workspace.
pub(crate) fn rules(terms: &Terms) -> Vec<Rule> {
    let Some(repository) = &terms.repository else { return vec![] };
    let outside = !terms.is_writable(&repository.common);
    Vec::from_iter(outside.then(|| Rule::new(Effect::Write, &repository.common, "the workspace's git folder")))
}
