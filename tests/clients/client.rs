//! Each client: how a user points it at an API, and how a model calls its tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::model::Step;

pub(crate) const KEY: &str = "sk-dummy-7f3a91c05be24d68a1f0";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Client {
    ClaudeCode,
    Codex,
    Gemini,
    Opencode,
}

use Client::{ClaudeCode, Codex, Gemini, Opencode};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) program: &'static str,
    pub(crate) key: &'static str,
    /// The user's own settings, in the home folder.
    pub(crate) settings: &'static str,
    pub(crate) login: &'static str,
    /// The login that it renews.
    pub(crate) tokens: &'static str,
    /// A conversation in another project.
    pub(crate) chat: &'static str,
    /// The arguments for one prompt, with edits accepted.
    pub(crate) headless: &'static [&'static str],
    /// What also lets its own shell run unasked.
    pub(crate) unasked: &'static [&'static str],
    pub(crate) shell: &'static str,
    pub(crate) leash_bash: &'static str,
}

impl Client {
    #[rustfmt::skip]
    pub(crate) fn row(self) -> Row {
        match self {
            ClaudeCode => Row { name: "claude-code", program: "claude", key: "ANTHROPIC_API_KEY",
                settings: ".claude/settings.json", login: ".claude/.credentials.json",
                tokens: ".claude/.credentials.json", chat: ".claude/projects/-other/a.jsonl",
                headless: &["-p", "work", "--permission-mode", "acceptEdits"], unasked: &["--allowedTools", "Bash,Read"],
                shell: "Bash", leash_bash: "mcp__leash__bash" },
            Codex => Row { name: "codex", program: "codex", key: "OPENAI_API_KEY",
                settings: ".codex/config.toml", login: ".codex/auth.json",
                tokens: ".codex/auth.json", chat: ".codex/archived_sessions/other.jsonl",
                headless: &["exec", "work"], unasked: &[],
                shell: "exec_command", leash_bash: "mcp__leash__bash" },
            Gemini => Row { name: "gemini", program: "gemini", key: "GEMINI_API_KEY",
                settings: ".gemini/settings.json", login: ".gemini/.env",
                tokens: ".gemini/oauth_creds.json", chat: ".gemini/tmp/other/chats/a.json",
                headless: &["-p", "work", "--approval-mode", "auto_edit"],
                unasked: &["--allowed-tools", "run_shell_command"],
                shell: "run_shell_command", leash_bash: "mcp_leash_bash" },
            Opencode => Row { name: "opencode", program: "opencode", key: "ANTHROPIC_API_KEY",
                settings: ".config/opencode/opencode.json", login: ".local/share/opencode/auth.json",
                tokens: ".local/share/opencode/auth.json", chat: ".local/share/opencode/tool-output/other",
                headless: &["run", "work"], unasked: &[],
                shell: "bash", leash_bash: "leash_bash" },
        }
    }

    /// What its user has done to use this API without leash, with a key in a variable or with a saved login.
    pub(crate) fn point_at(self, t: &mut Fixture, url: &str, is_saved: bool) {
        let (settings, login) = match self {
            ClaudeCode => {
                t.set_env("ANTHROPIC_BASE_URL", url);
                t.put(t.home.join(".claude.json"), r#"{"hasCompletedOnboarding": true}"#);
                let token = json!({ "accessToken": KEY, "refreshToken": "dummy", "expiresAt": 4_102_444_800_000_u64,
                    "scopes": ["user:inference"] });
                (json!({}).to_string(), json!({ "claudeAiOauth": token }).to_string())
            }
            Codex => {
                let auth = if is_saved { "requires_openai_auth = true" } else { "env_key = 'OPENAI_API_KEY'" };
                let provider = format!("[model_providers.own]\nname = 'own'\nbase_url = '{url}/v1'\n{auth}\n");
                (format!("model_provider = 'own'\n{provider}"), json!({ "OPENAI_API_KEY": KEY }).to_string())
            }
            Gemini => {
                t.set_env("GEMINI_MODEL", "gemini-2.5-pro");
                t.set_env("GOOGLE_GEMINI_BASE_URL", url);
                let settings = json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } });
                (settings.to_string(), format!("GEMINI_API_KEY={KEY}\n"))
            }
            Opencode => {
                let settings = json!({ "$schema": "https://opencode.ai/config.json", "model": "anthropic/claude-sonnet-4-5",
                    "permission": { "external_directory": "allow" },
                    "provider": { "anthropic": { "options": { "baseURL": format!("{url}/v1") } } } });
                (settings.to_string(), json!({ "anthropic": { "type": "api", "key": KEY } }).to_string())
            }
        };
        t.put(t.home.join(self.row().settings), settings);
        match is_saved {
            true => _ = t.put(t.home.join(self.row().login), login),
            false => t.set_env(self.row().key, KEY),
        }
    }

    /// What it saves when its user answers that the folder is trusted.
    pub(crate) fn trust(self, t: &Fixture) {
        let (folder, settings) = (t.ws.to_str().unwrap(), t.home.join(self.row().settings));
        match self {
            Codex => {
                _ = t.put(&settings, t.read(&settings) + &format!("[projects.'{folder}']\ntrust_level = 'trusted'\n"))
            }
            Gemini => {
                _ = t.put(t.home.join(".gemini/trustedFolders.json"), json!({ folder: "TRUST_FOLDER" }).to_string())
            }
            ClaudeCode | Opencode => {}
        }
    }

    pub(crate) fn run(self, tool: &str, script: &str) -> Step {
        match self {
            // Its one tool runs JavaScript, which calls the others.
            Codex => {
                let key = if tool == self.row().shell { "cmd" } else { "command" };
                Step::Call("exec".into(), format!("text(await tools.{tool}({}))", json!({ key: script })).into())
            }
            _ => Step::Call(tool.into(), json!({ "command": script })),
        }
    }

    /// Starts a script that runs on, and then ends it as this client's model would.
    pub(crate) fn interrupt(self, script: &str) -> [Step; 2] {
        let shell = self.row().shell;
        let code = |call: String| Step::Call("exec".into(), format!("text(await tools.{call})").into());
        // `then` gets the word after `label` in what the start gave.
        let after = |label: &'static str, then: Box<dyn FnOnce(String) -> Step + Send>| {
            Step::Given(Box::new(move |results| {
                let rest = results[results.len() - 2].split_once(label).unwrap_or_default().1;
                let mut words = rest.split(|letter: char| !letter.is_ascii_alphanumeric());
                then(words.find(|word| !word.is_empty()).unwrap_or("none").into())
            }))
        };
        match self {
            ClaudeCode => [
                Step::Call(shell.into(), json!({ "command": script, "run_in_background": true })),
                after("ID", Box::new(|id| Step::Call("TaskStop".into(), json!({ "task_id": id })))),
            ],
            Codex => [
                code(format!("exec_command({})", json!({ "cmd": script, "tty": true, "yield_time_ms": 300 }))),
                after(
                    "session_id",
                    Box::new(move |id| code(format!("write_stdin({{session_id: {id}, chars: '\\x03'}})"))),
                ),
            ],
            Gemini => [
                Step::Call(shell.into(), json!({ "command": script, "is_background": true })),
                after("PID", Box::new(move |id| self.run(shell, &format!("kill -- -{id}")))),
            ],
            // It has only its timeout.
            Opencode => {
                [Step::Call(shell.into(), json!({ "command": script, "timeout": 3000 })), self.run(shell, "true")]
            }
        }
    }

    /// Adds the MCP server `own` to the user's settings, and gives their file.
    pub(crate) fn add_server(self, t: &Fixture, script: &Path, variables: &Value) -> PathBuf {
        let file = t.home.join(if self == ClaudeCode { ".claude.json" } else { self.row().settings });
        let (table, entry) = match self {
            Codex => {
                let entry = format!("command = 'node'\nargs = [{script:?}]\nenv.TOKEN = {}", variables["TOKEN"]);
                let approved = "default_tools_approval_mode = 'approve'\nrequired = true";
                return t.put(&file, format!("{}[mcp_servers.own]\n{entry}\n{approved}\n", t.read(&file)));
            }
            ClaudeCode => {
                ("mcpServers", json!({ "command": "node", "args": [script], "env": variables, "alwaysLoad": true }))
            }
            Gemini => ("mcpServers", json!({ "command": "node", "args": [script], "env": variables, "trust": true })),
            Opencode => ("mcp", json!({ "type": "local", "command": ["node", script], "environment": variables })),
        };
        let mut settings: Value = t.read(&file).parse().unwrap();
        settings[table] = json!({ "own": entry });
        t.put(&file, settings.to_string())
    }

    /// With its own tool, if it has one that must not see another project's conversation.
    pub(crate) fn read(self, file: &Path) -> Step {
        match self {
            ClaudeCode => Step::Call("Read".into(), json!({ "file_path": file })),
            Gemini => Step::Call("read_file".into(), json!({ "file_path": file })),
            Opencode if !file.ends_with(self.row().chat) => Step::Call("read".into(), json!({ "filePath": file })),
            Codex | Opencode => self.run(self.row().shell, &format!("cat {}", file.display())),
        }
    }

    /// With its own tool.
    pub(crate) fn write(self, file: &Path) -> Step {
        let patch = format!("*** Begin Patch\n*** Add File: {}\n+# written\n*** End Patch\n", file.display());
        match self {
            ClaudeCode => Step::Call("Write".into(), json!({ "file_path": file, "content": "# written\n" })),
            Codex => Step::Call("exec".into(), format!("text(await tools.apply_patch({}))", json!(patch)).into()),
            Gemini => Step::Call("write_file".into(), json!({ "file_path": file, "content": "# written\n" })),
            Opencode => Step::Call("write".into(), json!({ "filePath": file, "content": "# written\n" })),
        }
    }
}
