//! Secrets that leash reads outside the sandbox, and where each may be sent.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use leash::net::HostRule;
use leash::net::http::{HeaderName, HeaderValue};
use leash::{Host, printable};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::scrub::Scrubber;
use crate::Settings;
use crate::config::{CredentialConfig, read_secret_file};

const MAX_BYTES: usize = 16 << 10;
const COMMAND_TIME: Duration = Duration::from_secs(20);
/// How long a command's answer is used again. Tokens that commands make tend to expire.
const FRESH_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Credential {
    pub(crate) name: String,
    source: Option<Source>,
    pub(crate) hosts: Vec<HostRule>,
    pub(crate) allows_http: bool,
    host: Host,
    workspace: Option<PathBuf>,
}

enum Source {
    Variable(String),
    File(PathBuf),
    Command(String, Mutex<Option<(Instant, String)>>),
}

/// A credential that waits for its request to leave. It has no `Debug`, so that nothing can print it.
pub(crate) struct Attached {
    pub(crate) header: HeaderName,
    pub(crate) value: HeaderValue,
    /// The forms in which a server could hand it back.
    pub(crate) echoes: Vec<String>,
}

impl Credential {
    pub(crate) fn new(
        name: &str,
        config: &CredentialConfig,
        settings: &Settings,
        fault: &mut impl FnMut(String),
    ) -> Self {
        let source = match (&config.env, &config.file, &config.command) {
            (Some(variable), None, None) => Some(Source::Variable(variable.clone())),
            (None, Some(file), None) => Some(Source::File(settings.locate(file))),
            (None, None, Some(command)) => Some(Source::Command(command.clone(), Mutex::default())),
            _ => None,
        };
        if source.is_none() {
            fault("give exactly one of `env`, `file` and `command`".into());
        }
        let hosts: Vec<HostRule> = config.hosts.iter().filter_map(|host| host.parse().ok()).collect();
        let is_unbounded =
            |rule: &HostRule| rule.unix_path().is_some() || rule.to_string().split(':').next() == Some("*");
        if hosts.is_empty() || hosts.iter().any(is_unbounded) {
            fault("`hosts` must name where it may be sent, as in hosts = [\"api.example.com\"]".into());
        }
        let (host, workspace) = (settings.host.clone(), settings.workspace.clone());
        Self { name: name.to_owned(), source, hosts, allows_http: config.allow_http == Some(true), host, workspace }
    }

    /// The error names the source, and holds nothing that came from it.
    pub(crate) async fn read(&self) -> Result<String, String> {
        let (source, read) = match &self.source {
            Some(Source::Variable(name)) => {
                let value = self.host.var(name).ok_or("it is not set in the environment that started leash".into());
                (format!("the variable {name}"), value.and_then(|value| clean(value.as_encoded_bytes())))
            }
            Some(Source::File(path)) => {
                let text = read_secret_file(path, self.workspace.as_deref()).map_err(|error| error.to_string());
                (format!("the file {}", printable(path)), text.and_then(|text| clean(text.as_bytes())))
            }
            Some(Source::Command(command, last)) => {
                // Its arguments may be secret too.
                let program = command.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default();
                (format!("its command `{program}`"), self.ask(command, last).await)
            }
            None => ("the configuration".into(), Err("it has no source".into())),
        };
        read.map_err(|why| format!("cannot read the credential {} from {source}: {why}", self.name))
    }

    async fn ask(&self, command: &str, last: &Mutex<Option<(Instant, String)>>) -> Result<String, String> {
        let mut last = last.lock().await;
        if let Some((_, value)) = last.as_ref().filter(|(read_at, _)| read_at.elapsed() < FRESH_FOR) {
            return Ok(value.clone());
        }
        let output = tokio::time::timeout(COMMAND_TIME, run(command, &self.host)).await;
        let value = clean(&output.map_err(|_| "it took longer than 20 s")?.map_err(|error| error.to_string())?)?;
        *last = Some((Instant::now(), value.clone()));
        Ok(value)
    }
}

/// The credentials that are in variables and files. No command is run just to learn what to hide.
pub(crate) fn known_secrets(settings: &Settings) -> Scrubber {
    let mut secrets = Scrubber::default();
    for config in settings.config.credentials.values() {
        let variable =
            config.env.iter().filter_map(|name| Some(settings.host.var(name)?.to_string_lossy().into_owned()));
        let read = |file: &PathBuf| read_secret_file(&settings.locate(file), settings.workspace.as_deref()).ok();
        let values = variable.chain(config.file.iter().filter_map(read)).filter(|value| value.len() <= MAX_BYTES);
        values.flat_map(|value| encodings(value.trim())).for_each(|spelling| secrets.add(&spelling));
    }
    secrets
}

/// As it is, in base64, in a URL, and in JSON.
pub(crate) fn encodings(secret: &str) -> Vec<String> {
    let in_url: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let more = [in_url.replace("%2F", "/"), in_url, in_json.replace('/', "\\/"), in_json.to_owned()];
    [secret.to_owned(), STANDARD_NO_PAD.encode(secret)].into_iter().chain(more).collect()
}

/// Here a host that is listed without a port counts on every port.
pub(crate) fn names_host(rules: &[HostRule], host: &str, port: u16) -> bool {
    rules.iter().any(|rule| rule.matches(host, port) || rule.matches(host, 80) && rule.matches(host, 443))
}

fn clean(bytes: &[u8]) -> Result<String, String> {
    match str::from_utf8(bytes).map(str::trim) {
        _ if bytes.len() > MAX_BYTES => Err("it is over the limit of 16 KiB".into()),
        Ok("") => Err("it is empty".into()),
        Ok(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err("it is not one line of text".into()),
    }
}

/// Runs away from the workspace, whose files a confined command chooses.
async fn run(command: &str, host: &Host) -> std::io::Result<Vec<u8>> {
    let mut group = Group(
        Command::new("bash")
            .args(["-o", "pipefail", "-c", "--", command])
            .current_dir(host.home().filter(|home| home.is_dir()).unwrap_or(Path::new("/")))
            .env_clear()
            .envs(host.vars().iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?,
    );
    let mut output = Vec::new();
    if let Some(stdout) = group.0.stdout.take() {
        stdout.take(MAX_BYTES as u64 + 1).read_to_end(&mut output).await?;
    }
    match group.0.wait().await? {
        status if status.success() || output.len() > MAX_BYTES => Ok(output),
        status => Err(std::io::Error::other(format!("it ended with {status}; run it by hand to see why"))),
    }
}

/// Ends a command that is given up on, with what it started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // There is an id only until the leader is reaped, and so only while the group's id cannot be another's.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
