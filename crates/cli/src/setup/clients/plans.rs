//! Each client's files, and what they cannot close.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::{Client, Plan};
use crate::setup::change::{Change, Content, File, TOP, Wish};
use crate::setup::facts::{Facts, Place, escaped, text};
use crate::setup::toml::spelled;

const OTHERS: &str = "Its web tools, its hooks and extensions, and every other MCP server.";

pub(super) fn claude_code(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    // A leading `//` is the root: a single slash would start at the settings file.
    let workspace = escaped(&facts.workspace);
    let rule = |tool: &str, place: &Place| match place {
        Place::Workspace(glob) => format!("{tool}(/{workspace}/{glob})"),
        Place::Home(glob) => format!("{tool}(~/{glob})"),
        Place::Root(glob) => format!("{tool}(//{glob})"),
    };
    let mut denied = ["Bash", "Monitor", "PowerShell"].map(String::from).to_vec();
    denied.extend(facts.hidden.iter().map(|place| rule("Read", place)));
    denied.extend(facts.protected.iter().map(|place| rule("Edit", place)));
    let mut settings = vec![Change::new(&["permissions"], "deny", Wish::including(denied))];
    if !approved.is_empty() {
        let tools = approved.iter().map(|tool| format!("mcp__leash__{tool}"));
        settings.push(Change::new(&["permissions"], "allow", Wish::including(tools)));
        settings.push(Change::new(TOP, "enabledMcpjsonServers", Wish::including(["leash"])));
    }
    let mut server = Client::ClaudeCode.server(facts, "mcpServers")?;
    server.push(Change::set(&["mcpServers", "leash"], "alwaysLoad", true));
    Ok(Plan {
        files: vec![
            File::new(".mcp.json", Content::Json(server)),
            File::new(".claude/settings.local.json", Content::Json(settings)),
        ],
        unconfined: vec![
            "Claude Code's own Read, Edit and Write tools. Its shells are off, hidden files are closed to Read and \
             protected ones to Edit and Write, by its own rules and not by leash.",
            OTHERS,
        ],
        lapsed: "Every Bash(...) permission rule, and hooks that match Bash.",
        next: "Start Claude Code in the workspace, and approve the server `leash` if it asks.",
        unapproved: "Claude Code asks before each of leash's tools. `claude -p` has nobody to ask, so it refuses them.",
    })
}

pub(super) fn codex(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    let mut changes = Client::Codex.server(facts, "mcp_servers")?;
    changes.push(Change::new(&["mcp_servers", "leash"], "omit_tools_from", Wish::including(["deferred"])));
    let approve = |tool: &&str| Change::set(&["mcp_servers", "leash", "tools", tool], "approval_mode", "approve");
    changes.extend(approved.iter().map(approve));
    changes.extend(["shell_tool", "unified_exec"].map(|feature| Change::set(&["features"], feature, false)));

    // A profile of leash's would take the place of the owner's own choice, which may be the stricter one.
    let has_own = ["$CODEX_HOME/config.toml", ".codex/config.toml"].into_iter().any(|name| {
        let settings = facts.settings(name);
        !settings["sandbox_mode"].is_null() || settings["default_permissions"].as_str().is_some_and(|it| it != "leash")
    });
    let patches = if has_own {
        "Codex's own tools that patch files and view images. Its shell is off. Your sandbox_mode or \
         default_permissions stays, so its patches can change protected files."
    } else {
        changes.push(Change::set(TOP, "default_permissions", "leash"));
        changes.push(Change::set(&["permissions", "leash"], "extends", ":workspace"));
        let within = ["permissions", "leash", "filesystem", ":workspace_roots"];
        changes.extend(closed_to_codex(facts).map(|path| Change::set(&within, path, "read")));
        "Codex's own tools that patch files and view images. Its shell is off and protected files are closed to its \
         patches, by its own rules and not by leash. Its --sandbox flag lifts the latter."
    };
    Ok(Plan {
        files: vec![File::new(".codex/config.toml", Content::Toml(changes))],
        unconfined: vec![patches, OTHERS],
        lapsed: "The prefix_rule entries in its .rules files, and what sandbox_mode and approval_policy say of commands.",
        next: "Start Codex in the workspace and trust the project: until then it ignores this file.",
        unapproved: "Codex asks before leash's tools that write. `codex exec` has nobody to ask, so it cancels them.",
    })
}

/// Codex takes no pattern, and keeps git's folder read-only by itself. Its sandbox does not start, and so no patch
/// applies, with two rules in a folder that is absent or with one inside another. Folders of settings come and go with
/// the branch, so each is closed whole.
fn closed_to_codex(facts: &Facts) -> impl Iterator<Item = &str> {
    let named = in_workspace(&facts.protected).filter(|glob| !glob.contains(['*', '?', '[', '\\']));
    let widened = named.map(|path| path.split_once('/').filter(|_| path.starts_with('.')).map_or(path, |(top, _)| top));
    let paths: BTreeSet<_> = widened.filter(|&path| path != ".git").collect();
    let is_inside = |path: &str| path.match_indices('/').any(|(end, _)| paths.contains(&path[..end]));
    paths.iter().copied().filter(|path| !is_inside(path)).collect::<Vec<_>>().into_iter()
}

pub(super) fn gemini(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    const POLICY: &str = ".gemini/policies/leash.toml";
    let rule = |keys: String, decision| format!("[[rule]]\n{keys}\ndecision = \"{decision}\"\npriority = 999\n");
    let mut rules = vec![rule("toolName = \"run_shell_command\"".into(), "deny")];
    let folder = regex_of(&escaped(facts.workspace.file_name().unwrap_or_default().as_ref()));
    rules.extend(in_workspace(&facts.protected).map(|glob| {
        let pattern = format!(r#"\x00"file_path":"(?:|(?:|[^"]*/)(?:{folder}|\.\.?)/+){}[/"]"#, regex_of(glob));
        let keys = format!("toolName = [\"write_file\", \"replace\"]\nargsPattern = {}", spelled(pattern));
        rule(keys + "\ndenyMessage = \"Leash protects this file.\"", "deny")
    }));
    if !approved.is_empty() {
        rules.push(rule(format!("mcpName = \"leash\"\ntoolName = {}", spelled(approved)), "allow"));
    }
    // It reads no policy of a workspace's unless told, and once told, no longer the user's own.
    let paths =
        [Some(facts.workspace.join(POLICY)), facts.locate("$GEMINI_CLI_HOME/.gemini/policies")].into_iter().flatten();
    let paths = paths.map(|path| Client::Gemini.literal(text(path)?)).collect::<Result<Vec<_>>>()?;
    let mut changes = Client::Gemini.server(facts, "mcpServers")?;
    changes.push(Change::new(TOP, "policyPaths", Wish::including(paths)));
    Ok(Plan {
        files: vec![
            File::new(".gemini/settings.json", Content::Json(changes)),
            File::new(POLICY, Content::Lines(rules)),
            File::new(".geminiignore", ignored(facts)),
        ],
        unconfined: vec![
            "Gemini CLI's own file tools. Its shell is off, and the workspace's hidden files are ignored and its \
             protected ones closed, by its own rules and not by leash. Its --policy flag takes the place of leash's policy.",
            OTHERS,
        ],
        lapsed: "Every run_shell_command(...) entry, and policies for that tool.",
        next: "Start Gemini CLI in the workspace and trust the folder; /mcp then lists `leash`.",
        unapproved: "Gemini CLI asks before each of leash's tools. `gemini -p` has nobody to ask, so it refuses them.",
    })
}

pub(super) fn opencode(facts: &Facts, approved: &[&str]) -> Result<Plan> {
    // It reads both, so a file that git tracks can stay as it is.
    let is_tracked = |name: &&str| leash::git_tracks(&facts.host, &facts.workspace, name.as_ref());
    let name =
        ["opencode.json", "opencode.jsonc"].into_iter().find(|name| !is_tracked(name)).unwrap_or("opencode.json");
    let rule = |within: &[&str], key: String, word: &str| Change::new(within, key, Wish::Rule(word.into()));
    // It would add this line by itself.
    let mut changes = vec![Change::new(TOP, "$schema", Wish::Default("https://opencode.ai/config.json".into()))];
    changes.extend(Client::Opencode.server(facts, "mcp")?);
    changes.push(rule(&["permission"], "bash".into(), "deny"));
    changes.extend(approved.iter().map(|tool| rule(&["permission"], format!("leash_{tool}"), "allow")));
    // Its patterns start at the worktree's root.
    let root = leash::git_info_exclude(&facts.host, &facts.workspace).map_or("/".into(), |(_, root)| root);
    let start = facts.workspace.strip_prefix(root).unwrap_or(&facts.workspace);
    for (tool, places) in [("read", &facts.hidden), ("edit", &facts.protected)] {
        // Patterns would take the place of a bare word in the files that this one outranks.
        let outranked =
            ["opencode.json", "$XDG_CONFIG_HOME/opencode/opencode.jsonc", "$XDG_CONFIG_HOME/opencode/opencode.json"];
        let word = outranked.into_iter().find_map(|it| facts.settings(it)["permission"].get(tool).cloned());
        if let Some(word) = word.filter(|word| word.is_string() && facts.settings(name)["permission"][tool].is_null()) {
            changes.push(Change::new(&["permission", tool], "*", Wish::Rule(word)));
        }
        for glob in in_workspace(places) {
            let glob = glob.trim_end_matches("/**").replace('\\', "");
            let mut patterns = vec![glob.replace("**/", ""), glob.replace("**/", "*/")];
            patterns.dedup();
            let is_file = glob.rsplit('/').next().is_some_and(|name| name.rfind('.') > Some(0));
            if !is_file || facts.workspace.join(&glob).is_dir() {
                patterns.push(glob.replace("**/", "*") + "/*");
            }
            for pattern in patterns {
                changes.push(rule(
                    &["permission", tool],
                    Client::Opencode.literal(text(start.join(pattern))?)?,
                    "deny",
                ));
            }
        }
    }
    Ok(Plan {
        files: vec![File::new(name, Content::Json(changes))],
        unconfined: vec![
            "opencode's own file tools, formatters and language servers. Its shell is off, and the workspace's hidden \
             files are closed to read and its protected ones to edits, by its own rules and not by leash. Its grep \
             still searches hidden files.",
            OTHERS,
        ],
        lapsed: "Every pattern under permission.bash.",
        next: "Start opencode in the workspace.",
        unapproved: "If your permission rules have opencode ask before leash's tools, `opencode run` refuses them.",
    })
}

pub(super) fn cursor(facts: &Facts, approved: &[&str]) -> Result<Plan> {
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
    let permissions = permissions.map(|(key, rules)| Change::new(&["permissions"], key, Wish::including(rules)));
    let refusal = json!({ "permission": "deny", "agent_message": "Use the bash tool of the MCP server leash." });
    let hook = json!({ "command": format!("echo '{refusal}'"), "failClosed": true });
    let hooks = vec![
        Change::new(TOP, "version", Wish::Default(1.into())),
        Change::new(&["hooks"], "beforeShellExecution", Wish::including([hook])),
    ];
    Ok(Plan {
        files: vec![
            File::new(".cursor/mcp.json", Content::Json(Client::Cursor.server(facts, "mcpServers")?)),
            File::new(".cursor/cli.json", Content::Json(permissions.into())),
            File::new(".cursor/hooks.json", Content::Json(hooks)),
            File::new(".cursorignore", ignored(facts)),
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

pub(super) fn vscode(facts: &Facts) -> Result<Plan> {
    Ok(Plan {
        files: vec![File::new(".vscode/mcp.json", Content::Json(Client::Vscode.server(facts, "servers")?))],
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

fn in_workspace(places: &[Place]) -> impl Iterator<Item = &str> {
    places.iter().filter_map(|place| match place {
        Place::Workspace(glob) if !glob.is_empty() => Some(glob.as_str()),
        _ => None,
    })
}

/// An ignore file reaches only into its own folder.
fn ignored(facts: &Facts) -> Content {
    let line = |glob: &str| if glob.starts_with("**/") { glob.to_owned() } else { format!("/{glob}") };
    Content::Lines(in_workspace(&facts.hidden).map(line).collect())
}

/// A regular expression that matches at least what the glob does, inside a JSON string. No group has a quantifier,
/// since Gemini CLI drops a rule with one.
fn regex_of(glob: &str) -> String {
    let (mut regex, mut letters) = (String::new(), glob.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '*' if letters.next_if_eq(&'*').is_some() => {
                letters.next_if_eq(&'/');
                regex += r#"[^"]*"#;
            }
            '*' => regex += r#"[^"/]*"#,
            '/' => regex += "/(?:|[./]*/)",
            '?' => regex += r#"[^"/]"#,
            '[' => {
                letters.find(|&next| next == ']');
                regex += r#"[^"/]"#;
            }
            _ => match if letter == '\\' { letters.next().unwrap_or(letter) } else { letter } {
                // JSON doubles these with a backslash.
                escaped @ ('"' | '\\') => regex.extend(['\\', '\\', '\\', escaped]),
                mark if mark.is_ascii_punctuation() && mark != '_' => regex.extend(['\\', mark]),
                plain => regex.push(plain),
            },
        }
    }
    regex
}
