//! JSON-RPC lines on standard input and output.
//!
//! The SDK's own transport drops an oversized request without an answer when its id comes last, as most clients
//! write it, and the client then waits for ever. This one answers every request that it cannot take.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use envelope_types::abridge;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, ContentBlock, ErrorData, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

const MAX_MESSAGE: usize = 16 << 20;
/// The most bytes of a client's text that an error quotes.
const MAX_QUOTED: usize = 1024;
/// Messages in flight in each direction. A client that stops reading thus stops being read.
const QUEUE: usize = 16;
/// How long the last answers may take to leave.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

/// Two plain threads do the blocking I/O, so the descriptors that the client shares with us keep their flags.
pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<Outgoing>,
    hung_up: watch::Receiver<bool>,
}

enum Outgoing {
    Line(Vec<u8>),
    /// Answered when all before it is written.
    Flush(oneshot::Sender<()>),
}

impl Stdio {
    /// `hung_up` is set when the client closes either direction, or sends nothing for `keepalive`. Setting it ends the input.
    pub(super) fn open(hung_up: watch::Sender<bool>, keepalive: Option<Duration>) -> io::Result<Self> {
        let (ended, input) = (hung_up.subscribe(), Input(keepalive.and_then(|time| time.try_into().ok())));
        let (messages, incoming) = mpsc::channel(QUEUE);
        let (outgoing, lines) = mpsc::channel(QUEUE);
        let (refusals, input_closed) = (outgoing.clone(), hung_up.clone());
        std::thread::Builder::new().name("mcp-input".into()).spawn(move || {
            read_messages(&mut BufReader::with_capacity(64 << 10, input), &messages, &refusals);
            input_closed.send_replace(true);
        })?;
        std::thread::Builder::new().name("mcp-output".into()).spawn(move || {
            write_lines(lines);
            hung_up.send_replace(true);
        })?;
        Ok(Self { incoming, outgoing, hung_up: ended })
    }

    /// Waits for what has been sent to leave. It outlives the transport, which the SDK may drop without closing it.
    pub(super) fn flushed(&self) -> impl Future<Output = ()> + 'static {
        let outgoing = self.outgoing.clone();
        async move { flush(&outgoing).await }
    }
}

/// Standard input, which ends if it is silent for this long. A network can be lost with no word from either end.
struct Input(Option<Timespec>);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        if self.0.is_some() && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], self.0.as_ref())? == 0 {
            return Ok(0);
        }
        Ok(rustix::io::read(stdin, buffer)?)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outgoing = self.outgoing.clone();
        async move { outgoing.send(line(&message)?).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        tokio::select! {
            biased;
            () = self.outgoing.closed() => None,
            message = self.incoming.recv() => message,
            _ = self.hung_up.wait_for(|&hung_up| hung_up) => self.incoming.try_recv().ok(),
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        flush(&self.outgoing).await;
        Ok(())
    }
}

async fn flush(outgoing: &mpsc::Sender<Outgoing>) {
    let (done, written) = oneshot::channel();
    let flushing = async {
        let _ = outgoing.send(Outgoing::Flush(done)).await;
        let _ = written.await;
    };
    let _ = tokio::time::timeout(FLUSH_WAIT, flushing).await;
}

fn line(message: &ServerJsonRpcMessage) -> io::Result<Outgoing> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(Outgoing::Line(line))
}

fn write_lines(mut lines: mpsc::Receiver<Outgoing>) {
    let mut stdout = io::stdout().lock();
    while let Some(next) = lines.blocking_recv() {
        match next {
            Outgoing::Line(line) if stdout.write_all(&line).and_then(|()| stdout.flush()).is_err() => return,
            Outgoing::Line(_) => {}
            Outgoing::Flush(done) => _ = done.send(()),
        }
    }
}

fn read_messages(
    input: &mut impl BufRead,
    messages: &mpsc::Sender<ClientJsonRpcMessage>,
    out: &mpsc::Sender<Outgoing>,
) {
    loop {
        let is_open = match read_line(input) {
            Ok(Line::Message(message)) => messages.blocking_send(*message).is_ok(),
            Ok(Line::Refused(error, id)) => {
                line(&ServerJsonRpcMessage::error(error, id)).is_ok_and(|line| out.blocking_send(line).is_ok())
            }
            Ok(Line::RefusedCall(error, id)) => {
                let answer = ServerJsonRpcMessage::response(ServerResult::CallToolResult(refusal(&error)), id);
                line(&answer).is_ok_and(|line| out.blocking_send(line).is_ok())
            }
            Ok(Line::Ignored) => true,
            Ok(Line::End) | Err(_) => false,
        };
        if !is_open {
            return;
        }
    }
}

enum Line {
    Message(Box<ClientJsonRpcMessage>),
    Refused(ErrorData, Option<RequestId>),
    /// A tool's error reaches the model, where a protocol's may not.
    RefusedCall(Box<tools::Error>, RequestId),
    Ignored,
    End,
}

/// Enough of any message to know whether it wants an answer.
#[derive(Deserialize)]
struct MessageHead {
    id: Option<Scalar>,
    method: Option<Scalar>,
}

impl MessageHead {
    fn id(&self) -> Option<RequestId> {
        RequestId::deserialize(&self.id.as_ref()?.0).ok()
    }
}

/// A list or an object reads as `null`, so that no tree is built of it.
struct Scalar(Value);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(Value::Null))
    }
}

macro_rules! keep {
    ($($method:ident($kind:ty)),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Self, E> {
            Ok(Self(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for Scalar {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    keep!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| self)
    }
}

/// The result of a call that was not made.
pub(super) fn refusal(error: &tools::Error) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(error.message())]);
    result.structured_content = Some(error.to_json());
    result
}

fn read_line(input: &mut impl BufRead) -> io::Result<Line> {
    let mut bytes = Vec::new();
    if input.by_ref().take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
        return Ok(Line::End);
    }
    if bytes.len() > MAX_MESSAGE && !bytes.ends_with(b"\n") {
        let mut rest = RestOfLine { input, ended: false };
        let head = serde_json::from_reader::<_, MessageHead>(BufReader::new(bytes.chain(&mut rest)));
        io::copy(&mut rest, &mut io::sink())?;
        let advice = "the message is larger than 16 MiB, which is the most; send large input in parts";
        return Ok(Line::Refused(ErrorData::invalid_request(advice, None), head.ok().and_then(|head| head.id())));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    if text.is_empty() {
        return Ok(Line::Ignored);
    }
    let error = match parse(text) {
        Ok(message) => return Ok(Line::Message(message)),
        Err(error) => error,
    };
    Ok(match serde_json::from_slice(text).map(|head: MessageHead| (head.id(), head.method)) {
        Ok((Some(id), Some(Scalar(method)))) => match error {
            tools::Error::InvalidInput(_) if method == "tools/call" => Line::RefusedCall(error.into(), id),
            _ => Line::Refused(
                ErrorData::invalid_request(format!("this is not a well-formed MCP request: {error}"), None),
                Some(id),
            ),
        },
        Ok(_) => Line::Ignored,
        Err(error) => Line::Refused(
            ErrorData::parse_error(format!("each line must be one JSON-RPC message: {}", quoted(&error)), None),
            None,
        ),
    })
}

/// The error is `InvalidInput` only for a message with too many values.
fn parse(text: &[u8]) -> Result<Box<ClientJsonRpcMessage>, tools::Error> {
    let malformed = |error| tools::Error::failed(quoted(&error));
    tools::check_arguments_size(text)?;
    let message: Value = serde_json::from_slice(text).map_err(malformed)?;
    // The SDK would quote it whole in its answer.
    if message["method"].as_str().is_some_and(|method| method.len() > MAX_QUOTED) {
        return Err(tools::Error::failed("its method's name is too long"));
    }
    serde_json::from_value(without_null_arguments(message)).map_err(malformed)
}

fn quoted(error: &serde_json::Error) -> String {
    abridge(&error.to_string(), MAX_QUOTED).into_owned()
}

/// Some clients write `"arguments": null` for a call that has none, which the SDK would refuse.
fn without_null_arguments(mut message: Value) -> Value {
    if let Some(Value::Object(params)) = message.get_mut("params") {
        params.retain(|name, value| name != "arguments" || !value.is_null());
    }
    message
}

/// Reads up to the next line feed, and no further.
struct RestOfLine<'a, R> {
    input: &'a mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let available = self.input.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let end = available.iter().position(|&byte| byte == b'\n');
        let len = end.map_or(available.len(), |at| at + 1);
        buffer[..len].copy_from_slice(&available[..len]);
        self.ended = end.is_some();
        self.input.consume(len);
        Ok(len)
    }
}
