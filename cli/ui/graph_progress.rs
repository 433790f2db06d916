//! A running graph: a line when a task starts or ends, and in a terminal live lines for those at work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use regatta_proto::{Mission, MissionState, Task, TaskPhase};

use super::fanout::Pace;
use super::graph::{colour, phase, tally};
use super::scoreboard::attempt_state;
use super::{Printer, race_progress, text};

const PHASE_WIDTH: usize = "awaiting answer".len();
const MAX_LIVE_LINES: usize = 12;
const DETAIL_WIDTH: usize = 160;
const COUNTS_EVERY: Duration = Duration::from_secs(2);

pub struct GraphProgress {
    printer: Printer,
    started: Instant,
    id_width: usize,
    /// Each task's phase and round, as last shown.
    shown: HashMap<String, (TaskPhase, u32)>,
    /// In the order in which they started.
    running: Vec<Task>,
    landed: String,
    has_waited: bool,
    has_seen_base: bool,
    /// For a fan-out, with when its counts last had a line of their own.
    pace: Option<(Pace, Instant)>,
    pub live: Option<ProgressBar>,
}

impl GraphProgress {
    pub fn new(printer: Printer, mission: &Mission) -> Self {
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{msg}").expect("the template is valid"));
        Self {
            printer,
            started: Instant::now(),
            id_width: mission.tasks.iter().map(|task| task.id.len()).max().unwrap_or_default(),
            shown: mission
                .tasks
                .iter()
                .map(|task| (task.id.clone(), (task.phase(), task.round)))
                .collect(),
            running: Vec::new(),
            landed: mission
                .landing
                .as_ref()
                .map(|landing| landing.commit.clone())
                .unwrap_or_default(),
            has_waited: false,
            has_seen_base: false,
            pace: mission.tally.as_ref().map(|tally| (Pace::new(tally), Instant::now())),
            live: Some(bar).filter(|bar| !bar.is_hidden()),
        }
    }

    /// `mission` may have only the tasks that have changed.
    pub fn show(&mut self, mission: &Mission) {
        let graph = mission.graph.clone().unwrap_or_default();
        if let Some(card) = graph.scorecard.as_ref().filter(|_| !self.has_seen_base) {
            self.has_seen_base = true;
            if let Some(check) = card.first_failed().filter(|_| graph.commit == card.base) {
                let (command, words) = (
                    text::clipped(&check.command, DETAIL_WIDTH),
                    text::last_words(&check.last_line),
                );
                self.say(&format!("warning: `{command}` already fails on the base, so only a task that mends that can win{words}"));
            }
        }
        for task in &mission.tasks {
            self.id_width = self.id_width.max(task.id.len());
            match (
                self.running.iter().position(|known| known.id == task.id),
                task.phase() == TaskPhase::Running,
            ) {
                (Some(at), true) => self.running[at] = task.clone(),
                (Some(at), false) => drop(self.running.remove(at)),
                (None, is_running) => self.running.extend(is_running.then(|| task.clone())),
            }
            let now = (task.phase(), task.round);
            // The last message of a large graph has every task, with some that were never mentioned.
            let is_news = self
                .shown
                .insert(task.id.clone(), now)
                .map_or(mission.state() == MissionState::Running, |before| before != now);
            if is_news && self.is_worth_a_line(task) {
                self.say_timed(&format!("{:2$}  {}", task.id, detail(task), self.id_width));
            }
        }
        if let Some(landing) = mission
            .landing
            .as_ref()
            .filter(|landing| !landing.commit.is_empty() && landing.commit != self.landed)
        {
            self.landed.clone_from(&landing.commit);
            self.say_timed(&format!(
                "landed on {}, which is now at {}",
                landing.target,
                text::short(&landing.commit)
            ));
        }
        if !std::mem::replace(&mut self.has_waited, graph.waits_for_others)
            && graph.waits_for_others
        {
            self.say_timed("waiting for another mission's lease or merge");
        }
        if let Some(((pace, said), tally)) = self.pace.as_mut().zip(mission.tally.as_ref()) {
            let line = pace.line(tally);
            if self.live.is_none() && said.elapsed() > COUNTS_EVERY {
                *said = Instant::now();
                self.say_timed(&line);
            }
            self.live.iter().for_each(|bar| bar.set_message(self.live_lines(&line)));
        } else if let Some(bar) = &self.live {
            let counts = graph.phases.iter().filter_map(|(name, count)| {
                Some((TaskPhase::from_str_name(name)?, *count as usize))
            });
            bar.set_message(self.live_lines(&tally(counts)));
        }
    }

    fn is_worth_a_line(&self, task: &Task) -> bool {
        match task.phase() {
            TaskPhase::Done
            | TaskPhase::Failed
            | TaskPhase::Reverted
            | TaskPhase::AwaitingPick
            | TaskPhase::AwaitingAnswer => true,
            TaskPhase::Running | TaskPhase::AwaitingLease | TaskPhase::Queued => {
                self.live.is_none()
            }
            _ => false,
        }
    }

    fn live_lines(&self, tally: &str) -> String {
        let (rows, columns) = Term::stderr().size();
        let attempts = self
            .running
            .iter()
            .flat_map(|task| task.attempts.iter().map(move |attempt| (task, attempt)));
        let lines = attempts.take(MAX_LIVE_LINES.min(usize::from(rows).saturating_sub(3))).map(
            |(task, attempt)| {
                let state =
                    colour(task, style(format!("{:10}", attempt_state(attempt))).for_stderr());
                let action =
                    style(text::safe(&race_progress::last_action(attempt))).for_stderr().dim();
                format!(
                    "  {:1$}  {2:10}  {state}  {3:>6}  {action}",
                    task.id,
                    self.id_width,
                    attempt.id,
                    race_progress::elapsed(attempt)
                )
            },
        );
        let all = lines.chain([format!("{:>7}  {tally}", text::duration(self.started.elapsed()))]);
        all.map(|line| console::truncate_str(&line, columns.into(), "…").into_owned())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn say_timed(&self, message: &str) {
        self.say(format!("{:>7}  {message}", text::duration(self.started.elapsed())).trim_end());
    }

    pub fn say(&self, message: &str) {
        match &self.live {
            Some(bar) => bar.suspend(|| self.printer.note(message)),
            None => self.printer.note(message),
        }
    }
}

impl Drop for GraphProgress {
    fn drop(&mut self) {
        self.live.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn detail(task: &Task) -> String {
    let words = match &task.failure {
        Some(failure) => text::clipped(&failure.message, DETAIL_WIDTH),
        None if task.phase() == TaskPhase::Running && task.round > 1 => {
            format!("round {}", task.round)
        }
        None => text::short(&task.commit).to_owned(),
    };
    format!("{:PHASE_WIDTH$}  {words}", phase(task))
}
