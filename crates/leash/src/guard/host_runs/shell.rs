//! The words of a shell script, each with how sure it is that a file of that name is run.
//!
//! Every word is given, so a construct that is misread here cannot hide a script. The place only adds the files that
//! cannot be told from data: those that are absent, or have no extension, `#!` line or mode to show for it.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

/// Stands in a word for a command's output. It reads as a variable that nothing sets.
const OUTPUT: &str = "${}";
const MAX_DEPTH: u8 = 16;
const MAX_WORD: usize = 2048;
/// How many values of one variable are tried.
const MAX_VALUES: usize = 8;

pub(super) const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &["source", "python", "node", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua",
    "pwsh", "fish"];
/// Keywords and wrappers, after which the program is still to come.
#[rustfmt::skip]
const PREFIXES: &[&str] = &["if", "then", "elif", "else", "do", "while", "until", "!", "{", "exec", "eval", "env", "command",
    "time", "timeout", "nice", "nohup", "sudo", "xargs", "uv", "poetry", "pipenv", "npx", "bunx", "pnpm", "yarn", "bundle",
    "run"];
const BUILDERS: &[&str] = &["make", "cmake", "ninja", "cargo", "go", "cc", "gcc", "g++", "clang", "zig"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// Anywhere else.
    Argument,
    /// Where a command has its program.
    Program,
    /// Where an interpreter takes its script.
    Script,
    /// After `cd` or the like.
    Folder,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Word {
    /// Without its quotes. A variable at its start is one whose value the script does not give.
    pub(super) text: String,
    pub(super) place: Place,
    /// A compiler or `make` runs first.
    pub(super) follows_build: bool,
}

/// In their order, with no repeats.
pub(super) fn words(text: &str) -> Vec<Word> {
    let mut reader = Reader::default();
    reader.split(&mut text.chars().peekable(), None, 0);
    let mut seen = BTreeSet::new();
    reader.words.retain(|word| word.text.len() < MAX_WORD && seen.insert(word.clone()));
    reader.words
}

/// The names that may lie within a word, as in `--require=a.js` or a quoted command.
pub(super) fn parts(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "\"'`=:,;&|<>()[]".contains(c));
    parts.map(|part| part.trim_start_matches('-').trim_end_matches('}')).filter(|part| !part.is_empty())
}

/// The name of the variable that a word starts with, and the rest of the word.
pub(super) fn leading_variable(word: &str) -> Option<(&str, &str)> {
    let name_in = |text: &str| text.find(|c| !is_name(c)).unwrap_or(text.len());
    let word = word.strip_prefix('$')?;
    match word.strip_prefix('{') {
        Some(inner) => Some((&inner[..name_in(inner)], inner.split_once('}')?.1.trim_start_matches('}'))),
        None => Some(word.split_at(name_in(word))),
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[derive(Default)]
struct Reader {
    words: Vec<Word>,
    variables: BTreeMap<String, Vec<String>>,
    has_built: bool,
}

impl Reader {
    /// Reads commands up to `end`.
    fn split(&mut self, input: &mut Peekable<Chars>, end: Option<char>, depth: u8) {
        let (mut command, mut word, mut quote) = (Vec::new(), String::new(), None);
        while let Some(c) = input.next().filter(|&c| quote.is_some() || Some(c) != end) {
            match (quote, c) {
                (Some(open), _) if c == open => quote = None,
                (Some('\''), _) => word.push(c),
                (_, '\\') => word.extend(input.next().filter(|&c| c != '\n')),
                (_, '`' | '$') if depth < MAX_DEPTH && (c == '`' || input.next_if_eq(&'(').is_some()) => {
                    self.split(input, Some(if c == '`' { c } else { ')' }), depth + 1);
                    word += OUTPUT;
                }
                (None, '"' | '\'') => quote = Some(c),
                (None, '#') if word.is_empty() => while input.next_if(|&c| c != '\n').is_some() {},
                (None, ' ' | '\t' | '<') => command.push(take(&mut word)),
                // Marks the file that is written.
                (None, '>') => {
                    command.push(std::mem::replace(&mut word, c.into()));
                    while input.next_if(|&c| " >&|".contains(c)).is_some() {}
                }
                (None, ';' | '&' | '|' | '\n' | '(' | ')') => {
                    command.push(take(&mut word));
                    self.command(&take(&mut command), depth);
                }
                _ => word.push(c),
            }
        }
        command.push(word);
        self.command(&command, depth);
    }

    fn command(&mut self, words: &[String], depth: u8) {
        let words: Vec<_> = words.iter().filter(|word| !word.is_empty() && !word.starts_with('>')).collect();
        let (mut next, mut before, mut is_shell) = (Place::Program, "", false);
        for word in &words {
            let is_option = word.starts_with('-');
            let assigned = word.split_once('=').filter(|(name, _)| name.chars().all(is_name));
            let place = match before {
                _ if is_option || assigned.is_some() => Place::Argument,
                "cd" | "pushd" | "-C" | "--directory" | "--cwd" => Place::Folder,
                _ => next,
            };
            if place == Place::Script
                && is_shell
                && before.starts_with('-')
                && before.ends_with('c')
                && depth < MAX_DEPTH
            {
                self.split(&mut word.chars().peekable(), None, depth + 1);
            } else if place == Place::Script && before == "-m" {
                let module = word.replace('.', "/");
                [".py", "/__main__.py"].iter().for_each(|file| self.add(&format!("{module}{file}"), place));
            } else if words[0] == "run-parts" && !is_option {
                self.add(&format!("{word}/*"), Place::Program);
            } else if let Some((name, value)) = assigned {
                self.assign(name, value);
            } else if let [first, name, _, ..] = words[..]
                && first == "for"
                && ![first, name, words[2]].contains(word)
            {
                self.assign(name, word);
            } else {
                self.add(word, place);
            }
            parts(word).filter(|part| part != word).for_each(|part| self.add(part, Place::Argument));

            let name =
                word.rsplit('/').next().unwrap_or(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            // As in `nice -n 5` and `bash -o pipefail`. No table could say which options take a value.
            let may_be_value = before.starts_with('-') && !["-m", "-c"].contains(&before) && !word.contains(['/', '.']);
            let is_passed_over = is_option || assigned.is_some() || may_be_value || word.starts_with(char::is_numeric);
            if SHELLS.contains(&name) || INTERPRETERS.contains(&name) || (*word == "." && place == Place::Program) {
                (next, is_shell) = (Place::Script, SHELLS.contains(&name));
            } else if !(is_passed_over || PREFIXES.contains(&name) || place == Place::Folder && before.starts_with('-'))
            {
                self.has_built |= place == Place::Program && BUILDERS.contains(&name);
                next = Place::Argument;
            }
            before = word;
        }
    }

    /// A word under each value that its leading variable has been given, since any branch may have been taken.
    fn readings(&self, word: &str) -> Vec<String> {
        match leading_variable(word).and_then(|(name, rest)| Some((self.variables.get(name)?, rest))) {
            Some((values, rest)) => values.iter().map(|value| format!("{value}{rest}")).collect(),
            None => vec![word.to_owned()],
        }
    }

    fn assign(&mut self, name: &str, value: &str) {
        self.add(value, Place::Argument);
        let readings = self.readings(value).into_iter().filter(|value| value.len() < MAX_WORD);
        let values = self.variables.entry(name.into()).or_default();
        values.splice(..0, readings);
        values.truncate(MAX_VALUES);
    }

    fn add(&mut self, word: &str, place: Place) {
        let follows_build = self.has_built;
        self.words.extend(self.readings(word).into_iter().map(|text| Word { text, place, follows_build }));
    }
}
