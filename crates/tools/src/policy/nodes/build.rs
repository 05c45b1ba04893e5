//! What node types share in reading their configs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use leash::net::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;

use super::{Failure, RegexBudget};
use crate::policy::http::exchange::Exchange;
use crate::policy::http::subject::{Subject, text_of};
use crate::policy::http::template::Template;
use crate::policy::secrets::credential::Credential;
use crate::schema::fit::below;
use crate::text::excerpt;

const MAX_HEADERS: usize = 100;
/// Each reading parses the body, and a node cannot be interrupted between them.
const MAX_BODY_READS: usize = 1000;

/// Collects the faults of one node's config, and what the node will need.
#[derive(Default)]
pub(crate) struct Build<'a> {
    pub(crate) place: String,
    /// None in nodes mode.
    pub(crate) credentials: Option<&'a BTreeMap<String, Arc<Credential>>>,
    pub(crate) faults: Vec<String>,
    pub(crate) needs: Needs,
    /// Headers and parameters that the node takes for secret.
    pub(crate) secret_names: Vec<String>,
    /// Handed on from node to node.
    pub(crate) patterns: RegexBudget,
    pub(crate) body_reads: usize,
}

/// A body that no node needs is never held in memory.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Needs {
    pub(crate) request_body: bool,
    pub(crate) response_body: bool,
    pub(crate) sends_request: bool,
    /// It may compute for long even with no body.
    pub(crate) own_thread: bool,
}

impl Build<'_> {
    /// An empty `key` means the config as a whole.
    pub(super) fn fault(&mut self, key: &str, problem: impl Display) {
        let place = if key.is_empty() { self.place.clone() } else { below(&self.place, key) };
        self.faults.push(format!("{place}: {problem}"));
    }

    pub(super) fn check<T>(&mut self, key: &str, made: Result<T, impl Display>) -> Option<T> {
        made.map_err(|problem| self.fault(key, problem)).ok()
    }

    pub(super) fn will_read(&mut self, subject: &Subject) {
        self.needs.request_body |= matches!(subject, Subject::RequestBody(_));
        self.needs.response_body |= matches!(subject, Subject::ResponseBody(_));
        if matches!(subject, Subject::RequestBody(_) | Subject::ResponseBody(_)) {
            self.body_reads += 1;
            if self.body_reads == MAX_BODY_READS + 1 {
                self.fault("", format_args!("is over the limit of {MAX_BODY_READS} readings of a body"));
            }
        }
    }

    pub(super) fn template(&mut self, key: &str, text: &str) -> Template {
        let template = self.check(key, Template::parse(text)).unwrap_or_default();
        template.subjects().for_each(|subject| self.will_read(subject));
        template
    }

    /// Text, or JSON that is sent as its text.
    pub(super) fn body(&mut self, key: &str, body: &Value) -> Template {
        self.template(key, &text_of(body)).for_body()
    }

    pub(super) fn status(&mut self, key: &str, code: Option<u16>) -> Option<StatusCode> {
        self.check(key, StatusCode::from_u16(code?))
    }

    pub(super) fn header_name(&mut self, key: &str, name: &str) -> Option<HeaderName> {
        self.check(key, HeaderName::try_from(name).map_err(|_| format!("`{}` is not a header's name", excerpt(name))))
    }

    pub(super) fn header_names(&mut self, key: &str, names: &[String]) -> Vec<HeaderName> {
        names.iter().filter_map(|name| self.header_name(key, name)).collect()
    }

    pub(super) fn headers(&mut self, key: &str, headers: &BTreeMap<String, String>) -> Headers {
        if headers.len() > MAX_HEADERS {
            self.fault(key, format_args!("{} is over the limit of {MAX_HEADERS} headers", headers.len()));
            return Headers(Vec::new());
        }
        let header = |(name, value): (&String, &String)| {
            let key = below(key, name);
            self.check(&key, HeaderValue::try_from(value).map_err(|_| "holds a line break or a control character"));
            Some((self.header_name(&key, name)?, self.template(&key, value)))
        };
        Headers(headers.iter().filter_map(header).collect())
    }

    pub(super) fn regex(&mut self, key: &str, pattern: &str) -> Option<regex::bytes::Regex> {
        let made = self.patterns.compile(pattern, 1 << 20).ok_or(RegexBudget::SPENT);
        let made = self.check(key, made)?;
        // The lines before the last only draw the pattern.
        let problem =
            |error: regex::Error| error.to_string().lines().next_back().unwrap_or_default().replace("error: ", "");
        self.check(key, made.map_err(|error| format!("is not a regular expression: {}", problem(error))))
    }
}

/// Headers whose values are templates.
pub(super) struct Headers(Vec<(HeaderName, Template)>);

impl Headers {
    pub(super) fn fill(&self, exchange: &Exchange) -> Result<HeaderMap, Failure> {
        self.0.iter().map(|(name, value)| Ok((name.clone(), value.header(exchange)?))).collect()
    }
}
