//! The config's layers, and the trust in a repository's own.

use envelope_types::DenialKind;

use crate::fixture::{Done, Envelope, Fixture, SECRET, Screen, binary, on_both_backends};

const READ_OUTSIDE: &str = "[fs]\nread = [\"../outside\"]\n";
const CAT: &str = "cat ../outside/file";

#[test]
fn an_untrusted_file_only_narrows_until_that_content_is_trusted() {
    on_both_backends(|t| {
        t.put("private", SECRET);
        t.put("leash.toml", format!("{READ_OUTSIDE}hide = [\"private\"]\n"));
        let e = t.run("cat private ../outside/file", &[]);
        assert!(e.out().is_empty() && e.denials.len() == 2 && e.has_note("leash-cli trust"), "{e:?}");

        let trust = t.cli(&["trust"]);
        assert!(trust.code == 0 && trust.stdout.contains("../outside"), "{trust:?}");
        let e = t.run(CAT, &[]);
        assert!(e.out() == SECRET && e.disclosure.is_empty(), "{e:?}");

        t.put("leash.toml", format!("{READ_OUTSIDE}write = [\"../outside\"]\n"));
        assert!(t.run("touch ../outside/new", &[]).denied && !t.exists("../outside/new"));
    });
}

#[test]
fn only_trusted_config_lays_the_workspaces_secrets_open() {
    on_both_backends(|t| {
        t.put(".env", SECRET);
        t.put("leash.toml", "fs.secrets = false");
        let e = t.run("cat .env", &[]);
        assert!(e.out().is_empty() && e.denied && e.has_note("leash-cli trust"), "{e:?}");
        assert_eq!(t.cli(&["trust"]).code, 0);
        assert_eq!(t.run("cat .env", &[]).out(), SECRET);

        t.put("../home/.ssh/id_ed25519", SECRET);
        t.put("prod.env", format!("A={SECRET}"));
        let flag = t.config("fs = { read = '~', hide = '.env' }\nenv.from_file = { 'prod.env' = 'A' }");
        let e = t.run("cat .env prod.env ~/.ssh/id_ed25519", &[&flag]);
        assert!(e.out().is_empty() && e.denials.len() == 3, "{e:?}");

        t.put("../home/.config/leash/config.toml", "fs.secrets = false");
        t.put("leash.toml", "fs.secrets = true");
        let e = t.run("cat .env", &[]);
        assert!(e.out().is_empty() && e.denied && !e.has_note("leash-cli trust"), "{e:?}");
    });
}

#[test]
fn showing_does_not_trust_and_revoking_forgets() {
    let t = Fixture::new();
    t.put("leash.toml", READ_OUTSIDE);
    assert_eq!(t.cli(&["trust", "--show", "--json"]).json()["trusted"], false);
    assert!(t.run(CAT, &[]).denied);
    assert_eq!(t.cli(&["trust", "--json"]).json()["trusted"], true);
    assert_eq!(t.cli(&["trust", "--revoke"]).code, 0);
    assert!(t.run(CAT, &[]).denied);
}

#[test]
fn trust_covers_a_repositorys_worktrees_and_no_other_repository() {
    let t = Fixture::new();
    t.put("leash.toml", READ_OUTSIDE);
    t.host("git init -q; git add -A; git commit -qm one; git worktree add -q ../side; git clone -q . ../clone");
    t.cli(&["trust"]);
    assert_eq!(t.run_in("../side", CAT, &[]).out(), SECRET);
    assert!(t.run_in("../clone", CAT, &[]).denied);
}

#[test]
fn a_command_cannot_trust_a_file() {
    on_both_backends(|t| {
        t.put("leash.toml", READ_OUTSIDE);
        let binary = crate::fixture::binary().to_str().unwrap();
        let e = t.run(&format!("{binary} trust"), &["--read", binary, "--write", t.home.to_str().unwrap()]);
        assert!(e.exit_code == Some(125) && t.run(CAT, &[]).denied, "{e:?}");
    });
}

#[test]
fn a_command_cannot_shed_restrictions_by_making_a_subfolder_a_workspace() {
    on_both_backends(|t| {
        t.put("leash.toml", "fs.hide = ['sub/key', 'sub/*.key', '*.pem']\nfs.protect = 'sub/ci'\nexec.deny = 'id'");
        ["sub/key", "sub/a.key", "sub/deep/a.pem", "sub/ci"].into_iter().for_each(|file| drop(t.put(file, SECRET)));
        t.run_in("sub", "mkdir .git", &[]);
        let e = t.run_in("sub", "cat key a.key deep/a.pem; id; echo x >ci", &[]);
        assert_eq!((e.out(), e.denials.len(), t.read("sub/ci")), ("", 5, SECRET.into()), "{e:?}");
    });
}

#[test]
fn a_repository_inside_a_guarded_folder_is_a_workspace_of_its_own() {
    let t = Fixture::new();
    t.put("leash.toml", "fs.protect = 'vendor/**'");
    t.host("git init -q vendor/lib");
    assert_eq!(t.run_in("vendor/lib", "touch made", &[]).exit_code, Some(0));
}

#[test]
fn a_named_file_is_trusted_and_read_only() {
    on_both_backends(|t| {
        for name in ["leash.toml", "other.toml"] {
            let file = t.put(name, READ_OUTSIDE);
            let e = t.run(&format!("{CAT}; echo >>{name}"), &["--config", name]);
            assert!(e.out() == SECRET && t.read(name) == READ_OUTSIDE, "{e:?}");
            e.denial(DenialKind::Open, file);
        }
    });
}

#[test]
fn flags_add_to_the_workspaces_file_which_adds_to_the_users() {
    let t = Fixture::new();
    t.put("../home/.config/leash/config.toml", "[env]\nset = { A = 'user', B = 'user', C = 'user' }\n");
    t.put("leash.toml", "[env]\nset = { B = 'file', C = 'file' }\n");
    t.cli(&["trust"]);
    assert_eq!(t.run("echo $A $B $C", &["--env", "C=flag"]).out(), "user file flag\n");
}

#[test]
fn paths_start_at_the_workspace_or_the_home_folder() {
    on_both_backends(|t| {
        t.put("../home/notes/a", "note ");
        t.host("git init -q; mkdir sub");
        let config = t.config("\u{feff}[fs]\r\nread = '~/notes/'\r\nwrite = ['../outside']\r\n");
        let e = t.run_in("sub", "cat ~/notes/a ../../outside/file; touch ../../outside/new", &[&config]);
        assert!(e.out() == format!("note {SECRET}") && !e.denied, "{e:?}");
    });
}

#[test]
fn a_typo_stops_the_run_even_in_an_untrusted_file() {
    let t = Fixture::new();
    t.put("leash.toml", "[fs]\n\nhdie = [\"x\"]\n");
    let done = t.cli(&["run", "touch", "ran"]);
    assert!(done.code == 125 && !t.exists("ran"));
    assert!(done.stderr.contains("leash.toml:3: unknown key `hdie`; did you mean `hide`?"), "{done:?}");
    assert_eq!(t.cli(&["trust"]).code, 125);
}

#[test]
fn a_huge_config_is_refused() {
    let t = Fixture::new();
    let done = t.cli(&["run", "--config", "/dev/zero", "true"]);
    assert!(done.code == 125 && done.stderr.contains("1 MiB"), "{done:?}");
}

#[test]
fn a_workspaces_file_is_never_read_through_a_link_or_a_pipe() {
    let t = Fixture::new();
    t.put("../outside/file", format!("{SECRET} = 1"));
    for plant in ["ln -s ../outside/file leash.toml", "rm leash.toml; mkfifo leash.toml"] {
        t.host(plant);
        let done = t.cli(&["run", "true"]);
        assert!(done.code == 125 && done.stderr.contains("plain file") && !done.stderr.contains(SECRET), "{done:?}");
    }
}

#[test]
fn single_variables_come_out_of_a_file_that_stays_hidden() {
    on_both_backends(|t| {
        t.set_env("HOST_TOKEN", SECRET);
        t.put(".env", format!("URL=\"db://x\"\nTOKEN={SECRET}\n"));
        t.put("more.vars", format!("COPY=${{HOST_TOKEN}}\nKEY={SECRET}\n"));
        t.host("echo LINKED=x >../outside/vars; ln -s ../outside/vars link");
        let config = t.config("[env]\nfrom_file = { '.env' = ['URL', 'GONE'], 'more.vars' = 'COPY', link = 'LINKED' }");
        let e = t.run("echo $URL $TOKEN $COPY $LINKED; cat .env more.vars", &[&config]);
        assert_eq!(e.out(), "db://x ${HOST_TOKEN}\n");
        assert!(e.has_note("GONE") && e.has_note("no link"), "{e:?}");
    });
}

#[test]
fn quiet_targets_are_refused_and_counted() {
    on_both_backends(|t| {
        let e = t.run(&format!("{CAT}; true"), &[&t.config("[report]\nquiet = '../outside/file'")]);
        assert_eq!((e.out(), e.denied, e.denials_quiet), ("", false, 1));
    });
}

#[test]
fn a_config_may_come_through_a_pipe() {
    let t = Fixture::new();
    let done = Done::of(&mut t.command(&["run", "--config", "/dev/stdin", "-c", CAT]), READ_OUTSIDE);
    assert_eq!(done.stdout, SECRET, "{done:?}");
}

#[test]
fn the_published_schema_is_current() {
    let printed = Fixture::new().cli(&["schema"]).json();
    let published: serde_json::Value = serde_json::from_str(include_str!("../../docs/leash.schema.json")).unwrap();
    assert!(printed == published, "refresh it: cargo run -- schema > docs/leash.schema.json");
}

#[test]
fn the_manuals_example_is_a_valid_config() {
    let t = Fixture::new();
    let manual = include_str!("../../docs/configuration.md");
    t.put("leash.toml", manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    let shown = t.cli(&["trust", "--show"]);
    assert!(shown.code == 0 && shown.stdout.contains("fs.hide"), "{shown:?}");
}

#[test]
fn trust_asks_a_person_who_reads_it_through_a_pipe() {
    let t = Fixture::new();
    t.put("leash.toml", "net.allow = ['example.com']");
    let mut piped = t.program("bash");
    let mut screen = Screen::open(&t, piped.args(["-c", r#""$0" trust | cat"#]).arg(binary()));
    screen.expect("", "Trust it?");
    screen.expect("n\n", "It is not trusted");
}
