//! The settings that make git run a program.

use super::config::Entry;

/// A section, and its keys whose value is a command. `*` is any key. A subsection makes no difference.
const COMMANDS: &[(&str, &[&str])] = &[
    ("core", &["fsmonitor", "askpass", "gitproxy"]),
    ("filter", &["clean", "smudge", "process"]),
    ("diff", &["external", "textconv"]),
    ("merge", &["driver"]),
    ("interactive", &["difffilter"]),
    ("pager", &["*"]),
    ("remote", &["uploadpack", "receivepack", "vcs"]),
    ("difftool", &["path"]),
    ("mergetool", &["path"]),
    ("browser", &["path"]),
    ("man", &["path"]),
    ("imap", &["tunnel"]),
    ("instaweb", &["httpd"]),
    ("sendemail", &["smtpserver"]),
    ("lfs", &["path", "clean", "smudge"]),
];

/// How git names all other such keys: `core.sshCommand`, `hook.*.command`, `gpg.program`, `credential.helper`.
const ENDINGS: &[&str] = &["command", "cmd", "program", "helper", "editor", "pager", "hook", "browser"];

/// Keys that name no command, and lead git to one.
const INDIRECT: &[(&str, &[&str])] = &[
    ("core", &["hookspath"]),
    ("include", &["path"]),
    ("includeif", &["path"]),
    ("init", &["templatedir"]),
    // A strategy's name becomes part of a program's.
    ("pull", &["twohead", "octopus"]),
    ("branch", &["mergeoptions"]),
];

impl Entry {
    /// The section's name, also where it is written in the old form `[section.subsection]`.
    fn family(&self) -> &str {
        self.section.split('.').next().unwrap_or_default()
    }

    fn is_in(&self, table: &[(&str, &[&str])]) -> bool {
        table.iter().any(|(section, keys)| *section == self.family() && (keys.contains(&&*self.key) || *keys == ["*"]))
    }

    /// The shell command that this setting gives git to run.
    pub(crate) fn command(&self) -> Option<&[u8]> {
        let value = self.value.as_deref()?;
        let is_switch = ["", "true", "false", "yes", "no", "on", "off", "0", "1"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
        match (self.family(), &*self.key) {
            ("alias", _) | ("submodule", "update") => value.strip_prefix(b"!"),
            _ if is_switch => None,
            _ if self.is_in(COMMANDS) || ENDINGS.iter().any(|ending| self.key.ends_with(ending)) => {
                Some(value.strip_prefix(b"!").unwrap_or(value))
            }
            _ => None,
        }
    }

    /// Whether whoever wrote this setting could choose a program for git to run by it.
    pub(crate) fn runs_a_program(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default();
        match (self.family(), &*self.key) {
            // The usual way to switch hooks off.
            ("core", "hookspath") if value == b"/dev/null" => false,
            // `ext::` runs the rest of a URL.
            ("protocol", "allow") => self.subsection.as_deref().is_none_or(|name| name == b"ext") && value != b"never",
            // An alias may begin with `-c` and any setting.
            ("alias", _) => !value.first().is_some_and(u8::is_ascii_alphabetic),
            _ => self.command().is_some() || self.is_in(INDIRECT),
        }
    }

    /// The setting in git's syntax, under a header of its own.
    pub(crate) fn text(&self) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let escaped = text.iter().flat_map(|&byte| match byte {
                b'\n' => vec![b'\\', b'n'],
                b'"' | b'\\' => vec![b'\\', byte],
                _ => vec![byte],
            });
            [b' ', b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<u8>>()
        };
        let subsection = self.subsection.as_deref().map(quoted).unwrap_or_default();
        let value = self.value.as_deref().map(|value| [b" =", &quoted(value)[..]].concat()).unwrap_or_default();
        [b"[", self.section.as_bytes(), &subsection, b"]\n\t", self.key.as_bytes(), &value, b"\n"].concat()
    }
}

#[cfg(test)]
mod tests {
    use crate::git::Config;

    #[test]
    fn a_setting_runs_a_program_or_does_not_and_reads_back_as_it_was() {
        for (text, runs) in [
            ("[core]\nfsmonitor = ./x", true),
            ("[core]\nfsmonitor = true", false),
            ("[core]\nsshCommand = x", true),
            ("[filter.old]\nclean = x", true),
            ("[hook \"a\"]\ncommand = x", true),
            ("[includeIf \"onbranch:x\"]\npath = y", true),
            ("[alias]\nst = status", false),
            ("[alias]\nst = -c core.pager=x log", true),
            ("[protocol \"file\"]\nallow = always", false),
            ("[protocol]\nallow = always", true),
            ("[submodule \"a\\\"b\"]\nupdate = rebase", false),
            ("[user]\nname = \"a\\n[core]\\\\ \\\" #\"\nflag", false),
        ] {
            let entries = Config::parse(text.as_bytes()).unwrap().entries;
            assert_eq!(entries[0].runs_a_program(), runs, "{text}");
            let written: Vec<u8> = entries.iter().flat_map(|entry| entry.text()).collect();
            assert_eq!(Config::parse(&written).unwrap().entries, entries);
        }
    }
}
