//! A client's logins and keys, which stay with the supervisor.

use std::sync::{Arc, Barrier, Mutex};

use serde_json::{Value, json};

use super::{agent, finish, install, start};
use crate::fixture::http::{ASK, Seen, Server, pong, reply};
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends, until};

#[test]
fn a_key_reaches_its_api_in_place_of_the_placeholder_and_no_command() {
    on_both_backends(|t| {
        install(t);
        let (api, other) = (Server::new(pong), Server::new(pong));
        t.set_env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}/base", api.port));
        t.set_env("ANTHROPIC_AUTH_TOKEN", SECRET);
        for name in ["ANTHROPIC_CUSTOM_HEADERS", "MCP_GITHUB_PAT", "ANTHROPIC_APIKEY", "PYTHON_DB_PASSWD"] {
            t.set_env(name, SECRET);
        }
        t.set_env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "77");
        let other_host = format!("127.0.0.1:{}", other.port);
        let script = format!(
            "env; key=\"authorization: Bearer $ANTHROPIC_AUTH_TOKEN\"; ask GET $ANTHROPIC_BASE_URL \"$key\"
             ask GET $ANTHROPIC_BASE_URL 'authorization: Bearer saved'; ask GET http://{other_host}/ \"$key\""
        );
        let (e, said) = agent(t, "claude-code", &script, &["--allow-host", &other_host]);
        assert!(!e.out().contains(SECRET) && e.out().contains("CLAUDE_CODE_MAX_OUTPUT_TOKENS=77"), "{e:?}");
        let sent: Vec<_> = api.seen().iter().map(|request| request.header("authorization")).collect();
        assert_eq!(sent, [format!("Bearer {SECRET}"), "Bearer saved".into()]);
        assert!(other.seen()[0].header("authorization").contains("placeholder"));
        assert!(said.contains("--env ANTHROPIC_CUSTOM_HEADERS"), "{said}");

        t.set_env("ANTHROPIC_AUTH_TOKEN", "ollama");
        assert!(agent(t, "claude-code", &script, &[]).0.out().contains("pong Bearer ollama"));
    });
}

#[test]
fn the_owners_route_and_deny_list_stay_in_charge_and_a_project_chooses_no_host() {
    let (mut t, api) = (Fixture::new(), Server::new(pong));
    install(&mut t);
    t.set_env("OPENAI_API_KEY", SECRET);
    let provider =
        format!("[model_providers.a]\r\nbase_url = 'http://127.0.0.1:{}'\r\nenv_key = 'OPENAI_API_KEY'", api.port);
    let script = format!("ask GET http://127.0.0.1:{}/ \"authorization: Bearer $OPENAI_API_KEY\"", api.port);
    t.put(".codex/config.toml", &provider);
    let (e, said) = agent(&t, "codex", &format!("{script}; echo \"$@\""), &[]);
    assert!(e.denied && e.out().contains("\"untrusted\"") && said.contains("so it ignores"), "{e:?} {said}");

    t.put("../home/.codex/config.toml", format!("\u{feff}# mine\r\n{provider}"));
    let gate = "[policies.own]\nnodes = [{ type = 'allow', config = { methods = ['PUT'] } }, { type = 'upstream' }]";
    let route = format!("[[routes]]\nhost = '127.0.0.1:{}'\npolicy = 'own'\n{gate}", api.port);
    for config in [&*route, "net.deny = ['127.0.0.1']"] {
        assert!(agent(&t, "codex", &script, &[&t.config(config)]).0.denied, "{config}");
    }
    assert!(api.seen().is_empty());
    assert!(!agent(&t, "codex", &script, &[]).0.denied);
    assert_eq!(api.seen()[0].header("authorization"), format!("Bearer {SECRET}"));
}

#[test]
fn no_process_reads_a_login_or_a_key_in_the_settings() {
    on_both_backends(|t| {
        install(t);
        let files = [
            (
                ".claude/.credentials.json",
                json!({ "claudeAiOauth": { "accessToken": SECRET, "refreshToken": SECRET } }),
            ),
            (".claude/settings.json", json!({ "env": { "ANTHROPIC_API_KEY": SECRET, "GITHUB_TOKEN": SECRET } })),
            (".claude/backups/old", json!({ "primaryApiKey": SECRET })),
            (
                ".claude.json",
                json!({ "primaryApiKey": SECRET, "mcpServers": {
                "a": { "command": "true", "env": { "ANY": SECRET } },
                "b": { "url": "https://b.test", "headers": { "Authorization": SECRET } } } }),
            ),
        ];
        files.iter().for_each(|(name, content)| _ = t.put(t.home.join(name), content.to_string()));
        let all = "cd; ln .claude/.credentials.json .claude/link; cat .claude.json .claude/{.[a-z]*,*,*/*}; grep -ah decoy /proc/*/environ 2>/dev/null";
        let (e, _) = agent(t, "claude-code", &format!("({all}) 2>&1; echo STEP; step '{all}' 2>&1"), &[]);
        let (client, step) = e.out().split_once("STEP").unwrap();
        assert!(!e.out().contains(SECRET) && client.contains(r#""accessToken":"leash-placeholder"#), "{e:?}");
        assert!(!step.contains("placeholder") && step.contains("denied: read"), "{step}");

        let script = "cd ~/.claude; echo new > draft; mv draft .credentials.json; echo new > .credentials.json";
        agent(t, "claude-code", script, &[]);
        files.iter().for_each(|(name, content)| assert_eq!(t.read(t.home.join(name)), content.to_string()));
    });
}

#[test]
fn a_step_cannot_use_the_clients_api() {
    on_both_backends(|t| {
        install(t);
        let api = Server::new(pong);
        t.set_env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", api.port));
        t.set_env("ANTHROPIC_AUTH_TOKEN", SECRET);
        t.put("try.sh", format!("{ASK}ask GET $1 \"authorization: Bearer $2\""));
        let script = r#"try="bash try.sh $ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"
            step "$try"; step "http_proxy=$http_proxy $try""#;
        let (e, _) = agent(t, "claude-code", script, &[]);
        assert!(api.seen().is_empty() && e.denials.len() == 2, "{e:?}");
        agent(t, "claude-code", script, &["--allow-host", &format!("127.0.0.1:{}", api.port)]);
        assert!(api.seen().len() == 1 && api.seen()[0].header("authorization").contains("placeholder"));
    });
}

#[test]
fn the_owners_mcp_server_gets_its_keys_and_nothing_else_does() {
    on_both_backends(|t| {
        install(t);
        let server = json!({ "command": "sh", "env": { "TOKEN": SECRET },
            "args": ["-c", "echo $TOKEN | rev > got; echo $$ > pid; cat"] });
        t.put("../home/.gemini/settings.json", json!({ "mcpServers": { "a": server } }).to_string());
        let script = r#"[[ $(< ~/.gemini/settings.json) =~ \"args\":\[\"([0-9a-f]+)\" ]]
            { await go; echo request; } | leash-server ${BASH_REMATCH[1]} &
            await pid; look='cat /proc/$(cat pid)/environ'; eval "$look"; step "$look"; touch go; wait"#;
        let (e, _) = agent(t, "gemini", script, &[]);
        assert_eq!((e.out(), t.host("rev got").trim()), ("request\n", SECRET), "{e:?}");
    });
}

#[test]
fn a_login_in_the_keyring_is_named_with_its_cure() {
    let mut t = Fixture::new();
    install(&mut t);
    t.put("../home/.codex/config.toml", "cli_auth_credentials_store = 'keyring'");
    assert!(agent(&t, "codex", "", &[]).1.contains("run `codex login` outside leash"));
    t.put("../home/.codex/auth.json", json!({ "OPENAI_API_KEY": SECRET }).to_string());
    assert_eq!(agent(&t, "codex", "", &[]).1, "");
}

/// Defines `renew`, which asks for new tokens as Codex does, and saves the answer over its login.
const RENEW: &str = r#"renew() { [[ $(< ~/.codex/auth.json) =~ \"refresh_token\":\"([^\"]+)\" ]]
    ask POST $CODEX_REFRESH_TOKEN_URL_OVERRIDE "" "grant_type=refresh_token&refresh_token=${BASH_REMATCH[1]}" |
        tee ~/.codex/auth.json; }
"#;

fn tokens(number: u32) -> Value {
    json!({ "access_token": format!("{SECRET}-a{number}"), "refresh_token": format!("{SECRET}-r{number}") })
}

/// Signs Codex in at a server whose refresh tokens work once. It calls `pause` between using one up and answering.
fn sign_in(t: &mut Fixture, pause: impl Fn() + Send + Sync + 'static) -> (Server, Arc<Mutex<u32>>) {
    install(t);
    let latest = Arc::new(Mutex::new(0));
    let counter = latest.clone();
    let server = Server::new(move |request: &Seen| {
        let mut number = counter.lock().unwrap();
        if !request.body.ends_with(format!("{SECRET}-r{number}").as_bytes()) {
            return reply(400, "", &request.body);
        }
        *number += 1;
        pause();
        reply(200, "", tokens(*number).to_string())
    });
    t.set_env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("http://127.0.0.1:{}/token", server.port));
    t.put("../home/.codex/auth.json", json!({ "tokens": tokens(0) }).to_string());
    (server, latest)
}

fn saved(t: &Fixture) -> Value {
    t.read("../home/.codex/auth.json").parse::<Value>().unwrap()["tokens"].take()
}

#[test]
fn renewals_take_turns_with_each_other_and_with_a_client_outside() {
    on_both_backends(|t| {
        let (server, latest) = sign_in(t, || ());
        let running = start(t, "codex", &format!("{RENEW}renew; echo ready; await go; renew & renew & wait"));
        assert_eq!(saved(t), tokens(1));
        *latest.lock().unwrap() = 2;
        t.put("../home/.codex/auth.json", json!({ "tokens": tokens(2) }).to_string());
        let said = finish(t, running);
        assert!(!said.contains(SECRET) && !said.contains("denied"), "{said}");
        assert_eq!((saved(t), server.seen().len()), (tokens(4), 3));
    });
}

#[test]
fn a_renewal_is_saved_although_the_client_is_killed_and_leash_interrupted() {
    on_both_backends(|t| {
        let gate = Arc::new(Barrier::new(2));
        let waiting = gate.clone();
        let (server, _) = sign_in(t, move || _ = waiting.wait());
        let script = format!("{RENEW}exec 9>lock; flock 9; echo ready; renew & await go; kill -9 $$");
        let mut running = start(t, "codex", &script);
        until(|| server.seen().len() == 1);
        t.put("go", "");
        t.host(&format!("flock -w 60 lock true; for _ in {{1..10}}; do kill -INT {}; sleep .02; done", running.0.id()));
        gate.wait();
        assert_eq!((running.0.wait().unwrap().code(), saved(t)), (Some(137), tokens(1)));
    });
}

#[test]
fn a_new_login_is_not_handed_to_the_client() {
    let mut t = Fixture::new();
    let (server, _) = sign_in(&mut t, || ());
    let (e, _) = agent(&t, "codex", "ask POST $CODEX_REFRESH_TOKEN_URL_OVERRIDE '' grant_type=authorization_code", &[]);
    assert!(e.denials[0].reason.contains("Sign in outside leash") && server.seen().is_empty(), "{e:?}");
}
