//! The view's state, and what each key does to it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::{Context, Result};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tools::Sources;
use tools::control::{Choice, Remote};

use super::actions::{self, Shown, Target};
use super::model::{Model, Row};
use crate::output::{BAD, GOOD};

/// A key that comes this soon after a question was meant for the one before, which a command can take back.
const TO_READ: Duration = Duration::from_millis(400);

pub(super) enum Screen {
    List,
    /// With the line at the top, and the file that `u` takes back.
    Diff {
        target: Target,
        shown: Shown,
        top: usize,
        file: usize,
    },
    /// What an undo would do.
    Preview(Target, Vec<String>),
}

pub(super) struct View {
    sources: Sources,
    remote: Remote,
    pub(super) workspace: Option<PathBuf>,
    pub(super) model: Model,
    pub(super) screen: Screen,
    /// Nothing while it follows the newest.
    picked: Option<usize>,
    /// Which of that row's denials is meant.
    pub(super) denial: usize,
    /// The first row on the screen, and how many lines a page has.
    pub(super) top: usize,
    pub(super) page: usize,
    /// What came of the last key.
    pub(super) message: Option<(Style, String)>,
    /// The question that is on the screen, and since when.
    pub(super) asked: Option<(String, Instant)>,
}

impl View {
    pub(super) fn new(sources: Sources, remote: Remote, workspace: Option<PathBuf>) -> Self {
        let mut model = Model::default();
        let message = actions::load_history(&mut model, &sources, workspace.as_deref())
            .err()
            .map(|error| (BAD, format!("{error:#}")));
        Self {
            sources,
            remote,
            workspace,
            model,
            screen: Screen::List,
            picked: None,
            denial: 0,
            top: 0,
            page: 1,
            message,
            asked: None,
        }
    }

    pub(super) fn selected(&self) -> usize {
        self.picked.unwrap_or(self.model.rows.len().saturating_sub(1))
    }

    pub(super) fn is_following(&self) -> bool {
        self.picked.is_none()
    }

    /// False to leave the view.
    pub(super) fn press(&mut self, key: KeyEvent) -> bool {
        let is_interrupt = key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char('c');
        if is_interrupt || key.code == KeyCode::Char('q') && matches!(self.screen, Screen::List) {
            return false;
        }
        let outcome = match (key.code, &self.screen) {
            _ if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => Ok(None),
            (KeyCode::Char('y'), _) => self.answer(Choice::Yes),
            (KeyCode::Char('Y'), _) => self.answer(Choice::Keep),
            (KeyCode::Char('n'), _) => self.answer(Choice::No),
            (KeyCode::Esc | KeyCode::Char('q'), _) => self.show(Screen::List),
            (code, Screen::List) => self.in_list(code),
            (code, Screen::Diff { .. }) => self.in_diff(code),
            (KeyCode::Enter, Screen::Preview(target, _)) => self.undo(&target.clone()),
            _ => Ok(None),
        };
        self.message =
            outcome.map_or_else(|error| Some((BAD, format!("{error:#}"))), |said| said.map(|said| (GOOD, said)));
        true
    }

    fn show(&mut self, screen: Screen) -> Result<Option<String>> {
        self.screen = screen;
        Ok(None)
    }

    fn answer(&self, choice: Choice) -> Result<Option<String>> {
        let (id, since) = self.asked.as_ref().context("No question is open.")?;
        anyhow::ensure!(since.elapsed() > TO_READ, "This question has only just come. Read it, and answer again.");
        self.remote.answer(id, choice)?;
        Ok(Some("Answered.".into()))
    }

    /// Where a key moves to from `at`, up to `last`.
    fn moved(&self, code: KeyCode, at: usize, last: usize) -> Option<usize> {
        let to = match code {
            KeyCode::Up | KeyCode::Char('k') => at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => at + 1,
            KeyCode::PageUp => at.saturating_sub(self.page),
            KeyCode::PageDown | KeyCode::Char(' ') => at + self.page,
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => last,
            _ => return None,
        };
        Some(to.min(last))
    }

    fn row(&self) -> Result<&Row> {
        self.model.rows.get(self.selected()).context("Nothing has run yet.")
    }

    fn target(&self) -> Result<Target> {
        let (row, mut sources) = (self.row()?, self.sources.clone());
        let change_id = row.change_id.clone().context(if row.is_running {
            "It still runs."
        } else {
            "It has no change that is kept."
        })?;
        sources.workspace = self.workspace.clone().or(Some(row.group.workspace.clone().into()));
        Ok(Target { sources, change_id, file: None })
    }

    fn in_list(&mut self, code: KeyCode) -> Result<Option<String>> {
        let last = self.model.rows.len().saturating_sub(1);
        if let Some(to) = self.moved(code, self.selected(), last) {
            (self.picked, self.denial) = ((to < last).then_some(to), 0);
            return Ok(None);
        }
        match code {
            KeyCode::Enter | KeyCode::Char('d') => {
                let target = self.target()?;
                self.show(Screen::Diff { shown: target.diff()?, target, top: 0, file: 0 })
            }
            KeyCode::Char('u') => self.preview(self.target()?),
            KeyCode::Char('s') if self.row()?.is_running => {
                Ok(self.remote.stop(&self.row()?.id).map(|()| Some("Stopped.".into()))?)
            }
            KeyCode::Char('s') => anyhow::bail!("It has ended already."),
            KeyCode::Tab | KeyCode::Char('o' | 'a' | 'A') => self.with_denial(code),
            _ => Ok(None),
        }
    }

    fn with_denial(&mut self, code: KeyCode) -> Result<Option<String>> {
        let (at, row) = (self.selected(), self.row()?);
        let workspace = self.workspace.clone().unwrap_or_else(|| Path::new(&row.group.workspace).into());
        if row.denials.is_empty() {
            anyhow::ensure!(row.denial_count > 0, "It has no denial.");
            self.model.rows[at].denials = actions::recorded_denials(&self.sources, &workspace)?;
            return Ok(Some("History has only the whole workspace's denials. Pick one with Tab.".into()));
        } else if code == KeyCode::Tab {
            (self.denial, self.picked) = ((self.denial + 1) % row.denials.len(), Some(at));
            return Ok(None);
        }
        let remedy =
            row.denials[self.denial % row.denials.len()].remedy.as_deref().context("Nothing can allow this.")?;
        let extent = match code {
            KeyCode::Char('o') => {
                self.remote
                    .allow(&row.id, remedy)
                    .context("It can be allowed once only while its agent or server runs")?;
                "until its agent or server ends"
            }
            KeyCode::Char('a') => {
                actions::keep(&self.sources, &workspace, remedy, false).map(|()| "for this repository")?
            }
            _ => actions::keep(&self.sources, &workspace, remedy, true).map(|()| "everywhere")?,
        };
        Ok(Some(format!("Allowed {extent}: {remedy}")))
    }

    fn in_diff(&mut self, code: KeyCode) -> Result<Option<String>> {
        let Screen::Diff { target, shown, top, file } = &self.screen else { return Ok(None) };
        let start = |file: usize| (shown.files.get(file).map_or(*top, |(line, _)| *line), file);
        let next = match (code, self.moved(code, *top, shown.lines.len().saturating_sub(1))) {
            (_, Some(to)) => (to, shown.files.partition_point(|(line, _)| *line <= to).saturating_sub(1)),
            (KeyCode::Tab | KeyCode::Right, _) => start((file + 1) % shown.files.len().max(1)),
            (KeyCode::BackTab | KeyCode::Left, _) => start(file.saturating_sub(1)),
            (KeyCode::Char('u'), _) => {
                let file = shown.files.get(*file).context("No file is shown.")?.1.clone();
                return self.preview(Target { file: Some(file), ..target.clone() });
            }
            (KeyCode::Char('U'), _) => return self.preview(target.clone()),
            _ => return Ok(None),
        };
        if let Screen::Diff { top, file, .. } = &mut self.screen {
            (*top, *file) = next;
        }
        Ok(None)
    }

    fn preview(&mut self, target: Target) -> Result<Option<String>> {
        let (said, _) = target.undo(true)?;
        self.show(Screen::Preview(target, said))
    }

    fn undo(&mut self, target: &Target) -> Result<Option<String>> {
        self.screen = Screen::List;
        let (said, is_all) = target.undo(false)?;
        self.model.states.insert(target.change_id.clone(), if is_all { "undone" } else { "partly undone" });
        Ok(Some(said.join(" ")))
    }
}
