//! The commands, with their help.

mod accept;
mod agent;
mod allow;
mod call;
mod check;
mod diff;
mod doctor;
mod envelope_file;
mod foreground;
mod init;
mod manual;
mod run;
mod schema;
mod setup;
mod trust;
mod undo;
mod verify;
mod watch;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::options::{CommonOptions, SessionOptions};
use crate::{history, mcp};

/// Runs an AI agent's tool calls in a sandbox that reports every refusal.
#[derive(clap::Parser)]
#[command(name = "leash-cli", version, defer = true)]
#[command(
    after_help = "Examples:\n  leash-cli agent claude-code\n  leash-cli run -- cargo test\n  leash-cli run --json -c 'echo hi; touch ~/x'\n  \
    leash-cli mcp"
)]
pub(crate) enum Command {
    /// Run one command in the sandbox
    #[command(override_usage = "leash-cli run [OPTIONS] -- PROGRAM [ARG]...\n       leash-cli run [OPTIONS] -c SCRIPT")]
    #[command(after_help = "Exits with the command's code; 124 on a timeout; 125 if leash could not go ahead.\n\n\
        Examples:\n  leash-cli run -- cargo test\n  leash-cli run --json --timeout 30s -c 'make | tail'\n  \
        leash-cli run --require fs_write=kernel --fail-on-denial --envelope result.json -- npm test")]
    Run(run::Run),

    /// Run a whole agent in the sandbox, with its file tools, hooks and MCP servers
    #[command(after_help = "Exits as `run` does.\n\n\
        Examples:\n  leash-cli agent claude-code\n  leash-cli agent codex --allow-host example.com -- exec 'fix the tests'")]
    Agent(agent::RunAgent),

    /// See commands as they run, and diff, undo, allow, answer or stop with one key
    #[command(after_help = "Examples:\n  leash-cli watch\n  leash-cli watch --all --json")]
    Watch(watch::Watch),

    /// List the commands that run, and the questions that wait
    #[command(after_help = "Example:\n  leash-cli status --json")]
    Status(watch::Watch),

    /// Answer a question that waits
    #[command(after_help = "Example:\n  leash-cli answer 4f0c2a1-q1 yes")]
    Answer(watch::Answer),

    /// End a command, and all that it started
    #[command(after_help = "Example:\n  leash-cli stop 4f0c2a1-7")]
    Stop(watch::Stop),

    /// Show what a command changed, as a patch that `git apply` takes
    #[command(after_help = "Examples:\n  leash-cli diff\n  leash-cli diff --stat --since mjm3x8k2")]
    Diff(diff::Diff),

    /// Take back what a command changed
    #[command(after_help = "Exits with 1 if a file has changed since, or not all came back.\n\n\
        Examples:\n  leash-cli undo\n  leash-cli undo --since mjm3x8k2\n  leash-cli undo --dry-run -- src/main.rs")]
    Undo(undo::Undo),

    /// Take back the latest undo
    #[command(after_help = "Example:\n  leash-cli redo")]
    Redo(undo::Redo),

    /// Show and apply what git would have written to protected files
    #[command(after_help = "Examples:\n  leash-cli accept\n  leash-cli accept --yes .vscode/settings.json")]
    Accept(accept::Accept),

    /// Say whether an access would be allowed, and by which rule
    #[command(after_help = "Exits with 0 if it would be allowed, and 1 if not.\n\n\
        Examples:\n  leash-cli check write ~/notes.txt\n  leash-cli check net api.example.com:443")]
    Check(check::Check),

    /// Keep a denial's remedy for this repository, or for all
    #[command(
        after_help = "A running MCP server takes it up at its next call. So does a running agent, at its next command.\n\n\
        Examples:\n  leash-cli allow --read ~/notes\n  leash-cli allow --list\n  \
        leash-cli allow --remove --read ~/notes"
    )]
    Allow(allow::Allow),

    /// Write a leash.toml that fits this project, and trust it
    #[command(after_help = "Examples:\n  leash-cli init\n  leash-cli init --print")]
    Init(init::Init),

    /// Show what this workspace's leash.toml grants, and accept it
    #[command(after_help = "Examples:\n  leash-cli trust\n  leash-cli trust --show")]
    Trust(trust::Trust),

    /// Try this machine, and say how strongly each restriction will hold
    #[command(
        after_help = "Exits with 1 if no command can run confined.\n\nExample:\n  leash-cli doctor --backend landlock"
    )]
    Doctor {
        /// Only print the AppArmor profile that gives this binary its namespaces on Ubuntu
        #[arg(long)]
        apparmor_profile: bool,
        #[command(flatten)]
        options: SessionOptions,
    },

    /// Connect an MCP client to leash, and switch off the client's own shell
    #[command(after_help = "It changes nothing without --write or --remove.\n\n\
        Examples:\n  leash-cli setup codex\n  leash-cli setup claude-code --write --approve\n  leash-cli setup gemini --remove")]
    Setup(setup::Setup),

    /// Print the JSON Schema of leash.toml, for editors
    #[command(after_help = "Example:\n  leash-cli schema > leash.schema.json")]
    Schema(schema::Schema),

    /// Serve every tool over MCP, on standard input and output
    #[command(after_help = "Example, as a client's server command:\n  leash-cli mcp --workspace ~/project")]
    Mcp(mcp::Mcp),

    /// Make one tool call, and print its result
    #[command(after_help = "Exits with the result's code, which is 3 when output was cut.\n\n\
        Examples:\n  leash-cli call bash '{\"command\": \"ls\"}'\n  \
        leash-cli call read_output '{\"id\": \"5f1c9a77e2b04d38\", \"grep\": \"error\"}'")]
    Call(call::Call),

    /// Run the configured checks, and give one verdict
    #[command(after_help = "Exits with 0 on a pass, and 1 otherwise.\n\nExample:\n  leash-cli verify && git push")]
    Verify(SessionOptions),

    /// Say whether the latest verify passed, on the workspace as it is now
    #[command(after_help = "Exits with 0 if so, and 1 otherwise.\n\nExample:\n  leash-cli gate && git push")]
    Gate(SessionOptions),

    /// List this workspace's recorded calls
    #[command(
        after_help = "Examples:\n  leash-cli log --failed --since 2h\n  leash-cli log --json --tool bash\n  leash-cli log src/main.rs"
    )]
    Log(history::log::Log),

    /// Search recorded turns
    #[command(after_help = "Examples:\n  leash-cli recall flaky test\n  leash-cli recall b3:28f264eee9b7c2c9")]
    Recall(history::recall::Recall),

    /// Record another harness's turns, from JSON lines on standard input
    #[command(after_help = "Example:\n  echo '{\"conversation\": \"c1\", \"user\": \"hi\"}' | leash-cli record")]
    Record(CommonOptions),

    /// Print the smallest config that would have allowed the recorded denials
    #[command(after_help = "It applies nothing.\n\nExample:\n  leash-cli suggest")]
    Suggest(SessionOptions),

    /// Remove old turns, saved output, kept changes, scratch folders and private caches
    #[command(after_help = "Examples:\n  leash-cli prune\n  leash-cli prune --older-than 7d")]
    Prune(history::prune::Prune),

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  leash-cli completions fish > ~/.config/fish/completions/leash-cli.fish")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },

    /// Write a manual page for each command
    #[command(after_help = "Example:\n  leash-cli manpages ~/.local/share/man/man1")]
    Manpages {
        /// The folder to write them to
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    /// Gives the exit code.
    pub(crate) fn execute(self) -> Result<u8> {
        match self {
            Self::Run(run) => block_on(run.execute()),
            Self::Agent(agent) => block_on(agent.execute()),
            Self::Watch(watch) => watch.execute(),
            Self::Status(watch) => watch.status(),
            Self::Answer(answer) => answer.execute(),
            Self::Stop(stop) => stop.execute(),
            Self::Diff(diff) => diff.execute(),
            Self::Undo(undo) => undo.execute(),
            Self::Redo(redo) => redo.execute(),
            Self::Accept(accept) => accept.execute(),
            Self::Check(check) => check.execute(),
            Self::Allow(allow) => allow.execute(),
            Self::Init(init) => init.execute(),
            Self::Trust(trust) => trust.execute(),
            Self::Doctor { apparmor_profile: true, .. } => doctor::print_profile(),
            Self::Doctor { options, .. } => block_on(doctor::execute(options)),
            Self::Setup(setup) => setup.execute(),
            Self::Completions { shell } => manual::completions(shell),
            Self::Manpages { folder } => manual::manpages(&folder),
            Self::Schema(schema) => schema.execute(),
            Self::Mcp(mcp) => serve(mcp, None),
            Self::Call(call) => block_on(call.execute()),
            Self::Verify(options) => block_on(verify::execute(&options)),
            Self::Gate(options) => history::gate::execute(&options),
            Self::Log(log) => log.execute(),
            Self::Recall(recall) => recall.execute(),
            Self::Record(common) => history::record::execute(&common),
            Self::Suggest(options) => history::suggest::execute(&options),
            Self::Prune(prune) => prune.execute(),
        }
    }
}

/// Serves a client that started `mcp` with arguments that cannot be used, only to tell it so.
pub(crate) fn explain_over_mcp(fault: &str) -> Result<u8> {
    match clap::Parser::try_parse_from(["leash-cli", "mcp"])? {
        Command::Mcp(mcp) => serve(mcp, Some(tools::Error::invalid_input(fault))),
        _ => Ok(crate::exit::NOT_RUN),
    }
}

/// A fresh attempt's folders outlast the event loop, whose end stops whatever still runs.
fn serve(mut mcp: mcp::Mcp, fault: Option<tools::Error>) -> Result<u8> {
    let (_fresh, fault) = match mcp.fresh.begin(&mut mcp.options.common) {
        Ok(fresh) => (fresh, fault),
        Err(error) => (None, Some(error)),
    };
    mcp.options.title = Some("MCP server".into());
    block_on(mcp::serve(&mcp, fault))
}

/// One thread is enough, and starts fastest.
fn block_on(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the event loop")?;
    let code = runtime.block_on(command);
    // A name look-up that is stuck must not hold the exit.
    runtime.shutdown_background();
    code
}
