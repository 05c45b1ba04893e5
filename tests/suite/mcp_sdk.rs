//! The server under the official SDK's client.

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use serde_json::{Value, json};

use crate::fixture::{Fixture, on_both_backends};

#[test]
fn the_sdk_works_with_protocol_2025_11_25() {
    on_both_backends(|t| converse(t, ProtocolVersion::V_2025_11_25, ClientLifecycleMode::Initialize));
}

#[test]
fn the_sdk_works_with_protocol_2026_07_28() {
    let version = ProtocolVersion::V_2026_07_28;
    on_both_backends(|t| {
        converse(t, version.clone(), ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] })
    });
}

#[tokio::main(flavor = "current_thread")]
async fn converse(t: &Fixture, version: ProtocolVersion, lifecycle: ClientLifecycleMode) {
    let mut command = tokio::process::Command::from(t.command(&["mcp", &t.config("verify.commands = 'true'")]));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
    let config = ClientConfig::default().with_protocol_version(version.clone());
    let client = config.serve_with_lifecycle(pipes, lifecycle).await.unwrap();

    let info = client.peer_info().unwrap();
    assert_eq!(info.protocol_version, version);
    assert!(info.instructions.as_ref().unwrap().contains(t.ws.to_str().unwrap()));

    let tools = client.list_all_tools().await.unwrap();
    let call = async |name: &'static str, arguments: Value| {
        let request = CallToolRequestParams::new(name).with_arguments(arguments.as_object().unwrap().clone());
        let result = client.call_tool(request).await.unwrap();
        let schema = tools.iter().find(|tool| tool.name == name).unwrap().output_schema.as_deref().unwrap();
        let data = result.structured_content.unwrap();
        jsonschema::validate(&json!(schema), &data).unwrap();
        (result.is_error == Some(true), data)
    };
    let (is_error, ran) = call("bash", json!({ "command": "seq 50000; cat ../outside/file" })).await;
    assert_eq!((is_error, &ran["exit_code"], &ran["denied"]), (false, &json!(1), &json!(true)));
    assert_eq!(call("read_output", json!({ "id": ran["output_id"], "line": 7, "lines": 1 })).await.1["text"], "7\n");
    let job = call("bash", json!({ "command": "sleep 60", "background": true })).await.1["job_id"].take();
    assert_eq!(call("job", json!({ "action": "list" })).await.1["jobs"][0]["job_id"], job);
    assert!(call("job", json!({ "id": job, "action": "kill" })).await.1["exit_code"].is_number());
    assert_eq!(call("verify", json!({})).await.1["passed"], true);
    for tool in ["bash", "job", "read_output", "verify"] {
        assert!(call(tool, json!({ "wrong": 1 })).await.0);
    }

    client.cancel().await.unwrap();
    assert!(server.wait().await.unwrap().success());
}
