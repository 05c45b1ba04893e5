//! The commands that a client starts, each of which is a command of its own.

use serde_json::Value;

use super::{agent, finish, install, run_id, start};
use crate::fixture::{Done, Envelope, Fixture, HOLD_LOCK, SECRET, binary, on_both_backends, until};

fn rows(t: &Fixture) -> Vec<Value> {
    t.cli(&["log", "--json"]).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn one_step_can_be_undone_while_the_agent_runs_and_all_by_the_runs_id() {
    on_both_backends(|t| {
        install(t);
        t.host("git init -q; echo old > kept; echo go > .gitignore; git add .; git commit -qm first");
        let script =
            "step 'echo new > kept; git commit -qam good'; echo edit > own; step 'echo work > made; sleep 60 &'
            step 'git reset -q --hard; git clean -qfd'; echo ready; await go";
        let running = start(t, "codex", script);
        until(|| rows(t).len() == 4);
        let steps = rows(t);
        assert_eq!(Vec::from_iter(steps.iter().map(|row| &row["tool"])), ["step", "edit", "step", "step"]);
        assert!(t.cli(&["diff", steps[1]["change_id"].as_str().unwrap()]).stdout.contains("+edit"));
        assert_eq!(t.host("ls"), "kept\n");
        assert_eq!(t.cli(&["undo"]).code, 0);
        assert_eq!(t.host("cat kept own made; git log -1 --format=%s"), "new\nedit\nwork\ngood\n");

        let said = finish(t, running);
        assert!(said.contains("changed: modified kept; added made, own; moved branch main"), "{said}");
        assert!(!t.cli(&["log"]).stdout.contains("pruned"));
        let undone = t.cli(&["undo", run_id(&said)]);
        assert_eq!(undone.code, 0, "{undone:?}");
        assert_eq!(t.host("cat kept; git status --porcelain; git log --format=%s"), "old\nfirst\n");
    });
}

#[test]
fn a_step_has_the_folder_variables_input_signals_and_status_of_a_child() {
    on_both_backends(|t| {
        install(t);
        let script = r#"mkdir sub; cd sub; echo input | ADDED=1 step 'cat; echo ${PWD##*/} $ADDED; exit 3'; echo $?
            step 'kill -USR1 $$'; echo $?
            "$SHELL" -c 'trap "echo caught; exit 4" TERM; touch up; sleep 60 & wait' & await up; kill $!; wait $!; echo $?
            "$SHELL" -c 'exec flock lock -c "touch locked; sleep 60"' & await locked; kill -9 $!
            flock -w 30 lock echo released"#;
        let (e, _) = agent(t, "claude-code", script, &[]);
        assert_eq!((e.out(), e.denied), ("input\nsub 1\n3\n138\ncaught\n4\nreleased\n", false), "{e:?}");
    });
}

#[test]
fn a_background_process_is_open_to_later_steps_and_ends_with_the_agent() {
    on_both_backends(|t| {
        install(t);
        let serve = "use IO::Socket::INET; $s = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1');
            open P, '>draft'; print P $s->sockport; close P; rename 'draft', 'port'; alarm 60; print { $s->accept } qq(hello\\n) while 1";
        t.put("serve.pl", serve);
        let script = format!(
            r#"step 'perl serve.pl >/dev/null 2>&1 & echo $! > pid'; await port
            step 'cat < /dev/tcp/127.0.0.1/$(cat port); ps -o comm= $(cat pid); kill $(cat pid)'
            step 'while kill -0 $(cat pid) 2>/dev/null; do sleep .02; done; echo gone'; step "{HOLD_LOCK}""#
        );
        let (e, _) = agent(t, "claude-code", &script, &[]);
        assert_eq!((e.out(), e.denied), ("hello\nperl\ngone\n", false), "{e:?}");
        t.assert_lock_is_released();
    });
}

#[test]
fn a_step_cannot_signal_or_list_the_client() {
    on_both_backends(|t| {
        install(t);
        // This one has the host's ids.
        let script = "trap 'echo signalled' USR1; step \"kill -USR1 $$; cat /proc/$$/environ; ps -o comm= $$; pgrep -x gemini\"; echo end";
        let (e, _) = agent(t, "gemini", script, &[]);
        assert!(e.out() == "end\n" && e.denials.iter().any(|denial| denial.target == "kill"), "{e:?}");
    });
}

#[test]
fn the_id_that_a_client_tells_its_model_ends_that_step() {
    on_both_backends(|t| {
        install(t);
        let script = r#"setsid "$SHELL" -c 'touch up; exec sleep 60' & await up; step "kill -- -$!"; wait $!; echo $?"#;
        let (e, _) = agent(t, "gemini", script, &[]);
        assert_eq!((e.out(), e.denied), ("143\n", false), "{e:?}");
    });
}

#[test]
fn start_up_files_give_a_step_their_path_and_not_their_secrets() {
    on_both_backends(|t| {
        install(t);
        t.put("../home/.profile", ". ~/.bashrc");
        t.put(
            "../home/.bashrc",
            format!("export PATH=~/tools/bin:$PATH JAVA_HOME=/jdk SOME_TOKEN={SECRET} OTHER={SECRET}"),
        );
        for (file, says) in
            [("../home/tools/bin/mine", "mine"), ("../home/tools/bin/both", "late"), ("venv/both", "venv")]
        {
            t.host(&format!("chmod +x {}", t.put(file, format!("#!/bin/sh\necho {says}")).display()));
        }
        t.set_env("PATH", format!("{}/venv:{}", t.ws.display(), t.env["PATH"].display()));
        let (e, said) =
            agent(t, "codex", "step 'mine; both; echo $JAVA_HOME; env | grep decoy'; env | grep decoy", &[]);
        assert!(e.out() == "mine\nvenv\n/jdk\n", "{e:?}");
        assert!(!e.denied && said.is_empty(), "{e:?} {said}");
    });
}

#[test]
fn a_denial_follows_the_output_and_its_remedy_holds_from_the_next_step() {
    on_both_backends(|t| {
        install(t);
        let read = "step '(cat ../outside/file; echo last) 2>&1 | tail -2'";
        let running = start(t, "opencode", &format!("{read}; touch leash.toml; echo ready; await go; {read}"));
        let (said, file) = (t.read("../said"), t.outside.join("file").display().to_string());
        assert!(said.contains(&format!("last\n\nleash: denied: read {file}")) && !said.contains(SECRET), "{said}");
        let remedy = said.split_once("leash-cli allow ").unwrap().1.lines().next().unwrap();
        assert_eq!(t.cli(&[&["allow"], &remedy.split(' ').collect::<Vec<_>>()[..]].concat()).code, 0);
        let said = finish(t, running);
        assert!(
            said.split_once(SECRET).unwrap().1.contains(&format!("--write {}/leash.toml", t.ws.display())),
            "{said}"
        );
        assert!(t.cli(&["log", "--tool", "edit"]).stdout.contains("refused, 1 denial"));
    });
}

#[test]
fn conversations_are_closed_to_steps_and_those_of_other_projects_to_the_client() {
    on_both_backends(|t| {
        install(t);
        let own = t.ws.to_str().unwrap().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let log = t.put(format!("../home/.claude/projects/{own}/log"), "earlier\n");
        t.put("../home/.claude/projects/-other/log", SECRET);
        let script = format!(
            "cat ~/.claude/projects/*/log; echo said >> {0}; step 'cat {0}; echo planted >> {0}'",
            log.display()
        );
        for flags in [&[][..], &["--write", "~/.claude"]] {
            t.put(&log, "earlier\n");
            let (e, _) = agent(t, "claude-code", &script, flags);
            assert!(e.out() == "earlier\n" && e.denials.len() == 3 && e.change_id.is_none(), "{e:?}");
            assert_eq!(t.read(&log), "earlier\nsaid\n");
        }
    });
}

#[test]
fn any_other_program_gets_steps_and_a_folder_of_its_own() {
    on_both_backends(|t| {
        let script = "echo chat > ~/.mine/log; grep -c sandbox $LEASH_BRIEFING; bash -c 'cat ~/.mine/log; touch made'";
        let done = t.cli(&["agent", "--command", "sh", "--state", "~/.mine", "--", "-c", script]);
        assert!(done.stdout == "1\n" && done.stderr.contains("denied: read"), "{done:?}");
        assert_eq!(t.cli(&["undo", rows(t)[0]["change_id"].as_str().unwrap()]).code, 0);
        assert_eq!(t.host("ls; cat ~/.mine/log"), "chat\n");

        t.set_env("OPENAI_API_KEY", SECRET);
        let key =
            |flags: &[&str]| t.cli(&[&["agent", "--command", "printenv"], flags, &["--", "OPENAI_API_KEY"]].concat());
        assert!(key(&[]).stdout.contains("placeholder") && key(&["--env", "OPENAI_API_KEY"]).stdout.contains(SECRET));
    });
}

#[test]
fn steps_work_under_a_containers_filter_and_with_less_of_a_sandbox() {
    let mut t = Fixture::on("landlock");
    install(&mut t);
    for (filter, flags) in [("container", "--no-record"), ("listener", "--best-effort"), ("container", "--unbridled")] {
        let mut command = t.program(env!("CARGO_BIN_EXE_probe"));
        command.args(["under", filter]).arg(binary()).args(["agent", "codex", flags, "--", "$SHELL -c 'cat; exit 3'"]);
        let done = Done::of(&mut command, "input");
        assert_eq!((done.code, &*done.stdout), (3, "input"), "{flags}: {done:?}");
    }
}

#[test]
fn a_plain_user_gets_the_backend_under_which_an_administrators_settings_count() {
    let mut t = Fixture::new();
    install(&mut t);
    t.set_env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", t.put("../outside/system.json", "{}"));
    let gemini = |flags: &[&str]| {
        let mut command = t.program("unshare");
        command.args(["--map-user=1000", "--map-group=1000"]).arg(binary()).args(["agent", "gemini"]).args(flags);
        Done::of(command.args(["--", "cat $GEMINI_CLI_SYSTEM_SETTINGS_PATH; [ $TMPDIR != /tmp ]"]), "")
    };
    let (chosen, refused) = (gemini(&[]), gemini(&["--backend", "namespaces"]));
    assert_eq!((chosen.code, &*chosen.stdout), (0, "{}"), "{chosen:?}");
    assert!(refused.code == 125 && refused.stderr.contains("use --backend landlock"), "{refused:?}");
}

#[test]
fn a_list_of_programs_applies_to_what_a_step_runs_and_not_to_the_client_or_its_shell() {
    on_both_backends(|t| {
        install(t);
        let flag = t.config("exec.allow = ['git']");
        let (e, _) = agent(t, "claude-code", "step 'git --version >/dev/null; echo $?; ls; echo $?'", &[&flag]);
        assert_eq!((e.out(), e.denials.len()), ("0\n126\n", 1), "{e:?}");
        let flag = t.config(&format!("exec.deny = ['{} deploy.sh']", t.host("realpath $(type -P bash)").trim()));
        t.put("deploy.sh", "echo deployed");
        assert_eq!(agent(t, "claude-code", "bash deploy.sh; echo $?", &[&flag]).0.out(), "126\n");
    });
}
