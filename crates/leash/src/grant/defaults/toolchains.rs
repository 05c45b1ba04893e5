//! Read access to the programs on `PATH`, and to what they need.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::core::rules::{Effect, Rule};
use crate::grant::GrantSpec;
use crate::host::toolchains::column;
use crate::{fs, text};

/// What an installation prefix holds beside `bin`. The rest of an unmarked folder may be anyone's project.
const PREFIX_PARTS: &[&str] = &["lib", "lib64", "libexec", "include", "share"];

/// Large folders that the system's packages fill, whose links stay within the system.
const SYSTEM_PROGRAMS: &[&str] = &["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix", "/gnu", "/snap", "/mnt"];

struct Found<'a> {
    spec: &'a GrantSpec,
    rules: Vec<Rule>,
    seen: BTreeSet<PathBuf>,
}

pub(crate) fn rules(spec: &GrantSpec) -> io::Result<Vec<Rule>> {
    let mut found = Found { spec, rules: vec![], seen: BTreeSet::new() };
    for (place, what) in column(|row| row.read) {
        spec.host.locate(place).map(|path| found.grant(&path, what));
    }
    for (_, place, what) in column(|row| row.read_for).filter(|(file, ..)| spec.is_in_workspace(Path::new(file))) {
        let Some(path) = spec.host.locate(place) else { continue };
        match place.rsplit_once('/').filter(|(_, name)| name.contains('*')).zip(path.parent()) {
            Some(((_, pattern), folder)) => {
                let entries = fs::entries(folder)?.into_iter();
                let fitting = entries.filter(|entry| text::fits(pattern, entry.file_name().as_encoded_bytes()));
                fitting.for_each(|entry| _ = found.grant(&entry.path(), what));
            }
            None => _ = found.grant(&path, what),
        }
    }
    for path in column(|row| row.certificates).filter_map(|name| spec.host.absolute(name)) {
        found.grant(path, "certificates that the environment names");
    }
    for path in spec.git.files() {
        found.grant(path, "git's user configuration");
    }
    for folder in spec.host.search_path().collect::<BTreeSet<_>>() {
        found.search_folder(&folder)?;
    }
    for folder in spec.workspace.iter().flat_map(|workspace| workspace.ancestors().skip(1)) {
        let is_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        let inherited = column(|row| row.inherited).map(|name| folder.join(name)).filter(is_file);
        let direct = inherited.filter(|path| fs::existing(path).is_ok_and(|real| real == *path));
        found.rules.extend(direct.map(|path| Rule::new(Effect::Read, path, "a setting that the workspace inherits")));
    }
    Ok(found.rules)
}

impl Found<'_> {
    /// Returns the real path if it is new, and outside what a confined command can write.
    fn grant(&mut self, path: &Path, what: &'static str) -> Option<PathBuf> {
        if !self.seen.insert(path.to_owned()) {
            return None;
        }
        let real = self.spec.trusted(path)?;
        if self.spec.host.is_too_wide(&real) || self.spec.is_writable(&real) {
            return None;
        }
        self.rules.push(Rule::new(Effect::Read, &real, what));
        Some(real)
    }

    fn search_folder(&mut self, folder: &Path) -> io::Result<()> {
        let is_system = |path: &Path| SYSTEM_PROGRAMS.iter().any(|system| path.starts_with(system));
        if is_system(folder) && !folder.starts_with("/mnt") {
            return Ok(());
        }
        self.seen.remove(folder);
        let Some(folder) = self.grant(folder, "a folder on PATH").filter(|real| !is_system(real)) else {
            return Ok(());
        };
        self.toolchain_of(&folder);
        let links = fs::entries(&folder)?.into_iter();
        let targets = links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        for target in targets.filter_map(|entry| std::fs::read_link(entry.path()).ok()).collect::<BTreeSet<_>>() {
            self.program(&folder.join(target));
        }
        Ok(())
    }

    /// A program that a link on `PATH` leads to.
    fn program(&mut self, path: &Path) {
        if path.starts_with("/usr") || !path.is_file() {
            return;
        }
        let Some(real) = self.grant(path, "a program on PATH") else { return };
        // A package manager's script needs its whole package, and the packages beside it.
        if let Some(modules) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            self.grant(modules, "the packages of a program on PATH");
        }
        for folder in [path, &real].into_iter().filter_map(Path::parent) {
            self.toolchain_of(&fs::lexical(folder));
        }
    }

    fn toolchain_of(&mut self, folder: &Path) {
        const WHAT: &str = "the toolchain of a program on PATH";
        let holds_programs = ["bin", "sbin", "shims", "condabin"].iter().any(|name| folder.ends_with(name));
        let Some(prefix) = folder.parent() else { return };
        // `~/.local/share` is every application's private data.
        let is_shared = self.spec.host.is_too_wide(prefix) || prefix.ends_with(".local") || prefix.starts_with("/usr");
        if !holds_programs || is_shared || self.seen.contains(prefix) {
            return;
        }
        if !column(|row| row.markers).any(|marker| prefix.join(marker).exists())
            || prefix.join(".git").exists() && !folder.ends_with("shims")
        {
            self.seen.insert(prefix.to_owned());
            PREFIX_PARTS.iter().for_each(|part| _ = self.grant(&prefix.join(part), WHAT));
        } else if self.grant(prefix, WHAT).is_some() {
            // A virtualenv's interpreter is a link to the Python that made it.
            if let Ok(python) =
                std::fs::read_link(folder.join("python3")).and_then(|_| std::fs::canonicalize(folder.join("python3")))
            {
                self.program(&python);
            }
        }
    }
}
