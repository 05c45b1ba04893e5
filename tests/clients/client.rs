//! Each client: how a user points it at an API, and how a model calls its tools.

use std::path::Path;

use serde_json::json;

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
                headless: &["-p", "work", "--permission-mode", "acceptEdits"], unasked: &["--allowedTools", "Bash"],
                shell: "Bash", leash_bash: "mcp__leash__bash" },
            Codex => Row { name: "codex", program: "codex", key: "OPENAI_API_KEY",
                settings: ".codex/config.toml", login: ".codex/auth.json",
                headless: &["exec", "work"], unasked: &[],
                shell: "exec_command", leash_bash: "mcp__leash__bash" },
            Gemini => Row { name: "gemini", program: "gemini", key: "GEMINI_API_KEY",
                settings: ".gemini/settings.json", login: ".gemini/.env",
                headless: &["-p", "work", "--approval-mode", "auto_edit"],
                unasked: &["--allowed-tools", "run_shell_command"],
                shell: "run_shell_command", leash_bash: "mcp_leash_bash" },
            Opencode => Row { name: "opencode", program: "opencode", key: "ANTHROPIC_API_KEY",
                settings: ".config/opencode/opencode.json", login: ".local/share/opencode/auth.json",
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
