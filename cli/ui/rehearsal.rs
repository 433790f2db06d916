//! What a graph would do: its order if every task took as long, and the leases that make tasks take turns.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use regatta_graph::name_some;
use regatta_graph::order::Order;
use regatta_graph::paths::{self, Lease};
use regatta_proto::{Host, MissionSpec, TaskSpec, Terms};
use serde_json::json;

use super::sheet::Sheet;
use super::terms::summary;
use super::{Printer, Table, budget, text};

const MAX_STEPS_SHOWN: usize = 30;
const MAX_CONFLICTS: usize = 100;
/// As many tasks as the scheduler lets wait for a lease.
const LOOK_AHEAD: usize = 512;

pub fn rehearse(printer: Printer, terms: &Terms, hosts: &[Host]) {
    let Some(spec @ MissionSpec { graph: Some(graph), tasks, .. }) = &terms.spec else { return };
    let Ok(order) = Order::of(tasks, |_| false) else { return };
    let steps = steps(tasks, &order, graph.parallel as usize);
    let conflicts = conflicts(tasks, &order, &steps.concat());
    let named: Vec<Vec<&str>> =
        steps.iter().map(|step| step.iter().map(|at| tasks[*at].id.as_str()).collect()).collect();
    let attempts =
        |step: &Vec<usize>| step.iter().map(|at| tasks[*at].attempts.len()).sum::<usize>();
    let (widest, agents) = (
        steps.iter().map(Vec::len).max().unwrap_or(0),
        steps.iter().map(attempts).max().unwrap_or(0),
    );

    let rows = (1..)
        .zip(&named)
        .take(MAX_STEPS_SHOWN)
        .map(|(number, ids)| vec![format!("{number}"), name_some(ids)]);
    let mut sections = vec![
        format!(
            "The mission is valid: {} in {}, with up to {} and {} at once.",
            text::count(tasks.len(), "task"),
            text::count(steps.len(), "step"),
            text::count(widest, "task"),
            text::count(agents, "agent")
        ),
        Table::with_headings(&["step", "tasks"], rows).render("  "),
    ];
    if !conflicts.is_empty() {
        let line = |[a, b, ours, theirs]: &[&str; 4]| {
            text::safe(&format!("  {a} ({ours}) and {b} ({theirs})"))
        };
        let more = if conflicts.len() == MAX_CONFLICTS { ", among others" } else { "" };
        sections.push(format!(
            "These take turns, since their paths conflict{more}:\n{}",
            conflicts.iter().map(line).collect::<Vec<_>>().join("\n")
        ));
    }
    let unbound: Vec<&str> =
        tasks.iter().filter(|task| task.writes.is_none()).map(|task| task.id.as_str()).collect();
    if !unbound.is_empty() && widest > 1 {
        sections.push(format!(
            "These have no `writes`, so a clash shows only when they are merged: {}",
            name_some(&unbound)
        ));
    }
    let mut sheet = Sheet::default();
    sheet.add("budget", budget::limits(spec, hosts));
    summary(&mut sheet, terms);
    sections.push(sheet.render());
    let conflicts: Vec<_> = conflicts
        .iter()
        .map(|[a, b, ours, theirs]| json!({"tasks": [a, b], "paths": [ours, theirs]}))
        .collect();
    printer.result(
        &json!({"steps": named, "parallelism": widest, "agents": agents, "conflicts": conflicts, "digest": spec.digest, "budget": spec.budget}),
        &sections.join("\n\n"),
    );
}

fn steps(tasks: &[TaskSpec], order: &Order, parallel: usize) -> Vec<Vec<usize>> {
    let turn = |at: usize| (Reverse((tasks[at].priority, order.height[at])), at);
    let mut unmet: Vec<usize> = order.needs.iter().map(Vec::len).collect();
    let mut dependents = vec![Vec::new(); tasks.len()];
    (0..tasks.len())
        .for_each(|at| order.needs[at].iter().for_each(|needed| dependents[*needed].push(at)));
    let mut ready: BTreeSet<_> = (0..tasks.len()).filter(|at| unmet[*at] == 0).map(turn).collect();
    let mut steps = Vec::new();
    while !ready.is_empty() {
        let (mut step, mut asked): (Vec<usize>, Vec<Lease>) = Default::default();
        for (_, at) in ready.iter().take(parallel + LOOK_AHEAD) {
            let lease = Lease::of(&tasks[*at]);
            if step.len() < parallel
                && asked.iter().all(|earlier| paths::conflict(*earlier, lease).is_none())
            {
                step.push(*at);
            }
            asked.push(lease);
        }
        for at in &step {
            ready.remove(&turn(*at));
            for dependent in &dependents[*at] {
                unmet[*dependent] -= 1;
                ready.extend((unmet[*dependent] == 0).then(|| turn(*dependent)));
            }
        }
        steps.push(step);
    }
    steps
}

/// The pairs that only their leases keep apart, with a path of each. `sorted` has every task after those that it needs.
fn conflicts<'a>(tasks: &'a [TaskSpec], order: &Order, sorted: &[usize]) -> Vec<[&'a str; 4]> {
    let (mut before, mut found) =
        (vec![vec![0u64; tasks.len().div_ceil(64)]; tasks.len()], Vec::new());
    for (position, &at) in sorted.iter().enumerate() {
        for &needed in &order.needs[at] {
            before[at] = before[at]
                .iter()
                .zip(&before[needed])
                .map(|(ours, theirs)| ours | theirs)
                .collect();
            before[at][needed / 64] |= 1 << (needed % 64);
        }
        let free = sorted[..position]
            .iter()
            .filter(|other| before[at][**other / 64] >> (**other % 64) & 1 == 0);
        let pairs = free.filter_map(|other| {
            let (theirs, ours) = paths::conflict(Lease::of(&tasks[*other]), Lease::of(&tasks[at]))?;
            Some([tasks[*other].id.as_str(), &tasks[at].id, theirs, ours])
        });
        found.extend(pairs.take(MAX_CONFLICTS - found.len()));
    }
    found
}
