//! The configuration's routes, credentials and policies, checked against each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use leash::net::{HostRule, NetRules};

use super::graph::{Graph, Site, Wiring};
use super::nodes::SharedState;
use super::route::PolicyRoute;
use super::secrets::credential::Credential;
use crate::text::{did_you_mean, excerpt};
use crate::{ConfigError, Settings};

pub(crate) struct Policies {
    pub(crate) graphs: BTreeMap<String, Arc<Graph>>,
    pub(crate) routes: Vec<(HostRule, String)>,
}

impl Policies {
    /// Reads no credential. The error lists every fault, each with its file and line.
    pub(crate) fn new(settings: &Settings) -> Result<Self, ConfigError> {
        let (config, mut faults) = (&settings.config, Vec::new());
        let mut credentials = BTreeMap::new();
        for (name, credential) in &config.credentials {
            let mut fault = |text| faults.push(format!("{}credentials.{}: {text}", credential.location, excerpt(name)));
            credentials.insert(name.clone(), Arc::new(Credential::new(name, credential, settings, &mut fault)));
        }

        let mut graphs = BTreeMap::new();
        for (name, policy) in &config.policies {
            let edges = policy.edges.as_deref();
            let wiring = edges.map_or(Wiring::Chain { errors_to_client: false }, Wiring::Edges);
            match Graph::compile(&policy.nodes, &wiring, Some(&credentials)) {
                Ok(graph) => _ = graphs.insert(name.clone(), Arc::new(graph)),
                Err(found) => faults.extend(found.into_iter().map(|(site, text)| {
                    let location = match site {
                        Site::Node(index) => &policy.nodes[index].location,
                        Site::Edge(index) => &edges.unwrap_or_default()[index].location,
                        Site::Whole => &policy.location,
                    };
                    format!("{location}policies.{}.{text}", excerpt(name))
                })),
            }
        }

        let mut routes = Vec::new();
        for route in &config.routes {
            let mut fault = |text: String| faults.push(format!("{}routes: {text}", route.location));
            match route.host.parse::<HostRule>() {
                Ok(rule) if rule.unix_path().is_some() => fault("a Unix socket cannot be routed".into()),
                Ok(rule) => routes.push((rule, route.policy.clone())),
                Err(error) => fault(error.to_string()),
            }
            if !config.policies.contains_key(&route.policy) {
                let advice = did_you_mean(&route.policy, config.policies.keys().map(String::as_str));
                fault(format!("there is no policy `{}`{advice}", excerpt(&route.policy)));
            }
        }
        if faults.is_empty() { Ok(Self { graphs, routes }) } else { Err(ConfigError::Policies(faults)) }
    }

    pub(crate) fn add_routes(&self, rules: &mut NetRules, shared_state: &SharedState) {
        for (rule, name) in &self.routes {
            let Some(graph) = self.graphs.get(name).cloned() else { continue };
            rules.route(
                rule.clone(),
                Arc::new(PolicyRoute { name: name.clone(), graph, shared_state: shared_state.clone() }),
            );
        }
    }
}
