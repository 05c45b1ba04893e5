//! From a config file's bytes to a [`Config`], or to an error that names the line and the likely fix.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use envelope_types::abridge;
use rustix::fs::{Mode, OFlags};

use super::Config;
use crate::ConfigError;
use crate::text::{MAX_ITEM, excerpt, line_at};

const MAX_BYTES: u64 = 1 << 20;

/// Reads a file that the owner named, which may be a link or a pipe.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(File::open(path)?)
}

pub(super) fn read_untrusted(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(open_untrusted(path)?)
}

/// Opens a file in a folder that a confined command may write. A link could show it a secret through an error
/// message, and a pipe could block for ever.
pub(super) fn open_untrusted(path: &Path) -> io::Result<File> {
    let not_plain = || io::Error::other("it is a link or another special file; replace it with a plain file");
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(not_plain()),
        opened => File::from(opened?),
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_plain()) }
}

/// At most one byte more than a config may have.
pub(super) fn read_start(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_bounded(file: File) -> io::Result<Vec<u8>> {
    let bytes = read_start(file)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB; is it the right file?"));
    }
    Ok(bytes)
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Config, ConfigError> {
    let invalid = |line, problem| ConfigError::Invalid { path: path.to_owned(), line, problem };
    let text = decode(bytes).map_err(|line| invalid(line, "this is not UTF-8 text; save the file as UTF-8".into()))?;
    let mut config: Config = toml::from_str(&text).map_err(|error| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        let problem = explain_unknown_key(error.message()).unwrap_or_else(|| error.message().to_owned());
        invalid(
            line,
            leash::printable(&*abridge(&problem, MAX_ITEM)) + text.lines().nth(line - 1).map_or("", paste_damage),
        )
    })?;
    config.mark_locations(path, &text);
    Ok(config)
}

/// The text, whichever way an editor marked it and ended its lines; or the line that is not text.
pub(super) fn decode(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).map_err(|_| 1usize)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map_err(|error| line_at(bytes, error.valid_up_to()))?.to_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// What copying from a web page or a chat does to a line, which is hard to see in an editor.
fn paste_damage(line: &str) -> &'static str {
    if line.contains(['\u{a0}', '\u{202f}', '\u{200b}']) {
        "; the line holds a no-break or zero-width space, so type it again"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line holds curly quotes, where TOML needs straight ones"
    } else if line.starts_with("```") {
        "; remove the Markdown fence"
    } else {
        ""
    }
}

/// Serde's message lists the keys that the table has, so every table gets a suggestion with no list of its own.
fn explain_unknown_key(message: &str) -> Option<String> {
    let (key, rest) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let known: Vec<&str> = rest.split('`').skip(1).step_by(2).collect();
    let advice = match tables_with(key).as_slice() {
        [] => crate::text::nearest(key, known.iter().copied())
            .map_or(".".into(), |near| format!("; did you mean `{near}`?")),
        tables => format!("; it belongs under {}.", tables.join(" or ")),
    };
    Some(format!("unknown key `{}`{advice} The keys here are: {}", excerpt(key), known.join(", ")))
}

fn tables_with(key: &str) -> Vec<String> {
    let schema = Config::json_schema();
    let tables = schema["properties"].as_object().into_iter().flatten();
    tables.filter(|(_, table)| table["properties"].get(key).is_some()).map(|(name, _)| format!("[{name}]")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: impl AsRef<[u8]>) -> Result<Config, String> {
        parse(Path::new("leash.toml"), text.as_ref()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_config_as_people_save_it_reads_as_the_clean_one() {
        let clean = "[fs]\nread = [\"~/notes\"]\n[net]\npublish = [80]\n[env]\nset = { CI = \"1\" }\n\
                     [limits]\ntimeout = \"2m\"\nmemory = \"2GiB\"\nprocesses = 9\n[verify]\nsandbox = true\n";
        let saved = "\u{feff}[fs]\r\nread = '~/notes/'\r\n[net]\r\npublish = '80'\r\n[env]\r\nset.CI = 1\r\n\
                     [limits]\r\ntimeout = 120\r\nmemory = '2 GB'\r\nprocesses = '9'\r\n[verify]\r\nsandbox = 'true'";
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(config(saved).unwrap(), config(clean).unwrap());
        assert_eq!(config(utf16).unwrap(), config(clean).unwrap());
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line_and_the_nearest_known_one() {
        let error = config("# notes\n[fs]\nhdie = ['x']").unwrap_err();
        assert!(error.starts_with("leash.toml:3: unknown key `hdie`; did you mean `hide`?"), "{error}");
        assert!(config("[limit]").unwrap_err().contains("did you mean `limits`?"));
        assert!(config("hide = ['x']").unwrap_err().contains("it belongs under [fs]"));
    }

    #[test]
    fn damage_from_pasting_is_named() {
        assert!(config("fs.read =\u{a0}'a'").unwrap_err().contains("no-break"));
        assert!(config("fs.read = [“a”]").unwrap_err().contains("curly quotes"));
    }

    #[test]
    fn a_value_that_makes_no_sense_is_an_error() {
        let texts = ["fs.hide = true", "fs.read = ['']", "limits.memory = 'lots'", "net.publish = 70000", "fs = 3"];
        for text in texts {
            assert!(config(format!("\n{text}")).unwrap_err().starts_with("leash.toml:2: "), "{text}");
        }
    }
}
