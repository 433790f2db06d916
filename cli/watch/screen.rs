//! Drawing the full-screen view. It makes sense without colour, which `NO_COLOR` turns off.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};
use regatta_inspect::display::{self, File, Token};
use regatta_proto::{Attempt, AttemptState, Task, time};

use super::{TABS, Tab, View};
use crate::ui::{self, text};
use regatta_client::selection;

const HELP: &str =
    "←→ attempt  tab view  ↑↓ scroll  c continue  a answer  f finish  p pick  l land  q quit";
const NARROWEST_PANE: u16 = 48;

pub fn draw(frame: &mut Frame, view: &mut View) {
    let rows =
        [Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
    let [heading, tabs, body, foot] = Layout::vertical(rows).areas(frame.area());
    frame.render_widget(text::safe(&ui::heading(&view.mission)).bold(), heading);
    let tab = |(number, (tab, name)): (usize, (Tab, &str))| match tab == view.tab {
        true => format!("[{number} {name}]").bold(),
        false => format!(" {number} {name} ").dim(),
    };
    frame.render_widget(
        Line::from_iter(
            (1..).zip(TABS.into_iter().zip(["Attempts", "Scoreboard", "Diff"])).map(tab),
        ),
        tabs,
    );
    match view.tab {
        Tab::Attempts if !view.attempts().is_empty() => panes(frame, view, body),
        Tab::Diff => {
            let block = view
                .attempts()
                .get(view.chosen)
                .map_or(Block::bordered(), |chosen| frame_of(view, *chosen));
            let lines = match view.diff.as_ref().map(|shown| &shown.1) {
                Some(Ok(files)) if !files.is_empty() => files.iter().flat_map(file).collect(),
                Some(Err(why)) => vec![text::safe(why).into()],
                _ => vec!["No change so far.".into()],
            };
            scrolled(frame, &mut view.scroll, lines, block, body);
        }
        _ => {
            let hold = view.mission.hold.iter().map(|hold| text::safe(&text::failure(hold)));
            let lines = hold
                .chain(ui::plain(&view.mission).lines().skip(2).map(str::to_owned))
                .map(Line::from)
                .collect();
            scrolled(frame, &mut view.scroll, lines, Block::bordered(), body);
        }
    }
    let last = match &view.prompt {
        Some(prompt) => {
            let line = text::safe(&format!(
                "{} {}▏",
                prompt.question,
                prompt.text.as_deref().unwrap_or_default()
            ));
            line.chars()
                .skip(line.chars().count().saturating_sub(foot.width.into()))
                .collect::<String>()
                .bold()
        }
        None if view.status.is_empty() => HELP.dim(),
        None => text::safe(&view.status).yellow(),
    };
    frame.render_widget(last, foot);
}

fn scrolled(frame: &mut Frame, scroll: &mut usize, mut lines: Vec<Line>, block: Block, area: Rect) {
    *scroll = (*scroll).min(lines.len().saturating_sub(usize::from(area.height) / 2));
    frame.render_widget(
        Paragraph::new(lines.split_off(*scroll)).wrap(Wrap { trim: false }).block(block),
        area,
    );
}

fn panes(frame: &mut Frame, view: &View, area: Rect) {
    let panes = view.panes();
    let across =
        usize::from(area.width / NARROWEST_PANE).clamp(1, if panes.len() == 4 { 2 } else { 3 });
    let even = |count: usize| vec![Constraint::Fill(1); count];
    for (row, area) in panes
        .chunks(across)
        .zip(Layout::vertical(even(panes.len().div_ceil(across))).split(area).iter())
    {
        for ((number, (task, attempt)), area) in
            row.iter().zip(Layout::horizontal(even(row.len())).split(*area).iter())
        {
            let log =
                view.logs.get(&(task.id.clone(), attempt.id.clone())).map_or("", |log| &log.1);
            let standing = task
                .verdict
                .iter()
                .flat_map(|verdict| &verdict.standings)
                .find(|standing| standing.attempt_id == attempt.id);
            let fate = [
                Some(&attempt.question),
                attempt.failure.as_ref().map(|failure| &failure.message),
                standing.map(|standing| &standing.reason),
                Some(&attempt.activity),
            ];
            let fate = fate
                .into_iter()
                .flatten()
                .find(|words| !words.is_empty())
                .map(|words| Line::from(format!("» {}", text::safe(words)).bold()));
            let mut lines: Vec<Line> =
                log.lines().map(|line| text::safe(line).into()).chain(fate).collect();
            let lines =
                lines.split_off(lines.len().saturating_sub(area.height.saturating_sub(2).into()));
            let border =
                if *number == view.chosen { BorderType::Thick } else { BorderType::Rounded };
            frame.render_widget(
                Paragraph::new(lines).block(frame_of(view, (task, attempt)).border_type(border)),
                *area,
            );
        }
    }
}

/// With the attempt's name and state above, and its figures below.
fn frame_of(view: &View, (task, attempt): (&Task, &Attempt)) -> Block<'static> {
    let colour = match attempt.state() {
        AttemptState::Passed => Color::Green,
        AttemptState::Rejected | AttemptState::Ineligible | AttemptState::Failed => Color::Red,
        AttemptState::Working | AttemptState::Checking | AttemptState::Preparing => Color::Cyan,
        _ => Color::Yellow,
    };
    let name = selection::name(&view.mission, task, attempt);
    let mark = if task.winner == attempt.id { "* " } else { "" };
    let took = attempt
        .active_since
        .map(|since| time::between(since, time::now()))
        .or(attempt.duration.map(|duration| time::to_std(Some(duration))));
    let figures = [
        attempt.candidate.as_ref().and_then(|candidate| candidate.stat).map(text::change),
        took.map(text::duration),
        ui::cost_of([attempt]),
    ];
    Block::bordered()
        .title(Line::from(vec![
            format!(" {mark}{name} ").bold(),
            format!("{} ", ui::attempt_state(attempt)).fg(colour),
        ]))
        .title_bottom(
            Line::from_iter(figures.into_iter().flatten().map(|figure| format!(" {figure} ")))
                .right_aligned(),
        )
}

fn file(file: &File) -> Vec<Line<'static>> {
    let heading =
        Line::from(text::safe(&format!("{}  {}", file.path, file.notes.join(", "))).bold());
    let hunks =
        file.hunks.iter().flatten().flat_map(|hunk| hunk.iter().map(line).chain([Line::default()]));
    [heading].into_iter().chain(hunks).collect()
}

fn line(line: &display::Line) -> Line<'static> {
    let (sign, style) = match (line.old, line.new) {
        (None, _) => ('+', Style::new().green()),
        (_, None) => ('-', Style::new().red()),
        _ => (' ', Style::new()),
    };
    let span = |(text, token, is_changed): &(String, Token, bool)| {
        let span = Span::styled(text::safe(&text.replace('\t', "    ")), style);
        match token {
            _ if *is_changed => span.reversed(),
            Token::Keyword => span.bold(),
            Token::Comment | Token::Omitted => span.dim(),
            _ => span,
        }
    };
    let margin = [
        format!("{:>5} ", line.new.or(line.old).unwrap_or(0)).dim(),
        Span::styled(format!("{sign} "), style),
    ];
    Line::from_iter(margin.into_iter().chain(line.spans.iter().map(span)))
}
