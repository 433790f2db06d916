//! What a graph's step is given, what it can ask for besides, and what it gives back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use regatta_proto::time::Timestamp;
use regatta_proto::{Amount, ItemRow, MissionSpec, Row, TaskPhase, TaskSpec};

use super::view::Whole;
use super::{GraphState, Holder, LeaseRequest, Line};
use crate::Refusal;
use crate::task::{Effect, TaskRecord};

/// A graph as it is stored, without its tasks.
#[derive(Clone)]
pub struct GraphRecord {
    /// The mission's.
    pub id: String,
    /// Its spec, without the tasks.
    pub terms: Arc<MissionSpec>,
    /// What its steps have settled.
    pub state: GraphState,
    /// When it was submitted.
    pub create_time: Timestamp,
    /// When a step last changed it.
    pub update_time: Timestamp,
}

/// Completes a task that a step wants to add, given the mission's checks, or says what is wrong with it.
pub type AdmitTask = fn(&mut TaskSpec, &[String]) -> Result<(), String>;

/// A graph, and as many of its rows as have been read. Each field says which [`Query`] fills it.
pub struct Snapshot {
    /// The graph.
    pub graph: GraphRecord,
    /// What it shares with the other graphs on its repository and target.
    pub line: Line,
    /// The rules that submitted tasks are held to.
    pub admit_task: AdmitTask,
    /// By id, from `Tasks` and `InPhase`. None if there is no such task.
    pub tasks: HashMap<String, Option<TaskRecord>>,
    /// What is set aside for the ids in `tasks`.
    pub reservations: HashMap<String, Amount>,
    /// How many of its needs are not done, for each task in `tasks` or among `dependents`.
    pub unmet: HashMap<String, u32>,
    /// The tasks that need each of these, from `Dependents`.
    pub dependents: HashMap<String, Vec<String>>,
    /// The first tasks in each phase, from `InPhase`.
    pub phases: HashMap<TaskPhase, Vec<String>>,
    /// The task of each unfinished job, and how many jobs `AtWork` asked for.
    pub at_work: (Vec<String>, usize),
    /// From `Leases`.
    pub leases: Option<Vec<(LeaseRequest, Holder)>>,
    /// From `Accounts`.
    pub accounts: Option<Vec<Account>>,
    /// By position, from `Items`. None if there is no such item.
    pub items: HashMap<u32, Option<ItemRow>>,
    /// From `Whole`.
    pub whole: Option<Whole>,
}

impl Snapshot {
    /// One in which no row has been read.
    pub fn new(graph: GraphRecord, line: Line, admit_task: AdmitTask) -> Self {
        Self {
            graph,
            line,
            admit_task,
            tasks: HashMap::new(),
            reservations: HashMap::new(),
            unmet: HashMap::new(),
            dependents: HashMap::new(),
            phases: HashMap::new(),
            at_work: (Vec::new(), 0),
            leases: None,
            accounts: None,
            items: HashMap::new(),
            whole: None,
        }
    }
}

/// A limit on spending, and how much of it is charged or reserved.
#[derive(Clone, Copy)]
pub struct Account {
    /// The most that may be spent.
    pub limit: Amount,
    /// What is charged or reserved.
    pub committed: Amount,
}

/// Rows that a step has to see. None may change between being read and the step being stored.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// These tasks.
    Tasks(Vec<String>),
    /// The ids of the tasks that need these.
    Dependents(Vec<String>),
    /// So many of the first tasks in a phase.
    InPhase(TaskPhase, usize),
    /// Whose so many of the unfinished jobs are.
    AtWork(usize),
    /// Every request for a lease on the line.
    Leases,
    /// The mission's own budget, and its holder's budgets over time.
    Accounts,
    /// A fan-out's items at these positions.
    Items(Vec<u32>),
    /// Every task, as callers see it.
    Whole,
}

/// Why a step gave no outcome.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// Add these rows to the snapshot, and take the step again.
    Needs(Query),
    /// The input is turned down.
    Refused(Refusal),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// All that a step has changed. It is stored together or not at all.
#[derive(Default)]
pub struct Outcome {
    /// The graph's new state.
    pub state: GraphState,
    /// The line's.
    pub line: Line,
    /// The ids of the new tasks, in order.
    pub added: Vec<String>,
    /// The tasks that are new or have changed.
    pub tasks: BTreeMap<String, TaskRecord>,
    /// How many of a task's needs are not done, where that has changed.
    pub unmet: BTreeMap<String, u32>,
    /// What is now set aside for a task, where that has changed.
    pub reservations: BTreeMap<String, Option<Amount>>,
    /// The graph's requests for leases that have changed, by task. None is one that it has given up.
    pub leases: BTreeMap<String, Option<LeaseRequest>>,
    /// A fan-out's new rows.
    pub rows: Vec<Row>,
    /// The graph has ended, and gives up all its reservations, leases and included files.
    pub has_ended: bool,
    /// What to do once this is stored.
    pub effects: Vec<Effect>,
    /// For a lane that asked: its next item. The position is 0 if none is left.
    pub next_item: ItemRow,
}
