//! Which changes to a repository's protected configuration the supervisor makes on git's behalf.

use super::config::{Config, Entry};

/// Keys that name no program, no file and no new place to send commits to.
const HARMLESS: &[(&str, &[&str])] = &[
    ("branch", &["merge", "rebase", "description", "vscode-merge-base"]),
    ("user", &["name", "email"]),
    // Git copies these from `.gitmodules`, which a command may edit anyway.
    ("submodule", &["url", "active", "branch"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("lfs", &["repositoryformatversion"]),
];

fn is_harmless(entry: &Entry, old: &Config) -> bool {
    if entry.section == "branch" && ["remote", "pushremote"].contains(&entry.key.as_str()) {
        // The value may also be a URL, which would send the owner's next push elsewhere.
        let is_remote = |remote: &Entry| {
            remote.section == "remote" && remote.subsection.is_some() && remote.subsection == entry.value
        };
        let is_in_use =
            |known: &Entry| known.section == "branch" && known.key == entry.key && known.value == entry.value;
        return entry.value.as_deref() == Some(b".")
            || old.entries.iter().any(|known| is_remote(known) || is_in_use(known));
    }
    // `ext::` and other remote helpers are programs.
    let names_helper =
        entry.key == "url" && entry.value.as_ref().is_some_and(|url| url.windows(2).any(|pair| pair == b"::"));
    !names_helper
        && HARMLESS.iter().any(|(section, keys)| entry.section == *section && keys.contains(&entry.key.as_str()))
}

/// Whether `new` differs from `old` in harmless keys alone. The others must keep their values and their order.
pub(crate) fn is_harmless_change(old: &[u8], new: &[u8]) -> bool {
    let (Some(old), Some(new)) = (Config::parse(old), Config::parse(new)) else { return false };
    let matters = |entry: &&Entry| !is_harmless(entry, &old);
    old.entries.iter().filter(matters).eq(new.entries.iter().filter(matters))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(is_harmless_change(old.as_bytes(), format!("{old}{added}").as_bytes()), harmless, "{added}");
        }
        assert!(!is_harmless_change(old.as_bytes(), b"[core]\n\tbare = false\n"));
    }
}
