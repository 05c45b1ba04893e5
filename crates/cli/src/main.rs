//! `leash-cli`: arguments, rendering and MCP over the `tools` crate.

#![forbid(unsafe_code)]

mod calls;
mod commands;
mod history;
mod mcp;
mod options;
mod output;
mod setup;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use serde_json::json;

use crate::commands::Command;

/// Leash itself could not go ahead.
const NOT_RUN: u8 = 125;

fn main() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(command) => command.execute(),
        Err(usage) => return ExitCode::from(report_usage(&usage)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        let (code, message) = describe(&error);
        output::eprint(&output::message(output::BAD, "error", &message));
        report_as_json(code, &message);
        NOT_RUN
    }))
}

fn describe(error: &anyhow::Error) -> (&'static str, String) {
    // The libraries' messages tell their own causes, which anyhow would repeat.
    match error.downcast_ref::<tools::Error>() {
        Some(error) => (error.code(), error.to_string()),
        None if error.is::<tools::ConfigError>() => ("invalid_config", error.to_string()),
        None => ("failed", format!("{error:#}")),
    }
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

/// It looks at the raw arguments, since it also serves when they cannot be parsed.
fn report_as_json(code: &str, message: &str) {
    let own: Vec<_> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
    let command = own.first().and_then(|command| command.to_str());
    if command == Some("call") || (command != Some("mcp") && own.iter().any(|word| word == "--json")) {
        let _ = output::print_json(&json!({ "error": { "code": code, "message": message } }));
    }
}

/// A result's code as a process's, which has eight bits. A failure never becomes 0.
fn exit_code(code: i32) -> u8 {
    u8::try_from(code).unwrap_or(u8::MAX)
}
