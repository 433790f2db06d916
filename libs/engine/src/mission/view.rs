//! A graph as callers see it.

use std::collections::{HashMap, HashSet};

use regatta_graph::rows;
use regatta_proto::{
    Batch, BatchState, Failure, FailureKind, GraphStatus, HoldCause, JobRecord, Landing,
    LandingState, Mission, MissionSpec, Scorecard, Spending, Task, TaskPhase, TaskSpec,
};

use super::{GraphRecord, GraphState};
use crate::task::{TaskRecord, title};

const MAX_BATCHES: usize = 200;

/// A graph's tasks and jobs, as they are read.
#[derive(Clone, Default)]
pub struct Whole {
    specs: Vec<TaskSpec>,
    tasks: Vec<Task>,
    /// Without their results' checks and candidates, which the tasks have.
    jobs: Vec<JobRecord>,
    batches: Vec<Batch>,
}

impl Whole {
    /// Takes in the next task.
    pub fn push(&mut self, member: TaskRecord) {
        self.batches.extend(member.facts().batch());
        if member.facts().system_task().is_none() {
            self.tasks.push(member.facts().view());
            self.specs.push(member.task);
        }
        for mut job in member.state.earlier_jobs.into_iter().chain(member.state.jobs) {
            job.result = job
                .result
                .map(|result| regatta_proto::JobResult { logs: result.logs, ..Default::default() });
            self.jobs.push(job);
        }
    }

    /// The mission with these tasks, and their jobs.
    pub fn into_mission(mut self, graph: &GraphRecord) -> (Mission, Vec<JobRecord>) {
        self.mark_blocked();
        let GraphRecord { id, terms, state, .. } = graph;
        let total = state.tasks();
        let mut scorecard = state.tip.checked.clone().map(|run| Scorecard {
            tree: run.checked_tree,
            base: state.root.clone(),
            checks: run.checks,
            failure: run.failure,
            ..Scorecard::default()
        });
        scorecard.iter_mut().for_each(Scorecard::forget_ids);
        let status = GraphStatus {
            phases: state
                .phases
                .iter()
                .map(|(phase, count)| (phase.as_str_name().to_owned(), *count))
                .collect(),
            commit: state.tip.commit.clone(),
            scorecard,
            result: state.result.candidate.clone(),
            delivered: state.result.delivered.clone(),
            check_runs: state.check_runs,
            partial: self.tasks.len() < total,
            missing_artifacts: state.result.missing_artifacts.clone(),
            accepted: state.is_accepted(),
            waits_for_others: state.waits,
            batches: if self.tasks.len() < total { Vec::new() } else { self.latest_batches() },
        };
        let objective = terms.graph.as_ref().and_then(|graph| title(&graph.objective));
        let tally = terms
            .fanout
            .as_ref()
            .map(|fanout| rows::tally(fanout.inventory(), state.items.rows.clone()));
        let verdict = tally
            .as_ref()
            .map(|tally| if tally.cause() == HoldCause::Unspecified { "complete" } else { "hold" });
        let (mission_state, hold) = graph.status();
        let mission = Mission {
            verdict: verdict.unwrap_or_default().to_owned(),
            tally,
            rows: Vec::new(),
            pull: None,
            estimate: None,
            id: id.clone(),
            state: mission_state.into(),
            title: objective.unwrap_or_else(|| {
                format!("{total} {}", if total == 1 { "task" } else { "tasks" })
            }),
            hold,
            budget: terms.budget.clone(),
            spending: Spending::of(self.jobs.iter().flat_map(|job| &job.charges))
                .filter(|_| !status.partial),
            tasks: self.tasks,
            branch: if state.result.delivered.is_empty() {
                String::new()
            } else {
                format!("regatta/{id}")
            },
            landing: landing(state),
            spec: Some(MissionSpec { tasks: self.specs, ..MissionSpec::clone(terms) }),
            create_time: Some(graph.create_time),
            update_time: Some(graph.update_time),
            graph: Some(status),
        };
        (mission, self.jobs)
    }

    fn latest_batches(&mut self) -> Vec<Batch> {
        let mut batches = self.batches.split_off(self.batches.len().saturating_sub(MAX_BATCHES));
        // What passed and had to be merged again all the same is not in the result.
        let mut later = HashSet::new();
        for batch in batches.iter_mut().rev() {
            let mut merged = batch
                .task_ids
                .iter()
                .filter(|id| !batch.conflicting_task_ids.contains(id))
                .peekable();
            if batch.state() == BatchState::Passed
                && merged.peek().is_some()
                && merged.all(|id| later.contains(id))
            {
                batch.set_state(BatchState::Discarded);
            }
            later.extend(batch.task_ids.clone());
        }
        batches
    }

    fn mark_blocked(&mut self) {
        let mut dependents: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, spec) in self.specs.iter().enumerate() {
            spec.needs.iter().for_each(|id| dependents.entry(id).or_default().push(at));
        }
        let is_out =
            |at: &usize| matches!(self.tasks[*at].phase(), TaskPhase::Failed | TaskPhase::Reverted);
        let mut pending: Vec<usize> = (0..self.tasks.len()).filter(is_out).collect();
        while let Some(cause) = pending.pop() {
            let id = &self.specs[cause].id;
            for at in dependents.get(id.as_str()).into_iter().flatten() {
                let task = &mut self.tasks[*at];
                if task.phase() == TaskPhase::Waiting {
                    task.set_phase(TaskPhase::Blocked);
                    task.failure =
                        Some(Failure::new(FailureKind::Blocked, format!("it needs `{id}`")));
                    pending.push(*at);
                }
            }
        }
    }
}

/// The clearance that waits to be carried out, or else the last that was.
pub fn landing(state: &GraphState) -> Option<Landing> {
    let target = Some(&state.target).filter(|target| target.is_wanted())?;
    let latest = target.clearance.as_ref().or(target.landed.as_ref());
    let stage = match latest {
        _ if state.stalled_by.is_some() => LandingState::Held,
        Some(_) if target.clearance.is_some() => LandingState::Cleared,
        Some(_) => LandingState::Landed,
        None => LandingState::Checking,
    };
    Some(Landing {
        state: stage.into(),
        target: target.branch.clone(),
        onto: latest.map(|clearance| clearance.onto.clone()).unwrap_or_default(),
        candidate: latest.map(|clearance| clearance.candidate.clone()),
        commit: latest.map(|clearance| clearance.commit.clone()).unwrap_or_default(),
        ..Landing::default()
    })
}
