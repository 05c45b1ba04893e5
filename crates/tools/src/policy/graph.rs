//! From a list of nodes and edges to a graph in which every request ends, or to every fault in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::nodes::{self, Build, ERROR, Kind, Needs, Node, RegexBudget, SUCCESS};
use super::secrets::credential::Credential;
use crate::config::{EdgeConfig, NodeConfig};
use crate::text::{did_you_mean, excerpt};

pub(crate) const MAX_NODES: usize = 200;
pub(crate) const CLIENT: &str = "client";
const LISTENER: &str = "listener";

pub(crate) struct Graph {
    pub(crate) entry: Target,
    pub(crate) vertices: Vec<Vertex>,
    /// Whether a response must come uncompressed, because some node reads it.
    pub(crate) reads_response: bool,
    /// Headers and parameters that hold secrets in this graph, whatever they are called.
    pub(crate) secret_names: Vec<String>,
}

pub(crate) struct Vertex {
    pub(crate) id: Arc<str>,
    pub(crate) kind: &'static Kind,
    pub(crate) node: Box<dyn Node>,
    pub(crate) needs: Needs,
    pub(crate) wires: Wires,
}

type Wires = BTreeMap<&'static str, Target>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Node(usize),
    Client,
}

pub(crate) enum Wiring<'a> {
    Chain { errors_to_client: bool },
    Edges(&'a [EdgeConfig]),
}

/// What a fault is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Site {
    Whole,
    Node(usize),
    Edge(usize),
}

/// Each with words that start with its place.
pub(crate) type Faults = Vec<(Site, String)>;

/// A node as far as wiring cares. One of an unknown type has no kind, and its ports are not judged.
struct NodePorts {
    id: String,
    kind: Option<&'static Kind>,
    wires: Wires,
}

impl Graph {
    /// Without `credentials`, a `credential` node is a fault.
    pub(crate) fn compile(
        nodes: &[NodeConfig],
        wiring: &Wiring<'_>,
        credentials: Option<&BTreeMap<String, Arc<Credential>>>,
    ) -> Result<Self, Faults> {
        if nodes.is_empty() {
            return Err(vec![(Site::Whole, "nodes: is empty; give at least one node".into())]);
        }
        if nodes.len() > MAX_NODES {
            return Err(vec![(Site::Whole, format!("nodes: {} is over the limit of {MAX_NODES} nodes", nodes.len()))]);
        }
        let mut faults = Faults::new();
        let mut outlines = outline(nodes, &mut faults);
        let (mut built, mut secret_names, mut patterns) = (Vec::new(), Vec::new(), RegexBudget::default());
        for (index, (config, outline)) in nodes.iter().zip(&outlines).enumerate() {
            let Some(kind) = outline.kind else { continue };
            let mut build =
                Build { place: format!("nodes[{index}].config"), credentials, patterns, ..Build::default() };
            built.extend((kind.build)(config.config.clone(), &mut build).map(|node| (kind, node, build.needs)));
            faults.extend(build.faults.into_iter().map(|fault| (Site::Node(index), fault)));
            secret_names.extend(build.secret_names);
            patterns = build.patterns;
        }
        let entry = match *wiring {
            Wiring::Chain { errors_to_client } => Some(chain(&mut outlines, errors_to_client)),
            Wiring::Edges(edges) => connect(&mut outlines, edges, &mut faults),
        };
        let (Some(entry), true) = (entry, faults.is_empty() && built.len() == nodes.len()) else { return Err(faults) };

        let vertex =
            |(NodePorts { id, wires, .. }, (kind, node, needs))| Vertex { id: id.into(), kind, node, needs, wires };
        let vertices: Vec<_> = outlines.into_iter().zip(built).map(vertex).collect();
        let reads_response = vertices.iter().any(|vertex| vertex.needs.response_body);
        let mut graph = Self { entry, vertices, reads_response, secret_names };
        graph.keep_request_for_later_nodes();
        Ok(graph)
    }

    /// Whether a request can make its nodes compute for long.
    pub(crate) fn needs_own_thread(&self) -> bool {
        self.vertices.iter().any(|Vertex { needs, .. }| needs.own_thread || needs.request_body || needs.response_body)
    }

    pub(crate) fn id_of(&self, target: Target) -> &str {
        match target {
            Target::Node(index) => &self.vertices[index].id,
            Target::Client => CLIENT,
        }
    }

    /// A body can stream away only once, so a sender holds it if a node further on wants it too.
    fn keep_request_for_later_nodes(&mut self) {
        for index in 0..self.vertices.len() {
            if self.vertices[index].needs.sends_request {
                let wires: Vec<_> = self.vertices.iter().map(|vertex| &vertex.wires).collect();
                let later = reach(&wires, wires[index].values().copied());
                let wants = |vertex: &Vertex| vertex.needs.request_body || vertex.needs.sends_request;
                let is_wanted = self.vertices.iter().zip(later).any(|(vertex, is_later)| is_later && wants(vertex));
                self.vertices[index].needs.request_body |= is_wanted;
            }
        }
    }
}

fn outline(nodes: &[NodeConfig], faults: &mut Faults) -> Vec<NodePorts> {
    let mut outlines: Vec<NodePorts> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut fault = |text: String| faults.push((Site::Node(index), format!("nodes[{index}].{text}")));
        let id = node.id.clone().unwrap_or_else(|| format!("{}-{index}", excerpt(&node.node_type)));
        let kind = nodes::KINDS.iter().find(|kind| kind.name == node.node_type);
        if [LISTENER, CLIENT].contains(&node.node_type.as_str()) {
            fault(format!("type: `{}` is added by itself, so leave it out", node.node_type));
        } else if kind.is_none() {
            let advice = did_you_mean(&node.node_type, nodes::KINDS.iter().map(|kind| kind.name));
            fault(format!("type: unknown type `{}`{advice}", excerpt(&node.node_type)));
        }
        if [LISTENER, CLIENT].contains(&id.as_str()) {
            fault(format!("id: `{id}` is reserved; choose another"));
        } else if id.is_empty() || id.len() > 250 || id.contains(char::is_control) {
            fault("id: must be a short line of text".into());
        } else if let Some(first) = outlines.iter().position(|other| other.id == id) {
            fault(format!("id: duplicate id `{id}`, which nodes[{first}] has too"));
        }
        outlines.push(NodePorts { id, kind, wires: Wires::new() });
    }
    outlines
}

fn chain(outlines: &mut [NodePorts], errors_to_client: bool) -> Target {
    let count = outlines.len();
    for (index, outline) in outlines.iter_mut().enumerate() {
        let Some(kind) = outline.kind else { continue };
        outline.wires.extend(kind.outcomes.iter().map(|port| (*port, Target::Client)));
        outline.wires.extend(errors_to_client.then_some((ERROR, Target::Client)));
        outline.wires.insert(kind.onward, if index + 1 < count { Target::Node(index + 1) } else { Target::Client });
    }
    Target::Node(0)
}

/// Wires the edges, and gives where the listener leads.
fn connect(outlines: &mut [NodePorts], edges: &[EdgeConfig], faults: &mut Faults) -> Option<Target> {
    let mut listener = Wires::new();
    for (index, edge) in edges.iter().enumerate() {
        let mut fault = |text: String| faults.push((Site::Edge(index), format!("edges[{index}].{text}")));
        let from = source(outlines, &edge.from).map_err(|problem| fault(format!("from: {problem}")));
        let to = target(outlines, &edge.to).map_err(|problem| fault(format!("to: {problem}")));
        let Ok((node, port)) = from else { continue };
        let wires = node.map_or(&mut listener, |node| &mut outlines[node].wires);
        if wires.contains_key(port) && !port.is_empty() {
            fault(format!("from: doubled edge: `{}` is wired already, and a port leads one way", excerpt(&edge.from)));
        } else {
            // A faulty end has been reported, and must not also count as unwired.
            wires.insert(port, to.unwrap_or(Target::Client));
        }
    }
    let entry = listener.get(SUCCESS).copied();
    if entry.is_none() {
        faults.push((Site::Whole, "edges: `listener.out` is unwired; add an edge from it to the first node".into()));
    }
    let wires: Vec<_> = outlines.iter().map(|outline| &outline.wires).collect();
    let reached = reach(&wires, entry);
    for (index, NodePorts { id, kind, wires: own }) in outlines.iter().enumerate() {
        let mut fault = |text: String| faults.push((Site::Node(index), format!("nodes[{index}]: {text}")));
        let needed = kind.iter().flat_map(|kind| kind.ports()).filter(|port| *port != ERROR);
        for port in needed.filter(|port| !own.contains_key(port)) {
            fault(format!("`{id}.{port}` is unwired; add an edge from it, such as to `client.in`"));
        }
        if entry.is_some() && !reached[index] {
            fault(format!("`{id}` is unreachable from the listener"));
        }
        if reach(&wires, own.values().copied())[index] {
            fault(format!("`{id}` is part of a cycle"));
        }
    }
    entry
}

/// The node, or none for the listener, and its port.
fn source(outlines: &[NodePorts], end: &str) -> Result<(Option<usize>, &'static str), String> {
    let (id, port) = split(outlines, end);
    let port = port.filter(|port| *port != "out").unwrap_or(SUCCESS);
    let unknown = |ports: &str| format!("unknown port `{}` of `{id}`, whose ways out are: {ports}", excerpt(port));
    match id {
        LISTENER if port == SUCCESS => return Ok((None, SUCCESS)),
        LISTENER => return Err(unknown("out")),
        CLIENT => return Err("no edge can leave `client`".into()),
        _ => {}
    }
    let index = find(outlines, id)?;
    let Some(kind) = outlines[index].kind else { return Ok((Some(index), "")) };
    let known = if port == SUCCESS { Some(kind.onward) } else { kind.ports().find(|known| *known == port) };
    Ok((Some(index), known.ok_or_else(|| unknown(&kind.ports().collect::<Vec<_>>().join(", ")))?))
}

fn target(outlines: &[NodePorts], end: &str) -> Result<Target, String> {
    let (id, port) = split(outlines, end);
    let target = match id {
        CLIENT => Target::Client,
        LISTENER => return Err("no edge can enter `listener`".into()),
        _ => Target::Node(find(outlines, id)?),
    };
    match port {
        None | Some("in") => Ok(target),
        Some(port) => Err(format!("unknown port `{}` of `{id}`: an edge ends at `{id}.in`", excerpt(port))),
    }
}

/// `node.port`, or a node alone.
fn split<'a>(outlines: &[NodePorts], end: &'a str) -> (&'a str, Option<&'a str>) {
    let dotted = end.rsplit_once('.').filter(|_| outlines.iter().all(|outline| outline.id != end));
    dotted.map_or((end, None), |(id, port)| (id, Some(port)))
}

fn find(outlines: &[NodePorts], id: &str) -> Result<usize, String> {
    outlines.iter().position(|outline| outline.id == id).ok_or_else(|| {
        let known = outlines.iter().map(|outline| outline.id.as_str()).chain([LISTENER, CLIENT]);
        format!("dangling edge: there is no node `{}`{}", excerpt(id), did_you_mean(id, known))
    })
}

/// For each node, whether a walk from `starts` gets to it.
fn reach(wires: &[&Wires], starts: impl IntoIterator<Item = Target>) -> Vec<bool> {
    let (mut seen, mut open) = (vec![false; wires.len()], Vec::from_iter(starts));
    while let Some(target) = open.pop() {
        if let Target::Node(index) = target
            && !std::mem::replace(&mut seen[index], true)
        {
            open.extend(wires[index].values());
        }
    }
    seen
}
