//! Seeded lives of one pull request. Its author pushes, its base moves, reviewers change their minds,
//! the forge reports late, and a pass may be killed after any step.

use std::cell::Cell;
use std::time::SystemTime;

use proptest::prelude::*;
use regatta_proto::time::Timestamp;
use regatta_proto::{Amount, HeadVerdict, Pull, PullMission};

use super::forge::{Checks, PullRequest, Request, State};
use super::limits::{self, Limits};
use super::tend::{self, Caps, Head, Lacking, Step, Turn};
use crate::task::tests::{dollars, seeded};

const LIMITS: Limits = Limits { reviews: 12, repairs: 3 };
const BUDGET: u64 = 20;

#[derive(Clone, Copy, Debug)]
enum Move {
    Pass,
    KilledPass,
    AuthorPushes,
    BaseMoves,
    ForgeCatchesUp,
    ForgeReports,
    TimePasses,
    ToggleDraft,
    ToggleRequest,
}

/// How the forge's one check stands on a commit.
#[derive(Clone, Copy, PartialEq)]
enum Lint {
    Unreported,
    Running,
    Passed,
    Failed,
}

#[derive(Clone, Copy)]
struct Commit {
    /// The commit of the base that it holds.
    base: usize,
    is_red: bool,
    lint: Lint,
}

#[derive(Default)]
struct World {
    /// The branch's history. A commit's id is its index.
    commits: Vec<Commit>,
    /// The head as the forge has it, and whether it lags behind a push.
    head: usize,
    lags: bool,
    base: usize,
    is_draft: bool,
    requests: Vec<Request>,
    is_merged: bool,
    minutes: i64,
    /// The record as it is stored.
    pull: Pull,
    has_seen_lint: bool,
    spent: Amount,
    repairs: u32,
}

impl World {
    fn push(&mut self, base: usize, is_red: bool) -> String {
        self.commits.push(Commit { base, is_red, lint: Lint::Unreported });
        let tip = self.commits.len() - 1;
        self.head = if self.lags { self.head } else { tip };
        tip.to_string()
    }

    fn look(&mut self) -> (PullRequest, Head) {
        let Commit { base, lint, .. } = self.commits[self.head];
        self.has_seen_lint |= lint != Lint::Unreported;
        let lint_if = |holds: bool| Vec::from_iter(holds.then(|| "lint".to_owned()));
        let checks = Checks {
            reported: lint_if(lint != Lint::Unreported),
            pending: lint_if(lint == Lint::Running),
            failed: lint_if(lint == Lint::Failed),
            stalled: Vec::new(),
        };
        let [node, url, title, body, branch] = Default::default();
        let found = PullRequest {
            number: 1,
            node,
            url,
            title,
            body,
            branch,
            state: State::Open,
            draft: self.is_draft,
            head: self.head.to_string(),
            is_from_fork: false,
            base: "main".into(),
            mergeable: Some(true),
            merge_commit: None,
            created: SystemTime::UNIX_EPOCH,
            updated: SystemTime::UNIX_EPOCH,
        };
        let lacks = (self.head + 1 < self.commits.len()).then_some(Lacking::Push);
        let requests = self.requests.clone();
        (found, Head { lacks, is_behind: base < self.base, checks, requests, ..Head::default() })
    }

    /// Runs a review or a repair if the limits allow it. It spends what `dice` says, if it may.
    fn pay_for(&mut self, pull: &mut Pull, is_repair: bool, dice: usize) -> bool {
        let allowed = LIMITS.allow(pull, is_repair);
        let Ok(left) = allowed.and_then(|()| limits::budget_left(dollars(BUDGET), self.spent))
        else {
            return false;
        };
        let cost = dollars(dice as u64 % 4);
        self.spent = [self.spent, if cost.fits(left) { cost } else { left }].into_iter().sum();
        self.repairs += u32::from(is_repair);
        pull.missions.push(PullMission { is_repair, ..PullMission::default() });
        self.pull = pull.clone();
        true
    }

    fn merge(&mut self, head: &str) {
        let commit = self.commits[self.head];
        assert_eq!(head, (self.commits.len() - 1).to_string(), "a push is left out");
        assert!(!commit.is_red, "a red head is merged");
        assert_eq!(commit.base, self.base, "it was checked on an older base");
        assert!(
            commit.lint == Lint::Passed || !self.has_seen_lint,
            "the forge's check has not passed"
        );
        assert!(!self.is_draft && self.requests.iter().all(|request| !request.blocks));
        self.is_merged = true;
    }

    /// Plays the client, which is killed after `lifetime` steps. Says whether it came to a hold.
    fn pass(&mut self, lifetime: usize, dice: usize) -> bool {
        let mut caps = Caps { max_reviews: 10, max_repairs: 3, max_landings: 5 };
        let (mut turn, mut pull) = (Turn::new(LIMITS, true, &mut caps), self.pull.clone());
        for taken in 0..lifetime {
            assert!(taken < 5, "the turn never ends");
            let ((found, head), now) =
                (self.look(), Timestamp { seconds: self.minutes * 60, nanos: 0 });
            let step = turn.next(&mut pull, &found, &head, now);
            self.pull = pull.clone();
            let commit = self.commits[self.head];
            match step {
                Step::Wait(_) | Step::Pause(_) => return false,
                Step::Hold(_) => return true,
                Step::CatchUp => {
                    // A merge can break what neither side did.
                    let merge = self.push(self.base, commit.is_red || dice.is_multiple_of(5));
                    tend::caught_up(&mut pull, &found.head, merge);
                }
                Step::Review if self.pay_for(&mut pull, false, dice) => {
                    let faults = Vec::from_iter(commit.is_red.then(|| "red".to_owned()));
                    pull.verdict =
                        Some(HeadVerdict { head: found.head, faults, ..HeadVerdict::default() });
                }
                Step::Repair(_) if self.pay_for(&mut pull, true, dice) => {
                    let pushed = (!dice.is_multiple_of(3)).then(|| self.push(commit.base, false));
                    tend::repaired(&mut pull, &found.head, &head.requests, pushed.as_deref());
                    if taken + 1 < lifetime {
                        self.pull = pull;
                    }
                    return false;
                }
                Step::Review | Step::Repair(_) => return true,
                Step::Merge(cleared) => {
                    self.merge(cleared.commit());
                    return false;
                }
            }
            // The base may move while the client is at work.
            self.base += usize::from(dice.is_multiple_of(11));
        }
        false
    }

    fn play(&mut self, one: Move, dice: usize) {
        match one {
            Move::Pass => drop(self.pass(usize::MAX, dice)),
            Move::KilledPass => drop(self.pass(1 + dice % 2, dice)),
            Move::AuthorPushes => {
                drop(self.push(self.commits[self.head].base, !dice.is_multiple_of(3)))
            }
            Move::BaseMoves => self.base += 1,
            Move::ForgeCatchesUp => {
                (self.head, self.lags) = (self.commits.len() - 1, dice.is_multiple_of(3))
            }
            Move::ForgeReports => {
                let lint = &mut self.commits[self.head].lint;
                *lint = match *lint {
                    Lint::Unreported => Lint::Running,
                    Lint::Running if dice.is_multiple_of(4) => Lint::Failed,
                    Lint::Running => Lint::Passed,
                    ended => ended,
                };
            }
            Move::TimePasses => self.minutes += dice as i64 % 90,
            Move::ToggleDraft => self.is_draft ^= true,
            Move::ToggleRequest => match self.requests.iter_mut().find(|request| request.blocks) {
                Some(request) => request.blocks = false,
                None => {
                    let id = self.requests.len().to_string();
                    self.requests.push(Request { id, text: "No".into(), blocks: true });
                }
            },
        }
        assert!(self.spent.fits(dollars(BUDGET)), "{} is spent", self.spent);
        assert!(self.repairs <= LIMITS.repairs, "it has had {} repairs", self.repairs);
    }

    /// With nobody in its way, it must be merged or held. Says whether it was merged.
    fn settle(&mut self) -> bool {
        self.is_draft = false;
        self.requests.iter_mut().for_each(|request| request.blocks = false);
        for _ in 0..10 {
            [Move::ForgeCatchesUp, Move::ForgeReports, Move::ForgeReports]
                .into_iter()
                .for_each(|one| self.play(one, 1));
            if self.is_merged || self.pass(usize::MAX, 1) {
                return self.is_merged;
            }
        }
        panic!("it waits for ever");
    }
}

#[test]
fn whatever_happens_a_pull_request_is_merged_only_checked_and_costs_no_more_than_its_limits() {
    use Move::*;
    let weighted = [
        (8, Pass),
        (3, KilledPass),
        (4, AuthorPushes),
        (3, BaseMoves),
        (3, ForgeCatchesUp),
        (8, ForgeReports),
        (1, TimePasses),
        (1, ToggleDraft),
        (1, ToggleRequest),
    ];
    let one = prop::strategy::Union::new_weighted(
        weighted.map(|(weight, one)| (weight, Just(one))).to_vec(),
    );
    let (merged, held) = (Cell::new(0), Cell::new(0));
    let moves = prop::collection::vec((one, 0..1000usize), 0..80);
    let outcome = seeded().run(&(any::<[bool; 2]>(), moves), |([is_red, is_draft], moves)| {
        let mut world = World { is_draft, ..World::default() };
        world.push(0, is_red);
        for (one, dice) in moves {
            if !world.is_merged {
                world.play(one, dice);
            }
        }
        let end = if world.settle() { &merged } else { &held };
        end.set(end.get() + 1);
        Ok(())
    });
    outcome.unwrap();
    assert!(merged.get() > 0 && held.get() > 0, "the runs are too alike");
}
