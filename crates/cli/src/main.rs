//! `leash-cli`: arguments, rendering and MCP over the `tools` crate.

#![forbid(unsafe_code)]

mod calls;
mod commands;
mod exit;
mod history;
mod mcp;
mod options;
mod output;
mod terminal;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use clap::Parser;
use percent_encoding::percent_decode;

use crate::commands::Command;
use crate::exit::{NOT_RUN, report_as_json};

fn main() -> ExitCode {
    if let Some(code) = tools::agents::shim() {
        return ExitCode::from(code);
    }
    leash::use_builtin_resolver();
    let outcome = match Command::try_parse_from(arguments()) {
        Ok(command) => command.execute(),
        Err(usage) => return ExitCode::from(report_usage(&usage)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        exit::report(&error);
        NOT_RUN
    }))
}

/// `ssh` hands its arguments to a shell, and `docker exec` does not. After `mcp --percent-encoded`, each is spelled in
/// characters that mean the same either way.
fn arguments() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1..3).is_some_and(|words| words == ["mcp", "--percent-encoded"]) {
        let decoded = |word: &OsString| OsString::from_vec(percent_decode(word.as_encoded_bytes()).collect());
        words = words[..2].iter().cloned().chain(words[3..].iter().map(decoded)).collect();
    }
    words
}

/// Help and the version are answers. Anything else from the parser is a failure.
fn report_usage(usage: &clap::Error) -> u8 {
    let _ = usage.print();
    if !usage.use_stderr() {
        return 0;
    }
    let text = usage.render().to_string();
    let cause: Vec<&str> =
        text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
    report_as_json("invalid_input", &cause.join(" "));
    // A client hides what was just printed. A person at a terminal has read it.
    if std::env::args_os().nth(1).is_some_and(|command| command == "mcp") && !std::io::stdin().is_terminal() {
        let _ = commands::explain_over_mcp(&cause.join(" "));
    }
    NOT_RUN
}
