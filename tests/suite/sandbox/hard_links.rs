//! A file that has a second name outside the grant.

use crate::fixture::{Envelope, SECRET, on_both_backends};

#[test]
fn no_change_reaches_a_name_outside_the_grant() {
    on_both_backends(|t| {
        for place in ["node_modules/x", "src"] {
            for (script, output) in [
                ("echo -n + >>f; wc -c <f", "17\n"),
                ("truncate -s 1 f; cat f", "d"),
                ("chmod 700 f; stat -c %a f", "700\n"),
                ("ln f g; echo x >g; cat g", "x\n"),
                ("mv f $TMPDIR; echo x >$TMPDIR/f; cat $TMPDIR/f", "x\n"),
            ] {
                t.host(&format!(
                    "rm -rf {place}; mkdir -p {place}; chmod 644 ../outside/file; ln ../outside/file {place}/f"
                ));
                t.assert_works(&format!("cd {place}; {script}"), output);
                assert_eq!(
                    t.host("stat -c %a ../outside/file; cat ../outside/file"),
                    format!("644\n{SECRET}"),
                    "{script}"
                );
            }
        }
        t.host("ln ../outside/file f");
        assert!(t.run("exec 3<f; rm f; echo x >/proc/self/fd/3", &[]).denied);
        assert_eq!(t.read("../outside/file"), SECRET);
    });
}

#[test]
fn names_inside_the_grant_stay_one_file_and_an_edit_can_be_undone() {
    on_both_backends(|t| {
        t.host("mkdir d; echo 1 >a; ln a d/b; ln ../outside/file shared");
        let e = t.run("echo 2 >>a; echo 3 >c; ln c e; echo 4 >>e; cat d/b c; echo x >shared", &[]);
        assert_eq!((e.out(), e.denied), ("1\n2\n3\n4\n", false));
        assert_eq!((t.cli(&["undo"]).code, &*t.read("shared"), &*t.read("d/b")), (0, SECRET, "1\n"));
    });
}
