//! Rewrites the variants of a context that models send into its plain form.

use serde_json::{Map, Value};

/// `notes` gets what the caller should know of it.
pub(super) fn context(context: &mut Map<String, Value>, faults: &mut Vec<String>, notes: &mut Vec<String>) {
    context.retain(|_, value| !value.is_null());
    let is_snapshot = context.get("request").is_some_and(Value::is_object);
    if is_snapshot && let Some(Value::Object(mut request)) = context.remove("request") {
        request.retain(|_, value| !value.is_null());
        unwrap_body(&mut request, "request", notes);
        for (name, value) in request {
            if context.insert(name.clone(), value).is_some() {
                faults.push(format!("context.{}: is given both here and under `request`", crate::text::excerpt(&name)));
            }
        }
    }
    rename(context, "context", "uri", "path", faults);
    rename(context, "context", "query", "query_params", faults);
    write_body(context);
    if let Some(Value::Object(response)) = context.get_mut("response") {
        response.retain(|_, value| !value.is_null());
        rename(response, "context.response", "status", "status_code", faults);
        if is_snapshot {
            unwrap_body(response, "response", notes);
        }
        write_body(response);
    }
}

fn rename(fields: &mut Map<String, Value>, place: &str, alias: &str, name: &str, faults: &mut Vec<String>) {
    if let Some(value) = fields.remove(alias)
        && fields.insert(name.into(), value.clone()).is_some_and(|other| other != value)
    {
        faults.push(format!("{place}.{alias}: is another name for `{name}`, so give only one of them"));
    }
}

fn write_body(fields: &mut Map<String, Value>) {
    if let Some(body @ (Value::Object(_) | Value::Array(_))) = fields.get_mut("body") {
        *body = body.to_string().into();
    }
}

/// In a snapshot, and only there, `{len, text}` describes a body instead of being one.
fn unwrap_body(fields: &mut Map<String, Value>, whose: &str, notes: &mut Vec<String>) {
    let Some(Value::Object(body)) = fields.get("body") else { return };
    let is_description = body.keys().all(|key| ["len", "text", "truncated"].contains(&key.as_str()));
    let Some(len) = body.get("len").and_then(Value::as_u64).filter(|_| is_description) else { return };
    let text = body.get("text").and_then(Value::as_str).unwrap_or_default().to_owned();
    if text.len() as u64 != len {
        notes.push(format!(
            "The snapshot shows {} bytes for a {whose} body of {len}; only those were used.",
            text.len()
        ));
    }
    fields.insert("body".into(), text.into());
}
