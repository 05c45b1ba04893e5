//! `leash-cli watch`, and the same without a screen: `status`, `answer` and `stop`.

mod actions;
mod draw;
mod keys;
mod model;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use serde_json::json;
use tools::control::{Choice, Notice, Remote};

use self::keys::View;
use self::model::Model;
use crate::options::CommonOptions;
use crate::output::{self, CAUTION, PLAIN};

/// How often the times on the screen move on.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Watch {
    /// Every workspace's commands
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(clap::Args)]
pub(crate) struct Answer {
    /// The question's id, as `status` gives it
    id: String,
    /// With `keep`, its remedy is kept for the repository
    #[arg(value_parser = ["yes", "no", "keep"])]
    answer: String,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(clap::Args)]
pub(crate) struct Stop {
    /// The command's id, as `status` gives it
    id: String,
    #[command(flatten)]
    common: CommonOptions,
}

enum Input {
    Notice(Notice),
    Terminal(Event),
    /// The terminal has gone.
    Closed,
}

impl Watch {
    /// Nothing stands for every workspace.
    fn open(&self) -> Result<(Remote, Option<PathBuf>)> {
        let (host, workspace) = match self.all {
            true => (self.common.sources().host, None),
            false => self.common.require_workspace().map(|(host, workspace)| (host, Some(workspace)))?,
        };
        Ok((Remote::open(&host)?, workspace))
    }

    pub(crate) fn execute(self) -> Result<u8> {
        let (remote, workspace) = self.open()?;
        if !self.common.json {
            return self.view(remote, workspace);
        }
        // A reader that is slow holds the threads up, so the leashes hang up, and nothing piles up here.
        let (sender, notices) = std::sync::mpsc::sync_channel(0);
        let printer =
            std::thread::spawn(move || notices.into_iter().try_for_each(|notice| output::print_json_line(&notice)));
        let _watch = remote
            .watch(workspace.as_deref(), false, move |notice| _ = sender.send(notice))
            .context("cannot listen")?;
        Ok(u8::from(printer.join().is_err()))
    }

    fn view(self, remote: Remote, workspace: Option<PathBuf>) -> Result<u8> {
        ensure!(
            std::io::stdin().is_terminal() && std::io::stdout().is_terminal(),
            "the view needs a terminal; use --json for a program"
        );
        let (sender, inputs) = channel();
        let told = sender.clone();
        let _watch = remote
            .watch(workspace.as_deref(), true, move |notice| _ = told.send(Input::Notice(notice)))
            .context("cannot listen")?;
        let mut view = View::new(self.common.sources(), remote, workspace);
        let mut terminal = ratatui::try_init().context("cannot use the terminal")?;
        std::thread::spawn(move || {
            while event::read().is_ok_and(|event| sender.send(Input::Terminal(event)).is_ok()) {}
            sender.send(Input::Closed).ok()
        });
        let outcome = 'shown: loop {
            if let Err(error) = terminal.draw(|frame| draw::draw(frame, &mut view)) {
                break Err(error);
            }
            let first = inputs.recv_timeout(TICK);
            if first.as_ref().is_err_and(|error| *error == RecvTimeoutError::Disconnected) {
                break Ok(0);
            }
            for input in first.into_iter().chain(inputs.try_iter().take(1000)) {
                match input {
                    Input::Notice(notice) => {
                        _ = matches!(notice, Notice::Question { .. })
                            .then(|| output::print_bytes(b"\x07").and(output::flush()));
                        view.model.take(notice);
                    }
                    Input::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release && !view.press(key) => {
                        break 'shown Ok(0);
                    }
                    Input::Terminal(_) => {}
                    Input::Closed => break 'shown Ok(0),
                }
            }
        };
        _ = ratatui::try_restore();
        outcome.context("cannot draw on the terminal")
    }

    pub(crate) fn status(self) -> Result<u8> {
        let (remote, workspace) = self.open()?;
        let (mut model, leashes) = (Model::default(), remote.status(workspace.as_deref()));
        let silent = leashes.iter().filter(|told| told.is_empty()).count();
        leashes.into_iter().flatten().for_each(|notice| model.take(notice));
        let running = model.rows.iter().map(|row| {
            json!({ "id": row.id, "command": row.text, "started_at_ms": row.at_ms, "under": row.group.title,
                    "workspace": row.group.workspace, "denials": row.denials })
        });
        let commands = model
            .rows
            .iter()
            .map(|row| [(PLAIN, row.id.clone()), (PLAIN, row.group.title.clone()), (PLAIN, row.text.clone())]);
        let questions = model
            .questions
            .iter()
            .map(|it| [(PLAIN, it.id.clone()), (CAUTION, "asks".into()), (PLAIN, it.asked.text.clone())]);
        let text = Some(output::table(&Vec::from_iter(commands.chain(questions)))).filter(|text| !text.is_empty());
        let status = json!({ "running": Vec::from_iter(running), "questions": model.questions });
        output::print_either(self.common.json, &status, text.as_deref().unwrap_or("Nothing runs.\n"))?;
        output::eprint(&output::notes(
            (silent > 0).then(|| format!("{silent} more did not answer, and may be suspended.")).as_slice(),
        ));
        Ok(0)
    }
}

fn request(common: &CommonOptions, send: impl FnOnce(Remote) -> Result<(), tools::Error>) -> Result<u8> {
    let outcome = send(Remote::open(&common.sources().host)?);
    match &outcome {
        Ok(()) => output::print_either(common.json, &json!({ "ok": true }), "")?,
        Err(error) if common.json => output::print_json(&error.to_json())?,
        Err(error) => output::eprint(&output::message(
            output::BAD,
            "error",
            format_args!("{error}; `leash-cli status` lists the ids"),
        )),
    }
    Ok(u8::from(outcome.is_err()))
}

impl Answer {
    pub(crate) fn execute(self) -> Result<u8> {
        let choice: Choice = serde_json::from_value(self.answer.into())?;
        request(&self.common, |remote| remote.answer(&self.id, choice))
    }
}

impl Stop {
    pub(crate) fn execute(self) -> Result<u8> {
        request(&self.common, |remote| remote.stop(&self.id))
    }
}
