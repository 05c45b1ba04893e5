//! Spells a glob the way that normalized paths are spelled, so that `/a b/*` matches the path `/a%20b/c`.

use leash::net::normalize_path;

/// The error says why the glob can match no path.
pub(crate) fn normalize_glob(glob: &str) -> Result<String, &'static str> {
    if !glob.starts_with('/') && !glob.starts_with("**") {
        return Err("start it with a slash");
    }
    if glob.contains("//") || glob.split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err("a normalized path has no empty or dot segment");
    }
    let (mut normal, mut rest) = (String::new(), glob);
    while let Some(first) = rest.chars().next() {
        let is_escape = rest.get(1..3).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let mut taken = first.len_utf8();
        match first {
            '*' | '?' | '{' | '}' | '/' => normal.push(first),
            '[' => {
                taken = rest.find(']').map_or(rest.len(), |end| end + 1);
                if !rest[..taken].bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err("a character that is escaped in a path cannot be in a [class]; use {a,b}");
                }
                normal += &rest[..taken];
            }
            '\\' => {
                taken += rest[1..].chars().next().map_or(0, char::len_utf8);
                let literal = spell(&rest[1..taken].replace('%', "%25"))?;
                normal.extend((literal.len() <= 1).then_some('\\').into_iter().chain(literal.chars()));
            }
            '%' if is_escape => {
                taken = 3;
                normal += &spell(&rest[..taken])?;
            }
            // A wildcard stands for the digits.
            '%' if rest.bytes().skip(1).take(2).any(|byte| b"*?[{".contains(&byte)) => normal.push('%'),
            '%' => normal += "%25",
            _ => normal += &spell(&rest[..taken])?,
        }
        rest = &rest[taken..];
    }
    Ok(normal)
}

/// One character or escape, in the middle of a segment.
fn spell(text: &str) -> Result<String, &'static str> {
    let path = normalize_path(&format!("/x{text}")).map_err(|_| "no path holds a NUL")?;
    Ok(path[2..].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_respelled_and_wildcards_kept() {
        for (typed, normal) in [
            ("/a b/é/**", "/a%20b/%C3%A9/**"),
            ("/%7euser/a%2fb", "/~user/a%2Fb"),
            ("/{a,b c}/[!x-z]?.*", "/{a,b%20c}/[!x-z]?.*"),
            (r"/\[id\]/\*/100%", r"/%5Bid%5D/\*/100%25"),
            ("/a%2*", "/a%2*"),
        ] {
            assert_eq!(normalize_glob(typed).as_deref(), Ok(normal));
        }
        assert!(["a", "/a//b", "/a/../b", "/[é]", "/%00"].into_iter().all(|glob| normalize_glob(glob).is_err()));
    }
}
