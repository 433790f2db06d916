//! Seeded runs of missions that share something: two graphs their target, or a fan-out and its
//! retries their items and their budget. The faults are those of [`simulation`](super::simulation).

use std::cell::Cell;
use std::mem::swap;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use regatta_proto::{Amount, Item, Row};

use super::simulation::{Shape, Simulation, mission, moves, tasks};
use super::*;
use crate::task::tests::{seeded_with, seeds};

/// These runs are longer, so there is one for every five of a lone graph.
fn seeded() -> TestRunner {
    seeded_with(seeds().div_ceil(5))
}

/// Two graphs on one line. The first is the one whose turn it is, and has all that they share.
struct Pair([Simulation; 2]);

impl Pair {
    fn take_turns(&mut self) {
        let [last, next] = &mut self.0;
        swap(&mut last.world.repository, &mut next.world.repository);
        swap(&mut last.world.store.line, &mut next.world.store.line);
        swap(&mut last.pushed, &mut next.pushed);
        next.world.store.others = last.world.store.requests();
        self.0.swap(0, 1);
        let store = &mut self.0[0].world.store;
        if store.graph.state.waits {
            store.command(&Input::Review(Vec::new())).unwrap();
        }
    }
}

#[test]
fn two_graphs_on_one_target_both_end_and_never_write_one_path_at_once() {
    let have_waited = Cell::new(false);
    let cases = ([tasks(), tasks()], any::<[bool; 2]>(), moves());
    let outcome = seeded().run(&cases, |(tasks, [by_url, is_detached], moves)| {
        let [first, mut second] = tasks.map(|tasks| mission(Shape::Graph, &tasks, [by_url, false]));
        for task in &mut second.tasks {
            task.needs.iter_mut().chain([&mut task.id]).for_each(|id| id.push('2'));
        }
        let mut pair = Pair([Simulation::new(first, false), Simulation::new(second, is_detached)]);
        for (one, dice) in moves {
            pair.0[0].play(one, dice / 4);
            let [ours, theirs] = pair.0.each_ref().map(|graph| graph.world.store.written());
            prop_assert!(ours.iter().all(|path| !theirs.contains(path)), "both write {ours:?}");
            have_waited.set(have_waited.get() || pair.0[0].world.store.graph.state.waits);
            if dice.is_multiple_of(4) {
                pair.take_turns();
            }
        }
        let runs =
            |pair: &Pair| pair.0.iter().any(|graph| graph.world.status() == MissionState::Running);
        for round in 0..40 {
            if round < 2 || runs(&pair) {
                pair.0[0].settle();
                pair.take_turns();
            }
        }
        for _ in 0..2 {
            pair.0[0].check_end();
            pair.take_turns();
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(have_waited.get(), "the graphs never met");
}

/// The items of a run whose rows are as `is_wanted` says.
fn items(run: &Simulation, is_wanted: impl Fn(Option<&Row>) -> bool) -> Vec<Item> {
    let entries = run.world.store.items.iter().filter(|entry| is_wanted(entry.row.as_ref()));
    entries.flat_map(|entry| entry.item.clone()).collect()
}

/// Plays `regatta retry` on one of the runs.
fn retry(runs: &[Simulation], at: usize) -> Option<Simulation> {
    let missions = Vec::from_iter(runs.iter().map(|run| run.world.store.mission()));
    let mut held = items(&runs[at], |row| row.is_some_and(|row| row.kind == Row::HOLD));
    for other in (1..runs.len()).filter(|other| *other != at) {
        let taken = items(&runs[other], |row| retries::is_taken_by(&missions[other], row));
        held.retain(|item| !taken.contains(item));
    }
    let left = retries::budget_left(&missions).ok().filter(|_| !held.is_empty())?;
    let mut spec = MissionSpec::clone(&runs[0].world.store.graph.terms);
    spec.budget.iter_mut().for_each(|budget| budget.total = left);
    spec.fanout.as_mut()?.inventory.as_mut()?.count = held.len() as u32;
    let mut retry = Simulation::new(spec, false);
    retry.world.store.items.iter_mut().zip(held).for_each(|(entry, item)| entry.item = Some(item));
    Some(retry)
}

#[test]
fn however_a_fan_out_is_retried_each_item_is_done_once_and_within_one_budget() {
    let most_runs = Cell::new(0);
    let shapes = prop::sample::select(&[Shape::ItemsForAgents, Shape::ItemsForACommand]);
    let outcome = seeded().run(&(shapes, any::<bool>(), moves()), |(shape, has_budget, moves)| {
        let spec = MissionSpec { land: false, ..mission(shape, &[(0, 0); 3], [false, has_budget]) };
        let limit = spec.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default();
        let mut runs = vec![Simulation::new(spec, false)];
        for (one, dice) in moves {
            let at = if dice % 5 > 0 { runs.len() - 1 } else { dice / 5 % runs.len() };
            runs[at].play(one, dice);
            if dice.is_multiple_of(3) {
                runs.extend(retry(&runs, dice / 3 % runs.len()));
            }
            let committed: Amount =
                runs.iter().map(|run| run.world.store.account().committed).sum();
            prop_assert!(committed.fits(limit), "{committed} is spent or reserved, of {limit}");
        }
        let mut done = Vec::new();
        for run in &mut runs {
            run.settle();
            run.check_end();
            for item in items(run, |row| row.is_some_and(|row| row.kind != Row::HOLD)) {
                prop_assert!(!done.contains(&item), "the item {} was done twice", item.id);
                done.push(item);
            }
        }
        most_runs.set(most_runs.get().max(runs.len()));
        Ok(())
    });
    outcome.unwrap();
    assert!(most_runs.get() > 2, "no fan-out was retried twice");
}
