//! What an agent is told. The task comes first and unchanged, so that a `cmd:` agent can rely on
//! its first lines.

use regatta_proto::{
    AttemptSpec, Direction, DirectionKind, JobKind, JobRecord, Purpose, Session, TaskKind,
};

use super::Race;

const BUGFIX: &str = "This is a bug fix. Add a test, among those that the checks run, that fails without your change \
                      and passes with it. That is measured, and work without one cannot win.";
const FAIR_PLAY: &str = "Work cannot win if it deletes, skips or empties an existing test, or passes only by editing the \
    checks' own scripts or settings. Nor can it if it removes or changes an exported symbol and leaves callers behind, \
    unless your last message has a line `BREAKING: <symbol> <the reason>`.";
const UNATTENDED: &str = "Work in the current directory and leave your changes there; there is no need to commit. Use \
    $TMPDIR for scratch files. Decide for yourself whatever you can. Only if you cannot go on without a person's answer, \
    write {\"status\": \"question\", \"question\": \"...\"} to the file that $REGATTA_RESULT names, or put it in your last \
    message in a code block labelled regatta-result, and stop.\n";
const DATABASE: &str = "`regatta sql 'STATEMENT'` runs SQL on the project's PostgreSQL database. That is read-only, unless \
    the user has granted writes.";
const MOVED: &str =
    "Your working directory may have changed, so use no absolute path from before.\n";
const FORKED: &str = "\nThe conversation so far was in the user's checkout. You are now alone in a copy of it, the current \
    directory, and cannot write to the paths from before.\n";
const INTERRUPTED: &str = "An earlier run at this task was interrupted. Whatever it had changed is still here: look at \
    `git status`, and carry on from there.\n";

impl<'a> Race<'a> {
    pub(super) fn prompt(self, attempt: &AttemptSpec) -> String {
        let recruit = self.recruit(&attempt.id);
        let checks: Vec<String> =
            self.spec.checks.iter().map(|check| format!("    {check}")).collect();
        let checks = checks.join("\n");
        let mut parts: Vec<String> =
            recruit.iter().map(|recruit| recruit.briefing.clone()).collect();
        parts.extend(
            self.member().map(|member| member.briefing.clone()).filter(|it| !it.is_empty()),
        );
        if recruit.is_some_and(|recruit| recruit.purpose() == Purpose::Tests) {
            parts.push(format!(
                "Your tests have to be among those that these commands run:\n{checks}"
            ));
        } else {
            let kind = match self.task().kind() {
                TaskKind::Unspecified => None,
                TaskKind::Feature => Some("This is a new feature. Cover it with tests."),
                TaskKind::Bugfix => Some(BUGFIX),
                TaskKind::Refactor => Some("This is a refactoring. Behaviour must stay the same."),
                TaskKind::Docs => Some("This is about documentation. Change no behaviour."),
                TaskKind::Review => Some("This is a review. Report what you find."),
                TaskKind::Repair => {
                    Some("This is a repair. Put right the cause, and nothing else.")
                }
            };
            parts.extend(kind.map(str::to_owned));
            parts.extend(
                (!attempt.approach.is_empty())
                    .then(|| format!("Your approach: {}", attempt.approach)),
            );
            parts.extend((!checks.is_empty()).then(|| {
                format!(
                    "Your work has to pass these checks, run on a clean checkout of it:\n{checks}"
                )
            }));
            parts.extend((!self.task().is_read_only()).then(|| FAIR_PLAY.to_owned()));
        }
        parts.extend(self.spec.access.iter().filter(|it| it.sql).map(|_| DATABASE.to_owned()));
        parts.push(UNATTENDED.to_owned());
        self.after_the_task(&parts.join("\n\n"))
    }

    /// The session that an attempt's next run goes on from, and what it is told there.
    pub(super) fn conversation(self, attempt: &AttemptSpec) -> Option<(Session, String)> {
        let Some((index, session)) = self.session(&attempt.id) else {
            let given =
                self.spec.session.clone().filter(|_| self.recruit(&attempt.id).is_none())?;
            let sequel = self.prompt(attempt) + FORKED + &self.history(&attempt.id);
            return Some((Session { key: self.state.session_key.clone(), ..given }, sequel));
        };
        let unheard = self.told(&attempt.id).filter(|it| it.first_job as usize > index);
        let news: String = unheard.map(|it| words(&it.direction)).collect();
        Some((
            session.clone(),
            format!("{}\n{MOVED}", if news.is_empty() { INTERRUPTED } else { &news }),
        ))
    }

    /// An attempt's latest session, and the index of the job that left it.
    pub fn session(self, attempt_id: &str) -> Option<(usize, &'a Session)> {
        let mut runs = self
            .state
            .jobs
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, job)| job.attempt_id == attempt_id);
        runs.find_map(|(index, job)| Some((index, job.result.as_ref()?.session.as_ref()?)))
    }

    /// A summary of an attempt's earlier runs and of what it was told after each, for an agent without their session.
    pub(super) fn history(self, attempt_id: &str) -> String {
        let (mut history, mut from) = (String::new(), 0);
        let last_run = |jobs: &'a [JobRecord]| {
            let mut runs = jobs
                .iter()
                .rev()
                .filter(|job| job.kind() == JobKind::Attempt && job.attempt_id == attempt_id);
            runs.find_map(|job| job.result.as_ref())
        };
        for told in self.told(attempt_id) {
            if let Some(run) = last_run(&self.state.jobs[from..told.first_job as usize]) {
                history += "\nYou have worked on this before, and your changes are in the current directory.\n";
                let report = run.report.clone().unwrap_or_default();
                let said = [
                    ("You asked", &run.question),
                    ("You ended with", &report.summary),
                    ("You ended with", &report.last_action),
                ];
                history.extend(
                    said.iter()
                        .find(|(_, it)| !it.is_empty())
                        .map(|(what, it)| format!("{what}: {it}\n")),
                );
            }
            history += &format!("\n{}", words(&told.direction));
            from = told.first_job as usize;
        }
        match last_run(&self.state.jobs[from..]).filter(|_| self.candidate(attempt_id).is_some()) {
            Some(_) => format!("{history}\n{INTERRUPTED}"),
            None => history,
        }
    }

    pub(super) fn after_the_task(self, text: &str) -> String {
        format!("{}\n\n---\n\n{text}", self.task().prompt.trim_end())
    }
}

fn words(direction: &Direction) -> String {
    let opening = match direction.kind() {
        DirectionKind::Answer => "The answer to your question is this. Carry on with it.",
        DirectionKind::Note => {
            "The user has sent a note to all who work on this. Carry on, and act on it."
        }
        _ => "The user has read your work, and has this feedback. Act on it.",
    };
    format!("{opening}\n\n{}\n", direction.text.trim_end())
}
