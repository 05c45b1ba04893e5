//! Gemini CLI.

use std::path::PathBuf;

use anyhow::Result;
use leash::{AgentFiles, Host};

use crate::agents::client::{Client, OTHERS, Plan, ServerSyntax};
use crate::agents::edit::toml::spelled;
use crate::agents::edit::{Change, Content, Edit, File, TOP, read_settings};
use crate::agents::facts::{Facts, escaped, in_workspace, text};
use crate::agents::profile::{API, Api, Briefing, Channel, GOOGLE, Profile, Projects, Renewal, Trust, usual};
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
            login_urls: &["https://oauth2.googleapis.com"], ..API },
    ],
    renewals: &[Renewal { file: "$GEMINI_CLI_HOME/.gemini/oauth_creds.json", url: "https://oauth2.googleapis.com/token",
        moved_by: None, entry: "", tokens: ["access_token", "refresh_token"], expiry: Some("expiry_date"), stamp: None }],
    keyring: &[
        ("/security/auth/selectedType", "gemini-api-key", "Set GEMINI_API_KEY, or put it in ~/.gemini/.env."),
        ("/security/auth/selectedType", "oauth-personal",
            "Sign in outside leash, with GEMINI_FORCE_ENCRYPTED_FILE_STORAGE unset."),
    ],
    overrides: &[("/general/enableAutoUpdateNotification", "false"), ("/advanced/ignoreLocalEnv", "true")],
    tells_pids: true,
    backups: &["$GEMINI_CLI_HOME/.gemini/*.orig", "$GEMINI_CLI_HOME/.gemini/*.bak"],
    shared: &["extensions", "commands"],
    projects: Some(Projects { folders: FOR_PROJECTS, own: own_projects }),
    administered: &["/etc/gemini-cli", "$GEMINI_CLI_SYSTEM_SETTINGS_PATH", "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH"],
    unwrap: |script| Some(script.split_once("' EXIT\n")?.1.rsplit_once("\n)\n")?.0.into()),
    briefing: Some(Briefing::EndOf("$GEMINI_CLI_HOME/.gemini/GEMINI.md")),
    pass: &["GEMINI_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_", "GOOGLE_CLOUD_", "CODE_ASSIST_"],
    set: &[("GEMINI_SANDBOX", "false")],
    quiet: &["play.googleapis.com", "www.googleapis.com", "$GEMINI_CLI_HOME/.gemini/*/*/.project_root",
        "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json"],
    resume: "--resume latest",
    ..usual(AgentFiles::GEMINI)
};

const FOR_PROJECTS: &[&str] = &["$GEMINI_CLI_HOME/.gemini/tmp", "$GEMINI_CLI_HOME/.gemini/history"];

/// A project's folder holds its path in `.project_root`. A new project gets the name that `projects.json` has for it, or
/// else its own, with a number if that is taken.
fn own_projects(host: &Host, roots: &[PathBuf]) -> Vec<String> {
    let folders = Vec::from_iter(FOR_PROJECTS.iter().filter_map(|folder| host.locate(folder)));
    let registry =
        host.locate("$GEMINI_CLI_HOME/.gemini/projects.json").map(|it| read_settings(&it)).unwrap_or_default();
    let is_unused = |name: &str| folders.iter().all(|folder| !folder.join(name).exists());
    let is_listed = |name: &str| registry["projects"].as_object().is_some_and(|all| all.values().any(|it| it == name));
    let is_marked = |entry: &std::fs::DirEntry| {
        let marker = crate::agents::edit::file::read(&entry.path().join(".project_root")).ok().flatten();
        marker.is_some_and(|(_, text)| roots.contains(&text.trim().into()))
    };
    let existing = folders.iter().flat_map(std::fs::read_dir).flatten().flatten().filter(is_marked);
    let mut names =
        Vec::from_iter(existing.filter_map(|entry| entry.file_name().into_string().ok()).chain(["bin".into()]));
    for root in roots {
        let listed = registry["projects"][&*root.to_string_lossy()].as_str();
        names.extend(listed.filter(|name| is_unused(name) && !name.contains('*')).map(String::from));
        let lower = root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words = lower.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let slug = Some(Vec::from_iter(words).join("-")).filter(|slug| !slug.is_empty()).unwrap_or("project".into());
        let mut candidates = [slug.clone()].into_iter().chain((1..).map(|number| format!("{slug}-{number}")));
        names.extend(candidates.find(|name| is_unused(name) && !is_listed(name)));
    }
    names
}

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
