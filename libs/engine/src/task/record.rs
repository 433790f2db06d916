//! A task as it is stored, with the terms of its mission.

use std::sync::{Arc, OnceLock};

use regatta_proto::{MissionSpec, TaskPhase, TaskSpec};

use super::{Member, TaskFacts, TaskState, spec_of};

/// A race's only task, or one of a graph's.
#[derive(Clone)]
pub struct TaskRecord {
    mission_id: String,
    terms: Arc<MissionSpec>,
    /// For a graph's task: the spec in which it is the only one. Most steps never need it.
    own_spec: OnceLock<Arc<MissionSpec>>,
    /// For a graph's task: as it was admitted. A race's is in its terms.
    pub task: TaskSpec,
    /// All that has happened to it.
    pub state: TaskState,
}

impl TaskRecord {
    /// `terms` are the mission's spec, which for a graph is without its tasks.
    pub fn new(id: &str, terms: Arc<MissionSpec>, task: TaskSpec, state: TaskState) -> Self {
        Self { mission_id: id.to_owned(), terms, own_spec: OnceLock::new(), task, state }
    }

    /// What follows from its state.
    pub fn facts(&self) -> TaskFacts<'_> {
        let own = || spec_of(&self.terms, &self.task, &self.state).into();
        let spec = match self.terms.graph {
            Some(_) => self.own_spec.get_or_init(own),
            None => &self.terms,
        };
        TaskFacts { mission_id: &self.mission_id, spec, state: &self.state }
    }

    pub(crate) fn phase(&self) -> TaskPhase {
        self.state.member.as_ref().map_or(TaskPhase::Unspecified, |member| member.phase())
    }

    /// Its place among the tasks in its phase.
    pub(crate) fn turn(&self) -> i64 {
        self.state.member.as_ref().map_or(0, |member| member.turn)
    }

    /// For a change to what its graph has settled about it, from which its spec follows.
    pub(crate) fn member(&mut self) -> &mut Member {
        self.own_spec.take();
        self.state.member.get_or_insert_default()
    }
}
