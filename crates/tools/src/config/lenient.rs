//! Reads config values in the forms that people write: one string for a list, a number in quotes, a bare unit.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use super::units::{parse_duration, parse_size};

/// Collects the text of one value or, if `list` is set, of each in a list.
struct Texts {
    list: bool,
}

impl<'de> Visitor<'de> for Texts {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.list { "a list, such as [\"a\", \"b\"]" } else { "a single value" })
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.to_owned()])
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        // `hide = true` would otherwise hide a file named "true".
        if self.list { Err(E::invalid_type(de::Unexpected::Bool(value), &self)) } else { Ok(vec![value.to_string()]) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        if !self.list {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        std::iter::from_fn(|| items.next_element::<Text>().transpose()).map(|item| Ok(item?.0)).collect()
    }
}

struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Texts { list: false }).map(|texts| Self(texts.concat()))
    }
}

fn parsed<T: FromStr<Err: Display>, E: de::Error>(text: &str) -> Result<T, E> {
    match text.trim() {
        "" => Err(E::custom("an entry is empty; remove it")),
        text => text.parse().map_err(|error| E::custom(format!("{text:?} does not fit here: {error}"))),
    }
}

pub(super) fn list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(from: D) -> Result<Vec<T>, D::Error> {
    from.deserialize_any(Texts { list: true })?.iter().map(|text| parsed(text)).collect()
}

/// Space around a path is taken for a slip, unless a slash follows it, or the path is absolute and exists as written.
pub(super) fn grants<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let path = |text: &String| match Path::new(text) {
        exact if text.trim() != text && exact.is_absolute() && exact.symlink_metadata().is_ok() => Ok(exact.to_owned()),
        _ => trimmed_path(text),
    };
    from.deserialize_any(Texts { list: true })?.iter().map(path).collect()
}

/// A restriction with space around it holds both with that space and without.
pub(super) fn guards<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let mut paths = Vec::new();
    for text in from.deserialize_any(Texts { list: true })? {
        paths.push(trimmed_path(&text)?);
        if text.trim() != text {
            paths.push(text.into());
        }
    }
    Ok(paths)
}

fn trimmed_path<E: de::Error>(text: &str) -> Result<PathBuf, E> {
    match text.strip_suffix('/').filter(|name| name.ends_with(char::is_whitespace)) {
        Some(name) => Ok(name.trim_start().into()),
        None => parsed(text),
    }
}

pub(super) fn some_list<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    list(from).map(Some)
}

/// Host rules stay text, and are checked here so that an error has its line.
pub(super) fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let rules: Vec<String> = list(from)?;
    rules.iter().try_for_each(|rule| rule.parse::<leash::net::HostRule>().map(drop)).map_err(de::Error::custom)?;
    Ok(rules)
}

pub(super) fn one<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(from: D) -> Result<Option<T>, D::Error> {
    parsed(&Text::deserialize(from)?.0).map(Some)
}

pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    parse_size(&Text::deserialize(from)?.0).map(Some).map_err(de::Error::custom)
}

pub(super) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&Text::deserialize(from)?.0).map(Some).map_err(de::Error::custom)
}

pub(super) fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    Ok(BTreeMap::<String, Text>::deserialize(from)?.into_iter().map(|(key, Text(value))| (key, value)).collect())
}

pub(super) fn lists<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    #[derive(serde::Deserialize)]
    struct List(#[serde(deserialize_with = "list")] Vec<String>);
    Ok(BTreeMap::<String, List>::deserialize(from)?.into_iter().map(|(key, List(value))| (key, value)).collect())
}

pub(super) fn list_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["array", "string"], "items": { "type": "string" } })
}

pub(super) fn unit_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "number"] })
}
