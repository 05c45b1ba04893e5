//! Which strings of a client's JSON or TOML are secrets, and what stands in their place.

use std::path::Path;

use leash::is_secret_name;
use serde_json::Value;
use url::Url;

use crate::agents::profile::{PLACEHOLDER, placeholder};

/// The names under which clients give a server's URL.
const URLS: [&str; 5] = ["url", "httpUrl", "serverUrl", "server_url", "mcpServerUrl"];
/// Shorter values are words such as `deny` and `true`.
const SHORTEST: usize = 6;

/// Where a secret is.
pub(super) struct Leaf<'a> {
    pub(super) path: &'a [String],
    /// That of the nearest object around it which names one.
    pub(super) url: Option<&'a str>,
}

impl Leaf<'_> {
    /// As RFC 6901 spells it.
    pub(super) fn pointer(&self) -> String {
        self.path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
    }

    /// The same in every run, and whatever the value is.
    pub(super) fn id(&self, file: &Path) -> String {
        let place = [file.as_os_str().as_encoded_bytes(), self.pointer().as_bytes()].concat();
        blake3::hash(&place).to_hex()[..16].into()
    }

    pub(super) fn placeholder(&self, file: &Path) -> String {
        placeholder(&self.id(file))
    }
}

/// Calls `found` for each secret.
pub(super) fn visit(value: &mut Value, is_login: bool, found: &mut dyn FnMut(&Leaf, &mut String)) {
    descend(value, &mut Vec::new(), None, &mut |leaf, text| {
        if is_secret(leaf.path, text, is_login) {
            found(leaf, text);
        }
    });
}

fn descend(value: &mut Value, path: &mut Vec<String>, url: Option<&str>, each: &mut dyn FnMut(&Leaf, &mut String)) {
    let own = URLS.iter().find_map(|name| value.get(name)?.as_str()).map(String::from);
    if let Value::String(text) = value {
        return each(&Leaf { path, url }, text);
    }
    for (key, inner) in children(value) {
        path.push(key);
        descend(inner, path, own.as_deref().or(url), each);
        path.pop();
    }
}

pub(super) fn children(value: &mut Value) -> Vec<(String, &mut Value)> {
    match value {
        Value::Object(fields) => fields.iter_mut().map(|(key, inner)| (key.clone(), inner)).collect(),
        Value::Array(items) => items.iter_mut().enumerate().map(|(at, inner)| (at.to_string(), inner)).collect(),
        _ => vec![],
    }
}

fn is_secret(path: &[String], text: &str, is_login: bool) -> bool {
    let Some(name) = path.last().filter(|_| !text.is_empty() && !text.contains(PLACEHOLDER)) else { return false };
    // The last word says what the value is: `auth_method` and `token_env_var` hold no secret.
    let last = name.rsplit(['_', '-']).next().unwrap_or_default().to_ascii_lowercase();
    let is_named = is_secret_name(&last) && is_secret_name(name);
    if is_login {
        return is_named || ["access", "refresh"].contains(&name.as_str());
    }
    // Patterns of permission rules are keys too, and some settings name a variable or a key on the keyboard.
    let is_identifier = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let names_variable = name == "env_key" || path.iter().any(|key| key == "env_http_headers");
    let is_other = ["key", "auth"].contains(&name.as_str()) || last == "session" || last.ends_with("sessionid");
    is_named && is_identifier && !names_variable && !is_other && is_literal(text)
}

fn is_literal(text: &str) -> bool {
    let is_reference = text.starts_with('$') || ["${", " $", "{env:", "{file:"].iter().any(|mark| text.contains(mark));
    text.len() >= SHORTEST && !is_reference && !(text.starts_with('/') && Path::new(text).exists())
}

pub(super) fn is_secret_variable(name: &str, text: &str) -> bool {
    is_secret_name(name) && is_literal(text) || Url::parse(text).is_ok_and(|url| url.password().is_some())
}

/// Clients read a JWT's claims, such as its end, so only its signature is replaced.
pub(super) fn in_place_of(token: &str, placeholder: &str) -> String {
    match token.split('.').collect::<Vec<_>>()[..] {
        [header, claims, signature]
            if header.starts_with("eyJ") && claims.starts_with("eyJ") && !signature.is_empty() =>
        {
            format!("{header}.{claims}.{placeholder}")
        }
        _ => placeholder.into(),
    }
}

/// What this file holds, without its secrets.
pub(in crate::agents) fn with_placeholders(file: &Path, mut content: Value, is_login: bool) -> Value {
    visit(&mut content, is_login, &mut |leaf, text| *text = in_place_of(text, &leaf.placeholder(file)));
    content
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_values_that_are_secrets_are_replaced() {
        let kept = json!({ "permission": { "*.key": "decoy-rule", "token": "deny" }, "env_key": "SOME_API_KEY",
            "auth_method": "decoy-way", "a": { "apiKey": "{env:SOME_KEY}" }, "b": { "Authorization": "Bearer ${A}" } });
        assert_eq!(with_placeholders("/f".as_ref(), kept.clone(), false), kept);
        let secret = json!([{ "apiKey": "decoy-1", "headers": { "Authorization": "Bearer decoy-2" } }]);
        assert!(!with_placeholders("/f".as_ref(), secret, false).to_string().contains("decoy"));
        let login = with_placeholders("/f".as_ref(), json!({ "access": "eyJa.eyJb.decoy", "key": "k" }), true);
        assert!(login["access"].as_str().unwrap().starts_with("eyJa.eyJb.leash-") && login["key"] != "k");
    }
}
