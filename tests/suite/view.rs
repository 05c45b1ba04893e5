//! The live view, driven on a real pseudo-terminal.

use serde_json::json;

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Envelope, Fixture, Mcp, SECRET, Screen, on_both_backends};

fn view(t: &Fixture) -> Screen {
    let mut screen = Screen::open(t, &t.command(&["watch"]));
    screen.expect("", "q quit");
    screen
}

#[test]
fn the_owner_allows_answers_diffs_undoes_and_stops() {
    on_both_backends(|t| {
        t.host("echo one >a; echo two >b");
        t.run("touch earlier", &[]);
        let (mut screen, mut mcp) = (view(t), Mcp::start(t, &[&t.config("exec.ask = 'rm'")]));
        screen.expect("", "added earlier");

        let read = json!({ "command": "cat ../outside/file" });
        mcp.data("bash", read.clone());
        screen.expect("", "1 denied");
        screen.expect("o", "Allowed until");
        assert_eq!(mcp.data("bash", read)["stdout"], SECRET);
        assert!(t.run("head ../outside/file", &[]).denied);
        screen.expect("", "(by head)");
        screen.expect("A", "Allowed everywhere");
        assert_eq!(t.run("cat ../outside/file", &["--workspace", "../tmp"]).out(), SECRET);

        let call = mcp.begin("bash", json!({ "command": "echo changed >a; rm b" }));
        screen.answer("run this? rm b", "y");
        assert!(mcp.wait(call)["result"]["structuredContent"]["exit_code"] == 0 && screen.raw.contains(&7));
        screen.expect("", "removed b; modified a");
        screen.expect("d", "+changed");
        let row = screen.text().lines().position(|line| line.trim_end() == "+changed").unwrap();
        assert_eq!(screen.parser.screen().cell(row as u16, 1).unwrap().fgcolor(), vt100::Color::Idx(2));
        screen.expect("\t", "file 2 of 2: b");
        screen.expect("u", ": restored b.");
        assert!(!t.exists("b"));
        screen.expect("\r", "(partly undone)");
        assert_eq!(t.host("cat a b"), "changed\ntwo\n");
        screen.expect("u", "Would take back");
        screen.expect("\r", "(undone)");
        assert_eq!(t.read("a"), "one\n");

        let call = mcp.begin("bash", json!({ "command": "sleep 60" }));
        screen.expect("", "1 running");
        screen.expect("s", "exit 143");
        mcp.wait(call);
        screen.expect("q", "");
        assert!(screen.process.0.wait().unwrap().success());
    });
}

#[test]
fn it_takes_any_size_thousands_of_rows_and_no_escape_sequence() {
    let mut t = Fixture::new();
    t.set_env("NO_COLOR", "1");
    let turn = r#"{"conversation": "c", "events": [{"tool": "tool&", "args_digest": "", "ok": true}]}"#;
    t.host(&format!("seq 3000 | sed 's/.*/{turn}/' | '{}' record", crate::fixture::binary().display()));
    let mut screen = view(&t);
    screen.expect("", "tool3000");
    screen.expect("g", "tool1001");
    t.run("printf '\\033]0;title\\007\\n' >$'\\e[31mname' # \x1b]0;title\x07", &[]);
    screen.expect("G", r"added \x1b[31mname");
    screen.expect("d", r"+\x1b]0;title\x07");
    for (rows, columns, shown) in [(3, 12, "leash"), (50, 200, "q back")] {
        screen.resize(rows, columns);
        screen.expect("", shown);
    }
    screen.expect("q", "tool2970");
    let raw = String::from_utf8_lossy(&screen.raw);
    assert!(
        !raw.contains("\x1b]") && !raw.contains('\x07') && !raw.contains("\x1b[31m") && !raw.contains("[38;5;"),
        "{raw:?}"
    );
}

#[test]
fn a_host_that_no_rule_names_is_asked_about_in_the_view_or_on_the_terminal() {
    on_both_backends(|t| {
        let (server, pin) = (Server::new(pong), t.config("net.resolve = { 'a.test' = '127.0.0.1' }"));
        let get = format!("{ASK}ask GET http://a.test:{}/", server.port);
        let mut terminal = Screen::open(t, &t.command(&["run", &pin, "-c", &format!("{get}; echo done$?")]));
        terminal.expect("", "[y/a/N]");
        terminal.expect("y\r", "done0");

        let (mut screen, mut mcp) = (view(t), Mcp::start(t, &[&pin]));
        // A service of this machine is no question.
        assert_eq!(
            mcp.data("bash", json!({ "command": format!(": <>/dev/tcp/127.0.0.1/{}", server.port) }))["denied"],
            true
        );
        let call = mcp.begin("bash", json!({ "command": get }));
        screen.answer("Let commands connect to a.test", "Y");
        assert!(mcp.wait(call)["result"]["structuredContent"]["denied"] != true && !t.run(&get, &[&pin]).denied);
        assert_eq!(server.seen().len(), 3);
    });
}
