//! `init`, `check`, `doctor` and the help.

use serde_json::json;

use crate::fixture::{Done, Fixture, SECRET, on_both_backends};

#[test]
fn init_writes_a_trusted_config_whose_checks_run_confined() {
    on_both_backends(|t| {
        t.put("Makefile", "test:\n\t@echo checked; cat ../outside/file || true\n");
        assert_eq!(t.cli(&["init", "--json"]).json()["verify"], json!(["make test"]));
        assert!(t.run("true", &[]).disclosure.is_empty());
        let verify = t.cli(&["verify"]);
        assert!(verify.code == 0 && verify.stdout.contains("checked") && !verify.stdout.contains(SECRET), "{verify:?}");
    });
}

#[test]
fn init_fits_the_project() {
    let t = Fixture::new();
    t.put("Cargo.toml", "[workspace]\n");
    t.put("package.json", r#"{"scripts": {"lint": "x", "test": "y"}}"#);
    ["pnpm-lock.yaml", "pyproject.toml", "uv.lock"].into_iter().for_each(|file| drop(t.put(file, "")));
    let commands = json!(["cargo test --workspace", "pnpm run lint", "pnpm test", "uv run python -m pytest"]);
    assert_eq!(t.cli(&["init", "--print", "--json"]).json()["verify"], commands);
    assert!(!t.exists("leash.toml"));
}

#[test]
fn init_proposes_hosts_as_comments_without_their_logins() {
    let t = Fixture::new();
    t.host(&format!("git init -q; git remote add origin https://me:{SECRET}@git.example.com/a.git"));
    t.put("package.json", "{}");
    t.put("../home/.npmrc", format!("registry=http://npm.test:8080/\n//npm.test/:_authToken={SECRET}\n"));
    t.cli(&["init"]);
    let text = t.read("leash.toml");
    assert!(text.contains("# \"git.example.com\",") && text.contains("# \"npm.test:8080\","), "{text}");
    assert!(!text.contains(SECRET));
    assert_eq!(t.cli(&["check", "net", "git.example.com:443"]).code, 1);
}

#[test]
fn init_never_replaces_or_trusts_a_file_that_is_there() {
    let t = Fixture::new();
    t.put("leash.toml", "fs.read = '/'");
    assert_eq!((t.cli(&["init"]).code, t.read("leash.toml")), (125, "fs.read = '/'".into()));
    assert_eq!(t.cli(&["trust", "--show", "--json"]).json()["trusted"], false);
    assert_eq!(Done::of(t.command(&["init"]).current_dir(&t.home), "").code, 125);
}

#[test]
fn check_names_the_rule_and_the_remedy() {
    let t = Fixture::new();
    let allowed = t.cli(&["check", "write", "new"]);
    assert!(allowed.code == 0 && allowed.stdout.contains("the workspace"), "{allowed:?}");
    let denied = t.cli(&["check", "--json", "read", "../outside/file"]);
    assert_eq!((denied.code, &denied.json()["remedy"]), (1, &json!(format!("--read {}/file", t.outside.display()))));
}

#[test]
fn check_follows_flags_and_config() {
    let t = Fixture::new();
    let config = t.config("exec.deny = 'ls'\nnet.allow = 'api.test'");
    let cases = [
        (["read", "../outside/file", "--read=../outside"], 0),
        (["write", "../outside/file", "--read=../outside"], 1),
        (["write", "ci/run", "--protect=ci"], 1),
        (["exec", "ls", &config], 1),
        (["exec", "cat", &config], 0),
        (["net", "api.test:443", &config], 0),
        (["net", "api.test:22", &config], 1),
    ];
    for (words, code) in cases {
        assert_eq!(t.cli(&[&["check"], &words[..]].concat()).code, code, "{words:?}");
    }
}

#[test]
fn doctor_foretells_what_a_run_reports() {
    on_both_backends(|t| {
        let found = t.cli(&["doctor", "--json"]).json();
        assert_eq!((&found["ok"], &found["backend"]), (&json!(true), &json!(t.backend)));
        assert_eq!(found["enforcement"], t.run("true", &[]).into_json()["enforcement"]);
        let weak = found["enforcement"].as_object().unwrap().values().filter(|strength| *strength != "kernel");
        assert_eq!(found["advice"].as_array().unwrap().len(), weak.count());
        assert_eq!(found["enforcement"]["fs_protect"], "kernel");
        let found = t.cli(&["doctor", "--json", "--hide", "*.pem"]).json();
        assert_eq!(found["enforcement"]["fs_hide"], "kernel");
    });
}

#[test]
fn doctor_says_what_is_amiss() {
    let t = Fixture::new();
    t.host("git config --global commit.gpgsign true");
    assert!(t.cli(&["doctor"]).stdout.contains("does not sign"));
    t.put("leash.toml", "nonsense");
    let done = t.cli(&["doctor"]);
    assert!(done.code == 1 && done.stdout.contains("leash.toml:1"), "{done:?}");
}

#[test]
fn colour_needs_a_terminal_or_a_wish_and_heeds_no_color() {
    let mut t = Fixture::new();
    let is_coloured = |t: &Fixture| t.cli(&["check", "read", "."]).stdout.contains('\x1b');
    assert!(!is_coloured(&t));
    t.set_env("CLICOLOR_FORCE", "1");
    assert!(is_coloured(&t));
    t.set_env("NO_COLOR", "1");
    assert!(!is_coloured(&t));
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let t = Fixture::new();
    let help = t.cli(&["--help"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        let help = t.cli(&[command, "--help"]).stdout;
        assert!(
            help.split_once("\nExample").is_some_and(|(_, rest)| rest.contains(&format!("leash-cli {command}"))),
            "{help}"
        );
    }
}

#[test]
fn doctor_leads_with_one_line_and_check_says_asks() {
    let t = Fixture::new();
    assert!(t.cli(&["doctor"]).stdout.starts_with("Ready: a command ran confined here"));
    let done = t.cli(&["doctor", "--hide", "/usr/bin/ls", "--hide", "/bin/ls"]);
    assert!(done.code == 1 && done.stdout.starts_with("No command can run: a trial ended"), "{done:?}");
    assert!(t.cli(&["check", "exec", "rm a", &t.config("exec.ask = 'rm'")]).stdout.starts_with("asks: exec "));
    assert!(t.cli(&["check", "net", "a.test", "--ask-host=*"]).stdout.starts_with("asks: net "));
    let suggests = |key: &str| t.cli(&["doctor", &t.config(&format!("fs.{key} = []"))]).stdout.contains("did you mean");
    assert_eq!(["hdie", "banana"].map(suggests), [true, false]);
}
