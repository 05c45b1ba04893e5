//! Which changes to a repository's protected configuration the supervisor makes on git's behalf.

use super::config::{Config, Entry};
use super::remotes::{self, Reaches};

/// Keys that name no program, no file and no new place to send commits to.
const HARMLESS: &[(&str, &[&str])] = &[
    ("branch", &["merge", "rebase", "description", "vscode-merge-base"]),
    ("user", &["name", "email"]),
    // Git copies these from `.gitmodules`, which a command may edit anyway.
    ("submodule", &["url", "active", "branch"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("lfs", &["repositoryformatversion", "access", "locksverify"]),
    ("core", &["sparsecheckout", "sparsecheckoutcone"]),
    ("index", &["sparse"]),
];

const VERSION: &str = "core.repositoryformatversion";

fn is_harmless(entry: &Entry, old: &Config) -> bool {
    if entry.section == "branch" && ["remote", "pushremote"].contains(&entry.key.as_str()) {
        // The value may also be a URL, which would send the owner's next push elsewhere.
        let name = entry.value.as_deref().unwrap_or_default();
        let is_in_use =
            |known: &Entry| known.section == "branch" && known.key == entry.key && known.value == entry.value;
        return name == b"."
            || remotes::is_owners(old, name)
            || (old.entries.iter().any(is_in_use) && !remotes::is_added(old, name));
    }
    // A sparse checkout switches each worktree's own settings on, which are protected too. Switching them off would
    // drop the owner's.
    if (&*entry.section, &*entry.key) == ("extensions", "worktreeconfig") {
        return old.get("extensions.worktreeconfig").is_none();
    }
    // `ext::` and other remote helpers are programs.
    let names_helper =
        entry.key == "url" && entry.value.as_ref().is_some_and(|url| url.windows(2).any(|pair| pair == b"::"));
    !names_helper
        && HARMLESS.iter().any(|(section, keys)| entry.section == *section && keys.contains(&entry.key.as_str()))
}

/// The text to save, if `new` differs from `old` in harmless keys and in commands' own remotes alone. The other keys
/// must keep their values and their order.
pub(crate) fn harmless_change(old: &[u8], text: &[u8], reaches: Reaches) -> Option<Vec<u8>> {
    let (mut old, new) = (Config::parse(old)?, Config::parse(text)?);
    if old.entries == new.entries {
        return Some(text.to_vec());
    }
    // Git raises the version when it switches an extension on.
    if new.get(VERSION) == Some(b"1") && old.get(VERSION) == Some(b"0") {
        let is_version = |entry: &&mut Entry| VERSION.split_once('.') == Some((&entry.section, &entry.key));
        old.entries.iter_mut().filter(is_version).for_each(|entry| entry.value = Some(b"1".into()));
    }
    let is_added = |entry: &Entry| remotes::added_by(entry, &old).is_some();
    let matters = |entry: &&Entry| !is_harmless(entry, &old) && !is_added(entry);
    let mut added = new.entries.iter().filter(|entry| is_added(entry) && !old.entries.contains(entry));
    let is_harmless = old.entries.iter().filter(matters).eq(new.entries.iter().filter(matters))
        && added.all(|entry| remotes::is_allowed(entry, &old, reaches));
    if is_harmless { remotes::marked(text, &old) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn save(old: &str, new: &str) -> Option<String> {
        let saved = harmless_change(old.as_bytes(), new.as_bytes(), &|host, _| host == "example.com");
        saved.map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn a_remote_needs_a_url_that_can_only_mean_an_allowed_host() {
        for (url, is_allowed) in [
            ("https://example.com/a/b.git", true),
            ("ssh://git@example.com:2222/~a/b", true),
            ("git@example.com:a/b.git", true),
            ("https://other.test/a", false),
            ("https://example.com@other.test/a", false),
            ("https://other.test?@example.com/a", false),
            ("example.com::a", false),
            ("ssh://-oProxyCommand=x@example.com/a", false),
            ("example.com:-a", false),
            ("other://example.com/a", false),
            ("../a", false),
        ] {
            assert_eq!(save("", &format!("[remote \"a\"]\n\turl = {url}\n")).is_some(), is_allowed, "{url}");
        }
    }

    #[test]
    fn an_added_remote_keeps_its_mark_and_is_never_tracked() {
        let plain = "[remote \"a\"]\n\turl = https://example.com/r\n";
        let marked = save("", plain).unwrap();
        assert!(marked.contains(&format!("{}https://example.com/r", remotes::HELD_BACK)));
        assert_eq!(save(&marked, plain).as_ref(), Some(&marked));
        assert_eq!(save(&marked, &marked.replacen("/r", "/s", 1)), Some(marked.replace("/r", "/s")));
        assert_eq!(save(&marked, "").as_deref(), Some(""));
        for more in [
            "[branch \"x\"]\nremote = a",
            "[branch \"x\"]\npushRemote = a",
            "[remote]\npushDefault = a",
            "[remote \"a\"]\npushurl = https://example.com/r",
            "[remote \"a\"]\nfetch = +refs/heads/*:refs/heads/*",
            "[remote \"a\"]\nuploadpack = x",
        ] {
            assert_eq!(save(&marked, &format!("{marked}{more}\n")), None, "{more}");
        }
        let tracked = "[branch \"x\"]\nremote = a\n";
        assert_eq!(save(tracked, &format!("{tracked}{plain}")), None);
    }

    #[test]
    fn tracking_and_names_may_change_and_nothing_else() {
        let old = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://example.com/r\n";
        for (added, harmless) in [
            ("", true),
            ("[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x\n", true),
            ("[user]\n\tname = \"A; B\" # note\n", true),
            ("[branch \"x\"]\n\tremote = https://other.test/r\n", false),
            ("[core]\n\tpager = x\n", false),
            ("[user] name = a\n[core] fsmonitor = x\n", false),
            ("[user]\n\tname = a\r[core]\rpager = x\n", false),
            ("[user]\n\tsigningkey = x\n", false),
            ("[include]\n\tpath = x\n", false),
            ("[submodule \"s\"]\n\tupdate = !x\n", false),
            ("[submodule \"s\"]\n\turl = ext::x\n", false),
            ("[branch.x]\n\tmerge = y\n", false),
        ] {
            assert_eq!(save(old, &format!("{old}{added}")).is_some(), harmless, "{added}");
        }
        assert_eq!(save(old, "[core]\n\tbare = false\n"), None);
    }
}
