//! The `set-vars` node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::exchange::Exchange;
use crate::policy::fit::below;
use crate::policy::subject::{Subject, text_of};
use crate::policy::template::Template;

const MAX_MESSAGE: usize = 4 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// Each name, to a template such as `{{request.headers.x-user}}`, to a subject alone, or to any other JSON.
    vars: BTreeMap<String, Value>,
}

pub(super) struct SetVars(Vec<(String, Source)>);

enum Source {
    Template(Template),
    Constant(Value),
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
                Value::String(text) => Source::Template(build.template(&key, &text)),
                constant => Source::Constant(constant),
            };
            (name, source)
        };
        Some(Self(config.vars.into_iter().map(variable).collect()))
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let mut size: usize = exchange.message.values().map(|value| text_of(value).len()).sum();
        let mut values = Vec::new();
        for (name, source) in &self.0 {
            let value = match source {
                Source::Template(template) => template.value(exchange)?,
                Source::Constant(value) => value.clone(),
            };
            size += text_of(&value).len();
            if size > MAX_MESSAGE {
                return Err(Failure::new("too_large", "`message` would be over the limit of 4 MiB"));
            }
            values.push((name.clone(), value));
        }
        exchange.message.extend(values);
        Ok(Exit::Success)
    }
}
