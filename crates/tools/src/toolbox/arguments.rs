//! Reads a tool's arguments as models send them, and teaches the right call when that fails.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::text::{excerpt, nearest};
use crate::{Error, flat_schema};

/// Reads the arguments of a call into `T`, a struct, guided by its schema.
///
/// Numbers and booleans may come as strings, and `null` stands for an absent argument. The error names every
/// missing, unknown or mistyped argument, and shows the right shape.
pub fn parse_arguments<T: DeserializeOwned + JsonSchema>(arguments: Value) -> Result<T, Error> {
    let schema = flat_schema::<T>();
    let invalid = |problems: &str| Error::invalid_input(format!("{problems}. The arguments are: {}", shape(&schema)));
    let mut given = match arguments {
        Value::Null => Map::new(),
        Value::Object(given) => given,
        _ => return Err(invalid("the arguments must be a JSON object")),
    };
    let mut problems = Vec::new();
    given.retain(|_, value| !value.is_null());
    for (name, value) in &mut given {
        match schema["properties"].get(name) {
            Some(wanted) if coerce(value, wanted) => {}
            Some(wanted) => problems.push(format!("`{name}` must be {}", kind(wanted))),
            None => {
                let advice = nearest(name, properties(&schema).map(|(known, _)| known.as_str()));
                let advice = advice.map(|known| format!(" (did you mean `{known}`?)")).unwrap_or_default();
                problems.push(format!("unknown argument `{}`{advice}", excerpt(name)));
            }
        }
    }
    problems.truncate(10);
    problems
        .extend(required(&schema).filter(|name| !given.contains_key(*name)).map(|name| format!("`{name}` is missing")));
    if !problems.is_empty() {
        return Err(invalid(&problems.join("; ")));
    }
    serde_json::from_value(given.into()).map_err(|error| invalid(&excerpt(&error.to_string())))
}

/// Turns `value` into what `schema` wants where the meaning is plain, and says whether it now fits.
fn coerce(value: &mut Value, schema: &Value) -> bool {
    let Some(wanted) = schema["type"].as_str() else { return true };
    let reread = match &*value {
        Value::String(text) if wanted == "boolean" => text.trim().to_ascii_lowercase().parse().ok(),
        Value::String(text) if wanted != "string" => text.parse().ok(),
        Value::Number(_) | Value::Bool(_) if wanted == "string" => Some(value.to_string().into()),
        _ => None,
    };
    if let Some(reread) = reread {
        *value = reread;
    }
    let in_range = value.as_f64().filter(|&number| schema["minimum"].as_f64().is_none_or(|least| number >= least));
    match (wanted, &mut *value) {
        ("string", value @ Value::String(_)) => schema["enum"].as_array().is_none_or(|words| words.contains(value)),
        ("integer", Value::Number(number)) => in_range.filter(|float| float.fract() == 0.0).is_some_and(|float| {
            if number.is_f64() {
                *number = (float as i64).into();
            }
            true
        }),
        ("number", Value::Number(_)) => in_range.is_some(),
        ("boolean", Value::Bool(_)) => true,
        ("array", Value::Array(items)) => items.iter_mut().all(|item| coerce(item, &schema["items"])),
        ("object", Value::Object(fields)) => {
            fields.retain(|_, field| !field.is_null());
            let wanted = |name: &str| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            fields.iter_mut().all(|(name, field)| coerce(field, wanted(name)))
        }
        _ => false,
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn kind(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str().unwrap_or("any"), schema["minimum"].as_f64()) {
        (Some(words), ..) => words.iter().map(Value::to_string).collect::<Vec<_>>().join(" | "),
        (_, name, Some(least)) => format!("{name} >= {least}"),
        (_, "object", _) if schema["additionalProperties"].is_object() => {
            format!("{{NAME: {}}}", kind(&schema["additionalProperties"]))
        }
        (_, name, None) => name.to_owned(),
    }
}

/// Such as `{"command": string, "cwd"?: string}`.
fn shape(schema: &Value) -> String {
    let is_optional = |name: &str| required(schema).all(|required| required != name);
    let mut fields: Vec<_> = properties(schema).collect();
    fields.sort_by_key(|(name, _)| is_optional(name));
    let field = |(name, wanted): (&String, _)| {
        format!("\"{name}\"{}: {}", if is_optional(name) { "?" } else { "" }, kind(wanted))
    };
    format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize, JsonSchema)]
    struct Arguments {
        name: String,
        count: Option<u64>,
        loud: Option<bool>,
        env: Option<BTreeMap<String, String>>,
    }

    #[test]
    fn values_are_read_as_they_are_meant() {
        let clean = json!({"name": "7", "count": 3, "loud": true, "env": {"A": "1"}});
        for sent in [
            json!({"name": 7, "count": " 3", "loud": "True", "env": {"A": 1, "B": null}}),
            json!({"name": "7", "count": 3.0, "loud": true, "env": "{\"A\": \"1\"}"}),
        ] {
            assert_eq!(parse_arguments::<Arguments>(sent).unwrap(), serde_json::from_value(clean.clone()).unwrap());
        }
        assert_eq!(parse_arguments::<Arguments>(json!({"name": "", "count": null})).unwrap().count, None);
    }

    #[test]
    fn every_problem_is_named_with_the_right_shape() {
        let error = parse_arguments::<Arguments>(json!({"nmae": "x", "count": -1})).unwrap_err().to_string();
        for part in ["`count` must be integer >= 0", "did you mean `name`?", "`name` is missing", "{\"name\": string, "]
        {
            assert!(error.contains(part), "{error}");
        }
    }
}
