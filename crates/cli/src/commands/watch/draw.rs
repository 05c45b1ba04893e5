//! Draws the view. All text goes through [`span`], which spells control characters out.

use std::time::Instant;

use anstyle::{AnsiColor, Effects};
use envelope_types::abridge;
use leash::printable;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use tools::describe_attempt;

use super::keys::{Screen, View};
use super::model::{Group, Question, Row, now_ms};
use crate::output::{BAD, CAUTION, PLAIN, STRONG, short_time};

const DETAIL_LINES: u16 = 7;
const FAINT: anstyle::Style = anstyle::Style::new().dimmed();
const SELECTED: Style = Style::new().add_modifier(Modifier::REVERSED);

fn span(style: anstyle::Style, text: impl AsRef<str>) -> Span<'static> {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let fg = match style.get_fg_color().filter(|_| has_colour) {
        Some(anstyle::Color::Ansi(AnsiColor::Red)) => Some(Color::Red),
        Some(anstyle::Color::Ansi(AnsiColor::Green)) => Some(Color::Green),
        Some(anstyle::Color::Ansi(AnsiColor::Yellow)) => Some(Color::Yellow),
        Some(_) => Some(Color::Cyan),
        None => None,
    };
    let effects = [(Effects::BOLD, Modifier::BOLD), (Effects::DIMMED, Modifier::DIM)].into_iter();
    let add_modifier =
        effects.filter(|(effect, _)| style.get_effects().contains(*effect)).map(|(_, modifier)| modifier).collect();
    Span::styled(printable(text.as_ref()), Style { fg, add_modifier, ..Style::new() })
}

/// Broken at spaces where it can be, so that its height is known.
fn wrapped(style: anstyle::Style, text: &str, width: u16) -> Vec<Line<'static>> {
    let (text, mut lines) = (printable(text), Vec::new());
    let mut rest = text.as_str();
    while !rest.is_empty() {
        // No letter takes more columns than bytes.
        let end = rest.floor_char_boundary(usize::from(width).max(4));
        let end = if end < rest.len() { rest[..end].rfind(' ').map_or(end, |space| space + 1) } else { end };
        lines.push(span(style, &rest[..end]).into());
        rest = &rest[end..];
    }
    lines
}

pub(super) fn draw(frame: &mut Frame, view: &mut View) {
    let Rect { width, height, .. } = frame.area();
    let question = question(view, width, height.saturating_sub(3));
    let message = view
        .message
        .as_ref()
        .map(|(style, text)| wrapped(*style, &abridge(text, 4 * usize::from(width)), width))
        .unwrap_or_default();
    let heights = [1, question.len() + usize::from(!question.is_empty()), message.len(), 1]
        .map(|lines| Constraint::Length(lines as u16));
    let [top, body, asks, said, bottom] =
        Layout::vertical([heights[0], Constraint::Fill(1), heights[1], heights[2], heights[3]]).areas(frame.area());
    view.page = usize::from(body.height.saturating_sub(1)).max(1);
    let (title, help) = match &view.screen {
        Screen::List => {
            let place = view.workspace.as_ref().map_or("every workspace".into(), printable);
            let running = view.model.rows.iter().filter(|row| row.is_running).count();
            let title = format!(
                "{}  {running} running{}",
                abridge(&place, 40),
                if view.is_following() { "" } else { "  End follows" }
            );
            list(frame, body, view);
            (title, "d diff  u undo  s stop  allow: o once, a repo, A everywhere  Tab denial  q quit")
        }
        Screen::Diff { target, shown, top, file } => {
            let lines = shown
                .lines
                .iter()
                .skip(*top)
                .take(body.height.into())
                .map(|(style, text)| span(*style, abridge(text, 1024)).into());
            frame.render_widget(Paragraph::new(lines.collect::<Vec<Line>>()), body);
            let name = shown
                .files
                .get(*file)
                .map(|(_, path)| format!("  file {} of {}: {}", file + 1, shown.files.len(), printable(path)));
            (
                format!("diff {}{}", target.change_id, name.unwrap_or_default()),
                "↑↓ scroll  Tab next file  u undo this file  U undo all  q back",
            )
        }
        Screen::Preview(target, said) => {
            frame.render_widget(
                Paragraph::new(Vec::from_iter(said.iter().flat_map(|text| wrapped(PLAIN, text, width)))),
                body,
            );
            (format!("undo {}", target.change_id), "Enter takes it back  q cancels")
        }
    };
    frame.render_widget(Line::from(vec![span(STRONG, "leash  "), span(PLAIN, title)]), top);
    frame.render_widget(Paragraph::new(question).block(Block::new().borders(Borders::TOP)), asks);
    frame.render_widget(Paragraph::new(message), said);
    frame.render_widget(Line::from(span(PLAIN, help)).style(SELECTED), bottom);
}

/// The oldest question, in at most so many lines.
fn question(view: &mut View, width: u16, most: u16) -> Vec<Line<'static>> {
    let first = view.model.questions.first();
    if first.map(|question| &question.id) != view.asked.as_ref().map(|(id, _)| id) {
        view.asked = first.map(|question| (question.id.clone(), Instant::now()));
    }
    let Some(Question { id, asked: question }) = first else { return vec![] };
    let mut lines =
        wrapped(CAUTION, &format!("{} asks: {}", heading(view, &view.model.group_of(id)), question.text), width);
    lines.extend(
        question
            .reason
            .iter()
            .flat_map(|reason| wrapped(PLAIN, &format!("The agent's reason, in its own words: {reason:?}"), width)),
    );
    let room = usize::from(most.saturating_sub(1));
    let is_cut = lines.len() > room;
    lines.truncate(room);
    let keep = if question.remedy.is_some() { "  Y always in this repository" } else { "" };
    let more = Some(view.model.questions.len() - 1).filter(|more| *more > 0).map(|more| format!("  ({more} more)"));
    let cut = if is_cut { "  CUT: `leash-cli status` has it all" } else { "" };
    lines.push(span(STRONG, format!("y yes  n no{cut}{keep}{}", more.unwrap_or_default())).into());
    lines
}

fn heading(view: &View, group: &Group) -> String {
    if view.workspace.is_some() { group.title.clone() } else { format!("{} in {}", group.title, group.workspace) }
}

fn list(frame: &mut Frame, area: Rect, view: &mut View) {
    let room = if area.height >= 2 * DETAIL_LINES { DETAIL_LINES } else { 0 };
    let [above, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(room)]).areas(area);
    let (rows, selected, height) = (&view.model.rows, view.selected(), usize::from(above.height));
    let Some(row) = rows.get(selected) else {
        let hint = "Nothing has run here yet. In another pane, try: leash-cli agent claude-code";
        return frame.render_widget(Paragraph::new(wrapped(FAINT, hint, area.width)), above);
    };
    // Plain runs share a heading, or each would have its own.
    let key = |at: usize| {
        (&rows[at].group.workspace, (rows[at].group.title != "run").then_some(&rows[at].group.conversation))
    };
    let has_heading = |top: usize, at: usize| at == top || key(at) != key(at - 1);
    let fits =
        |top: &usize| (*top..=selected).map(|at| 1 + usize::from(has_heading(*top, at))).sum::<usize>() <= height;
    let earliest = if view.is_following() { 0 } else { view.top.min(selected) };
    let top = (earliest.max(selected.saturating_sub(height))..selected).find(fits).unwrap_or(selected);
    let mut lines = Vec::new();
    for (at, row) in rows.iter().enumerate().skip(top).take(height) {
        lines.extend(has_heading(top, at).then(|| span(STRONG, heading(view, &row.group)).into()));
        lines.push(line(view, row, area.width.into()).style(if at == selected { SELECTED } else { Style::new() }));
    }
    frame.render_widget(Paragraph::new(lines), above);
    frame.render_widget(
        Paragraph::new(detail(view, row, area.width.into())).block(Block::new().borders(Borders::TOP)),
        below,
    );
    (view.top, view.page) = (top, height.max(2) / 2);
}

fn line(view: &View, row: &Row, width: usize) -> Line<'static> {
    let age = now_ms().saturating_sub(row.at_ms);
    let took = row.duration_ms.or(row.is_running.then_some(age)).map(short_time).unwrap_or_default();
    let state = row.change_id.as_ref().and_then(|id| view.model.states.get(id)).map(|state| format!(" ({state})"));
    let marks = [
        (CAUTION, if row.is_running && row.duration_ms.is_some() { " &".into() } else { String::new() }),
        (BAD, if row.denial_count > 0 { format!("  {} denied", row.denial_count) } else { String::new() }),
        (STRONG, state.unwrap_or_default()),
    ];
    let room = width.saturating_sub(25 + marks.iter().map(|(_, mark)| mark.len()).sum::<usize>());
    let text = printable(abridge(&row.text, room.saturating_sub((row.changed.len() + 2).min(room / 2))).as_ref());
    let changed = abridge(&row.changed, room.saturating_sub(text.len() + 2));
    let start = [
        (FAINT, format!("{:>4} ago ", short_time(age.max(1000) / 1000 * 1000))),
        (row.result.0, format!("{:<9.9}", row.result.1)),
        (FAINT, format!("{took:>5}  ")),
        (PLAIN, text),
        (AnsiColor::Cyan.on_default(), if changed.is_empty() { String::new() } else { format!("  {changed}") }),
    ];
    start.into_iter().chain(marks).map(|(style, text)| span(style, text)).collect()
}

fn detail(view: &View, row: &Row, width: usize) -> Vec<Line<'static>> {
    let labelled = |style, label: String, text: &str| {
        let text = abridge(text, width.saturating_sub(label.len())).into_owned();
        Line::from(vec![span(style, label), span(PLAIN, text)])
    };
    let mut lines = vec![labelled(STRONG, "$ ".into(), &row.text)];
    let label = row.change_id.as_ref().map_or("changed: ".into(), |id| format!("change {id}: "));
    lines.extend((row.change_id.is_some() || !row.changed.is_empty()).then(|| labelled(CAUTION, label, &row.changed)));
    let at = view.denial % row.denials.len().max(1);
    if let Some(denial) = row.denials.get(at) {
        lines.push(labelled(BAD, format!("denied, {} of {}: ", at + 1, row.denials.len()), &describe_attempt(denial)));
        lines.push(labelled(PLAIN, "  ".into(), &denial.reason));
        // The owner grants just this, so it is not cut in the middle.
        lines.extend(denial.remedy.iter().flat_map(|remedy| wrapped(STRONG, &format!("  {remedy}"), width as u16)));
    }
    lines
}
