//! Reads a tool's arguments as models send them, and teaches the right call when that fails.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::schema::fit::coerce;
use crate::schema::size::{MAX_IN_ARGUMENTS, has_more_values};
use crate::text::{did_you_mean, excerpt};
use crate::{Error, flat_schema};

const MAX_PROBLEMS: usize = 10;

/// Refuses the JSON text of a call if it has over 100,000 values and keys. Ask before parsing it, which would take
/// memory out of proportion.
pub fn check_arguments_size(json: &[u8]) -> Result<(), Error> {
    if has_more_values(json, MAX_IN_ARGUMENTS) {
        let advice = "send large data as a string, or put it in a file";
        return Err(Error::invalid_input(format!(
            "the JSON has over {MAX_IN_ARGUMENTS} values and keys, which is the most; {advice}"
        )));
    }
    Ok(())
}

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
            Some(wanted) if coerce_all(value, wanted) => {}
            Some(wanted) => problems.push(format!("`{name}` must be {}", kind(wanted))),
            None if problems.len() >= MAX_PROBLEMS => {}
            None => {
                let advice = did_you_mean(name, properties(&schema).map(|(known, _)| known.as_str()));
                problems.push(format!("unknown argument `{}`{advice}", excerpt(name)));
            }
        }
    }
    problems.truncate(MAX_PROBLEMS);
    problems
        .extend(required(&schema).filter(|name| !given.contains_key(*name)).map(|name| format!("`{name}` is missing")));
    if !problems.is_empty() {
        return Err(invalid(&problems.join("; ")));
    }
    serde_json::from_value(given.into()).map_err(|error| invalid(&excerpt(&error.to_string())))
}

/// Coerces at every depth. Unknown and missing keys below the top are left for the type to judge.
fn coerce_all(value: &mut Value, schema: &Value) -> bool {
    let wanted = |name: &str| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
    coerce(value, schema)
        && match value {
            Value::Array(items) => items.iter_mut().all(|item| coerce_all(item, &schema["items"])),
            Value::Object(fields) if schema["type"] == "object" => {
                fields.retain(|_, field| !field.is_null());
                fields.iter_mut().all(|(name, field)| coerce_all(field, wanted(name)))
            }
            _ => true,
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
