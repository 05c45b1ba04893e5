//! Finds the owner's rules that restrict a client's own shell, and restates them as leash's `exec` rules.

use std::path::PathBuf;

use serde_json::Value;

use super::edit::{file, json, read_settings};
use super::facts::Facts;
use crate::text::from_home;

pub(super) struct Rule {
    /// As the client has it, with its file.
    pub(super) shown: String,
    pub(super) asks: bool,
    /// Nothing if no `exec` entry says the same.
    pub(super) entry: Option<String>,
}

/// How a client writes such rules.
pub(super) enum Form {
    /// Lists of `TOOL(words)` that deny and that ask.
    Lists { tool: &'static str, deny: &'static str, ask: Option<&'static str> },
    /// A map from a pattern to `"deny"`, `"ask"`, or `false` for the latter.
    Map(&'static str),
    /// Gemini CLI's `[[rule]]` tables.
    Policy,
    /// Codex's calls of `prefix_rule`.
    Starlark,
}

/// Files with rules in one form. A name that ends in a slash stands for the files in that folder.
pub(super) type Source = (&'static [&'static str], Form);

/// A rule as it is written, its pattern, and whether it asks.
type Found = (String, String, bool);

pub(super) fn find(sources: &[Source], facts: &Facts) -> Vec<Rule> {
    let mut rules = Vec::new();
    for (names, form) in sources {
        for name in *names {
            let found = files(facts, name).into_iter().flat_map(|path| form.read(&path));
            let place = facts.host.locate(name).map(|path| from_home(&facts.host, &path)).unwrap_or_default();
            rules.extend(found.filter(|(_, pattern, _)| pattern != "*").map(|(written, pattern, asks)| Rule {
                shown: format!("{written}, in {place}"),
                asks,
                entry: entry(&pattern),
            }));
        }
    }
    rules
}

fn files(facts: &Facts, name: &str) -> Vec<PathBuf> {
    let Some(path) = facts.locate(name) else { return Vec::new() };
    if !name.ends_with('/') {
        return vec![path];
    }
    let mut files: Vec<_> = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

impl Form {
    fn read(&self, path: &std::path::Path) -> Vec<Found> {
        let settings = read_settings(path);
        let plain = |pattern: &str, asks| (pattern.to_owned(), pattern.to_owned(), asks);
        match self {
            Self::Lists { tool, deny, ask } => {
                let lists = [(*deny, false)].into_iter().chain(ask.map(|ask| (ask, true)));
                let rules = lists.flat_map(|(list, asks)| {
                    strings(settings.pointer(list).unwrap_or(&Value::Null)).into_iter().map(move |rule| (rule, asks))
                });
                let inner = |rule: &str| Some(rule.strip_prefix(tool)?.strip_suffix(')')?.to_owned());
                rules.filter_map(|(rule, asks)| Some((rule.to_owned(), inner(rule)?, asks))).collect()
            }
            Self::Map(place) => {
                let rules = settings.pointer(place).and_then(Value::as_object).into_iter().flatten();
                let rules = rules.filter(|(_, word)| **word == "deny" || **word == "ask" || **word == false);
                rules.map(|(pattern, word)| plain(pattern, *word != "deny")).collect()
            }
            Self::Policy => {
                let rules =
                    settings["rule"].as_array().into_iter().flatten().filter(|rule| rule["decision"] != "allow");
                let prefixes = rules.flat_map(|rule| {
                    let asks = rule["decision"] != "deny";
                    let regex = rule["commandRegex"].as_str().map(|regex| plain(&format!("/{regex}/"), asks));
                    strings(&rule["commandPrefix"]).into_iter().map(move |prefix| plain(prefix, asks)).chain(regex)
                });
                prefixes.collect()
            }
            Self::Starlark => {
                let text = file::read(path).ok().flatten().map(|(_, text)| text).unwrap_or_default();
                let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
                code.join("\n").replace('\'', "\"").split("prefix_rule(").skip(1).flat_map(prefix_rule).collect()
            }
        }
    }
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

/// The arguments of one call, as far as they are literals. A list inside the pattern is a choice of words.
fn prefix_rule(call: &str) -> Vec<Found> {
    const MOST: usize = 256;
    let argument = |name: &str, last: char| {
        let rest = call.split(name).skip(1).find_map(|rest| rest.trim_start().strip_prefix('='))?;
        rest.match_indices(last).take(MOST).find_map(|(end, _)| json::parse(&rest[..=end]))
    };
    let asks = match argument("decision", '"').as_ref().and_then(Value::as_str) {
        Some("forbidden") => false,
        Some("prompt") => true,
        _ => return Vec::new(),
    };
    let Some(Value::Array(words)) = argument("pattern", ']') else {
        return vec![("A prefix_rule whose pattern is computed".into(), String::new(), asks)];
    };
    let lines = words.iter().fold(vec![String::new()], |lines, choices| {
        let longer = |line| strings(choices).into_iter().map(move |word| format!("{line} {word}"));
        lines.iter().flat_map(longer).take(MOST).collect()
    });
    lines.iter().map(|line| (line.trim().to_owned(), line.trim().to_owned(), asks)).collect()
}

/// An `exec` entry is plain words, and covers any further arguments.
fn entry(pattern: &str) -> Option<String> {
    let words = pattern.strip_suffix('*').map_or(pattern, |start| start.trim_end_matches(':')).trim();
    let is_plain = |letter: char| letter.is_alphanumeric() || " -_./=+@:,".contains(letter);
    let is_regex = words.starts_with('/') && words.ends_with('/');
    (!words.is_empty() && words.chars().all(is_plain) && !is_regex && !words.starts_with('-')).then(|| words.to_owned())
}
