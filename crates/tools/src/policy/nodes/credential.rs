//! The `credential` node.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use leash::net::http::{HeaderName, HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::REDACTED;
use crate::policy::http::exchange::Exchange;
use crate::policy::secrets::credential::{Attached, Credential, encodings, names_host};
use crate::text::{did_you_mean, excerpt};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// The name of a credential in the configuration.
    name: String,
    /// The header to send it in, in place of what the program sent. Default: authorization.
    header: Option<String>,
    /// Text before it, such as `Bearer `.
    prefix: Option<String>,
    /// Sends it as this user's password, in HTTP Basic form.
    basic_user: Option<String>,
    /// Whether its echoes in the response are hidden. Default: true.
    redact: Option<bool>,
}

pub(super) struct AddCredential {
    credential: Arc<Credential>,
    header: HeaderName,
    prefix: String,
    basic_user: Option<String>,
    redacts: bool,
}

impl NodeType for AddCredential {
    type Config = Config;
    const NAME: &str = "credential";
    const ABOUT: &str = "Sends a secret that the agent never sees in a header. Only for stored policies.";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        let Config { name, header, prefix, basic_user, redact } = config;
        if prefix.is_some() && basic_user.is_some() {
            build.fault("", "give `prefix` or `basic_user`, not both");
        }
        let (known, prefix) = (build.credentials?, prefix.unwrap_or_default());
        build.check("prefix", HeaderValue::try_from(&prefix).map_err(|_| "holds a line break or a control character"));
        let header = build.header_name("header", header.as_deref().unwrap_or("authorization"));
        let found = known.get(&name).cloned().ok_or_else(|| {
            format!(
                "there is no credential `{}`{}",
                excerpt(&name),
                did_you_mean(&name, known.keys().map(String::as_str))
            )
        });
        build.secret_names.extend(header.iter().map(HeaderName::to_string));
        Some(Self {
            credential: build.check("name", found)?,
            header: header?,
            prefix,
            basic_user,
            redacts: redact != Some(false),
        })
    }

    async fn run(&self, exchange: &mut Exchange, context: &Context<'_>) -> Result<Exit, Failure> {
        let (credential, request) = (&self.credential, &mut exchange.request);
        let refused = |code, why: &str| {
            Failure::new(code, format!("the credential {} {why}", credential.name)).with_status(StatusCode::FORBIDDEN)
        };
        if !names_host(&credential.hosts, &request.host, request.port) {
            return Err(refused("credential_host", &format!("does not list {} among its hosts", request.target())));
        }
        // Port 80 comes with every route that names no port, so using it is never taken as meant.
        let is_local = request.port != 80 && context.upstream.stays_on_loopback(&request.host, request.port);
        if !(request.is_https || is_local || credential.allows_http) {
            return Err(refused("credential_in_clear", "is not sent in clear text; use https, or set its allow_http"));
        }
        let secret = credential.read().await.map_err(|why| Failure::new("credential_unreadable", why))?;
        let login = self.basic_user.as_ref().map(|user| format!("{user}:{secret}"));
        let text = match &login {
            Some(login) => format!("Basic {}", STANDARD.encode(login)),
            None => format!("{}{secret}", self.prefix),
        };
        let mut value = HeaderValue::try_from(&text).map_err(|_| refused("credential_unreadable", "fits no header"))?;
        value.set_sensitive(true);

        let mut echoes = encodings(&secret);
        echoes.push(STANDARD_NO_PAD.encode(&text));
        echoes.extend(login.iter().flat_map(|login| encodings(&STANDARD_NO_PAD.encode(login))));
        echoes.retain(|_| self.redacts);
        request.headers.insert(&self.header, HeaderValue::from_static(REDACTED));
        exchange.attached.push(Attached { header: self.header.clone(), value, echoes });
        Ok(Exit::Success)
    }
}
