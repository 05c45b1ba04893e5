//! `leash-cli call`.

use std::future::pending;
use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tools::ExecutionContext;

use crate::calls::Calls;
use crate::options::{FreshFlags, SessionOptions};
use crate::output;

const MAX_ARGUMENTS: usize = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct Call {
    /// The tool's name, such as bash
    tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// Context that comes back unchanged in the result
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    baggage: Vec<(String, String)>,
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    fresh: FreshFlags,
}

impl Call {
    pub(crate) async fn execute(mut self) -> Result<u8> {
        let text = match self.arguments.as_deref() {
            Some("-") => read_input()?,
            given => given.unwrap_or_default().to_owned(),
        };
        tools::check_arguments_size(text.as_bytes())?;
        // Text that is not JSON still makes a call, which ends in a result that shows the right shape.
        let arguments = match text.trim_start_matches('\u{feff}').trim() {
            "" => json!({}),
            text => serde_json::from_str(text).unwrap_or_else(|error| {
                output::eprint(&output::notes(&[format!("The arguments are not JSON: {error}.")]));
                Value::from(text)
            }),
        };
        let _fresh = self.fresh.begin(&mut self.options.common)?;
        let calls = Calls::new(&self.options);
        let context = ExecutionContext::default().with_baggage(self.baggage.into_iter().collect());
        let result = calls.call(&context, &self.tool, arguments, pending()).await.result;

        if result.data.as_ref().is_some_and(|data| data.get("job_id").is_some()) {
            output::eprint(&output::notes(&[
                "The job ends with this call. Jobs go on only under `leash-cli mcp`.".into()
            ]));
        }
        calls.end_jobs().await;
        match result.output.as_ref().filter(|_| io::stdout().is_terminal() && !self.options.common.json) {
            Some(table) if self.tool == "run_sandbox" => {
                let notes = result.data.as_ref().and_then(|data| data["disclosure"]["notes"].as_array());
                let notes: Vec<_> = notes.into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect();
                output::print(&output::output_table(table))?;
                output::eprint(&output::notes(&notes));
            }
            _ => output::print_json(&result)?,
        }
        Ok(crate::exit::code(result.code))
    }
}

fn read_input() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_ARGUMENTS as u64 + 1).read_to_end(&mut bytes).context("cannot read the arguments")?;
    ensure!(
        bytes.len() <= MAX_ARGUMENTS,
        "the arguments are larger than 16 MiB, which is the most; put large input in a file"
    );
    String::from_utf8(bytes).context("the arguments are not UTF-8 text")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}
