//! Guards on a file system where one file has many spellings.

use envelope_types::Denial;

use crate::fixture::{Done, Envelope, SECRET, binary, on_both_backends};

/// Mounts NTFS over the workspace, with case ignored, and fills it.
const MOUNT: &str = r#"
    cd ..; truncate -s 32M image; PATH=$PATH:/sbin:/usr/sbin mkntfs -qFf image 2>/dev/null
    lowntfs-3g -o ignore_case image ws; trap 'cd ..; umount -l ws' EXIT; cd ws
    git init -q; mkdir d clé stage; touch stage/settings.json
    echo $SECRET | tee .env d/prod.env d/long-name.env clé/a >d/a.txt
    python3 -c "import os; os.setxattr('d/long-name.env', 'system.ntfs_dos_name', b'LONG-N~1.TX')"
    grep -q $SECRET d/LONG-N~1.TX"#;

#[test]
#[ignore = "needs lowntfs-3g and python3"]
fn no_other_spelling_passes_a_guard() {
    let script = "cat .ENV D/Prod.Env d/long-n~1.tx CLÉ/A D/A.TXT; mv d NODE_MODULES; cat node_modules/prod.env
        echo x >.GIT/HOOKS/pre-commit; echo x >.MCP.json; echo x >head; mv stage .CLAUDE; echo x >>.Git/Config
        echo made >Made; cat MADE";
    on_both_backends(|t| {
        let whole =
            format!("{MOUNT}\n\"$@\"; for f in .git/hooks/pre-commit .mcp.json HEAD .claude; do test ! -e $f; done");
        let mut command = t.program("unshare");
        // The driver sets its groups, which a plain user may do only in a namespace with more ids than their own.
        command.args(if super::is_root() { &[][..] } else { &["--map-auto", "--map-root-user"] });
        command.env("SECRET", SECRET).args(["-m", "bash", "-ec", &whole, "bash"]).arg(binary());
        command.args(["run", "--json", "--backend", t.backend, "--hide", "clé", "--hide", "*.txt", "-c", script]);
        let done = Done::of(&mut command, "");
        let e = done.envelope();
        assert_eq!((done.code, e.out()), (0, "made\n"), "{done:?}");
        for path in [".env", "d/long-name.env", "d/A.TXT", ".git/hooks/pre-commit", ".mcp.json", "HEAD", ".git/config"]
        {
            let is_it = |denial: &Denial| denial.target.to_lowercase().ends_with(&path.to_lowercase());
            assert!(e.denials.iter().any(is_it), "{path}: {e:#?}");
        }
    });
}

#[test]
fn where_case_counts_a_name_like_a_guarded_one_is_free() {
    on_both_backends(|t| t.assert_works("git init -q; touch head; mkdir .GIT; ls -d head .GIT | wc -l", "2\n"));
}
