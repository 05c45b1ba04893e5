//! The `[exec]` allow, deny and ask lists.
//!
//! They judge a program by its name, its place and its arguments. A program that may read another can always copy or interpret it, so
//! no kernel rule would make them stronger than `interceptor`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::GrantSpec;
use super::arguments::Wanted;
use crate::error::{During, Error};
use crate::fs;
use crate::text::printable;

#[derive(Clone, Debug)]
struct Entry {
    /// A bare name, or nothing where a path was given.
    name: Option<String>,
    /// The real files that the entry stands for: the path given, or the name in each folder of `PATH`.
    files: Vec<PathBuf>,
    /// The folders of `PATH` that have the name.
    folders: Vec<PathBuf>,
}

impl Entry {
    fn new(spec: &GrantSpec, typed: &str) -> Result<Self, Error> {
        let is_pattern = typed.contains(['*', '?']) || (!typed.contains('/') && typed.contains([' ', '\t', ',']));
        if is_pattern {
            return Err(Error::Argument(format!(
                "{typed:?} cannot be on an [exec] list: an entry is one program's name or path, with no wildcards, and only `deny` and `ask` take arguments"
            )));
        }
        if typed.contains('/') || typed.is_empty() {
            let (folder, rest) = spec.anchor(Path::new(typed))?;
            return Ok(Self { name: None, files: vec![fs::resolve(&folder.join(rest))], folders: vec![] });
        }
        let (mut files, mut folders) = (vec![], vec![]);
        for folder in spec.host.search_path() {
            if let Some(real) = fs::found(fs::existing(&folder.join(typed))).during(super::LOOK)? {
                files.push(real);
                folders.push(folder);
            }
        }
        Ok(Self { name: Some(typed.to_owned()), files, folders })
    }

    fn is_named(&self, path: &Path) -> bool {
        self.name.as_deref().is_some_and(|name| path.file_name() == Some(OsStr::new(name)))
    }

    fn holds(&self, real: &Path) -> bool {
        self.files.iter().any(|file| real.starts_with(file))
    }

    /// Whether a restriction with this entry is about the file `real`, asked for as `called`.
    fn covers(&self, called: &Path, real: &Path) -> bool {
        // One file may serve many names (busybox, rustup), so a denied name does not take its siblings with it.
        let is_sibling =
            called.file_name() != real.file_name() && self.folders.iter().any(|folder| called.parent() == Some(folder));
        self.is_named(called) || self.is_named(real) || (self.holds(real) && !is_sibling)
    }
}

/// An entry of `deny` or `ask`.
#[derive(Clone, Debug)]
struct Rule {
    typed: String,
    program: Entry,
    wanted: Wanted,
}

/// A run that a rule is about.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RuleMatch {
    pub(crate) rule: String,
    /// The program's name and its arguments.
    pub(crate) words: Vec<Vec<u8>>,
}

impl RuleMatch {
    /// The reason that a run waits, for a rule of `ask`.
    pub(crate) fn asks(&self) -> String {
        format!("The [exec] rule `{}` asks the owner first.", printable(&self.rule))
    }
}

impl Rule {
    /// An entry with a slash and a space can be a path, or a program with arguments. If no such file exists, it is both.
    fn readings(spec: &GrantSpec, typed: &str) -> Result<Vec<Self>, Error> {
        let whole = || {
            Ok::<_, Error>(Self { typed: typed.into(), program: Entry::new(spec, typed)?, wanted: Wanted::default() })
        };
        let words: Vec<&str> = typed.split_whitespace().collect();
        let [program, arguments @ ..] = &words[..] else { return Ok(vec![whole()?]) };
        if typed.contains(['*', '?']) && !arguments.is_empty() {
            return Err(Error::Argument(format!(
                "{typed:?} cannot be on an [exec] list: leave the wildcards out, since any other arguments may come too"
            )));
        }
        let mut readings = Vec::from_iter((typed.contains('/') || arguments.is_empty()).then(whole).transpose()?);
        let is_file = |rule: &Self| rule.program.files.iter().any(|file| file.exists());
        if !arguments.is_empty() && !readings.iter().any(is_file) {
            let name = program.rsplit('/').next().unwrap_or(program);
            // Git runs another copy of itself for an alias, so its place says nothing.
            let program = Entry::new(spec, if name == "git" { name } else { program })?;
            readings.push(Self { typed: typed.into(), program, wanted: Wanted::new(name, arguments) });
        }
        Ok(readings)
    }

    /// The program's name and its arguments as this rule would see them, if it is about this file at all.
    fn words(&self, called: &Path, real: &Path, arguments: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
        let (is_covered, name) = (self.program.covers(called, real), self.program.name.as_deref());
        let (first, rest) = arguments.split_first().map_or((&[][..], arguments), |(first, rest)| (first, rest));
        let with = |start: &[&[u8]], rest: &[Vec<u8>]| {
            start.iter().map(|word| word.to_vec()).chain(rest.iter().cloned()).collect()
        };
        // Run under the name `git-push`, git pushes.
        if name == Some("git")
            && (is_covered || file_name(real).starts_with(b"git-"))
            && let Some(subcommand) = file_name(fs::from_bytes(first)).strip_prefix(b"git-")
        {
            return Some(with(&[b"git", subcommand], rest));
        } else if is_covered {
            let shown = if called.as_os_str().is_empty() { real } else { called };
            return Some(with(&[name.map_or(fs::bytes(shown), str::as_bytes)], rest));
        }
        // `python -m pip` is how many people run pip.
        let name = name.filter(|_| is_python(real))?;
        let (module, after) = python_module(rest)?;
        let package = module.strip_suffix(b".__main__").unwrap_or(module);
        [name, &name.replace('-', "_")].map(str::as_bytes).contains(&package).then(|| with(&[name.as_bytes()], after))
    }
}

fn is_python(real: &Path) -> bool {
    [&b"python"[..], b"pypy"].iter().any(|start| file_name(real).starts_with(start))
}

/// The module that Python runs when it is given these arguments, and the module's own. This follows `_PyOS_GetOpt`.
fn python_module(mut arguments: &[Vec<u8>]) -> Option<(&[u8], &[Vec<u8>])> {
    loop {
        // A script, `-` and `--` each end the options.
        let letters = arguments.split_off_first()?.strip_prefix(b"-").filter(|rest| !matches!(rest, [] | [b'-']))?;
        // These take the rest of the word as their value, or else the next word. `Q` is Python 2's.
        let Some(at) = letters.iter().position(|letter| b"cmWXQ-".contains(letter)) else { continue };
        let value = match &letters[at..] {
            [_] | b"-check-hash-based-pycs" => arguments.split_off_first()?,
            option => &option[1..],
        };
        match letters[at] {
            b'm' => return Some((value, arguments)),
            b'c' => return None,
            _ => {}
        }
    }
}

fn file_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

fn first_match(rules: &[Rule], called: &Path, real: &Path, arguments: &[Vec<u8>]) -> Option<RuleMatch> {
    rules.iter().find_map(|rule| {
        let words = rule.words(called, real, arguments).filter(|words| rule.wanted.is_in(&words[1..]))?;
        Some(RuleMatch { rule: rule.typed.clone(), words })
    })
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ExecRules {
    allow: Vec<Vec<Entry>>,
    deny: Vec<Rule>,
    ask: Vec<Rule>,
}

impl ExecRules {
    pub(super) fn narrowed(
        &self,
        spec: &GrantSpec,
        allow: Option<&[String]>,
        deny: &[String],
        ask: &[String],
    ) -> Result<Self, Error> {
        let entries = |list: &[String]| list.iter().map(|typed| Entry::new(spec, typed)).collect::<Result<Vec<_>, _>>();
        let readings = |list: &[String]| {
            list.iter().map(|typed| Rule::readings(spec, typed)).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
        };
        let mut rules = self.clone();
        rules.allow.extend(allow.map(entries).transpose()?);
        rules.deny.extend(readings(deny)?);
        rules.ask.extend(readings(ask)?);
        Ok(rules)
    }

    pub(crate) fn is_restricted(&self) -> bool {
        !(self.allow.is_empty() && self.deny.is_empty() && self.ask.is_empty())
    }

    /// Whether the deny list refuses the file `real`, asked for as `called`, whatever its arguments.
    pub(crate) fn denies(&self, called: &Path, real: &Path) -> bool {
        self.deny.iter().any(|rule| rule.wanted.is_empty() && rule.program.covers(called, real))
    }

    /// Whether some rule could turn on this program's arguments. No other's are read.
    pub(crate) fn needs_arguments(&self, called: &Path, real: &Path) -> bool {
        let runs_others = file_name(real).starts_with(b"git-") || is_python(real);
        self.deny.iter().chain(&self.ask).any(|rule| runs_others || rule.program.covers(called, real))
    }

    /// The rule that denies this run. `arguments` start with the program's own name, as `execve` takes them.
    pub(crate) fn denies_run(&self, called: &Path, real: &Path, arguments: &[Vec<u8>]) -> Option<RuleMatch> {
        first_match(&self.deny, called, real, arguments)
    }

    pub(crate) fn asks(&self, called: &Path, real: &Path, arguments: &[Vec<u8>]) -> Option<RuleMatch> {
        first_match(&self.ask, called, real, arguments)
    }

    /// The entries of `deny` and of `ask`.
    pub(crate) fn as_typed(&self) -> [Vec<String>; 2] {
        [&self.deny, &self.ask].map(|list| {
            let typed = list.iter().map(|rule| format!("`{}`", printable(&rule.typed)));
            typed.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        })
    }

    /// Whether every allow list has it. A name counts only for a file that the sandbox could not have written.
    pub(crate) fn allows(&self, real: &Path, writable: bool) -> bool {
        self.allow.iter().all(|list| list.iter().any(|entry| entry.holds(real) || (!writable && entry.is_named(real))))
    }
}
