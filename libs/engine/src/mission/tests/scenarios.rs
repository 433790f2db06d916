//! One story a test.

use MissionState::{Abandoned, AwaitingLanding, Complete, Held};
use regatta_proto::Agent;

use super::*;
use crate::delivery::Cleared;

fn checked_by(id: &str, checks: &[&str]) -> TaskSpec {
    TaskSpec { checks: checks.iter().map(ToString::to_string).collect(), ..task(id, &[]) }
}

/// Has the tasks finish, and be merged, one after the other.
fn in_turn(world: &mut World, ids: &[&str]) {
    for done in 1..=ids.len() {
        world.work(|id| id.starts_with('_') || ids[..done].contains(&id));
    }
}

#[test]
fn a_partly_red_check_is_compared_with_the_same_check_on_the_tip() {
    for tasks in [
        [checked_by("mend-1", &["red"]), checked_by("mend-2", &["other", "red"])],
        [checked_by("plain", &[]), checked_by("mend-2", &["red"])],
    ] {
        let ids = tasks.each_ref().map(|task| task.id.as_str());
        let mut world = World::new(MissionSpec { land: false, ..graph(tasks.to_vec()) }, false);
        in_turn(&mut world, &ids);
        assert_eq!(
            (world.status(), ids.map(|id| world.phase(id))),
            (Complete, [TaskPhase::Done; 2])
        );
    }
}

#[test]
fn a_partly_red_check_of_the_batch_ahead_is_not_held_against_the_next() {
    let tasks = vec![checked_by("mend-1", &["red"]), task("plain", &[])];
    let mut world = World::new(graph(tasks), false);
    in_turn(&mut world, &["mend-1", "plain"]);
    world.run();
    assert_eq!(world.repository.on_target(), ["mend-1", "plain"]);
}

#[test]
fn a_result_that_is_replayed_is_excused_only_by_the_targets_head() {
    for (moves, status) in
        [(&["mend-2", "trap"][..], Held), (&["mend-2"], Complete), (&["other"], Complete)]
    {
        let spec = MissionSpec { checks: vec!["red".into()], ..graph(vec![task("a", &[])]) };
        let mut world = World::new(spec, true);
        world.repository.changes.insert("a".into(), "mend-1 break-2".into());
        world.work(|_| true);
        moves.iter().for_each(|change| world.repository.push(change));
        world.run();
        assert_eq!(world.status(), status, "{moves:?}");
    }
}

#[test]
fn without_a_client_the_graph_goes_on_and_only_its_landing_waits() {
    for is_detached in [true, false] {
        let mut world = World::new(graph(vec![task("a", &[]), task("b", &["a"])]), is_detached);
        world.work(|_| true);
        if !is_detached {
            world.store.command(&Input::Review(Vec::new())).unwrap();
            assert_eq!((world.status(), world.phase("b")), (AwaitingLanding, TaskPhase::Waiting));
            world.wait_for_client();
            world.work(|_| true);
        }
        assert_eq!((world.status(), world.phase("b")), (AwaitingLanding, TaskPhase::Done));
        assert!(world.repository.on_target().is_empty());
        world.run();
        assert_eq!((world.status(), world.repository.on_target()), (Complete, vec!["a", "b"]));
    }
}

#[test]
fn what_has_passed_lands_although_a_task_has_failed_whether_or_not_a_client_was_there() {
    for is_detached in [true, false] {
        let mut world =
            World::new(graph(vec![task("left", &[]), task("right", &["left"])]), is_detached);
        world.run();
        assert_eq!((world.status(), world.repository.on_target()), (Held, vec!["left"]));
    }
}

#[test]
fn a_winner_that_breaks_what_a_partly_red_target_has_mended_is_ejected() {
    let spec = MissionSpec { checks: vec!["red".into()], ..graph(vec![task("a", &[])]) };
    let mut world = World::new(spec, false);
    world.repository.changes.insert("a".into(), "mend-1 break-2".into());
    ["mend-2", "trap"].iter().for_each(|change| world.repository.push(change));
    world.run();
    assert_eq!((world.status(), world.phase("a")), (Held, TaskPhase::Failed));
}

#[test]
fn what_an_abandoned_graph_has_landed_can_be_backed_out_and_nothing_else_goes_on() {
    let mut world = World::new(graph(vec![task("left", &[]), task("right", &["left"])]), false);
    world.run();
    assert_eq!((world.status(), world.repository.on_target()), (Held, vec!["left"]));
    world.abandon().unwrap();
    world.run();
    world.repository.push("later");
    assert_eq!(world.store.command(&Input::Retry(Vec::new())), Err(Refusal::Abandoned));
    world.revert("left").unwrap();
    world.run();
    assert_eq!((world.status(), world.repository.on_target()), (Abandoned, vec!["later"]));
    assert_eq!(world.phase("left"), TaskPhase::Reverted);
}

#[test]
fn an_abandoned_graph_has_nothing_to_back_out_that_never_landed() {
    let mut world = World::new(graph(vec![task("a", &[])]), true);
    world.work(|_| true);
    world.abandon().unwrap();
    world.run();
    assert_eq!(world.revert("a"), Err(Refusal::Abandoned));
}

#[test]
fn a_result_is_cleared_for_a_pull_request_only_if_it_could_land() {
    let clashing = vec![task("left", &[]), task("right", &["left"])];
    for (tasks, is_reviewed, may_leave) in [
        (vec![task("a", &[])], false, true),
        (vec![task("a", &[])], true, false),
        (clashing, false, false),
    ] {
        let mut spec = MissionSpec { land: false, ..graph(tasks) };
        // This reviewer gives no result, and so accepts nothing.
        spec.graph.as_mut().unwrap().reviewer = is_reviewed.then(Agent::default);
        let mut world = World::new(spec, false);
        world.run();
        let mission = world.store.mission();
        assert!(mission.result().is_some());
        assert_eq!([Cleared::for_mission(&mission).is_ok(), world.aim().is_ok()], [may_leave; 2]);
    }
}

#[test]
fn a_step_reads_as_many_tasks_in_a_large_graph_as_in_a_small_one() {
    let most_read = |count: usize| {
        let mut world = World::new(
            graph((0..count).map(|number| task(&format!("t{number}"), &[])).collect()),
            false,
        );
        let mut most = 0;
        for _ in 0..30 {
            world.flush();
            let ticket = world.store.jobs_in(JobState::Running).remove(0);
            most = most.max(world.store.tasks_read);
            world.run_job(&ticket, 1);
        }
        most
    };
    assert_eq!(most_read(1000), most_read(100));
}
