//! Renews a saved login for a client that holds only placeholders.
//!
//! A refresh token may work once, and copies of the client outside share the file. So the token that is sent is the one
//! in the file at that moment, and the answer is saved there before the client hears of it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use leash::net::http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use leash::net::http::{HeaderValue, Request, Response, StatusCode, request};
use leash::net::{Body, RouteRequest, RouteResponse, Upstream};
use leash::{Host, printable};
use serde_json::{Map, Value};

use super::leaves::{Leaf, in_place_of, with_placeholders};
use crate::agents::apis::{Apis, parse_url};
use crate::agents::edit::file::write_json;
use crate::agents::edit::read_settings;
use crate::agents::profile::Renewal;
use crate::policy::{Scrubber, encodings};

/// The route's name.
pub(super) const POLICY: &str = "agent";
const LARGEST: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const SIGN_IN: &str = "A new login would be handed to the agent. Sign in outside leash, and start it again.";

pub(super) struct Renewals {
    logins: Vec<Arc<Login>>,
    host: Host,
    /// Held from a request until its answer is saved.
    busy: Arc<tokio::sync::Mutex<()>>,
}

struct Login {
    row: &'static Renewal,
    file: PathBuf,
    endpoint: String,
    path: String,
}

impl Renewals {
    pub(super) fn new(rows: &'static [Renewal], host: &Host, apis: &mut Apis) -> Result<Self> {
        let mut logins = Vec::new();
        for row in rows {
            let url = row.moved_by.and_then(|name| host.var(name)?.to_str()).unwrap_or(row.url);
            let Some((file, (endpoint, parsed))) = host.locate(row.file).zip(parse_url(url)) else { continue };
            let login = Login { row, file, endpoint, path: parsed.path().into() };
            if login.refresh_token().is_some() {
                apis.add("", url)?;
            }
            logins.push(login.into());
        }
        Ok(Self { logins, host: host.clone(), busy: Arc::default() })
    }

    pub(super) fn serves(&self, endpoint: &str, path: &str) -> bool {
        self.logins.iter().any(|login| login.is_at(endpoint, path))
    }

    pub(super) async fn settle(&self) {
        drop(self.busy.lock().await);
    }

    pub(super) async fn answer(&self, call: RouteRequest, endpoint: &str, upstream: &Upstream) -> RouteResponse {
        let (denial, (head, body)) = (call.denial(SIGN_IN), call.request.into_parts());
        let fields = Fields::parse(&body.read(LARGEST).await.unwrap_or_default());
        let is_meant = |login: &&Arc<Login>| {
            login.is_at(endpoint, head.uri.path())
                && fields.text("grant_type") == "refresh_token"
                && fields.text("refresh_token").ends_with(&login.placeholder(login.row.tokens[1]))
        };
        let Some(login) = self.logins.iter().find(is_meant).cloned() else {
            return RouteResponse::refusal(StatusCode::FORBIDDEN, denial);
        };
        // Its own task and its own connection outlive a client that is killed meanwhile.
        let upstream = Upstream::for_host(upstream.rules().clone(), &self.host).for_policy(POLICY);
        let (busy, locks) = (self.busy.clone().lock_owned().await, self.host.state_dir());
        let renewed = tokio::spawn(async move {
            let (_busy, _lock) = (busy, login.lock(locks).await?);
            tokio::time::timeout(PATIENCE, login.renew(head, fields, upstream)).await.context("there was no answer")?
        });
        renewed.await.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error: anyhow::Error| {
            RouteResponse::message(StatusCode::BAD_GATEWAY, &format!("the login was not renewed: {error:#}"))
        })
    }
}

impl Login {
    fn is_at(&self, endpoint: &str, path: &str) -> bool {
        self.endpoint == endpoint && self.path.trim_end_matches('/') == path.trim_end_matches('/')
    }

    fn placeholder(&self, name: &str) -> String {
        let path: Vec<_> = self.row.entry.split('/').skip(1).chain([name]).map(String::from).collect();
        Leaf { path: &path, url: None }.placeholder(&self.file)
    }

    fn refresh_token(&self) -> Option<String> {
        read_settings(&self.file).pointer(self.row.entry)?[self.row.tokens[1]].as_str().map(String::from)
    }

    /// Against the agents that other leashes run.
    async fn lock(&self, state: Option<PathBuf>) -> Result<File> {
        let id = Leaf { path: &[], url: None }.id(&self.file);
        let file = File::create(state.context("HOME is not set")?.join(format!("agents/login-{id}")))?;
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    async fn renew(&self, mut head: request::Parts, mut fields: Fields, upstream: Upstream) -> Result<RouteResponse> {
        let real = self.file.canonicalize().context("it has been removed")?;
        // A token must not be used up unless the next one can be kept.
        let trial = tempfile::tempfile_in(real.parent().unwrap_or(&real));
        trial.with_context(|| format!("cannot write beside {}", printable(&real)))?;
        head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        loop {
            let token = self.refresh_token().context("it has been signed out")?;
            fields.values.insert("refresh_token".into(), token.clone().into());
            let sent = upstream.send(Request::from_parts(head.clone(), Body::full(fields.body()))).await;
            let (answer, body) = match sent {
                Ok(response) => response.into_parts(),
                Err(error) => return Ok(error.into()),
            };
            let body = body.read(LARGEST).await?;
            let body = if answer.status.is_success() {
                let tokens = serde_json::from_slice(&body).ok().context("the server's answer is not JSON")?;
                self.save(&real, tokens)?.to_string().into()
            } else if self.refresh_token().is_some_and(|now| now != token) {
                // A client outside has renewed it meanwhile.
                continue;
            } else {
                let mut echoes = Scrubber::default();
                encodings(&token).iter().for_each(|spelling| echoes.add(spelling));
                echoes.bytes(body)
            };
            let response = Response::builder().status(answer.status).header(CONTENT_TYPE, "application/json");
            return Ok(RouteResponse::new(response.body(Body::full(body))?));
        }
    }

    /// Gives the server's answer as the client is to see it.
    fn save(&self, real: &std::path::Path, mut answer: Value) -> Result<Value> {
        let (mut saved, row, now) = (read_settings(real), self.row, SystemTime::now());
        let entry = saved.pointer_mut(row.entry).and_then(Value::as_object_mut).context("it has been signed out")?;
        let names = [("access_token", row.tokens[0]), ("refresh_token", row.tokens[1]), ("id_token", "id_token")];
        for (theirs, ours) in names {
            if let Some(Value::String(token)) = answer.get_mut(theirs) {
                if ours != "id_token" || entry.contains_key(ours) {
                    entry.insert(ours.into(), token.clone().into());
                }
                *token = in_place_of(token, &self.placeholder(ours));
            }
        }
        if let Some((name, seconds)) = row.expiry.zip(answer["expires_in"].as_u64()) {
            let end = now.duration_since(UNIX_EPOCH)?.as_secs().saturating_add(seconds).saturating_mul(1000);
            entry.insert(name.into(), end.into());
        }
        if let Some((name, top)) = row.stamp.zip(saved.as_object_mut()) {
            top.insert(name.into(), humantime::format_rfc3339(now).to_string().into());
        }
        write_json(real, &saved).with_context(|| format!("cannot write {}", printable(real)))?;
        Ok(with_placeholders("".as_ref(), answer, true))
    }
}

/// A request's body, which is JSON or a form.
struct Fields {
    values: Map<String, Value>,
    is_json: bool,
}

impl Fields {
    fn parse(body: &[u8]) -> Self {
        let form = || form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.into())).collect();
        let json = serde_json::from_slice(body).ok();
        Self { is_json: json.is_some(), values: json.unwrap_or_else(form) }
    }

    fn text(&self, name: &str) -> &str {
        self.values.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn body(&self) -> String {
        let pairs = self.values.keys().map(|name| (name, self.text(name)));
        match self.is_json {
            true => Value::from(self.values.clone()).to_string(),
            false => form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
        }
    }
}
