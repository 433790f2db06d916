//! A person's decision on what they were shown: picking a winner, answering the question that
//! settles a dispute, or abandoning the mission.

use prost::Message;
use regatta_proto::event::Detail;
use regatta_proto::hash;
use regatta_proto::{
    AttemptSpec, Blob, Decided, Direction, JobKind, MissionState, Question, Task, TaskPhase,
};

use super::state::{Directed, Halt, Pick};
use super::{Refusal, Step, TaskFacts};

/// Stands for all that a person is shown of these tasks.
pub fn digest_of<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    hash::sha256(
        tasks.into_iter().flat_map(Task::encode_length_delimited_to_vec).collect::<Vec<u8>>(),
    )
}

impl<'a> TaskFacts<'a> {
    /// The attempt with this id, or a refusal that names those which there are.
    pub fn require_attempt(self, attempt_id: &str) -> Result<&'a AttemptSpec, Refusal> {
        self.attempt_spec(attempt_id).ok_or_else(|| {
            let known: Vec<&str> =
                self.attempt_specs().map(|attempt| attempt.id.as_str()).collect();
            Refusal::NoAttempt { given: attempt_id.to_owned(), known: known.join(", ") }
        })
    }

    /// Why nothing more can be done with a task that is halted for good.
    pub(super) fn ended(self) -> Refusal {
        if self.state.is_abandoned { Refusal::Abandoned } else { Refusal::Cancelled }
    }

    /// The verdict's question, until a person has decided.
    pub fn open_question(self) -> Option<&'a Question> {
        let is_decided = self.state.pick.as_ref().is_some_and(|pick| pick.by_person);
        self.state.verdict.as_ref()?.question.as_ref().filter(|_| !is_decided)
    }

    /// Whether there is a winner that goes no further without a person.
    pub(super) fn awaits_person(self) -> bool {
        self.state.pick.as_ref().is_some_and(|pick| pick.awaits_person)
            && self.state.landing.is_none()
    }

    /// Whether a person may pick the attempt, as far as that follows from the task.
    pub fn may_pick(self, attempt_id: &str) -> Result<(), Refusal> {
        self.require_attempt(attempt_id)?;
        let other = self.state.pick.as_ref().filter(|pick| pick.attempt_id != attempt_id);
        let has_change = self.finished_candidate(attempt_id).is_some();
        let must_pass = self.member().is_some() || self.spec.land;
        let has_passed = if self.member().is_some() {
            self.may_join(attempt_id)
        } else {
            self.may_land(attempt_id)
        };
        let is_to_run_again = self.state.pick.is_none()
            && self.member().is_some_and(|member| member.phase() == TaskPhase::Ready);
        Err(match other {
            _ if self.state.halt() == Halt::Cancelled => self.ended(),
            _ if self.refusal().is_some() => Refusal::Ended,
            _ if self.state.verdict.is_none() || is_to_run_again => Refusal::NotJudged,
            // A graph's winner is on its way into the result.
            Some(pick) if self.member().is_some() => {
                Refusal::AlreadyPicked(pick.attempt_id.clone())
            }
            _ if self.finished_work(attempt_id).is_none() => {
                let why = self
                    .failure_of(attempt_id)
                    .map_or("it was stopped".to_owned(), |failure| failure.message);
                Refusal::Unfinished { attempt_id: attempt_id.to_owned(), why }
            }
            _ if has_change && must_pass && !has_passed => {
                Refusal::FailedChecks(attempt_id.to_owned())
            }
            Some(_) if self.may_have_landed() => Refusal::AlreadyLanded,
            _ => return Ok(()),
        })
    }

    /// The blobs that an attempt's evidence rests on: its change, and the logs of its agent and its checks.
    pub fn evidence_of(self, attempt_id: &str) -> Vec<Blob> {
        let results = [self.stage(JobKind::Attempt, attempt_id), self.check_stage(attempt_id).0];
        let results = results.into_iter().filter_map(|stage| stage.result());
        results
            .flat_map(|result| regatta_proto::JobResult { session: None, ..result.clone() }.blobs())
            .collect()
    }

    fn require_as_seen(self, decided: &Decided) -> Result<(), Refusal> {
        (digest_of([&self.view()]) == decided.digest).then_some(()).ok_or(Refusal::ViewChanged)
    }
}

impl Step<'_> {
    pub(super) fn pick(&mut self, attempt_id: &str, decided: &Decided) -> Result<(), Refusal> {
        let facts = self.facts();
        facts.may_pick(attempt_id)?;
        let persons =
            facts.state.pick.as_ref().filter(|pick| pick.by_person && !pick.awaits_person);
        facts.require_as_seen(decided).map_err(|changed| {
            persons.map_or(changed, |pick| Refusal::AlreadyPicked(pick.attempt_id.clone()))
        })?;
        if persons.is_none_or(|pick| pick.attempt_id != attempt_id) && !facts.may_have_landed() {
            self.choose(attempt_id, decided.clone());
        }
        Ok(())
    }

    /// Decides a disputed race by a person's answer to the verdict's question.
    pub(super) fn settle_dispute(
        &mut self,
        question: &Question,
        answer: &Direction,
    ) -> Result<(), Refusal> {
        let choice = question.chosen_by(&answer.text).ok_or_else(|| {
            let answers =
                question.answers().map(|(answer, choice)| match answer == choice.behaviour {
                    true => answer,
                    false => format!("{answer} for {}", choice.behaviour),
                });
            Refusal::NoSuchChoice(answers.collect::<Vec<_>>().join(", or "))
        })?;
        let facts = self.facts();
        facts.may_pick(&choice.attempt_id)?;
        if facts.may_have_landed() {
            return Err(Refusal::AlreadyLanded);
        }
        let text = format!("{} {}", question.text, choice.behaviour);
        let direction = Direction { text, attempt_ids: Vec::new(), ..answer.clone() };
        self.deliver(Directed { direction, ..Directed::default() });
        self.choose(
            &choice.attempt_id,
            Decided { by: answer.sender.clone(), digest: String::new() },
        );
        Ok(())
    }

    fn choose(&mut self, attempt_id: &str, decided: Decided) {
        if let Some(verdict) = &mut self.state.verdict
            && std::mem::take(&mut self.state.has_kept_pick)
        {
            verdict.notes.pop();
        }
        self.set_winner(
            Pick { attempt_id: attempt_id.to_owned(), by_person: true, ..Pick::default() },
            Some(decided),
        );
    }

    pub(super) fn abandon(&mut self, decided: &Decided) -> Result<(), Refusal> {
        let facts = self.facts();
        match facts.status().0 {
            _ if facts.state.halt() == Halt::Cancelled => return Err(facts.ended()),
            MissionState::Refused => return Err(Refusal::Ended),
            MissionState::Running => return Err(Refusal::StillRunning),
            _ if facts.may_have_landed() => return Err(Refusal::AlreadyLanded),
            _ => facts.require_as_seen(decided)?,
        }
        self.state.set_halt(Halt::Cancelled);
        self.state.is_abandoned = true;
        self.record(Detail::Abandoned(decided.clone()));
        Ok(())
    }
}
