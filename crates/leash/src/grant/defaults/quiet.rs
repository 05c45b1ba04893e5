//! Refusals that are counted instead of listed, because the program tried a thing and carries on without it.

use std::path::Path;

use envelope_types::{Access, Denial, DenialKind};

use crate::core::rules::{Glob, Match};
use crate::error::Error;
use crate::fs;
use crate::grant::GrantSpec;
use crate::grant::pattern::Pattern;
use crate::host::Host;
use crate::host::row::{Attempt, is_one_of};
use crate::host::toolchains::column;
use crate::net::socket_name;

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

/// What the owner adds to the table of toolchains' own list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quiet {
    paths: Vec<Pattern>,
    /// Hosts, `*.suffix`, `host:port`, `unix:PATH` and the names of system calls.
    names: Vec<String>,
}

impl Quiet {
    pub(crate) fn new(spec: &GrantSpec, targets: &[String]) -> Result<Self, Error> {
        let patterns = targets.iter().map(|target| spec.pattern(Path::new(target)));
        let paths = patterns.map(|pattern| pattern.map(|pattern| pattern.with_base(fs::resolve(pattern.base()))));
        let names = targets.iter().map(|target| target.trim_end_matches('.').to_owned()).collect();
        Ok(Self { paths: paths.collect::<Result<_, _>>()?, names })
    }

    /// Whether the table expects this program to try this file.
    pub(crate) fn expects(host: &Host, path: &Path, access: Access, program: &str) -> bool {
        column(|row| row.quiet).any(|attempt| attempt.is(host, path, access, program))
    }

    /// The same for an address.
    pub(crate) fn expects_peer(denial: &Denial) -> bool {
        let is_by = |programs| denial.program.as_deref().is_some_and(|program| is_one_of(program, programs));
        denial.kind == DenialKind::Net
            && column(|row| row.quiet)
                .any(|attempt| attempt.paths.contains(&&*denial.target) && is_by(attempt.programs))
    }

    pub(crate) fn has_path(&self, path: &Path) -> bool {
        self.paths.iter().any(|pattern| pattern.compare(fs::bytes(path)) == Match::Yes)
    }

    pub(crate) fn has_name(&self, kind: DenialKind, target: &str) -> bool {
        let socket = socket_name(target);
        let has_host = kind == DenialKind::Net && socket.is_none();
        let host = if has_host { target.rsplit_once(':').map(|(host, _)| host) } else { None };
        socket.is_some_and(|path| SOCKETS.iter().any(|known| path.starts_with(known)) || self.has_path(Path::new(path)))
            || self.names.iter().any(|name| {
                let wild =
                    |host: &str| name.strip_prefix('*').is_some_and(|suffix| host.ends_with(&suffix.to_lowercase()));
                name.eq_ignore_ascii_case(target)
                    || host.is_some_and(|host| name.eq_ignore_ascii_case(host) || wild(host))
            })
    }
}

impl Attempt {
    pub(crate) fn is(&self, host: &Host, path: &Path, access: Access, program: &str) -> bool {
        let covers = |spelling: &&str| match (spelling.strip_prefix("**/"), spelling.strip_suffix('*')) {
            (Some(names), _) => path.ancestors().any(|above| above.ends_with(names)),
            (_, Some(start)) => host.locate(start).is_some_and(|start| fs::bytes(path).starts_with(fs::bytes(&start))),
            _ => host.locate(spelling).is_some_and(|folder| path.starts_with(fs::resolve(&folder))),
        };
        self.access.is_none_or(|expected| expected == access)
            && (self.programs.is_empty() || is_one_of(program, self.programs))
            && self.paths.iter().any(covers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_browsers_look_for_a_route_is_expected() {
        let tried = |target: &str, program| {
            Quiet::expects_peer(&Denial::new(DenialKind::Net, target, "").with_program(program))
        };
        assert!(tried("[2001:4860:4860::8888]:443", "chromium"));
        assert!(!tried("[2001:4860:4860::8888]:443", "curl") && !tried("example.com:443", "chromium"));
    }
}
