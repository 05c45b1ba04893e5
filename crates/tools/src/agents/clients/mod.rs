//! One file for each client. The files in the home folder that every grant guards are in [`leash::AgentFiles`].

mod claude_code;
mod codex;
mod cursor;
mod gemini;
mod opencode;
mod other;
mod vscode;

pub(super) use self::other::OTHER;
use super::client::Client;

/// Every client that leash knows.
pub static CLIENTS: [&Client; 6] =
    [&claude_code::CLIENT, &codex::CLIENT, &gemini::CLIENT, &opencode::CLIENT, &cursor::CLIENT, &vscode::CLIENT];
