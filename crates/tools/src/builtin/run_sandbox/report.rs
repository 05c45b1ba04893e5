//! A finished trial as a tool's output: JSON for programs, text for a model and a table for people.

use envelope_types::{OutputData, OutputNode};
use serde_json::{Value, json};

use crate::ToolOutput;
use crate::policy::http::subject::text_of;
use crate::policy::trace::{Outcome, Step, Trace};

pub(super) fn output(data: Value, trace: Trace) -> ToolOutput {
    let (summary, response) = (summary(&data, &trace.steps), &data["response"]);
    let body = response["body"]["text"].as_str().filter(|text| !text.is_empty());
    let closing = format!("{summary}{}", body.map(|text| format!("\n{text}")).unwrap_or_default());
    let mut rows: Vec<_> = trace.steps.iter().map(row).collect();
    if let Some(last) = rows.last_mut() {
        last.text = Some(closing);
    }
    let table = OutputData::table(["node", "type", "edge", "next", "time", "changes"], rows);
    ToolOutput::success(format!("{summary}\n{data}\n"))
        .with_data(data)
        .with_output(table)
        .with_denials(trace.denials_later()())
}

/// Such as `GET /x: 403 by way of gate (denied), client`.
fn summary(data: &Value, steps: &[Step]) -> String {
    let name = |step: &Step| match (&step.outcome, step.port) {
        (Outcome::Error { code, .. }, _) => format!("{} (error: {code})", step.node_id),
        (_, Some(port)) => format!("{} ({port})", step.node_id),
        _ => step.node_id.clone(),
    };
    let (trace, way) = (&data["trace"], steps.iter().map(name).collect::<Vec<_>>().join(", "));
    format!("{} {}: {} by way of {way}", text_of(&trace["method"]), text_of(&trace["path"]), trace["status"])
}

fn row(step: &Step) -> OutputNode {
    let edge = step.port.map_or_else(|| text_of(&json!(step.edge)), str::to_owned);
    let changes = step.changes.iter().map(|change| change.path.as_str()).collect::<Vec<_>>().join(", ");
    let (next, time) = (step.next_node_id.clone().unwrap_or_default(), format!("{} µs", step.duration_us));
    OutputNode::new(&step.node_id).with_cells([step.node_type.to_owned(), edge, next, time, changes])
}
