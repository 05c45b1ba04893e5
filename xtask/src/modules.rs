//! Holds each crate's modules to one order, so that they form no cycle.
//!
//! It reads tokens, so it also sees paths inside macros. Modules named `tests` are exempt.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module's path, empty for the crate's root, and its children, lowest first. Parents come before their children.
type Order = (&'static str, &'static str);

/// A module may use those before it. It may not use what its parent's own file defines, since the parent uses it.
const CRATES: &[(&str, &[Order])] = &[
    (
        "crates/leash/src",
        &[
            (
                "",
                "sync text fold secret_name error fs host git records net grant environment changes linux sandbox fuzz",
            ),
            (
                "linux",
                "sys procfs freeze asking mark options kernel cgroup view mounts landlock sockets calls seccomp strength intercept",
            ),
            (
                "linux::intercept",
                "caller mimic interruptions decode turn objects operation resolve tmp drafts secrets judge arming act crew pace serve",
            ),
        ],
    ),
    (
        "crates/tools/src",
        &[
            (
                "",
                "text error offload schema feed results changes tool runner config policy session builtin agents doctor prune suggest",
            ),
            ("policy", "secrets http nodes graph trace engine route stored"),
        ],
    ),
    ("crates/cli/src", &[("", "output terminal exit options history calls mcp commands")]),
];

/// From the crate's root.
type ItemPath = Vec<String>;

#[derive(Default)]
struct Uses {
    /// A module, and a path that it names.
    named: Vec<(ItemPath, ItemPath)>,
    /// What each imported name stands for.
    imports: BTreeMap<ItemPath, ItemPath>,
}

pub(crate) fn faults(root: &Path) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for (source, orders) in CRATES {
        let mut uses = Uses::default();
        uses.read(&root.join(source), &[])?;
        faults.extend(uses.faults(orders).into_iter().map(|fault| format!("{source}: {fault}")));
    }
    Ok(faults)
}

impl Uses {
    fn read(&mut self, folder: &Path, parent: &[String]) -> Result<()> {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let module = if ["lib", "main", "mod"].contains(&&*name) { parent.to_vec() } else { child(parent, &name) };
            if path.is_dir() {
                self.read(&path, &module)?;
            } else if path.extension() == Some("rs".as_ref()) {
                let tokens = fs::read_to_string(&path)?.parse();
                self.scan(tokens.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?, &module);
            }
        }
        Ok(())
    }

    fn scan(&mut self, tokens: TokenStream, module: &[String]) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (TokenTree::Ident(word), [TokenTree::Ident(name), TokenTree::Group(body), after @ ..])
                    if word == "mod" =>
                {
                    self.scan(body.stream(), &child(module, name));
                    after
                }
                // The path in `pub(in ...)` uses nothing.
                (TokenTree::Ident(word), [TokenTree::Group(_), after @ ..]) if word == "pub" => after,
                (TokenTree::Ident(word), _) if word == "use" => self.path(after, module, module.to_vec(), true),
                (TokenTree::Ident(word), _) if word == "crate" || word == "super" => {
                    self.path(rest, module, module.to_vec(), false)
                }
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream(), module);
                    after
                }
                _ => after,
            };
        }
    }

    /// Notes the path, or the tree of paths, at the start of `tokens`, and gives what follows it.
    fn path<'a>(
        &mut self,
        mut tokens: &'a [TokenTree],
        module: &[String],
        mut path: ItemPath,
        is_use: bool,
    ) -> &'a [TokenTree] {
        while let [TokenTree::Ident(word), after @ ..] = tokens {
            match word.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.into()),
            }
            tokens = after;
            match tokens {
                [a, b, after @ ..] if is_mark(a, ':') && is_mark(b, ':') => tokens = after,
                _ => break,
            }
        }
        let name = match tokens {
            [TokenTree::Group(list), after @ ..] if is_use && list.delimiter() == Delimiter::Brace => {
                let list: Vec<_> = list.stream().into_iter().collect();
                for branch in list.split(|token| is_mark(token, ',')).filter(|branch| !branch.is_empty()) {
                    self.path(branch, module, path.clone(), true);
                }
                return after;
            }
            [TokenTree::Ident(word), name, ..] if word == "as" => name.to_string(),
            _ => path.last().cloned().unwrap_or_default(),
        };
        if is_use {
            self.imports.insert(child(module, name), path.clone());
        }
        self.named.push((module.to_vec(), path));
        tokens
    }

    fn faults(&self, orders: &[Order]) -> Vec<String> {
        let named = self.named.iter().filter(|(module, _)| !module.iter().any(|name| name == "tests"));
        let mut faults: Vec<_> = named.filter_map(|(module, path)| self.fault(orders, module, path.clone())).collect();
        faults.sort();
        faults.dedup();
        faults
    }

    fn fault(&self, orders: &[Order], module: &[String], mut path: ItemPath) -> Option<String> {
        for (parent, children) in orders {
            let parent: ItemPath = parent.split_terminator("::").map(String::from).collect();
            let rank = |path: &[String]| {
                children.split(' ').position(|name| path.get(parent.len()).is_some_and(|next| next == name))
            };
            if !module.starts_with(&parent) || module == parent {
                continue;
            }
            let Some(own) = rank(module) else {
                return Some(format!("{} has no place in the order", module[..=parent.len()].join("::")));
            };
            // A name that the parent re-exports counts as its home module's.
            if path.starts_with(&parent)
                && rank(&path).is_none()
                && let Some(home) = path.get(..=parent.len()).and_then(|name| self.imports.get(name))
            {
                path = [home, &path[parent.len() + 1..]].concat();
            }
            if path.starts_with(&parent) && rank(&path).is_none_or(|used| used > own) {
                return Some(format!("{} may not use crate::{}", module.join("::"), path.join("::")));
            }
        }
        None
    }
}

fn child(parent: &[String], name: impl ToString) -> ItemPath {
    [parent, &[name.to_string()]].concat()
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The faults of a crate in which `mid::a` has this code.
    fn faults_of(code: &str) -> Vec<String> {
        let source = format!(
            "pub use high::{{Up as Renamed}}; pub use low::Down; pub use mid::B; fn own() {{}}
             mod high {{ use crate::{{Down, mid::a}}; }} mod mid {{ pub use self::b::B; mod a {{ {code} }} }}"
        );
        let mut uses = Uses::default();
        uses.scan(source.parse().unwrap(), &[]);
        uses.faults(&[("", "low mid high"), ("mid", "a b")])
    }

    #[test]
    fn a_module_may_use_those_below_it() {
        let code = "use crate::{Down, low::{self, X}}; use std::fs; pub(in crate::mid) struct A; mod tests { use crate::high; }";
        assert_eq!(faults_of(code), [""; 0]);
    }

    #[test]
    fn a_use_of_a_higher_module_is_found_in_every_spelling() {
        for (code, used) in [
            ("use crate::{low, high::Up};", "high::Up"),
            ("use crate::Renamed;", "high::Up"),
            ("use crate::B;", "mid::b::B"),
            ("use super::*;", "mid"),
            ("fn f() { println!(\"{}\", super::super::high::f()) }", "high::f"),
            ("fn f() { super::b::B { x: 1 }; }", "mid::b::B"),
            ("fn f() { crate::own() }", "own"),
        ] {
            assert_eq!(faults_of(code), [format!("mid::a may not use crate::{used}")]);
        }
        assert_eq!(faults_of("} mod c { use std::fs;"), ["mid::c has no place in the order"]);
    }
}
