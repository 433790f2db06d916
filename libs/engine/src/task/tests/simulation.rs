//! Seeded runs in which messages are lost, reordered and repeated, hosts and schedulers die, stale
//! results come back and people meddle. `SIMULATION_SEEDS` says how many to run.

use proptest::prelude::*;
use regatta_proto::job::Work;
use regatta_proto::{
    Charge, DirectionKind, Failure, FailureKind, JobRecord, Judge, LandingState, Spending,
};

use super::*;

const HOSTS: [&str; 3] = ["a", "b", "c"];

/// A check of which some tests fail on the base.
const RED: &str = "red";

/// Those of its tests that fail on a merge or on a later commit of the target, which go by its name.
fn failing_on(name: &str) -> Vec<u32> {
    let bits: u32 = name.bytes().map(u32::from).sum();
    (1..=3).filter(|test| bits >> (test - 1) & 1 == 1).collect()
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Deliver,
    DeliverTwice,
    Announce,
    AskForMoney,
    Finish,
    FinishLate,
    LoseHost,
    Rebalance,
    EmptyQueue,
    Crash,
    Interrupt,
    Resume,
    Cancel,
    Pick,
    Land,
    Answer,
    Note,
    Withdraw,
    Call,
    Continue,
    Abandon,
}

fn moves() -> impl Strategy<Value = Vec<(Move, usize)>> {
    use Move::*;
    let weighted = [
        (400, Deliver),
        (40, DeliverTwice),
        (40, Announce),
        (40, AskForMoney),
        (200, Finish),
        (25, FinishLate),
        (30, LoseHost),
        (20, Rebalance),
        (10, EmptyQueue),
        (10, Crash),
        (8, Interrupt),
        (40, Resume),
        (1, Cancel),
        (15, Pick),
        (30, Land),
        (25, Answer),
        (10, Note),
        (3, Withdraw),
        (4, Call),
        (20, Continue),
        (2, Abandon),
    ];
    let one = prop::strategy::Union::new_weighted(
        weighted.map(|(weight, one)| (weight, Just(one))).to_vec(),
    );
    prop::collection::vec((one, 0..1000usize), 0..150)
}

struct Simulation {
    world: World,
    /// Results that hosts which were cut off may still hand in.
    late: Vec<Input>,
}

impl Simulation {
    fn play(&mut self, one: Move, dice: usize) {
        let world = &mut self.world;
        world.next_host = HOSTS[dice % HOSTS.len()];
        let input = match one {
            Move::Deliver | Move::DeliverTwice if !world.outbox.is_empty() => {
                let at = dice % world.outbox.len();
                let action = if matches!(one, Move::Deliver) {
                    world.outbox.remove(at)
                } else {
                    world.outbox[at].clone()
                };
                Some(world.reply_to(action))
            }
            Move::Deliver | Move::DeliverTwice => None,
            Move::Announce => world.job_in(JobState::Running, dice).map(|job| Input::Progress {
                ticket: world.facts().ticket(job),
                report: None,
                spending: true,
            }),
            Move::AskForMoney => {
                world.job_in(JobState::Running, dice).map(|job| Input::AskForMoney {
                    ticket: world.facts().ticket(job),
                    wanted: dollars(dice as u64),
                })
            }
            Move::Finish => {
                world.job_in(JobState::Running, dice).map(|job| world.result(job, dice))
            }
            Move::FinishLate => return self.hand_in_late(),
            Move::LoseHost => world.job_in(JobState::Running, dice).map(|job| {
                self.late.push(world.result(job, dice));
                Input::TakeBack { ticket: world.facts().ticket(job), state: JobState::Running }
            }),
            Move::Rebalance => world.job_in(JobState::Queued, dice).map(|job| Input::TakeBack {
                ticket: world.facts().ticket(job),
                state: JobState::Queued,
            }),
            Move::EmptyQueue | Move::Crash => {
                world.outbox.retain(|action| !matches!(action, Action::Enqueue(_)));
                matches!(one, Move::Crash).then_some(Input::Recover)
            }
            Move::Interrupt => Some(Input::Interrupt),
            Move::Resume => Some(Input::Resume),
            Move::Cancel => Some(Input::Cancel),
            Move::Pick => Some(world.pick(&world.some_attempt(dice))),
            Move::Answer => Some(Input::Answer(direction(
                DirectionKind::Answer,
                vec![world.some_attempt(dice)],
            ))),
            Move::Note => Some(Input::Note(Direction {
                patient: dice.is_multiple_of(2),
                ..direction(DirectionKind::Note, Vec::new())
            })),
            Move::Withdraw => Some(Input::WithdrawNote("root".into())),
            Move::Call => Some(Input::CallRound("root".into())),
            Move::Continue => {
                let some = dice.is_multiple_of(2).then(|| world.some_attempt(dice / 2));
                let feedback = direction(DirectionKind::Feedback, some.into_iter().collect());
                Some(Input::Continue { feedback, total: Amount::default(), entry: None })
            }
            Move::Abandon => Some(Input::Abandon(world.decided())),
            Move::Land => {
                let onto = [world.spec.base.as_str(), "moved"][dice % 2].to_owned();
                Some(match dice % 3 {
                    0 => {
                        let mut request = landing_on(&onto);
                        request.options.run_hooks = dice.is_multiple_of(5);
                        request.options.repair = !dice.is_multiple_of(7);
                        Input::BeginLanding(request)
                    }
                    _ => Input::FinishLanding { onto, outcome: Ok(format!("landed-{dice}")) },
                })
            }
        };
        let facts = world.facts();
        let ranked = facts.attempt_specs().filter(|_| facts.state.verdict.is_some());
        let ranked: Vec<String> = ranked
            .filter_map(|spec| Some(facts.finished_candidate(&spec.id)?.commit.clone()))
            .collect();
        if input.is_some_and(|input| world.apply(input).is_ok()) {
            world.check_invariants();
            let facts = world.facts();
            let is_kept = |commit: &String| {
                facts.attempt_specs().any(|spec| {
                    facts
                        .finished_candidate(&spec.id)
                        .is_some_and(|candidate| candidate.commit == *commit)
                })
            };
            assert!(ranked.iter().all(is_kept), "a candidate that was ranked has left the race");
        }
    }

    fn hand_in_late(&mut self) {
        let Some(result) = self.late.pop() else { return };
        let before = (
            self.world.state.clone(),
            self.world.count(|detail| matches!(detail, Detail::ResultRefused(_))),
        );
        self.world.apply(result).unwrap();
        let after = (
            self.world.state.clone(),
            self.world.count(|detail| matches!(detail, Detail::ResultRefused(_))) - 1,
        );
        assert!(before == after, "a stale result was used, or not recorded");
    }

    /// With no more faults, and the sweeper refilling the queue, the mission must come to rest.
    fn settle(&mut self) {
        for _ in 0..60 {
            self.play(Move::Resume, 0);
            let facts = self.world.facts();
            let queued = facts.live_jobs().filter(|(_, job)| job.state() == JobState::Queued);
            let offers: Vec<_> = queued
                .map(|(_, job)| {
                    Action::Enqueue(Enqueue { ticket: facts.ticket(job), host: job.host.clone() })
                })
                .collect();
            self.world.outbox.extend(offers);
            self.world.flush();
            match self.world.status() {
                MissionState::Running | MissionState::Interrupted => self.play(Move::Finish, 1),
                MissionState::AwaitingAnswer => self.play(Move::Call, 0),
                _ => return,
            }
        }
        panic!("the mission never came to rest");
    }
}

fn direction(kind: DirectionKind, attempt_ids: Vec<String>) -> Direction {
    Direction { kind: kind.into(), text: "Like so.".into(), attempt_ids, ..Direction::default() }
}

impl World {
    fn some_attempt(&self, dice: usize) -> String {
        let attempts: Vec<_> = self.facts().attempt_specs().collect();
        attempts[dice % attempts.len()].id.clone()
    }

    fn job_in(&self, state: JobState, dice: usize) -> Option<&JobRecord> {
        let jobs: Vec<_> = self.state.jobs.iter().filter(|job| job.state() == state).collect();
        jobs.get(dice % jobs.len().max(1)).copied()
    }

    fn result(&self, job: &JobRecord, dice: usize) -> Input {
        let plain = JobResult::default();
        let result = match self.facts().orders(job).work {
            _ if job.stop && dice.is_multiple_of(2) => JobResult { stopped: true, ..plain },
            None => JobResult { stopped: true, ..plain },
            // A full disk.
            _ if dice.is_multiple_of(13) => {
                JobResult { failure: Some(Failure::new(FailureKind::Host, "")), ..plain }
            }
            Some(Work::RunAgent(_)) if dice.is_multiple_of(7) => {
                let reset_time = dice.is_multiple_of(2).then(Timestamp::default);
                JobResult {
                    failure: Some(Failure {
                        reset_time,
                        ..Failure::new(FailureKind::RateLimit, "")
                    }),
                    ..plain
                }
            }
            Some(Work::RunAgent(_)) if dice.is_multiple_of(6) => {
                JobResult { question: "Which?".into(), ..produced(&job.id) }
            }
            Some(Work::Merge(_)) if dice.is_multiple_of(3) => {
                JobResult { failure: Some(Failure::new(FailureKind::Conflict, "")), ..plain }
            }
            Some(Work::RunAgent(_) | Work::Merge(_)) => produced(&job.id),
            Some(Work::RunChecks(run)) if self.spec.checks == [RED] => {
                let tree = run.candidate.unwrap_or_default().tree;
                let failing = match job.kind() {
                    JobKind::BaseCheck => vec![1, 2, 3],
                    JobKind::MergeCheck => failing_on(&tree),
                    JobKind::TargetCheck => failing_on(&self.facts().orders(job).base),
                    _ => vec![2, 3],
                };
                JobResult { checks: vec![suite(RED, &failing)], checked_tree: tree, ..plain }
            }
            Some(Work::RunChecks(run)) => {
                checked(&run.candidate.unwrap_or_default().tree, !dice.is_multiple_of(5))
            }
            Some(Work::Land(_)) if dice.is_multiple_of(3) => {
                JobResult { target_moved_to: format!("tip-{dice}"), ..plain }
            }
            Some(_) => plain,
        };
        // An agent spends anything up to all that it may.
        let most = self.facts().limit(job).and_then(|limit| limit.reservation);
        let amount = most.map(|reservation| reservation.map(|all| all * (dice as u64 % 4) / 3));
        let charges = Vec::from_iter(amount.map(|_| Charge { amount, ..Charge::default() }));
        Input::Finish {
            ticket: self.facts().ticket(job),
            host: job.host.clone(),
            result: Box::new(JobResult { charges, ..result }),
        }
    }

    fn check_invariants(&self) {
        let facts = self.facts();
        for attempt in facts.attempt_specs() {
            let runs = facts.jobs(JobKind::Attempt, &attempt.id).flat_map(|job| &job.result);
            let finished = runs.filter(|result| !result.stopped && result.failure.is_none());
            let is_running = facts
                .live_jobs()
                .any(|(_, job)| (job.kind(), &job.attempt_id) == (JobKind::Attempt, &attempt.id));
            assert!(
                finished.count() + usize::from(is_running) <= 1 + facts.told(&attempt.id).count(),
                "a finished attempt ran again unasked"
            );
            assert!(
                facts.live_jobs().filter(|(_, job)| job.attempt_id == attempt.id).count() <= 1,
                "a worktree is shared"
            );
            assert!(
                !facts.is_held_back(&attempt.id)
                    || self.state.jobs.iter().all(|job| job.attempt_id != attempt.id),
                "an attempt started before its turn"
            );
        }
        let judging =
            facts.live_jobs().filter(|(_, job)| facts.purse(&job.attempt_id) == Judge::PURSE);
        assert!(judging.count() <= 1, "two jobs draw on the judge's purse");
        let cleanups = facts.live_jobs().filter(|(_, job)| job.kind() == JobKind::Cleanup).count();
        assert!(
            cleanups == 0 || cleanups == facts.live_jobs().count(),
            "a cleanup runs beside other work"
        );
        assert!(
            self.state.jobs.iter().all(|job| job.lost_claims <= 3),
            "a job was tried past its limit"
        );
        assert!(
            self.count(|detail| matches!(detail, Detail::Ranked(_)))
                <= 1 + facts.feedback().count(),
            "a round has two outcomes"
        );
        let committed = facts
            .spending()
            .map(Spending::charged)
            .into_iter()
            .chain(facts.reserved())
            .sum::<Amount>();
        let total = facts.budget().and_then(|budget| budget.total).unwrap_or_default();
        let running = self.state.jobs.iter().filter(|job| job.state() == JobState::Running);
        let granted = running.filter_map(|job| facts.limit(job)?.reservation);
        let promised: Amount = granted.chain(facts.spending().map(Spending::charged)).sum();
        assert!(promised.fits(total), "{promised} is spent or granted, of {total}");
        assert!(committed.fits(total), "{committed} is spent or reserved, of {total}");
        assert!(facts.is_open() || facts.pending_note().is_none(), "a note outlived its round");

        let results =
            || self.state.jobs.iter().filter_map(|job| Some((job.kind(), job.result.as_ref()?)));
        let pushed = results()
            .filter(|(kind, result)| *kind == JobKind::Land && **result == JobResult::default())
            .count();
        let landed = |detail: &Detail| matches!(detail, Detail::LandingChanged(change) if !change.landing.as_ref().unwrap().commit.is_empty());
        assert!(
            self.count(landed) <= 1 && pushed <= self.count(landed),
            "it landed twice, or unrecorded"
        );
        if let Some((landing, _)) =
            facts.landing().filter(|(landing, _)| landing.state() == LandingState::Landed)
        {
            let tree = landing.candidate.unwrap().tree;
            let is_red = self.spec.checks == [RED];
            let clears = |run: &JobResult| {
                run.checked_tree == tree && (is_red || *run == checked(&tree, true))
            };
            assert!(results().any(|(_, run)| clears(run)), "an unchecked tree landed");
            let is_old = |test: &u32| failing_on(&landing.onto).contains(test);
            assert!(
                !is_red || landing.onto == self.spec.base || failing_on(&tree).iter().all(is_old),
                "what landed breaks a test that passed on the target"
            );
        }
    }
}

#[test]
fn whatever_happens_every_mission_ends_once() {
    let outcome = seeded().run(
        &(1..4usize, any::<[bool; 5]>(), moves()),
        |(attempts, [by_url, judged, has_budget, is_red, escalates], moves)| {
            let mut spec = if by_url {
                MissionSpec { land: true, ..url_spec(attempts) }
            } else {
                spec(attempts)
            };

            if is_red {
                spec.checks = vec![RED.into()];
            }
            let agent = spec.tasks[0].attempts[0].agent().cloned();
            spec.policy.get_or_insert_default().judge =
                judged.then(|| Judge { agent, ..Judge::default() });
            spec.policy.get_or_insert_default().escalate = escalates.into();
            if has_budget {
                fund(&mut spec, |spec| {
                    TaskFacts { mission_id: "", spec, state: &TaskState::default() }.purses()
                });
            }
            let mut simulation = Simulation { world: World::new(spec), late: Vec::new() };
            moves.into_iter().for_each(|(one, dice)| simulation.play(one, dice));
            simulation.settle();

            let World { state, .. } = &simulation.world;
            for host in HOSTS.iter().filter(|_| state.verdict.is_some()) {
                let mut there = state
                    .jobs
                    .iter()
                    .rev()
                    .filter(|job| job.host == *host)
                    .map(|job| (job.kind(), job.start_time));
                let last = there.find(|(kind, started)| {
                    *kind == JobKind::Cleanup
                        || (started.is_some()
                            && matches!(
                                kind,
                                JobKind::Prepare
                                    | JobKind::Attempt
                                    | JobKind::Check
                                    | JobKind::Exam
                                    | JobKind::Vote
                                    | JobKind::BaseCheck
                                    | JobKind::MergeCheck
                            ))
                });
                prop_assert!(
                    matches!(last, None | Some((JobKind::Cleanup, _))),
                    "worktrees were not returned"
                );
            }
            Ok(())
        },
    );
    outcome.unwrap();
}
