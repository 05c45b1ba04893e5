//! The flags of `run`, and its answers to bad input.

use std::process::Stdio;

use envelope_types::{DenialKind, SandboxKind};
use serde_json::{Value, json};

use crate::fixture::{Done, Envelope, Fixture, SECRET, Started, on_both_backends};

#[test]
fn an_ordinary_run_gives_a_quiet_envelope() {
    on_both_backends(|t| {
        let done = t.cli(&["run", "--json", "-c", "echo out; echo err >&2; echo kept >file; exit 7"]);
        let e = done.json();
        assert_eq!((done.code, &e["exit_code"], done.stderr.as_str()), (7, &json!(7), ""));
        assert_eq!([&e["stdout"], &e["stderr"], &e["sandbox_kind"]], ["out\n", "err\n", "landlock"]);
        for absent in ["denied", "denials", "disclosure", "stdout_truncated", "output_id"] {
            assert_eq!(e.get(absent), None, "{e}");
        }
        assert_eq!(t.read("file"), "kept\n");
    });
}

#[test]
fn plain_run_passes_input_arguments_and_output_through_unchanged() {
    on_both_backends(|t| {
        let script = r#"cat; printf '\033[1m\r%s|' "$@"; exit 9"#;
        let done = Done::of(&mut t.command(&["run", "--", "sh", "-c", script, "sh", "a b", "--json"]), "in\n");
        assert_eq!((done.code, &*done.stdout, &*done.stderr), (9, "in\n\x1b[1m\ra b|\x1b[1m\r--json|", ""));
    });
}

#[test]
fn plain_run_lists_denials_with_safe_names() {
    on_both_backends(|t| {
        let done = t.cli(&["run", "-c", r"{ : >../outside/$'a\e[2J\xff'; } 2>/dev/null; true"]);
        assert_eq!((done.code, &*done.stdout), (0, ""));
        assert!(done.stderr.contains(r"/outside/a\x1b[2J\xff") && done.stderr.contains("--write"), "{done:?}");
        assert!(!done.stderr.contains('\x1b'));
    });
}

#[test]
fn json_runs_get_input_only_when_asked() {
    on_both_backends(|t| {
        let output =
            |flags: &[&str]| Done::of(&mut t.command(&[&["run", "--json"], flags, &["cat"]].concat()), "in").json();
        assert_eq!(output(&[])["stdout"], "");
        assert_eq!(output(&["--stdin"])["stdout"], "in");
    });
}

#[test]
fn exit_codes_are_a_shells() {
    on_both_backends(|t| {
        t.put("data", "");
        assert_eq!(t.cli(&["run", "--", "no-such-program"]).code, 127);
        assert_eq!(t.cli(&["run", "--", "./data"]).code, 126);
        let killed = t.run("kill -TERM $$; sleep 60", &[]);
        assert_eq!((killed.exit_code, killed.signal), (Some(143), Some(15)));
    });
}

#[test]
fn a_timeout_keeps_the_output_so_far() {
    on_both_backends(|t| {
        let e = t.timed_out_when_ready(|limit| {
            t.run("printf begun; trap '' TERM; touch ready; sleep 60 | cat", &["--timeout", limit])
        });
        assert_eq!((e.exit_code, e.timed_out, e.out()), (Some(124), Some(true), "begun"));
    });
}

#[test]
fn both_streams_are_capped_and_counted() {
    on_both_backends(|t| {
        let e = t.run("seq 200000 >&2; echo BEGIN; yes | head -c 10M; echo END", &["--max-output", "1KiB"]);
        assert!(e.out().starts_with("BEGIN\n") && e.out().ends_with("END\n") && e.out().len() <= 1024);
        assert!(e.stdout_truncated && e.stderr_truncated && e.output_id.is_some());
        assert_eq!((e.stdout_bytes, e.stderr_bytes), (Some((10 << 20) + 10), Some(1_288_895)));
    });
}

#[test]
fn a_flood_of_output_leaves_the_supervisor_small() {
    let t = Fixture::new();
    let script = "yes | head -c 100M; touch flooded; until [ -e measured ]; do sleep .02; done";
    let run = Started::spawn(t.command(&["run", "--json", "--timeout", "5m", "-c", script]).stdout(Stdio::null()));
    crate::fixture::until(|| t.exists("flooded"));
    let peak_kib = t.host(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", run.0.id()));
    t.put("measured", "");
    assert!(peak_kib.trim().parse::<u32>().unwrap() < 64 << 10, "{peak_kib} KiB");
}

#[test]
fn paths_in_flags_start_at_the_current_folder() {
    on_both_backends(|t| {
        t.host("git init -q; mkdir sub; echo x >sub/key");
        let e = t.run_in("sub", "pwd; cat ../../outside/file key", &["--read", "../../outside", "--hide", "key"]);
        assert_eq!(e.out(), format!("{}/sub\n{SECRET}", t.ws.display()));
        e.denial(DenialKind::Open, t.ws.join("sub/key"));
    });
}

#[test]
fn a_named_workspace_is_where_the_command_starts() {
    on_both_backends(|t| {
        let e = t.run_in("../outside", "touch made", &["--workspace", "../ws"]);
        assert!(t.exists("made") && !e.denied, "{e:?}");
    });
}

#[test]
fn the_home_folder_is_never_the_workspace_by_itself() {
    on_both_backends(|t| {
        let e = t.run_in(&t.home, "touch made", &[]);
        assert!(e.denied && e.has_note("--workspace") && !t.exists("../home/made"), "{e:?}");
    });
}

#[test]
fn variables_pass_only_by_name() {
    on_both_backends(|t| {
        t.set_env("WANTED", "yes");
        t.set_env("OTHER", SECRET);
        let e = t.run("echo $WANTED $SET $OTHER", &["--env", "WANTED", "--env", "SET=a=b", "--env", "UNSET"]);
        assert!(e.out() == "yes a=b\n" && e.has_note("UNSET"), "{e:?}");
    });
}

#[test]
fn unbridled_is_disclosed() {
    let t = Fixture::new();
    let e = t.run("cat ../outside/file", &["--unbridled"]);
    assert_eq!((e.out(), e.sandbox_kind, e.disclosure.unbridled), (SECRET, SandboxKind::None, true));
    assert!(t.cli(&["run", "--unbridled", "true"]).stderr.contains("no sandbox"));
}

#[test]
fn reporting_less_is_disclosed_and_refuses_as_much() {
    on_both_backends(|t| {
        for level in ["writes", "off"] {
            let e = t.run("cat ../outside/file; touch ../outside/new", &["--report", level]);
            assert!(e.out().is_empty() && !t.exists("../outside/new") && !e.disclosure.notes.is_empty(), "{e:?}");
        }
    });
}

#[test]
fn a_requirement_that_cannot_be_met_starts_nothing() {
    on_both_backends(|t| {
        let done = t.cli(&["run", "--json", "--require", "exec=kernel", "--", "touch", "ran"]);
        assert_eq!((done.code, &done.json()["error"]["code"], t.exists("ran")), (125, &json!("too_weak"), false));
        assert_eq!(t.cli(&["run", "--require", "fs_read=kernel", "true"]).code, 0);
    });
}

#[test]
fn ci_can_fail_on_a_denial_and_keep_the_envelope() {
    on_both_backends(|t| {
        let run = |script| t.cli(&["run", "--fail-on-denial", "--envelope", "e.json", "-c", script]);
        let done = run("echo hi; seq 9999 >e.json; cat ../outside/file; true");
        let e: Value = serde_json::from_str(&t.read("e.json")).unwrap();
        assert_eq!((done.code, &*done.stdout, &e["exit_code"], &e["denied"]), (1, "hi\n", &json!(0), &json!(true)));
        assert_eq!(run("cat ../outside/file; exit 4").code, 4);
        assert_eq!(run("true").code, 0);
        assert_eq!((run("rm e.json").code, t.read("e.json").contains("exit_code")), (0, true));
    });
}

#[test]
fn a_link_in_the_envelopes_place_is_not_followed() {
    let t = Fixture::new();
    for script in ["ln -sf ../outside/file e.json", "true"] {
        assert_eq!(t.cli(&["run", "--envelope", "e.json", "-c", script]).code, 125);
        assert_eq!(t.read("../outside/file"), SECRET);
    }
}

#[test]
fn bad_input_is_named_and_nothing_runs() {
    let t = Fixture::new();
    let bad = [
        ["--timeout", "soon"],
        ["--max-output", "lots"],
        ["--memory", "0"],
        ["--processes", "0"],
        ["--backend", "docker"],
        ["--report", "some"],
        ["--require", "net"],
        ["--publish", "70000"],
        ["--env", "=x"],
        ["--read", "missing"],
        ["--write", "/missing"],
        ["--hide", "a/[b"],
        ["--workspace", "missing"],
        ["--config", "missing.toml"],
        ["--envelope", "missing/e.json"],
        ["--allow-host", "https://example.com/path"],
    ];
    for [flag, value] in bad {
        let done = t.cli(&["run", "--json", flag, value, "--", "touch", "ran"]);
        let error = &done.json()["error"];
        assert!(done.code == 125 && done.stderr.contains(value) && !t.exists("ran"), "{flag}: {done:?}");
        assert!(error["code"].is_string() && error["message"].as_str().unwrap().contains(value), "{flag}: {done:?}");
    }
    assert_eq!(t.cli(&["run"]).code, 125);
    assert_eq!(t.cli(&["run", "--no-such-flag", "true"]).code, 125);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let t = Fixture::new();
    for words in [&["run", "--json", "true"][..], &["schema"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = t.command(words).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_fresh_run_has_its_own_home_and_offers_no_undo_after_its_end() {
    on_both_backends(|t| {
        t.put("old", "text");
        let done =
            t.cli(&["run", "--fresh", "-c", r#"git config --global user.name Ada && rm old && printf %s "$HOME""#]);
        assert!(done.code == 0 && done.stderr.contains("removed old") && !done.stderr.contains("undo"), "{done:?}");
        assert!(done.stdout.starts_with('/') && !t.exists(&done.stdout), "{done:?}");
        assert_eq!(t.run("git config --global user.name; ls", &["--empty-workspace"]).stdout.unwrap_or_default(), "");
    });
}
