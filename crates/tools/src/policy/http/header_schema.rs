//! Makes a JSON Schema for headers mean the same in whatever case it writes their names.
//!
//! Headers are validated under lower-case names, and each value is a string. So wherever the schema names a property,
//! however deep, it names a header.

use serde_json::{Map, Value};

use crate::text::excerpt;

pub(crate) fn lower_names(schema: Map<String, Value>) -> Result<Map<String, Value>, String> {
    keywords(schema, false)
}

/// Below `propertyNames`, the strings that a schema describes are names too.
fn keywords(schema: Map<String, Value>, of_name: bool) -> Result<Map<String, Value>, String> {
    let lower = |(keyword, value): (String, Value)| {
        let value = match (keyword.as_str(), value) {
            ("properties" | "dependentRequired" | "dependentSchemas" | "dependencies", Value::Object(entries)) => {
                by_key(entries, str::to_ascii_lowercase)?
            }
            ("patternProperties", Value::Object(entries)) => by_key(entries, any_case)?,
            ("$defs" | "definitions", Value::Object(entries)) => by_key(entries, str::to_owned)?,
            ("propertyNames", value) => subschema(value, true)?,
            ("required", value) => names(value),
            ("const" | "enum", value) if of_name => names(value),
            ("pattern", Value::String(pattern)) if of_name => any_case(&pattern).into(),
            ("$ref" | "$dynamicRef", _) if of_name => return Err("write `propertyNames` out, with no reference".into()),
            (_, value) => subschema(value, of_name)?,
        };
        Ok((keyword, value))
    };
    schema.into_iter().map(lower).collect()
}

fn subschema(value: Value, of_name: bool) -> Result<Value, String> {
    match value {
        Value::Object(schema) => keywords(schema, of_name).map(Value::Object),
        Value::Array(schemas) => schemas.into_iter().map(|schema| subschema(schema, of_name)).collect(),
        other => Ok(other),
    }
}

/// Each entry is a schema, or a list of names.
fn by_key(entries: Map<String, Value>, respell: fn(&str) -> String) -> Result<Value, String> {
    let mut respelled = Map::new();
    for (key, value) in entries {
        let value = if value.is_array() { names(value) } else { subschema(value, false)? };
        if respelled.insert(respell(&key), value).is_some() {
            return Err(format!("names the header `{}` twice, in different cases", excerpt(&key)));
        }
    }
    Ok(respelled.into())
}

fn names(value: Value) -> Value {
    match value {
        Value::String(name) => name.to_ascii_lowercase().into(),
        Value::Array(all) => all.into_iter().map(names).collect(),
        other => other,
    }
}

fn any_case(pattern: &str) -> String {
    format!("(?i){pattern}")
}
