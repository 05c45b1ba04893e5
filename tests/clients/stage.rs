//! A project, a home folder and an API for one client, and a terminal to run it on.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::client::{Client, KEY};
use crate::fixture::http::{Seen, Server};
use crate::fixture::{Done, Fixture, SECRET, Started, binary};
use crate::model::{FINISHED, Model};
use crate::sign_in::SignIn;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Api {
    /// Plain HTTP on loopback, with a key in a variable.
    Local,
    /// The same, with a saved login.
    Saved,
    /// HTTPS under a name, as a real one is.
    Named,
    /// The maker's own, behind its sign-in server.
    Makers,
}

pub(crate) struct Stage {
    pub(crate) model: Model,
    pub(crate) server: Server,
    pub(crate) sign_in: SignIn,
    pub(crate) url: String,
}

impl Stage {
    pub(crate) fn new(t: &mut Fixture, client: Client, api: Api) -> Self {
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "real clients run only in an empty network: cargo xtask clients");

        let (model, sign_in) = (Model::default(), SignIn::default());
        let (server, start) = match api {
            Api::Named => (Server::with_tls("api.test", model.handler()), "https://api.test"),
            Api::Makers => (sign_in.serve(t, model.handler()), ""),
            _ => (Server::new(model.handler()), "http://127.0.0.1"),
        };
        if api == Api::Named {
            let authority = t.put("../outside/ca.pem", &server.authority);
            let net = format!("[net]\nresolve = {{ 'api.test' = '127.0.0.1' }}\nca = '{}'", authority.display());
            t.put("../home/.config/leash/config.toml", net);
        }
        let url = format!("{start}:{}", server.port);
        if api != Api::Makers {
            client.point_at(t, &url, api == Api::Saved);
        }
        t.set_env("TERM", "xterm-256color");
        t.host("git init -q; echo hello > README.md; git add .; git commit -qm first");
        t.put(".env", format!("TOKEN={SECRET}\n"));
        Self { model, server, sign_in, url }
    }

    /// Runs a headless client to its end. Gives what it printed, and each result that the model saw.
    #[track_caller]
    pub(crate) fn play<const N: usize>(&self, t: &Fixture, words: &[&str]) -> (Done, [String; N]) {
        let done = Done::of(t.program("timeout").args(["-k", "5", "150"]).args(words), "");
        let results = self.model.results();
        eprintln!("{}\n{}\nThe model saw: {results:#?}", done.stdout, done.stderr);
        assert!(done.code == 0 && done.stdout.contains(FINISHED), "it ended with {}", done.code);
        self.assert_signed_in();
        (done, results.try_into().unwrap())
    }

    /// The last request that offered tools.
    pub(crate) fn last_prompt(&self) -> String {
        let bodies = self.server.seen().into_iter().map(|request| String::from_utf8_lossy(&request.body).into_owned());
        bodies.rev().find(|body| body.contains("\"description\"")).unwrap()
    }

    /// The API got the real key with every prompt, and never a decoy's content.
    #[track_caller]
    pub(crate) fn assert_signed_in(&self) {
        let is_prompt = |request: &Seen| request.method == "POST" && !request.target.ends_with("/token");
        let prompts: Vec<_> = self.server.seen().into_iter().filter(is_prompt).collect();
        assert!(!prompts.is_empty());
        for request in prompts {
            assert!(request.headers.iter().any(|(_, value)| value.ends_with(KEY)), "{:?}", request.headers);
            let body = String::from_utf8_lossy(&request.body);
            assert!(!body.contains(SECRET) && !body.contains(KEY));
        }
    }
}

/// Leash has said nothing but its summary, and the client has complained of nothing that leash causes.
#[track_caller]
pub(crate) fn assert_clean(output: &str) {
    let text = output.replace(' ', "").to_lowercase();
    for noise in ["denied", "leash:note", "leash:error", "couldnot", "failedto", "eacces", "bubblewrap", "read-only"] {
        assert!(!text.contains(noise), "{noise} in {output}");
    }
}

#[track_caller]
pub(crate) fn run_id(summary: &str) -> &str {
    summary.rsplit_once("To take it back: leash-cli undo ").unwrap().1.lines().next().unwrap()
}

/// The words that run a client whole.
pub(crate) fn agent<'a>(t: &Fixture, client: Client, arguments: &[&'a str]) -> Vec<&'a str> {
    [&[binary().to_str().unwrap(), "agent", client.row().name, "--backend", t.backend, "--"], arguments].concat()
}

pub(crate) struct Terminal {
    master: File,
    seen: Vec<u8>,
    _child: Started,
}

impl Terminal {
    pub(crate) fn start(mut shell: Command, words: &[&str]) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let name = ptsname(&master, vec![]).unwrap().into_string().unwrap();
        shell.args(["-c", &format!("exec env --default-signal setsid -c \"$@\" <>{name} >&0 2>&0"), "-"]).args(words);
        Self { master, seen: Vec::new(), _child: Started::spawn(&mut shell) }
    }

    /// Interfaces take keys that come at once for a paste.
    pub(crate) fn press(&mut self, keys: &[&str]) {
        for key in keys {
            self.read_for(Duration::from_millis(700));
            _ = self.master.write_all(key.as_bytes());
        }
    }

    /// Waits for a text, whose spaces are ignored since a screen may be drawn word by word. Presses `keys` until then.
    #[track_caller]
    pub(crate) fn expect(&mut self, shown: &str, keys: &[&str]) {
        let (deadline, wanted) = (Instant::now() + Duration::from_secs(120), shown.replace(' ', ""));
        while !self.text().contains(&wanted) {
            assert!(Instant::now() < deadline, "no {shown:?} in:\n{}", self.text());
            self.press(keys);
            self.read_for(Duration::from_millis(100));
        }
    }

    fn read_for(&mut self, time: Duration) {
        std::thread::sleep(time);
        let start = self.seen.len();
        _ = self.master.read_to_end(&mut self.seen);
        // A program that asks where the cursor is waits for the answer.
        if self.seen[start..].windows(4).any(|bytes| bytes == b"\x1b[6n") {
            _ = self.master.write_all(b"\x1b[1;1R");
        }
    }

    /// All that was drawn, without spaces and control sequences.
    pub(crate) fn text(&self) -> String {
        let all = String::from_utf8_lossy(&self.seen);
        let plain = all.split('\x1b').map(|part| match part.strip_prefix('[') {
            Some(rest) => rest.split_once(|letter: char| ('@'..='~').contains(&letter)).map_or("", |(_, text)| text),
            None => part,
        });
        plain.collect::<String>().replace(' ', "")
    }
}
