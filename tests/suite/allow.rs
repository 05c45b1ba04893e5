//! `leash-cli allow`.

use serde_json::json;

use crate::fixture::{Envelope, Fixture, Mcp, SECRET, binary, on_both_backends};

#[test]
fn a_pasted_remedy_is_kept_listed_and_removed() {
    on_both_backends(|t| {
        t.host(r"printf odd >../outside/$'it\'s \xff\n$x'");
        let script = "cat ../outside/it*";
        let remedy = t.run(script, &[]).denials[0].remedy.clone().unwrap();
        let allow = format!("{} allow", binary().display());
        t.host(&format!("{allow} {remedy}; {allow} {remedy}"));
        assert_eq!(t.run(script, &[]).out(), "odd");
        assert_eq!(t.cli(&["allow", "--list", "--json"]).json(), json!({ "kept": [remedy] }));

        t.host(&format!("{allow} --remove {remedy}"));
        assert!(t.run(script, &[]).denied);
    });
}

#[test]
fn it_counts_for_this_repository_alone() {
    let t = Fixture::new();
    t.host("mkdir ../other");
    t.cli(&["allow", "--read", "../outside"]);
    assert_eq!(t.run("cat ../outside/file", &[]).out(), SECRET);
    assert!(t.run_in("../other", "cat ../outside/file", &[]).denied);
}

#[test]
fn a_running_server_takes_it_up_and_keeps_its_jobs() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let job = mcp.data("bash", json!({ "command": "sleep 60", "background": true }))["job_id"].take();
        let cat = json!({ "command": "cat ../outside/file" });
        assert_eq!(mcp.data("bash", cat.clone())["denied"], true);
        t.cli(&["allow", "--read", "../outside/file"]);
        assert_eq!(mcp.data("bash", cat)["stdout"], SECRET);
        assert_eq!(mcp.data("job", json!({ "id": job, "wait_secs": 0 })).get("exit_code"), None);
    });
}

#[test]
fn it_does_nothing_from_inside_a_sandbox() {
    on_both_backends(|t| {
        let binary = binary().to_str().unwrap();
        let e = t.run(&format!("{binary} allow --read ../outside"), &["--read", binary, "--write", "../home"]);
        assert_eq!(e.exit_code, Some(125), "{e:?}");
        assert!(t.run("cat ../outside/file", &[]).denied);
    });
}

#[test]
fn what_cannot_be_granted_is_not_kept() {
    let t = Fixture::new();
    for flags in [&["--read", "missing"][..], &["--remove", "--read", "."], &[]] {
        assert_eq!(t.cli(&[&["allow"], flags].concat()).code, 125, "{flags:?}");
    }
    assert_eq!(t.cli(&["allow", "--list", "--json"]).json(), json!({ "kept": [] }));
}

#[test]
fn a_kept_path_that_has_gone_stops_nothing() {
    let t = Fixture::new();
    t.cli(&["allow", "--read", "../outside/file"]);
    t.host("rm ../outside/file");
    let e = t.run("echo ok", &[]);
    assert!(e.out() == "ok\n" && e.has_note("allow --remove"), "{e:?}");
    assert_eq!(t.cli(&["allow", "--remove", "--read", "../outside/file"]).code, 0);
}

#[test]
fn owners_who_allow_at_once_lose_nothing() {
    let t = Fixture::new();
    t.host(&format!("for n in $(seq 12); do {} allow --env V$n & done; wait", binary().display()));
    assert_eq!(t.cli(&["allow", "--list", "--json"]).json()["kept"].as_array().unwrap().len(), 12);
}

#[test]
fn a_global_flag_holds_in_every_workspace_and_a_bare_word_is_explained() {
    let t = Fixture::new();
    let file = t.outside.join("file").display().to_string();
    let told = t.cli(&["run", "cat", &file]).stderr;
    assert!(told.contains(&format!("To allow it: leash-cli allow --read {file}")), "{told}");
    assert_eq!(t.cli(&["allow", "--global", "--json", "--read", &file]).json()["global"][0], format!("--read {file}"));
    assert!(!t.run(&format!("cat {file}"), &["--workspace", "../tmp"]).denied);
    t.cli(&["allow", "--global", "--remove", "--read", &file]);
    assert!(t.run(&format!("cat {file}"), &[]).denied);
    for (word, flag) in [("example.com", "--allow-host"), ("/srv", "--read"), ("TOKEN", "--env"), ("80", "--publish")] {
        assert!(t.cli(&["allow", word]).stderr.contains(&format!("`leash-cli allow {flag} {word}`")), "{word}");
    }
}
