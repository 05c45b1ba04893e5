//! A file of settings without its tokens.
//!
//! Each line is judged alone, so a token stays hidden in a comment, and wherever its line is moved to.

use crate::git::Config;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    /// Parts of the keys whose values are tokens, in lower case.
    pub(super) keys: &'static [&'static str],
    pub(super) is_git: bool,
}

pub(super) const GIT: Syntax =
    Syntax { keys: &["extraheader", "token", "password", "secret", "smtppass", "apikey"], is_git: true };

/// How a token shows inside a value: in a URL's query, a credential helper's script, a header or an inline table.
const IN_VALUES: &[&str] = &["token=", "token =", "password=", "password =", "authorization:", "bearer "];

fn find(text: &[u8], part: &str) -> Option<usize> {
    text.windows(part.len()).position(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}

fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// Each line, with those that continue it: after a backslash, or below a YAML key whose value is a block.
fn logical_lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let first = lines.next()?;
        let is_block =
            [": |", ": |-", ": >", ": >-"].iter().any(|end| first.trim_ascii_end().ends_with(end.as_bytes()));
        let (mut last, mut length) = (first, first.len());
        for line in lines {
            if !(last.trim_ascii_end().ends_with(b"\\") || is_block && indentation(line) > indentation(first)) {
                break;
            }
            (last, length) = (line, length + line.len());
        }
        text.split_off(..length)
    })
}

/// The line with no login in its URLs. SSH's user name stays, since it is no secret and git needs it.
fn without_logins(line: &[u8]) -> Vec<u8> {
    let (mut kept, mut rest) = (Vec::new(), line);
    while let Some(start) = find(rest, "://").and_then(|at| rest.split_off(..at + 3)) {
        kept.extend(start);
        let end = rest.iter().position(|byte| b"/ \t\n\"'".contains(byte)).unwrap_or(rest.len());
        if let Some(at) = rest[..end].iter().rposition(|&byte| byte == b'@')
            && (rest[..at].contains(&b':') || !start.ends_with(b"ssh://"))
            && find(&rest[..at], "${").is_none()
        {
            rest = &rest[at + 1..];
        }
    }
    [&kept, rest].concat()
}

impl Syntax {
    /// Where the setting starts, if this line's value is a token.
    fn token_in(self, line: &[u8]) -> Option<usize> {
        let has_header = self.is_git && line.trim_ascii_start().starts_with(b"[");
        let start =
            if has_header { find(line, "\"]").map(|at| at + 2).or(find(line, "]").map(|at| at + 1))? } else { 0 };
        let setting = line[start..].trim_ascii();
        // `key = value`, `key: value`, `key value`, or XML with both in attributes.
        let mark = [find(setting, "=").filter(|_| !setting.starts_with(b"<")), find(setting, ": ")];
        let mark = mark.into_iter().flatten().min().or(find(setting, " value=")).or(find(setting, " "))?;
        let (key, value) = (setting[..mark].trim_ascii(), setting[mark + 1..].trim_ascii());
        let is_plain = ["", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
            || value.strip_prefix(b"\"").unwrap_or(value).starts_with(b"${")
            // A sentence in a comment.
            || key.starts_with(b"#") && key.iter().filter(|&&byte| byte == b' ').count() > 1 && value.contains(&b' ');
        let is_token = self.keys.iter().any(|part| find(key, part).is_some())
            || self.is_git && key.eq_ignore_ascii_case(b"pass")
            // A proxy's URL needs no scheme.
            || find(key, "proxy").is_some() && without_logins(value).contains(&b'@') && find(value, "${").is_none();
        let is_in_value = |part: &&str| {
            find(value, part)
                .is_some_and(|at| value[at + part.len()..].iter().find(|byte| !b" \\\"'".contains(byte)) != Some(&b'$'))
        };
        (is_token && !is_plain || IN_VALUES.iter().any(is_in_value)).then_some(start)
    }

    /// Each line, and what is shown in its place if that differs.
    fn lines(self, text: &[u8]) -> impl Iterator<Item = (&[u8], Option<Vec<u8>>)> {
        let mut count = 0;
        logical_lines(text).map(move |line| {
            let mut shown = without_logins(&line[..self.token_in(line).unwrap_or(line.len())]);
            if shown == line {
                return (line, None);
            } else if self.is_git {
                count += 1;
                shown.truncate(shown.trim_ascii_end().len());
                shown.extend(format!(" ; leash hides login {count} here\n").bytes());
            }
            (line, Some(shown))
        })
    }

    /// Nothing if the text has no token.
    pub(super) fn without_tokens(self, text: &[u8]) -> Option<Vec<u8>> {
        let lines: Vec<_> = self.lines(text).collect();
        let shown = lines.iter().flat_map(|(line, shown)| shown.as_deref().unwrap_or(line));
        lines.iter().any(|(_, shown)| shown.is_some()).then(|| shown.copied().collect())
    }
}

/// Git has read `old` without its tokens, and written `new` from that. This puts them back. Nothing if one would end up
/// in another setting than it came from.
pub(crate) fn restore_git_tokens(old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let mut hidden: Vec<_> = GIT.lines(old).filter_map(|(line, shown)| Some((line, shown?))).collect();
    let mut restored = Vec::new();
    for line in logical_lines(new) {
        match hidden.iter().position(|(_, shown)| shown == line) {
            Some(at) => restored.extend([hidden.swap_remove(at).0.trim_ascii_end(), b"\n"].concat()),
            None => restored.extend(line),
        }
    }
    let (before, written) = (Config::parse(old)?.entries, Config::parse(new)?.entries);
    let is_known = |entry| before.contains(entry) || written.contains(entry);
    Config::parse(&restored)?.entries.iter().all(is_known).then_some(restored)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[remote \"o\"]\n\turl = https://me:T0K@example.com/a\n\tpushurl = ssh://git@example.com/a\n\
        [http \"https://example.com/\"]\n\textraheader = \"A: \\\nT0K\"\n[http] proxy = me:T0K@proxy.test\n\
        [url \"https://T0K@example.com/\"]\n\tinsteadOf = ex:\n# url = http://T0K@old.test\n\
        [credential]\n\thelper = \"!echo password=T0K\"\n\thelper = \"!echo password=$VAR\"\n[user]\n\tname = Me\n";

    fn shown() -> String {
        String::from_utf8(GIT.without_tokens(OLD.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn git_reads_every_setting_but_the_tokens_and_they_come_back_where_they_were() {
        let shown = shown();
        assert!(!shown.contains("T0K") && GIT.without_tokens(shown.as_bytes()).is_none(), "{shown}");
        assert_eq!(Config::parse(shown.as_bytes()).unwrap().entries.len(), 5, "{shown}");
        assert!(shown.contains("https://example.com/a ;") && shown.contains("ssh://git@example.com/a\n"), "{shown}");
        let saved = restore_git_tokens(OLD.as_bytes(), shown.replace("= Me", "= You").as_bytes());
        assert_eq!(String::from_utf8(saved.unwrap()).unwrap(), OLD.replace("= Me", "= You"));
    }

    #[test]
    fn a_token_cannot_be_moved_to_another_setting() {
        let moved = shown().replace("[http \"https://example.com/\"]", "[http \"https://other.test/\"]");
        assert_eq!(restore_git_tokens(OLD.as_bytes(), moved.as_bytes()), None);
    }

    #[test]
    fn other_settings_lose_only_their_tokens() {
        let syntax = Syntax { keys: &["auth", "password"], is_git: false };
        for (text, shown) in [
            (
                "a=1\r\n//h/:_authToken=T0K\r\n;_auth = T0K\nregistry=https://u:T0K@h/",
                Some("a=1\r\nregistry=https://h/"),
            ),
            ("s:\n  npmAuthToken: >-\n    T0K\n  url: x\n\"_auth\" \"T0K\"\n", Some("s:\n  url: x\n")),
            ("<a>\n<add key=\"ClearTextPassword\" value=\"T0K\" />\n</a>", Some("<a>\n</a>")),
            ("always-auth=true\n//h/:_authToken=${NPM_TOKEN}\n# set the auth token here: see the wiki\n", None),
        ] {
            assert_eq!(syntax.without_tokens(text.as_bytes()).as_deref(), shown.map(str::as_bytes), "{text}");
        }
    }
}
