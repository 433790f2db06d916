//! Drives whole graphs by hand, with no database and no git.

mod hosts;
mod scenarios;
mod simulation;
mod store;
mod together;

use regatta_proto::{AttemptSpec, Graph, JobState, Paths, TaskPhase};

use super::*;
use crate::task::tests::{advice, spec};
use hosts::Repository;
use store::Store;

/// A task with one agent, whose change to the tree is its own id.
fn task(id: &str, needs: &[&str]) -> TaskSpec {
    let attempts: Vec<AttemptSpec> = spec(1).tasks.remove(0).attempts;
    let needs = needs.iter().map(ToString::to_string).collect();
    TaskSpec { id: id.into(), prompt: id.into(), needs, attempts, ..TaskSpec::default() }
}

/// A graph that lands on `main`.
fn graph(tasks: Vec<TaskSpec>) -> MissionSpec {
    let graph = Some(Graph { parallel: 3, ..Graph::default() });
    MissionSpec { tasks, graph, land: true, target: "main".into(), ..spec(1) }
}

struct World {
    store: Store,
    repository: Repository,
}

impl World {
    fn new(spec: MissionSpec, is_detached: bool) -> Self {
        Self { repository: Repository::new(&spec.base), store: Store::new(spec, is_detached) }
    }

    fn status(&self) -> MissionState {
        self.store.graph.status().0
    }

    fn phase(&self, id: &str) -> TaskPhase {
        self.store.tasks[id].phase()
    }

    /// Does what an effect asks for, as the driver, the parent-host and scoring would.
    fn carry_out(&mut self, action: Action) {
        let (id, input) = match action {
            Action::Review(about) => {
                return drop(self.store.command(&Input::Review(vec![about.task_id])).unwrap());
            }
            Action::Record(_) => return,
            Action::Place(place) => {
                let (ticket, host, (ranking, reassigned)) =
                    (place.ticket, "host".into(), Default::default());
                (ticket.task_id.clone(), task::Input::Placed { ticket, host, ranking, reassigned })
            }
            Action::Enqueue(offer) => (
                offer.ticket.task_id.clone(),
                task::Input::Claim { ticket: offer.ticket, host: offer.host },
            ),
            Action::Consult(about) => {
                let facts = self.store.tasks[&about.task_id].facts();
                let mut input = advice(facts);
                // Scoring gives no verdict on a red candidate before it has seen the base.
                if let task::Input::Advice { verdict, plan, .. } = &mut input {
                    verdict.take_if(|_| plan.check_base);
                }
                (about.task_id, input)
            }
        };
        self.store.step_task(&id, &input);
    }

    fn flush(&mut self) {
        while !self.store.outbox.is_empty() {
            let action = self.store.outbox.remove(0);
            self.carry_out(action);
        }
    }

    /// Runs every job that `may_run`, by the id of its task, until none is left.
    fn work(&mut self, may_run: impl Fn(&str) -> bool) {
        for _ in 0..2000 {
            self.flush();
            let mut running = self.store.jobs_in(JobState::Running).into_iter();
            let Some(ticket) = running.find(|ticket| may_run(&ticket.task_id)) else { return };
            self.run_job(&ticket, 1);
        }
        panic!("the jobs never end");
    }

    /// Runs every job and carries out every landing.
    fn run(&mut self) {
        for _ in 0..100 {
            self.work(|_| true);
            if self.status() != MissionState::AwaitingLanding {
                return;
            }
            self.land();
        }
        panic!("the landings never end");
    }

    /// Lets as much time pass as a client is waited for.
    fn wait_for_client(&mut self) {
        self.store.now.seconds += LANDING_GRACE.as_secs() as i64;
        self.store.command(&Input::Review(Vec::new())).unwrap();
    }

    /// Says where the target is.
    fn aim(&mut self) -> Result<(), Refusal> {
        let onto = self.repository.target.clone();
        self.store.command(&Input::BeginLanding(crate::task::tests::landing_on(&onto))).map(drop)
    }

    /// Plays the client. Returns its report, which it may send again.
    fn land(&mut self) -> Option<Input> {
        let state = &self.store.graph.state;
        let landing =
            view::landing(state).filter(|_| self.store.graph.terms.source().url().is_none())?;
        let candidate = crate::delivery::Cleared::for_landing(&landing)?.candidate();
        if landing.onto != self.repository.target {
            return self.aim().ok().and(None);
        }
        let commit = self.repository.land(candidate);
        let outcome = Ok(Landed { commit, ..Landed::default() });
        let report = Input::FinishLanding { onto: landing.onto.clone(), outcome };
        self.store.command(&report).unwrap();
        Some(report)
    }

    fn revert(&mut self, task_id: &str) -> Result<(), Refusal> {
        let (task_id, onto) = (task_id.to_owned(), Some(self.repository.target.clone()));
        self.store.command(&Input::Revert { task_id, onto, upload: None }).map(drop)
    }

    fn abandon(&mut self) -> Result<(), Refusal> {
        let digest = task::digest_of(&self.store.mission().tasks);
        self.store
            .command(&Input::Abandon(regatta_proto::Decided { digest, by: "root".into() }))
            .map(drop)
    }
}
