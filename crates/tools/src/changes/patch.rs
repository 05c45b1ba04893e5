//! One file's change in the form that `git apply` takes.

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use leash::{FileDiff, Version};
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

const CONTEXT: usize = 3;
/// After this long, the rest of a file is shown as replaced whole.
const PATIENCE: Duration = Duration::from_secs(2);
const LINK: u32 = 0o120_000;

/// What a line of a patch is, for colouring it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    /// It names the file, its modes or its content.
    Header,
    /// It begins a hunk.
    Hunk,
    /// A line that both sides have, or a remark on one.
    Context,
    /// A line of the new side.
    Added,
    /// A line of the old side.
    Removed,
    /// Encoded content that is no text.
    Binary,
}

/// The patch for one file.
#[derive(Clone, Debug, Default)]
pub struct Patch {
    /// Each with its line end.
    pub lines: Vec<(LineKind, Vec<u8>)>,
}

/// Git's name for a mode.
fn mode(version: &Version) -> u32 {
    match version.mode {
        mode if mode & 0o170_000 == LINK => LINK,
        mode if mode & 0o100 != 0 => 0o100_755,
        _ => 0o100_644,
    }
}

/// A path as git writes it: in quotes, with escapes, if it is not plain ASCII.
fn quoted(side: &str, path: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let text: String = path.iter().map(escape).collect();
    if text.len() == path.len() { format!("{side}/{text}") } else { format!("\"{side}/{text}\"") }
}

fn object_name(content: Option<&[u8]>) -> String {
    let Some(content) = content else { return "0".repeat(40) };
    let mut hash = sha1_smol::Sha1::from(format!("blob {}\0", content.len()));
    hash.update(content);
    hash.digest().to_string()
}

impl Patch {
    /// Nothing if the content of a side was not kept.
    pub fn of(file: &FileDiff) -> Option<Self> {
        fn side(version: Option<&Version>) -> Option<Option<(u32, &[u8])>> {
            version.map_or(Some(None), |version| Some(Some((mode(version), version.content.as_deref()?))))
        }
        let (path, old, new) =
            (file.path.as_os_str().as_bytes(), side(file.before.as_ref())?, side(file.after.as_ref())?);
        let mut patch = Self::default();
        match (old, new) {
            // Git has no way to turn a file into a link.
            (Some((a, _)), Some((b, _))) if (a == LINK) != (b == LINK) => {
                patch.file(path, old, None);
                patch.file(path, None, new);
            }
            _ if old == new => {}
            _ => patch.file(path, old, new),
        }
        Some(patch)
    }

    /// All of it.
    pub fn bytes(&self) -> Vec<u8> {
        self.lines.iter().flat_map(|(_, line)| line).copied().collect()
    }

    /// How many lines are of this kind.
    pub fn count(&self, kind: LineKind) -> usize {
        self.lines.iter().filter(|(found, _)| *found == kind).count()
    }

    fn line(&mut self, kind: LineKind, text: impl std::fmt::Display) {
        self.lines.push((kind, format!("{text}\n").into_bytes()));
    }

    fn file(&mut self, path: &[u8], old: Option<(u32, &[u8])>, new: Option<(u32, &[u8])>) {
        let [a, b] = ["a", "b"].map(|side| quoted(side, path));
        self.line(LineKind::Header, format_args!("diff --git {a} {b}"));
        match (old, new) {
            (None, Some((mode, _))) => self.line(LineKind::Header, format_args!("new file mode {mode:o}")),
            (Some((mode, _)), None) => self.line(LineKind::Header, format_args!("deleted file mode {mode:o}")),
            (Some((from, _)), Some((to, _))) if from != to => {
                self.line(LineKind::Header, format_args!("old mode {from:o}"));
                self.line(LineKind::Header, format_args!("new mode {to:o}"));
            }
            _ => {}
        }
        let [before, after] = [old, new].map(|side| side.map(|(_, content)| content));
        if before == after {
            return;
        }
        let kept_mode = old.zip(new).filter(|(old, new)| old.0 == new.0).map(|(old, _)| format!(" {:o}", old.0));
        let names = format!("{}..{}{}", object_name(before), object_name(after), kept_mode.unwrap_or_default());
        self.line(LineKind::Header, format_args!("index {names}"));
        let [before, after] = [before, after].map(Option::unwrap_or_default);
        if before.contains(&0) || after.contains(&0) {
            self.line(LineKind::Header, "GIT binary patch");
            // The second lets the patch be applied in reverse.
            [after, before].into_iter().for_each(|content| self.literal(content));
        } else if before != after {
            let end = if path.contains(&b' ') { "\t" } else { "" };
            let name = |name: String, is_there: bool| if is_there { name + end } else { "/dev/null".into() };
            self.line(LineKind::Header, format_args!("--- {}", name(a, old.is_some())));
            self.line(LineKind::Header, format_args!("+++ {}", name(b, new.is_some())));
            self.hunks(before, after);
        }
    }

    fn hunks(&mut self, before: &[u8], after: &[u8]) {
        let [old, new] = [before, after].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
        for hunk in group_diff_ops(steps, CONTEXT) {
            let span = |range: fn(&similar::DiffOp) -> std::ops::Range<usize>| {
                let length: usize = hunk.iter().map(|step| range(step).len()).sum();
                let start = hunk.iter().map(range).find(|range| !range.is_empty()).map_or(0, |range| range.start + 1);
                format!("{start},{length}")
            };
            self.line(
                LineKind::Hunk,
                format_args!("@@ -{} +{} @@", span(|step| step.old_range()), span(|step| step.new_range())),
            );
            for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
                let (kind, mark) = match change.tag() {
                    ChangeTag::Equal => (LineKind::Context, b" "),
                    ChangeTag::Delete => (LineKind::Removed, b"-"),
                    ChangeTag::Insert => (LineKind::Added, b"+"),
                };
                let text: &[u8] = change.value();
                self.lines.push((kind, [mark, text.strip_suffix(b"\n").unwrap_or(text), b"\n"].concat()));
                if !text.ends_with(b"\n") {
                    self.line(LineKind::Context, "\\ No newline at end of file");
                }
            }
        }
    }

    /// Deflated, in git's base 85, with a letter for the length of each line.
    fn literal(&mut self, content: &[u8]) {
        const DIGITS: &[u8; 85] =
            b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
        self.line(LineKind::Header, format_args!("literal {}", content.len()));
        for chunk in miniz_oxide::deflate::compress_to_vec_zlib(content, 1).chunks(52) {
            let mut line = vec![DIGITS[9 + chunk.len()]];
            for group in chunk.chunks(4) {
                let word = (0..4).fold(0, |word: u32, at| word << 8 | u32::from(group.get(at).copied().unwrap_or(0)));
                line.extend((0..5).rev().map(|place| DIGITS[(word / 85u32.pow(place) % 85) as usize]));
            }
            line.push(b'\n');
            self.lines.push((LineKind::Binary, line));
        }
        self.line(LineKind::Binary, "");
    }
}
