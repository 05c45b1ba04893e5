//! Holds JSON to the schema of the type that it will be read into, and names every place where it does not fit.

use serde_json::Value;

use super::size::{MAX_IN_ARGUMENTS, has_more_values};
use crate::text::{did_you_mean, excerpt};

/// Turns one value into the type that `schema` wants where the meaning is plain, such as a number in quotes, and says
/// whether it now has that type. It does not look into lists and objects.
pub(crate) fn coerce(value: &mut Value, schema: &Value) -> bool {
    let Some(wanted) = schema["type"].as_str() else { return true };
    match &*value {
        Value::String(text) if wanted != "string" => {
            if has_more_values(text.as_bytes(), MAX_IN_ARGUMENTS) {
                return false;
            }
            let text = if wanted == "boolean" { text.to_ascii_lowercase() } else { text.clone() };
            let Ok(parsed) = text.trim().parse() else { return false };
            *value = parsed;
        }
        Value::Number(_) | Value::Bool(_) if wanted == "string" => *value = value.to_string().into(),
        _ => {}
    }
    if let Some(float) = value.as_f64()
        && wanted == "integer"
        && value.is_f64()
        && float.fract() == 0.0
    {
        *value = (float as i64).into();
    }
    let is_enough = schema["minimum"].as_f64().is_none_or(|least| value.as_f64() >= Some(least));
    match (wanted, &*value) {
        ("string", Value::String(_)) => schema["enum"].as_array().is_none_or(|words| words.contains(value)),
        ("integer", Value::Number(number)) => is_enough && !number.is_f64(),
        ("number", Value::Number(_)) => is_enough,
        ("boolean", Value::Bool(_)) | ("array", Value::Array(_)) | ("object", Value::Object(_)) => true,
        _ => false,
    }
}

/// [Coerces](coerce) at every depth. It also takes `null` for an absent key, and one string for a list of them.
pub(crate) fn fit(value: &mut Value, schema: &Value, place: &str, faults: &mut Vec<String>) {
    let Some(wanted) = schema["type"].as_str() else { return };
    if value.is_string() && schema["items"]["type"] == "string" {
        *value = vec![value.take()].into();
    }
    let (least, most) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
    let fits = coerce(value, schema) && most.is_none_or(|most| value.as_f64() <= Some(most));
    match value {
        Value::Array(items) if fits => {
            for (index, item) in items.iter_mut().enumerate() {
                fit(item, &schema["items"], &format!("{place}[{index}]"), faults);
            }
        }
        Value::Object(fields) if fits => {
            let known = schema["properties"].as_object().filter(|known| !known.is_empty());
            fields.retain(|_, field| known.is_none() || !field.is_null());
            for (name, field) in fields.iter_mut() {
                let place = below(place, name);
                match known.map(|known| known.get(name).ok_or(known)) {
                    None => fit(field, &schema["additionalProperties"], &place, faults),
                    Some(Ok(schema)) => fit(field, schema, &place, faults),
                    Some(Err(known)) => {
                        faults.push(format!(
                            "{place}: unknown key{}",
                            did_you_mean(name, known.keys().map(String::as_str))
                        ));
                    }
                }
            }
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let missing = required.filter(|name| !fields.contains_key(*name));
            faults.extend(missing.map(|name| format!("{}: is missing", below(place, name))));
        }
        _ => {}
    }
    if !fits {
        let range = match (least, most) {
            (Some(least), Some(most)) => format!(" from {least} to {most}"),
            (Some(least), None) => format!(" of at least {least}"),
            _ => String::new(),
        };
        let kind = match wanted {
            _ if schema["enum"].is_array() => format!("one of {}", schema["enum"]),
            "array" => "a list".into(),
            "integer" | "object" => format!("an {wanted}"),
            _ => format!("a {wanted}"),
        };
        faults.push(format!("{place}: must be {kind}{range}"));
    }
}

pub(crate) fn below(place: &str, name: &str) -> String {
    if place.is_empty() { excerpt(name) } else { format!("{place}.{}", excerpt(name)) }
}
