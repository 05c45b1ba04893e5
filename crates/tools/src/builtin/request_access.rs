//! The `request_access` tool: asks the owner for the remedy of a denial. It grants nothing by itself.

use envelope_types::Denial;
use leash::{Answer, Question};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::results::AccessResult;
use crate::runner::AskOptions;
use crate::text::excerpt;
use crate::{Allowance, Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, flat_schema};

/// How many of the conversation's remedies an error lists.
const MAX_LISTED: usize = 5;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// The `remedy` of a denial, such as `--read /path`.
    remedy: String,
    /// Why you need it, for the owner.
    reason: String,
}

pub(super) async fn run(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    let (approvals, grant) = (&session.approvals, session.runner()?.sandbox().grant());
    let flags = Allowance::parse(&arguments.remedy).unwrap_or_default();
    let Some(denial) = approvals.denial_for(&flags) else {
        let known = match &approvals.latest_remedies(MAX_LISTED)[..] {
            [] => "No denial has had one so far".into(),
            latest => format!("The latest are: {}", latest.join(", ")),
        };
        return Err(Error::invalid_input(format!(
            "`{}` is not the remedy of a denial in this conversation, and nothing else can be asked for. {known}",
            excerpt(&arguments.remedy)
        )));
    };
    let remedy = denial.remedy.clone().unwrap_or_default();
    Allowance::vetted(&remedy, grant.host(), grant.workspace())?;

    let answer = if session.can_widen() {
        context.report_progress("waiting for the owner");
        let asker = AskOptions { owner: context.owner.clone(), reason: Some(arguments.reason) };
        let answer = approvals.ask_owner(Question::new(&denial, wording(&flags, &denial)), &asker, &grant);
        tokio::time::timeout(Question::PATIENCE, answer).await.unwrap_or(Answer::Dismissed)
    } else {
        Answer::Nobody
    };
    let by_hand = format!("They can grant it in their own terminal, in the workspace: leash-cli allow {remedy}");
    let message = match answer {
        Answer::Allow | Answer::Keep => format!("The owner granted {remedy}. New commands have it, so try again."),
        Answer::Refuse => format!("The owner refused {remedy}, and will not be asked for it again. Do without."),
        Answer::Nobody => format!("The owner cannot be asked through this client. {by_hand}"),
        _ => format!("The owner gave no answer. {by_hand}"),
    };
    let message = [vec![message], approvals.take_notes()].concat().join(" ");
    let data = AccessResult { granted: answer.allows(), kept: answer == Answer::Keep, message: message.clone() };
    Ok(ToolOutput::success(message + "\n").with_code(i32::from(!data.granted)).with_data(json!(data)))
}

fn wording(flags: &[Allowance], denial: &Denial) -> String {
    let place = |path: &std::path::Path| {
        format!("{}{}", leash::shell_word(path), if path.is_dir() { " and all that it holds" } else { "" })
    };
    let effect = |flag: &Allowance| match flag {
        Allowance::Read(path) => format!("read {}", place(path)),
        Allowance::Write(path) => format!("read and change {}", place(path)),
        Allowance::Host(host) => format!("connect to {host}"),
        other => format!("have {other}"),
    };
    let effects: Vec<_> = flags.iter().map(effect).collect();
    let program = denial.program.as_deref().unwrap_or("A command");
    format!("Let commands {}? {program} was refused {}. {}", effects.join(" and "), denial.target, denial.reason)
}

pub(super) fn definition(_: &Session) -> ToolDefinition {
    let description = "Ask the owner to grant the remedy of a denial. If they do, run the command again.";
    ToolDefinition::new("request_access", description, flat_schema::<Arguments>())
        .with_title("Ask the owner for access")
        .with_output_schema(flat_schema::<AccessResult>())
        .with_reach(Reach::Confined)
}
