//! The tools that come with this crate. A new one gets a module here, and a row in [`Toolbox::standard`].

pub(crate) mod bash;
mod describe_policies;
mod files;
mod job;
mod read_output;
mod request_access;
mod run_sandbox;
pub(crate) mod undo;
pub(crate) mod verify;

use std::sync::Arc;

use self::bash::BashTool;
use self::describe_policies::DescribePoliciesTool;
use self::files::{EditFileTool, ReadFileTool, WriteFileTool};
use self::job::JobTool;
use self::read_output::ReadOutputTool;
use self::request_access::RequestAccessTool;
use self::run_sandbox::RunSandboxTool;
use self::undo::UndoTool;
use self::verify::VerifyCommandTool;
use crate::{Session, Tool, Toolbox};

impl Toolbox {
    /// Every tool of this crate, on one session.
    pub fn standard(session: &Arc<Session>) -> Self {
        let tools: [(&str, Box<dyn Tool>); _] = [
            ("bash", Box::new(BashTool::new(session.clone()))),
            ("job", Box::new(JobTool { session: session.clone() })),
            ("read_output", Box::new(ReadOutputTool { session: session.clone() })),
            ("undo", Box::new(UndoTool { session: session.clone() })),
            ("verify", Box::new(VerifyCommandTool::for_agent(session.clone()))),
            ("run_sandbox", Box::new(RunSandboxTool { session: session.clone() })),
            ("describe_policies", Box::new(DescribePoliciesTool { session: session.clone() })),
            ("read_file", Box::new(ReadFileTool(session.clone()))),
            ("write_file", Box::new(WriteFileTool(session.clone()))),
            ("edit_file", Box::new(EditFileTool(session.clone()))),
            ("request_access", Box::new(RequestAccessTool(session.clone()))),
        ];
        // Named here, because a definition costs schemas and a look at the grant, which a single call does not need.
        Self { tools: tools.into_iter().map(|(name, tool)| (name.to_owned(), tool)).collect() }
    }
}
