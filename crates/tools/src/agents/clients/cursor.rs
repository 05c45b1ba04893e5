//! Cursor and its CLI.

use anyhow::Result;
use serde_json::json;

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::{Change, Content, Edit, File, TOP};
use crate::agents::facts::{Facts, Place, escaped};
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "cursor", aliases: &[], title: "Cursor and its CLI",
    server: ServerSyntax::COMMON,
    plan,
    retired: None,
    shell_rules: &[(&[".cursor/cli.json", "~/.cursor/cli-config.json"],
        Form::Lists { tool: "Shell(", deny: "/permissions/deny", ask: None })],
    profile: None,
};

fn plan(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    let home = facts.host.home().map(escaped).unwrap_or_default();
    let rule = |tool: &str, place: &Place, below: &str| match place {
        Place::Workspace(glob) => format!("{tool}({glob}{below})"),
        Place::Home(glob) => format!("{tool}({home}/{glob}{below})"),
        Place::Root(glob) => format!("{tool}(/{glob}{below})"),
    };
    let mut denied = vec!["Shell(*)".to_owned()];
    denied.extend(facts.hidden.iter().map(|place| rule("Read", place, "")));
    denied.extend(facts.protected.iter().flat_map(|place| ["", "/**"].map(|below| rule("Write", place, below))));
    let permissions = [("allow", approved.iter().map(|tool| format!("Mcp(leash:{tool})")).collect()), ("deny", denied)];
    let permissions = permissions.map(|(key, rules)| Change::new(&["permissions"], key, Edit::including(rules)));
    let refusal = json!({ "permission": "deny", "agent_message": "Use the bash tool of the MCP server leash." });
    let hook = json!({ "command": format!("echo '{refusal}'"), "failClosed": true });
    let hooks = vec![
        Change::new(TOP, "version", Edit::Default(1.into())),
        Change::new(&["hooks"], "beforeShellExecution", Edit::including([hook])),
    ];
    Ok(Plan {
        files: vec![
            File::new(".cursor/mcp.json", Content::Json(CLIENT.server.entry(facts)?)),
            File::new(".cursor/cli.json", Content::Json(permissions.into())),
            File::new(".cursor/hooks.json", Content::Json(hooks)),
            File::new(".cursorignore", Content::Lines(facts.ignore_lines())),
        ],
        unconfined: vec![
            "Cursor's own file tools. Its shell is off and hidden files are closed, by its own rules and not by leash; \
             in the editor, only those in the workspace. Protected files are closed in its CLI alone.",
            OTHERS,
        ],
        lapsed: "Every Shell(...) permission, and the terminal's allowlist.",
        next: "Open the workspace in Cursor, and enable the server `leash`.",
        unapproved: "Cursor's CLI asks before each of leash's tools. With -p it has nobody to ask, so it refuses them.",
    })
}
