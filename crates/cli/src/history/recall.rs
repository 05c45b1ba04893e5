//! `recall`, as a command and as a tool.

use std::sync::Arc;

use anyhow::Result;
use leash::{Host, printable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::Hit;
use tools::{Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema};

use crate::options::CommonOptions;
use crate::output;

/// What a model gets at most, so that a result stays small.
const MOST_TURNS: usize = 50;
const MOST_EVENTS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Recall {
    /// Words as you would type them, or a call's digest
    #[arg(required = true, value_name = "QUERY")]
    words: Vec<String>,
    /// Give at most this many turns [default: 10, or all for a digest]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Search every workspace
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: CommonOptions,
}

/// What a search of history found.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RecallResult {
    /// The matching turns, best first.
    turns: Vec<Hit>,
}

impl Recall {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = super::locate(&self.common)?;
        let mut search = self.limit.into_iter().fold(store::Recall::new(self.words.join(" ")), store::Recall::limit);
        if !self.all {
            search = search.within(workspace);
        }
        let turns = find(&host, &search)?;
        let text = describe(&turns, self.all);
        output::print_either(self.common.json, &RecallResult { turns }, &text).map(|()| 0)
    }
}

fn find(host: &Host, search: &store::Recall) -> Result<Vec<Hit>> {
    Ok(super::open_existing(host)?.map(|store| store.recall(search)).transpose()?.unwrap_or_default())
}

fn describe(turns: &[Hit], with_workspace: bool) -> String {
    let describe = |hit: &Hit| {
        let workspace = if with_workspace { format!("  {}", printable(&hit.workspace)) } else { String::new() };
        let (when, conversation) = (super::timestamp(hit.recorded_at_ms), printable(&hit.conversation));
        let snippet = printable(hit.snippet.split_whitespace().collect::<Vec<_>>().join(" "));
        format!("{when}  {conversation} #{}{workspace}\n    {snippet}\n", hit.position)
    };
    if turns.is_empty() { "No turn matches.\n".into() } else { turns.iter().map(describe).collect() }
}

pub(crate) struct RecallTool(pub(crate) Arc<Session>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Plain words, a path, a tool's name or a call's digest. A turn must hold all of them.
    query: String,
    /// The most turns to give: 10 by default, 50 at most.
    limit: Option<usize>,
}

impl Tool for RecallTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Search this workspace's earlier turns: what was said, and which tools were called. \
            Output is never recorded, and commands only if the owner asks.";
        ToolDefinition::new("recall", description, flat_schema::<Arguments>())
            .with_title("Search history")
            .with_output_schema(flat_schema::<RecallResult>())
            .with_reach(Reach::ReadOnly)
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move {
            let Arguments { query, limit } = tools::parse_arguments(arguments)?;
            let settings = self.0.settings()?;
            let search = store::Recall::new(query).within(super::filed_under(settings.workspace));
            let search = limit.map(|limit| limit.min(MOST_TURNS)).into_iter().fold(search, store::Recall::limit);
            let found = tokio::task::spawn_blocking(move || find(&settings.host, &search)).await;
            let mut turns =
                found.unwrap_or_else(|error| Err(error.into())).map_err(|error| Error::failed(error.to_string()))?;

            let left_out = turns.len().saturating_sub(MOST_TURNS);
            turns.truncate(MOST_TURNS);
            turns.iter_mut().for_each(|hit| hit.events.truncate(MOST_EVENTS));
            let more = if left_out > 0 { format!("{left_out} more turns match.\n") } else { String::new() };
            Ok(ToolOutput::success(describe(&turns, false) + &more).with_data(json!(RecallResult { turns })))
        })
    }
}
