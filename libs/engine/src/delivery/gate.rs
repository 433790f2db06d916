//! Whether a mission is complete. It is worked out from the mission as callers see it and from its
//! jobs, and not from what the scheduler meant to happen.

use std::collections::HashMap;

use regatta_graph::paths::{self, Lease};
use regatta_proto::{
    Blocker, Gate, JobKind, JobRecord, JobState, Mission, MissionState, Scorecard, Task, TaskPhase,
    TaskSpec, time, words,
};

/// Whether a mission is complete, and if not, what it lacks.
pub fn gate(mission: &Mission, jobs: &[JobRecord]) -> Gate {
    let mut blockers = of_the_work(mission, jobs);
    let is_explained = mission.state() == MissionState::Held && !blockers.is_empty();
    if mission.state() != MissionState::Complete && !is_explained {
        let why =
            mission.hold.as_ref().map(|hold| format!(": {}", hold.message)).unwrap_or_default();
        blockers.push(blocker(
            "state",
            "",
            format!("the mission is {}{why}", words(mission.state().as_str_name())),
        ));
    }
    Gate {
        mission_id: mission.id.clone(),
        passed: blockers.is_empty(),
        commit: final_commit(mission).0,
        blockers,
    }
}

/// The commit that stands for the result, and the checks on its tree.
pub fn final_commit(mission: &Mission) -> (String, Option<Scorecard>) {
    if let Some(graph) = &mission.graph {
        return (graph.commit.clone(), graph.scorecard.clone());
    }
    let (winner, landing) = (
        mission.winner().cloned().unwrap_or_default(),
        mission.landing.clone().unwrap_or_default(),
    );
    match landing.commit.is_empty() {
        true => (winner.commit, winner.scorecard),
        false => (landing.commit, landing.scorecard.or(winner.scorecard)),
    }
}

/// All that is lacking but for the mission's own last steps.
pub fn of_the_work(mission: &Mission, jobs: &[JobRecord]) -> Vec<Blocker> {
    let is_accounted_for = |task: &&Task| match task.phase() {
        TaskPhase::Unspecified => !task.winner.is_empty(),
        // A fan-out answers for its items by their rows.
        TaskPhase::Failed if task.id == TaskSpec::FINAL_REVIEW || mission.tally.is_some() => true,
        phase => matches!(phase, TaskPhase::Done | TaskPhase::Reverted),
    };
    let mut unfinished =
        Vec::from_iter(mission.tasks.iter().filter(|task| !is_accounted_for(task)));
    unfinished.sort_by_key(|task| task.phase() != TaskPhase::Failed);
    let mut blockers =
        Vec::from_iter(unfinished.iter().map(|task| blocker("task", &task.id, standing(task))));

    let (spec, graph) = (mission.spec.as_ref(), mission.graph.clone().unwrap_or_default());
    let missing =
        graph.missing_artifacts.iter().map(|path| format!("the artifact {path} is missing"));
    blockers.extend(missing.map(|message| blocker("artifact", "", message)));
    let (commit, scorecard) = final_commit(mission);
    let has_change = mission.graph.is_none() || spec.is_some_and(|spec| spec.base != commit);
    let unchecked = match scorecard.as_ref().map(|card| (&card.failure, card.first_failed())) {
        _ if commit.is_empty() || !has_change => None,
        None => Some("no check has run".to_owned()),
        Some((Some(failure), _)) => Some(failure.message.clone()),
        Some((None, failed)) => failed.map(|check| format!("`{}` fails", check.command)),
    };
    blockers
        .extend(unchecked.map(|cause| blocker("checks", "", format!("on {commit:.10}, {cause}"))));
    let open = jobs.iter().filter(|job| job.state() != JobState::Finished).count();
    blockers.extend(
        (open > 0).then(|| blocker("job", "", format!("{open} of its jobs have not ended"))),
    );
    blockers.extend(overlaps(spec.map_or(&[], |spec| &spec.tasks), jobs));
    if spec.and_then(|spec| spec.graph.as_ref()).is_some_and(|graph| graph.reviewer.is_some())
        && !graph.accepted
    {
        let review = mission.tasks.iter().find(|task| task.id == TaskSpec::FINAL_REVIEW);
        let why = review
            .and_then(|review| review.failure.as_ref())
            .map(|failure| format!(": {}", failure.message))
            .unwrap_or_default();
        blockers.push(blocker(
            "review",
            TaskSpec::FINAL_REVIEW,
            format!("the reviewer has not accepted {commit:.10}{why}"),
        ));
    }
    blockers
}

fn standing(task: &Task) -> String {
    let why =
        task.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
    match task.phase() {
        TaskPhase::Unspecified => format!("`{}` has no winner", task.id),
        TaskPhase::Failed => format!("`{}` failed{why}", task.id),
        phase => format!("`{}` is {}{why}", task.id, words(phase.as_str_name())),
    }
}

/// The tasks whose agents were at work at once although their leases conflict.
fn overlaps(tasks: &[TaskSpec], jobs: &[JobRecord]) -> Vec<Blocker> {
    let leases: HashMap<&str, Lease> =
        tasks.iter().map(|task| (task.id.as_str(), Lease::of(task))).collect();
    let span = |job: &JobRecord| {
        Some((time::to_micros(job.start_time?), time::to_micros(job.finish_time?)))
    };
    let attempts = jobs.iter().filter(|job| job.kind() == JobKind::Attempt);
    let mut runs: Vec<_> = attempts
        .filter_map(|job| Some((span(job)?, &job.task_id, *leases.get(&*job.task_id)?)))
        .collect();
    runs.sort_by_key(|(span, ..)| *span);
    let mut found = Vec::new();
    for (at, ((_, end), first, held)) in
        runs.iter().enumerate().filter(|(_, run)| !run.2.is_empty())
    {
        for (_, second, lease) in runs[at + 1..].iter().take_while(|((start, _), ..)| start < end) {
            if let Some((a, b)) = paths::conflict(*held, *lease).filter(|_| first != second) {
                found.push(blocker(
                    "lease",
                    second,
                    format!("`{first}` held {a} while `{second}` held {b}"),
                ));
            }
        }
    }
    found.dedup();
    found
}

fn blocker(kind: &str, task_id: &str, message: String) -> Blocker {
    Blocker { kind: kind.to_owned(), message, task_id: task_id.to_owned() }
}

#[cfg(test)]
mod tests {
    use regatta_proto::{CheckResult, Graph, GraphStatus, MissionSpec, Paths};

    use super::*;

    fn complete() -> (Mission, Vec<JobRecord>) {
        let writes = Some(Paths { patterns: vec!["src".into()] });
        let spec =
            |id: &str| TaskSpec { id: id.into(), writes: writes.clone(), ..TaskSpec::default() };
        let task =
            |id: &str| Task { id: id.into(), phase: TaskPhase::Done.into(), ..Task::default() };
        let job = |(id, start): (&str, i64)| JobRecord {
            task_id: id.into(),
            kind: JobKind::Attempt.into(),
            state: JobState::Finished.into(),
            start_time: Some(time::from_micros(start)),
            finish_time: Some(time::from_micros(start + 10)),
            ..JobRecord::default()
        };
        let checks = vec![CheckResult { passed: true, ..CheckResult::default() }];
        let graph = Some(Graph { reviewer: Some(Default::default()), ..Graph::default() });
        let mission = Mission {
            state: MissionState::Complete.into(),
            tasks: vec![task("a"), task("b")],
            spec: Some(MissionSpec {
                tasks: vec![spec("a"), spec("b")],
                graph,
                ..MissionSpec::default()
            }),
            graph: Some(GraphStatus {
                commit: "final".into(),
                scorecard: Some(Scorecard { checks, ..Scorecard::default() }),
                accepted: true,
                ..GraphStatus::default()
            }),
            ..Mission::default()
        };
        (mission, [("a", 0), ("a", 1), ("b", 11)].map(job).to_vec())
    }

    #[test]
    fn each_condition_blocks_by_itself() {
        type Spoil = fn(&mut Mission, &mut GraphStatus, &mut JobRecord);
        let cases: [(&str, Spoil); 9] = [
            ("", |_, _, _| {}),
            ("task", |mission, _, _| mission.tasks[1].set_phase(TaskPhase::Blocked)),
            ("artifact", |_, graph, _| graph.missing_artifacts.push("NEWS".into())),
            ("checks", |_, graph, _| graph.scorecard = None),
            ("checks", |_, graph, _| graph.scorecard.as_mut().unwrap().checks[0].passed = false),
            ("job", |_, _, job| job.set_state(JobState::Running)),
            ("lease", |_, _, job| job.start_time = Some(time::from_micros(10))),
            ("review", |_, graph, _| graph.accepted = false),
            ("state", |mission, _, _| mission.set_state(MissionState::AwaitingLanding)),
        ];
        for (kind, spoil) in cases {
            let (mut mission, mut jobs) = complete();
            let mut graph = mission.graph.take().unwrap();
            spoil(&mut mission, &mut graph, &mut jobs[2]);
            let gate = gate(&Mission { graph: Some(graph), ..mission }, &jobs);
            let kinds: String = gate.blockers.iter().map(|blocker| blocker.kind.as_str()).collect();
            assert_eq!((kinds.as_str(), gate.passed), (kind, kind.is_empty()));
        }
    }
}
