//! The `condition` node.

use std::cmp::Ordering;

use leash::net::http::StatusCode;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Build, Context, Exit, Failure, NodeType, Refusal};
use crate::policy::http::exchange::Exchange;
use crate::policy::http::subject::{Subject, text_of};
use crate::policy::http::template::Template;
use crate::text::excerpt;

const OPERATORS: &str = "==, !=, <, <=, >, >=, in, not_in, contains, starts_with, ends_with, matches, exists, absent";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// Each is `[subject, operator, value]`, such as `["request.method", "==", "GET"]`, and all must hold. Operators:
    /// ==, !=, <, <=, >, >=, in, not_in, contains, starts_with, ends_with, matches (a regex), exists, absent.
    conditions: Vec<Vec<Value>>,
}

pub(super) struct Condition(Vec<Clause>);

struct Clause {
    name: String,
    subject: Subject,
    test: Test,
    is_negated: bool,
}

enum Test {
    Exists,
    OneOf(Vec<Template>),
    Text(fn(&str, &str) -> bool, Template),
    Number(fn(Ordering) -> bool, Template),
    Matches(Regex),
}

impl NodeType for Condition {
    type Config = Config;
    const NAME: &str = "condition";
    const ABOUT: &str = "Leaves through `true` if every condition holds, else through `false`.";
    const OUTCOMES: &[&str] = &["true", "false"];
    const ONWARD: &str = "true";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        if config.conditions.is_empty() {
            build.fault("conditions", "is empty; give at least one");
        }
        let clause = |(index, words): (usize, &Vec<Value>)| Clause::new(words, &format!("conditions[{index}]"), build);
        Some(Self(config.conditions.iter().enumerate().filter_map(clause).collect()))
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        for clause in &self.0 {
            if !clause.holds(exchange)? {
                let reason = format!("its condition on {} does not hold", clause.name);
                return Ok(Exit::Unmet("false", Refusal::new(StatusCode::FORBIDDEN, reason)));
            }
        }
        Ok(Exit::Port("true"))
    }
}

impl Clause {
    fn new(words: &[Value], key: &str, build: &mut Build<'_>) -> Option<Self> {
        let ([Value::String(name), Value::String(operator), rest @ ..], ..=3) = (words, words.len()) else {
            build.fault(key, "must be [subject, operator, value], such as [\"request.method\", \"==\", \"GET\"]");
            return None;
        };
        let name = name.trim_matches(['{', '}', ' ']);
        let subject = build.check(key, Subject::parse(name));
        let (test, is_negated) = Test::new(operator, rest.first(), key, build)?;
        if matches!(subject, Some(Subject::Path)) && rest.iter().any(is_never_in_path) {
            build.fault(key, "a normalized path holds no space and only ASCII; write escapes such as %20 and %C3%A9");
        }
        build.will_read(subject.as_ref()?);
        Some(Self { name: excerpt(name), subject: subject?, test, is_negated })
    }

    /// Servers differ on which of several values counts, so a clause must hold for each of them.
    fn holds(&self, exchange: &Exchange) -> Result<bool, Failure> {
        let values = self.subject.values(exchange);
        for value in &values {
            if self.test.passes(value, exchange)? == self.is_negated {
                return Ok(false);
            }
        }
        Ok(self.is_negated || !values.is_empty())
    }
}

impl Test {
    /// The test, and whether it is negated.
    fn new(operator: &str, value: Option<&Value>, key: &str, build: &mut Build<'_>) -> Option<(Self, bool)> {
        let mut template = |value: &Value| build.template(key, &text_of(value));
        let test = match (operator, value) {
            ("exists" | "absent", None | Some(Value::Null | Value::Bool(_))) => {
                return Some((Self::Exists, (operator == "absent") != (value == Some(&Value::Bool(false)))));
            }
            ("==" | "!=", Some(value)) => Self::OneOf(vec![template(value)]),
            ("in" | "not_in", Some(Value::Array(values))) => Self::OneOf(values.iter().map(template).collect()),
            ("contains", Some(value)) => Self::Text(|text, part| text.contains(part), template(value)),
            ("starts_with", Some(value)) => Self::Text(|text, part| text.starts_with(part), template(value)),
            ("ends_with", Some(value)) => Self::Text(|text, part| text.ends_with(part), template(value)),
            ("<" | "<=" | ">" | ">=", Some(value))
                if number(&text_of(value)).is_some() || text_of(value).contains("{{") =>
            {
                let accepts = match operator {
                    "<" => Ordering::is_lt,
                    "<=" => Ordering::is_le,
                    ">" => Ordering::is_gt,
                    _ => Ordering::is_ge,
                };
                Self::Number(accepts, template(value))
            }
            ("matches", Some(Value::String(pattern))) => Self::Matches(build.regex(key, pattern)?),
            _ => {
                build.fault(key, misuse(operator));
                return None;
            }
        };
        Some((test, matches!(operator, "!=" | "not_in")))
    }

    fn passes(&self, value: &Value, exchange: &Exchange) -> Result<bool, Failure> {
        let text = text_of(value);
        Ok(match self {
            Self::Exists => true,
            Self::OneOf(choices) => {
                let choices = choices.iter().map(|choice| choice.fill(exchange)).collect::<Result<Vec<_>, _>>()?;
                choices.iter().any(|choice| *choice == text || value.is_f64() && number(choice) == value.as_f64())
            }
            Self::Text(accepts, part) => accepts(&text, &part.fill(exchange)?),
            Self::Number(accepts, bound) => {
                let pair = number(&text).zip(number(&bound.fill(exchange)?));
                pair.and_then(|(number, bound)| number.partial_cmp(&bound)).is_some_and(accepts)
            }
            Self::Matches(pattern) => pattern.is_match(text.as_bytes()),
        })
    }
}

fn is_never_in_path(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.contains("{{") && !text.bytes().all(|byte| byte.is_ascii_graphic()),
        Value::Array(values) => values.iter().any(is_never_in_path),
        _ => false,
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn misuse(operator: &str) -> String {
    let wanted = match operator {
        "exists" | "absent" => "no value",
        "in" | "not_in" => "a list",
        "<" | "<=" | ">" | ">=" => "a number",
        "matches" => "a regular expression",
        _ if OPERATORS.split(", ").any(|known| known == operator) => "a value",
        _ => return format!("unknown operator `{}`; the operators are: {OPERATORS}", excerpt(operator)),
    };
    format!("`{operator}` takes {wanted}")
}
