//! The commands in an agent's or an editor's settings, which are JSON, JSON with comments, or TOML.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use serde_json::{Map, Value};

use super::scripts::{Script, Scripts, Trigger};
use crate::fs;

const MAX_SIZE: u64 = 4 << 20;

/// How the keys end, in lower case, whose value is a command: `command`, `apiKeyHelper`, `tools.discoveryCommand`.
#[rustfmt::skip]
const COMMANDS: &[&str] = &["command", "cmd", "bash", "powershell", "linux", "script", "helper", "authrefresh",
    "credentialexport", "notify"];
/// Variables whose value is a file that a shell reads when it starts.
const STARTUP: &[&str] = &["bash_env", "claude_env_file"];
/// The same for keys whose value is a program if it is executable, and otherwise some data.
const PATHS: &[&str] = &["path", "executable", "interpreter", "runtime", "binary"];
/// Keys whose value is a list of separate commands or files.
const LISTS: &[&str] = &["plugin", "plugins", "setup-worktree", "setup-worktree-unix"];
/// Keys under which servers are listed.
const SERVERS: &[&str] = &["mcpservers", "mcp_servers", "mcp", "servers", "lsp", "lspservers"];

/// Adds the scripts that a settings file names. One that cannot be parsed names none, since its client refuses it too.
pub(super) fn read(file: &Path, project: &Path, scripts: &mut Scripts) -> io::Result<()> {
    let Some(content) = fs::found(fs::read_direct(&fs::resolve(file), MAX_SIZE))? else { return Ok(()) };
    let text = String::from_utf8_lossy(&content);
    let text = text.trim_start_matches('\u{feff}');
    let value = if file.extension().is_some_and(|extension| extension == "toml") {
        toml::from_str(text).ok()
    } else {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
        parsed.ok().and_then(|parsed| parsed.value).map(Value::from)
    };
    Walk { file, project, scripts }.value(&value.unwrap_or_default(), project, Trigger::Hook)
}

struct Walk<'a, 'b> {
    file: &'a Path,
    project: &'a Path,
    scripts: &'a mut Scripts<'b>,
}

/// One value, or each of a list.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Arguments as part of a shell command. Variables stay, since clients expand them.
fn quoted(arguments: &Value) -> String {
    let words = items(arguments).iter().filter_map(|word| word.as_str().or(word["value"].as_str()));
    words.map(|word| format!(" \"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))).collect()
}

/// Which of an editor's tasks run when the folder is opened, themselves or as a step of one that does.
fn automatic(tasks: &[Value]) -> Vec<&Value> {
    let mut found: Vec<_> = tasks.iter().filter(|task| task["runOptions"]["runOn"] == "folderOpen").collect();
    for at in 0..tasks.len() {
        let Some(steps) = found.get(at).map(|task| items(&task["dependsOn"])) else { break };
        let is_step = |task: &&Value| task["label"].is_string() && steps.contains(&task["label"]);
        let new: Vec<_> = tasks.iter().filter(is_step).filter(|task| !found.contains(task)).collect();
        found.extend(new);
    }
    found
}

impl Walk<'_, '_> {
    fn value(&mut self, value: &Value, folder: &Path, trigger: Trigger) -> io::Result<()> {
        match value {
            Value::Array(values) => values.iter().try_for_each(|value| self.value(value, folder, trigger)),
            Value::Object(object) => self.object(object, folder, trigger),
            _ => Ok(()),
        }
    }

    fn object(&mut self, object: &Map<String, Value>, folder: &Path, trigger: Trigger) -> io::Result<()> {
        let own_folder = object.get("cwd").or(object.get("options").and_then(|options| options.get("cwd")));
        let folder = &own_folder.and_then(Value::as_str).map_or(folder.to_owned(), |name| self.path(name));
        for (key, value) in object {
            let key = key.to_ascii_lowercase();
            let ends_in = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
            match value {
                Value::Array(tasks) if key == "tasks" => {
                    let automatic = automatic(tasks);
                    for task in tasks {
                        let trigger = if automatic.contains(&task) { Trigger::Start } else { Trigger::Request };
                        self.value(task, folder, trigger)?;
                    }
                }
                Value::Object(places) if key == "chat.hookfileslocations" => {
                    let paths = places.iter().filter(|(_, is_on)| **is_on == true).map(|(name, _)| self.path(name));
                    let paths: Vec<_> = paths.filter(|path| !self.project.starts_with(path)).collect();
                    self.scripts.found.extend(paths.into_iter().map(|path| Script { path, is_protected: true }));
                }
                Value::Object(_) if SERVERS.contains(&&*key) => self.value(value, folder, Trigger::Start)?,
                _ if ["launch", "actions"].contains(&&*key) => self.value(value, folder, Trigger::Request)?,
                _ if LISTS.contains(&&*key) && !value.is_object() => {
                    for line in items(value).iter().filter_map(|item| items(item).first()?.as_str()) {
                        self.listed(line.trim_start_matches("file://"), trigger)?;
                    }
                }
                Value::String(line) if ends_in(COMMANDS) => {
                    let arguments = object.get("args").map(quoted).unwrap_or_default();
                    self.scripts.command(&format!("{line}{arguments}"), folder, trigger)?;
                }
                Value::Array(words) if ends_in(COMMANDS) && words.iter().all(Value::is_string) => {
                    self.scripts.command(&quoted(value), folder, trigger)?;
                }
                Value::String(_) if STARTUP.contains(&&*key) => {
                    self.scripts.command(&format!(".{}", quoted(value)), self.project, trigger)?;
                }
                Value::String(name) if ends_in(PATHS) => {
                    if rustix::fs::access(self.path(name), Access::EXEC_OK).is_ok() {
                        self.scripts.command(&quoted(value), self.project, trigger)?;
                    }
                }
                _ => self.value(value, folder, trigger)?,
            }
        }
        Ok(())
    }

    /// A package's name, a command, or a file that is named from the project or from the settings' own folder.
    fn listed(&mut self, line: &str, trigger: Trigger) -> io::Result<()> {
        let beside = self.file.with_file_name(line);
        if beside.is_file() {
            self.scripts.command(&quoted(&beside.to_string_lossy().into()), self.project, trigger)?;
        }
        if line.starts_with('@') { Ok(()) } else { self.scripts.command(line, self.project, trigger) }
    }

    /// A leading variable is taken for the project's folder.
    fn path(&self, name: &str) -> PathBuf {
        let rest = if name.starts_with('$') { name.split_once('/').map_or("", |(_, rest)| rest) } else { name };
        fs::lexical(&self.project.join(rest))
    }
}
