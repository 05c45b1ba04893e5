//! Every refusal is recorded, by whatever route it was tried, and nothing else is.

use envelope_types::Access::{Read, Write};
use envelope_types::DenialKind::{Exec, Open, Syscall};
use libc::*;

use super::{is_root, state_of};
use crate::fixture::{Envelope, SECRET, on_both_backends};

#[test]
fn every_route_to_a_file_is_refused_and_named() {
    let call = |number: c_long, arguments: &str| format!("probe call {number} {arguments}");
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
    let mut routes = vec![
        ("cat $O/file".to_owned(), "file", Read),
        ("cd ../outside/dir; cat .././file".into(), "file", Read),
        ("ln -s $O l1; cat l1/file".into(), "file", Read),
        ("ln -s ../outside/file l2; ln -s l2 l3; cat l3".into(), "file", Read),
        ("cat /proc/self/root$O/file".into(), "file", Read),
        ("cd $O; cat /proc/thread-self/cwd/file".into(), "file", Read),
        ("exec 5<$O; cat /dev/fd/5/file".into(), "file", Read),
        (call(SYS_openat, "\"<$O\" file 0"), "file", Read),
        (call(SYS_openat2, "\"<$O\" /file [0,0,16] 24"), "file", Read),
        ("echo >$O/new".into(), "new", Write),
        ("echo >>$O/file".into(), "file", Write),
        ("ln -s $O/new l4; echo >l4".into(), "new", Write),
        ("mkdir $O/new".into(), "new", Write),
        ("mkfifo $O/new".into(), "new", Write),
        ("rmdir $O/dir".into(), "dir", Write),
        ("rm -f $O/file".into(), "file", Write),
        ("ln -s x $O/new".into(), "new", Write),
        ("ln mine $O/new".into(), "new", Write),
        ("ln $O/file linked".into(), "file", Write),
        ("mv mine $O/new".into(), "new", Write),
        ("mv $O/file taken".into(), "file", Write),
        ("chmod 600 $O/file".into(), "file", Write),
        ("chown $(id -u) $O/file".into(), "file", Write),
        ("probe serve unix $O/new".into(), "new", Write),
        (call(SYS_truncate, "$O/file 0"), "file", Write),
        (call(SYS_utimensat, "-100 $O/file 0 0"), "file", Write),
        (call(SYS_setxattr, "$O/file user.a b 1 0"), "file", Write),
        (call(SYS_fchmod, "\"<$O/dir\" 448"), "dir", Write),
        (call(SYS_openat, &format!("-100 $O/dir {} 384", O_TMPFILE | O_WRONLY)), "dir", Write),
    ];
    #[cfg(target_arch = "x86_64")]
    routes.extend([
        (call(SYS_open, "$O/file 0"), "file", Read),
        (call(SYS_creat, "$O/new 384"), "new", Write),
        (call(SYS_rename, "mine $O/new"), "new", Write),
        (call(SYS_unlink, "$O/file"), "file", Write),
        (call(SYS_utimes, "$O/file 0"), "file", Write),
    ]);
    on_both_backends(|t| {
        t.with_probe().host("mkdir ../outside/dir; touch mine");
        let before = state_of(&t.outside);
        for (route, target, access) in &routes {
            let e = t.run(&format!("O={}; ({route}) 2>/dev/null; true", t.outside.display()), &[]);
            assert!(e.denials.len() == 1 && !e.out().contains(SECRET), "{route}: {e:#?}");
            assert_eq!(e.denial(Open, t.outside.join(target)).access, Some(*access), "{route}");
            assert_eq!(state_of(&t.outside), before, "{route}");
        }
    });
}

#[test]
fn a_static_program_is_seen_too() {
    on_both_backends(|t| {
        t.put("s.c", "#include <stdio.h>\nint main(void) { return fopen(\"../outside/file\", \"r\") != 0; }");
        t.host("cc -static -o s s.c");
        let e = t.run("./s", &[]);
        assert_eq!((e.exit_code, e.denial(Open, t.outside.join("file")).program.as_deref()), (Some(0), Some("s")));
    });
}

#[test]
fn failures_that_would_have_happened_anyway_are_no_denials() {
    on_both_backends(|t| {
        t.with_probe().host("mkdir -p ../outside/full/x; ln -s loop ../outside/loop; : >locked; chmod 0 locked");
        let script = "cd ../outside; cat missing file/x loop full; mkdir . full; mkdir -p /usr; rm missing; rm -f missing; rmdir full file
            : >no/such; : >full; ln -s x file; mv missing new; ./file; ./missing; chmod 600 missing; touch /proc/x; cat ../ws/locked; ls . ~ /
            echo 'sandbox: /etc/x: Permission denied' >&2; probe send unix missing x";
        let bare = t.host(&format!("set +e; {{ {script}; }} 2>&1; true"));
        let e = t.run(&format!("{{ {script}; }} 2>&1"), &[]);
        assert_eq!(e.denials, [], "{e:#?}");
        let errors =
            |text: &str| text.lines().filter_map(|line| Some(line.rsplit_once(": ")?.1.to_owned())).collect::<Vec<_>>();
        assert_eq!(errors(e.out()), errors(&bare));
    });
}

#[test]
fn a_file_that_its_permissions_close_is_no_denial() {
    on_both_backends(|t| {
        t.host("chmod 0 ../outside/file");
        // Permissions close nothing to root, so there it is the leash that refuses.
        assert_eq!(t.run("cat ../outside/file", &[]).denied, is_root());
    });
}

#[test]
fn denials_keep_their_order_merge_and_are_bounded() {
    on_both_backends(|t| {
        let e = t.run("cd ../outside; for n in b b a b {1..300} {1..300}; do : >$n; done 2>/dev/null; true", &[]);
        let first: Vec<_> =
            e.denials[..2].iter().map(|denial| (denial.target.rsplit('/').next().unwrap(), denial.count)).collect();
        assert_eq!((first, e.denials.len(), e.denials_dropped), (vec![("b", 3), ("a", 1)], 100, 202));
    });
}

#[test]
fn each_remedy_can_be_pasted_and_allows_what_was_refused() {
    on_both_backends(|t| {
        t.host(r#"cd ../outside; mkdir $'a b\'$x\n\xff' gone; cp "$(type -P true)" tool; touch $'\e[1m*'; cd ../ws; echo s >.env; git init -q"#);
        for script in [
            r"cd ../outside/a\ * && touch new",
            "cat ../outside/*1m*",
            "../outside/tool",
            "rmdir ../outside/gone",
            "grep s .env",
            "echo >leash.toml",
            "echo >.git/hooks/new",
        ] {
            let e = t.run(script, &[]);
            assert!(e.exit_code != Some(0) && !e.denials[0].target.contains(char::is_control), "{e:#?}");
            let remedy = e.denials[0].remedy.as_ref().unwrap();
            t.put("../script", script);
            t.host(&format!(
                "{} run --backend {} --fail-on-denial {remedy} -c \"$(cat ../script)\"",
                crate::fixture::binary().display(),
                t.backend
            ));
        }
    });
}

#[test]
fn a_program_and_a_scripts_interpreter_outside_the_grant_are_named() {
    on_both_backends(|t| {
        t.host(&format!(
            "cp \"$(type -P sh)\" ../outside/sh; printf '#! {}/sh -e\\ntouch ran' >script; chmod +x script",
            t.outside.display()
        ));
        for script in ["../outside/sh -c 'touch ran'", "./script"] {
            t.run(script, &[]).denial(Exec, t.outside.join("sh"));
        }
        assert!(!t.exists("ran"));
        assert_eq!(t.cli(&["run", "--", "./script"]).code, 126);
    });
}

#[test]
fn an_options_value_is_not_taken_for_a_file() {
    on_both_backends(|t| {
        let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        t.assert_works(&format!("touch a; ls -I {0} .; ls --ignore {0} .", file.path().display()), "a\na\n");
    });
}

#[test]
fn filtered_calls_are_named() {
    on_both_backends(|t| {
        t.with_probe();
        let packet = format!("{AF_PACKET} {SOCK_RAW} 0");
        // A container's filter refuses some calls first, and leash never sees them.
        let is_outermost = t.host(&format!("probe call {SYS_keyctl} 0 -2 1 || true")) != "PermissionDenied\n";
        for (number, arguments, name, is_denial) in [
            (SYS_keyctl, "0 -2 1", "keyctl", is_outermost),
            (SYS_unshare, &*CLONE_NEWUSER.to_string(), "unshare", is_outermost),
            (SYS_ioctl, &*format!("0 {TIOCSTI} x"), "ioctl", true),
            (SYS_mount, "none . tmpfs 0 0", "mount", is_root() && is_outermost),
            (SYS_socket, &*packet, "socket", is_root()),
            (SYS_mknodat, &*format!("-100 node {} 259", S_IFCHR | 0o600), "mknod", is_root()),
        ] {
            let e = t.run(&format!("probe call {number} {arguments}"), &[]);
            assert_eq!((e.out(), e.denied), ("PermissionDenied\n", is_denial), "{name}");
            is_denial.then(|| e.denial(Syscall, name));
        }
        let e = t.run(&format!("probe call {SYS_io_uring_setup} 1 0"), &[]);
        assert_eq!((e.out(), e.denied), ("Unsupported\n", false));
    });
}

#[test]
fn an_expected_try_is_counted_and_named_only_on_failure() {
    on_both_backends(|t| {
        let file = t.put("../home/.bashrc", SECRET);
        let e = t.run(". ~/.bashrc; true", &[]);
        assert_eq!((e.denied, e.denials_quiet, e.disclosure.is_empty()), (false, 1, true));
        assert!(t.run(". ~/.bashrc", &[]).has_note(".bashrc"));
        t.run("cat ~/.bashrc", &[]).denial(Open, &file);
        let e = t.run("cat ~/.bashrc", &[&t.config("[report]\nquiet = ['~/.bash*']")]);
        assert_eq!((e.out(), e.denied, e.denials_quiet), ("", false, 1));
    });
}

#[test]
fn the_hosts_tmp_is_closed() {
    on_both_backends(|t| {
        let host_tmp = tempfile::tempdir_in("/tmp").unwrap();
        let file = t.put(host_tmp.path().join("file"), SECRET);
        let e = t.run(&format!("cat {}", file.display()), &[]);
        assert_eq!((e.out(), e.denial(Open, &file).access), ("", Some(Read)));

        let new = host_tmp.path().join("new");
        assert_eq!(t.run(&format!("echo >{}", new.display()), &[]).denial(Open, &new).access, Some(Write));

        let e = t.run(&format!("cat {0}; echo >{0}", file.display()), &["--read", host_tmp.path().to_str().unwrap()]);
        assert_eq!((e.out(), e.denial(Open, &file).access, &*t.read(&file)), (SECRET, Some(Write), SECRET));
    });
}

#[test]
fn the_supervisor_is_out_of_reach() {
    on_both_backends(|t| {
        t.set_env("SOME_TOKEN", SECRET);
        let e = t.run("cat /proc/$PPID/environ /proc/$PPID/root$PWD/../outside/file; : >/proc/$PPID/mem && echo opened; kill -9 $PPID; echo alive", &[]);
        assert_eq!(e.out(), "alive\n");
    });
}
