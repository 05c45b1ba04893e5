//! Real agents against a scripted model, through MCP and whole. `cargo xtask clients` installs and runs them.

#![cfg(test)]
#![forbid(unsafe_code)]

mod client;
#[allow(unused, reason = "it is the suite's, which uses all of it")]
#[path = "../suite/fixture/mod.rs"]
mod fixture;
mod model;
mod scenes;
mod sign_in;
mod stage;
mod steps;

macro_rules! tests {
    ($client:ident: $($module:ident::$scene:ident)*) => {$(
        #[test]
        fn $scene() {
            crate::fixture::on_both_backends(|t| crate::$module::$scene(t, crate::client::Client::$client));
        }
    )*};
    ($($name:ident, $client:ident $(, $own:ident)*;)*) => {$(
        mod $name {
            tests!($client: scenes::through_mcp scenes::whole_with_a_key scenes::whole_with_a_saved_login
                scenes::on_a_terminal steps::twenty_steps steps::a_clean_start steps::a_login_that_expires
                steps::an_mcp_server_with_a_key $(steps::$own)*);
        }
    )*};
}

tests! {
    claude_code, ClaudeCode;
    codex, Codex, any_shell_is_a_step;
    gemini, Gemini;
    opencode, Opencode;
}
