//! Hosts and git, for a repository in which a tree is a set of named changes.
//!
//! The check `test` fails on a tree that has both `left` and `right`. The check `red` has the tests 1 to
//! 3, each of which fails until the tree has `mend-N`, and again if it has `break-N` and `trap` too.

use std::collections::{BTreeSet, HashMap};

use regatta_graph::rows;
use regatta_proto::job::Work;
use regatta_proto::{
    Blob, Candidate, Charge, CheckResult, Failure, FailureKind, Integrate, Job, JobResult, Merged,
    Row, Ticket, hash,
};

use super::*;
use crate::task::tests::suite;

type Tree = BTreeSet<String>;

pub struct Repository {
    /// Each commit's parent and tree.
    commits: HashMap<String, (String, Tree)>,
    checked: BTreeSet<Tree>,
    /// The checks that every tree which lands is held to.
    pub checks: Vec<String>,
    pub target: String,
    /// The change that each task or item makes, where that is not its id.
    pub changes: HashMap<String, String>,
}

fn name(tree: &Tree) -> String {
    format!("{tree:?}")
}

fn failing(command: &str, tree: &Tree) -> Vec<u32> {
    let has = |change: &str| tree.contains(change);
    let fails = |test: &u32| match command {
        "test" => *test == 1 && has("left") && has("right"),
        "red" => !has(&format!("mend-{test}")) || (has(&format!("break-{test}")) && has("trap")),
        _ => false,
    };
    (1..=3).filter(fails).collect()
}

impl Repository {
    pub fn new(base: &str) -> Self {
        let commits = [(base.to_owned(), Default::default())].into();
        let (checked, checks, changes) = Default::default();
        Self { commits, checked, checks, target: base.to_owned(), changes }
    }

    pub fn tree(&self, commit: &str) -> &Tree {
        &self.commits[commit].1
    }

    pub fn on_target(&self) -> Vec<&str> {
        self.tree(&self.target).iter().map(String::as_str).collect()
    }

    fn commit(&mut self, parent: &str, edit: impl FnOnce(&mut Tree)) -> String {
        let (id, mut tree) = (format!("c{}", self.commits.len()), self.tree(parent).clone());
        edit(&mut tree);
        self.commits.insert(id.clone(), (parent.to_owned(), tree));
        id
    }

    /// Someone else commits to the target.
    pub fn push(&mut self, change: &str) {
        self.target = self.commit(&self.target.clone(), |tree| tree.extend([change.to_owned()]));
    }

    /// Moves the target to a cleared tree, and holds that to all that a clearance promises.
    pub fn land(&mut self, cleared: &Candidate) -> String {
        let (tree, before) = (self.tree(&cleared.commit).clone(), self.tree(&self.target));
        assert_eq!(
            self.tree(&cleared.base),
            before,
            "it lands on another tree than it was made on"
        );
        assert!(self.checked.contains(&tree) || tree == *before, "an unchecked tree lands");
        for check in &self.checks {
            let is_old = |test: &u32| failing(check, before).contains(test);
            assert!(
                failing(check, &tree).iter().all(is_old),
                "a red tree lands: {tree:?} on {before:?}"
            );
        }
        self.target = self.commit(&self.target.clone(), |old| *old = tree);
        self.target.clone()
    }

    fn candidate(&self, base: &str, commit: String) -> Candidate {
        Candidate {
            base: base.to_owned(),
            tree: name(self.tree(&commit)),
            commit,
            ..Candidate::default()
        }
    }

    fn check(&mut self, commit: &str, commands: &[String]) -> JobResult {
        let tree = self.tree(commit).clone();
        let checks: Vec<CheckResult> =
            commands.iter().map(|command| suite(command, &failing(command, &tree))).collect();
        let checked_tree = name(&tree);
        self.checked.insert(tree);
        JobResult { checks, checked_tree, ..JobResult::default() }
    }

    /// A commit on `onto` with the change from one commit to another, unless that changes nothing.
    fn apply(&mut self, onto: &str, from: &str, to: &str) -> Option<String> {
        let (from, to) = (self.tree(from).clone(), self.tree(to).clone());
        let commit = self.commit(onto, |tree| *tree = &(&*tree - &(&from - &to)) | &(&to - &from));
        Some(commit).filter(|commit| self.tree(commit) != self.tree(onto))
    }

    fn integrate(&mut self, base: &str, work: Integrate) -> JobResult {
        let replayed =
            work.replay.and_then(|result| self.apply(base, &result.base, &result.commit));
        let (mut tip, mut merged) = (replayed.unwrap_or(base.to_owned()), Vec::new());
        for part in work.contributions {
            let commit = match part.candidate {
                Some(winner) => self.apply(&tip, &winner.base, &winner.commit),
                None => self.apply(&tip, &part.undo, &self.commits[&part.undo].0.clone()),
            };
            tip = commit.clone().unwrap_or(tip);
            merged.push(Merged {
                task_id: part.task_id,
                commit: commit.unwrap_or_default(),
                ..Merged::default()
            });
        }
        let candidate = (tip != base).then(|| self.candidate(base, tip));
        JobResult {
            link: candidate.as_ref().map(|_| Blob::default()),
            candidate,
            merged,
            ..JobResult::default()
        }
    }

    fn run(&mut self, job: Job) -> JobResult {
        let (base, plain) = (&job.base, JobResult::default());
        match job.work.unwrap() {
            Work::Prepare(work) => self.check(base, &work.probe_checks),
            Work::RunChecks(work) => {
                self.check(&work.candidate.map_or(base.clone(), |made| made.commit), &work.checks)
            }
            Work::RunAgent(_) => {
                let id = job.ticket.unwrap().task_id;
                let change = self.changes.get(&id).cloned().unwrap_or(id);
                let commit =
                    self.commit(base, |tree| tree.extend(change.split(' ').map(str::to_owned)));
                JobResult { candidate: Some(self.candidate(base, commit)), ..plain }
            }
            Work::Integrate(work) => self.integrate(base, work),
            Work::Gather(work) => {
                JobResult { candidate: Some(self.candidate(&work.root, base.clone())), ..plain }
            }
            Work::Land(work) => {
                let cleared = work.candidate.unwrap();
                let mut history = std::iter::successors(Some(&self.target), |commit| {
                    Some(&self.commits.get(*commit)?.0)
                });
                if history.any(|commit| *commit == cleared.commit) {
                    return plain;
                } else if self.target != cleared.base {
                    return JobResult { target_moved_to: self.target.clone(), ..plain };
                }
                self.land(&cleared);
                self.target = cleared.commit;
                plain
            }
            _ => plain,
        }
    }
}

impl World {
    /// Plays a running job's host. One roll of `dice` in some is a failure.
    pub fn run_job(&mut self, ticket: &Ticket, dice: usize) {
        let facts = self.store.tasks[&ticket.task_id].facts();
        let job = facts.orders(facts.held_by(ticket).unwrap().1);
        let failed =
            |kind| JobResult { failure: Some(Failure::new(kind, "")), ..JobResult::default() };
        // An agent spends anything up to all that it may.
        let amount = job
            .limit
            .and_then(|limit| limit.reservation)
            .map(|all| all.map(|most| most * (dice as u64 % 4) / 3));
        let result = match &job.work {
            _ if job.stop => JobResult { stopped: true, ..JobResult::default() },
            _ if dice.is_multiple_of(29) => failed(FailureKind::Host),
            Some(Work::RunAgent(_)) if dice.is_multiple_of(7) => failed(FailureKind::Agent),
            Some(Work::RunItems(_)) if self.do_an_item(ticket, dice) => return,
            _ => self.repository.run(job),
        };
        let charges = Vec::from_iter(amount.map(|_| Charge { amount, ..Charge::default() }));
        let result = Box::new(JobResult { charges, ..result });
        self.store.step_task(
            &ticket.task_id,
            &task::Input::Finish { ticket: ticket.clone(), host: "host".into(), result },
        );
    }

    /// Says whether the lane had one.
    fn do_an_item(&mut self, ticket: &Ticket, dice: usize) -> bool {
        let exchange = |row: Option<Row>| Input::ExchangeItem {
            ticket: ticket.clone(),
            host: "host".into(),
            row: row.map(Box::new),
        };
        let next = self.store.command(&exchange(None)).unwrap();
        let Some(item) = next.item else { return false };
        let row = Row {
            id: item.id,
            position: next.position,
            item_digest: hash::sha256(item.json),
            evidence: vec![rows::evidence(rows::EXIT, !dice.is_multiple_of(3), "")],
            ..Row::default()
        };
        // The answer may be lost, and the row sent again.
        for _ in 0..=dice % 2 {
            self.store.command(&exchange(Some(row.clone()))).unwrap();
        }
        true
    }
}
