//! Seeded runs of graphs and fan-outs, in which messages are lost, reordered and repeated, hosts and
//! schedulers die, the target moves and people meddle. `SIMULATION_SEEDS` says how many to run.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use regatta_proto::{FailureKind, Fanout, Inventory, Recipe, RowKind};

use super::*;
use crate::delivery::Cleared;
use crate::task::tests::{fund, seeded, url_spec};
use crate::task::{Enqueue, Purses, TaskFacts, spec_of};

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Deliver,
    DeliverTwice,
    Flush,
    Run,
    LoseHost,
    Crash,
    Land,
    ReportAgain,
    ClientAbsent,
    Push,
    Interrupt,
    Resume,
    Cancel,
    Abandon,
    Retry,
    Revert,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Graph,
    /// Each task mends a test of a suite that is red on the base.
    RedSuite,
    /// The same, where that suite is among each task's own checks.
    RedOwnChecks,
    ItemsForAgents,
    ItemsForACommand,
}

pub fn moves() -> impl Strategy<Value = Vec<(Move, usize)>> {
    use Move::*;
    let weighted = [
        (150, Deliver),
        (30, DeliverTwice),
        (200, Flush),
        (400, Run),
        (15, LoseHost),
        (8, Crash),
        (60, Land),
        (10, ReportAgain),
        (30, ClientAbsent),
        (20, Push),
        (6, Interrupt),
        (30, Resume),
        (1, Cancel),
        (5, Abandon),
        (20, Retry),
        (20, Revert),
    ];
    let one = prop::strategy::Union::new_weighted(
        weighted.map(|(weight, one)| (weight, Just(one))).to_vec(),
    );
    prop::collection::vec((one, 0..1000usize), 0..200)
}

/// Each task is given by the earlier ones that it needs, as bits, and by the path that it writes.
pub fn tasks() -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec((0..8usize, 0..3usize), 1..5)
}

pub fn mission(
    shape: Shape,
    tasks: &[(usize, usize)],
    [by_url, has_budget]: [bool; 2],
) -> MissionSpec {
    let ids = match shape {
        Shape::RedSuite | Shape::RedOwnChecks => &["mend-1", "mend-2"][..],
        _ => &["a", "left", "right", "b"],
    };
    let one = |(at, (id, (needs, path))): (usize, (&&str, &(usize, usize)))| {
        let needed =
            Vec::from_iter((0..at).filter(|bit| needs >> bit & 1 == 1).map(|bit| ids[bit]));
        TaskSpec {
            writes: (*path > 0).then(|| Paths { patterns: vec![path.to_string()] }),
            ..task(id, &needed)
        }
    };
    let mut spec = graph(ids.iter().zip(tasks).enumerate().map(one).collect());
    let inventory = Some(Inventory { count: tasks.len() as u32, ..Inventory::default() });
    let recipe = Recipe {
        kinds: vec![RowKind { name: "done".into(), ..RowKind::default() }],
        ..Recipe::default()
    };
    let fanout = Fanout {
        inventory,
        recipe: Some(recipe),
        execute: true,
        concurrency: 2,
        ..Fanout::default()
    };
    match shape {
        Shape::Graph => {}
        Shape::RedSuite => spec.checks = vec!["red".into()],
        Shape::RedOwnChecks => {
            let lists = [vec!["red".to_owned()], vec!["other".to_owned(), "red".to_owned()]];
            spec.tasks.iter_mut().zip(lists).for_each(|(task, checks)| task.checks = checks);
        }
        Shape::ItemsForAgents => {
            spec.fanout = Some(Fanout { attempts: task("", &[]).attempts, ..fanout })
        }
        Shape::ItemsForACommand => (spec.fanout, spec.land) = (Some(fanout), false),
    }
    spec.source = if by_url { url_spec(1).source } else { spec.source };
    if has_budget {
        fund(&mut spec, |spec| {
            let state = &TaskState::default();
            let purses = |task| {
                TaskFacts { mission_id: "", spec: &spec_of(spec, task, state), state }.purses()
            };
            spec.tasks.iter().map(purses).fold(Purses::default(), Purses::plus)
        });
    }
    spec.tasks.retain(|_| spec.fanout.is_none());
    spec
}

pub struct Simulation {
    pub world: World,
    /// What the client last reported of a landing.
    report: Option<Input>,
    /// The changes that someone else has made to the target.
    pub pushed: Vec<String>,
}

impl Simulation {
    pub fn new(spec: MissionSpec, is_detached: bool) -> Self {
        let mut world = World::new(spec.clone(), is_detached);
        world.repository.checks = spec.checks;
        world.repository.changes.insert("mend-1".into(), "mend-1 break-3".into());
        Self { world, report: None, pushed: Vec::new() }
    }

    /// What must hold of a mission that has been settled. Gives its status.
    pub fn check_end(&self) -> MissionState {
        let (status, World { store, repository }) = (self.world.status(), &self.world);
        assert!(status != MissionState::Running, "it never came to rest");
        assert!(store.tasks.values().all(|task| !task.state.has_live_jobs()));
        let mission = store.mission();
        if Cleared::for_mission(&mission).is_ok() {
            assert_eq!(
                store.graph.state.activity,
                Activity::Idle,
                "what cannot land is cleared to leave"
            );
        }
        for task in mission.tasks.iter().filter(|task| task.id.starts_with("mend")) {
            let is_ejected =
                task.failure.as_ref().is_some_and(|failure| failure.kind() == FailureKind::Check);
            assert!(
                !is_ejected || repository.on_target().contains(&"trap"),
                "{} broke nothing",
                task.id
            );
        }
        if status == MissionState::Complete {
            assert_eq!(store.graph.state.halt, None);
            assert!(store.items.iter().all(|entry| entry.row.is_some()), "an item has no row");
            for (id, task) in store.tasks.iter().filter(|(id, _)| !id.starts_with('_')) {
                let is_due = store.graph.terms.land && task.phase() == TaskPhase::Done;
                assert_eq!(repository.on_target().contains(&&**id), is_due, "{id}");
            }
        }
        status
    }

    pub fn play(&mut self, one: Move, dice: usize) {
        let World { store, repository } = &mut self.world;
        let running = store.jobs_in(JobState::Running);
        let job = running.get(dice % running.len().max(1));
        let some_task = store.tasks.keys().nth(dice % store.tasks.len()).unwrap().clone();
        let mut input = None;
        match one {
            Move::Deliver | Move::DeliverTwice if !store.outbox.is_empty() => {
                let at = dice % store.outbox.len();
                let action = if matches!(one, Move::Deliver) {
                    store.outbox.remove(at)
                } else {
                    store.outbox[at].clone()
                };
                self.world.carry_out(action);
            }
            Move::Deliver | Move::DeliverTwice => {}
            Move::Flush => self.world.flush(),
            Move::Run => job.into_iter().for_each(|ticket| self.world.run_job(ticket, dice)),
            Move::LoseHost => job.into_iter().for_each(|ticket| {
                let lost =
                    task::Input::TakeBack { ticket: ticket.clone(), state: JobState::Running };
                store.step_task(&ticket.task_id, &lost);
            }),
            Move::Crash => {
                store.outbox.retain(|action| !matches!(action, Action::Enqueue(_)));
                input = Some(Input::Recover);
            }
            Move::Land => self.report = self.world.land().or(self.report.take()),
            Move::ReportAgain => input = self.report.clone(),
            Move::ClientAbsent if store.graph.is_blocked_by_landing() => {
                self.world.wait_for_client();
                assert!(!self.world.store.graph.is_blocked_by_landing(), "tasks wait for a client");
            }
            Move::ClientAbsent => self.world.wait_for_client(),
            Move::Push => {
                let change = ["trap", "mend-3", "other", "another"][dice % 4];
                repository.push(change);
                self.pushed.push(change.into());
            }
            Move::Interrupt => input = Some(Input::Interrupt),
            Move::Resume => input = Some(Input::Resume),
            Move::Cancel => input = Some(Input::Cancel),
            Move::Abandon => drop(self.world.abandon()),
            Move::Retry => input = Some(Input::Retry(Vec::new())),
            Move::Revert => {
                let has_landed = repository.on_target().contains(&&*some_task);
                let refusal = self.world.revert(&some_task).err();
                assert!(
                    !has_landed || refusal != Some(Refusal::Abandoned),
                    "it cannot be backed out"
                );
            }
        }
        input.iter().for_each(|input| drop(self.world.store.command(input)));
        self.check_invariants();
    }

    /// [`Repository::land`] has those on landings.
    fn check_invariants(&self) {
        let World { store, repository } = &self.world;
        let Account { limit, committed } = store.account();
        assert!(committed.fits(limit), "{committed} is spent or reserved, of {limit}");
        let written = store.written();
        assert_eq!(
            BTreeSet::from_iter(&written).len(),
            written.len(),
            "two tasks write one path at once"
        );
        let on_target = repository.on_target();
        assert!(
            self.pushed.iter().all(|change| on_target.contains(&&**change)),
            "someone's commit was undone"
        );
    }

    /// With no more faults, and the sweeper refilling the queue, the mission must come to rest.
    pub fn settle(&mut self) {
        self.play(Move::Resume, 0);
        let queued = self.world.store.jobs_in(JobState::Queued).into_iter();
        self.world
            .store
            .outbox
            .extend(queued.map(|ticket| Action::Enqueue(Enqueue { ticket, host: "host".into() })));
        self.world.run();
        self.check_invariants();
    }
}

#[test]
fn whatever_happens_every_graph_ends_and_nothing_lands_unchecked_or_red() {
    use Shape::*;
    let shapes = prop::sample::select(&[
        Graph,
        Graph,
        RedSuite,
        RedOwnChecks,
        ItemsForAgents,
        ItemsForACommand,
    ]);
    let ends = RefCell::new(BTreeSet::new());
    let outcome = seeded().run(
        &(shapes, tasks(), any::<[bool; 3]>(), moves()),
        |(shape, tasks, [by_url, has_budget, is_detached], moves)| {
            let mut simulation =
                Simulation::new(mission(shape, &tasks, [by_url, has_budget]), is_detached);
            moves.into_iter().for_each(|(one, dice)| simulation.play(one, dice));
            simulation.settle();
            ends.borrow_mut().insert(simulation.check_end());
            Ok(())
        },
    );
    outcome.unwrap();
    use MissionState::{Cancelled, Complete, Held};
    assert!(ends.take().is_superset(&[Complete, Held, Cancelled].into()), "the runs are too alike");
}
