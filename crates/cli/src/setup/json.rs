//! Changes JSON in place, keeping its comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::change::{Change, Wish, arguments};

/// Comments and trailing commas, which editors write. A file that a client could not read is an error here too.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(text: &str) -> Option<Value> {
    CstRootNode::parse(text.trim_start_matches('\u{feff}'), &DIALECT).ok()?.to_serde_value()
}

/// The strings of a list, or the keys of an object.
pub(super) fn names(text: &str, within: &[&str], key: &str) -> Vec<String> {
    let top = parse(text).unwrap_or_default();
    match &within.iter().fold(&top, |value, name| &value[name])[key] {
        Value::Array(items) => items.iter().filter_map(Value::as_str).map(String::from).collect(),
        Value::Object(fields) => fields.keys().cloned().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn apply(text: &str, changes: &[Change]) -> Result<String> {
    let root = CstRootNode::parse(text, &DIALECT).context("it is not valid JSON")?;
    let top = root.object_value_or_create().context("it does not hold a JSON object")?;
    for change in changes {
        make(top.clone(), change).with_context(|| format!("it has no room for {}", change.place()))?;
    }
    Ok(root.to_string())
}

fn make(mut object: CstObject, Change { within, key, wish }: &Change) -> Result<()> {
    for name in within {
        single(&object, name)?;
        object = object.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))?;
    }
    single(&object, key)?;
    let set = |wanted: Value, input: CstInputValue| match object.get(key) {
        Some(property) if property.to_serde_value() == Some(wanted) => {}
        Some(property) => property.set_value(input),
        None => _ = object.append(key, input),
    };
    match wish {
        Wish::Text(text) => set(text.as_str().into(), text.as_str().into()),
        Wish::Off => set(false.into(), false.into()),
        Wish::Arguments(workspace) => {
            let words = arguments(workspace, &object.array_value(key).as_ref().map(strings).unwrap_or_default());
            set(words.clone().into(), words.into());
        }
        Wish::Including(items) => {
            let list = object.array_value_or_create(key).with_context(|| format!("`{key}` is not a list"))?;
            let there = strings(&list);
            for item in items.iter().filter(|item| !there.contains(item)) {
                list.ensure_multiline();
                list.append(item.as_str().into());
            }
        }
    }
    Ok(())
}

/// Of two keys with one name, a client takes the last, and a change to the first would do nothing.
fn single(object: &CstObject, name: &str) -> Result<()> {
    let count = object.properties().iter().filter(|found| found.decoded_name().as_deref() == Some(name)).count();
    anyhow::ensure!(count < 2, "`{name}` is there twice");
    Ok(())
}

fn strings(list: &CstArray) -> Vec<String> {
    list.elements().iter().filter_map(|item| item.as_string_lit()?.decoded_value().ok()).collect()
}
