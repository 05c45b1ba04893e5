//! `leash-cli schema`: of `leash.toml`, or of the results that the libraries' types are generated from.

use anyhow::Result;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use tools::control::Asked;
use tools::results::{
    AccessResult, Checkpoint, CommandResult, ExecReport, FileEdited, FilePage, FileResult, FileWritten, JobList,
    OutputPage, PolicyCatalog, Trial,
};
use tools::{DiffReport, UndoReport, VerifyResult};

use crate::history::recall::RecallResult;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Schema {
    /// Print the definitions of the tools' results instead
    #[arg(long)]
    results: bool,
}

impl Schema {
    pub(crate) fn execute(self) -> Result<u8> {
        let schema = if self.results { results() } else { tools::Config::json_schema() };
        output::print(&format!("{schema:#}\n")).map(|()| 0)
    }
}

fn results() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let mut all = Vec::new();
    macro_rules! define {
        ($($name:ident = $kind:ty,)*) => {
            $(all.push((stringify!($name).into(), <$kind as schemars::JsonSchema>::json_schema(&mut generator).into()));)*
        };
    }
    define! {
        CommandResult = CommandResult,
        ExecReport = ExecReport,
        Checkpoint = Checkpoint,
        JobList = JobList,
        ReadResult = FileResult<FilePage>,
        WriteResult = FileResult<FileWritten>,
        EditResult = FileResult<FileEdited>,
        OutputPage = OutputPage,
        UndoReport = UndoReport,
        DiffReport = DiffReport,
        VerifyResult = VerifyResult,
        AccessResult = AccessResult,
        RecallResult = RecallResult,
        Trial = Trial,
        PolicyCatalog = PolicyCatalog,
        Question = Asked,
    }
    let mut definitions = generator.take_definitions(true);
    definitions.extend(all);
    definitions.values_mut().for_each(simplify);
    for stream in ["stdout", "stderr"] {
        definitions["CommandResult"]["properties"][stream]["default"] = "".into();
        // The libraries put the bytes there.
        definitions["ExecReport"]["properties"].as_object_mut().map(|fields| fields.remove(stream));
    }
    json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": definitions })
}

/// JSON omits an empty value and has no `null`. So a field is required, has the default that a reader puts in its place,
/// or is plainly optional.
fn simplify(definition: &mut Value) {
    if let Some(choices) = definition["oneOf"].as_array() {
        let words: Value = choices.iter().map(|choice| choice["const"].clone()).collect();
        *definition = json!({ "description": definition["description"], "type": "string", "enum": words });
    }
    let required = definition["required"].as_array().cloned().unwrap_or_default();
    for (name, field) in definition.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let empty = match field["type"].as_str() {
            _ if required.contains(&json!(name)) => None,
            Some("array") => Some(json!([])),
            Some("boolean") => Some(json!(false)),
            Some("integer") => Some(json!(0)),
            Some("string") => Some(json!("")),
            _ => field["$ref"].is_string().then(|| json!({})),
        };
        if let Some(empty) = empty.filter(|_| field["default"].is_null()) {
            field["default"] = empty;
        }
        for (keyword, nullable) in [("type", "/type/0"), ("$ref", "/anyOf/0/$ref")] {
            if let Some(plain) = field.pointer(nullable).cloned() {
                field[keyword] = plain;
            }
        }
        if let Some(keywords) = field.as_object_mut() {
            keywords.retain(|keyword, value| !value.is_null() && keyword != "anyOf" && keyword != "format");
        }
    }
}
