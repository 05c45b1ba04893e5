//! Rules on a program's arguments, and denied hosts.

use envelope_types::DenialKind;

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Envelope, Fixture, on_both_backends};

pub(crate) const WITH_REMOTE: &str =
    "git init -q; git commit -q --allow-empty -m one; git init -q --bare far.git; git remote add origin far.git";

pub(crate) fn has_pushed(t: &Fixture) -> bool {
    !t.host("git -C far.git for-each-ref").is_empty()
}

#[test]
fn a_rule_holds_however_the_command_is_spelled() {
    on_both_backends(|t| {
        t.host(&format!(
            "{WITH_REMOTE}; git config alias.p push; git config alias.up p; git config alias.sh '!git push'"
        ));
        t.put("leash.toml", "exec.deny = ['git push']");
        for script in [
            "p=pu; git -C . -c a.b=c --no-pager ${p}sh origin main",
            "echo origin main | xargs git push",
            "echo 'git push origin main' >s.sh; sh s.sh",
            "git up origin main",
            "git sh origin main",
            "git -c alias.x='push origin' x main",
            "\"$(git --exec-path)/git-push\" origin main",
            "(exec -a git-push git origin main)",
            "ln -sf \"$(type -P git)\" g; ./g push origin main",
            "git -c \"a.b=$(printf %9000s)\" push origin main",
        ] {
            let e = t.run(script, &["--report=off"]);
            assert!(!has_pushed(t) && e.exit_code != Some(0), "{script}: {e:#?}");
            assert_eq!(e.denials[0].kind, DenialKind::Exec, "{script}");
            assert_eq!(e.denials[0].reason, "`git push` is on the [exec] deny list.");
        }
        let e = t.run("git commit -q --allow-empty -m push && git --no-pager log --format=%s --grep push", &[]);
        assert_eq!((e.out(), e.denied), ("push\n", false));
    });
}

/// The real interpreter says which lines run the module, so the rule is held to Python's own reading of its options.
#[test]
#[ignore = "needs python3"]
fn a_rule_holds_for_a_module_exactly_when_python_runs_it() {
    let runs = "-m my_pip|-mmy_pip|-Bum my_pip|-Bmmy_pip|-W ignore -m my_pip|-Wignore -m my_pip|-uW ignore -X utf8 -m my_pip|\
        -X -c -m my_pip|-Xm -m my_pip|--check-hash-based-pycs never -m my_pip|-m my_pip.__main__|-m my_pip -q|-mmy_pip -q";
    let others = "other.py -m my_pip|-c pass -m my_pip|-cpass -m my_pip|-m other -m my_pip|- -m my_pip|-- -m my_pip|\
        -Xm my_pip.py|-X -m other.py my_pip";
    on_both_backends(|t| {
        t.put("my_pip/__main__.py", "open('ran', 'w')");
        t.put("other.py", "");
        let python = t.host("python3 -c 'import sys; print(sys.executable)'");
        for (lines, is_run) in [(runs, true), (others, false)] {
            for line in lines.split('|').map(|line| format!("{} {line} install a", python.trim())) {
                t.host(&format!("{line} || true"));
                assert_eq!(std::fs::remove_file(t.ws.join("ran")).is_ok(), is_run, "{line}");
                for rule in ["my-pip install", "my_pip"] {
                    let e = t.run(&line, &[&t.config(&format!("exec.deny = '{rule}'"))]);
                    let is_denied = e.denials.iter().any(|denial| denial.reason.contains(rule));
                    assert!(is_denied == is_run && !t.exists("ran"), "{line}: {e:#?}");
                }
            }
        }
    });
}

#[test]
fn a_rule_needs_all_of_its_options() {
    on_both_backends(|t| {
        let flag = t.config("exec.deny = ['rm -rf']");
        t.put("d/decoy", "");
        let e = t.run("rm -fr d; rm -R d --force; touch a; rm -f a; mkdir b; rm -r b", &[&flag]);
        assert!(t.exists("d/decoy") && !t.exists("a") && !t.exists("b") && e.denials[0].count == 2, "{e:#?}");
    });
}

#[test]
fn a_rule_holds_for_the_interpreter_that_a_script_names() {
    on_both_backends(|t| {
        t.host("printf '#!/bin/sh\necho ran $1' >tool; chmod +x tool");
        let e = t.run("./tool --force; ./tool --dry", &[&t.config("exec.deny = ['sh --force']")]);
        assert_eq!((e.out(), e.denials.len()), ("ran --dry\n", 1), "{e:#?}");
        assert!(e.denials[0].reason.contains("script's interpreter"), "{e:#?}");
    });
}

#[test]
fn a_path_with_spaces_stays_a_path() {
    on_both_backends(|t| {
        t.host("mkdir bin; echo 'echo ran' | tee 'bin/my tool' >bin/my; chmod +x bin/*");
        let e = t.run("'bin/my tool'; bin/my tool", &[&t.config("exec.deny = ['bin/my tool']")]);
        e.denial(DenialKind::Exec, t.ws.join("bin/my tool"));
        assert_eq!((e.out(), e.denials.len()), ("ran\n", 1));
        let e = t.run("bin/my a; bin/my b", &[&t.config("exec.deny = ['bin/my b']")]);
        assert_eq!((e.out(), e.denials.len()), ("ran\n", 1));
    });
}

#[test]
fn a_denied_host_beats_every_allow_and_has_no_remedy() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let port = server.port;
        t.put("leash.toml", "net.deny = ['b.test', '127.0.0.2']");
        let flag = t.config(&format!(
            "net = {{ allow = ['a.test:*', 'b.test:{port}', 'c.test:*'], ask = 'b.test:*', \
             resolve = {{ 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1', 'c.test' = '127.0.0.2' }} }}"
        ));
        let script =
            format!("{ASK}for h in a b c; do ask GET http://$h.test:{port}/$h; done; : </dev/tcp/b.test/{port}");
        let e = t.run(&script, &[&flag]);
        assert_eq!(server.seen().iter().map(|seen| &*seen.target).collect::<Vec<_>>(), ["/a"]);
        for (host, count) in [("b", 2), ("c", 1)] {
            let denial = e.denial(DenialKind::Net, format!("{host}.test:{port}"));
            assert!(denial.reason.contains("deny list") && denial.remedy.is_none() && denial.count == count, "{e:#?}");
        }
    });
}

#[test]
fn a_denied_socket_stays_closed() {
    let t = Fixture::new();
    let socket = format!("unix:{}", t.outside.join("socket").display());
    let flag = t.config(&format!("net = {{ allow = '{socket}', deny = '{socket}' }}"));
    let answer = t.cli(&["check", "--json", &flag, "net", &socket]).json();
    assert!(answer["allowed"] == false && answer.get("remedy").is_none(), "{answer}");
}

#[test]
fn check_judges_a_program_with_its_arguments() {
    let t = Fixture::new();
    let flag = t.config("exec = { deny = 'git push --force', ask = 'git push' }");
    for (line, code, reason) in
        [("git push -f", 1, "deny list"), ("git -C . push", 1, "asks"), ("git log", 0, "allowed")]
    {
        let done = t.cli(&["check", &flag, "exec", line]);
        assert!(done.code == code && done.stdout.contains(reason), "{done:?}");
    }
}

#[test]
fn two_rules_on_one_program_give_a_denial_each() {
    let t = Fixture::new();
    t.put("leash.toml", "exec.deny = ['git push', 'git clean']");
    let e = t.run("git push; git clean; git push", &[]);
    let told = e.denials.iter().map(|denial| (denial.reason.contains("git push"), denial.count));
    assert_eq!(Vec::from_iter(told), [(true, 2), (false, 1)], "{e:#?}");
}
