//! A graph's beginning and end: its errands that are no batches, and where it stands when all is quiet.

use std::collections::BTreeMap;

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    AttemptSpec, Failure, FailureKind, Gather, JobRecord, Mission, MissionSpec, MissionState,
    Paths, TaskKind, TaskPhase, TaskSpec,
};

use super::view::Whole;
use super::{Step, briefing, gate, merging};
use crate::core::{Chore, Halt};
use crate::error::Error;
use crate::store::Record;

type Status = (MissionState, Option<Failure>);
const RUNNING: Status = (MissionState::Running, None);

impl Step<'_> {
    pub(super) async fn review_errand(&mut self, errand: Record) -> Result<(), Error> {
        self.note_batch(&errand);
        let (race, state) = (errand.race(), self.state());
        let Some(outcome) =
            race.outcome().filter(|_| state.chore.as_ref() == Some(&errand.task.id))
        else {
            return Ok(());
        };
        state.chore = None;
        let first = race.first_result().cloned().unwrap_or_default();
        match (race.errand().and_then(|it| it.chore.as_ref()), outcome) {
            (Some(Chore::Push(_)), _) => return self.take_push(&first).await,
            (_, Err(failure)) => {
                // A result that cannot be left as the branch can still be read and taken.
                state.result = first.candidate.or(state.result.take());
                state.trouble = Some(failure.clone());
            }
            (Some(Chore::Open(())), Ok(())) => {
                state.tip.checked =
                    race.checked().map(|run| merging::kept(run, race.scorecard(run, "")));
                (state.tip.tree, state.is_open) = (first.checked_tree, true);
            }
            (_, Ok(())) => {
                let is_delivered = race.errand().is_some_and(|it| it.replaces.is_some());
                state
                    .delivered
                    .extend(race.made().filter(|_| is_delivered).map(|it| it.commit.clone()));
                (state.result, state.missing_artifacts) =
                    (first.candidate, first.missing_artifacts);
                state.gathered.clone_from(&race.spec.base);
            }
        }
        Ok(())
    }

    /// Where the mission stands. If its tasks have all come to an end, this starts the next of its last steps.
    pub(super) async fn conclude(&mut self) -> Result<Status, Error> {
        let is_busy = !self.tables.at_work(1).await?.is_empty();
        let has_url = self.has_url();
        let is_feeding = self.items_left() > 0 && self.state().goes_on();
        let state = self.state();
        let has_news = state.count(&[TaskPhase::Running]) + state.lanes.len() > 0
            || state.queue.batches.iter().any(|it| !it.is_over);
        // The mission that it waits for may in turn be waiting for what only a caller can end.
        let for_a_person = state.count(&[TaskPhase::AwaitingPick, TaskPhase::AwaitingAnswer]);
        let needs_caller = for_a_person > 0 || state.target.clearance.is_some();
        let is_idle = !(has_news || (state.waits && !needs_caller) || state.chore.is_some());
        let is_settled =
            is_idle && !is_feeding && state.count(&[TaskPhase::Ready]) + for_a_person == 0;
        Ok(match (state.halt(), state.trouble.clone()) {
            // Tidying up need not hold the last steps back.
            (Halt::None, None) if is_settled && state.target.clearance.is_none() => {
                self.finish(is_busy).await?
            }
            _ if is_busy || !is_idle => RUNNING,
            _ if state.is_abandoned => (MissionState::Abandoned, None),
            (Halt::Cancelled, _) => (MissionState::Cancelled, None),
            (Halt::Interrupted, _) => (MissionState::Interrupted, None),
            (_, Some(trouble)) => match trouble.kind() {
                FailureKind::Host => (MissionState::Failed, Some(trouble)),
                kind if state.is_open || kind == FailureKind::HostLost => {
                    (MissionState::Held, Some(trouble))
                }
                _ => (MissionState::Refused, Some(trouble)),
            },
            _ if state.target.clearance.is_some() => awaiting_landing(has_url),
            _ if state.count(&[TaskPhase::AwaitingAnswer]) > 0 => {
                (MissionState::AwaitingAnswer, None)
            }
            _ if for_a_person == 0 && is_feeding => RUNNING,
            _ => (MissionState::AwaitingPick, None),
        })
    }

    async fn finish(&mut self, is_busy: bool) -> Result<Status, Error> {
        let graph = self.terms().graph.clone().unwrap_or_default();
        let is_fanout = self.terms().fanout.is_some();
        let state = self.state();
        let unfinished = state.count(&[TaskPhase::Waiting, TaskPhase::Failed]);
        let is_whole = unfinished == usize::from(state.review() == TaskPhase::Failed);
        let has_branch = !graph.draft && (state.has_merged || (is_whole && !is_fanout));
        let is_delivered =
            state.result.as_ref().is_some_and(|it| state.delivered.last() == Some(&it.commit));
        if state.tip.checked.is_none() {
            self.check_tip().await?;
        } else if graph.reviewer.is_some() && is_whole && state.reviewed != state.tip.tree {
            self.start_review().await?;
        } else if is_busy {
            // The last errand brings every idle worktree along, so they should all be idle.
        } else if state.gathered != state.tip.commit || (has_branch && !is_delivered) {
            let work = Gather { root: state.root.clone(), artifacts: graph.artifacts };
            let replaces = has_branch.then(|| state.delivered.last().cloned().unwrap_or_default());
            self.start_chore("result", Chore::Result(work), replaces).await?;
        } else {
            return self.pass_gate().await;
        }
        Ok(RUNNING)
    }

    async fn start_review(&mut self) -> Result<(), Error> {
        self.state().reviewed = self.state().tip.tree.clone();
        match self.tables.find(TaskSpec::FINAL_REVIEW).await? {
            Some(review) => self.move_to(review, TaskPhase::Ready).await?,
            None => self.add_tasks(final_review(self.terms()).as_slice(), &BTreeMap::new()).await?,
        }
        self.admit().await
    }

    /// The mission with all its tasks and jobs.
    pub(super) async fn whole(&mut self) -> Result<(Mission, Vec<JobRecord>), Error> {
        let (mut whole, mut position) = (Whole::default(), 0);
        while let Some(last) = whole.add(self.tables.members(position).await?) {
            position = last;
        }
        Ok(whole.into_mission(&self.tables.graph))
    }

    async fn pass_gate(&mut self) -> Result<Status, Error> {
        let (mission, jobs) = self.whole().await?;
        let blockers = gate::of_the_work(&mission, &jobs);
        let done = self.verdict().unwrap_or((MissionState::Complete, None));
        if let Some(first) = blockers.first() {
            let more = if blockers.len() > 1 {
                format!(" (and {} more)", blockers.len() - 1)
            } else {
                String::new()
            };
            let mut hint = format!("`regatta gate {}` lists what is lacking", mission.id);
            if first.kind != "task" && !mission.branch.is_empty() {
                hint +=
                    &format!("; a mission or a race with `--base {}` can add it", mission.branch);
            }
            let hold = Failure::new(FailureKind::Gate, format!("{}{more}", first.message));
            return Ok((MissionState::Held, Some(hold.with_hint(hint))));
        }
        let has_url = self.has_url();
        let state = self.state();
        match state.result.clone().filter(|_| state.target.is_wanted && state.tip.link.is_some()) {
            Some(result) => self.land_result(result).await?,
            None => return Ok(done),
        }
        Ok(if self.state().target.clearance.is_some() {
            awaiting_landing(has_url)
        } else {
            RUNNING
        })
    }
}

/// The task that a graph's reviewer is given, if it has one.
pub fn final_review(terms: &MissionSpec) -> Option<TaskSpec> {
    let entrant = Some(Entrant::Agent(terms.graph.as_ref()?.reviewer.clone()?));
    Some(TaskSpec {
        id: TaskSpec::FINAL_REVIEW.to_owned(),
        prompt: briefing::FINAL_REVIEW.to_owned(),
        kind: TaskKind::Review.into(),
        attempts: vec![AttemptSpec { id: "reviewer".to_owned(), entrant, approach: String::new() }],
        writes: Some(Paths::default()),
        ..TaskSpec::default()
    })
}

/// For a URL a host is about to push, and nobody has to be waited for.
fn awaiting_landing(has_url: bool) -> Status {
    if has_url { RUNNING } else { (MissionState::AwaitingLanding, None) }
}
