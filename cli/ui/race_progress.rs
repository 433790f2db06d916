//! A running race: a live line for each attempt in a terminal, and plain lines anywhere else.

use std::time::Instant;

use console::{Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use regatta_proto::{Attempt, AttemptState, Mission, time};

use super::scoreboard::{attempt_state, colour, parked};
use super::{Printer, text};

const STATE_WIDTH: usize = "unverified".len();
const PLAIN_ACTION_WIDTH: usize = 100;
const QUESTION_WIDTH: usize = 75;

pub struct RaceProgress {
    printer: Printer,
    /// It was made for no attempts, and shows none that come later.
    is_quiet: bool,
    has_told_of_finish: bool,
    started: Instant,
    id_width: usize,
    /// The state and last action that each attempt was last shown with.
    shown: Vec<(AttemptState, String)>,
    pub live: Option<(MultiProgress, Vec<ProgressBar>)>,
}

impl RaceProgress {
    pub fn new(printer: Printer, mission: &Mission) -> Self {
        let racing = mission.tasks.iter().any(|task| task.verdict.is_none());
        let lines = MultiProgress::new();
        let fits = mission.attempts().count() < usize::from(Term::stderr().size().0);
        let live = (racing && fits && !lines.is_hidden()).then(|| {
            let bars = mission.attempts().map(|_| lines.add(bar())).collect();
            (lines, bars)
        });
        Self {
            printer,
            is_quiet: mission.attempts().next().is_none(),
            has_told_of_finish: false,
            started: Instant::now(),
            id_width: mission.attempts().map(|attempt| attempt.id.len()).max().unwrap_or_default(),
            shown: mission
                .attempts()
                .map(|attempt| (attempt.state(), last_action(attempt)))
                .collect(),
            live,
        }
    }

    pub fn show(&mut self, mission: &Mission) {
        for (index, attempt) in mission.attempts().enumerate().filter(|_| !self.is_quiet) {
            if index == self.shown.len() {
                self.shown.push(Default::default());
                self.id_width = self.id_width.max(attempt.id.len());
                self.live.iter_mut().for_each(|(lines, bars)| bars.push(lines.add(bar())));
            }
            let (id, state, action) = (
                format!("{:1$}", attempt.id, self.id_width),
                attempt_state(attempt),
                last_action(attempt),
            );
            let state = format!("{state:STATE_WIDTH$}");
            if let Some((_, bars)) = &self.live {
                let state = colour(attempt, style(state).for_stderr());
                let action = style(text::safe(&action)).for_stderr().dim();
                bars[index].set_message(format!(
                    "  {id}  {state}  {:>6}  {:>11}  {action}",
                    elapsed(attempt),
                    spending(attempt)
                ));
            } else if self.shown[index] != (attempt.state(), action.clone()) {
                let action_shown = text::clipped(&action, PLAIN_ACTION_WIDTH);
                let line = format!(
                    "{:>7}  {id}  {state}  {action_shown}",
                    text::duration(self.started.elapsed())
                );
                self.printer.note(line.trim_end());
                self.shown[index] = (attempt.state(), action);
            }
        }
        let has_parked = mission.attempts().any(|attempt| attempt.state() == AttemptState::Parked);
        if has_parked && !self.is_quiet && !std::mem::replace(&mut self.has_told_of_finish, true) {
            self.say(&format!(
                "`regatta finish {}` decides without the attempts that are parked.",
                mission.id
            ));
        }
    }

    /// Prints a line without tearing the live ones.
    pub fn say(&self, message: &str) {
        match &self.live {
            Some((lines, _)) => lines.suspend(|| {
                // The terminal has echoed "^C".
                let _ = Term::stderr().clear_line();
                self.printer.note(message);
            }),
            None => self.printer.note(message),
        }
    }
}

impl Drop for RaceProgress {
    fn drop(&mut self) {
        self.live.iter().flat_map(|(_, bars)| bars).for_each(ProgressBar::finish_and_clear);
    }
}

fn bar() -> ProgressBar {
    ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{wide_msg}").expect("the template is valid"))
}

pub fn last_action(attempt: &Attempt) -> String {
    match (&attempt.failure, &attempt.report) {
        (Some(failure), _) => failure.message.clone(),
        _ if !attempt.question.is_empty() => {
            format!("{} (see `regatta answer`)", text::clipped(&attempt.question, QUESTION_WIDTH))
        }
        _ if let Some(parked) = parked(attempt) => parked,
        _ if !attempt.activity.is_empty() => attempt.activity.clone(),
        (None, Some(report)) if attempt.state() == AttemptState::Working => {
            report.last_action.clone()
        }
        _ => attempt
            .retrying_after
            .iter()
            .map(|limit| format!("to be tried again after a cooldown: {}", limit.message))
            .collect(),
    }
}

pub fn elapsed(attempt: &Attempt) -> String {
    let running = attempt.active_since.map(|since| time::between(since, time::now()));
    let worked = attempt.duration.map(|duration| time::to_std(Some(duration)));
    running.into_iter().chain(worked).reduce(|a, b| a + b).map(text::duration).unwrap_or_default()
}

/// The cost once an agent has told it, and its tokens until then.
fn spending(attempt: &Attempt) -> String {
    match attempt.report.as_ref().and_then(|report| report.usage) {
        Some(usage) if usage.cost_micro_usd.is_some() => text::cost(usage),
        Some(usage) => format!("{} tok", text::tokens(usage)),
        None => String::new(),
    }
}
