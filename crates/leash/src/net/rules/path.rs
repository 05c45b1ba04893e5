//! The one form of a request's path that policies match and servers receive.

use std::fmt::Write;

/// A request path that servers disagree about, so no policy can be sure what it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request's path {0}")]
pub struct PathError(&'static str);

/// Resolves dot segments, merges slashes, decodes needless escapes and upper-cases the rest.
///
/// An escaped slash stays escaped, since registries use it in names. A dot segment that hides behind one, behind a
/// backslash, a `;` or a second layer of escapes is refused.
///
/// ```
/// assert_eq!(leash::net::normalize_path("/repos//%2e%2e/%61dmin")?, "/admin");
/// assert!(leash::net::normalize_path("/repos/..%2fadmin").is_err());
/// # Ok::<(), leash::net::PathError>(())
/// ```
pub fn normalize_path(path: &str) -> Result<String, PathError> {
    let rest = path.strip_prefix('/').ok_or(PathError("does not start with a slash"))?;
    let mut kept = Vec::new();
    let mut is_folder = false;
    for segment in rest.split('/') {
        let segment = normalize_segment(segment)?;
        is_folder = matches!(segment.as_str(), "" | "." | "..");
        if segment == ".." {
            kept.pop();
        } else if !is_folder {
            check_hidden_dots(&segment)?;
            kept.push(segment);
        }
    }
    if is_folder {
        kept.push(String::new());
    }
    Ok(format!("/{}", kept.join("/")))
}

fn normalize_segment(segment: &str) -> Result<String, PathError> {
    let mut normal = String::with_capacity(segment.len());
    let mut bytes = segment.bytes();
    while let Some(first) = bytes.next() {
        let escaped = first == b'%';
        let mut digit = || char::from(bytes.next()?).to_digit(16).and_then(|digit| u8::try_from(digit).ok());
        let byte = if escaped { digit().zip(digit()).map(|(high, low)| high << 4 | low) } else { Some(first) };
        match byte.ok_or(PathError("has a % that two hex digits do not follow"))? {
            0 => return Err(PathError("holds a NUL")),
            byte if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => normal.push(byte.into()),
            byte if !escaped && b"!$&'()*+,;=:@".contains(&byte) => normal.push(byte.into()),
            // Writing to a string cannot fail.
            byte => drop(write!(normal, "%{byte:02X}")),
        }
    }
    Ok(normal)
}

fn check_hidden_dots(segment: &str) -> Result<(), PathError> {
    if !segment.contains(['%', ';']) {
        return Ok(());
    }
    let mut plain = segment.to_ascii_uppercase().replace("%25", "%");
    for (escape, meaning) in [("%2E", "."), ("%2F", "/"), ("%5C", "/"), ("%3B", ";")] {
        plain = plain.replace(escape, meaning);
    }
    match plain.split('/').any(|part| matches!(part.split(';').next(), Some("." | ".."))) {
        true => Err(PathError("hides a dot segment, which servers resolve in different ways")),
        false => Ok(()),
    }
}
