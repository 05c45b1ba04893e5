//! The `set-vars` node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::http::exchange::Exchange;
use crate::policy::http::subject::{Subject, text_of};
use crate::policy::http::template::Template;
use crate::schema::fit::below;

const MAX_MESSAGE: usize = 4 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// Each name, to a template such as `{{request.headers.x-user}}`, to a subject alone, or to any other JSON,
    /// whose strings are templates too.
    vars: BTreeMap<String, Value>,
}

pub(super) struct SetVars(Vec<(String, Source)>);

enum Source {
    Template(Template),
    Constant(Value),
    List(Vec<Source>),
    Object(Vec<(String, Source)>),
}

impl NodeType for SetVars {
    type Config = Config;
    const NAME: &str = "set-vars";
    const ABOUT: &str = "Copies values from the request into `message`, for later nodes.";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        let variable = |(name, value): (String, Value)| {
            let key = below("vars", &name);
            let source = match value {
                Value::String(text) if Subject::is_meant(&text) && !text.contains([' ', '{']) => {
                    Source::Template(build.template(&key, &["{{", &text, "}}"].concat()))
                }
                other => Source::new(other, &key, build),
            };
            (name, source)
        };
        Some(Self(config.vars.into_iter().map(variable).collect()))
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let mut size: usize = exchange.message.values().map(|value| text_of(value).len()).sum();
        let values = fields(&self.0, exchange, &mut size)?;
        exchange.message.extend(values);
        Ok(Exit::Success)
    }
}

impl Source {
    fn new(value: Value, key: &str, build: &mut Build<'_>) -> Self {
        match value {
            Value::String(text) => Self::Template(build.template(key, &text)),
            Value::Array(items) => Self::List(items.into_iter().map(|item| Self::new(item, key, build)).collect()),
            Value::Object(fields) => {
                Self::Object(fields.into_iter().map(|(name, field)| (name, Self::new(field, key, build))).collect())
            }
            constant => Self::Constant(constant),
        }
    }

    /// Adds to `size` as it goes, so that no list of large values is ever made.
    fn value(&self, exchange: &Exchange, size: &mut usize) -> Result<Value, Failure> {
        let value = match self {
            Self::Template(template) => template.value(exchange)?,
            Self::Constant(value) => value.clone(),
            Self::List(items) => return items.iter().map(|item| item.value(exchange, size)).collect(),
            Self::Object(sources) => return fields(sources, exchange, size).map(Value::Object),
        };
        *size += text_of(&value).len();
        if *size > MAX_MESSAGE {
            return Err(Failure::new("too_large", "`message` would be over the limit of 4 MiB"));
        }
        Ok(value)
    }
}

fn fields(sources: &[(String, Source)], exchange: &Exchange, size: &mut usize) -> Result<Map<String, Value>, Failure> {
    sources.iter().map(|(name, source)| Ok((name.clone(), source.value(exchange, size)?))).collect()
}
