//! Changes TOML in place, keeping its comments and layout.

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::change::{Change, Wish, arguments};

/// The strings of a list, or the keys of a table.
pub(super) fn names(text: &str, within: &[&str], key: &str) -> Vec<String> {
    let document: DocumentMut = text.parse().unwrap_or_default();
    let found = within.iter().chain([&key]).try_fold(document.as_item(), |item, name| item.get(name));
    match found.and_then(Item::as_table_like) {
        Some(table) => table.iter().map(|(name, _)| name.to_owned()).collect(),
        None => found.and_then(Item::as_array).map(strings).unwrap_or_default(),
    }
}

pub(super) fn apply(text: &str, changes: &[Change]) -> Result<String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        let line =
            error.span().map_or(1, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1);
        anyhow::anyhow!("it is not valid TOML: {} on line {line}", error.message())
    })?;
    for change in changes {
        make(document.as_item_mut(), change).with_context(|| format!("it has no room for {}", change.place()))?;
    }
    Ok(document.to_string())
}

fn make(mut item: &mut Item, Change { within, key, wish }: &Change) -> Result<()> {
    for name in within {
        let mut table = Table::new();
        table.set_implicit(true);
        let new = if item.is_inline_table() { toml_edit::value(table.into_inline_table()) } else { table.into() };
        item = as_table(item)?.entry(name).or_insert(new);
    }
    let table = as_table(item)?;
    let there = table.get(key).and_then(Item::as_array).map(strings).unwrap_or_default();
    match wish {
        Wish::Text(text) if table.get(key).and_then(Item::as_str) == Some(text) => {}
        Wish::Text(text) => set(table, key, text.into()),
        Wish::Off => set(table, key, false.into()),
        Wish::Arguments(workspace) => match arguments(workspace, &there) {
            words if words == there => {}
            words => set(table, key, Array::from_iter(words).into()),
        },
        Wish::Including(items) => {
            let list = table.entry(key).or_insert(toml_edit::value(Array::new())).as_array_mut();
            let list = list.with_context(|| format!("`{key}` is not a list"))?;
            items.iter().filter(|item| !there.contains(item)).for_each(|item| list.push(item));
        }
    }
    Ok(())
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

fn strings(list: &Array) -> Vec<String> {
    list.iter().filter_map(Value::as_str).map(String::from).collect()
}
