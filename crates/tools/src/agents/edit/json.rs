//! Changes JSON in place, keeping its comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::change::{Change, Edit, arguments};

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

pub(crate) fn parse(text: &str) -> Option<Value> {
    CstRootNode::parse(text.trim_start_matches('\u{feff}'), &DIALECT).ok()?.to_serde_value()
}

pub(crate) fn apply(text: &str, changes: &[Change]) -> Result<String> {
    let root = CstRootNode::parse(text, &DIALECT).context("it is not valid JSON")?;
    let top = root.object_value_or_create().context("it does not hold a JSON object")?;
    for change in changes {
        make(top.clone(), change).with_context(|| format!("it has no room for {}", change.path().join(".")))?;
    }
    Ok(root.to_string())
}

fn make(mut object: CstObject, Change { within, key, edit }: &Change) -> Result<()> {
    for name in within {
        single(&object, name)?;
        if let (Edit::Rule(_), Some(property)) = (edit, object.get(name))
            && let Some(word @ Value::String(_)) = property.to_serde_value()
        {
            property.set_value(CstInputValue::Object(vec![("*".into(), input(&word))]));
        }
        object = object.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))?;
    }
    single(&object, key)?;
    let there = object.get(key).and_then(|property| property.to_serde_value());
    let set = |wanted: &Value| match object.get(key) {
        Some(_) if there.as_ref() == Some(wanted) => {}
        Some(property) => property.set_value(input(wanted)),
        None => _ = object.append(key, input(wanted)),
    };
    let list = || object.array_value_or_create(key).with_context(|| format!("`{key}` is not a list"));
    match edit {
        Edit::Default(_) if there.is_some() => {}
        Edit::Value(value) | Edit::Rule(value) | Edit::Default(value) => set(value),
        Edit::Arguments(words) => set(&arguments(words, there.as_ref().unwrap_or(&Value::Null)).into()),
        Edit::Including(items) => {
            let (list, there) = (list()?, there.as_ref().and_then(Value::as_array));
            for item in items.iter().filter(|item| !there.is_some_and(|there| there.contains(item))) {
                list.ensure_multiline();
                list.append(input(item));
            }
        }
        Edit::Absent => object.get(key).into_iter().for_each(|property| property.remove()),
        Edit::Excluding(items) => {
            let found = list()?.elements().into_iter();
            found.filter(|it| it.to_serde_value().is_some_and(|it| items.contains(&it))).for_each(|it| it.remove());
        }
    }
    Ok(())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// Of two keys with one name, a client takes the last, and a change to the first would do nothing.
fn single(object: &CstObject, name: &str) -> Result<()> {
    let count = object.properties().iter().filter(|found| found.decoded_name().as_deref() == Some(name)).count();
    anyhow::ensure!(count < 2, "`{name}` is there twice");
    Ok(())
}
