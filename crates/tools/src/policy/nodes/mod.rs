//! The node types. Each is one file, whose typed config gives its schema, its validation and its description.

mod allow;
mod build;
mod command;
mod condition;
mod credential;
mod error_handler;
mod key_auth;
mod mocking;
mod patterns;
mod proxy_rewrite;
mod rate_limit;
mod request_validation;
mod response_rewrite;
mod schema_cost;
mod set_vars;
mod shared_state;
mod upstream;

use std::pin::Pin;

use envelope_types::Denial;
use leash::net::Upstream;
use leash::net::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use self::build::{Build, Needs};
pub(crate) use self::patterns::RegexBudget;
pub(crate) use self::shared_state::SharedState;
use super::http::Failure;
use super::http::exchange::Exchange;
use crate::flat_schema;
use crate::schema::fit::fit;

pub(crate) static KINDS: [Kind; 13] = [
    Kind::of::<allow::Allow>(),
    Kind::of::<condition::Condition>(),
    Kind::of::<key_auth::KeyAuth>(),
    Kind::of::<request_validation::RequestValidation>(),
    Kind::of::<rate_limit::RateLimit>(),
    Kind::of::<credential::AddCredential>(),
    Kind::of::<set_vars::SetVars>(),
    Kind::of::<proxy_rewrite::ProxyRewrite>(),
    Kind::of::<response_rewrite::ResponseRewrite>(),
    Kind::of::<mocking::Mocking>(),
    Kind::of::<upstream::SendUpstream>(),
    Kind::of::<command::RunCommand>(),
    Kind::of::<error_handler::ErrorHandler>(),
];

pub(crate) const SUCCESS: &str = "success";
pub(crate) const ERROR: &str = "error";
const DENIED: &str = "denied";

/// What a node's file implements.
trait NodeType: Sized + Send + Sync + 'static {
    type Config: DeserializeOwned + JsonSchema;
    const NAME: &str;
    const ABOUT: &str;
    const OUTCOMES: &[&str] = &[];
    /// The port through which a chain goes on.
    const ONWARD: &str = SUCCESS;

    /// Tells `build` of every fault. A node with a fault is never run.
    fn build(config: Self::Config, build: &mut Build<'_>) -> Option<Self>;

    fn run(&self, exchange: &mut Exchange, context: &Context<'_>)
    -> impl Future<Output = Result<Exit, Failure>> + Send;
}

type NodeFuture<'a> = Pin<Box<dyn Future<Output = Result<Exit, Failure>> + Send + 'a>>;

/// A node of any type.
pub(crate) trait Node: Send + Sync {
    fn run<'a>(&'a self, exchange: &'a mut Exchange, context: &'a Context<'a>) -> NodeFuture<'a>;
}

impl<T: NodeType> Node for T {
    fn run<'a>(&'a self, exchange: &'a mut Exchange, context: &'a Context<'a>) -> NodeFuture<'a> {
        Box::pin(NodeType::run(self, exchange, context))
    }
}

type Builder = fn(Map<String, Value>, &mut Build<'_>) -> Option<Box<dyn Node>>;

/// A node type as data.
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) outcomes: &'static [&'static str],
    pub(crate) onward: &'static str,
    pub(crate) schema: fn() -> Value,
    pub(crate) build: Builder,
}

impl Kind {
    const fn of<T: NodeType>() -> Self {
        let (schema, build) = (flat_schema::<T::Config>, build_node::<T>);
        Self { name: T::NAME, about: T::ABOUT, outcomes: T::OUTCOMES, onward: T::ONWARD, schema, build }
    }

    /// Its ways out.
    pub(crate) fn ports(&self) -> impl Iterator<Item = &'static str> {
        (self.onward == SUCCESS).then_some(SUCCESS).into_iter().chain(self.outcomes.iter().copied()).chain([ERROR])
    }
}

fn build_node<T: NodeType>(config: Map<String, Value>, build: &mut Build<'_>) -> Option<Box<dyn Node>> {
    if T::NAME == credential::AddCredential::NAME && build.credentials.is_none() {
        build.fault("", "a `credential` node is refused in nodes mode; only a stored policy can use one");
        return None;
    }
    let mut config = Value::from(config);
    fit(&mut config, &flat_schema::<T::Config>(), &build.place, &mut build.faults);
    match serde_json::from_value(config) {
        Ok(config) => Some(Box::new(T::build(config, build)?)),
        Err(error) => {
            if build.faults.is_empty() {
                build.fault("", error);
            }
            None
        }
    }
}

/// What a node may use beside the exchange.
pub(crate) struct Context<'a> {
    pub(crate) policy: &'a str,
    pub(crate) node: &'a str,
    pub(crate) upstream: &'a Upstream,
    pub(crate) shared_state: &'a SharedState,
    /// Whether some node of the graph reads the response's body.
    pub(crate) reads_response: bool,
}

/// How a node that did not fail is left.
pub(crate) enum Exit {
    Success,
    Port(&'static str),
    /// Through this port, with the refusal as the response.
    Refused(&'static str, Box<Refusal>),
    /// Through this port. It is a refusal only if that ends the request with no answer.
    Unmet(&'static str, Box<Refusal>),
}

pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    /// A clause, which holds nothing secret.
    pub(crate) reason: String,
    pub(crate) headers: HeaderMap,
    /// Set if it was the grant that refused.
    pub(crate) by_grant: Option<Denial>,
}

impl Refusal {
    fn new(status: StatusCode, reason: impl Into<String>) -> Box<Self> {
        Box::new(Self { status, reason: reason.into(), headers: HeaderMap::new(), by_grant: None })
    }
}
