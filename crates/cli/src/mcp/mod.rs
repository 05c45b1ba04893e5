//! `leash-cli mcp`: every tool, over standard input and output.

mod transport;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tools::{ExecutionContext, FinishedCall, Reach, ToolDefinition};

use self::transport::Stdio;
use crate::calls::Calls;
use crate::options::SessionOptions;

/// Some clients give up on a call after 60 seconds.
const JOB_AFTER: Duration = Duration::from_secs(50);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// A script that pipes in its requests and closes still gets the answers to quick ones.
const GRACE_AFTER_HANG_UP: Duration = Duration::from_secs(1);

const HOW_TO_WORK: &str = "Commands run in a sandbox. Each result lists what the sandbox refused as `denied`, even \
    if the command hid the error. You cannot widen the grant: if you need what was refused, give the operator the \
    `leash-cli allow` line from the denial, and try again when they have run it.";

/// With a `fault` in its own arguments, the server makes no call and answers each with that.
pub(crate) async fn serve(options: &SessionOptions, fault: Option<&str>) -> Result<u8> {
    if std::process::id() != 1 {
        return serve_until_hang_up(options, fault).await;
    }
    // A container's first process is spared every signal that it does not handle. Its exit ends all the others.
    let (terminate, interrupt) = (SignalKind::terminate(), SignalKind::interrupt());
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminated, mut interrupted) = (listen(terminate)?, listen(interrupt)?);
    let stopped_by = tokio::select! {
        outcome = serve_until_hang_up(options, fault) => return outcome,
        _ = terminated.recv() => terminate,
        _ = interrupted.recv() => interrupt,
    };
    Ok(crate::exit_code(128 + stopped_by.as_raw_value()))
}

async fn serve_until_hang_up(options: &SessionOptions, fault: Option<&str>) -> Result<u8> {
    let (hang_up, hung_up) = watch::channel(false);
    let calls = Calls::new(options);
    let session = calls.session().clone();
    let stdio = Stdio::open(hang_up).context("cannot start the server's threads")?;
    let flushed = stdio.flushed();

    let fault = fault.map(|cause| {
        format!("No command can run until the operator mends the arguments of `leash-cli mcp` and restarts it: {cause}")
    });
    let outcome = match (Server { calls, fault, hung_up }).serve(stdio).await {
        Ok(running) => running.waiting().await.map(drop).context("the server failed"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client's handshake failed"),
    };
    tokio::join!(session.end_jobs(), flushed);
    outcome.map(|()| 0)
}

struct Server {
    calls: Calls,
    fault: Option<String>,
    hung_up: watch::Receiver<bool>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        // Clients hide a server's stderr, so whatever is wrong has to reach the model.
        let instructions = self.fault.clone().unwrap_or_else(|| match self.calls.session().describe() {
            Ok(grant) => format!("{HOW_TO_WORK}\n{grant}"),
            Err(error) => format!("No command can run until the operator mends this: {error}"),
        });
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("leash", env!("CARGO_PKG_VERSION")).with_title("Leash"))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.calls.toolbox().definitions().into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        client: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(fault) = &self.fault {
            let mut refusal = CallToolResult::error(vec![ContentBlock::text(fault)]);
            refusal.structured_content = Some(tools::Error::invalid_input(fault).to_json());
            return Ok(refusal.into());
        }
        let (step, steps) = watch::channel(String::from("running"));
        let job_after = self.calls.session().settings().ok().and_then(|settings| settings.config.mcp.job_after);
        let context = ExecutionContext::default()
            .with_job_after(job_after.unwrap_or(JOB_AFTER))
            .with_progress(move |name| _ = step.send_replace(name.to_owned()));
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let abandoned = async {
            tokio::select! {
                () = client.ct.cancelled() => {}
                () = self.client_gone() => {}
                () = report_progress(&client, steps) => {}
            }
        };
        Ok(result(self.calls.call(&context, &request.name, arguments, abandoned).await).into())
    }
}

impl Server {
    async fn client_gone(&self) {
        let _ = self.hung_up.clone().wait_for(|&hung_up| hung_up).await;
        tokio::time::sleep(GRACE_AFTER_HANG_UP).await;
    }
}

/// Never ends. Many clients restart their timeout on each notification.
async fn report_progress(client: &RequestContext<RoleServer>, steps: watch::Receiver<String>) {
    let Some(token) = client.meta.get_progress_token() else { return std::future::pending().await };
    let began = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let seconds = began.elapsed().as_secs();
        let message = format!("{} ({seconds} s)", *steps.borrow());
        let _ = client
            .peer
            .notify_progress(ProgressNotificationParam::new(token.clone(), seconds as f64).with_message(message))
            .await;
    }
}

fn tool(definition: ToolDefinition) -> Tool {
    let object = |schema: Value| Arc::new(serde_json::from_value::<JsonObject>(schema).unwrap_or_default());
    let (read_only, open_world) = match definition.reach {
        Reach::ReadOnly => (true, false),
        Reach::Confined => (false, false),
        _ => (false, true),
    };
    let mut annotations = ToolAnnotations::new().read_only(read_only).destructive(!read_only).open_world(open_world);
    annotations.title.clone_from(&definition.title);
    let mut tool = Tool::new(definition.name, definition.description, object(definition.input_schema));
    tool.title = definition.title;
    tool.output_schema = definition.output_schema.map(object);
    tool.with_annotations(annotations)
}

/// Clients differ on whether the model sees the text or the structure, so each tells the whole result.
fn result(call: FinishedCall) -> CallToolResult {
    let content = vec![ContentBlock::text(call.content)];
    let mut result = if call.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    result.structured_content = call.result.data.filter(Value::is_object);
    result
}
