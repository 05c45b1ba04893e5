//! A request and its response as nodes see them, and the ways to read and match their parts.

pub(crate) mod exchange;
pub(crate) mod header_schema;
pub(crate) mod json;
pub(crate) mod path_glob;
pub(crate) mod subject;
pub(crate) mod template;

use leash::net::http::StatusCode;

/// Why a node could not do its work.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// What the client gets, if the error port leads there.
    pub(crate) status: StatusCode,
    /// It would have failed without the sandbox too, so it is no denial.
    pub(crate) is_remote: bool,
}

impl Failure {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), status: StatusCode::INTERNAL_SERVER_ERROR, is_remote: false }
    }

    pub(crate) fn remote(code: &'static str, message: impl Into<String>) -> Self {
        Self { is_remote: true, status: StatusCode::BAD_GATEWAY, ..Self::new(code, message) }
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}
