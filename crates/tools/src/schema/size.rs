//! Sizes JSON before it is parsed. As a tree, a value costs up to a hundred times its text.

/// The most values and keys in a call's arguments.
pub(crate) const MAX_IN_ARGUMENTS: usize = 100_000;

/// Whether the text has more than `most` values and keys. An empty list or object counts twice.
pub(crate) fn has_more_values(json: &[u8], most: usize) -> bool {
    if json.len() <= most {
        return false;
    }
    let (mut count, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| count <= most) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b':' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count > most
}
