//! The value that git itself would use for a setting: from every file in its order, under each include's condition.

use std::io;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::config::Entry;
use super::{Config, Repository, path_value};
use crate::{Host, fs};

/// Includes may form a loop.
const MAX_FILES: usize = 64;

struct Reader<'a> {
    host: &'a Host,
    repository: Option<&'a Repository>,
    files: usize,
    config: Config,
}

/// The file of ignore patterns that git adds to a worktree's own. It may not exist.
pub(crate) fn excludes_file(host: &Host, repository: Option<&Repository>) -> io::Result<Option<PathBuf>> {
    let mut reader = Reader { host, repository, files: 0, config: Config::default() };
    let system = host.var("GIT_CONFIG_NOSYSTEM").is_none().then(|| "/etc/gitconfig".into());
    let user = match host.absolute("GIT_CONFIG_GLOBAL") {
        Some(file) => [Some(file.to_owned()), None],
        None => ["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"].map(|file| host.locate(file)),
    };
    system.into_iter().chain(user.into_iter().flatten()).try_for_each(|file| reader.follow(&file))?;
    if let Some(repository) = repository {
        reader.read(&repository.common.join("config"), &repository.common)?;
        if reader.config.is_on("extensions.worktreeconfig") {
            reader.read(&repository.folder.join("config.worktree"), &repository.folder)?;
        }
    }
    Ok(match reader.config.get("core.excludesfile").map(|value| path_value(host, value)) {
        Some(path) => {
            path.and_then(|path| if path.is_absolute() { Some(path) } else { Some(repository?.worktree.join(path)) })
        }
        None => host.locate("$XDG_CONFIG_HOME/git/ignore"),
    })
}

impl Reader<'_> {
    fn follow(&mut self, file: &Path) -> io::Result<()> {
        match (fs::found(fs::existing(file))?, file.parent()) {
            (Some(real), Some(folder)) => self.read(&real, folder),
            _ => Ok(()),
        }
    }

    /// Relative includes start at `folder`.
    fn read(&mut self, file: &Path, folder: &Path) -> io::Result<()> {
        self.files += 1;
        for entry in Config::read(file)?.entries {
            let is_include = self.files < MAX_FILES && self.includes(&entry, folder)?;
            match entry.value.as_deref().and_then(|value| path_value(self.host, value)) {
                Some(path) if is_include => self.follow(&folder.join(path))?,
                _ => self.config.entries.push(entry),
            }
        }
        Ok(())
    }

    fn includes(&self, entry: &Entry, folder: &Path) -> io::Result<bool> {
        match (&*entry.section, &entry.subsection, &*entry.key) {
            ("include", None, "path") => Ok(true),
            ("includeif", Some(condition), "path") => self.holds(&String::from_utf8_lossy(condition), folder),
            _ => Ok(false),
        }
    }

    fn holds(&self, condition: &str, folder: &Path) -> io::Result<bool> {
        let Some(((kind, pattern), repository)) = condition.split_once(':').zip(self.repository) else {
            return Ok(false);
        };
        let below = if pattern.ends_with('/') { "**" } else { "" };
        Ok(match (kind, pattern.strip_prefix("remote.*.url:")) {
            ("gitdir" | "gitdir/i", _) => {
                let escaped = |path: PathBuf| path.to_str().map(globset::escape);
                let (start, rest) = match pattern.split_once('/') {
                    Some(("~", rest)) => (self.host.expand_home("~".as_ref()).and_then(escaped), rest),
                    Some((".", rest)) => (escaped(fs::resolve(folder)), rest),
                    Some(("", rest)) => (Some(String::new()), rest),
                    _ => (Some("**".into()), pattern),
                };
                let git_folder = fs::bytes(&repository.folder);
                start.is_some_and(|start| matches(&format!("{start}/{rest}{below}"), kind == "gitdir/i", git_folder))
            }
            ("onbranch", _) => {
                let head = fs::found(fs::read_direct(&repository.folder.join("HEAD"), 4096))?.unwrap_or_default();
                let branch = head.trim_ascii_end().strip_prefix(b"ref: refs/heads/");
                branch.is_some_and(|branch| matches(&format!("{pattern}{below}"), false, branch))
            }
            ("hasconfig", Some(pattern)) => {
                let config = repository.config()?;
                let urls = config.entries.iter().filter(|entry| entry.section == "remote" && entry.key == "url");
                urls.filter_map(|entry| entry.value.as_deref()).any(|url| matches(pattern, false, url))
            }
            _ => false,
        })
    }
}

fn matches(pattern: &str, any_case: bool, text: &[u8]) -> bool {
    let glob = GlobBuilder::new(pattern).literal_separator(true).case_insensitive(any_case).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(fs::from_bytes(text)))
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
            let expected = worktree.join(fs::from_bytes(git.unwrap().stdout.trim_ascii_end()));
            assert_eq!(
                excludes_file(&host, Repository::find(&host, &worktree).unwrap().as_ref()).unwrap(),
                Some(expected),
                "{user}{own}"
            );
        }
    }
}
