//! The tools that come with this crate. A new one gets a module here, and a row in [`Toolbox::standard`].

pub(crate) mod bash;
mod checkpoint;
mod describe_policies;
mod exec;
mod files;
mod job;
mod read_output;
mod request_access;
mod run_sandbox;
mod undo;
pub(crate) mod verify;

use std::sync::Arc;

use serde_json::Value;

use self::bash::BashTool;
use self::files::transfer;
use self::run_sandbox::RunSandboxTool;
use self::verify::VerifyCommandTool;
use crate::tool::render::without_streams;
use crate::{ExecutionContext, Session, Tool, ToolDefinition, ToolFuture, Toolbox, parse_arguments};

/// A tool that is plain functions of the session.
struct Builtin {
    session: Arc<Session>,
    definition: fn(&Session) -> ToolDefinition,
    run: for<'a> fn(&'a Session, &'a ExecutionContext, Value) -> ToolFuture<'a>,
    redact: fn(&str) -> String,
}

impl Tool for Builtin {
    fn definition(&self) -> ToolDefinition {
        (self.definition)(&self.session)
    }

    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        (self.run)(&self.session, context, arguments)
    }

    fn redact_for_history(&self, content: &str) -> String {
        (self.redact)(content)
    }
}

macro_rules! builtin {
    ($session:ident, $definition:expr, $run:path, $redact:path) => {
        Box::new(Builtin {
            session: $session.clone(),
            definition: $definition,
            run: |session, context, json| Box::pin(async { $run(session, context, parse_arguments(json)?).await }),
            redact: $redact,
        })
    };
}

impl Toolbox {
    /// Every tool of this crate, on one session.
    pub fn standard(session: &Arc<Session>) -> Self {
        let tools: [(&str, Box<dyn Tool>); _] = [
            ("bash", Box::new(BashTool::new(session.clone()))),
            ("job", builtin!(session, job::definition, job::run, without_streams)),
            ("read_output", builtin!(session, read_output::definition, read_output::run, str::to_owned)),
            ("undo", builtin!(session, undo::undo_definition, undo::undo, str::to_owned)),
            ("diff", builtin!(session, undo::diff_definition, undo::diff, str::to_owned)),
            ("verify", Box::new(VerifyCommandTool::for_agent(session.clone()))),
            ("run_sandbox", Box::new(RunSandboxTool { session: session.clone() })),
            (
                "describe_policies",
                builtin!(session, describe_policies::definition, describe_policies::run, str::to_owned),
            ),
            ("read_file", builtin!(session, files::read_definition, files::read, without_streams)),
            ("write_file", builtin!(session, files::write_definition, files::write, str::to_owned)),
            ("edit_file", builtin!(session, files::edit_definition, files::edit, str::to_owned)),
            ("request_access", builtin!(session, request_access::definition, request_access::run, str::to_owned)),
        ];
        // Named here, because a definition costs schemas and a look at the grant, which a single call does not need.
        Self { tools: tools.into_iter().map(|(name, tool)| (name.to_owned(), tool)).collect() }
    }

    /// The tools that are for a harness and not for a model. Their bytes go through the context's
    /// [input](ExecutionContext::with_input) and [output](ExecutionContext::with_output).
    pub fn for_harness(session: &Arc<Session>) -> Self {
        macro_rules! transfer {
            ($name:ident) => {
                builtin!(session, |it| transfer::definition(it, stringify!($name)), transfer::$name, str::to_owned)
            };
        }
        let tools: [(&str, Box<dyn Tool>); _] = [
            ("exec", builtin!(session, exec::definition, exec::run, str::to_owned)),
            ("read_bytes", transfer!(read_bytes)),
            ("write_bytes", transfer!(write_bytes)),
            ("pack", transfer!(pack)),
            ("unpack", transfer!(unpack)),
            ("checkpoint", builtin!(session, checkpoint::checkpoint_definition, checkpoint::checkpoint, str::to_owned)),
            ("reset", builtin!(session, checkpoint::reset_definition, checkpoint::reset, str::to_owned)),
            ("diff", builtin!(session, undo::diff_definition, checkpoint::diff, str::to_owned)),
        ];
        Self { tools: tools.into_iter().map(|(name, tool)| (name.to_owned(), tool)).collect() }
    }
}
