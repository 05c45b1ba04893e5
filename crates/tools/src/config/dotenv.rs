//! Takes values out of a dotenv file.
//!
//! Values are literal. The usual loaders expand `${NAME}` from their own environment, which here would hand the
//! owner's secrets to whoever wrote the file.

use std::collections::BTreeMap;

/// The file's variables. Lines that assign nothing are passed over, and a later value replaces an earlier one.
pub(crate) fn parse(mut text: &str) -> BTreeMap<&str, String> {
    let mut variables = BTreeMap::new();
    while !text.is_empty() {
        let line = text.split('\n').next().unwrap_or(text);
        if let Some((name, _)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) {
            let (value, rest) = value(&text[name.len() + 1..]);
            let name = name.trim();
            variables.insert(name.strip_prefix("export ").map_or(name, str::trim_start), value);
            text = rest;
        }
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
    variables
}

/// The value at the start of `text`, and what follows it.
fn value(text: &str) -> (String, &str) {
    quoted(text.trim_start_matches([' ', '\t'])).unwrap_or_else(|| {
        let (line, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        (line[..comment.unwrap_or(line.len())].trim().to_owned(), rest)
    })
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let quote = characters.next().filter(|first| ['"', '\''].contains(first))?;
    let mut value = String::new();
    loop {
        match characters.next()? {
            end if end == quote => return Some((value, characters.as_str())),
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_read_as_written_and_never_expanded() {
        let text = "# X=1\nexport A = a=b#c # note\nB='${HOME} \\n' # note\njunk\nC=\"one\nD=two\\n\\\"\"\nE=\nF=$PATH";
        let expected = [("A", "a=b#c"), ("B", "${HOME} \\n"), ("C", "one\nD=two\n\""), ("E", ""), ("F", "$PATH")];
        assert_eq!(super::parse(text), expected.map(|(name, value)| (name, value.to_owned())).into());
    }
}
