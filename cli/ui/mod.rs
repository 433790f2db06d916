//! Everything that a person sees. Standard output is for results, standard error for the rest.
//!
//! Text from users, agents and tools passes through [`text::safe`] on its way here, so that it
//! cannot move the cursor or retitle the window.

mod budget;
mod directions;
pub mod fanout;
mod graph;
mod graph_progress;
mod pager;
mod progress;
pub mod pull_request;
mod race;
mod race_progress;
mod rehearsal;
pub mod replay;
pub mod rows;
mod scoreboard;
mod scorecard;
mod sheet;
mod steps;
mod table;
mod terms;

use std::io::Write;

use console::style;
use regatta_proto::Mission;
use serde::Serialize;
use serde_json::json;

pub use directions::{announce_round, fate_of_note};
pub use graph::{task, tasks_of};
pub use pager::Pager;
pub use progress::Progress;
use regatta_client::error::{Error, Exit};
pub use regatta_client::status::has_landed;
pub use regatta_client::text;
pub use rehearsal::rehearse;
pub use scoreboard::{
    attempt_state, cost as cost_of, heading, mission_state, question, scoreboard_of,
};
pub use scorecard::scorecards;
pub use steps::remark;
pub use table::{Table, csv, csv_line, markdown_line};
pub use terms::{announce, terms};

/// Decides what is printed, and where. A reader that has gone away is no error.
#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// A command's result: `document` with `--json`, and `text` without.
    pub fn result(self, document: &impl Serialize, text: &str) {
        match serde_json::to_string_pretty(document) {
            Ok(document) if self.json => write_line(std::io::stdout(), &document),
            _ => write_line(std::io::stdout(), text),
        }
    }

    /// A mission as the result. With `--json`, people still get the scoreboard on standard error.
    pub fn mission(self, mission: &Mission) {
        self.mission_with(mission, "");
    }

    /// The same, with the candidates' scorecards in it.
    pub fn mission_with(self, mission: &Mission, scorecards: &str) {
        let scoreboard = render(mission, scorecards);
        if self.json {
            write_line(std::io::stderr(), &console::strip_ansi_codes(&scoreboard));
        }
        self.result(mission, &scoreboard);
        self.hold(mission);
    }

    /// Says why a mission is stuck, if it is.
    pub fn hold(self, mission: &Mission) {
        if let Some(hold) = &mission.hold {
            self.complain(
                if Exit::from(mission) == Exit::NoResult { "held" } else { "error" },
                &hold.message,
                &hold.hint,
            );
        }
    }

    pub fn note(self, message: &str) {
        write_line(std::io::stderr(), &text::safe(message));
    }

    /// Like [`Self::note`], for several lines.
    pub fn notes(self, lines: &str) {
        write_line(std::io::stderr(), &text::safe_lines(lines));
    }

    /// Asks at the terminal. Anything but a yes is a no.
    pub fn confirm(self, question: &str) -> std::io::Result<bool> {
        write!(std::io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn warning(self, message: &str) {
        write_line(
            std::io::stderr(),
            &format!("{}: {}", style("warning").for_stderr().yellow().bold(), text::safe(message)),
        );
    }

    pub fn error(self, error: &Error) {
        self.error_document(error);
        self.complain("error", &error.message, &error.hint);
    }

    /// With `--json`, even a failure is one document.
    pub fn error_document(self, Error { exit, message, hint, .. }: &Error) {
        if self.json {
            self.result(
                &json!({"error": {"status": *exit as u8, "message": message, "hint": hint}}),
                "",
            );
        }
    }

    fn complain(self, label: &str, message: &str, hint: &str) {
        write_line(
            std::io::stderr(),
            &format!("{}: {}", style(label).for_stderr().red().bold(), text::safe(message)),
        );
        if !hint.is_empty() {
            write_line(
                std::io::stderr(),
                &format!("{}: {}", style("hint").for_stderr().cyan().bold(), text::safe(hint)),
            );
        }
    }
}

/// A mission of any kind as text, with a race's `scorecards` in it.
fn render(mission: &Mission, scorecards: &str) -> String {
    if mission.tally.is_some() {
        fanout::render(mission, &[])
    } else if mission.graph.is_some() {
        graph::render(mission)
    } else {
        race::render(mission, scorecards)
    }
}

/// The same with all the evidence, and without colours.
pub fn plain(mission: &Mission) -> String {
    let cards = mission.tasks.first().map(|task| scorecards(task, None)).unwrap_or_default();
    console::strip_ansi_codes(&render(mission, &cards)).into_owned()
}

fn write_line(mut stream: impl Write, line: &str) {
    let _ = stream.write_all(format!("{line}\n").as_bytes());
}

/// The outcome of a write, unless it failed only because the output went into `head` or the like.
pub fn unless_reader_left(written: std::io::Result<()>) -> std::io::Result<()> {
    written.or_else(|error| {
        if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
    })
}
