//! Admitting a graph, and the tasks that its agents add later.

use regatta_graph::order::Order;
use regatta_proto::{MissionSpec, Paths, TaskKind, TaskSpec};
use regatta_runtime::Problem;

use super::fields::{Checked, patterns, require, text};
use super::{MAX_CHECKS, tasks};

pub const MAX_TASKS: usize = 20_000;
const MAX_OBJECTIVE_BYTES: usize = 64 << 10;
const DEFAULT_PARALLEL: u32 = 128;
const MAX_PARALLEL: u32 = 4096;
const DEFAULT_FOLLOW_UPS: u32 = 20;

/// Whether a task asks for something that only a graph has.
pub fn needs_one(task: &TaskSpec) -> bool {
    let is_plain = task.needs.is_empty()
        && task.reads.is_empty()
        && task.checks.is_empty()
        && task.role_prompt.is_empty();
    !is_plain || task.writes.is_some() || task.is_read_only()
}

pub fn admit(spec: &mut MissionSpec) -> Checked {
    require(
        spec.tasks.len() <= MAX_TASKS,
        "spec.tasks",
        format!("a mission may have at most {MAX_TASKS} tasks"),
    )?;
    require(
        spec.snapshot_of.is_empty(),
        "spec.snapshot_of",
        "a graph starts from a commit, and not from uncommitted changes",
    )?;
    require(spec.session.is_none(), "spec.session", "only a race can start from a conversation")?;
    let graph = spec.graph.get_or_insert_default();
    let too_long = format!("the objective is longer than {} KiB", MAX_OBJECTIVE_BYTES >> 10);
    require(graph.objective.len() <= MAX_OBJECTIVE_BYTES, "spec.graph.objective", too_long)?;
    graph.reviewer.iter().try_for_each(|reviewer| tasks::agent("spec.graph.reviewer", reviewer))?;
    let has_aim = graph.reviewer.is_none() || !graph.objective.trim().is_empty();
    require(
        has_aim,
        "spec.graph.reviewer",
        "a reviewer needs an objective to read the result against",
    )?;
    patterns("spec.graph.artifacts", &mut graph.artifacts)?;
    require(
        graph.parallel <= MAX_PARALLEL,
        "spec.graph.parallel",
        format!("at most {MAX_PARALLEL} tasks can be under way at once"),
    )?;
    graph.parallel = if graph.parallel == 0 { DEFAULT_PARALLEL } else { graph.parallel };
    let follow_ups = *graph.max_follow_ups.get_or_insert(DEFAULT_FOLLOW_UPS) as usize;
    require(
        follow_ups <= MAX_TASKS,
        "spec.graph.max_follow_ups",
        format!("a mission may have at most {MAX_TASKS} follow-ups"),
    )?;

    for (index, one) in spec.tasks.iter_mut().enumerate() {
        task(&format!("spec.tasks[{index}]"), one, &spec.checks)?;
    }
    Order::of(&spec.tasks, |_| false).map_err(|fault| {
        let field = fault.need.map_or("id".to_owned(), |need| format!("needs[{need}]"));
        Problem::invalid(format!("spec.tasks[{}].{field}", fault.task), fault.message)
    })?;
    Ok(())
}

/// Admits a task that a running graph adds: an agent's follow-up, or a fan-out's item.
pub fn added_task(added: &mut TaskSpec, missions_checks: &[String]) -> Result<(), String> {
    task("task", added, missions_checks).map_err(|problem| problem.message)
}

pub fn task(place: &str, task: &mut TaskSpec, missions_checks: &[String]) -> Checked {
    let field = |name: &str| format!("{place}.{name}");
    require(!task.id.is_empty(), field("id"), "a task needs an id")?;
    let is_reserved =
        task.id.starts_with('_') || task.id.eq_ignore_ascii_case(TaskSpec::FINAL_REVIEW);
    require(
        !is_reserved,
        field("id"),
        format!("the id `{}` is of a kind that Regatta keeps for its own tasks", task.id),
    )?;
    tasks::admit(place, task)?;
    let mut seen = std::collections::HashSet::new();
    task.needs.retain(|id| seen.insert(id.clone()));
    patterns(&field("reads"), &mut task.reads)?;
    if task.kind() == TaskKind::Review {
        let writes = task.writes.get_or_insert_default();
        require(
            *writes == Paths::default(),
            field("writes"),
            "a review can change nothing, so it has no paths to write",
        )?;
    }
    task.writes
        .iter_mut()
        .try_for_each(|writes| patterns(&field("writes"), &mut writes.patterns))?;
    if !task.role_prompt.is_empty() {
        text(&field("role_prompt"), "a role's prompt", &task.role_prompt)?;
    }
    require(
        task.checks.len() <= MAX_CHECKS,
        field("checks"),
        format!("a task may have at most {MAX_CHECKS} checks"),
    )?;
    task.checks.iter().try_for_each(|check| text(&field("checks"), "a check", check))?;
    task.checks.retain(|check| !missions_checks.contains(check));
    let is_checked = task.is_read_only() || !(task.checks.is_empty() && missions_checks.is_empty());
    require(
        is_checked,
        field("checks"),
        format!("`{}` has no check, so nothing could show that its work is right", task.id),
    )
    .map_err(|problem| {
        problem.with_hint("give the mission or the task `checks`; `[\"true\"]` accepts anything")
    })
}
