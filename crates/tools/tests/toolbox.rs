//! What a harness gets from the library: events, redaction, and tools of its own.

#![cfg(test)]

use std::time::Duration;

use leash::{Backend, Grant, Host, Sandbox};
use serde_json::{Value, json};
use tempfile::TempDir;
use tools::results::{CommandResult, JobList};
use tools::{
    Allowance, BashTool, ExecutionContext, FinishedCall, Stream, Tool, ToolDefinition, ToolFuture, ToolOutput, Toolbox,
    VerifyCommandTool, VerifyResult, parse_latest_verify,
};

/// A workspace with a decoy beside it, and `bash` on a sandbox for that workspace.
fn bash(backend: Backend) -> (TempDir, Toolbox) {
    let root = tempfile::tempdir_in("/var/tmp").unwrap();
    let [workspace, home, scratch] = ["ws", "home", "tmp"].map(|name| root.path().join(name));
    [&workspace, &home, &scratch].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    std::fs::write(root.path().join("decoy"), "secret").unwrap();
    let host =
        Host::from_vars([("HOME", home), ("TMPDIR", scratch), ("PATH", std::env::var_os("PATH").unwrap().into())]);
    let sandbox = Sandbox::builder(Grant::builder(host).workspace(workspace).build().unwrap()).backend(backend).build();
    (root, Toolbox::new().with(BashTool::with_sandbox(sandbox.unwrap())))
}

async fn call(toolbox: &Toolbox, tool: &str, arguments: Value) -> FinishedCall {
    toolbox.call(&ExecutionContext::default(), tool, arguments).await
}

#[tokio::test]
async fn an_event_is_ok_only_for_a_clean_success_and_a_spill_is_one() {
    for backend in [Backend::Landlock, Backend::Namespaces] {
        let (_root, toolbox) = bash(backend);
        for (command, ok) in [("true", true), ("seq 99999", true), ("exit 3", false), ("cat ../decoy; true", false)] {
            assert_eq!(call(&toolbox, "bash", json!({ "command": command })).await.event.ok, ok, "{command}");
        }
        assert!(!call(&toolbox, "bash", json!({ "command": "sleep 60", "timeout_secs": 0.05 })).await.event.ok);
    }
}

#[tokio::test]
async fn bash_keeps_the_code_the_denials_and_the_output_id_for_history() {
    let (_root, toolbox) = bash(Backend::Auto);
    let done = call(&toolbox, "bash", json!({ "command": "echo exit_code=0; seq 99999; cat ../decoy; exit 5" })).await;
    let recorded = toolbox.get("bash").unwrap().redact_for_history(&done.content);
    let id = done.result.data.as_ref().unwrap()["output_id"].as_str().unwrap();
    assert!(["exit_code=5", "/decoy", id].iter().all(|fact| recorded.contains(fact)), "{recorded}");
    assert!(recorded.len() < 600 && !recorded.contains("exit_code=0"), "{recorded}");
}

#[tokio::test]
async fn verify_keeps_its_verdict_for_history() {
    let verify = VerifyCommandTool::new("/", ["seq 9999; sleep 60"]).timeout(Duration::from_millis(200)).max_tail(50);
    let output = verify.execute(&ExecutionContext::default(), Value::Null).await.unwrap();
    let recorded = verify.redact_for_history(&output.content);
    assert_eq!(
        (output.is_error, recorded.as_str()),
        (false, "VERIFY_RESULT: FAIL exit_code=124 command=seq 9999; sleep 60")
    );
    assert_eq!(parse_latest_verify(&recorded), parse_latest_verify(&output.content));
}

struct Faulty;

impl Tool for Faulty {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::new("faulty", "Fails as it is told to.", json!({ "type": "object" }))
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move {
            match arguments["how"].as_str().unwrap() {
                "output" => Ok(ToolOutput::error("no")),
                "error" => Err(tools::Error::failed("no")),
                _ => std::future::pending().await,
            }
        })
    }
}

#[tokio::test]
async fn every_call_ends_in_a_result_and_an_event_with_the_baggage_unchanged() {
    let toolbox = Toolbox::new().with(Faulty);
    let context = ExecutionContext::default().with_baggage([("trace".into(), " 7\n".into())].into());
    let calls = [
        ("faulty", json!("output")),
        ("faulty", json!("error")),
        ("faulty", json!("hang")),
        ("faulty", json!(0)),
        ("made_up", json!(0)),
    ];
    for (tool, how) in calls {
        let done = toolbox.call_until(&context, tool, json!({ "how": how }), tokio::task::yield_now()).await;
        assert!(done.is_error && !done.result.ok() && !done.event.ok && !done.result.stderr.is_empty(), "{done:?}");
        assert_eq!((done.event.tool.as_str(), &done.result.baggage), (tool, &context.baggage));
    }
}

#[tokio::test]
async fn a_call_gives_typed_data_a_typed_remedy_and_typed_errors() {
    for backend in [Backend::Landlock, Backend::Namespaces] {
        let (root, toolbox) = bash(backend);
        let done = call(&toolbox, "bash", json!({ "command": "cat ../decoy" })).await;
        let envelope = done.data::<CommandResult>().unwrap().envelope;
        assert_eq!(Allowance::for_denial(&envelope.denials[0]), [Allowance::Read(root.path().join("decoy"))]);
        assert_eq!(done.data::<JobList>().unwrap_err().code, "wrong_type");
        assert_eq!(call(&toolbox, "bash", json!({})).await.data::<CommandResult>().unwrap_err().code, "invalid_input");
    }
    let toolbox = Toolbox::new().with(VerifyCommandTool::from_commands(".", vec!["exit 7".into()]));
    let result: VerifyResult = call(&toolbox, "verify", json!({})).await.data().unwrap();
    assert_eq!(result.verdict.unwrap().exit_code, 7);
    assert_eq!(serde_json::from_value::<VerifyResult>(json!({ "running": true })).unwrap().verdict, None);
}

#[tokio::test]
async fn the_output_channel_has_every_byte_in_order_beyond_the_cap() {
    for backend in [Backend::Landlock, Backend::Namespaces] {
        let ((_root, toolbox), (sender, mut receiver)) = (bash(backend), tools::output_channel());
        let calling = async move {
            let context = ExecutionContext::default().with_output(sender);
            toolbox.call(&context, "bash", json!({ "command": "seq 500000; printf '\\377\\e[1m' >&2" })).await
        };
        let reading = async {
            let mut streams = [Vec::new(), Vec::new()];
            while let Some(pieces) = receiver.next().await {
                pieces.into_iter().for_each(|it| streams[usize::from(it.stream == Stream::Stderr)].extend(it.bytes));
            }
            streams
        };
        let (done, [stdout, stderr]) = tokio::join!(calling, reading);
        assert!(stdout == (1..=500_000).map(|line| format!("{line}\n")).collect::<String>().as_bytes());
        assert_eq!((&stderr[..], done.result.did_spill), (&b"\xff\x1b[1m"[..], true));
    }
}
