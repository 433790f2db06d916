//! Attempts that wait: for their turn, or for a usage limit.

use regatta_proto::{Charge, Failure, FailureKind};

use super::*;

fn escalating(attempts: usize) -> World {
    let mut spec = spec(attempts);
    spec.policy.get_or_insert_default().escalate = 1;
    let mut world = World::new(spec);
    world.finish(JobKind::Prepare, "cmd-1", JobResult::default());
    world.finish(JobKind::BaseCheck, "", checked("base", false));
    world
}

/// Has an attempt cost a dollar, and pass or fail its check.
fn run(world: &mut World, id: &str, passed: bool) {
    let charges = vec![Charge { amount: Some(dollars(1)), ..Charge::default() }];
    world.finish(JobKind::Attempt, id, JobResult { charges, ..produced(id) });
    world.finish(JobKind::Check, id, checked(id, passed));
}

fn states(world: &World) -> Vec<AttemptState> {
    world.facts().view().attempts.iter().map(|attempt| attempt.state()).collect()
}

#[test]
fn the_next_attempt_starts_only_after_one_falls_short_and_is_told_why() {
    let mut world = escalating(3);
    assert_eq!(world.running(), [(JobKind::Attempt, "cmd-1")]);

    run(&mut world, "cmd-1", false);
    assert_eq!(world.running(), [(JobKind::Attempt, "cmd-2")]);
    let told =
        |id| world.facts().prompt(world.facts().attempt_spec(id).unwrap()).contains("None passed.");
    assert_eq!([told("cmd-1"), told("cmd-2")], [false, true]);

    run(&mut world, "cmd-2", true);
    assert_eq!(
        states(&world),
        [AttemptState::Rejected, AttemptState::Passed, AttemptState::Skipped]
    );
}

#[test]
fn a_limit_that_names_its_reset_parks_only_the_attempt_that_met_it_even_after_a_stop() {
    let mut world = World::new(spec(2));
    ["cmd-1", "cmd-2"]
        .iter()
        .for_each(|id| world.finish(JobKind::Prepare, id, JobResult::default()));
    let reset_time = Some(Timestamp { seconds: 3600, nanos: 0 });
    let failure = Some(Failure { reset_time, ..Failure::new(FailureKind::RateLimit, "limit") });
    let limited = |world: &mut World| {
        let ticket = world.ticket(JobKind::Attempt, "cmd-1");
        let result = Box::new(JobResult { failure: failure.clone(), ..JobResult::default() });
        world.apply(Input::Finish { ticket, host: HOST.into(), result }).unwrap();
    };
    let waits =
        |world: &World| ["cmd-1", "cmd-2"].map(|id| world.ticket(JobKind::Attempt, id).not_before);

    limited(&mut world);
    assert_eq!((states(&world)[0], waits(&world)), (AttemptState::Parked, [reset_time, None]));
    for input in [Input::Interrupt, Input::Resume, Input::Recover] {
        world.apply(input).unwrap();
    }
    assert_eq!((states(&world)[0], waits(&world)), (AttemptState::Parked, [reset_time, None]));

    for _ in 0..20 {
        world.flush();
        limited(&mut world);
    }
    assert_eq!(states(&world)[0], AttemptState::Failed);
}

#[test]
fn the_likely_cost_counts_a_later_attempt_by_how_often_it_was_needed() {
    let (mut easy, mut hard) = (escalating(2), escalating(2));
    run(&mut easy, "cmd-1", true);
    run(&mut hard, "cmd-1", false);
    run(&mut hard, "cmd-2", true);
    for (world, winner) in [(&mut easy, "cmd-1"), (&mut hard, "cmd-2")] {
        let (attempt_id, assurance) = (winner.to_owned(), "tested".to_owned());
        let standing = regatta_proto::Standing { attempt_id, assurance, ..Default::default() };
        world.state.verdict.as_mut().unwrap().standings.push(standing);
    }
    let likely = |spec: &MissionSpec| {
        estimate(spec, &[easy.facts(), hard.facts()]).map(|estimate| estimate.micro_usd)
    };

    assert_eq!([likely(&spec(2)), likely(&easy.spec)], [Some(2_000_000), Some(1_500_000)]);
    let mut stranger = spec(1);
    stranger.tasks[0].attempts[0].entrant = Some(Entrant::Agent(Agent::default()));
    assert_eq!(likely(&stranger), None);
}
