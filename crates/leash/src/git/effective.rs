//! The value that git itself would use for a setting: from every file in its order, under each include's condition.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::config::Entry;
use super::{Config, Repository, expand};
use crate::{Host, paths};

/// Includes may form a loop.
const MAX_FILES: usize = 64;

struct Reader<'a> {
    host: &'a Host,
    repository: Option<&'a Repository>,
    files: usize,
    config: Config,
}

/// The file of ignore patterns that git adds to a worktree's own. It may not exist.
pub(crate) fn excludes_file(host: &Host, repository: Option<&Repository>) -> Option<PathBuf> {
    let mut reader = Reader { host, repository, files: 0, config: Config::default() };
    let system = host.var("GIT_CONFIG_NOSYSTEM").is_none().then(|| "/etc/gitconfig".into());
    let user = match host.absolute("GIT_CONFIG_GLOBAL") {
        Some(file) => [Some(file.to_owned()), None],
        None => ["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"].map(|file| host.locate(file)),
    };
    system.into_iter().chain(user.into_iter().flatten()).for_each(|file| reader.follow(&file));
    if let Some(repository) = repository {
        reader.read(&repository.common.join("config"), &repository.common);
        if reader.config.is_on("extensions.worktreeconfig") {
            reader.read(&repository.folder.join("config.worktree"), &repository.folder);
        }
    }
    match reader.config.get("core.excludesfile").map(|value| expand(host.home(), value)) {
        Some(path) => {
            path.and_then(|path| if path.is_absolute() { Some(path) } else { Some(repository?.worktree.join(path)) })
        }
        None => host.locate("$XDG_CONFIG_HOME/git/ignore"),
    }
}

impl Reader<'_> {
    fn follow(&mut self, file: &Path) {
        if let (Ok(real), Some(folder)) = (paths::existing(file), file.parent()) {
            self.read(&real, folder);
        }
    }

    /// Relative includes start at `folder`.
    fn read(&mut self, file: &Path, folder: &Path) {
        self.files += 1;
        for entry in Config::read(file).entries {
            let included = entry.value.as_deref().filter(|_| self.files < MAX_FILES && self.includes(&entry, folder));
            match included.and_then(|value| expand(self.host.home(), value)) {
                Some(path) => self.follow(&folder.join(path)),
                None => self.config.entries.push(entry),
            }
        }
    }

    fn includes(&self, entry: &Entry, folder: &Path) -> bool {
        entry.key == "path"
            && match (&*entry.section, &entry.subsection) {
                ("include", None) => true,
                ("includeif", Some(condition)) => self.holds(&String::from_utf8_lossy(condition), folder) == Some(true),
                _ => false,
            }
    }

    fn holds(&self, condition: &str, folder: &Path) -> Option<bool> {
        let ((kind, pattern), repository) = (condition.split_once(':')?, self.repository?);
        let below = if pattern.ends_with('/') { "**" } else { "" };
        match kind {
            "gitdir" | "gitdir/i" => {
                let (start, rest) = match pattern.split_once('/') {
                    Some(("~", rest)) => (globset::escape(self.host.home()?.to_str()?), rest),
                    Some((".", rest)) => (globset::escape(paths::resolve(folder).to_str()?), rest),
                    Some(("", rest)) => (String::new(), rest),
                    _ => ("**".into(), pattern),
                };
                matches(&format!("{start}/{rest}{below}"), kind == "gitdir/i", paths::bytes(&repository.folder))
            }
            "onbranch" => {
                let head = paths::read_direct(&repository.folder.join("HEAD"), 4096).ok()?;
                matches(&format!("{pattern}{below}"), false, head.strip_prefix(b"ref: refs/heads/")?.trim_ascii_end())
            }
            "hasconfig" => {
                let (pattern, config) =
                    (pattern.strip_prefix("remote.*.url:")?, Config::read(&repository.common.join("config")));
                let urls = config.entries.iter().filter(|entry| entry.section == "remote" && entry.key == "url");
                Some(urls.filter_map(|entry| matches(pattern, false, entry.value.as_deref()?)).any(|is_it| is_it))
            }
            _ => None,
        }
    }
}

fn matches(pattern: &str, any_case: bool, text: &[u8]) -> Option<bool> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).case_insensitive(any_case).build().ok()?;
    Some(glob.compile_matcher().is_match(paths::from_bytes(text)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_excludes_file_is_the_one_that_git_names() {
        let set = |name: &str| format!("[core]\nexcludesFile = {name}\n");
        let when = |condition: &str| format!("{}[includeIf \"{condition}\"]\npath = more\n", set("~/first"));
        let cases = [
            (set("~/user"), String::new()),
            (set("~/user"), set(".git/own")),
            (format!("[include]\npath = more\n{}", set("~/last")), String::new()),
            (format!("{}[other]\nexcludesFile = ~/no\n[include]\npath = ~/more\n", set("~/first")), String::new()),
        ];
        let conditions = "gitdir:~/Work/ gitdir:~/work/ gitdir/i:~/work/ gitdir:./Work/app/.git gitdir:app/ gitdir:~/Work \
            onbranch:topic/ onbranch:topic hasconfig:remote.*.url:https://example.com/** hasconfig:remote.*.url:*.test";
        for (user, own) in cases.into_iter().chain(conditions.split_whitespace().map(|it| (when(it), String::new()))) {
            let folder = tempfile::tempdir().unwrap();
            let home = folder.path().canonicalize().unwrap();
            std::fs::write(home.join(".gitconfig"), &user).unwrap();
            std::fs::write(home.join("more"), set("~/included")).unwrap();
            let script = "git init -qb topic/x Work/app; cd Work/app; git remote add o https://example.com/a/b
                printf %s \"$0\" >>.git/config; git config --path core.excludesFile";
            let vars = [("HOME", home.clone().into()), ("PATH", std::env::var_os("PATH").unwrap())];
            let git = Command::new("sh")
                .args(["-ec", script, &own])
                .current_dir(&home)
                .env_clear()
                .envs(vars.clone())
                .output();
            let (host, worktree) = (Host::from_vars(vars), home.join("Work/app"));
            let expected = worktree.join(paths::from_bytes(git.unwrap().stdout.trim_ascii_end()));
            assert_eq!(
                excludes_file(&host, Repository::find(&host, &worktree).as_ref()),
                Some(expected),
                "{user}{own}"
            );
        }
    }
}
