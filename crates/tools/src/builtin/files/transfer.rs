//! The tools that move whole files and folders through a harness's channels: `read_bytes`, `write_bytes`, and for a folder
//! as a tar archive, `pack` and `unpack`.

use std::io::{self, PipeReader, Read, Seek, Write};

use capture::Stream;
use rustix::io::Errno;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{self, Access, Replacement};
use crate::results::{FileResult, FileWritten};
use crate::{Error, ExecutionContext, Session, ToolDefinition, ToolOutput, flat_schema};

const PIECE: usize = 64 << 10;
/// Input beyond this waits in a file with no name.
const IN_MEMORY: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
pub(in crate::builtin) struct Arguments {
    /// Absolute, or relative to the workspace.
    path: String,
    /// A read fails with `EFBIG` past this many bytes.
    limit: Option<u64>,
}

pub(in crate::builtin) async fn read_bytes(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    send(session, context, arguments, Access::Read).await
}

pub(in crate::builtin) async fn pack(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    send(session, context, arguments, Access::Pack).await
}

pub(in crate::builtin) async fn write_bytes(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    receive(session, context, arguments, Access::Write).await
}

pub(in crate::builtin) async fn unpack(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    receive(session, context, arguments, Access::Unpack).await
}

async fn send(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
    access: Access,
) -> Result<ToolOutput, Error> {
    let to = context.output.clone().ok_or_else(|| Error::invalid_input("the call has no channel for its output"))?;
    let (limit, runtime) = (arguments.limit.unwrap_or(u64::MAX), tokio::runtime::Handle::current());
    let relay = move |mut content: PipeReader, _| {
        let (mut buffer, mut bytes) = (vec![0; PIECE], 0);
        loop {
            runtime.block_on(to.room());
            let length = content.read(&mut buffer)?;
            bytes += length;
            match length {
                0 => return Ok(bytes),
                _ if bytes as u64 > limit => return Err(io::Error::from(Errno::FBIG)),
                _ if to.is_closed() => return Err(Errno::PIPE.into()),
                _ => to.send(Stream::Stdout, &buffer[..length]),
            }
        }
    };
    let (sent, outcome) = access::run(session, &arguments.path, access, access::TRANSFER, relay).await?;
    Ok(outcome.failure("read", sent.is_err()).unwrap_or_else(|| match sent {
        Ok(bytes) => outcome.output(&format!("Read {bytes} bytes of {}.", outcome.path), FileWritten { bytes }),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::FBIG) => outcome.error(
            "read",
            "too_large",
            &format!("it has more than the limit of {limit} bytes"),
            Some(Errno::FBIG),
        ),
        Err(error) => outcome.error("read", "failed", &error.to_string(), Errno::from_io_error(&error)),
    }))
}

/// Nothing is changed until all has arrived, so a lost connection leaves no file half written.
async fn receive(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
    access: Access,
) -> Result<ToolOutput, Error> {
    let mut pieces =
        context.take_input().ok_or_else(|| Error::invalid_input("the call has no channel for its input"))?;
    let mut spool = tempfile::spooled_tempfile_in(IN_MEMORY, session.runner()?.sandbox().grant().scratch_dir());
    let no_room = |source| Error::Sandbox(leash::Error::System { step: "hold the content".into(), source });
    let mut bytes = 0;
    while let piece @ [_, ..] = &pieces.recv().await.ok_or(Error::Cancelled)?[..] {
        spool.write_all(piece).map_err(no_room)?;
        bytes += piece.len();
    }
    spool.rewind().map_err(no_room)?;
    let write = move |_, replacement: Replacement| replacement.copy(bytes, spool);
    let (copied, outcome) = access::run(session, &arguments.path, access, access::TRANSFER, write).await?;
    Ok(outcome.failure("write", false).unwrap_or_else(|| match copied {
        // tar stops reading at the archive's end, and its padding may be left.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            outcome.error("write", "failed", &error.to_string(), Errno::from_io_error(&error))
        }
        _ => outcome.output(&format!("Wrote {bytes} bytes to {}.", outcome.path), FileWritten { bytes }),
    }))
}

pub(in crate::builtin) fn definition(session: &Session, name: &str) -> ToolDefinition {
    ToolDefinition::new(name, "Move a whole file, or a folder as a tar archive.", flat_schema::<Arguments>())
        .with_output_schema(flat_schema::<FileResult<FileWritten>>())
        .with_reach(super::reach(session))
}
