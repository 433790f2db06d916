//! One story a test.

use regatta_proto::JobKind::{
    Attempt, BaseCheck, Check, Cleanup, Deliver, Merge, MergeCheck, Prepare, TargetCheck,
};
use regatta_proto::job::Work;
use regatta_proto::{Failure, FailureKind, LandingState, PickMode};

use super::*;

fn done() -> JobResult {
    JobResult::default()
}

fn failed(kind: FailureKind) -> JobResult {
    JobResult { failure: Some(Failure::new(kind, "no")), ..done() }
}

/// Two agents at work, on a base whose checks are known.
fn racing(spec: MissionSpec) -> World {
    let mut world = World::new(spec);
    world.finish(Prepare, "cmd-1", checked("base", true));
    world.finish(Prepare, "cmd-2", done());
    world
}

/// A race in which `cmd-1` passed and `cmd-2` did not, at rest.
fn judged(pick: PickMode) -> World {
    let mut world = racing(MissionSpec { pick: pick.into(), ..spec(2) });
    for (id, passed) in [("cmd-1", true), ("cmd-2", false)] {
        world.finish(Attempt, id, produced(id));
        world.finish(Check, id, checked(id, passed));
    }
    if pick == PickMode::Auto {
        world.finish(Deliver, "cmd-1", done());
    }
    world.finish(Cleanup, "", done());
    world
}

fn begin_landing(onto: &str) -> Input {
    Input::BeginLanding(landing_on(onto))
}

#[test]
fn no_agent_starts_until_every_worktree_is_ready() {
    let mut world = World::new(spec(2));
    world.finish(Prepare, "cmd-1", done());
    assert_eq!(world.running(), [(Prepare, "cmd-2")]);
    world.finish(Prepare, "cmd-2", done());
    assert_eq!(world.running(), [(Attempt, "cmd-1"), (Attempt, "cmd-2"), (BaseCheck, "")]);
}

#[test]
fn a_check_that_cannot_start_refuses_the_race() {
    let mut world = World::new(spec(2));
    world.finish(Prepare, "cmd-1", failed(FailureKind::CheckCannotStart));
    world.finish(Prepare, "cmd-2", done());
    assert_eq!(world.running(), [(Cleanup, "")]);
    world.finish(Cleanup, "", done());
    assert_eq!(world.status(), MissionState::Refused);
}

#[test]
fn one_failed_setup_fails_one_attempt() {
    let mut world = World::new(spec(2));
    world.finish(Prepare, "cmd-1", checked("base", true));
    world.finish(Prepare, "cmd-2", failed(FailureKind::Setup));
    assert_eq!(world.running(), [(Attempt, "cmd-1")]);
    assert_eq!(world.facts().mission().tasks[0].attempts[1].state(), AttemptState::Failed);
}

#[test]
fn the_leader_is_delivered_and_the_worktrees_are_returned() {
    let mission = judged(PickMode::Auto).facts().mission();
    assert_eq!((mission.state(), mission.branch.as_str()), (MissionState::Complete, "regatta/m"));
    assert_eq!(mission.winner().unwrap().id, "cmd-1");
}

#[test]
fn a_hosts_failure_is_no_verdict_and_a_resume_tries_that_job_again() {
    let mut world = racing(spec(2));
    world.finish(Attempt, "cmd-1", failed(FailureKind::Host));
    world.finish(Attempt, "cmd-2", failed(FailureKind::Agent));
    assert_eq!(world.status(), MissionState::Failed);
    world.apply(Input::Resume).unwrap();
    world.flush();
    assert_eq!(world.running(), [(Attempt, "cmd-1")]);
}

#[test]
fn a_person_may_overrule_any_pick_that_they_have_seen() {
    let mut world = judged(PickMode::Auto);
    let unaware = world.pick("cmd-1");
    world.apply(world.pick("cmd-2")).unwrap();
    let Some(Work::Deliver(delivery)) = world.facts().orders(world.state.jobs.last().unwrap()).work
    else {
        panic!()
    };
    assert_eq!(
        (delivery.candidate.unwrap().commit.as_str(), delivery.previous.as_str()),
        ("cmd-2", "cmd-1")
    );
    assert_eq!(world.apply(unaware), Err(Refusal::AlreadyPicked("cmd-2".into())));
    assert_eq!(world.apply(world.pick("cmd-1")), Ok(()));
}

#[test]
fn only_a_winner_that_passed_can_land() {
    let mut world = judged(PickMode::Manual);
    assert_eq!(world.status(), MissionState::AwaitingPick);
    assert_eq!(world.apply(begin_landing("x")), Err(Refusal::NoWinner));
    world.apply(world.pick("cmd-2")).unwrap();
    assert_eq!(world.apply(begin_landing("x")), Err(Refusal::FailedChecks("cmd-2".into())));
}

#[test]
fn a_moved_target_is_cleared_only_once_the_merge_passes() {
    let mut world = judged(PickMode::Auto);
    let land =
        |onto: &str| Input::FinishLanding { onto: onto.into(), outcome: Ok("landed".into()) };
    for (onto, passed, state) in
        [("first", false, LandingState::Held), ("second", true, LandingState::Cleared)]
    {
        world.apply(begin_landing(onto)).unwrap();
        world.finish(Merge, "cmd-1", produced(onto));
        assert_eq!(world.apply(land(onto)), Err(Refusal::NotCleared));
        world.finish(MergeCheck, "cmd-1", checked(onto, passed));
        world.finish(Cleanup, "", done());
        assert_eq!(world.facts().landing().unwrap().0.state(), state);
    }
    assert_eq!(world.apply(land("first")), Err(Refusal::NotCleared));
    world.apply(land("second")).unwrap();
    assert_eq!(
        (world.status(), world.apply(begin_landing("third"))),
        (MissionState::Complete, Err(Refusal::AlreadyLanded))
    );
}

#[test]
fn each_way_through_a_landing_is_cleared_only_by_checks_on_its_own_tree() {
    use JobKind::Resolve;
    use LandingState::{Cleared, Held};
    let (conflict, refused) = (|| failed(FailureKind::Conflict), || failed(FailureKind::Hook));
    let question = JobResult { question: "Which?".into(), ..produced("half") };
    let base = spec(2).base;
    // Where the target is, whether a repair is asked for, each job with its result, and the outcome.
    for (onto, repair, jobs, expected) in [
        (&*base, false, vec![(Merge, produced("cmd-1"))], Cleared),
        (&base, true, vec![(Merge, refused())], Held),
        (
            &base,
            false,
            vec![(Merge, produced("hooked")), (MergeCheck, checked("hooked", false))],
            Held,
        ),
        ("moved", false, vec![(Merge, conflict())], Held),
        ("moved", true, vec![(Merge, conflict()), (Resolve, done())], Held),
        ("moved", true, vec![(Merge, conflict()), (Resolve, question)], Held),
        (
            "moved",
            true,
            vec![
                (Merge, conflict()),
                (Resolve, produced("both")),
                (MergeCheck, checked("both", true)),
            ],
            Cleared,
        ),
    ] {
        let (mut world, mut request) = (judged(PickMode::Auto), landing_on(onto));
        (request.options.run_hooks, request.options.repair) = (true, repair);
        world.apply(Input::BeginLanding(request)).unwrap();
        for (kind, result) in jobs.clone() {
            assert_eq!(world.facts().landing_state(), Some(LandingState::Checking));
            world.finish(kind, "cmd-1", result);
        }
        assert_eq!(world.running(), [(Cleanup, "")], "{jobs:?}");
        assert_eq!(world.facts().landing_state(), Some(expected), "{jobs:?}");
    }
}

#[test]
fn a_resumed_attempt_carries_on_from_its_kept_work() {
    let mut world = racing(spec(2));
    world.finish(Attempt, "cmd-1", done());
    world.apply(Input::Interrupt).unwrap();
    world.finish(Attempt, "cmd-2", JobResult { stopped: true, ..produced("half") });
    assert_eq!(world.status(), MissionState::Interrupted);

    world.apply(Input::Resume).unwrap();
    world.flush();
    assert_eq!(world.running(), [(Attempt, "cmd-2")]);
    let Some(Work::RunAgent(run)) = world.facts().orders(world.state.jobs.last().unwrap()).work
    else {
        panic!()
    };
    assert_eq!(run.kept.unwrap().commit, "half");
}

#[test]
fn a_result_from_a_voided_claim_is_recorded_and_not_used() {
    let mut world = racing(spec(2));
    let ticket = world.ticket(Attempt, "cmd-1");
    world.apply(Input::Recover).unwrap();
    world.flush();
    world
        .apply(Input::Finish { ticket, host: HOST.into(), result: Box::new(produced("late")) })
        .unwrap();
    assert_eq!(world.count(|detail| matches!(detail, Detail::ResultRefused(_))), 1);
    assert_eq!(world.running(), [(Attempt, "cmd-1"), (Attempt, "cmd-2")]);
}

#[test]
fn a_failed_delivery_holds_until_a_resume_tries_again() {
    let mut world = judged(PickMode::Manual);
    world.apply(world.pick("cmd-1")).unwrap();
    world.finish(Deliver, "cmd-1", failed(FailureKind::Repository));
    assert_eq!(world.status(), MissionState::Held);
    world.apply(Input::Resume).unwrap();
    world.finish(Deliver, "cmd-1", done());
    assert_eq!(world.status(), MissionState::Complete);
}

#[test]
fn a_job_that_keeps_losing_its_host_is_held_on_the_third_time() {
    let mut world = World::new(spec(1));
    world.finish(Prepare, "cmd-1", checked("base", true));
    for _ in 0..3 {
        assert_eq!(world.running(), [(Attempt, "cmd-1")]);
        world
            .apply(Input::TakeBack {
                ticket: world.ticket(Attempt, "cmd-1"),
                state: JobState::Running,
            })
            .unwrap();
        world.flush();
    }
    let (state, hold) = world.facts().status();
    assert_eq!((state, hold.unwrap().kind()), (MissionState::Held, FailureKind::HostLost));
    world.apply(Input::Resume).unwrap();
    world.flush();
    assert_eq!(world.running(), [(Attempt, "cmd-1")]);
}

#[test]
fn a_push_that_finds_the_target_moved_is_merged_checked_and_pushed_again() {
    let mut world = World::new(MissionSpec { land: true, ..url_spec(1) });
    world.finish(Prepare, "cmd-1", checked("base", true));
    for (kind, result) in [
        (Attempt, produced("won")),
        (Check, checked("won", true)),
        (Deliver, done()),
        (JobKind::Land, JobResult { target_moved_to: "moved".into(), ..done() }),
        (Merge, produced("merged")),
        (MergeCheck, checked("merged", true)),
        (JobKind::Land, done()),
    ] {
        assert_eq!(world.running(), [(kind, "cmd-1")]);
        world.finish(kind, "cmd-1", result);
    }
    assert_eq!(world.facts().landing().unwrap().0.commit, "merged");
}

#[test]
fn a_cancel_calls_off_a_push_that_no_host_has_begun() {
    let mut world = World::new(MissionSpec { land: true, ..url_spec(1) });
    world.finish(Prepare, "cmd-1", checked("base", true));
    world.finish(Attempt, "cmd-1", produced("won"));
    world.finish(Check, "cmd-1", checked("won", true));
    let ticket = world.ticket(Deliver, "cmd-1");
    world.apply(Input::Finish { ticket, host: HOST.into(), result: Box::new(done()) }).unwrap();
    world.apply(Input::Cancel).unwrap();
    world.flush();
    assert_eq!(world.running(), [(Cleanup, "")]);
}

#[test]
fn only_the_targets_head_excuses_a_failure() {
    let red = |tree: &str, failing| JobResult {
        checks: vec![suite("test", failing)],
        ..checked(tree, false)
    };
    // The base fails 1, 2 and 3, and the winner mends 1.
    for (on_target, merged, state) in [
        (&[1, 3][..], &[2, 3][..], LandingState::Held),
        (&[1, 3], &[3], LandingState::Cleared),
        (&[1, 2, 3, 4], &[2, 3, 4], LandingState::Cleared),
        (&[1, 3], &[1, 3], LandingState::Held),
    ] {
        let mut world = World::new(spec(1));
        world.finish(Prepare, "cmd-1", red("base", &[1, 2, 3]));
        world.finish(Attempt, "cmd-1", produced("won"));
        world.finish(Check, "cmd-1", red("won", &[2, 3]));
        world.finish(Deliver, "cmd-1", done());
        world.finish(Cleanup, "", done());
        world.apply(begin_landing("moved")).unwrap();
        world.finish(Merge, "cmd-1", produced("merged"));
        world.finish(MergeCheck, "cmd-1", red("merged", merged));
        assert_eq!(world.facts().orders(world.state.jobs.last().unwrap()).base, "moved");
        world.finish(TargetCheck, "cmd-1", red("moved", on_target));
        assert_eq!(world.facts().landing().unwrap().0.state(), state, "{on_target:?} {merged:?}");
    }
}
