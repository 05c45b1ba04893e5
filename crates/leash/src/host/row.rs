//! What a row of the table of toolchains can say.

use envelope_types::Access;

pub(super) type Names = &'static [&'static str];
type Pairs = &'static [(&'static str, &'static str)];

/// One toolchain, or one family of programs.
pub(crate) struct Toolchain {
    /// A variable that names one of its folders, and where that folder is when the variable is not set.
    pub(crate) folders: Pairs,
    /// The host's variables that commands inherit. A name that ends in `*` is a prefix.
    pub(crate) pass: Names,
    /// Variables that keep it from trying what would be refused.
    pub(crate) set: Pairs,
    /// Variables to set when there is no terminal, and so nobody to page for or to answer.
    pub(crate) unattended: Pairs,
    /// What commands may read, and what it is. A folder that also holds credentials is listed in parts.
    pub(crate) read: Pairs,
    /// The same, only for a workspace that has the first file. A `*` in the path's last name stands for anything.
    pub(crate) read_for: &'static [(&'static str, &'static str, &'static str)],
    /// Files that it looks for in each folder above the workspace. Some tools stop at one that they cannot read.
    pub(crate) inherited: Names,
    /// More names that it finds by itself in `/tmp`, by looking upward or because it keeps them there. One `*` may stand
    /// for anything. Commands may not take these in the host's `/tmp`.
    pub(crate) in_tmp: Names,
    /// How names in `/tmp` start that end in a process's id. A command may take those of its own processes.
    pub(crate) per_process: Names,
    /// A folder with one of these in it is an installation, and is readable as a whole if its `bin` is on `PATH`.
    pub(crate) markers: Names,
    /// Files that mark a package's root.
    pub(crate) manifests: Names,
    /// A variable that moves what it would write in the home folder, and the name for that in the private cache.
    pub(crate) cache: Pairs,
    /// Variables that move what it would keep in `/tmp`. They get the value of `TMPDIR`.
    pub(crate) temporary: Names,
    /// A variable to point at a folder of the host's downloads, if that folder exists.
    pub(crate) host_cache: Pairs,
    /// The host's downloads that appear in the private cache too.
    pub(crate) seeds: &'static [Seed],
    /// Files with its tokens, which stay hidden even inside a granted folder.
    pub(crate) credentials: Names,
    /// Closed files that mix settings with tokens. The programs that `quiet` names for one read these keys of it, and
    /// no others. One `*` in a key stands for anything.
    pub(crate) settings: &'static [(&'static str, Format, Names)],
    /// Readable files that mix settings with tokens. Every program reads them without the lines that hold one.
    pub(crate) may_hold_tokens: Names,
    /// Variables that name a file or a folder of certificates. Each is passed on, and what it names may be read.
    pub(crate) certificates: Names,
    /// Variables that name its PEM file of roots. They get the proxy's bundle when a host is routed.
    pub(crate) ca_bundle: Names,
    /// Variables that choose its proxy, in any letter case. The host's values never pass.
    pub(crate) proxy: Names,
    /// What it tries and carries on without. Such a refusal is counted instead of listed.
    pub(crate) quiet: &'static [Attempt],
    /// Protected files that it writes anew with the content that they have. It gets a copy to write to.
    pub(crate) rewrites: &'static [Attempt],
    /// Its programs that start a sandbox of their own, and the setting that stops them.
    pub(crate) own_sandbox: &'static [(Names, &'static str)],
    /// Its programs that look into every file unasked, and how the names of the threads that do so start.
    pub(crate) indexers: &'static [(Names, &'static str)],
}

/// A file or folder of the host's that is repeated in the private cache, with real folders and links to the files.
pub(crate) struct Seed {
    /// It is done if the workspace has one of these files or manifests, and again when one changes. Empty for always.
    pub(crate) when: Names,
    /// A single file is copied into `to`.
    pub(crate) from: &'static str,
    pub(crate) to: &'static str,
    /// How deep the tool adds names of its own. Folders below that are links too.
    pub(crate) depth: u8,
    /// The names of the files that it changes in place, which are copied. One `*` stands for anything.
    pub(crate) copies: Names,
    /// The names that are left out, such as locks.
    pub(crate) skips: Names,
}

/// The syntax of a file of settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Ini,
    Yaml,
    Xml,
}

/// An access that some programs are expected to try.
pub(crate) struct Attempt {
    /// `None` for both reading and writing.
    pub(crate) access: Option<Access>,
    /// A path covers all under it, `PATH*` each path that starts so, and `**/NAME` each path with that component.
    /// An address with its port stands for a connection.
    pub(crate) paths: Names,
    /// Empty for any program. A read of the owner's files always names its programs, so that `cat` is listed.
    pub(crate) programs: Names,
}

/// `python3.12`, `vim.basic`, `npm install` and `git-remote-http` are all their first word.
pub(crate) fn is_one_of(program: &str, names: &[&str]) -> bool {
    names.iter().any(|name| {
        program
            .strip_prefix(name)
            .is_some_and(|rest| !rest.starts_with(char::is_alphabetic) || *name == "vi" && rest.starts_with('m'))
    })
}

pub(super) const fn reads(programs: Names, paths: Names) -> Attempt {
    Attempt { access: Some(Access::Read), paths, programs }
}

pub(super) const fn writes(programs: Names, paths: Names) -> Attempt {
    Attempt { access: Some(Access::Write), paths, programs }
}

pub(super) const fn uses(programs: Names, paths: Names) -> Attempt {
    Attempt { access: None, paths, programs }
}

#[rustfmt::skip]
pub(super) const NONE: Toolchain = Toolchain {
    folders: &[], pass: &[], set: &[], unattended: &[], read: &[], read_for: &[], inherited: &[], in_tmp: &[],
    per_process: &[], markers: &[], manifests: &[], cache: &[], host_cache: &[], seeds: &[],
    credentials: &[], settings: &[], certificates: &[], ca_bundle: &[], proxy: &[], quiet: &[], rewrites: &[],
    may_hold_tokens: &[], temporary: &[], own_sandbox: &[], indexers: &[],
};

pub(super) const SEED: Seed = Seed { when: &[], from: "", to: "", depth: 0, copies: &[], skips: &[] };
