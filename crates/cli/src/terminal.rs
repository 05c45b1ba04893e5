//! Asks the owner on the terminal that a plain `run` shares with its command.
//!
//! The command must not be able to answer. It cannot type, but it can make the terminal send a report, change the
//! terminal's modes, read keys away, and print a question of its own. So its processes are stopped meanwhile, the modes
//! are set afresh, whatever arrived before the question is dropped, and only a plain word counts.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::time::Duration;

use leash::{Answer, Frozen, Owner, Question};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, Action, OptionalActions, OutputModes, Termios};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// How long nothing must arrive before the question is shown.
const QUIET: Duration = Duration::from_millis(250);
const TRIES: usize = 5;
const MAX_TYPED: usize = 16;
/// Ends any escape sequence that is under way, and brings back plain, visible letters.
const PLAIN_TEXT: &str = "\x18\x1b[0m\x1b(B\x0f";

/// One question at a time.
pub(crate) struct Terminal {
    turn: Mutex<()>,
    hears_of_hosts: bool,
}

impl Terminal {
    /// An agent has the screen, so it is interrupted only where a rule says so.
    pub(crate) fn new(is_agents: bool) -> Self {
        Self { turn: Mutex::default(), hears_of_hosts: !is_agents && io::stdin().is_terminal() }
    }

    /// Whether a person can be expected at this process's terminal.
    pub(crate) fn is_attended() -> bool {
        io::stdin().is_terminal() || io::stderr().is_terminal()
    }
}

impl Owner for Terminal {
    fn ask(&self, question: Question) -> Pin<Box<dyn Future<Output = Answer> + Send + '_>> {
        Box::pin(async move {
            let _guard = self.turn.lock().await;
            match Prompt::open(&question) {
                Some(mut prompt) => prompt.ask(&question).await.unwrap_or(Answer::Dismissed),
                None => Answer::Nobody,
            }
        })
    }

    fn hears_of_hosts(&self) -> bool {
        self.hears_of_hosts
    }

    fn yields_to_view(&self) -> bool {
        true
    }
}

/// The terminal in leash's own modes, with the command stopped. Dropping it gives both back.
struct Prompt {
    terminal: pipe::Receiver,
    screen: pipe::Sender,
    theirs: Termios,
    command: Frozen,
}

impl Drop for Prompt {
    fn drop(&mut self) {
        _ = termios::tcsetattr(&self.terminal, OptionalActions::Now, &self.theirs);
    }
}

impl Prompt {
    /// Nothing if there is no terminal, or this is a background job of it.
    fn open(question: &Question) -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()?;
        // A terminal is read and written as a pipe is.
        let screen = pipe::Sender::from_owned_fd_unchecked(opened.try_clone().ok()?).ok()?;
        let terminal = pipe::Receiver::from_owned_fd_unchecked(opened).ok()?;
        let mut command = question.freeze()?;
        command.take_terminal(terminal.as_fd()).then_some(())?;
        let theirs = termios::tcgetattr(&terminal).ok()?;
        Some(Self { terminal, screen, theirs, command })
    }

    async fn ask(&mut self, question: &Question) -> io::Result<Answer> {
        let choices = match question.remedy {
            Some(_) => "y = for this command, a = always in this repository, n = no [y/a/N]",
            None => "[y/N]",
        };
        for _ in 0..TRIES {
            if !self.settle().await? {
                continue;
            }
            self.write(&format!("{PLAIN_TEXT}\nleash: {}\n       {choices} ", question.text)).await?;
            let typed = self.read_word().await?;
            self.write("\n").await?;
            match typed.as_deref() {
                _ if !self.command.has_held() => {
                    self.write("leash: the command ran meanwhile, so that does not count\n").await?
                }
                Some("y" | "yes") => return Ok(Answer::Allow),
                Some("a" | "always") if question.remedy.is_some() => return Ok(Answer::Keep),
                Some("" | "n" | "no") => return Ok(Answer::Refuse),
                _ => {}
            }
        }
        Ok(Answer::Dismissed)
    }

    /// Drops input until there is a pause, and says whether the command has stood still through it.
    async fn settle(&mut self) -> io::Result<bool> {
        self.command.stop();
        // A signal takes a moment to stop a process that runs.
        tokio::time::sleep(QUIET / 5).await;
        let mut ours = self.theirs.clone();
        ours.make_raw();
        ours.output_modes = OutputModes::OPOST | OutputModes::ONLCR;
        termios::tcsetattr(&self.terminal, OptionalActions::Now, &ours)?;
        termios::tcflow(&self.terminal, Action::OOn)?;
        let is_still = self.command.mark();
        while let Ok(key) = timeout(QUIET, self.terminal.read_u8()).await {
            key?;
        }
        Ok(is_still && self.command.has_held())
    }

    /// Nothing if anything but letters arrives, as in every report that a terminal sends.
    async fn read_word(&mut self) -> io::Result<Option<String>> {
        let mut word = String::new();
        loop {
            match self.terminal.read_u8().await? {
                b'\r' | b'\n' => return Ok(Some(word)),
                // Ctrl-C and Ctrl-D.
                0x03 | 0x04 => return Ok(Some("no".into())),
                0x08 | 0x7f => self.write(if word.pop().is_some() { "\x08 \x08" } else { "" }).await?,
                key if key.is_ascii_alphabetic() && word.len() < MAX_TYPED => {
                    word.push(key.to_ascii_lowercase().into());
                    self.write(&word[word.len() - 1..]).await?;
                }
                _ => return Ok(None),
            }
        }
    }

    async fn write(&mut self, text: &str) -> io::Result<()> {
        self.screen.write_all(text.as_bytes()).await
    }
}
