//! Changes TOML in place, keeping its comments and layout.

use anyhow::{Context, Result};
use serde_json::Value as Json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::change::{Change, Edit, arguments};

pub(crate) fn parse(text: &str) -> Option<Json> {
    ::toml::from_str(text.trim_start_matches('\u{feff}')).ok()
}

/// A value as TOML spells it.
pub(crate) fn spelled(value: impl Into<Json>) -> String {
    input(&value.into()).to_string()
}

pub(crate) fn apply(text: &str, changes: &[Change]) -> Result<String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        let line = crate::text::line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        anyhow::anyhow!("it is not valid TOML: {} on line {line}", error.message())
    })?;
    for change in changes {
        if let Some(comments) = comments_above(document.as_item(), change) {
            document.set_trailing(format!("{}{comments}", document.trailing().as_str().unwrap_or_default()));
        }
        make(document.as_item_mut(), change)
            .with_context(|| format!("it has no room for {}", change.path().join(".")))?;
    }
    Ok(document.to_string())
}

/// The comments that would go with a key or a table that this change removes. They may be about something else.
fn comments_above(top: &Item, Change { within, key, edit }: &Change) -> Option<String> {
    let table = within.iter().try_fold(top, |item, name| item.get(name))?.as_table_like()?;
    let (key, item) = table.get_key_value(key).filter(|_| matches!(edit, Edit::Absent))?;
    let above = item.as_table().map_or(key.leaf_decor(), Table::decor).prefix()?.as_str()?;
    above.contains('#').then(|| format!("{}\n", above.trim_end()))
}

fn make(mut item: &mut Item, Change { within, key, edit }: &Change) -> Result<()> {
    for name in within {
        let mut table = Table::new();
        table.set_implicit(true);
        let new = if item.is_inline_table() { toml_edit::value(table.into_inline_table()) } else { table.into() };
        item = as_table(item)?.entry(name).or_insert(new);
    }
    let table = as_table(item)?;
    let there = table.get(key).and_then(Item::as_value).and_then(output).unwrap_or_default();
    let mut put = |wanted: &Json| {
        if there != *wanted {
            set(table, key, input(wanted));
        }
    };
    match edit {
        Edit::Default(_) if !there.is_null() => {}
        Edit::Value(value) | Edit::Rule(value) | Edit::Default(value) => put(value),
        Edit::Arguments(words) => put(&arguments(words, &there).into()),
        Edit::Including(items) => {
            let (list, there) = (list(table, key)?, there.as_array());
            let new = items.iter().filter(|item| !there.is_some_and(|there| there.contains(item)));
            new.for_each(|item| list.push(input(item)));
        }
        Edit::Absent => _ = table.remove(key),
        Edit::Excluding(items) => list(table, key)?.retain(|item| output(item).is_none_or(|it| !items.contains(&it))),
    }
    Ok(())
}

fn list<'a>(table: &'a mut dyn TableLike, key: &str) -> Result<&'a mut Array> {
    let list = table.entry(key).or_insert(toml_edit::value(Array::new())).as_array_mut();
    list.with_context(|| format!("`{key}` is not a list"))
}

fn input(value: &Json) -> Value {
    match value {
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::from),
        Json::Array(items) => items.iter().map(input).collect(),
        Json::Object(map) => map.iter().map(|(key, value)| (key, input(value))).collect(),
        // `toml_edit` would break the line there. JSON's escapes are TOML's too.
        Json::String(text) if text.contains('\n') => value.to_string().parse().unwrap_or_else(|_| text.into()),
        Json::String(_) | Json::Null => value.as_str().unwrap_or_default().into(),
    }
}

fn output(value: &Value) -> Option<Json> {
    Some(parse(&format!("value = {}", value.clone().decorated("", "")))?["value"].take())
}

fn as_table(item: &mut Item) -> Result<&mut dyn TableLike> {
    item.as_table_like_mut().context("a table is needed where there is another kind of value")
}

/// Keeps the comments around the old value.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => _ = table.insert(key, Item::Value(value)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_break_in_a_name_is_spelled_out() {
        assert_eq!(super::spelled("a\nb"), r#""a\nb""#);
    }
}
