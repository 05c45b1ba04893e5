//! The harmless part of a file that mixes a tool's settings with its tokens.
//!
//! Only the keys that the table lists are kept, so whatever is misread or unknown is left out.

use std::path::Path;

use super::Host;
use super::row::Format;
use super::toolchains::column;
use crate::{fs, text};

/// Whether some URL in the text has a user or a password in it.
pub(crate) fn holds_login(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@')))
}

/// What a tool reads in the place of this real path, if it is such a file.
pub(crate) fn harmless_part(host: &Host, path: &Path) -> Option<String> {
    let is_it = |place| host.locate(place).is_some_and(|file| fs::resolve(&file) == path);
    let (_, format, keys) = column(|row| row.settings).find(|(place, ..)| is_it(place))?;
    filter(&String::from_utf8_lossy(&fs::read_direct(path, 1 << 20).ok()?), *format, keys)
}

fn filter(content: &str, format: Format, keys: &[&str]) -> Option<String> {
    // A variable in a value is one that commands do not have, and some tools stop at that.
    let keeps = |key: &str, value: &str| {
        keys.iter().any(|known| text::fits(known, key.as_bytes())) && !holds_login(value) && !value.contains("${")
    };
    match format {
        Format::Ini | Format::Yaml => Some(lines(content, format, &keeps)),
        Format::Xml => Some(element(roxmltree::Document::parse(content).ok()?.root_element(), &keeps)),
    }
}

/// Each line whose key is kept, under the headers that it stood under.
fn lines(content: &str, format: Format, keeps: &dyn Fn(&str, &str) -> bool) -> String {
    let mut kept = String::new();
    // With its indentation. A header is taken out once it has been written.
    let mut headers: Vec<(usize, &str)> = Vec::new();
    for line in content.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let (depth, pair) = match format {
            Format::Yaml => (line.len() - line.trim_start().len(), line.split_once(": ")),
            _ => (usize::from(!line.starts_with('[')), line.split_once('=')),
        };
        headers.retain(|(above, _)| *above < depth);
        match pair.map(|(key, value)| (key.trim(), value.split(" #").next().unwrap_or_default().trim())) {
            Some((key, value)) if keeps(key, value) && !value.is_empty() => {
                let (indentation, mark) = if format == Format::Yaml { (depth, ": ") } else { (0, "=") };
                kept.extend(headers.drain(..).map(|(_, header)| format!("{header}\n")));
                kept += &format!("{:indentation$}{key}{mark}{value}\n", "");
            }
            None if line.trim_end().ends_with([':', ']']) && !holds_login(line) => headers.push((depth, line)),
            _ => {}
        }
    }
    kept
}

/// An element without its attributes, if it is kept. One that loses its `url` would be invalid, and is left out.
fn element(node: roxmltree::Node, keeps: &dyn Fn(&str, &str) -> bool) -> String {
    let text_of = |node: roxmltree::Node| {
        node.children().filter(|part| part.is_text()).filter_map(|part| part.text()).collect::<String>()
    };
    let children = || node.children().filter(|child| child.is_element());
    let (name, value) = (node.tag_name().name(), text_of(node));
    if !keeps(name, &value) || children().any(|child| child.has_tag_name("url") && !keeps("url", &text_of(child))) {
        return String::new();
    }
    let content = match children().next() {
        Some(_) => children().map(|child| element(child, keeps)).collect(),
        None => value.trim().replace('&', "&amp;").replace('<', "&lt;"),
    };
    format!("<{name}>{content}</{name}>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_keys_stay_in_their_places_and_nothing_else_does() {
        let keys = ["url", "@*:url", "a", "b"];
        for (format, content, kept) in [
            (Format::Ini, "url = x # t\n//h/:_auth=t\n@c:url=y\n; url=t\nurl=//u:t@h ${T}", "url=x\n@c:url=y\n"),
            (Format::Ini, "[t]\nkey=t\n[two]\nurl=https://u:t@h/\nurl=x", "[two]\nurl=x\n"),
            (
                Format::Yaml,
                "s:\n  t:\n    token: t\n  c:\n    token: t\n    url: x\nurl: y",
                "s:\n  c:\n    url: x\nurl: y\n",
            ),
            (
                Format::Xml,
                "<a k='t'><!--t--><c><b>t</b></c><b>x&amp;</b><b><url>a://u:t@h</url></b></a>",
                "<a><b>x&amp;</b></a>",
            ),
        ] {
            assert_eq!(filter(content, format, &keys).as_deref(), Some(kept));
        }
    }
}
