//! Refusals that are counted instead of listed, because the program tried a thing and carries on without it.
//!
//! `docs/sandbox.md` has this table for users.

use std::path::Path;

use envelope_types::{Access, DenialKind};

use super::Terms;
use super::pattern::{Pattern, Reach};
use crate::{Error, Host, paths};

/// What is tried, and by which programs. A read of a user's file always names its programs, so that `cat` is listed.
struct Row {
    access: Option<Access>,
    place: Place,
    programs: &'static [&'static str],
}

enum Place {
    /// This path and all under it.
    Under(&'static str),
    /// Each path that is spelled so at its start.
    Starting(&'static str),
    /// Any path with this component.
    Component(&'static str),
}
use Place::{Component, Starting, Under};

const ANY: &[&str] = &[];
const NPM: &[&str] = &["npm", "npx", "pnpm", "yarn", "node", "corepack", "bun", "MainThread"];
const PIP: &[&str] = &["pip", "python", "uv"];
const SHELLS: &[&str] = &["bash", "sh", "dash", "zsh", "fish"];
const READLINE: &[&str] = &["bash", "python", "gdb", "sqlite3", "psql", "node", "less", "irb"];
const POSTGRES: &[&str] = &["psql", "pg", "createdb", "dropdb"];
const EDITORS: &[&str] = &["vi", "nvim", "nano", "less"];

const fn read(place: Place, programs: &'static [&'static str]) -> Row {
    Row { access: Some(Access::Read), place, programs }
}

const fn write(place: Place, programs: &'static [&'static str]) -> Row {
    Row { access: Some(Access::Write), place, programs }
}

const fn both(place: Place, programs: &'static [&'static str]) -> Row {
    Row { access: None, place, programs }
}

const TABLE: &[Row] = &[
    // Caches inside a read-only toolchain.
    write(Component("__pycache__"), ANY),
    write(Under("$CARGO_HOME/registry/index"), &["cargo"]),
    both(Under("$CARGO_HOME/.global-cache"), &["cargo"]),
    write(Under("$CARGO_HOME/.package-cache"), &["cargo"]),
    write(Under("$CARGO_HOME/.package-cache-mutate"), &["cargo"]),
    write(Under("$PYENV_ROOT/shims"), &["bash"]),
    write(Under("$XDG_CONFIG_HOME/go/telemetry"), ANY),
    write(Under("/var/cache/fontconfig"), ANY),
    // Optional settings, which may hold tokens.
    read(Under("~/.npmrc"), NPM),
    read(Under("~/.yarnrc"), NPM),
    read(Under("~/.yarnrc.yml"), NPM),
    read(Under("$XDG_CONFIG_HOME/pnpm"), NPM),
    read(Under("$XDG_CONFIG_HOME/pip"), PIP),
    read(Under("$XDG_CONFIG_HOME/uv"), &["uv"]),
    read(Under("~/.pip"), PIP),
    read(Under("~/.pydistutils.cfg"), PIP),
    read(Under("~/.netrc"), &["pip", "python", "uv", "git", "curl", "wget", "go"]),
    read(Under("~/.curlrc"), &["curl"]),
    read(Under("$XDG_CONFIG_HOME/curlrc"), &["curl"]),
    read(Under("~/.wgetrc"), &["wget"]),
    both(Under("~/.wget-hsts"), &["wget"]),
    read(Under("~/.sqliterc"), &["sqlite3"]),
    read(Under("~/.gdbinit"), &["gdb"]),
    read(Under("$XDG_CONFIG_HOME/gdb"), &["gdb"]),
    read(Under("~/.jq"), &["jq"]),
    read(Under("~/.manpath"), &["man", "manpath"]),
    read(Under("~/.proverc"), &["prove"]),
    read(Under("~/.mime.types"), &["python", "java"]),
    both(Under("$XDG_CONFIG_HOME"), &["top", "htop"]),
    // Start-up and history files of interactive programs.
    read(Under("~/.bashrc"), SHELLS),
    read(Under("~/.bash_profile"), SHELLS),
    read(Under("~/.bash_logout"), SHELLS),
    read(Under("~/.profile"), SHELLS),
    read(Under("~/.zshenv"), SHELLS),
    read(Under("~/.zshrc"), SHELLS),
    read(Under("~/.inputrc"), READLINE),
    both(Starting("~/.python_history"), READLINE),
    read(Under("~/.psqlrc"), &["psql"]),
    read(Under("~/.pdbrc"), &["python", "pytest"]),
    read(Under("~/.lesskey"), &["less"]),
    read(Under("~/.vimrc"), EDITORS),
    read(Under("~/.vim"), EDITORS),
    read(Under("~/.nanorc"), EDITORS),
    both(Under("~/.viminfo"), EDITORS),
    write(Under("~/.viminfo.tmp"), EDITORS),
    // The C library's and systemd's look at who is logged in, and which users exist.
    read(Under("/run/utmp"), ANY),
    read(Under("/run/systemd"), ANY),
    // Debian's wrapper looks for a local cluster, with a Perl function that reads root's password entry too.
    read(Under("/etc/shadow"), POSTGRES),
    read(Under("/var/lib/postgresql"), POSTGRES),
];

/// The name-service daemons that the C library asks before it reads the files, and the system log.
const SOCKETS: &[&str] = &[
    "/run/nscd/",
    "/var/run/nscd/",
    "/run/systemd/userdb/",
    "/run/systemd/resolve/",
    "/run/systemd/io.",
    "/var/lib/sss/pipes/",
    "/run/systemd/journal/",
    "/dev/log",
];

/// The table, and what the operator adds to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quiet {
    paths: Vec<Pattern>,
    /// Hosts, `*.suffix`, `host:port`, `unix:PATH` and the names of system calls.
    names: Vec<String>,
}

impl Quiet {
    pub(super) fn new(terms: &Terms, targets: &[String]) -> Result<Self, Error> {
        let patterns = targets.iter().map(|target| terms.pattern(Path::new(target)));
        let paths = patterns.map(|pattern| pattern.map(|pattern| pattern.with_base(paths::resolve(pattern.base()))));
        let names = targets.iter().map(|target| target.trim_end_matches('.').to_owned()).collect();
        Ok(Self { paths: paths.collect::<Result<_, _>>()?, names })
    }

    /// Whether the table expects this program to try this file.
    pub(crate) fn expects(host: &Host, path: &Path, access: Access, program: &str) -> bool {
        // `python3.12`, `vim.basic`, `npm install` and `git-remote-http` are all their first word.
        let is = |name: &&str| {
            program
                .strip_prefix(name)
                .is_some_and(|rest| !rest.starts_with(char::is_alphabetic) || *name == "vi" && rest.starts_with('m'))
        };
        TABLE.iter().any(|row| {
            row.access.is_none_or(|expected| expected == access)
                && (row.programs.is_empty() || row.programs.iter().any(is))
                && match row.place {
                    Under(place) => host.locate(place).is_some_and(|place| path.starts_with(paths::resolve(&place))),
                    Starting(start) => {
                        host.locate(start).is_some_and(|start| paths::bytes(path).starts_with(paths::bytes(&start)))
                    }
                    Component(name) => path.iter().any(|component| component == name),
                }
        })
    }

    pub(crate) fn has_path(&self, path: &Path) -> bool {
        self.paths.iter().any(|pattern| pattern.reach(paths::bytes(path)) == Reach::Matches)
    }

    pub(crate) fn has_name(&self, kind: DenialKind, target: &str) -> bool {
        let socket = target.strip_prefix("unix:");
        let host =
            target.rsplit_once(':').filter(|_| kind == DenialKind::Net && socket.is_none()).map(|(host, _)| host);
        socket.is_some_and(|path| SOCKETS.iter().any(|known| path.starts_with(known)) || self.has_path(Path::new(path)))
            || self.names.iter().any(|name| {
                let wild =
                    |host: &str| name.strip_prefix('*').is_some_and(|suffix| host.ends_with(&suffix.to_lowercase()));
                name.eq_ignore_ascii_case(target)
                    || host.is_some_and(|host| name.eq_ignore_ascii_case(host) || wild(host))
            })
    }
}
