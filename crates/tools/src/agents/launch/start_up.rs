//! The owner's shells, and what their start-up files do to `PATH` and the toolchains.
//!
//! Those files often export secrets, so no step reads them. They run once, in a sandbox of their own that has no network
//! and no workspace, and only what commands inherit anyway is taken from the result.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use leash::{Backend, Command, Grant, Host, Narrowing, Reporting, Sandbox, Stdio};
use rustix::fs::Access;

const FILES: [&str; 7] = [".profile", ".bash_profile", ".bash_login", ".bashrc", ".zshenv", ".zprofile", ".zshrc"];
const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST: u64 = 4 << 20;
const SCRIPT: &str = r"printf '\0leash\0'; exec /usr/bin/env -0";

/// Version managers that are functions of the shell: a variable that shows one in use, its name, and what loads it.
const MANAGERS: [(&str, &str, &str); 2] = [
    ("NVM_DIR", "nvm", r#"unset -f nvm; . "$NVM_DIR/nvm.sh" --no-use && nvm "$@""#),
    ("CONDA_EXE", "conda", r#"unset -f conda; . "${CONDA_EXE%/*/*}/etc/profile.d/conda.sh" && conda "$@""#),
];

/// A relative folder on `PATH` would let the workspace choose the program.
pub(super) fn find(host: &Host, program: impl AsRef<Path>) -> Option<PathBuf> {
    let folders = std::env::split_paths(host.var("PATH")?).filter(|folder| folder.is_absolute());
    let is_program = |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
    folders.map(|folder| folder.join(&program)).find(is_program)
}

/// The shells that a client may look for, by name, and the name of the one to use. Clients write for bash or zsh.
pub(super) fn shells(host: &Host) -> Result<(BTreeMap<OsString, PathBuf>, &'static str)> {
    let own = host.var("SHELL").and_then(|shell| find(host, shell));
    let locate = |name: &str| {
        let usual = || Some(Path::new("/bin").join(name)).filter(|path| path.is_file());
        own.clone().filter(|own| own.ends_with(name)).or_else(|| find(host, name)).or_else(usual)
    };
    let found: BTreeMap<_, _> =
        ["bash", "zsh", "sh"].into_iter().filter_map(|name| Some((name.into(), locate(name)?))).collect();
    let order = if own.is_some_and(|own| own.ends_with("zsh")) { ["zsh", "bash"] } else { ["bash", "sh"] };
    let chosen = order.into_iter().find(|name| found.contains_key(OsStr::new(name)));
    Ok((found, chosen.context("there is no bash on PATH")?))
}

/// The password database, in which this user's shell is `shell`. The first entry for an id is the one that counts.
pub(super) fn passwd(host: &Host, shell: &Path) -> String {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let real = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let own = real.lines().find(|line| line.split(':').nth(2) == Some(&user.to_string()));
    let start = own.and_then(|line| line.rsplit_once(':')).map_or_else(
        || {
            let name = host.var("USER").and_then(OsStr::to_str).unwrap_or("user");
            format!("{name}:x:{user}:{group}::{}", host.home().unwrap_or("/".as_ref()).display())
        },
        |(start, _)| start.into(),
    );
    format!("{start}:{}\n{real}", shell.display())
}

/// The variables by which bash defines the version managers, and these programs of a client's.
pub(super) fn functions(host: &Host, clients: &[(&str, &str)]) -> Vec<(String, String)> {
    let managers = MANAGERS.iter().filter(|(variable, ..)| host.var(variable).is_some()).map(|row| (row.1, row.2));
    let missing = clients.iter().copied().filter(|(name, _)| find(host, name).is_none());
    managers.chain(missing).map(|(name, body)| (format!("BASH_FUNC_{name}%%"), format!("() {{ {body}; }}"))).collect()
}

/// The owner's environment, with what a login shell would add to it. What is set already stays.
pub(super) async fn apply(host: &Host, shell: &Path, workspace: &Path) -> Result<Host> {
    let Some(home) = host.home().filter(|home| FILES.iter().any(|file| home.join(file).exists())) else {
        return Ok(host.clone());
    };
    // A command could have changed whatever they would run from the workspace.
    let narrowing = Narrowing::new().hide(workspace).timeout(PATIENCE);
    let grant = Grant::builder(host.clone()).read(home).pass_env("ZDOTDIR").narrow(narrowing).build()?;
    let sandbox = Sandbox::builder(grant).backend(Backend::Landlock).reporting(Reporting::Off).build()?;
    let command = Command::new(shell).args(["-ilc", SCRIPT]).current_dir(home).stderr(Stdio::Null);
    let mut child = sandbox.start(command).await?;
    let (output, handle) = (std::fs::File::from(child.stdout.take().context("it has no output")?), child.handle());
    let reading = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        output.take(LARGEST).read_to_end(&mut bytes).map(|_| bytes)
    });
    child.wait().await?;
    let bytes = reading.await??;
    let mut entries = bytes.split(|&byte| byte == 0).skip_while(|entry| *entry != b"leash").peekable();
    entries.peek().context("they did not run to their end")?;

    let mut variables = host.vars().to_vec();
    for entry in entries {
        let Some(at) = entry.iter().position(|&byte| byte == b'=') else { continue };
        let (name, value) = (OsStr::from_bytes(&entry[..at]), OsStr::from_bytes(&entry[at + 1..]));
        let is_new = host.var(name).is_none() && !handle.environment().contains_key(name);
        if name == "PATH" {
            let owners = host.var("PATH").unwrap_or_default();
            variables.retain(|(known, _)| known != name);
            variables.push((name.into(), merge_paths(owners, value, workspace)));
        // These would move leash's own state from where its other commands look for it.
        } else if is_new && leash::is_inherited(name, value) && !name.as_bytes().starts_with(b"XDG_") {
            variables.push((name.into(), value.into()));
        }
    }
    Ok(Host::from_vars(variables))
}

/// New folders go after those that the owner has put first, such as a virtualenv, and keep their side of the system's.
fn merge_paths(owners: &OsStr, login: &OsStr, workspace: &Path) -> OsString {
    let is_system = |folder: &PathBuf| ["/usr/local/bin", "/usr/bin", "/bin"].iter().any(|it| folder == Path::new(it));
    let split = |path: &OsStr| {
        let mut front = Vec::from_iter(std::env::split_paths(path));
        let back = front.split_off(front.iter().position(is_system).unwrap_or(front.len()));
        [front, back]
    };
    let (mut merged, mut known) = (split(owners), Vec::from_iter(std::env::split_paths(owners)));
    for (side, added) in merged.iter_mut().zip(split(login)) {
        for folder in added.into_iter().filter(|it| it.is_absolute() && it.is_dir() && !it.starts_with(workspace)) {
            if !known.contains(&folder) {
                known.push(folder.clone());
                side.push(folder);
            }
        }
    }
    std::env::join_paths(merged.concat()).unwrap_or_else(|_| owners.into())
}
