//! Who may spend what.

use regatta_proto::{Charge, Direction, DirectionKind, Judge};

use super::*;

/// Three agents at work with $300, of which a judge has a ninth.
fn under_way(has_judge: bool) -> World {
    let mut spec = spec(3);
    let agent = spec.tasks[0].attempts[0].agent().cloned();
    spec.policy.get_or_insert_default().judge =
        has_judge.then(|| Judge { agent, ..Judge::default() });
    fund(&mut spec, |spec| {
        TaskFacts { mission_id: "", spec, state: &TaskState::default() }.purses()
    });
    let mut world = World::new(spec);
    for id in ["cmd-1", "cmd-2", "cmd-3"] {
        world.finish(JobKind::Prepare, id, JobResult::default());
    }
    world
}

fn spent(whole: u64) -> JobResult {
    JobResult {
        charges: vec![Charge { amount: Some(dollars(whole)), ..Charge::default() }],
        ..JobResult::default()
    }
}

/// The whole dollars that an attempt is granted when it asks for so many.
fn ask(world: &mut World, attempt_id: &str, wanted: u64) -> u64 {
    let ticket = world.ticket(JobKind::Attempt, attempt_id);
    world.apply(Input::AskForMoney { ticket: ticket.clone(), wanted: dollars(wanted) }).unwrap();
    let (_, job) = world.facts().held_by(&ticket).unwrap();
    world.facts().limit(job).unwrap().reservation.unwrap().micro_usd.unwrap() / 1_000_000
}

#[test]
fn what_a_finished_attempt_leaves_goes_to_those_at_work_and_only_once() {
    let mut world = under_way(false);
    assert_eq!(ask(&mut world, "cmd-1", 500), 100);

    world.finish(JobKind::Attempt, "cmd-3", spent(10));

    assert_eq!([ask(&mut world, "cmd-1", 130), ask(&mut world, "cmd-1", 130)], [130; 2]);
    assert_eq!([ask(&mut world, "cmd-2", 500), ask(&mut world, "cmd-1", 500)], [160, 130]);
}

#[test]
fn no_attempt_can_take_the_judges_money() {
    let mut world = under_way(true);
    world.finish(JobKind::Attempt, "cmd-2", spent(0));
    world.finish(JobKind::Attempt, "cmd-3", spent(0));
    assert_eq!(ask(&mut world, "cmd-1", 500), 300 * 8 / 9);
}

#[test]
fn another_round_has_all_that_is_left_however_little() {
    let mut world = under_way(false);
    for (id, whole) in [("cmd-1", 100), ("cmd-2", 100), ("cmd-3", 99)] {
        world.finish(JobKind::Attempt, id, spent(whole));
    }
    let again = |world: &mut World| {
        while let Some(&(kind, _)) = world.running().first() {
            world.finish(kind, "", JobResult::default());
        }
        let attempt_ids = vec!["cmd-1".to_owned()];
        let feedback =
            Direction { kind: DirectionKind::Feedback.into(), attempt_ids, ..Direction::default() };
        world.apply(Input::Continue { feedback, total: Amount::default(), entry: None })
    };

    again(&mut world).unwrap();
    assert_eq!(world.facts().reserved(), Some(dollars(1)));

    world.finish(JobKind::Prepare, "cmd-1", JobResult::default());
    world.finish(JobKind::Attempt, "cmd-1", spent(1));
    assert_eq!(
        again(&mut world).unwrap_err().to_string(),
        "the mission has spent its budget of $300.00"
    );
}
