//! `leash-cli mcp`: every tool, over standard input and output.

mod elicit;
mod input;
mod output;
mod rounds;
mod transport;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest, CustomResult, ErrorCode,
    Implementation, JsonObject, ListToolsResult, MetaObject, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tools::{ExecutionContext, FinishedCall, Reach, ToolDefinition};

use self::elicit::{CallToken, ClientOwner};
use self::input::{INPUT, Inputs};
use self::output::{OUTPUT, Outputs};
use self::rounds::{ParkedCalls, PendingCall};
use self::transport::{Stdio, refusal};
use crate::calls::Calls;
use crate::options::{FreshFlags, SessionOptions};

/// Some clients give up on a call after 60 seconds.
const JOB_AFTER: Duration = Duration::from_secs(50);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// A call that takes this long may be waiting for a job, so it carries the jobs' questions. A quicker one is not held up.
const CARRY_AFTER: Duration = Duration::from_secs(2);
/// A script that pipes in its requests and closes still gets the answers to quick ones.
const GRACE_AFTER_HANG_UP: Duration = Duration::from_secs(1);

/// A killed tree is gone at once, unless a process is stuck in the kernel.
const IDLE_WAIT: Duration = Duration::from_secs(5);

/// In a call's `_meta`, `true` says that a harness makes it and not a model, which opens the tools that are not listed.
const HARNESS: &str = "leash/harness";
/// In a call's `_meta`, `true` says that the client never gives up, so the call does not turn into a job.
const WAIT: &str = "leash/wait";
/// In the `_meta` of the handshake's answer: why no command can run.
const FAULT: &str = "leash/error";

const HOW_TO_WORK: &str = "Commands run in a sandbox. Each result lists what the sandbox refused as `denied`, even \
    if the command hid the error. You cannot widen the grant: if you need what was refused, ask for the denial's remedy \
    with request_access, or give the owner its `leash-cli allow` line, and then try again.";
const STALE_RETRY: &str = "the call that this one continues is over, and was not made again; look at what it has done \
    before you repeat it";

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// End when the client has sent nothing for this long, as if it had closed the connection
    #[arg(long, value_name = "TIME", value_parser = tools::parse_duration)]
    keepalive: Option<Duration>,
    #[command(flatten)]
    pub(crate) options: SessionOptions,
    #[command(flatten)]
    pub(crate) fresh: FreshFlags,
}

/// With a `fault` in its own arguments, the server makes no call and answers each with that.
pub(crate) async fn serve(mcp: &Mcp, fault: Option<tools::Error>) -> Result<u8> {
    let (hang_up, is_fresh) = (watch::Sender::new(false), mcp.options.common.sources().host.is_fresh());
    let mut serving = std::pin::pin!(serve_until_hang_up(mcp, fault, hang_up.clone(), is_fresh));
    // As PID 1, a process ignores every signal that it has no handler for. Its exit ends all the others.
    if std::process::id() != 1 && !is_fresh {
        return serving.await;
    }
    let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
    let [terminated, interrupted, hung_up] = kinds.map(|kind| signal(kind).context("cannot listen for signals"));
    let (mut terminated, mut interrupted, mut hung_up) = (terminated?, interrupted?, hung_up?);
    let stopped_by = tokio::select! {
        outcome = &mut serving => return outcome,
        _ = terminated.recv() => kinds[0],
        _ = interrupted.recv() => kinds[1],
        _ = hung_up.recv() => kinds[2],
    };
    if is_fresh {
        hang_up.send_replace(true);
        serving.await?;
    }
    Ok(crate::exit::code(128 + stopped_by.as_raw_value()))
}

async fn serve_until_hang_up(
    mcp: &Mcp,
    fault: Option<tools::Error>,
    hang_up: watch::Sender<bool>,
    is_fresh: bool,
) -> Result<u8> {
    let (owner, rounds, hung_up) = (ClientOwner::default(), ParkedCalls::default(), hang_up.subscribe());
    let calls = Arc::new(Calls::with_owner(&mcp.options, owner.clone()));
    let stdio = Stdio::open(hang_up, mcp.keepalive).context("cannot start the server's threads")?;
    let flushed = stdio.flushed();

    let (inputs, outputs) = Default::default();
    let server = Server { calls: calls.clone(), owner, rounds: rounds.clone(), inputs, outputs, fault, hung_up };
    let outcome = match server.serve(stdio).await {
        Ok(running) => running.waiting().await.map(drop).context("the server failed"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client's handshake failed"),
    };
    rounds.cancel_all().await;
    tokio::join!(calls.end_jobs(), flushed);
    if is_fresh {
        // Nothing may still write to the folders that are about to be removed.
        _ = tokio::time::timeout(IDLE_WAIT, calls.session.idle()).await;
    }
    outcome.map(|()| 0)
}

struct Server {
    calls: Arc<Calls>,
    owner: ClientOwner,
    rounds: ParkedCalls,
    inputs: Inputs,
    outputs: Outputs,
    fault: Option<tools::Error>,
    hung_up: watch::Receiver<bool>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        // Clients hide a server's stderr, so whatever is wrong has to reach the model.
        let (instructions, error) = match &self.fault {
            Some(cause) => (about_arguments(cause), Some(cause.to_json())),
            None => match self.calls.session.describe() {
                Ok(grant) => (format!("{HOW_TO_WORK}\n{grant}"), None),
                Err(error) => (
                    format!("No command can run until the owner mends this: {}", error.message()),
                    Some(error.to_json()),
                ),
            },
        };
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("leash", env!("CARGO_PKG_VERSION")).with_title("Leash"))
            .with_instructions(instructions);
        config.meta = error.map(|mut it| MetaObject(JsonObject::from_iter([(FAULT.into(), it["error"].take())])));
        config
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        client: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        if ![INPUT, OUTPUT].contains(&&*request.method) {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        let params = request.params.unwrap_or_default();
        tokio::select! {
            biased;
            () = client.ct.cancelled() => {}
            () = self.client_gone() => {}
            pieces = self.outputs.read(&params["name"]), if request.method == OUTPUT => return pieces.map(CustomResult),
            answer = self.inputs.write(&params), if request.method == INPUT => return answer.map(CustomResult),
        }
        Err(ErrorData::internal_error("the request was cancelled", None))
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
            return Ok(refusal(&tools::Error::invalid_input(about_arguments(fault))).into());
        }
        let carries_questions = self.owner.note_capabilities(&client);
        let mut pending = match request.request_state {
            None => self.begin(request.name.into(), request.arguments.unwrap_or_default(), &client.meta),
            Some(state) => match self.rounds.resume(&state, &request.name, request.input_responses.unwrap_or_default())
            {
                Some(pending) => pending,
                None => return Ok(refusal(&tools::Error::NotFound(STALE_RETRY.into())).into()),
            },
        };
        let (token, steps) = (pending.token.clone().filter(|_| carries_questions), pending.steps.clone());
        let jobs_from = Instant::now() + if pending.tool == "job" { Duration::ZERO } else { CARRY_AFTER };
        let questions = async {
            match &token {
                Some(token) => self.owner.questions(token, jobs_from).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = client.ct.cancelled() => {}
            () = self.client_gone() => {}
            call = &mut pending.result => return Ok(result(call).into()),
            questions = questions => return Ok(self.rounds.park(pending, questions).into()),
            () = report_progress(&client, steps) => {}
        }
        client.meta.get(OUTPUT).into_iter().for_each(|name| self.outputs.close(name));
        Ok(result(pending.cancel().await).into())
    }
}

impl Server {
    fn begin(&self, tool: String, arguments: JsonObject, meta: &JsonObject) -> PendingCall {
        let ((step, steps), (wanted, unwanted)) = (watch::channel(String::from("running")), oneshot::channel());
        let job_after = self.calls.session.settings().ok().and_then(|settings| settings.config.mcp.job_after);
        let (token, line) = (Arc::new(CallToken), step.clone());
        let mut context = ExecutionContext::default()
            .with_owner(self.owner.for_call(&token))
            .with_latest_line(move |text| _ = line.send_replace(text.to_owned()))
            .with_progress(move |name| _ = step.send_replace(name.to_owned()));
        if meta.get(WAIT) != Some(&Value::Bool(true)) {
            context.job_after = Some(job_after.unwrap_or(JOB_AFTER));
        }
        if let Some(name) = meta.get(OUTPUT) {
            context = context.with_output(self.outputs.open(name));
        }
        if let Some(name) = meta.get(INPUT) {
            context = context.with_input(self.inputs.open(name));
        }
        let (calls, name, is_harness) =
            (self.calls.clone(), tool.clone(), meta.get(HARNESS) == Some(&Value::Bool(true)));
        let call = async move {
            let toolbox = if is_harness { calls.harness_toolbox(&name) } else { calls.toolbox() };
            calls.call_in(toolbox, &context, &name, arguments.into(), async { _ = unwanted.await }).await
        };
        PendingCall { tool, result: Box::pin(call), wanted: Some(wanted), steps, token: Some(token), rounds: 0 }
    }

    async fn client_gone(&self) {
        let _ = self.hung_up.clone().wait_for(|&hung_up| hung_up).await;
        tokio::time::sleep(GRACE_AFTER_HANG_UP).await;
    }
}

fn about_arguments(fault: &tools::Error) -> String {
    format!("No command can run until the owner mends the arguments of `leash-cli mcp` and restarts it: {fault}")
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
