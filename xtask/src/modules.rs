//! Finds cycles between sibling modules, at every level of every crate, and holds some crates' roots to one order.
//!
//! It reads tokens, so it also sees paths inside macros. Modules named `tests` are exempt.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each crate's source, and its top modules, lowest first, if their order is part of the design. Such a module may
/// use those before it, and nothing that the root's own file defines.
const CRATES: &[(&str, &str)] = &[
    ("crates/envelope-types/src", ""),
    ("crates/capture/src", ""),
    ("crates/store/src", ""),
    (
        "crates/leash/src",
        "core sys text secret_name error fs access host git records net grant guard explain permissions changes compat run fuzz",
    ),
    (
        "crates/tools/src",
        "sync text error offload schema output_channel results changes tool runner config control policy session builtin agents doctor prune \
         suggest",
    ),
    ("crates/cli/src", "output terminal exit options history calls mcp commands"),
    ("xtask/src", ""),
    ("tests/suite", ""),
    ("tests/clients", ""),
    ("tests/probe", ""),
];

/// A longer chain of re-exports is a name that stands for itself, as after `use anyhow::anyhow`.
const MAX_REEXPORTS: usize = 8;

/// From the crate's root.
type ItemPath = Vec<String>;

#[derive(Default)]
struct Uses {
    modules: BTreeSet<ItemPath>,
    /// A module, and a path that it names.
    named: Vec<(ItemPath, ItemPath)>,
    /// What each imported name stands for.
    imports: BTreeMap<ItemPath, ItemPath>,
}

pub(crate) fn faults(root: &Path) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for (source, order) in CRATES {
        let mut uses = Uses::default();
        uses.read(&root.join(source), &[])?;
        faults.extend(uses.faults(order).into_iter().map(|fault| format!("{source}: {fault}")));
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
        self.modules.insert(module.to_vec());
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

    /// The path under which an item is defined.
    fn resolve(&self, mut path: ItemPath) -> ItemPath {
        for _ in 0..MAX_REEXPORTS {
            let item = (1..=path.len()).find(|&end| !self.modules.contains(&path[..end]));
            let Some((end, home)) = item.and_then(|end| Some((end, self.imports.get(&path[..end])?))) else { break };
            path = [home, &path[end..]].concat();
        }
        path
    }

    fn faults(&self, order: &str) -> BTreeSet<String> {
        let (mut faults, mut graph) = (BTreeSet::new(), Graph::new());
        let rank = |path: &[String]| order.split(' ').position(|name| path.first().is_some_and(|top| top == name));
        let is_test = |path: &[String]| path.iter().any(|name| name == "tests");
        for (module, path) in self.named.iter().filter(|(module, _)| !module.is_empty() && !is_test(module)) {
            let path = self.resolve(path.clone());
            let (user, used) = (module.join("::"), path.join("::"));
            let depth = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            if depth == 0 && !order.is_empty() {
                if rank(module).is_some_and(|own| rank(&path).is_none_or(|used| used > own)) {
                    faults.insert(format!("{user} may not use crate::{used}"));
                }
            } else if let Some((from, to)) = module.get(..=depth).zip(path.get(..=depth))
                && self.modules.contains(to)
            {
                let edges = graph.entry(from.to_vec()).or_default();
                edges.entry(to.to_vec()).or_insert(format!("{user} uses {used}"));
            }
        }
        let unplaced = self.modules.iter().filter(|it| it.len() == 1 && !order.is_empty() && rank(it).is_none());
        faults.extend(unplaced.filter(|it| !is_test(it)).map(|top| format!("{} has no place in the order", top[0])));
        faults.extend(graph.keys().filter_map(|start| shortest_cycle(&graph, start)));
        faults
    }
}

/// For each module, the siblings that it or anything in it uses, each with an example.
type Graph = BTreeMap<ItemPath, BTreeMap<ItemPath, String>>;

fn shortest_cycle(graph: &Graph, start: &ItemPath) -> Option<String> {
    let (mut seen, mut queue) = (BTreeSet::new(), VecDeque::from([(start, Vec::new())]));
    while let Some((module, trail)) = queue.pop_front() {
        for (next, example) in graph.get(module).into_iter().flatten() {
            let mut trail = [&trail[..], &[example.as_str()]].concat();
            if next == start {
                // Sorted, so that a cycle reads the same from each of its modules.
                trail.sort_unstable();
                return Some(format!("a cycle: {}", trail.join("; ")));
            } else if seen.insert(next) {
                queue.push_back((next, trail));
            }
        }
    }
    None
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

    /// The faults of a crate in which `mid::a` has this code, and `mid::c` uses `mid::b`, which uses `mid::a`.
    fn faults_of(code: &str) -> Vec<String> {
        let source = format!(
            "pub use high::{{Up as Renamed}}; pub use low::Down; pub use mid::B; fn own() {{}} mod low {{}}
             mod high {{ use crate::{{Down, mid::a}}; }}
             mod mid {{ pub use self::b::B; mod b {{ use super::a; }} mod c {{ use super::b; }} mod a {{ {code} }} }}"
        );
        let mut uses = Uses::default();
        uses.scan(source.parse().unwrap(), &[]);
        uses.faults("low mid high").into_iter().collect()
    }

    #[test]
    fn a_module_may_use_those_below_it() {
        let code = "use crate::{Down, low::{self, X}}; use anyhow::anyhow; pub(in crate::mid) struct A;
                    mod tests { use crate::high; use crate::B; }";
        assert_eq!(faults_of(code), [""; 0]);
    }

    #[test]
    fn a_use_of_a_higher_module_is_found_in_every_spelling() {
        for (code, used) in [
            ("use crate::{low, high::Up};", "high::Up"),
            ("use crate::Renamed;", "high::Up"),
            ("fn f() { println!(\"{}\", super::super::high::f()) }", "high::f"),
            ("fn f() { crate::own() }", "own"),
        ] {
            assert_eq!(faults_of(code), [format!("mid::a may not use crate::{used}")]);
        }
        assert_eq!(faults_of("} } mod new { mod inner {"), ["new has no place in the order"]);
    }

    #[test]
    fn a_cycle_between_siblings_is_found_at_any_depth() {
        for code in ["use crate::B;", "fn f() { super::b::B { x: 1 }; }"] {
            assert_eq!(faults_of(code), ["a cycle: mid::a uses mid::b::B; mid::b uses mid::a"]);
        }
        let longer = "a cycle: mid::a::x uses mid::c; mid::b uses mid::a; mid::c uses mid::b";
        assert_eq!(faults_of("mod x { use crate::mid::c; }"), [longer]);
        let deeper = "a cycle: mid::a::x uses mid::a::y; mid::a::y uses mid::a::x";
        assert_eq!(faults_of("mod x { use super::y; } mod y { use super::x; }"), [deeper]);
    }
}
