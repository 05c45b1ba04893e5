//! Holds JSON to the schema of the type that it will be read into, and names every place where it does not fit.

use serde_json::Value;

use super::advice;
use crate::text::excerpt;

/// Mends what is plain in meaning: `null` for an absent key, a quoted number, one string for a list.
pub(super) fn fit(value: &mut Value, schema: &Value, place: &str, faults: &mut Vec<String>) {
    let Some(wanted) = schema["type"].as_str() else { return };
    if let Some(mended) = mend(value, wanted, schema) {
        *value = mended;
    }
    let (least, most) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
    let in_range = value
        .as_f64()
        .is_some_and(|number| least.is_none_or(|least| number >= least) && most.is_none_or(|most| number <= most));
    let fits = match (wanted, &mut *value) {
        ("string", value @ Value::String(_)) => schema["enum"].as_array().is_none_or(|words| words.contains(value)),
        ("integer", Value::Number(number)) => in_range && !number.is_f64(),
        ("number", Value::Number(_)) => in_range,
        ("boolean", Value::Bool(_)) => true,
        ("array", Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                fit(item, &schema["items"], &format!("{place}[{index}]"), faults);
            }
            true
        }
        ("object", Value::Object(fields)) => {
            let known = schema["properties"].as_object().filter(|known| !known.is_empty());
            fields.retain(|_, field| known.is_none() || !field.is_null());
            for (name, field) in fields.iter_mut() {
                let place = below(place, name);
                match known.map(|known| known.get(name).ok_or(known)) {
                    None => fit(field, &schema["additionalProperties"], &place, faults),
                    Some(Ok(schema)) => fit(field, schema, &place, faults),
                    Some(Err(known)) => {
                        faults.push(format!("{place}: unknown key{}", advice(name, known.keys().map(String::as_str))));
                    }
                }
            }
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let missing = required.filter(|name| !fields.contains_key(*name));
            faults.extend(missing.map(|name| format!("{}: is missing", below(place, name))));
            true
        }
        _ => false,
    };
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

fn mend(value: &Value, wanted: &str, schema: &Value) -> Option<Value> {
    match (wanted, value) {
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("integer" | "number" | "boolean", Value::String(text)) => text.parse().ok(),
        ("integer", Value::Number(number)) if number.is_f64() => {
            number.as_f64().filter(|float| float.fract() == 0.0).map(|float| (float as i64).into())
        }
        ("array", Value::String(_)) if schema["items"]["type"] == "string" => Some(vec![value.clone()].into()),
        _ => None,
    }
}

pub(super) fn below(place: &str, name: &str) -> String {
    if place.is_empty() { excerpt(name) } else { format!("{place}.{}", excerpt(name)) }
}
