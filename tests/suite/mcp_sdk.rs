//! The server under the official SDK's client.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Fixture, SECRET, on_both_backends};

/// Refuses whatever has "unwanted" in it, accepts all else, and keeps the questions.
struct Owner(ProtocolVersion, Arc<Mutex<Vec<String>>>);

impl ClientHandler for Owner {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default().with_protocol_version(self.0.clone());
        config.capabilities.elicitation = Some(Default::default());
        config
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let ElicitRequestParams::FormElicitationParams { message, .. } = request else { panic!("{request:?}") };
        let action = if message.contains("unwanted") { ElicitationAction::Decline } else { ElicitationAction::Accept };
        self.1.lock().unwrap().push(message);
        Ok(ElicitResult::new(action).with_content(json!({ "allow": true })))
    }
}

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
    let config =
        "verify.commands = 'true'\nexec.ask = 'touch'\nnet = { ask = '*', resolve = { 'a.test' = '127.0.0.1' } }";
    let mut command = tokio::process::Command::from(t.command(&["mcp", &t.config(config)]));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let client = Owner(version.clone(), asked.clone()).serve_with_lifecycle(pipes, lifecycle).await.unwrap();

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

    let questions = || std::mem::take(&mut *asked.lock().unwrap()).len();
    let web = Server::new(pong);
    let script = format!("{ASK}echo ran >>runs; touch wanted; touch unwanted; ask GET http://a.test:{}/", web.port);
    let (_, data) = call("bash", json!({ "command": script })).await;
    assert_eq!((t.read("runs"), t.exists("wanted"), t.exists("unwanted")), ("ran\n".into(), true, false));
    assert_eq!((web.seen().len(), questions(), data["denials"].as_array().unwrap().len()), (1, 3, 1), "{data}");

    let job = call("bash", json!({ "command": "touch later", "background": true })).await.1["job_id"].take();
    assert_eq!((call("job", json!({ "id": job })).await.1["exit_code"].take(), questions()), (json!(0), 1));

    let request = json!({ "remedy": ran["denials"][0]["remedy"], "reason": "to compare" });
    assert_eq!((call("request_access", request).await.1["granted"].take(), questions()), (json!(true), 1));
    assert_eq!(call("read_file", json!({ "path": "../outside/file" })).await.1["text"], SECRET);
    assert!(!call("write_file", json!({ "path": "f", "content": "a" })).await.0);
    assert!(!call("edit_file", json!({ "path": "f", "old": "a", "new": "b" })).await.0);

    // A retry that belongs to no call starts none.
    let mut stale = CallToolRequestParams::new("bash")
        .with_arguments(json!({ "command": ": >stale" }).as_object().unwrap().clone());
    stale.request_state = Some("0123456789abcdef".into());
    assert!(client.call_tool(stale).await.unwrap().is_error == Some(true) && !t.exists("stale"));

    client.cancel().await.unwrap();
    assert!(server.wait().await.unwrap().success());
}
