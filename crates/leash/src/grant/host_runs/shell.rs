//! Which files a shell script plainly runs. Files that it only passes to a program are left out.
//!
//! This follows quoting, variables and the usual ways to name the project's or the script's own folder. It runs nothing.

use std::collections::HashMap;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use crate::fs;
use crate::host::Host;

/// Stands in a word for a value that only running the script would give.
const UNKNOWN: &str = "\0";
const MAX_DEPTH: u8 = 16;
const MAX_WORD: usize = 4096;

#[rustfmt::skip]
const PROJECT_VARIABLES: &[&str] = &["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "GEMINI_CWD", "CURSOR_PROJECT_DIR",
    "COPILOT_PROJECT_DIR", "ROOT_WORKTREE_PATH", "GIT_WORK_TREE", "workspaceFolder", "workspaceRoot"];
const AGENT_VARIABLES: &[&str] =
    &["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
#[rustfmt::skip]
const KEYWORDS: &[&str] = &["if", "then", "elif", "else", "do", "while", "until", "!", "{", "export", "local", "readonly"];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];
/// Each runs the first of its arguments that is no option.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[".", "source", "exec", "env", "command", "time", "timeout", "nice", "nohup", "sudo", "xargs",
    "run-parts", "python", "node", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua", "pwsh", "fish", "uv",
    "poetry", "pipenv", "npx", "bunx", "pnpm", "yarn", "bundle", "run"];
/// A runner's options that take the next word as their value.
#[rustfmt::skip]
const VALUED: &[&str] = &["-r", "--require", "--import", "--loader", "--with", "--python", "--project", "--package", "-W", "-X", "-o"];
const BUILDERS: &[&str] = &["make", "cmake", "ninja", "cargo", "go", "cc", "gcc", "g++", "clang", "zig"];
#[rustfmt::skip]
const SCRIPTS: &[&str] = &["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "ps1"];

/// Where a script is run.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) project: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) host: &'a Host,
    /// `$0`.
    pub(super) script: Option<&'a Path>,
}

pub(super) struct Program {
    /// Absolute, as it was spelled. It need not exist. A folder stands for all that it holds.
    pub(super) path: PathBuf,
    /// The script runs a compiler or `make` first.
    pub(super) follows_build: bool,
}

pub(super) fn programs(text: &str, setting: Setting) -> Vec<Program> {
    let folder = setting.folder.to_owned();
    let mut reader = Reader { setting, folder, variables: HashMap::new(), found: vec![], builds: false, depth: 0 };
    reader.list(&mut text.chars().peekable(), None);
    reader.found
}

pub(super) fn has_script_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPTS.iter().any(|known| extension == *known))
}

/// Whether a file that is run is read by a shell.
pub(super) fn is_shell_script(path: &Path, text: &str) -> bool {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split(['/', ' ']).any(|word| SHELLS.contains(&word)),
        None => path.extension().is_none_or(|extension| SHELLS.iter().any(|shell| extension == *shell)),
    }
}

type Input<'a> = Peekable<Chars<'a>>;

struct Reader<'a> {
    setting: Setting<'a>,
    folder: PathBuf,
    variables: HashMap<String, String>,
    found: Vec<Program>,
    builds: bool,
    depth: u8,
}

fn text_of(path: &Path) -> String {
    path.to_str().unwrap_or(UNKNOWN).to_owned()
}

fn take_while(input: &mut Input, is_part: impl Fn(char) -> bool) -> String {
    std::iter::from_fn(|| input.next_if(|&next| is_part(next))).collect()
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Taking the text apart.
impl Reader<'_> {
    /// Reads commands up to `end`, as a subshell, and gives what they would print if that is plain.
    fn list(&mut self, input: &mut Input, end: Option<char>) -> Option<String> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let outer = self.folder.clone();
        let (mut words, mut output, mut here_document) = (Vec::new(), None, None);
        loop {
            let next = input.peek().copied();
            match next {
                Some(' ' | '\t') => _ = input.next(),
                Some('#') => _ = take_while(input, |c| c != '\n'),
                Some('<' | '>') => {
                    let operator = take_while(input, |c| "<>&-".contains(c));
                    take_while(input, |c| c == ' ');
                    let target = self.word(input, end);
                    if ["<<", "<<-"].contains(&&*operator) {
                        here_document = Some(target);
                    }
                }
                Some('(') if words.last().is_some_and(|word: &String| word.ends_with('=')) => {
                    take_while(input, |c| c != ')');
                    input.next();
                }
                Some('(') => {
                    input.next();
                    self.list(input, Some(')'));
                }
                // What came before was a pattern of `case`.
                Some(')') if end != next => (_, words) = (input.next(), vec![]),
                Some(c) if end != next && !";&|\n".contains(c) => {
                    words.extend(Some(self.word(input, end)).filter(|word| !word.is_empty()));
                }
                _ => {
                    input.next();
                    output = output.or(self.command(&std::mem::take(&mut words)));
                    if next.is_none() || next == end {
                        break;
                    }
                    if let Some(last) = here_document.take_if(|_| next == Some('\n')) {
                        while take_while(input, |c| c != '\n').trim() != last && input.next().is_some() {}
                    }
                }
            }
        }
        (self.folder, self.depth) = (outer, self.depth - 1);
        output
    }

    fn word(&mut self, input: &mut Input, end: Option<char>) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while let Some(c) = input.next_if(|&c| is_quoted || !(" \t\n;&|<>()".contains(c) || Some(c) == end)) {
            match c {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.extend(input.by_ref().take_while(|&c| c != '\'')),
                '\\' => word.extend(input.next().filter(|&c| c != '\n')),
                '~' if word.is_empty() => word += &self.variable("HOME").unwrap_or(UNKNOWN.into()),
                '`' => word += self.list(input, Some('`')).as_deref().unwrap_or(UNKNOWN),
                '$' => word += self.expansion(input).as_deref().unwrap_or(UNKNOWN),
                _ => word.push(c),
            }
        }
        word
    }

    fn expansion(&mut self, input: &mut Input) -> Option<String> {
        match input.next_if(|c| "({".contains(*c)) {
            Some('(') => self.list(input, Some(')')),
            Some(_) => {
                let name = take_while(input, is_name);
                let mut open = 1;
                let rest = input.by_ref().take_while(|&c| {
                    open += i32::from(c == '{') - i32::from(c == '}');
                    open > 0
                });
                let (rest, value) = (rest.collect::<String>(), self.variable(&name));
                match rest.trim_start_matches("[0]") {
                    "%/*" => Path::new(&value?).parent().map(text_of),
                    rest if rest.is_empty() || rest.starts_with(':') => {
                        value.or(rest.strip_prefix(":-").filter(|usual| !usual.contains('$')).map(Into::into))
                    }
                    _ => None,
                }
            }
            None => self.variable(&take_while(input, is_name)),
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        match name {
            _ if PROJECT_VARIABLES.contains(&name) => Some(text_of(self.setting.project)),
            "0" | "BASH_SOURCE" => self.setting.script.map(text_of),
            "HOME" | "userHome" => self.setting.host.home().map(text_of),
            "PWD" | "cwd" => Some(text_of(&self.folder)),
            _ => self.variables.get(name).cloned().or_else(|| {
                let is_known = AGENT_VARIABLES.contains(&name);
                is_known.then(|| self.setting.host.locate(&format!("${name}"))).flatten().as_deref().map(text_of)
            }),
        }
    }
}

/// What the words mean.
impl Reader<'_> {
    /// Gives what the command would print, for the few that scripts use to find a folder.
    fn command(&mut self, words: &[String]) -> Option<String> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let mut words = &words[..];
        while let [first, rest @ ..] = words {
            match first.split_once('=') {
                Some((name, value)) if name.chars().all(is_name) => self.assign(name, value),
                _ if KEYWORDS.contains(first) => {}
                _ => break,
            }
            words = rest;
        }
        let operand = || words.iter().skip(1).find(|word| !word.starts_with('-')).map(Path::new);
        match words {
            ["for", name, "in", first, ..] => self.assign(name, first),
            ["cd", ..] => self.folder = self.folder.join(operand()?),
            ["pwd", ..] => return Some(text_of(&self.folder)),
            ["dirname", ..] => return operand()?.parent().map(text_of),
            ["basename", ..] => return operand()?.file_name().map(|name| text_of(name.as_ref())),
            ["realpath" | "readlink", ..] => return Some(text_of(&fs::resolve(&self.folder.join(operand()?)))),
            ["git", ..] if words.contains(&"--show-toplevel") => return Some(text_of(self.setting.project)),
            [program, arguments @ ..] => {
                let folder = self.folder.clone();
                self.run(program, arguments);
                self.folder = folder;
            }
            [] => {}
        }
        None
    }

    fn assign(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), if value.len() < MAX_WORD { value } else { UNKNOWN }.into());
    }

    fn run(&mut self, program: &str, arguments: &[&str]) {
        let name_of = |word: &str| {
            let name = word.rsplit('/').next().unwrap_or(word);
            if name == "." { name } else { name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') }.to_owned()
        };
        let is_runner = |name: &str| RUNNERS.contains(&name) || SHELLS.contains(&name);
        if program.contains('/') {
            self.name(program, true);
        }
        let mut runner = name_of(program);
        self.builds |= BUILDERS.contains(&&*runner);
        let mut arguments = arguments.iter().copied();
        while let Some(word) = arguments.next().filter(|_| is_runner(&runner)) {
            match word {
                "--directory" | "--cwd" | "-C" => self.folder.extend(arguments.next()),
                _ if SHELLS.contains(&&*runner) && word.starts_with('-') && word.ends_with('c') => {
                    self.list(&mut arguments.next().unwrap_or_default().chars().peekable(), None);
                    return;
                }
                "-c" | "-e" | "-p" if !SHELLS.contains(&&*runner) => return,
                "-m" if runner == "python" => {
                    let module = arguments.next().unwrap_or_default().replace('.', "/");
                    return ["{}.py", "{}/__main__.py"]
                        .iter()
                        .for_each(|file| self.name(&file.replace("{}", &module), false));
                }
                _ if VALUED.contains(&word) => {
                    arguments
                        .next()
                        .into_iter()
                        .filter(|value| has_script_extension(value.as_ref()))
                        .for_each(|value| self.name(value, false));
                }
                _ if word.starts_with('-') || word.contains('=') => {}
                _ if runner == "timeout" && word.starts_with(|c: char| c.is_ascii_digit()) => {}
                _ if runner == "run-parts" => return self.name(&format!("{word}/*"), true),
                _ => {
                    let is_path = word.starts_with(['.', '/']) || has_script_extension(word.as_ref());
                    runner = name_of(word);
                    if word.contains('/') || !is_runner(&runner) {
                        self.name(word, is_path);
                    }
                }
            }
        }
    }

    /// Takes a word as a file that is run. Unless it `is_path` for certain, the file has to be there.
    fn name(&mut self, word: &str, is_path: bool) {
        let (word, is_folder) = match word.rsplit_once('/') {
            Some((folder, name)) if name.contains('*') => (folder, true),
            _ => (word, false),
        };
        let start = self.setting.script.and_then(Path::parent).unwrap_or(self.setting.folder);
        let candidates = match word.strip_prefix(UNKNOWN).and_then(|rest| rest.strip_prefix('/')) {
            Some(rest) => [(self.setting.project.join(rest), false), (start.join(rest), false)],
            None => [(self.folder.join(word), is_path), (self.setting.folder.join(word), false)],
        };
        for (path, may_be_absent) in candidates {
            let is_plain = !fs::bytes(&path).contains(&0) && !word.contains(['*', '?']);
            let fits = || path.metadata().map_or(may_be_absent, |found| found.is_dir() == is_folder);
            let is_new = self.found.iter().all(|known| known.path != path);
            if is_plain && is_new && fits() && !self.setting.project.starts_with(fs::lexical(&path)) {
                self.found.push(Program { path, follows_build: self.builds });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_run_is_found_and_what_is_only_mentioned_is_not() {
        for (text, expected) in [
            ("./a && b/c x/y | tee d/e; cat f.sh >g/h", "a b/c"),
            ("\"$CLAUDE_PROJECT_DIR\"/a.sh; ${workspaceFolder}/b; ${CLAUDE_PROJECT_DIR:-.}/c", "a.sh b c"),
            ("A=1 env B=2 python3.12 -u a.py data.py; uv run --with x b.py; npx -y @s/p c.js", "a.py b.py"),
            ("ROOT=$(git rev-parse --show-toplevel)\nexec \"$ROOT/a\" \"$@\"", "a"),
            (". \"$(dirname -- \"$0\")/a\"; ${0%/*}/b; `dirname $0`/$(basename $0).local", "h/a h/b h/hook.local"),
            ("D=$(cd \"$(dirname \"${BASH_SOURCE[0]}\")/..\" && pwd); sh $D/a.sh", "a.sh"),
            ("\"$CODEX_HOME\"/a.sh; ${CODEX_HOME:-$HOME/.codex}/b", "own/a.sh own/b"),
            ("bash -ec 'cd d && ./a'; if [ -x b/c ]; then ./e; fi # ./f", "d/a e"),
            ("cat <<END\na/b\nEND\nL=(\nc/d\n)\ncase $x in e/f) ./g;; esac", "g"),
            ("for f in parts/*; do \"$f\"; done; for f in ./*; do $f; done; $X/a; echo \"$(./b)\"", "parts b"),
        ] {
            let project = Path::new("/no such/project");
            let script = project.join("h/hook");
            let host = &Host::from_vars([("CODEX_HOME", project.join("own"))]);
            let found = programs(text, Setting { project, folder: project, host, script: Some(&script) });
            let found = found.iter().map(|program| text_of(fs::lexical(&program.path).strip_prefix(project).unwrap()));
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{text}");
        }
    }
}
