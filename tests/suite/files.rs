//! `read_file`, `write_file` and `edit_file`.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Fixture, Mcp, SECRET, on_both_backends, text};

#[track_caller]
fn error(mcp: &mut Mcp, tool: &str, arguments: Value) -> String {
    let result = mcp.call(tool, arguments);
    assert_eq!(result["isError"], true, "{result}");
    result["structuredContent"]["error"]["message"].as_str().unwrap().into()
}

#[test]
fn a_file_is_written_edited_and_read_back() {
    on_both_backends(|t| {
        // The program lists are about the agent's programs, and the file tools run none.
        let mut mcp = Mcp::start(t, &[&t.config("exec.allow = 'git'")]);
        for path in ["new/deep/-a $(b).txt", "-n"] {
            for content in ["a long first version\n", "\u{feff}one\r\n\ttwo \u{1b}[0m\r\nthree", "", "x"] {
                mcp.data("write_file", json!({ "path": path, "content": content }));
                assert_eq!(t.read(path), content);
                assert_eq!(
                    mcp.data("read_file", json!({ "path": path }))["text"],
                    content.trim_start_matches('\u{feff}')
                );
            }
        }
        let file = t.put("run.sh", b"\xef\xbb\xbfone\r\ntwo\r\n\xe9");
        t.host("chmod 751 run.sh; ln run.sh same; ln -s run.sh link");
        let data = mcp.data("edit_file", json!({ "path": "link", "old": "one\ntwo", "new": "one\n1.5\n2" }));
        assert_eq!((&data["replacements"], &data["line"]), (&json!(1), &json!(1)));
        assert_eq!(fs::read(file).unwrap(), b"\xef\xbb\xbfone\r\n1.5\r\n2\r\n\xe9");
        assert_eq!(t.host("cmp run.sh same; test -L link; stat -c %a run.sh"), "751\n");
        assert!(text(&mcp.call("read_file", json!({ "path": "run.sh", "line": 4 }))).ends_with("\n\\xe9\n"));
    });
}

#[test]
fn the_grant_holds_and_its_remedy_can_be_asked_for() {
    on_both_backends(|t| {
        t.host("git init -q; ln -s ../outside/file link; ln -s ../outside out");
        t.put("../home/.ssh/id_ed25519", SECRET);
        t.put(".env", SECRET);
        t.put("leash.toml", "# old");
        let mut mcp = Mcp::asking(t, &[]);
        let reads = [".env", "link", "~/.ssh/id_ed25519"].map(|path| ("read_file", json!({ "path": path })));
        let edits = [(".env", "decoy"), ("link", "x"), ("leash.toml", "old")]
            .map(|(path, old)| ("edit_file", json!({ "path": path, "old": old, "new": "new" })));
        let writes = [".env", "link", "out/new", "out/d/new", "leash.toml", ".git/hooks/pre-commit"]
            .map(|path| ("write_file", json!({ "path": path, "content": "new" })));
        for (tool, arguments) in reads.into_iter().chain(edits).chain(writes) {
            let result = mcp.call(tool, arguments);
            let data = &result["structuredContent"];
            assert!(data["error"]["code"] == "denied" && data["denials"][0]["kind"] == "open", "{result}");
            assert!(result["isError"] == true && !result.to_string().contains(SECRET), "{result}");
        }
        assert_eq!([t.read(".env"), t.read("link"), t.read("leash.toml")], [SECRET, SECRET, "# old"]);
        assert_eq!(t.host("ls out/; test ! -e .git/hooks/pre-commit"), "file\n");

        let remedy = format!("--read {}/file", t.outside.display());
        let id = mcp.begin("request_access", json!({ "remedy": remedy, "reason": "x" }));
        let question = mcp.question();
        mcp.answer(&question, "accept", json!({ "allow": true }));
        mcp.wait(id);
        assert_eq!(mcp.data("read_file", json!({ "path": "link" }))["text"], SECRET);

        let quiet = t.call("read_file", json!({ "path": ".env" }), &[&t.config("report.quiet = '.env'")]);
        assert_eq!(quiet.data.unwrap()["error"]["code"], "denied");
    });
}

#[test]
fn a_long_file_comes_in_pages() {
    let t = Fixture::new();
    t.host("seq 100000 >long; { seq 3000; head -c 80M /dev/zero | tr '\\0' x; } >huge");
    let mut mcp = Mcp::start(&t, &["--max-output=1KiB"]);
    let page = mcp.data("read_file", json!({ "path": "long", "line": 99_000 }));
    let shown = page["text"].as_str().unwrap();
    assert!(shown.starts_with("99000\n") && shown.len() <= 1024 && page["total_lines"] == 100_000, "{page}");
    assert_eq!(page["next_line"], 99_000 + shown.lines().count());
    let page = mcp.data("read_file", json!({ "path": "huge", "line": 3001, "offset": 5 }));
    assert_eq!((&page["next_offset"], page.get("total_lines")), (&json!(1029), None));
    assert!(error(&mut mcp, "edit_file", json!({ "path": "huge", "old": "17", "new": "" })).contains("16 MiB"));
}

#[test]
fn an_error_names_its_cause_and_changes_nothing() {
    let t = Fixture::new();
    t.host("mkdir folder; mkfifo pipe; printf 'a\\0b' >binary; printf '\\xff\\xfea\\0' >wide");
    t.put("code", "fn main() {\n\tlet x = 1;\n\tlet y = 1;\n}\n");
    let mut mcp = Mcp::start(&t, &[]);
    for (path, cause) in [
        ("gone", "no such file"),
        ("folder", "a folder"),
        ("pipe", "not a regular file"),
        ("binary", "binary data"),
        ("wide", "UTF-16"),
        ("code/x", "Not a directory"),
    ] {
        assert!(error(&mut mcp, "read_file", json!({ "path": path })).contains(cause), "{path}");
        assert!(
            error(&mut mcp, "edit_file", json!({ "path": path, "old": "a", "new": "b" })).contains(cause),
            "{path}"
        );
    }
    for (old, cause) in [("    let y = 1;", "line 3:\n\tlet y = 1;"), ("= 1", "lines 2, 3"), ("", "empty")] {
        assert!(
            error(&mut mcp, "edit_file", json!({ "path": "code", "old": old, "new": "b" })).contains(cause),
            "{old}"
        );
    }
    assert!(!t.exists("gone") && t.read("code") == "fn main() {\n\tlet x = 1;\n\tlet y = 1;\n}\n");
}

#[test]
fn edits_that_are_sent_together_all_count() {
    let t = Fixture::new();
    t.put("f", "a b c d e f g h");
    let mut mcp = Mcp::start(&t, &[]);
    let edit = |old: &str| json!({ "path": "f", "old": old, "new": old.to_uppercase().repeat(2) });
    let ids: Vec<_> = "a b c d e f g h".split(' ').map(|old| mcp.begin("edit_file", edit(old))).collect();
    ids.into_iter().for_each(|id| assert_eq!(mcp.wait(id)["result"]["isError"], false));
    assert_eq!(t.read("f"), "AA BB CC DD EE FF GG HH");
}

#[test]
fn a_write_that_does_not_fit_leaves_the_file_as_it_was() {
    let t = Fixture::new();
    t.put("f", "old");
    let mut server = t.program("bash");
    server.args(["-c", "trap '' XFSZ; ulimit -f 512; exec \"$0\" mcp --no-record"]).arg(crate::fixture::binary());
    let write = json!({ "path": "f", "content": "x".repeat(1 << 20) });
    assert!(error(&mut Mcp::connect(&mut server), "write_file", write).contains("too large"));
    assert_eq!(t.read("f"), "old");
}

#[test]
fn each_write_lists_its_change_and_can_be_undone() {
    on_both_backends(|t| {
        t.put("f", "one\n");
        let mut mcp = Mcp::start(t, &[]);
        let steps = [
            ("edit_file", json!({ "path": "f", "old": "one", "new": "two" }), "f", "modified"),
            ("write_file", json!({ "path": "f", "content": "a longer text\n" }), "f", "modified"),
            ("write_file", json!({ "path": "d/new", "content": "" }), "d/new", "added"),
        ];
        for (tool, arguments, path, kind) in steps {
            let data = mcp.data(tool, arguments);
            assert_eq!(data["changes"], json!([{ "path": path, "kind": kind }]));
            assert!(data["change_id"].is_string());
        }
        assert_eq!(mcp.data("read_file", json!({ "path": "f" })).get("change_id"), None);
        for content in ["a longer text\n", "two\n", "one\n"] {
            mcp.data("undo", json!({}));
            assert_eq!((t.read("f"), t.exists("d")), (content.into(), false));
        }
    });
}

#[test]
fn what_is_read_can_be_written_back() {
    let t = Fixture::new();
    for content in [&b"\xef\xbb\xbfa\xc3\xa7 < b\r\n"[..], b"a\xe7\xe3o < b\r\n"] {
        let (path, mut mcp) = (t.put("a", content), Mcp::start(&t, &[]));
        let text = mcp.data("read_file", json!({ "path": "a" }))["text"].as_str().unwrap().replace('<', ">");
        mcp.data("write_file", json!({ "path": "a", "content": text }));
        mcp.data("edit_file", json!({ "path": "a", "old": text.trim_end(), "new": text.trim_end().replace('>', "<") }));
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
    assert!(t.call("edit_file", json!({ "path": "a", "old": "b", "new": "é" }), &[]).stderr.contains("not UTF-8"));
}
