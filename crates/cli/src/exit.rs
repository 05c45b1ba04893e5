//! How the program ends: its exit code, and its own errors.

use serde_json::json;

use crate::output;

/// Leash itself could not go ahead.
pub(crate) const NOT_RUN: u8 = 125;

/// Tells a person of the error, and also a program that asked for JSON.
pub(crate) fn report(error: &anyhow::Error) {
    // The libraries' messages tell their own causes, which anyhow would repeat.
    let (code, message) = match error.downcast_ref::<tools::Error>() {
        Some(error) => (error.code(), error.message()),
        None if error.is::<tools::ConfigError>() => ("invalid_config", error.to_string()),
        None => ("failed", format!("{error:#}")),
    };
    output::eprint(&output::message(output::BAD, "error", &message));
    report_as_json(code, &message);
}

/// It looks at the raw arguments, since it also serves when they cannot be parsed.
pub(crate) fn report_as_json(code: &str, message: &str) {
    let own: Vec<_> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
    let command = own.first().and_then(|command| command.to_str());
    if command == Some("call") || (command != Some("mcp") && own.iter().any(|word| word == "--json")) {
        let _ = output::print_json(&json!({ "error": { "code": code, "message": message } }));
    }
}

/// A result's code as a process's, which has eight bits. A failure never becomes 0.
pub(crate) fn code(code: i32) -> u8 {
    u8::try_from(code).unwrap_or(u8::MAX)
}
