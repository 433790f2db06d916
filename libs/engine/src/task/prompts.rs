//! What an agent is told. The task comes first and unchanged, so that a `cmd:` agent can rely on
//! its first lines.

use regatta_proto::{
    AttemptSpec, DirectionKind, JobKind, JobRecord, Judge, Purpose, Session, TaskKind, Topic,
};

use super::TaskFacts;
use super::state::Directed;

pub(super) const MAX_TASK_CHARS: usize = 16 << 10;
const BUGFIX: &str = "This is a bug fix. Add a test, among those that the checks run, that fails without your change \
                      and passes with it. That is measured, and work without one cannot win.";
const WITH_A_TEST: &str = "Where a test can show the change, add or update one, among those that the checks run, so \
    that it fails without your change and passes with it.";
const FAIR_PLAY: &str = "Where the task changes or removes what an existing test covers, change or remove that test with \
    it. Do not weaken, skip or delete any other test, nor edit the checks' own settings, in order to pass. If you remove or \
    change an exported symbol and have to leave callers behind, end with a line `BREAKING: <symbol> <the reason>`. If you \
    cannot do the task, write {\"status\": \"failed\", \"summary\": \"WHY\"} to the file that $REGATTA_RESULT names.";
const MESSAGE: &str = "End your last message with a commit message for your whole change, in a code block labelled \
    commit-message. Write it in the style of this repository's `git log`, and say what changed and why.";
const UNATTENDED: &str = "Work in the current directory and leave your changes there; there is no need to commit. Use \
    $TMPDIR for scratch files. Before you end, wait for or stop whatever you have started in the background. Decide for \
    yourself whatever you can. Only if you cannot go on without a person's answer, \
    write {\"status\": \"question\", \"question\": \"...\"} to the file that $REGATTA_RESULT names, or put it in your last \
    message in a code block labelled regatta-result, and stop.\n";
const DATABASE: &str = "`regatta sql 'STATEMENT'` runs SQL on the project's PostgreSQL database. That is read-only, unless \
    the user has granted writes.";
pub(super) const MOVED: &str =
    "Your working directory may have changed, so use no absolute path from before.\n";
const FORKED: &str = "\nThe conversation so far was in the user's checkout. You are now alone in a copy of it, the current \
    directory, and cannot write to the paths from before.\n";
const INTERRUPTED: &str = "An earlier run at this task was interrupted. Whatever it had changed is still here: look at \
    `git status`, and carry on from there.\n";

impl<'a> TaskFacts<'a> {
    pub(super) fn prompt(self, attempt: &AttemptSpec) -> String {
        let addition = self.addition(&attempt.id);
        if let Some(addition) = addition.filter(|addition| Judge::wrote_test(&addition.id)) {
            return self.judges_prompt(&addition.briefing);
        }
        let checks: Vec<String> =
            self.spec.checks.iter().map(|check| format!("    {check}")).collect();
        let checks = checks.join("\n");
        let mut parts: Vec<String> =
            addition.iter().map(|addition| addition.briefing.clone()).collect();
        parts.extend(self.earlier_shortfalls(&attempt.id).cloned());
        parts.extend(
            self.member()
                .map(|member| member.briefing.clone())
                .filter(|briefing| !briefing.is_empty()),
        );
        if addition.is_some_and(|addition| addition.purpose() == Purpose::Tests) {
            parts.push(format!(
                "Your tests have to be among those that these commands run:\n{checks}"
            ));
        } else {
            let kind = match self.task().kind() {
                TaskKind::Unspecified if self.task().is_read_only() || checks.is_empty() => None,
                TaskKind::Unspecified => Some(WITH_A_TEST),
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
            if !self.task().is_read_only() {
                parts.extend([FAIR_PLAY, MESSAGE].map(str::to_owned));
            }
        }
        parts.extend(
            self.spec.access.iter().filter(|access| access.sql).map(|_| DATABASE.to_owned()),
        );
        let folder = Some(&self.spec.folder).filter(|folder| !folder.is_empty());
        parts.extend(folder.map(|folder| {
            format!("The user wrote the task in the folder {folder}/, so its paths may be from there. You start at the repository's root.")
        }));
        parts.push(UNATTENDED.to_owned());
        self.after_the_task(&parts.join("\n\n"))
    }

    /// The session that an attempt's next run goes on from, and what it is told there.
    pub(super) fn conversation(self, attempt: &AttemptSpec) -> Option<(Session, String)> {
        let Some((index, session)) = self.session(&attempt.id) else {
            let needs_it = self.addition(&attempt.id).is_none() || Judge::wrote_test(&attempt.id);
            let given = self.given_session().filter(|_| needs_it)?;
            let sequel = self.prompt(attempt) + FORKED + &self.history(&attempt.id);
            return Some((given, sequel));
        };
        let unheard = self.told(&attempt.id).filter(|directed| directed.first_job as usize > index);
        let news: String = unheard.map(|told| self.words(told, &attempt.id)).collect();
        Some((
            session.clone(),
            format!("{}\n{MOVED}", if news.is_empty() { INTERRUPTED } else { &news }),
        ))
    }

    /// The user's conversation, which the task may refer to.
    pub(super) fn given_session(self) -> Option<Session> {
        Some(Session { key: self.state.session_key.clone(), ..self.spec.session.clone()? })
    }

    /// An attempt's latest session, and the index of the job that left it.
    pub fn session(self, attempt_id: &str) -> Option<(usize, &'a Session)> {
        let mut runs = self
            .state
            .jobs
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, job)| job.kind() == JobKind::Attempt && job.attempt_id == attempt_id);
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
                        .find(|(_, words)| !words.is_empty())
                        .map(|(what, words)| format!("{what}: {words}\n")),
                );
            }
            history += &format!("\n{}", self.words(told, attempt_id));
            from = told.first_job as usize;
        }
        match last_run(&self.state.jobs[from..]).filter(|_| self.candidate(attempt_id).is_some()) {
            Some(_) => format!("{history}\n{INTERRUPTED}"),
            None => history,
        }
    }

    /// Candidates are held to all that the user has said since, too.
    pub(super) fn judges_prompt(self, briefing: &str) -> String {
        let said = self.delivered_directions().map(|told| {
            format!(
                "The user has since said this, which is part of the task:\n\n{}\n\n",
                told.direction.text.trim_end()
            )
        });
        let checks: String =
            self.spec.checks.iter().map(|check| format!("    {check}\n")).collect();
        let checks = if checks.is_empty() {
            checks
        } else {
            format!("The project's checks are:\n{checks}\n")
        };
        self.after_the_task(&format!("{}{checks}{briefing}\n", said.collect::<String>()))
    }

    /// What an inspection reads a change against. It takes the first paragraph for the gist, so
    /// what the user has said since goes there.
    pub(super) fn task_in_short(self) -> String {
        let prompt = self.task().prompt.trim_start();
        let (gist, rest) = prompt.split_once("\n\n").unwrap_or((prompt.trim_end(), ""));
        let said = self.delivered_directions().flat_map(|told| ["\n", told.direction.text.trim()]);
        let whole = [gist].into_iter().chain(said).chain(["\n\n", rest]);
        whole.flat_map(str::chars).take(MAX_TASK_CHARS).collect()
    }

    /// Feedback comes with what the user has answered the judge, which no agent has heard.
    fn words(self, told: &Directed, attempt_id: &str) -> String {
        let is_for_the_judge = |other: &&Directed| {
            other.direction.kind() == DirectionKind::Answer
                && other.direction.attempt_ids.is_empty()
                && other.first_job <= told.first_job
                && told.direction.kind() == DirectionKind::Feedback
        };
        let answers = self.delivered_directions().filter(is_for_the_judge).map(|answer| {
            format!("\nThe user has also settled this question: {}\n", answer.direction.text)
        });
        let earlier = self.state.jobs[..told.first_job as usize].iter().rev();
        let mut runs =
            earlier.filter(|job| (job.kind(), &*job.attempt_id) == (JobKind::Attempt, attempt_id));
        let inspection = runs.next().and_then(|job| job.result.as_ref()?.inspection.as_ref());
        let refusals = inspection.iter().flat_map(|found| found.about(Topic::Hook));
        let refusals = refusals.map(|refusal| format!("\nYour work {}\n", refusal.message));
        own_words(told, attempt_id) + &answers.chain(refusals).collect::<String>()
    }

    fn after_the_task(self, text: &str) -> String {
        format!("{}\n\n---\n\n{text}", self.task().prompt.trim_end())
    }
}

fn own_words(Directed { direction, judged, .. }: &Directed, attempt_id: &str) -> String {
    let opening = match direction.kind() {
        DirectionKind::Answer => "The answer to your question is this. Carry on with it.",
        DirectionKind::Note => {
            "The user has sent a note to all who work on this. Carry on, and act on it."
        }
        _ => "The user has read your work, and has this feedback. Act on it.",
    };
    let judged = judged.get(attempt_id).map(|comments| {
        format!("\nA judge read your work, and gave it this chance in 100 of doing the task, for this reason:\n{comments}")
    });
    format!("{opening}\n\n{}\n{}", direction.text.trim_end(), judged.unwrap_or_default())
}
