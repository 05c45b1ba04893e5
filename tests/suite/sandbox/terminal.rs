//! Plain `run` on a terminal, driven as a person would through their own shell.

use std::fs::File;
use std::io::{Read, Write};

use envelope_types::DenialKind;
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::asking::asking_for;
use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Envelope, Fixture, Started, binary, on_both_backends, until};

struct Terminal {
    master: File,
    name: String,
    seen: String,
    _shell: Started,
}

impl Terminal {
    /// An interactive shell in which `$RUN` is `leash-cli run`.
    fn open(t: &Fixture) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let name = ptsname(&master, vec![]).unwrap().into_string().unwrap();
        let mut shell = t.program("bash");
        // A suite that was started as a background job ignores SIGINT, and its children would inherit that.
        shell.args(["-c", &format!("exec env --default-signal setsid -c bash --norc -i <>{name} >&0 2>&0")]);
        shell.env("RUN", format!("{} run --backend {}", binary().display(), t.backend));
        Self { master, name, seen: String::new(), _shell: Started::spawn(&mut shell) }
    }

    /// Types, then waits for this text. Each expected text is computed, so the echo of what was typed cannot match.
    #[track_caller]
    fn expect(&mut self, typed: &str, shown: &str) {
        self.seen.clear();
        self.master.write_all(typed.as_bytes()).unwrap();
        until(|| {
            let mut buffer = [0; 4096];
            let length = self.master.read(&mut buffer).unwrap_or(0);
            eprint!("{}", String::from_utf8_lossy(&buffer[..length]));
            self.seen += &String::from_utf8_lossy(&buffer[..length]);
            self.seen.contains(shown)
        });
    }
}

#[test]
fn interrupt_suspend_and_window_size_reach_the_command() {
    on_both_backends(|t| {
        let mut terminal = Terminal::open(t);
        let script = "trap \"stty size\" WINCH; trap \"echo up$((1+2))\" CONT; trap \"exit 42\" INT; echo up$((1+1)); while :; do read -t .05; done";
        terminal.expect(&format!("$RUN -c '{script}'\n"), "up2");
        tcsetwinsize(&terminal.master, Winsize { ws_row: 33, ws_col: 77, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        terminal.expect("", "33 77");
        terminal.expect("\x1a", "Stopped");
        terminal.expect("fg; echo code=$?\n", "up3");
        terminal.expect("\x03", "code=42");
    });
}

#[test]
fn a_confined_shell_has_job_control_and_gives_the_terminal_back() {
    on_both_backends(|t| {
        let mut terminal = Terminal::open(t);
        terminal.expect(
            "sh -c \"$RUN --env PS1=in\\\\\\$SHLVL -- bash --norc; echo back=\\$?; read x; echo got=\\$x\"\n",
            "in1",
        );
        terminal.expect("sh -c 'echo up$((1+1)); exec sleep 60'\n", "up2");
        terminal.expect("\x1a", "Stopped");
        terminal.expect("kill -9 %1; wait; echo gone$((1+1)) >$(tty)\n", "gone2");
        terminal.expect("exit 7\n", "back=7");
        terminal.expect("a\n", "got=a");
    });
}

#[test]
fn another_terminal_is_closed() {
    on_both_backends(|t| {
        let mut other = Terminal::open(t);
        other.expect("echo up$((1+1))\n", "up2");
        let e = t.run(&format!("echo x >{}", other.name), &[]);
        assert_ne!(e.exit_code, Some(0));
        (t.backend == "landlock").then(|| e.denial(DenialKind::Open, &other.name));
    });
}

#[test]
fn only_the_owner_answers_a_question_on_the_terminal() {
    on_both_backends(|t| {
        let (mut terminal, server) = (Terminal::open(t), Server::new(pong));
        let (flag, host) = asking_for(t, &server);
        t.put(
            "get.sh",
            format!("{ASK}cat </dev/tty >stolen & stty -icrnl; ask GET http://{host}/; stty icrnl; kill $!"),
        );
        let run = format!("$RUN {flag} bash get.sh; echo code=$?\n");

        terminal.expect(&run, "[y/a/N] ");
        // What a terminal sends when a program asks it about a mode ends in a `y`.
        terminal.expect("\x1b[?1;2$y\r", "[y/a/N] ");
        terminal.expect("\r", "code=0");
        assert!(terminal.seen.contains("the owner said no") && server.seen().is_empty());

        for answer in ["y\r", "a\r"] {
            terminal.expect(&run, "[y/a/N] ");
            terminal.expect(answer, "code=0");
        }
        terminal.expect(&run, "code=0");
        assert_eq!((server.seen().len(), t.read("stolen")), (3, String::new()));
    });
}

#[test]
fn a_confined_shell_keeps_its_job_through_a_question() {
    on_both_backends(|t| {
        let mut terminal = Terminal::open(t);
        let flag = t.config("exec.ask = 'touch'");
        terminal.expect(&format!("$RUN {flag} --env 'PS1=in$((1+1))' -- bash --norc\n"), "in2");
        terminal.expect("sh -c 'touch made; echo up$((1+1)); read x; echo got=$x'; echo code=$?\n", "[y/N] ");
        terminal.expect("y\r", "up2");
        terminal.expect("a\n", "got=a\r\ncode=0");
        assert!(t.exists("made"));
    });
}
