//! What a person should hear of. Each has an id that follows from its cause, so it is sent once.

use regatta_proto::hash;
use std::time::Duration;

use regatta_proto::{Cause, FailureKind, JobKind, MissionState, Notification, Outcome, time};

use super::{Halt, TaskFacts, title};

/// A shorter wait for a usage limit is not worth a notification.
const LONG_WAIT: Duration = Duration::from_secs(60);

/// A notification whose id stands for `occasion`.
pub fn alert(cause: Cause, occasion: &str, text: String) -> Notification {
    let id = format!("msg_{:.32}", hash::sha256(format!("{} {occasion}", cause.as_str_name())));
    Notification { id, cause: cause.into(), text, ..Notification::default() }
}

impl TaskFacts<'_> {
    /// All that hold now.
    pub fn alerts(self) -> Vec<Notification> {
        let (id, task_id) = (self.mission_id, &self.task().id);
        let task = if self.member().is_some() { format!("{task_id}/") } else { String::new() };
        let round = format!("{id} {task_id} {}", self.round_number());
        let mut alerts = Vec::new();
        let is_undecided = (self.state.pick.is_none() || self.awaits_person())
            && self.state.halt() != Halt::Cancelled;
        let undecided =
            self.state.verdict.as_ref().filter(|_| is_undecided && self.task().case().is_none());
        let view = undecided.map(|_| self.view()).unwrap_or_default();
        let mut add = |cause, occasion: &str, attempt_id: &str, what: String| {
            let text = format!("Regatta mission {id} ({}): {what}", self.title());
            let (mission_id, task_id, attempt_id) =
                (id.to_owned(), task_id.clone(), attempt_id.to_owned());
            alerts.push(Notification {
                mission_id,
                task_id,
                attempt_id,
                assurance: view.assurance.clone(),
                ..alert(cause, occasion, text)
            });
        };

        let first = if view.winner.is_empty() { "leader" } else { "winner" };
        let how_sure = view
            .assured()
            .map(|(assurance, _)| format!("the {first} is {}, and ", assurance.name()))
            .unwrap_or_default();
        match undecided {
            Some(verdict) if verdict.outcome() == Outcome::NoSurvivor => {
                add(
                    Cause::NothingPickable,
                    &round,
                    "",
                    format!("no attempt survived. See `regatta show {id}`."),
                );
            }
            Some(_) => match view.open_question() {
                Some(question) => {
                    let (asks, to) =
                        (title(&question.text).unwrap_or_default(), task.trim_end_matches('/'));
                    let to = if to.is_empty() { String::new() } else { format!(" --to {to}") };
                    let answers = question
                        .answers()
                        .map(|(answer, choice)| format!("{answer}: {}", choice.behaviour));
                    let answers = answers.collect::<Vec<_>>().join("; ");
                    let text = format!(
                        "{how_sure}the judge asks: {asks} ({answers}) Run `regatta answer {id}{to} ANSWER`."
                    );
                    add(Cause::AnswerNeeded, &round, "", text);
                }
                None => {
                    let text = format!(
                        "{how_sure}a pick is needed. Run `regatta pick {id} {task}ATTEMPT`."
                    );
                    add(Cause::PickNeeded, &round, "", text);
                }
            },
            None => {}
        }
        if let Some((cause, what)) = self.ending() {
            add(cause, &format!("{round} {what}"), "", what);
        }
        for attempt in self.attempt_specs().map(|spec| &spec.id) {
            if let Some((question, job)) =
                self.question(attempt).zip(self.jobs(JobKind::Attempt, attempt).next_back())
            {
                let (question, to) =
                    (title(question).unwrap_or_default(), format!("--to {task}{attempt}"));
                add(
                    Cause::AnswerNeeded,
                    &job.id,
                    attempt,
                    format!("{attempt} asks: {question} Run `regatta answer {id} {to} TEXT`."),
                );
            }
        }
        let jobs = self.state.jobs.iter().skip(self.round_start());
        for (job, result) in jobs.filter_map(|job| Some((job, job.result.as_ref()?))) {
            let attempt = &job.attempt_id;
            let failure = result.failure.clone().unwrap_or_default();
            let wait = failure.reset_time.zip(job.finish_time);
            if let Some((reset, _)) =
                wait.filter(|(reset, now)| time::between(*now, *reset) > LONG_WAIT)
            {
                let (reset, task) = (time::to_minute(reset), task.trim_end_matches('/'));
                let task = if task.is_empty() { String::new() } else { format!(" --task {task}") };
                let text = format!(
                    "{attempt} has reached a usage limit, and waits until {reset}. `regatta finish {id}{task}` decides without it."
                );
                add(Cause::Parked, &job.id, attempt, text);
            }
            if result.stopped_by_budget || failure.kind() == FailureKind::Budget {
                let occasion = format!("{round} {}", self.purse(attempt));
                add(
                    Cause::BudgetReached,
                    &occasion,
                    attempt,
                    format!("{attempt} has spent its share of the budget."),
                );
            }
            if !result.kept_worktree.is_empty() {
                let (path, host) = (&result.kept_worktree, &job.host);
                add(
                    Cause::WorktreeKept,
                    &job.id,
                    attempt,
                    format!(
                        "the work of {attempt} was not captured. It is in {path} on the host {host}."
                    ),
                );
            }
        }
        if let Some(failure) = self
            .member()
            .and_then(|member| member.failure.as_ref())
            .filter(|failure| failure.kind() == FailureKind::Budget)
        {
            add(Cause::BudgetReached, &round, "", format!("{}.", failure.message));
        }
        alerts
    }

    /// How a race has ended or got stuck, unless the person who would be told has just picked its winner.
    fn ending(self) -> Option<(Cause, String)> {
        let id = self.member().is_none().then_some(self.mission_id)?;
        match self.status() {
            (MissionState::Complete, _) => {
                let winner = &self.state.pick.as_ref().filter(|pick| !pick.by_person)?.attempt_id;
                let assurance = self.state.verdict.as_ref()?.assurance(winner, false).0.name();
                Some((
                    Cause::Finished,
                    format!("{winner} has won, and is {assurance}. See `regatta show {id}`."),
                ))
            }
            (MissionState::Held | MissionState::Failed, Some(hold)) => {
                let cause = title(&hold.message).unwrap_or_default();
                Some((Cause::Held, format!("it cannot go on: {cause}. See `regatta show {id}`.")))
            }
            _ => None,
        }
    }
}
