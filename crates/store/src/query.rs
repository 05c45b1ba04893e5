//! Turns words as people type them into FTS5 expressions. No input is ever taken for syntax.

const COLUMNS: &str = "{user_text assistant_text tool_names tool_args_digest}";
const OPERATORS: [&str; 4] = ["AND", "OR", "NOT", "NEAR"];
/// Further words would hardly narrow the result, and each costs a pass over its index entries.
const MAX_TERMS: usize = 64;

/// The expressions to try in turn, from the strictest reading of the query to the loosest.
pub(crate) fn readings(query: &str) -> Vec<String> {
    // As typed, `foo-bar.rs` is three tokens side by side. Failing that, they may be anywhere in the turn.
    let words = terms(query.split_whitespace().map(|word| digest_in(word).unwrap_or(word)));
    let parts = terms(query.split(|c: char| c.is_whitespace() || c.is_ascii_punctuation()));
    let mut readings = vec![words.join(" AND "), parts.join(" AND ")];
    if query.split_whitespace().any(|word| word == "OR") {
        readings.push(words.join(" OR "));
    }
    readings.dedup();
    readings.iter().filter(|terms| !terms.is_empty()).map(|terms| format!("{COLUMNS}: ({terms})")).collect()
}

/// Whether the query asks for the calls with one digest.
pub(crate) fn has_digest(query: &str) -> bool {
    query.split_whitespace().any(|word| digest_in(word).is_some())
}

/// The hash alone, since every call has the `b3`.
fn digest_in(word: &str) -> Option<&str> {
    let hash = word.trim_matches(|c: char| !c.is_alphanumeric()).strip_prefix("b3:")?;
    (hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}

fn terms<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let words = words.filter(|word| word.chars().any(char::is_alphanumeric));
    let (operators, plain): (Vec<_>, Vec<_>) = words.partition(|word| OPERATORS.contains(word));
    let quote = |word: &&str| {
        let prefix = if word.ends_with('*') { "*" } else { "" };
        format!("\"{}\"{prefix}", word.replace(['"', '\0'], " "))
    };
    if plain.is_empty() { operators } else { plain }.iter().take(MAX_TERMS).map(quote).collect()
}
