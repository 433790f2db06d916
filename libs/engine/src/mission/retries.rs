//! What a fan-out and its retries share: their items, each of which is done once, and one budget.
//!
//! A row is never replaced, so a retry is a fan-out of its own. Each function here takes the *runs*:
//! the first fan-out and every retry that stems from it, oldest first.

use regatta_proto::{Amount, Mission, MissionState, Row};

use crate::Refusal;

/// Whether a run could still hand out an item.
fn is_unfinished(run: &Mission) -> bool {
    use MissionState::{Abandoned, Cancelled, Refused, Running};
    let lacks_rows = run.tally.as_ref().is_some_and(|tally| tally.observed < tally.expected);
    run.state() == Running
        || (lacks_rows && !matches!(run.state(), Abandoned | Cancelled | Refused))
}

/// Whether a run has done an item, or may yet. `row` is the one that the item has there.
pub fn is_taken_by(run: &Mission, row: Option<&Row>) -> bool {
    row.map_or(is_unfinished(run), |row| row.kind != Row::HOLD)
}

/// What one more run may spend. None if they have no budget.
pub fn budget_left(runs: &[Mission]) -> Result<Option<Amount>, Refusal> {
    let Some(total) = runs.first().and_then(|first| first.budget.as_ref()?.total) else {
        return Ok(None);
    };
    if let Some(Mission { id, .. }) = runs.iter().find(|run| is_unfinished(run)) {
        return Err(Refusal::NotNow(format!(
            "mission {id} has items to run, and may need the rest of the budget"
        )));
    }
    let left = total.minus(runs.iter().filter_map(|run| Some(run.spending?.charged())).sum());
    match left.is_used_up() {
        true => Err(Refusal::NotNow(format!("the fan-out has spent its budget of {total}"))),
        false => Ok(Some(left)),
    }
}

#[cfg(test)]
mod tests {
    use regatta_proto::{Budget, Spending, Tally};

    use super::*;
    use crate::task::tests::dollars;

    fn run(state: MissionState, spent: u64, rows: u32) -> Mission {
        Mission {
            state: state.into(),
            budget: Some(Budget { total: Some(dollars(5)), ..Budget::default() }),
            spending: Some(Spending { measured: Some(dollars(spent)), ..Spending::default() }),
            tally: Some(Tally { expected: 2, observed: rows, ..Tally::default() }),
            ..Mission::default()
        }
    }

    #[test]
    fn all_runs_draw_on_the_first_ones_budget() {
        use MissionState::{Cancelled, Held, Interrupted};
        let left = |later| budget_left(&[run(Held, 2, 2), later]).ok();
        assert_eq!(left(run(Held, 1, 2)), Some(Some(dollars(2))));
        assert_eq!(left(run(Cancelled, 1, 1)), Some(Some(dollars(2))));
        assert_eq!([left(run(Held, 3, 2)), left(run(Interrupted, 0, 1))], [None, None]);
    }

    #[test]
    fn an_item_is_free_only_once_a_run_has_held_it_or_ended_without_it() {
        let row = |kind: &str| Row { kind: kind.into(), ..Row::default() };
        let [open, ended] =
            [MissionState::Interrupted, MissionState::Cancelled].map(|state| run(state, 0, 1));
        assert!(is_taken_by(&ended, Some(&row("done"))) && is_taken_by(&open, None));
        assert!(!is_taken_by(&open, Some(&row(Row::HOLD))) && !is_taken_by(&ended, None));
    }
}
