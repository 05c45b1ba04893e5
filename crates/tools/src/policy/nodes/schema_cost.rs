//! Bounds what validating a value against a JSON Schema will cost, before it is done.
//!
//! The validator cannot be interrupted, and references let a small schema ask for exponential time or any depth of
//! recursion. This walks the schema and the value as the validator would, counts the steps, and stops at a limit. Where
//! it cannot tell which way the validator will go, it goes every way.

use std::collections::HashMap;
use std::ptr;

use serde_json::{Map, Value};

const BASE_STEPS: usize = 2_000_000;
const STEPS_PER_VALUE: usize = 16;
const MAX_DEPTH: usize = 1000;
/// The validator's time to compile is quadratic in this.
const MAX_OBJECTS: usize = 20_000;
/// Each reference is held against each of these.
const MAX_NAMED: usize = 1000;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// Keywords with a schema, or a list of them, for the value itself.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// A schema's objects, as far as they decide what it costs.
pub(super) struct CostModel(Vec<Node>);

/// An index into the model.
type Id = usize;

#[derive(Default)]
struct Node {
    /// The cost of its own keywords.
    steps: usize,
    /// Whether it compares whole values, as `uniqueItems` does.
    reads_whole: bool,
    in_place: Vec<Id>,
    /// Whether it has a `$recursiveRef`, which may lead to the outermost schema that `is_recursion_target`.
    recurses: bool,
    is_recursion_target: bool,
    /// `then`, and the properties that `if` holds to one string.
    conditional: Option<(Id, Vec<(String, Value)>)>,
    properties: HashMap<String, Id>,
    every_property: Vec<Id>,
    other_properties: Vec<Id>,
    names: Vec<Id>,
    prefix: Vec<Id>,
    every_item: Vec<Id>,
}

/// Every object of a schema. A reference can point at any, so none is taken for mere data.
#[derive(Default)]
struct Objects<'a> {
    /// Each with the resources that it lies in.
    all: Vec<(&'a Value, Vec<&'a Value>)>,
    ids: HashMap<*const Value, Id>,
    /// The root, and whatever has an id or an anchor.
    named: Vec<&'a Value>,
}

impl CostModel {
    /// `admit_pattern` is asked about each regular expression. The error is a clause about the schema.
    pub(super) fn new(
        schema: &Value,
        mut admit_pattern: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<Self, String> {
        let mut objects = Objects::default();
        objects.add(schema, &[]);
        if objects.all.len() > MAX_OBJECTS || objects.named.len() > MAX_NAMED {
            return Err(format!("is over the limit of {MAX_OBJECTS} objects, or of {MAX_NAMED} ids and anchors"));
        }
        for (object, _) in &objects.all {
            let keys = object["patternProperties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
            keys.chain(object["pattern"].as_str()).try_for_each(&mut admit_pattern)?;
        }
        Ok(Self(objects.all.iter().map(|(object, resources)| objects.node(object, resources)).collect()))
    }

    /// The steps that validating `value` takes at most. The error is a clause that names the limit.
    pub(super) fn steps(&self, value: &Value) -> Result<usize, String> {
        let most = BASE_STEPS + STEPS_PER_VALUE * size(value);
        let mut walk = Walk { nodes: &self.0, steps: 0, most, stack: Vec::new() };
        walk.visit(0, value, 0).map(|()| walk.steps)
    }
}

impl<'a> Objects<'a> {
    fn add(&mut self, value: &'a Value, resources: &[&'a Value]) {
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => return items.iter().for_each(|item| self.add(item, resources)),
            _ => return,
        };
        let is_resource = resources.is_empty() || id_of(value).next().is_some();
        if is_resource || ["$anchor", "$dynamicAnchor", "$recursiveAnchor"].iter().any(|key| fields.contains_key(*key))
        {
            self.named.push(value);
        }
        let resources: Vec<_> = resources.iter().copied().chain(is_resource.then_some(value)).collect();
        self.ids.insert(value, self.all.len());
        self.all.push((value, resources.clone()));
        fields.values().for_each(|field| self.add(field, &resources));
    }

    /// None for `true` and `false`, which cost nothing beyond their place in a list.
    fn id(&self, schema: &Value) -> Option<Id> {
        self.ids.get(&ptr::from_ref(schema)).copied()
    }

    fn node(&self, object: &'a Value, resources: &[&'a Value]) -> Node {
        let under = |keywords: &[&str]| -> Vec<Id> {
            let schemas = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            keywords.iter().flat_map(|key| schemas(&object[key])).filter_map(|schema| self.id(schema)).collect()
        };
        let entries = |keyword: &str| {
            let entries = object[keyword].as_object().into_iter().flatten();
            entries.filter_map(|(name, schema)| Some((name.clone(), self.id(schema)?)))
        };
        let conditional = self.id(&object["then"]).map(|then| (then, constants(&object["if"])));
        let mut in_place = under(&IN_PLACE);
        in_place.retain(|id| conditional.as_ref().is_none_or(|(then, _)| then != id));
        in_place.extend(entries("dependencies").chain(entries("dependentSchemas")).map(|(_, id)| id));
        for keyword in REFERENCES {
            in_place.extend(object[keyword].as_str().into_iter().flat_map(|to| self.targets(to, resources)));
        }
        let lists = ["allOf", "anyOf", "oneOf"].map(|key| object[key].as_array().map_or(0, Vec::len));
        let data = ["enum", "const", "required", "dependentRequired"].map(|key| size(&object[key]));
        let patterns = object["patternProperties"].as_object().map_or(0, Map::len);
        // A place in a list of items may hold `true`, so it is kept by an id that no node has.
        let tuple = object["prefixItems"].as_array().or(object["items"].as_array()).into_iter().flatten();
        let items = ["additionalItems", "contains", "unevaluatedItems", "items"];
        let is_plain_tuple = object["items"].is_array() && !object["prefixItems"].is_array();
        Node {
            steps: 1 + patterns + lists.iter().sum::<usize>() + data.iter().sum::<usize>() / 16,
            reads_whole: object["uniqueItems"] == true || REFERENCES.iter().any(|key| is_metaschema(&object[key])),
            in_place,
            recurses: object["$recursiveRef"].is_string(),
            is_recursion_target: resources.last().is_some_and(|resource| resource["$recursiveAnchor"] == true),
            conditional,
            properties: entries("properties").collect(),
            every_property: entries("patternProperties")
                .map(|(_, id)| id)
                .chain(under(&["unevaluatedProperties"]))
                .collect(),
            other_properties: under(&["additionalProperties"]),
            names: under(&["propertyNames"]),
            prefix: tuple.map(|schema| self.id(schema).unwrap_or(Id::MAX)).collect(),
            every_item: under(&items[..if is_plain_tuple { 3 } else { 4 }]),
        }
    }

    /// Each object that the reference could lead to, under any draft and any base.
    fn targets(&self, reference: &str, own: &[&'a Value]) -> Vec<Id> {
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let escaped = fragment.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
        let fragment = form_urlencoded::parse(escaped.as_bytes()).next().unwrap_or_default().0;
        let could_be = |resource: &&Value| {
            let is_named = |id: &str| file_name(id).zip(file_name(uri)).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b));
            id_of(resource).any(is_named) || self.id(resource) == Some(0) && is_named("schema")
        };
        let has_anchor = |object: &&Value| {
            ["$anchor", "$dynamicAnchor"].iter().any(|key| object[key] == *fragment)
                || id_of(object).any(|id| id.contains('#'))
        };
        let named = self.named.iter().copied();
        let found: Vec<_> = match (uri, fragment.is_empty() || fragment.starts_with('/')) {
            (_, false) => named.filter(has_anchor).collect(),
            ("", true) => own.iter().filter_map(|resource| resource.pointer(&fragment)).collect(),
            _ => named.filter(could_be).filter_map(|resource| resource.pointer(&fragment)).collect(),
        };
        let mut ids: Vec<_> = found.into_iter().filter_map(|target| self.id(target)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

fn id_of(object: &Value) -> impl Iterator<Item = &str> {
    ["$id", "id"].into_iter().filter_map(|key| object[key].as_str())
}

fn is_metaschema(reference: &Value) -> bool {
    reference.as_str().is_some_and(|uri| uri.contains("json-schema.org"))
}

/// The last segment of a URI's path, if it is sure to stay that when the URI is resolved.
fn file_name(uri: &str) -> Option<&str> {
    let path = match uri.split_once("://") {
        Some((_, rest)) => rest.trim_start_matches('/').split_once('/')?.1,
        None if uri.starts_with("//") || uri.contains(':') && !uri.starts_with("urn:") => return None,
        None => uri,
    };
    let is_plain = uri.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte));
    path.rsplit(['/', ':']).next().filter(|name| is_plain && name.contains(|letter| letter != '.'))
}

/// The properties that a schema holds to one string. Beside a reference, older drafts ignore such keywords.
fn constants(schema: &Value) -> Vec<(String, Value)> {
    let properties = schema["properties"].as_object().filter(|_| schema["$ref"].is_null()).into_iter().flatten();
    let fixed = properties.filter(|(_, property)| property["const"].is_string() && property["$ref"].is_null());
    fixed.map(|(name, property)| (name.clone(), property["const"].clone())).collect()
}

/// Its values, with a long string as several.
fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() / 64 + size(field)).sum(),
        Value::String(text) => text.len() / 64,
        _ => 0,
    }
}

struct Walk<'a> {
    nodes: &'a [Node],
    steps: usize,
    most: usize,
    /// Each schema being applied, with how deep its value lies.
    stack: Vec<(Id, usize)>,
}

impl Walk<'_> {
    fn visit(&mut self, id: Id, value: &Value, level: usize) -> Result<(), String> {
        let Some(node) = self.nodes.get(id) else { return Ok(()) };
        let own = match value {
            _ if node.reads_whole => size(value),
            Value::Object(fields) => fields.keys().map(|name| 1 + name.len() / 64).sum::<usize>() / 4,
            Value::Array(items) => items.len(),
            other => size(other) - 1,
        };
        // Each error holds the path to its value, and each step looks for a cycle.
        self.steps += node.steps + own + level / 4 + self.stack.len() / 32;
        if self.steps > self.most {
            return Err(format!("would take more than the limit of {} steps", self.most));
        }
        if self.stack.len() >= MAX_DEPTH {
            return Err(format!("would nest more than the limit of {MAX_DEPTH} schemas"));
        }
        // The validator stops at a cycle too.
        if self.stack.iter().rev().take_while(|(_, at)| *at == level).any(|(outer, _)| *outer == id) {
            return Ok(());
        }
        self.stack.push((id, level));
        let may_hold = |constants: &[(String, Value)]| {
            constants.iter().all(|(name, wanted)| value.get(name).is_none_or(|given| given == wanted))
        };
        let then = node.conditional.iter().filter(|(_, constants)| may_hold(constants)).map(|(then, _)| then);
        let mut outer = self.stack.iter().map(|(outer, _)| *outer).take_while(|_| node.recurses);
        let outermost = outer.find(|outer| self.nodes[*outer].is_recursion_target);
        let outermost = outermost.filter(|outer| !node.in_place.contains(outer));
        self.visit_all(node.in_place.iter().chain(then).chain(&outermost), value, level)?;
        for (name, field) in value.as_object().into_iter().flatten() {
            let by_name = node.properties.get(name).map_or(&node.other_properties[..], std::slice::from_ref);
            self.visit_all(by_name.iter().chain(&node.every_property), field, level + 1)?;
            if !node.names.is_empty() {
                self.visit_all(node.names.iter(), &name.as_str().into(), level + 1)?;
            }
        }
        for (at, item) in value.as_array().into_iter().flatten().enumerate() {
            self.visit_all(node.prefix.get(at).into_iter().chain(&node.every_item), item, level + 1)?;
        }
        self.stack.pop();
        Ok(())
    }

    fn visit_all<'i>(
        &mut self,
        mut ids: impl Iterator<Item = &'i Id>,
        value: &Value,
        level: usize,
    ) -> Result<(), String> {
        ids.try_for_each(|id| self.visit(*id, value, level))
    }
}
