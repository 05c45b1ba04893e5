//! `leash-cli run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use envelope_types::{ToolEnvelope, ToolEvent};
use leash::{Command, Stdio, printable};
use serde_json::{Value, json};
use tools::Runner;

use crate::calls::Calls;
use crate::options::SessionOptions;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// A bash script to run; any arguments become $1 and onward
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true)]
    script: Option<OsString>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    words: Vec<OsString>,
    /// With --json, pass standard input on instead of an empty one
    #[arg(long)]
    stdin: bool,
    /// Exit with 1 instead of 0 if anything was refused
    #[arg(long)]
    fail_on_denial: bool,
    /// Write the envelope to a file, while output streams as usual
    #[arg(long, value_name = "FILE")]
    envelope: Option<PathBuf>,
    #[command(flatten)]
    options: SessionOptions,
}

impl Run {
    pub(crate) async fn execute(self) -> Result<u8> {
        self.options.warm_up();
        let mut file = self.envelope.as_deref().map(EnvelopeFile::create).transpose()?;
        let calls = Calls::new(&self.options);
        let outcome = self.run(&calls).await;
        let (ok, duration, denials) = match &outcome {
            Ok(envelope) => {
                (envelope.exit_code == Some(0) && !envelope.denied, envelope.duration_ms, &envelope.denials[..])
            }
            Err(_) => (false, None, &[][..]),
        };
        let note = calls.finished(&ToolEvent::from_call("run", &self.arguments(), ok, duration), denials);

        let mut envelope = outcome.inspect_err(|error| _ = file.as_mut().map(|file| file.write(&error.to_json())))?;
        envelope.disclosure.notes.extend(note);
        let saved = file.as_mut().map_or(Ok(()), |file| file.write(&envelope));
        if self.options.place.json {
            output::print_json(&envelope)?;
        } else {
            output::eprint(&output::epilogue(&envelope));
        }
        if let Err(error) = saved {
            // The one envelope is on stdout already, so this failure goes to stderr alone.
            output::eprint(&output::message(output::BAD, "error", format_args!("{error:#}")));
            return Ok(crate::NOT_RUN);
        }
        Ok(match envelope.exit_code {
            Some(0) if self.fail_on_denial && envelope.denied => 1,
            code => code.map_or(crate::NOT_RUN, crate::exit_code),
        })
    }

    async fn run(&self, calls: &Calls) -> Result<ToolEnvelope, tools::Error> {
        let runner = calls.session().runner()?;
        calls.warm_up();
        runner.run_in_foreground(self.command(&runner)).await
    }

    fn command(&self, runner: &Runner) -> Command {
        let mut words = self.words.iter();
        let mut command = match &self.script {
            Some(script) => Command::shell(script),
            None => Command::new(words.next().cloned().unwrap_or_default()),
        };
        command = folder(runner).into_iter().fold(command.args(words), Command::current_dir);
        match (self.options.place.json, self.stdin) {
            (true, false) => command,
            (true, true) => command.stdin(Stdio::Inherit),
            (false, _) => command.stdin(Stdio::Inherit).stdout(Stdio::Inherit).stderr(Stdio::Inherit),
        }
    }

    /// The call as a tool's arguments, for its digest.
    fn arguments(&self) -> Value {
        let argv: Vec<String> = self.words.iter().map(printable).collect();
        match &self.script {
            Some(script) if argv.is_empty() => json!({ "command": script.to_string_lossy() }),
            Some(script) => json!({ "command": script.to_string_lossy(), "argv": argv }),
            None => json!({ "argv": argv }),
        }
    }
}

/// The current folder, unless `--workspace` names another place: then the command starts there.
fn folder(runner: &Runner) -> Option<PathBuf> {
    let grant = runner.sandbox().grant();
    std::env::current_dir().ok().filter(|here| grant.workspace().is_none_or(|workspace| here.starts_with(workspace)))
}

/// Opened before the start, so that a bad path stops the run and no link that the command plants is followed.
struct EnvelopeFile {
    path: PathBuf,
    folder: Option<PathBuf>,
    file: File,
}

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(path)?.with_file_name("").canonicalize()
}

impl EnvelopeFile {
    fn create(path: &Path) -> Result<Self> {
        let opened = match path.symlink_metadata() {
            // An earlier command may have left a link here. Those under /dev, such as /dev/stderr, are the system's.
            Ok(found) if found.is_symlink() && !path.starts_with("/dev") && !path.starts_with("/proc") => {
                Err(io::Error::other("it is a link; remove it, or name the file that it leads to"))
            }
            _ => File::create(path),
        };
        Ok(Self {
            file: opened.with_context(|| Self::failure(path))?,
            path: path.to_owned(),
            folder: folder_of(path).ok(),
        })
    }

    fn write(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.replace_content(&(serde_json::to_string(value)? + "\n")).with_context(|| Self::failure(&self.path))
    }

    fn replace_content(&mut self, json: &str) -> io::Result<()> {
        let opened = self.file.metadata()?;
        if opened.is_file() && !self.path.starts_with("/dev") && !self.path.starts_with("/proc") {
            // The command may have written to the file, or put one of its own in its place.
            let is_ours =
                self.path.symlink_metadata().is_ok_and(|now| (now.dev(), now.ino()) == (opened.dev(), opened.ino()));
            if !is_ours {
                // A removed one, as by `git clean`, is made again, unless a link now leads its name elsewhere.
                let again = folder_of(&self.path)
                    .is_ok_and(|now| Some(now) == self.folder)
                    .then(|| File::create_new(&self.path).ok());
                let replaced = || io::Error::other("the command replaced it; name a file outside the grant");
                self.file = again.flatten().ok_or_else(replaced)?;
            }
            self.file.set_len(0)?;
            self.file.rewind()?;
        }
        self.file.write_all(json.as_bytes())
    }

    fn failure(path: &Path) -> String {
        format!("cannot write the envelope to {}", printable(path))
    }
}
