//! JSON-RPC lines on standard input and output.
//!
//! The SDK's own transport drops an oversized request without an answer when its id comes last, as most clients
//! write it, and the client then waits for ever. This one answers every request that it cannot take.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

const MAX_MESSAGE: usize = 16 << 20;
/// Messages in flight in each direction. A client that stops reading thus stops being read.
const QUEUE: usize = 16;
/// How long the last answers may take to leave.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

/// Two plain threads do the blocking I/O, so the descriptors that the client shares with us keep their flags.
pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<Outgoing>,
}

enum Outgoing {
    Line(Vec<u8>),
    /// Answered when all before it is written.
    Flush(oneshot::Sender<()>),
}

impl Stdio {
    /// `hung_up` is set when the client closes either direction.
    pub(super) fn open(hung_up: watch::Sender<bool>) -> io::Result<Self> {
        let (messages, incoming) = mpsc::channel(QUEUE);
        let (outgoing, lines) = mpsc::channel(QUEUE);
        let (refusals, input_closed) = (outgoing.clone(), hung_up.clone());
        std::thread::Builder::new().name("mcp-input".into()).spawn(move || {
            read_messages(&mut BufReader::with_capacity(64 << 10, io::stdin().lock()), &messages, &refusals);
            input_closed.send_replace(true);
        })?;
        std::thread::Builder::new().name("mcp-output".into()).spawn(move || {
            write_lines(lines);
            hung_up.send_replace(true);
        })?;
        Ok(Self { incoming, outgoing })
    }

    /// Waits for what has been sent to leave. It outlives the transport, which the SDK may drop without closing it.
    pub(super) fn flushed(&self) -> impl Future<Output = ()> + 'static {
        let outgoing = self.outgoing.clone();
        async move { flush(&outgoing).await }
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
            message = self.incoming.recv() => message,
            () = self.outgoing.closed() => None,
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
    Ignored,
    End,
}

/// Enough of any message to know whether it wants an answer.
#[derive(Deserialize)]
struct Outline {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

fn read_line(input: &mut impl BufRead) -> io::Result<Line> {
    let mut bytes = Vec::new();
    if input.by_ref().take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
        return Ok(Line::End);
    }
    if bytes.len() > MAX_MESSAGE && !bytes.ends_with(b"\n") {
        let mut rest = RestOfLine { input, ended: false };
        let outline = serde_json::from_reader::<_, Outline>(BufReader::new(bytes.chain(&mut rest)));
        io::copy(&mut rest, &mut io::sink())?;
        let advice = "the message is larger than 16 MiB, which is the most; send large input in parts";
        return Ok(Line::Refused(
            ErrorData::invalid_request(advice, None),
            outline.ok().and_then(|outline| outline.id),
        ));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    if text.is_empty() {
        return Ok(Line::Ignored);
    }
    let cause = match serde_json::from_slice(text).map(without_null_arguments).and_then(serde_json::from_value) {
        Ok(message) => return Ok(Line::Message(message)),
        Err(cause) => cause,
    };
    Ok(match serde_json::from_slice(text) {
        Ok(Outline { id: Some(id), method: Some(_) }) => Line::Refused(
            ErrorData::invalid_request(format!("this is not a well-formed MCP request: {cause}"), None),
            Some(id),
        ),
        Ok(_) => Line::Ignored,
        Err(error) => Line::Refused(
            ErrorData::parse_error(format!("each line must be one JSON-RPC message: {error}"), None),
            None,
        ),
    })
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
