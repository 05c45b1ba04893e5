//! Finds the line on which each route, credential and part of a policy was written.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Config;
use super::policies::Location;

impl Config {
    /// Gives each entry its location in the text that it was read from.
    pub(super) fn mark_locations(&mut self, path: &Path, text: &str) {
        if self.routes.is_empty() && self.credentials.is_empty() && self.policies.is_empty() {
            return;
        }
        let Ok(root) = DeTable::parse(text) else { return };
        let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |entry: &Spanned<DeValue<'_>>| 1 + breaks.partition_point(|&at| at < entry.span().start);
        let location = |entry: Entry<'_, '_>| Location(entry.map(|entry| (path.to_owned(), line(entry))));
        let [routes, credentials, policies] = ["routes", "credentials", "policies"].map(|key| root.get_ref().get(key));

        for (index, route) in self.routes.iter_mut().enumerate() {
            route.location = location(item(routes, index));
        }
        for (name, credential) in &mut self.credentials {
            credential.location = location(field(credentials, name));
        }
        for (name, policy) in &mut self.policies {
            let entry = field(policies, name);
            policy.location = location(entry);
            for (index, node) in policy.nodes.iter_mut().enumerate() {
                node.location = location(item(field(entry, "nodes"), index));
            }
            for (index, edge) in policy.edges.iter_mut().flatten().enumerate() {
                edge.location = location(item(field(entry, "edges"), index));
            }
        }
    }
}

type Entry<'a, 'text> = Option<&'a Spanned<DeValue<'text>>>;

fn field<'a, 'text>(entry: Entry<'a, 'text>, name: &str) -> Entry<'a, 'text> {
    entry?.get_ref().get(name)
}

fn item<'a, 'text>(entry: Entry<'a, 'text>, index: usize) -> Entry<'a, 'text> {
    entry?.get_ref().get(index)
}
