//! A graph's rows in the middle of a step: the snapshot, with the step's own changes on top.
//!
//! A read that the snapshot cannot answer stops the step, which is taken again from the start. So a
//! loop asks for all of its rows before it begins.

use std::collections::{BTreeSet, HashMap};

use regatta_proto::{Amount, ItemRow, TaskPhase, TaskSpec};

use super::view::Whole;
use super::{GraphRecord, LeaseRequest, Outcome, Query, Snapshot, Stop};
use crate::Refusal;
use crate::task::{TaskRecord, TaskState};

pub struct Rows<'a> {
    pub stored: &'a Snapshot,
    pub graph: GraphRecord,
    pub changes: Outcome,
    /// The tasks added in this step that need each task.
    new_dependents: HashMap<String, Vec<String>>,
}

/// Stops the step unless nothing is `missing`.
fn require<T>(missing: impl Iterator<Item = T>, query: fn(Vec<T>) -> Query) -> Result<(), Stop> {
    let missing = Vec::from_iter(missing);
    if missing.is_empty() { Ok(()) } else { Err(Stop::Needs(query(missing))) }
}

impl<'a> Rows<'a> {
    pub fn new(stored: &'a Snapshot) -> Self {
        let changes = Outcome { line: stored.line.clone(), ..Outcome::default() };
        Self { stored, graph: stored.graph.clone(), changes, new_dependents: HashMap::new() }
    }

    pub fn into_outcome(self) -> Outcome {
        Outcome { state: self.graph.state, ..self.changes }
    }

    /// Sees to it that these tasks can be read without stopping.
    pub fn load(&self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Stop> {
        let is_known =
            |id: &str| self.changes.tasks.contains_key(id) || self.stored.tasks.contains_key(id);
        let missing = ids.into_iter().filter(|id| !is_known(id.as_ref()));
        require(
            BTreeSet::from_iter(missing.map(|id| id.as_ref().to_owned())).into_iter(),
            Query::Tasks,
        )
    }

    pub fn find(&self, id: &str) -> Result<Option<&TaskRecord>, Stop> {
        self.load([id])?;
        Ok(self.changes.tasks.get(id).or_else(|| self.stored.tasks[id].as_ref()))
    }

    pub fn get(&self, id: &str) -> Result<&TaskRecord, Stop> {
        let unknown = || Refusal::NoTask(format!("mission {} has no task `{id}`", self.graph.id));
        Ok(self.find(id)?.ok_or_else(unknown)?)
    }

    /// A copy, to be changed and saved.
    pub fn task(&self, id: &str) -> Result<TaskRecord, Stop> {
        self.get(id).cloned()
    }

    pub fn save(&mut self, task: TaskRecord) {
        if self.graph.terms.budget.is_some() && task.facts().keeps_own_reservation() {
            self.reserve(&task.task.id, task.facts().reserved());
        }
        self.changes.tasks.insert(task.task.id.clone(), task);
    }

    /// Adds a task, which waits for `unmet` of the tasks that it needs.
    pub fn insert(&mut self, task: &TaskSpec, state: TaskState, unmet: usize) {
        self.graph.state.members += 1;
        for needed in &task.needs {
            self.new_dependents.entry(needed.clone()).or_default().push(task.id.clone());
        }
        let record = TaskRecord::new(&self.graph.id, self.graph.terms.clone(), task.clone(), state);
        self.changes.added.push(task.id.clone());
        self.changes.unmet.insert(task.id.clone(), unmet as u32);
        self.changes.tasks.insert(task.id.clone(), record);
    }

    /// The first tasks in a phase, which can then be read without stopping.
    pub fn in_phase(&self, phase: TaskPhase, limit: usize) -> Result<Vec<String>, Stop> {
        let read = self.stored.phases.get(&phase).map_or(&[][..], Vec::as_slice);
        let unchanged = read.iter().filter(|id| !self.changes.tasks.contains_key(*id));
        let mut found = Vec::from_iter(unchanged.filter_map(|id| self.stored.tasks[id].as_ref()));
        let stored = self.stored.graph.state.count(&[phase]);
        if found.len() < limit && read.len() < stored {
            return Err(Stop::Needs(Query::InPhase(
                phase,
                limit.saturating_add(2 * read.len()).min(stored),
            )));
        }
        found.extend(self.changes.tasks.values().filter(|task| task.phase() == phase));
        found.sort_by_key(|task| task.turn());
        Ok(found.iter().take(limit).map(|task| task.task.id.clone()).collect())
    }

    /// Sees to it that the dependents of these tasks can be read without stopping.
    pub fn load_dependents(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Stop> {
        let ids = ids.into_iter().map(|id| id.as_ref().to_owned());
        require(ids.filter(|id| !self.stored.dependents.contains_key(id)), Query::Dependents)
    }

    pub fn dependents(&self, id: &str) -> Result<Vec<String>, Stop> {
        self.load_dependents([id])?;
        let new = self.new_dependents.get(id).into_iter().flatten();
        Ok(self.stored.dependents[id].iter().chain(new).cloned().collect())
    }

    /// How many of a task's needs are not done. It must have been read, or listed as a dependent.
    pub fn unmet(&self, id: &str) -> u32 {
        self.changes.unmet.get(id).copied().unwrap_or_else(|| self.stored.unmet[id])
    }

    pub fn add_unmet(&mut self, id: &str, more: i32) {
        self.changes.unmet.insert(id.to_owned(), self.unmet(id).saturating_add_signed(more));
    }

    /// The tasks that have unfinished jobs: all of them, or at least `enough`.
    pub fn at_work(&self, enough: usize) -> Result<BTreeSet<String>, Stop> {
        let (read, asked) = &self.stored.at_work;
        let changed = self.changes.tasks.iter().filter(|(_, task)| task.state.has_live_jobs());
        let unchanged = read.iter().filter(|id| !self.changes.tasks.contains_key(*id));
        let found = BTreeSet::from_iter(changed.map(|(id, _)| id).chain(unchanged).cloned());
        match found.len() >= enough || read.len() < *asked {
            true => Ok(found),
            false => Err(Stop::Needs(Query::AtWork(enough.saturating_add(8 * read.len())))),
        }
    }

    /// The line's requests for leases that count, in turn.
    pub fn leases(&self) -> Result<Vec<LeaseRequest>, Stop> {
        let stored = self.stored.leases.as_ref().ok_or(Stop::Needs(Query::Leases))?;
        let standing =
            stored.iter().filter(|(request, holder)| match request.mission_id == self.graph.id {
                true => !self.changes.leases.contains_key(&request.task_id),
                false => holder.is_present(),
            });
        let changed = self.changes.leases.values().flatten();
        let mut requests =
            Vec::from_iter(standing.map(|(request, _)| request).chain(changed).cloned());
        requests.sort_by_key(|request| request.turn);
        Ok(requests)
    }

    /// What is set aside for a task that has been read or added.
    pub fn reservation(&self, id: &str) -> Option<Amount> {
        let stored = || self.stored.reservations.get(id).copied();
        self.changes.reservations.get(id).copied().unwrap_or_else(stored)
    }

    /// Sets money aside for a task, or with none gives up what it has.
    pub fn reserve(&mut self, id: &str, amount: Option<Amount>) {
        if self.reservation(id) != amount {
            self.changes.reservations.insert(id.to_owned(), amount);
        }
    }

    /// What neither the mission nor its holder has spent or reserved, in the measures of `total`.
    pub fn free_funds(&self, total: Amount) -> Result<Amount, Stop> {
        let accounts = self.stored.accounts.as_ref().ok_or(Stop::Needs(Query::Accounts))?;
        let changed = &self.changes.reservations;
        let before: Amount =
            changed.keys().filter_map(|id| self.stored.reservations.get(id)).copied().sum();
        let after: Amount = changed.values().flatten().copied().sum();
        let left = accounts
            .iter()
            .map(|account| account.limit.minus(account.committed.plus(after).minus(before)));
        Ok(left.fold(total, Amount::least).in_measures_of(total))
    }

    /// Sees to it that the items at these positions can be read without stopping.
    pub fn load_items(&self, positions: impl Iterator<Item = u32>) -> Result<(), Stop> {
        require(
            positions.filter(|position| !self.stored.items.contains_key(position)),
            Query::Items,
        )
    }

    pub fn item(&self, position: u32) -> Result<Option<ItemRow>, Stop> {
        self.load_items([position].into_iter())?;
        Ok(self.stored.items[&position].clone())
    }

    /// Every task as it is stored, so without this step's changes.
    pub fn whole(&self) -> Result<Whole, Stop> {
        self.stored.whole.clone().ok_or(Stop::Needs(Query::Whole))
    }
}
