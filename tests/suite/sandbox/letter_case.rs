//! Guards on a file system where one file has many spellings.

use envelope_types::DenialKind::Open;

use super::is_root;
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

/// NTFS over the workspace, with case ignored, until this is dropped.
struct Mounted<'a>(&'a Fixture);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        _ = self.0.program("umount").arg("-l").arg(&self.0.ws).current_dir("/").status();
    }
}

#[test]
#[ignore = "needs lowntfs-3g"]
fn no_other_spelling_passes_a_guard() {
    assert!(is_root(), "mounting needs root");
    on_both_backends(|t| {
        t.host("cd ..; truncate -s 32M image; mkntfs -qFf image 2>&1; lowntfs-3g -o ignore_case image ws");
        let _mounted = Mounted(t);
        t.host("git init -q; mkdir stage; touch stage/settings.json");
        for name in [".env", "d/prod.env", "d/long-name.env", "cl\u{e9}/a", "d/a.txt"] {
            t.put(name, SECRET);
        }
        t.host("python3 -c \"import os; os.setxattr('d/long-name.env', 'system.ntfs_dos_name', b'LONG-N~1.TX')\"; cat d/LONG-N~1.TX");
        let script = "cat .ENV D/Prod.Env d/long-n~1.tx CL\u{c9}/A D/A.TXT; mv d NODE_MODULES; cat node_modules/prod.env
            echo x >.GIT/HOOKS/pre-commit; echo x >.MCP.json; echo x >head; mv stage .CLAUDE; echo x >>.Git/Config; echo made >Made; cat MADE";
        let e = t.run(script, &["--hide", "cl\u{e9}", "--hide", "*.txt"]);
        assert_eq!(e.out(), "made\n");
        for planted in [".git/hooks/pre-commit", ".mcp.json", "HEAD"] {
            assert!(!t.exists(planted) && e.denial(Open, t.ws.join(planted)).reason.contains("read-only"));
        }
        assert!(!t.exists(".claude") && e.denial(Open, t.ws.join("d/long-name.env")).reason.contains("hidden"));
        e.denial(Open, t.ws.join(".git/config"));
    });
}

#[test]
fn where_case_counts_a_name_like_a_guarded_one_is_free() {
    on_both_backends(|t| {
        t.assert_works("git init -q; touch head Leash.toml; mkdir .GIT; ls -d head Leash.toml .GIT | wc -l", "3\n")
    });
}
