//! `cargo xtask clients`: installs pinned releases of real agents, and runs `tests/clients` in an empty network.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::{cargo, output, run};

/// Each package, its version, and the script that puts its program in place. No other package's script is run.
const PACKAGES: [(&str, &str, Option<&str>); 5] = [
    ("@anthropic-ai/claude-code", "2.1.358", Some("install.cjs")),
    ("@openai/codex", "0.177.3", None),
    ("@google/gemini-cli", "0.72.0", None),
    ("opencode-ai", "1.19.5", Some("postinstall.mjs")),
    // For `agent --command`.
    ("@qwen-code/qwen-code", "0.15.10", None),
];

/// A machine whose only address is 127.0.0.1 counts as having no IPv4. The shell stays, as process 1, to reap orphans.
const INSIDE: &str = r#"ip link set lo up; ip address add 127.0.0.2/8 dev lo
    echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
    if [ "$(id -u)" != 0 ]; then set -- setpriv --inh-caps=-all --ambient-caps=-all "$@"; fi
    "$@"; exit"#;

#[derive(clap::Args)]
pub(crate) struct Clients {
    /// Run only the tests whose names hold one of these, such as `codex` or `terminal`
    #[arg(value_name = "FILTER")]
    only: Vec<String>,
    /// The binary to try [default: a debug build of this checkout]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run the tests only as this user [default: you, and if you are root also `daemon`]
    #[arg(long)]
    user: Option<String>,
    /// Where the clients are kept
    #[arg(long, default_value = "/var/tmp/leash-clients")]
    folder: PathBuf,
}

impl Clients {
    pub(crate) fn execute(self) -> Result<()> {
        let programs = self.install()?;
        let build =
            "build --workspace --locked --bin leash-cli --test clients --message-format=json-render-diagnostics";
        let messages = output(&mut cargo(build))?;
        let built = |name: &str| {
            let messages = serde_json::Deserializer::from_str(&messages).into_iter::<Value>().flatten();
            let mut found = messages.filter(|message| message["target"]["name"] == name);
            found
                .find_map(|it| it["executable"].as_str().map(PathBuf::from))
                .with_context(|| format!("cargo built no {name}"))
        };
        // Another user may not be able to read this checkout.
        let copies = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/var/tmp")?;
        let [tests, binary] = ["clients", "leash-cli"].map(|name| copies.path().join(name));
        fs::copy(built("clients")?, &tests)?;
        fs::copy(self.binary.map_or_else(|| built("leash-cli"), Ok)?, &binary)?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&path)))?;
        let (you, is_root) = (output(Command::new("id").arg("-un"))?, output(Command::new("id").arg("-u"))? == "0");
        let usual = || [you.clone()].into_iter().chain(is_root.then(|| "daemon".into())).collect();
        for user in self.user.map_or_else(usual, |user| vec![user]) {
            eprintln!("==> as {user}");
            let mut command = Command::new("unshare");
            if !is_root {
                command.args(["--map-current-user", "--keep-caps"]);
            }
            command.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec", INSIDE, "-"]);
            if user != you {
                let group = output(Command::new("id").args(["-g", &user]))?;
                command.args(["setpriv", "--reuid", &user, "--regid", &group, "--clear-groups"]);
            }
            command.arg(&tests).args(&self.only).current_dir(copies.path());
            run(command.env("PATH", &path).env("LEASH_CLI", &binary))?;
        }
        Ok(())
    }

    /// Gives the folder with their programs.
    fn install(&self) -> Result<PathBuf> {
        let folder = std::path::absolute(&self.folder)?;
        let (wanted, stamp) =
            (PACKAGES.map(|(name, version, _)| format!("{name}@{version}")), folder.join("installed"));
        if fs::read_to_string(&stamp).ok() != Some(wanted.join("\n")) {
            fs::create_dir_all(&folder)?;
            let flags = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--prefix"];
            run(Command::new("npm").args(flags).arg(&folder).args(&wanted))?;
            for (name, script) in PACKAGES.iter().filter_map(|(name, _, script)| Some((name, (*script)?))) {
                run(Command::new("node").arg(script).current_dir(folder.join("node_modules").join(name)))?;
            }
            fs::write(stamp, wanted.join("\n"))?;
        }
        Ok(folder.join("node_modules/.bin"))
    }
}
