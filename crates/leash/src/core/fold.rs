//! Names as a file system that ignores case may compare them.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// What ext4 and HFS+ skip when they compare names.
fn is_ignorable(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Text in lower case and in one Unicode form.
pub(crate) fn letters(text: &[u8]) -> Cow<'_, [u8]> {
    if text.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.into();
    }
    match str::from_utf8(text) {
        Ok(text) if !text.is_ascii() => {
            // NTFS compares in upper case, which joins more letters than lower case does.
            let cased = text.nfkd().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            cased.filter(|c| !is_ignorable(*c)).nfkd().collect::<String>().into_bytes().into()
        }
        _ => text.to_ascii_lowercase().into(),
    }
}

/// The form that two names share if any file system takes them for one. Windows also drops the dots and spaces at a
/// name's end, and takes `name::$DATA` for `name`.
pub(crate) fn name(name: &[u8]) -> Cow<'_, [u8]> {
    let stream = name.iter().position(|&byte| byte == b':').filter(|&colon| name[colon..].contains(&b'$'));
    let name = &name[..stream.unwrap_or(name.len())];
    letters(&name[..name.iter().rposition(|byte| !b". ".contains(byte)).map_or(name.len(), |last| last + 1)])
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_name_folds_to_the_same() {
        for (plain, others) in [
            (".git", &[".GIT", ".g\u{131}t", ".g\u{200c}it", ".git. ", ".git::$INDEX_ALLOCATION"][..]),
            ("hooks", &["hoo\u{212a}\u{17f}"]),
            ("cl\u{e9}", &["CLE\u{301}", "CL\u{c9}"]),
        ] {
            others.iter().for_each(|other| assert_eq!(super::name(other.as_bytes()), super::name(plain.as_bytes())));
        }
        assert_ne!(super::name(b"a:b"), super::name(b"a"));
    }
}
