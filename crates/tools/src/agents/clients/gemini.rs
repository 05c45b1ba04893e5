//! Gemini CLI.

use anyhow::Result;
use leash::AgentFiles;

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::toml::spelled;
use crate::agents::edit::{Change, Content, Edit, File, TOP};
use crate::agents::facts::{Facts, escaped, in_workspace, text};
use crate::agents::profile::{API, Api, Channel, GOOGLE, Profile, Trust, usual};
use crate::agents::shell_rules::Form;

#[rustfmt::skip]
pub(super) static CLIENT: Client = Client {
    name: "gemini", aliases: &["gemini-cli"], title: "Gemini CLI",
    server: ServerSyntax { kind: None, reference: Some(["${", "}"]), expands: &["$"], ..ServerSyntax::COMMON },
    plan,
    retired: Some(retired),
    shell_rules: &[
        (&[".gemini/settings.json", "$GEMINI_CLI_HOME/.gemini/settings.json"], Form::Lists {
            tool: "run_shell_command(", deny: "/tools/exclude", ask: Some("/tools/confirmationRequired") }),
        (&["$GEMINI_CLI_HOME/.gemini/policies/"], Form::Policy),
    ],
    profile: Some(&PROFILE),
};

#[rustfmt::skip]
static PROFILE: Profile = Profile {
    program: "gemini", package: "@google/gemini-cli",
    processes: &["node", "MainThread", "node-MainThread"],
    reads: &["~/.agents"],
    dotenvs: &["$GEMINI_CLI_HOME/.gemini/.env"],
    trust: Some(Trust { file: "$GEMINI_CLI_HOME/.gemini/trustedFolders.json", table: "", covers_below: true,
        unlocks: &[".gemini/settings.json", ".gemini/.env", ".gemini/extensions", ".gemini/commands", ".gemini/agents"],
        channel: Channel::Variable("GEMINI_CLI_TRUST_WORKSPACE") }),
    apis: &[
        Api { url: GOOGLE, moved_by: &["GOOGLE_GEMINI_BASE_URL"], keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"], ..API },
        Api { url: "https://cloudcode-pa.googleapis.com", moved_by: &["CODE_ASSIST_ENDPOINT"],
            login_hosts: &["oauth2.googleapis.com:443"], ..API },
    ],
    pass: &["GEMINI_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_", "GOOGLE_CLOUD_", "CODE_ASSIST_"],
    set: &[("GEMINI_SANDBOX", "false")],
    quiet: &["play.googleapis.com", "www.googleapis.com"],
    resume: "--resume latest",
    ..usual(AgentFiles::GEMINI)
};

fn plan(facts: &Facts, approved: &[&str]) -> Result<Plan> {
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
    let paths = paths.map(|path| CLIENT.server.literal(text(path)?)).collect::<Result<Vec<_>>>()?;
    let mut changes = CLIENT.server.entry(facts)?;
    changes.push(Change::new(TOP, "policyPaths", Edit::including(paths)));
    Ok(Plan {
        files: vec![
            File::new(".gemini/settings.json", Content::Json(changes)),
            File::new(POLICY, Content::Lines(rules)),
            File::new(".geminiignore", Content::Lines(facts.ignore_lines())),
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

fn retired() -> File {
    let exclude = Change::new(&["tools"], "exclude", Edit::including(["run_shell_command"]));
    File::new(".gemini/settings.json", Content::Json(vec![exclude]))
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
