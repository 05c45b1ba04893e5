//! The `request-validation` node.

use boon::{CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use leash::net::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Build, Context, DENIED, Exit, Failure, NodeType, Refusal};
use crate::policy::exchange::{Exchange, Payload, Request, header_texts};
use crate::policy::header_schema::lower_names;
use crate::text::excerpt;

const LOCATION: &str = "leash:///schema";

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

struct Schema(Schemas, SchemaIndex);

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
        Some(Self {
            body: config.body_schema.and_then(|schema| build.check("body_schema", Schema::new(schema))),
            headers: config
                .header_schema
                .and_then(|schema| build.check("header_schema", lower_names(schema).and_then(Schema::new))),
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
    crate::policy::json::parse(&body.bytes()).map_err(|error| format!("the body is not usable JSON: {error}"))
}

impl Schema {
    fn new(schema: Map<String, Value>) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader reads files, and would do so outside the sandbox.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let index = match compiler.add_resource(LOCATION, schema.into()) {
            Ok(()) => compiler.compile(LOCATION, &mut schemas),
            Err(error) => Err(error),
        };
        index.map(|index| Self(schemas, index)).map_err(|error| match error {
            CompileError::LoadUrlError { url, .. } | CompileError::UnsupportedUrlScheme { url } => {
                format!("refers to {}, and remote references are not followed; put it under $defs", excerpt(&url))
            }
            error => format!("is not a JSON Schema: {}", excerpt(&format!("{error:#}").replace('\n', " "))),
        })
    }

    fn validate(&self, subject: &str, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|error| {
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
