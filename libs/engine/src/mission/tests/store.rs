//! A graph's rows in memory. It gives a step only what that asks for, as the scheduler does.

use regatta_proto::{Amount, Item, ItemRow, JobKind, Mission, Spending, Ticket};

use super::*;

pub struct Store {
    pub graph: GraphRecord,
    pub line: Line,
    /// The requests of the other graphs on the line.
    pub others: Vec<(LeaseRequest, Holder)>,
    pub now: Timestamp,
    pub tasks: BTreeMap<String, TaskRecord>,
    unmet: BTreeMap<String, u32>,
    reservations: BTreeMap<String, Amount>,
    leases: BTreeMap<String, LeaseRequest>,
    pub items: Vec<ItemRow>,
    pub outbox: Vec<Action>,
    /// How many tasks the last step of the graph read.
    pub tasks_read: usize,
}

fn set<T>(map: &mut BTreeMap<String, T>, (key, value): (String, Option<T>)) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

impl Store {
    pub fn new(mut spec: MissionSpec, is_detached: bool) -> Self {
        let tasks = std::mem::take(&mut spec.tasks);
        let id = format!("m{}", tasks.first().map_or("", |task| &task.id));
        let entry = |position: u32| {
            let item = Item { id: position.to_string(), json: "{}".into(), ..Item::default() };
            ItemRow { item: Some(item), row: None, position }
        };
        let items = (1..=spec.fanout.as_ref().map_or(0, |fanout| fanout.inventory().count))
            .map(entry)
            .collect();
        let (state, create_time, update_time) = Default::default();
        let graph = GraphRecord { id, terms: spec.into(), state, create_time, update_time };
        let (line, others, now, unmet, reservations, leases, outbox) = Default::default();
        let mut store = Self {
            graph,
            line,
            others,
            now,
            tasks: BTreeMap::new(),
            unmet,
            reservations,
            leases,
            items,
            outbox,
            tasks_read: 0,
        };
        store.command(&Input::Start { tasks, admitted: Box::default(), is_detached }).unwrap();
        store
    }

    pub fn command(&mut self, input: &Input) -> Result<ItemRow, Refusal> {
        let mut snapshot = Snapshot::new(self.graph.clone(), self.line.clone(), |_, _| Ok(()));
        for _ in 0..100 {
            match step(&snapshot, input, self.now) {
                Err(Stop::Needs(query)) => self.read(query, &mut snapshot),
                Err(Stop::Refused(refusal)) => return Err(refusal),
                Ok(outcome) => {
                    self.tasks_read = snapshot.tasks.len();
                    return Ok(self.write(outcome));
                }
            }
        }
        panic!("the step keeps asking for rows");
    }

    fn read(&self, query: Query, snapshot: &mut Snapshot) {
        match query {
            Query::Tasks(ids) => {
                for id in ids {
                    snapshot.unmet.extend(self.unmet.get(&id).map(|unmet| (id.clone(), *unmet)));
                    snapshot
                        .reservations
                        .extend(self.reservations.get(&id).map(|amount| (id.clone(), *amount)));
                    snapshot.tasks.insert(id.clone(), self.tasks.get(&id).cloned());
                }
            }
            Query::Dependents(ids) => {
                for id in ids {
                    let needing =
                        self.tasks.iter().filter(|(_, task)| task.task.needs.contains(&id));
                    let needing = Vec::from_iter(needing.map(|(id, _)| id.clone()));
                    snapshot.unmet.extend(needing.iter().map(|id| (id.clone(), self.unmet[id])));
                    snapshot.dependents.insert(id, needing);
                }
            }
            Query::InPhase(phase, limit) => {
                let mut tasks =
                    Vec::from_iter(self.tasks.values().filter(|task| task.phase() == phase));
                tasks.sort_by_key(|task| task.turn());
                let ids = Vec::from_iter(tasks[..limit].iter().map(|task| task.task.id.clone()));
                snapshot.phases.insert(phase, ids.clone());
                self.read(Query::Tasks(ids), snapshot);
            }
            Query::AtWork(limit) => {
                let jobs = self.tasks.values().flat_map(|task| task.facts().live_jobs());
                snapshot.at_work =
                    (jobs.take(limit).map(|(_, job)| job.task_id.clone()).collect(), limit);
            }
            Query::Leases => {
                snapshot.leases = Some([self.requests(), self.others.clone()].concat())
            }
            Query::Accounts => snapshot.accounts = Some(vec![self.account()]),
            Query::Items(positions) => {
                let item =
                    |position: u32| self.items.get((position as usize).wrapping_sub(1)).cloned();
                snapshot
                    .items
                    .extend(positions.into_iter().map(|position| (position, item(position))));
            }
            Query::Whole => snapshot.whole = Some(self.whole()),
        }
    }

    fn write(&mut self, outcome: Outcome) -> ItemRow {
        if !outcome.effects.is_empty() || outcome.state != self.graph.state {
            self.graph.update_time = self.now;
        }
        let stored = GraphState::decode(&outcome.state.clone().encode()).unwrap();
        assert!(stored == outcome.state, "the state does not survive being stored");
        (self.graph.state, self.line) = (stored, outcome.line);
        self.tasks.extend(outcome.tasks);
        self.unmet.extend(outcome.unmet);
        outcome.reservations.into_iter().for_each(|change| set(&mut self.reservations, change));
        outcome.leases.into_iter().for_each(|change| set(&mut self.leases, change));
        for row in outcome.rows {
            let earlier = self.items[row.position as usize - 1].row.replace(row);
            assert_eq!(earlier, None, "an item has two rows");
        }
        if outcome.has_ended {
            (self.reservations, self.leases) = Default::default();
        }
        self.outbox.extend(outcome.effects.into_iter().filter_map(|effect| effect.action));
        outcome.next_item
    }

    /// A task's own step, unless it is refused.
    pub fn step_task(&mut self, id: &str, input: &task::Input) {
        let task = self.tasks.get_mut(id).unwrap();
        if let Ok(outcome) = task::step(task.facts(), input, Timestamp::default()) {
            task.state = outcome.state;
            if task.facts().keeps_own_reservation() {
                set(&mut self.reservations, (id.to_owned(), task.facts().reserved()));
            }
            self.outbox.extend(outcome.effects.into_iter().filter_map(|effect| effect.action));
        }
    }

    pub fn requests(&self) -> Vec<(LeaseRequest, Holder)> {
        let holder =
            Holder { status: self.graph.status().0, silence: Default::default(), has_driver: true };
        self.leases.values().map(|request| (request.clone(), holder)).collect()
    }

    /// The paths that its agents at work may write.
    pub fn written(&self) -> Vec<&Vec<String>> {
        let has_agent = |task: &&TaskRecord| {
            task.facts().live_jobs().any(|(_, job)| job.kind() == JobKind::Attempt)
        };
        let leases = self.tasks.values().filter(has_agent).flat_map(|task| &task.task.writes);
        leases.map(|paths| &paths.patterns).collect()
    }

    pub fn account(&self) -> Account {
        let charged =
            self.tasks.values().filter_map(|task| task.facts().spending()).map(Spending::charged);
        Account {
            limit: self
                .graph
                .terms
                .budget
                .as_ref()
                .and_then(|budget| budget.total)
                .unwrap_or_default(),
            committed: charged.chain(self.reservations.values().copied()).sum(),
        }
    }

    fn whole(&self) -> Whole {
        let mut whole = Whole::default();
        self.tasks.values().for_each(|task| whole.push(task.clone()));
        whole
    }

    pub fn mission(&self) -> Mission {
        self.whole().into_mission(&self.graph).0
    }

    pub fn jobs_in(&self, state: JobState) -> Vec<Ticket> {
        let tickets = |task: &TaskRecord| {
            let jobs = task.state.jobs.iter().filter(|job| job.state() == state);
            Vec::from_iter(jobs.map(|job| task.facts().ticket(job)))
        };
        self.tasks.values().flat_map(tickets).collect()
    }
}
