//! The `request-validation` node.

use boon::{CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use leash::net::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::schema_cost::CostModel;
use super::{Build, Context, DENIED, Exit, Failure, NodeType, Refusal, RegexBudget};
use crate::policy::http::exchange::{Exchange, Payload, Request, header_texts};
use crate::policy::http::header_schema::lower_names;
use crate::text::excerpt;

const LOCATION: &str = "leash:///schema";
const NEGATION: &str = "leash:///negation";
/// Past this many steps, the errors that say where a value does not fit could take too much memory.
const MAX_EXPLAINED: usize = 500_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// A JSON Schema for the body, which must be JSON. It can refer only to itself.
    body_schema: Option<Map<String, Value>>,
    /// A JSON Schema for an object of the headers: names in any case, each to a string.
    header_schema: Option<Map<String, Value>>,
}

pub(super) struct RequestValidation {
    body: Option<Schema>,
    headers: Option<Schema>,
}

struct Schema {
    compiled: Schemas,
    root: SchemaIndex,
    /// `not` the root, under which the validator builds no errors.
    negation: SchemaIndex,
    cost: CostModel,
}

impl NodeType for RequestValidation {
    type Config = Config;
    const NAME: &str = "request-validation";
    const ABOUT: &str = "Lets a request on if its body and headers fit their JSON Schemas; else 400.";
    const OUTCOMES: &[&str] = &[DENIED];

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        if config.body_schema.is_none() && config.header_schema.is_none() {
            build.fault("", "give `body_schema`, `header_schema` or both");
        }
        build.needs.request_body = config.body_schema.is_some();
        build.needs.own_thread = true;
        let mut compile = |key, schema: Result<_, String>| {
            let made = schema.and_then(|schema| Schema::new(schema, &mut build.patterns));
            build.check(key, made)
        };
        Some(Self {
            body: config.body_schema.and_then(|schema| compile("body_schema", Ok(schema))),
            headers: config.header_schema.and_then(|schema| compile("header_schema", lower_names(schema))),
        })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        Ok(match self.validate(&exchange.request) {
            Ok(()) => Exit::Success,
            Err(reason) => Exit::Refused(DENIED, Refusal::new(StatusCode::BAD_REQUEST, reason)),
        })
    }
}

impl RequestValidation {
    fn validate(&self, request: &Request) -> Result<(), String> {
        if let Some(schema) = &self.headers {
            let field =
                |name| (ToString::to_string(name), Value::from(header_texts(&request.headers, name).join(", ")));
            schema.validate("the headers do", &request.headers.keys().map(field).collect())?;
        }
        if let Some(schema) = &self.body {
            schema.validate("the body does", &json_of(&request.body)?)?;
        }
        Ok(())
    }
}

fn json_of(body: &Payload) -> Result<Value, String> {
    crate::policy::http::json::parse(&body.bytes()).map_err(|error| format!("the body is not usable JSON: {error}"))
}

impl Schema {
    fn new(schema: Map<String, Value>, patterns: &mut RegexBudget) -> Result<Self, String> {
        let schema = Value::from(schema);
        let cost =
            CostModel::new(&schema, |it| patterns.admit_ecma(it).then_some(()).ok_or(RegexBudget::SPENT.into()))?;
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader reads files, and would do so outside the sandbox.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let mut compile = |location, schema| {
            let added = compiler.add_resource(location, schema);
            added.map_err(Self::fault)?;
            compiler.compile(location, &mut schemas).map_err(Self::fault)
        };
        let (root, negation) = (compile(LOCATION, schema)?, compile(NEGATION, json!({ "not": { "$ref": LOCATION } }))?);
        Ok(Self { compiled: schemas, root, negation, cost })
    }

    fn fault(error: CompileError) -> String {
        match error {
            CompileError::LoadUrlError { url, .. } | CompileError::UnsupportedUrlScheme { url } => {
                format!("refers to {}, and remote references are not followed; put it under $defs", excerpt(&url))
            }
            error => format!("is not a JSON Schema: {}", excerpt(&format!("{error:#}").replace('\n', " "))),
        }
    }

    fn validate(&self, subject: &str, value: &Value) -> Result<(), String> {
        let steps = self.cost.steps(value).map_err(|limit| format!("{subject} not pass, since the check {limit}"))?;
        if steps > MAX_EXPLAINED {
            let fits = self.compiled.validate(value, self.negation).is_err();
            return fits
                .then_some(())
                .ok_or_else(|| format!("{subject} not fit the schema; it is too large to say where"));
        }
        self.compiled.validate(value, self.root).map_err(|error| {
            let mut problems = Vec::new();
            gather(&error, &mut problems);
            format!("{subject} not fit the schema: {}", problems.join("; "))
        })
    }
}

/// The first few causes, in words that quote no value, since a value may be secret.
fn gather(error: &ValidationError<'_, '_>, problems: &mut Vec<String>) {
    error.causes.iter().for_each(|cause| gather(cause, problems));
    if error.causes.is_empty() && problems.len() < 5 {
        let what = match &error.kind {
            kind @ (ErrorKind::Required { .. } | ErrorKind::Type { .. } | ErrorKind::AdditionalProperties { .. }) => {
                kind.to_string()
            }
            kind => kind.keyword_path().map_or("it is not allowed".into(), |path| format!("`{path}` is not met")),
        };
        let place = error.instance_location.to_string();
        problems.push(excerpt(&if place.is_empty() { what } else { format!("at {place}, {what}") }));
    }
}
