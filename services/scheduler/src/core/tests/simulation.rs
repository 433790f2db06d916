//! Random runs in which effects are reordered and repeated, runners crash and people meddle.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regatta_proto::job::Work;
use regatta_proto::{Failure, FailureKind, LandingState};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Deliver,
    DeliverTwice,
    Finish,
    FinishLate,
    Crash,
    Interrupt,
    Resume,
    Cancel,
    Pick,
    Land,
}

fn moves() -> impl Strategy<Value = Vec<(Move, usize)>> {
    let one = prop_oneof![
        400 => Just(Move::Deliver),
        40 => Just(Move::DeliverTwice),
        200 => Just(Move::Finish),
        20 => Just(Move::FinishLate),
        20 => Just(Move::Crash),
        10 => Just(Move::Interrupt),
        40 => Just(Move::Resume),
        2 => Just(Move::Cancel),
        20 => Just(Move::Pick),
        40 => Just(Move::Land),
    ];
    prop::collection::vec((one, 0..1000usize), 0..200)
}

impl World {
    fn play(&mut self, one: Move, dice: usize) {
        let input = match one {
            Move::Deliver | Move::DeliverTwice if !self.outbox.is_empty() => {
                let at = dice % self.outbox.len();
                let action = if matches!(one, Move::Deliver) {
                    self.outbox.remove(at)
                } else {
                    self.outbox[at].clone()
                };
                Some(self.reply_to(action))
            }
            Move::Deliver | Move::DeliverTwice => None,
            Move::Finish => self.result(dice, 0),
            Move::FinishLate => self.result(dice, 1),
            Move::Crash => {
                // The queue is lost; the outbox is not.
                self.outbox.retain(|action| !matches!(action, Action::Enqueue(_)));
                Some(Input::Recover)
            }
            Move::Interrupt => Some(Input::Interrupt),
            Move::Resume => Some(Input::Resume),
            Move::Cancel => Some(Input::Cancel),
            Move::Pick => Some(Input::Pick { attempt_id: format!("cmd-{}", dice % 3 + 1) }),
            Move::Land => {
                let onto = [self.spec.base.as_str(), "moved"][dice % 2].to_owned();
                Some(match dice % 3 {
                    0 => Input::BeginLanding { target: "main".into(), onto },
                    _ => Input::FinishLanding { onto, outcome: Ok(format!("landed-{dice}")) },
                })
            }
        };
        if let Some(input) = input {
            let _ = self.apply(input);
            self.check_invariants();
        }
    }

    /// A running job's result, sent with a ticket that is `age` generations old.
    fn result(&self, dice: usize, age: u32) -> Option<Input> {
        let running: Vec<_> =
            self.state.jobs.iter().filter(|job| job.state() == JobState::Running).collect();
        let job = running.get(dice % running.len().max(1))?;
        let result = match self.race().orders(job).work {
            _ if job.stop && dice.is_multiple_of(2) => {
                JobResult { stopped: true, ..JobResult::default() }
            }
            None => JobResult { stopped: true, ..JobResult::default() },
            _ if dice.is_multiple_of(13) => JobResult {
                failure: Some(Failure::new(FailureKind::Host, "")),
                ..JobResult::default()
            },
            Some(Work::RunAgent(_) | Work::Merge(_)) => produced(&job.id),
            Some(Work::RunChecks(run)) => {
                checked(&run.candidate.unwrap_or_default().tree, !dice.is_multiple_of(5))
            }
            Some(_) => JobResult::default(),
        };
        let ticket = Ticket { generation: job.generation - age, ..self.race().ticket(job) };
        Some(Input::Finish { ticket, host: HOST.into(), result: Box::new(result) })
    }

    fn check_invariants(&self) {
        let race = self.race();
        for attempt in &race.task().attempts {
            let runs = race.jobs(JobKind::Attempt, &attempt.id);
            assert!(
                runs.rev().skip(1).all(|job| job
                    .result
                    .as_ref()
                    .is_some_and(|result| result.stopped || result.failure.is_some())),
                "a finished attempt ran again"
            );
            assert!(
                race.live_jobs().filter(|(_, job)| job.attempt_id == attempt.id).count() <= 1,
                "a worktree is shared"
            );
        }
        if race.live_jobs().any(|(_, job)| job.kind() == JobKind::Cleanup) {
            assert_eq!(race.live_jobs().count(), 1, "a cleanup runs beside another job");
        }
        if let Some((landing, _)) =
            race.landing().filter(|(landing, _)| landing.state() == LandingState::Landed)
        {
            let tree = landing.candidate.unwrap().tree;
            let mut results = self.state.jobs.iter().filter_map(|job| job.result.as_ref());
            assert!(
                results.any(|result| *result == checked(&tree, true)),
                "an unchecked tree landed"
            );
        }
        assert!(self.count(|detail| matches!(detail, Detail::Ranked(_))) <= 1);
        let landed = |detail: &Detail| matches!(detail, Detail::LandingChanged(change) if !change.landing.as_ref().unwrap().commit.is_empty());
        assert!(self.count(landed) <= 1, "it landed twice");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_a_resume_brings_the_mission_to_rest(attempts in 1..4usize, moves in moves()) {
        let mut world = World::new(spec(attempts));
        for (one, dice) in moves {
            world.play(one, dice);
        }
        for _ in 0..50 {
            world.play(Move::Resume, 0);
            world.flush();
            world.play(Move::Finish, 1);
        }
        prop_assert!(!matches!(world.status(), MissionState::Running | MissionState::Interrupted));
        let used_worktree = |job: &&regatta_proto::JobRecord| {
            job.start_time.is_some() && !matches!(job.kind(), JobKind::Deliver | JobKind::Merge)
        };
        let last = world.state.jobs.iter().rfind(used_worktree).map(|job| job.kind());
        prop_assert!(matches!(last, None | Some(JobKind::Cleanup)), "worktrees were not returned");
    }
}
