//! Each maker's sign-in server and API, under their real names. A refresh token works once.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::client::Client::{self, ClaudeCode, Codex, Gemini, Opencode};
use crate::client::KEY;
use crate::fixture::Fixture;
use crate::fixture::http::{Handler, Seen, Server, reply};

const HOSTS: [&str; 6] = [
    "api.anthropic.com",
    "platform.claude.com",
    "chatgpt.com",
    "auth.openai.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
];

#[derive(Clone, Default)]
pub(crate) struct SignIn(Arc<Mutex<Ledger>>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    /// The number of the tokens that are valid.
    pub(crate) latest: u32,
    /// How often a refresh token came that was used up or unknown.
    pub(crate) refused: u32,
}

fn jwt(number: u32, end: u64) -> String {
    let account = json!({ "chatgpt_account_id": "account", "chatgpt_plan_type": "plus" });
    let claims = json!({ "exp": end, "email": "t@example.com", "https://api.openai.com/auth": account });
    let [header, claims] = [json!({ "alg": "none" }), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.a{number}-{KEY}")
}

pub(crate) fn refresh_token(number: u32) -> String {
    format!("r{number}-{KEY}")
}

impl SignIn {
    /// Each has a loopback address of its own, since all need port 443.
    pub(crate) fn serve(&self, t: &Fixture, model: impl Handler) -> Server {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let (address, sign_in) = (Ipv4Addr::new(127, 0, 1, NEXT.fetch_add(1, Ordering::Relaxed)), self.clone());
        let answer = move |request: &Seen| sign_in.answer(request).unwrap_or_else(|| model(request));
        let server = Server::with_tls_at(SocketAddr::from((address, 443)), &HOSTS, answer);
        let authority = t.put("../outside/ca.pem", &server.authority);
        let names = HOSTS.map(|host| format!("'{host}' = '{address}'")).join(", ");
        t.put("../home/.config/leash/config.toml", format!("[net]\nresolve = {{ {names} }}\nca = {authority:?}"));
        server
    }

    pub(crate) fn ledger(&self) -> Ledger {
        *self.0.lock().unwrap()
    }

    fn answer(&self, request: &Seen) -> Option<Vec<u8>> {
        let json = |status, body: Value| Some(reply(status, "content-type: application/json\r\n", body.to_string()));
        let ledger = &mut *self.0.lock().unwrap();
        match &*request.target {
            path if path.ends_with("/token") => {
                if !String::from_utf8_lossy(&request.body).contains(&refresh_token(ledger.latest)) {
                    ledger.refused += 1;
                    return json(400, json!({ "error": "invalid_grant" }));
                }
                ledger.latest += 1;
                let token = jwt(ledger.latest, 4_102_444_800);
                json(
                    200,
                    json!({ "access_token": token, "id_token": token, "expires_in": 36_000, "token_type": "Bearer",
                    "refresh_token": refresh_token(ledger.latest), "scope": "user:inference" }),
                )
            }
            _ if !request.header("authorization").ends_with(&format!(".a{}-{KEY}", ledger.latest)) => {
                json(401, json!({}))
            }
            path if path.ends_with("/accounts/check") => json(
                200,
                json!({ "accounts": [{ "id": "account",
                "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT" }] }),
            ),
            path if path.starts_with("/backend-api/codex/models") => json(200, json!({ "models": [] })),
            "/tokeninfo" => json(200, json!({ "expires_in": 36_000, "scope": "all" })),
            path if path.ends_with(":loadCodeAssist") => {
                json(200, json!({ "currentTier": { "id": "standard-tier" }, "cloudaicompanionProject": "project" }))
            }
            path if path.starts_with("/v1internal") && !path.contains("GenerateContent") => json(200, json!({})),
            _ => None,
        }
    }

    /// What a copy of the client outside does: it takes the next tokens and saves them. Then they expire.
    pub(crate) fn renew_outside(&self, t: &mut Fixture, client: Client) {
        let ledger = &mut *self.0.lock().unwrap();
        ledger.latest += 1;
        let (access, refresh) = (jwt(ledger.latest, 1), refresh_token(ledger.latest));
        let (settings, login) = match client {
            ClaudeCode => (
                json!({}).to_string(),
                json!({ "claudeAiOauth": { "accessToken": access, "refreshToken": refresh, "expiresAt": 1,
                    "scopes": ["user:inference"] } }),
            ),
            Codex => (
                "features = { enable_request_compression = false, apps = false }".into(),
                json!({ "last_refresh": "2020-01-01T00:00:00Z", "tokens": { "id_token": access, "access_token": access,
                    "refresh_token": refresh, "account_id": "account" } }),
            ),
            Gemini => (
                json!({ "security": { "auth": { "selectedType": "oauth-personal" } }, "model": { "name": "gemini-2.5-pro" } })
                    .to_string(),
                json!({ "access_token": access, "refresh_token": refresh, "expiry_date": 1, "token_type": "Bearer" }),
            ),
            Opencode => (
                json!({ "model": "openai/gpt-5.5" }).to_string(),
                json!({ "openai": { "type": "oauth", "access": access, "refresh": refresh, "expires": 1 } }),
            ),
        };
        t.put(t.home.join(client.row().settings), settings);
        t.put(t.home.join(client.row().tokens), login.to_string());
    }
}
