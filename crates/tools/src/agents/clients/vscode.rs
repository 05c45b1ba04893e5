//! VS Code.

use anyhow::Result;

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::{Content, File};
use crate::agents::facts::Facts;
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "vscode", aliases: &["vs-code"], title: "VS Code",
    server: ServerSyntax { table: "servers", ..ServerSyntax::COMMON },
    plan,
    retired: None,
    shell_rules: &[(&[".vscode/settings.json", "$XDG_CONFIG_HOME/Code/User/settings.json"],
        Form::Map("/chat.tools.terminal.autoApprove"))],
    profile: None,
};

fn plan(facts: &Facts, _: &[&str]) -> Result<Plan> {
    Ok(Plan {
        files: vec![File::new(".vscode/mcp.json", Content::Json(CLIENT.server.entry(facts)?))],
        unconfined: vec![
            "The agent's own shell: untick the terminal and task tools under Configure Tools in the chat view.",
            "Its own file tools, which can read the hidden files too.",
            OTHERS,
        ],
        lapsed: "The chat.tools.terminal.* settings.",
        next: "Open the workspace in VS Code, and start the server `leash` from .vscode/mcp.json. It asks before each \
               tool until you allow it there.",
        unapproved: "",
    })
}
