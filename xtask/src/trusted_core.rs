//! Holds the trusted core to what one person can read, and keeps knowledge of single programs out of it.
//!
//! That it imports no sibling follows from its place in the order of [`modules`](crate::modules).

use std::path::Path;

use anyhow::Result;

const CORE: &str = "crates/leash/src/core";
const MAX_LINES: usize = 9000;
const PROGRAMS: &str = "bash cargo chromium claude codex deno docker gemini git gradle husky java nodejs npm opencode \
                        pip pnpm poetry python tmux uv yarn";

pub(crate) fn faults(root: &Path) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    let lines = read(&root.join(CORE), &mut faults)?;
    eprintln!("    the core has {lines} lines, tests aside");
    faults.extend((lines > MAX_LINES).then(|| format!("{CORE} has {lines} lines, and may have {MAX_LINES}")));
    Ok(faults)
}

fn read(path: &Path, faults: &mut Vec<String>) -> Result<usize> {
    if path.is_dir() {
        return path.read_dir()?.map(|entry| read(&entry?.path(), faults)).sum();
    }
    let text = if path.ends_with("tests.rs") { String::new() } else { std::fs::read_to_string(path)? };
    let source = without_tests(&text);
    faults.extend(programs_in(source).map(|name| format!("{} names the program {name}", path.display())));
    Ok(source.lines().count())
}

fn without_tests(text: &str) -> &str {
    text.split_once("\n#[cfg(test)]\nmod tests {").map_or(text, |(source, _)| source)
}

fn programs_in(source: &str) -> impl Iterator<Item = &'static str> {
    let source = source.replace("cargo xtask", "").to_lowercase();
    PROGRAMS.split_whitespace().filter(move |name| source.split(|c: char| !c.is_alphabetic()).any(|word| word == *name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_name_counts_in_code_and_comments_but_not_in_tests() {
        let text =
            "// For Python's sake, a digit.\nfn is_git() {}\n\n#[cfg(test)]\nmod tests { const A: &str = \"npm\"; }";
        assert_eq!(Vec::from_iter(programs_in(without_tests(text))), ["git", "python"]);
    }
}
