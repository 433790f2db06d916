//! Follows an agent's output line by line. No line, however odd, is an error.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use regatta_proto::{AgentReport, Denial, Failure};
use serde_json::Value;

use crate::json::text;
use crate::tally::Tally;
use crate::{Kind, acp, claude, codex, gemini, opencode, refusal, session};

const MAX_LINE_CHARS: usize = 200;
const MAX_SUMMARY_CHARS: usize = 4000;
/// An error is often followed by a line or two of advice.
const LAST_LINES: usize = 3;
const MAX_DENIED_TOOLS: usize = 20;
const MAX_DRAFT_BYTES: usize = 4 << 20;

/// What an agent's output has shown so far.
pub struct Transcript {
    pub(crate) kind: Kind,
    worktree: String,
    pub(crate) report: AgentReport,
    pub(crate) failure: Option<Failure>,
    /// Set by any failure, even one of a subagent's that the run went on from.
    has_erred: bool,
    /// When the usage limit that it has reached is reset, if an event has said.
    pub(crate) reset_time: Option<regatta_proto::time::Timestamp>,
    pub(crate) tally: Tally,
    /// The run goes on from an earlier session, whose usage some of its figures include.
    pub(crate) is_forked: bool,
    pub(crate) started: bool,
    pub(crate) answered: bool,
    pub(crate) used_tools: bool,
    pub(crate) concluded: bool,
    /// What it has started that has not ended, by its id for each.
    pub(crate) running: BTreeMap<String, String>,
    last_lines: VecDeque<String>,
    closing_message: String,
    /// The pieces so far of a message that comes in pieces.
    draft: String,
}

impl Transcript {
    /// An empty transcript. Paths under `worktree` are shown relative to it.
    pub fn new(kind: Kind, worktree: Option<&Path>) -> Self {
        let worktree = worktree.map(|path| format!("{}/", path.display())).unwrap_or_default();
        Self {
            kind,
            worktree,
            report: AgentReport::default(),
            failure: None,
            has_erred: false,
            reset_time: None,
            tally: Tally::default(),
            is_forked: false,
            started: false,
            answered: false,
            used_tools: false,
            concluded: false,
            running: BTreeMap::new(),
            last_lines: VecDeque::new(),
            closing_message: String::new(),
            draft: String::new(),
        }
    }

    /// Reads one line, and returns what a person would want to see of it.
    pub fn read(&mut self, line: &str) -> Vec<String> {
        let event =
            || serde_json::from_str::<Value>(line).ok().filter(|event| event["type"].is_string());
        let notes = match self.kind {
            Kind::Claude => event().map(|event| claude::read(self, &event)),
            Kind::Codex => event().map(|event| codex::read(self, &event)),
            Kind::Gemini => event().map(|event| gemini::read(self, &event)),
            Kind::OpenCode => event().map(|event| opencode::read(self, &event)),
            Kind::Acp => event().map(|event| acp::read(self, &event)),
            _ => None,
        };
        let mut notes = notes.unwrap_or_else(|| vec![line.to_owned()]);
        if !self.worktree.is_empty() {
            notes.iter_mut().for_each(|note| *note = note.replace(&self.worktree, ""));
        }
        if let Some(action) =
            notes.iter().rev().map(|note| one_line(note)).find(|line| !line.is_empty())
        {
            self.last_lines.truncate(LAST_LINES - 1);
            self.last_lines.push_front(action.clone());
            self.report.last_action = action;
        }
        notes
    }

    /// Gemini CLI tells its provider's HTTP status only by its own, which is the low byte of that.
    pub fn exited(&mut self, code: i32) {
        let status = [401, 403, 429]
            .into_iter()
            .find(|status| self.kind == Kind::Gemini && status % 256 == code);
        if let Some((status, failure)) = status.zip(self.failure.clone()) {
            self.fail(Some(status as u64), &failure.message);
        }
    }

    /// After a run in a pane, which printed a screen and no events: finds its session in `home`.
    pub fn read_session(&mut self, home: &Path, worktree: &Path) {
        self.last_lines.clear();
        self.report.last_action.clear();
        if let Some((_, id)) = session::latest(self.kind, home, worktree) {
            (self.started, self.report.session_id) = (true, id);
        }
    }

    /// Says which model the run was started with, if any was named, and whether it is a fork.
    pub fn expect(&mut self, model: &str, is_forked: bool) {
        (self.report.model, self.is_forked) = (model.to_owned(), is_forked);
    }

    /// Whether the agent got as far as opening its session.
    pub fn has_started(&self) -> bool {
        self.started
    }

    /// The session and last action so far. Usage takes prices, and so is apart.
    pub fn report(&self) -> &AgentReport {
        &self.report
    }

    /// The failure that the agent reported, whatever its exit status will be.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The rate limit or failed login that its last words seem to tell of. This is a guess from
    /// plain text, for an agent that reported no failure and yet did not succeed.
    pub fn refusal(&self) -> Option<Failure> {
        let mut lines = self.last_lines.iter().filter(|_| !(self.concluded && self.used_tools));
        lines.find_map(|line| Some(refusal::failure(refusal::status_in(line)?, line, self.kind)))
    }

    /// The whole of what the report has as its summary.
    pub fn closing_message(&self) -> &str {
        &self.closing_message
    }

    /// Whether the agent's model has replied. A `cmd:` agent does not say.
    pub fn was_answered(&self) -> bool {
        self.answered
    }

    /// Whether the agent has given its result, and has nothing left to do but exit.
    pub fn has_concluded(&self) -> bool {
        self.concluded && self.running.is_empty()
    }

    /// Whether it has concluded, and neither it nor a subagent of its has met an error on the way.
    pub fn went_smoothly(&self) -> bool {
        self.has_concluded() && !self.has_erred
    }

    /// A command or a subagent that it has started, and that has not ended.
    pub fn unfinished(&self) -> Option<&str> {
        self.running.values().next().map(String::as_str)
    }

    /// Counts a call of a tool that was denied, and returns a note of it.
    pub(crate) fn deny(&mut self, tool: &str, hint: &str) -> String {
        let (tool, denials) = (one_line(tool), &mut self.report.denials);
        let note = format!("was denied the use of {tool}");
        match denials.iter().position(|denial| denial.tool == tool) {
            Some(at) => denials[at].count += 1,
            None if denials.len() < MAX_DENIED_TOOLS => {
                denials.push(Denial { tool, count: 1, hint: one_line(hint) })
            }
            None => {}
        }
        note
    }

    /// Adds a piece to the message that is coming.
    pub(crate) fn continue_message(&mut self, piece: &str) {
        if self.draft.len() < MAX_DRAFT_BYTES {
            self.draft += piece;
        }
    }

    /// Takes the pieces so far as a whole message, and returns it as a note.
    pub(crate) fn end_message(&mut self) -> Vec<String> {
        let message = std::mem::take(&mut self.draft);
        if message.is_empty() {
            return Vec::new();
        }
        self.answered = true;
        self.summarize(&message);
        vec![message]
    }

    pub(crate) fn summarize(&mut self, message: &str) {
        message.clone_into(&mut self.closing_message);
        self.last_lines = [one_line(message)].into();
        self.report.summary = message.trim().chars().take(MAX_SUMMARY_CHARS).collect();
    }

    pub(crate) fn fail(&mut self, http_status: Option<u64>, message: &str) {
        let status = http_status.or_else(|| refusal::status_in(message));
        self.has_erred = true;
        let mut failure = refusal::failure(status.unwrap_or_default(), message, self.kind);
        if failure.kind() == regatta_proto::FailureKind::RateLimit {
            // An event has it to the second, and an earlier message may have been longer.
            let earlier = self.failure.as_ref().and_then(|earlier| earlier.reset_time);
            failure.reset_time = self.reset_time.or(failure.reset_time).or(earlier);
        }
        self.failure = Some(failure);
    }
}

/// The first line of `text` that is not blank, cut to a length that suits a message.
pub fn one_line(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// A tool's call in one line: its name, and the argument that says most.
pub(crate) fn call(tool: &Value, arguments: &Value) -> String {
    let telling = ["command", "file_path", "filePath", "pattern", "url"]
        .iter()
        .find_map(|key| arguments[key].as_str());
    format!("{} {}", text(tool), telling.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_lines_are_plain_text() {
        for kind in Kind::ALL {
            let mut transcript = Transcript::new(kind, None);
            for line in
                ["", "[1, 2]", r#"{"type": 7}"#, r#"{"type": "result""#, "warning: slow", "  "]
            {
                assert_eq!(transcript.read(line), [line]);
            }
            assert_eq!(
                (transcript.report().last_action.as_str(), transcript.failure()),
                ("warning: slow", None)
            );
        }
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        assert_eq!(one_line(&"日".repeat(999)), "日".repeat(MAX_LINE_CHARS) + "…");
    }
}
