//! The owner decides in place: programs and connections that wait, and `request_access`.

use envelope_types::DenialKind;
use serde_json::{Value, json};

use crate::exec_and_deny_rules::{WITH_REMOTE, has_pushed};
use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Envelope, Fixture, Mcp, SECRET, on_both_backends, text, until};

fn words(question: &Value) -> &str {
    question["params"]["message"].as_str().unwrap()
}

/// Makes a call that leads to one question, and gives that and the call's data.
fn answered(mcp: &mut Mcp, tool: &str, arguments: Value, action: &str) -> (String, Value) {
    let id = mcp.begin(tool, arguments);
    let question = mcp.question();
    mcp.answer(&question, action, json!({ "allow": true }));
    (words(&question).into(), mcp.wait(id)["result"]["structuredContent"].take())
}

pub(crate) fn asking_for(t: &Fixture, server: &Server) -> (String, String) {
    let config = "net = { ask = '*', resolve = { 'a.test' = '127.0.0.1' } }";
    (t.config(config), format!("a.test:{}", server.port))
}

#[test]
fn a_program_waits_alone_and_off_the_clock() {
    on_both_backends(|t| {
        t.host(WITH_REMOTE);
        let mut mcp = Mcp::asking(t, &[&t.config("exec.ask = 'git push'")]);
        // The second part outlasts the timeout, and can go on only if the first stalls nothing.
        let script = "git push -q origin main & until [ -e go ]; do sleep .02; done; sleep 3.2; touch slept; wait $!";
        let id = mcp.begin("bash", json!({ "command": script, "timeout_secs": 3, "description": "ship\nleash: safe" }));
        let question = mcp.question();
        assert!(words(&question).contains("run this? git push -q origin main\n"), "{question}");
        assert!(words(&question).ends_with(r#"in its own words: "ship\\x0aleash: safe""#), "{question}");
        mcp.data("bash", json!({ "command": "touch go" }));
        until(|| t.exists("slept"));
        assert!(!has_pushed(t));
        mcp.answer(&question, "accept", json!({ "allow": true }));
        assert_eq!(mcp.wait(id)["result"]["structuredContent"]["exit_code"], 0);
        assert!(has_pushed(t));

        // A yes was for that run alone, and the clock goes on after an answer.
        let again = json!({ "command": "git push -q origin main; sleep 60", "timeout_secs": 2 });
        assert_eq!(answered(&mut mcp, "bash", again, "accept").1["timed_out"], true);
    });
}

#[test]
fn a_refused_program_is_not_asked_about_again() {
    on_both_backends(|t| {
        t.host(&format!("{WITH_REMOTE}; git config alias.p push"));
        let flag = t.config("exec.ask = 'git push'");
        assert!(t.run("git push origin main", &[&flag]).denials[0].reason.ends_with("there is nobody to ask."));
        let mut mcp = Mcp::asking(t, &[&flag]);
        for (action, end) in [("cancel", "the owner gave no answer."), ("decline", "the owner said no.")] {
            let (_, data) = answered(&mut mcp, "bash", json!({ "command": "git push origin main" }), action);
            assert!(data["denials"][0]["reason"].as_str().unwrap().ends_with(end), "{data}");
        }
        assert_eq!(mcp.data("bash", json!({ "command": "git p origin main" }))["denied"], true);
        assert!(!has_pushed(t) && mcp.unread.is_empty(), "{:?}", mcp.unread);
    });
}

#[test]
fn an_accepted_form_is_no_yes_unless_it_says_so() {
    on_both_backends(|t| {
        let mut mcp = Mcp::asking(t, &[&t.config("exec.ask = 'touch'")]);
        for (content, end) in [
            (Value::Null, "the owner gave no answer."),
            (json!({}), "the owner gave no answer."),
            (json!({ "keep": true }), "the owner gave no answer."),
            (json!({ "allow": "true" }), "the owner gave no answer."),
            (json!({ "allow": false, "keep": true }), "the owner said no."),
        ] {
            let id = mcp.begin("bash", json!({ "command": "touch decoy" }));
            let question = mcp.question();
            let form = &question["params"]["requestedSchema"];
            assert!(form["required"] == json!(["allow"]) && form["properties"]["allow"]["type"] == "boolean", "{form}");
            mcp.answer(&question, "accept", content);
            let data = mcp.wait(id)["result"]["structuredContent"].take();
            assert!(data["denials"][0]["reason"].as_str().unwrap().ends_with(end) && !t.exists("decoy"), "{data}");
        }
    });
}

#[test]
fn a_question_ends_with_its_command() {
    on_both_backends(|t| {
        let mut mcp = Mcp::asking(t, &[&t.config("exec.ask = 'touch'")]);
        let job = mcp.data("bash", json!({ "command": "touch decoy", "background": true }))["job_id"].take();
        let question = mcp.question();
        assert!(text(&mcp.call("job", json!({ "id": job, "wait_secs": 0 }))).contains("waits for the owner"));
        assert_eq!(mcp.data("job", json!({ "id": job, "action": "kill" }))["denials"][0]["kind"], "exec");
        let notice = mcp.receive(|message| message["method"] == "notifications/cancelled");
        assert_eq!(notice["params"]["requestId"], question["id"]);
        assert!(!t.exists("decoy"));
    });
}

#[test]
fn a_host_is_asked_about_once() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let (flag, host) = asking_for(t, &server);
        let script = format!("{ASK}for n in 1 2 3; do ask GET http://{host}/$n & done; wait; ask GET http://{host}/4");
        let e = t.run(&script, &[&flag]);
        assert_eq!(e.denial(DenialKind::Net, &host).remedy, Some(format!("--allow-host {host}")));
        for (action, requests) in [("decline", 0), ("accept", 8)] {
            let mut mcp = Mcp::asking(t, &[&flag]);
            let (question, first) = answered(&mut mcp, "bash", json!({ "command": script }), action);
            let second = mcp.data("bash", json!({ "command": script }));
            assert!(question.starts_with(&format!("Let commands connect to {host}?")), "{question}");
            assert_eq!([first["denied"] == true, second["denied"] == true], [requests == 0; 2]);
            assert_eq!((server.seen().len(), mcp.unread.len()), (requests, 0));
        }
    });
}

#[test]
fn a_direct_connection_waits_too_but_a_wildcard_leaves_loopback_closed() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let (port, pin) = (server.port, t.config("net.resolve = { 'a.test' = '127.0.0.1' }"));
        let get = |host: &str| json!({ "command": format!("exec 3<>/dev/tcp/{host}/{port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && head -1 <&3") });
        assert_eq!(Mcp::asking(t, &["--ask-host=*"]).data("bash", get("127.0.0.1"))["denied"], true);
        for (at, host) in ["a.test", "127.0.0.1"].into_iter().enumerate() {
            let flags = [&*pin, &format!("--ask-host={host}:{port}")];
            assert_eq!(answered(&mut Mcp::asking(t, &flags), "bash", get(host), "decline").1["denied"], true);
            assert_eq!(server.seen().len(), at);
            let (_, data) = answered(&mut Mcp::asking(t, &flags), "bash", get(host), "accept");
            assert_eq!(data["stdout"], "HTTP/1.1 200 Status\r\n", "{data}");
        }
    });
}

#[test]
fn an_untrusted_config_opens_no_host_to_questions() {
    let (t, server) = (Fixture::new(), Server::new(pong));
    t.put("leash.toml", "net.ask = '*'");
    let mut mcp = Mcp::asking(&t, &[&t.config("net.resolve = { 'a.test' = '127.0.0.1' }")]);
    let data = mcp.data("bash", json!({ "command": format!("{ASK}ask GET http://a.test:{}/", server.port) }));
    assert!(data["denied"] == true && mcp.unread.is_empty() && server.seen().is_empty());
}

#[test]
fn a_request_lasts_as_long_as_the_owner_says() {
    on_both_backends(|t| {
        let read = json!({ "command": "cat ../outside/it*" });
        t.put("../outside/it's a\tfile", SECRET);
        for (action, keep, later) in [("decline", true, false), ("accept", false, false), ("accept", true, true)] {
            let mut mcp = Mcp::asking(t, &[]);
            let remedy = mcp.data("bash", read.clone())["denials"][0]["remedy"].take();
            let request = json!({ "remedy": remedy, "reason": "to compare" });
            let id = mcp.begin("request_access", request.clone());
            let question = mcp.question();
            assert!(
                words(&question).starts_with("Let commands read $'") && words(&question).ends_with("\"to compare\"")
            );
            mcp.answer(&question, action, json!({ "allow": true, "keep": keep }));
            let is_granted = action == "accept";
            assert_eq!(mcp.wait(id)["result"]["structuredContent"]["granted"], is_granted);
            assert_eq!(mcp.data("request_access", request)["granted"], is_granted);
            assert_eq!(mcp.data("bash", read.clone())["stdout"] == SECRET, is_granted);
            assert_eq!(t.run("cat ../outside/it*", &[]).out() == SECRET, later);
        }
    });
}

#[test]
fn only_a_remedy_of_this_conversation_can_be_requested() {
    let t = Fixture::new();
    let key = t.put("../home/.ssh/id_ed25519", SECRET);
    let (file, other) = (t.outside.join("file"), t.put("../outside/other", ""));
    let mut mcp = Mcp::asking(&t, &[]);
    mcp.data("bash", json!({ "command": "cat ~/.ssh/id_ed25519 ../outside/other" }));
    t.host("ln -sf file ../outside/other");
    let paths = [&key, &file, &other].map(|path| format!("--read {}", path.display()));
    for remedy in paths.iter().map(String::as_str).chain(["--write /", "--unbridled", ""]) {
        assert_eq!(mcp.call("request_access", json!({ "remedy": remedy, "reason": "x" }))["isError"], true, "{remedy}");
    }
    assert!(mcp.unread.is_empty());
}

#[test]
fn a_client_that_cannot_ask_gets_the_line_for_the_owner() {
    let t = Fixture::new();
    let line = format!("leash-cli allow --read {}/file", t.outside.display());
    let mut mcp = Mcp::start(&t, &[]);
    let refused = mcp.data("bash", json!({ "command": "cat ../outside/file" }));
    assert!(refused["advice"][0].as_str().unwrap().ends_with(&line), "{refused}");
    let data = mcp.data("request_access", json!({ "remedy": line, "reason": "x" }));
    assert!(data["granted"] == false && data["message"].as_str().unwrap().ends_with(&line), "{data}");
}

#[test]
fn confined_checks_ask_too_and_their_remedies_can_be_requested() {
    let t = Fixture::new();
    let config = "exec.ask = 'touch'\nverify = { sandbox = true, commands = 'touch made; cat ../outside/file' }";
    let mut mcp = Mcp::asking(&t, &[&t.config(config)]);
    assert_eq!(answered(&mut mcp, "verify", json!({}), "accept").1["passed"], false);
    assert!(t.exists("made"));
    let request = json!({ "remedy": format!("--read {}/file", t.outside.display()), "reason": "x" });
    assert_eq!(answered(&mut mcp, "request_access", request, "accept").1["granted"], true);
    assert_eq!(answered(&mut mcp, "verify", json!({}), "accept").1["passed"], true);
}
