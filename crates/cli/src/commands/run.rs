//! `leash-cli run`.

use std::ffi::OsString;

use anyhow::Result;
use leash::{Command, printable, shell_word};
use serde_json::{Value, json};

use super::foreground::{Foreground, Invocation};
use crate::options::FreshFlags;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// A bash script to run; any arguments become $1 and onward
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true)]
    script: Option<OsString>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    words: Vec<OsString>,
    #[command(flatten)]
    foreground: Foreground,
    #[command(flatten)]
    fresh: FreshFlags,
}

impl Run {
    pub(crate) async fn execute(mut self) -> Result<u8> {
        let _fresh = self.fresh.begin(&mut self.foreground.options.common)?;
        let mut words = self.words.iter();
        let command = match &self.script {
            Some(script) => Command::shell(script),
            None => Command::new(words.next().cloned().unwrap_or_default()),
        };
        let script = self.script.iter().map(|script| script.to_string_lossy().into_owned());
        let text = script.chain(self.words.iter().map(shell_word)).collect::<Vec<_>>().join(" ");
        let work = Invocation { command: command.args(words), agent: None, text, arguments: self.arguments() };
        self.foreground.execute(work).await
    }

    fn arguments(&self) -> Value {
        let argv: Vec<String> = self.words.iter().map(printable).collect();
        match &self.script {
            Some(script) if argv.is_empty() => json!({ "command": script.to_string_lossy() }),
            Some(script) => json!({ "command": script.to_string_lossy(), "argv": argv }),
            None => json!({ "argv": argv }),
        }
    }
}
