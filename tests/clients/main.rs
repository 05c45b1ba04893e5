//! Real agents against a scripted model, through MCP and whole. `cargo xtask clients` installs and runs them.

#![cfg(test)]
#![forbid(unsafe_code)]

mod client;
#[allow(unused, reason = "it is the suite's, which uses all of it")]
#[path = "../suite/fixture/mod.rs"]
mod fixture;
mod model;
mod scenes;
mod stage;

macro_rules! tests {
    ($($module:ident, $client:ident: $($scene:ident)*;)*) => {$(
        mod $module {$(
            #[test]
            fn $scene() {
                crate::fixture::on_both_backends(|t| crate::scenes::$scene(t, crate::client::Client::$client));
            }
        )*}
    )*};
}

tests! {
    claude_code, ClaudeCode: through_mcp whole_with_a_key whole_with_a_saved_login on_a_terminal;
    codex, Codex: through_mcp whole_with_a_key whole_with_a_saved_login on_a_terminal;
    gemini, Gemini: through_mcp whole_with_a_key whole_with_a_saved_login on_a_terminal;
    opencode, Opencode: through_mcp whole_with_a_key whole_with_a_saved_login on_a_terminal;
}
