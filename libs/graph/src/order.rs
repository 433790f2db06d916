//! The order that tasks' needs put them in.

use std::collections::HashMap;

use regatta_proto::TaskSpec;

/// What is wrong with a graph.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    /// The index of the task at fault.
    pub task: usize,
    /// Which of its needs is; none if it is its id.
    pub need: Option<usize>,
    /// The cause.
    pub message: String,
}

/// Each figure is by the task's index.
#[derive(Debug)]
pub struct Order {
    /// The longest chain of tasks that wait for it.
    pub height: Vec<usize>,
    /// The tasks that it needs, among those given.
    pub needs: Vec<Vec<usize>>,
}

impl Order {
    /// Orders tasks, which may also need those that `exists` knows of.
    pub fn of(tasks: &[TaskSpec], exists: impl Fn(&str) -> bool) -> Result<Self, Fault> {
        // Ids name folders, which some systems do not tell apart by case.
        let mut indices = HashMap::new();
        for (task, TaskSpec { id, .. }) in tasks.iter().enumerate() {
            if indices.insert(id.to_lowercase(), task).is_some() || exists(id) {
                return Err(Fault {
                    task,
                    need: None,
                    message: format!("two tasks have the id `{id}`"),
                });
            }
        }
        let (mut needs, mut dependents) =
            (vec![Vec::new(); tasks.len()], vec![Vec::new(); tasks.len()]);
        for (task, spec) in tasks.iter().enumerate() {
            for (need, id) in spec.needs.iter().enumerate() {
                match indices.get(&id.to_lowercase()).filter(|needed| tasks[**needed].id == *id) {
                    Some(needed) => {
                        needs[task].push(*needed);
                        dependents[*needed].push(task);
                    }
                    None if exists(id) => {}
                    None => {
                        let message =
                            format!("`{}` needs `{id}`, and no task has that id", spec.id);
                        return Err(Fault { task, need: Some(need), message });
                    }
                }
            }
        }

        let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
        let mut sorted: Vec<usize> = (0..tasks.len()).filter(|task| unmet[*task] == 0).collect();
        let (mut height, mut next) = (vec![0; tasks.len()], 0);
        while let Some(&task) = sorted.get(next) {
            for &dependent in &dependents[task] {
                unmet[dependent] -= 1;
                sorted.extend((unmet[dependent] == 0).then_some(dependent));
            }
            next += 1;
        }
        if let Some(stuck) = unmet.iter().position(|unmet| *unmet > 0) {
            return Err(cycle(tasks, stuck, |task| {
                needs[task].iter().copied().find(|need| unmet[*need] > 0)
            }));
        }
        for &task in sorted.iter().rev() {
            height[task] =
                dependents[task].iter().map(|dependent| height[*dependent] + 1).max().unwrap_or(0);
        }
        Ok(Self { height, needs })
    }
}

/// Follows needs that are never met until they come round.
fn cycle(tasks: &[TaskSpec], start: usize, next: impl Fn(usize) -> Option<usize>) -> Fault {
    let (mut path, mut seen) = (Vec::new(), HashMap::new());
    for task in std::iter::successors(Some(start), |task| next(*task)) {
        if let Some(first) = seen.insert(task, path.len()) {
            path.drain(..first);
            break;
        }
        path.push(task);
    }
    let ids: Vec<&str> =
        path.iter().chain(&path[..1]).map(|task| tasks[*task].id.as_str()).collect();
    let need = tasks[path[0]].needs.iter().position(|id| id == ids[1]);
    Fault {
        task: path[0],
        need,
        message: format!("these tasks need each other in a cycle: {}", ids.join(" -> ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a task's letter, and then those that it needs.
    fn order(graph: &str) -> Result<Order, Fault> {
        let task = |word: &str| TaskSpec {
            id: word[..1].into(),
            needs: word[1..].chars().map(String::from).collect(),
            ..TaskSpec::default()
        };
        Order::of(&graph.split(' ').map(task).collect::<Vec<_>>(), |id| id == "x")
    }

    #[test]
    fn height_follows_the_longest_chain() {
        assert_eq!(order("dbc a ba cabx").unwrap().height, [0, 3, 2, 1]);
    }

    #[test]
    fn a_fault_names_its_place() {
        for (graph, task, need, ending) in [
            ("a A", 1, None, "the id `A`"),
            ("x", 0, None, "the id `x`"),
            ("a baz", 1, Some(1), "`b` needs `z`, and no task has that id"),
            ("aa", 0, Some(0), "cycle: a -> a"),
            ("ab bec cd db e", 1, Some(1), "cycle: b -> c -> d -> b"),
        ] {
            let fault = order(graph).unwrap_err();
            assert!(
                (fault.task, fault.need) == (task, need) && fault.message.ends_with(ending),
                "{fault:?}"
            );
        }
    }
}
