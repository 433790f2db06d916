//! A fan-out's items on their way to their rows.
//!
//! An item for agents becomes a task, a few at a time. Items for a command alone would cost more as
//! tasks than they take to run, so they go through *lanes*: errands whose one job takes item after item.

use std::io::BufRead;

use regatta_graph::rows::{self, evidence};
use regatta_proto::event::Detail;
use regatta_proto::{
    Caller, Failure, FailureKind, Fanout, Item, ItemRow, JobKind, MissionState, Row, TaskPhase,
    TaskSpec, Ticket, time,
};
use regatta_runtime::{Problem, ids};
use tonic::Code;

use super::Step;
use crate::admission::fanout as admission;
use crate::core::{Chore, Errand, Input, Refusal};
use crate::error::Error;
use crate::store::Record;

const ITEMS_PER_INSERT: usize = 200;
/// How many items one step may turn into tasks or holds, besides those that there is room for.
const FEEDS_PER_STEP: usize = 64;

impl Step<'_> {
    fn fanout(&self) -> Option<&Fanout> {
        self.terms().fanout.as_ref()
    }

    /// Stores the inventory, from its lines.
    pub(super) async fn freeze(
        &mut self,
        lines: impl BufRead,
        caller: &Caller,
    ) -> Result<(), Error> {
        let invalid = |message: String| Problem::invalid("spec.fanout.inventory.items", message);
        let expected = self.fanout().map_or(0, |it| it.inventory().count);
        let (mut lines, mut count) = (lines.lines().take(expected as usize + 1).peekable(), 0);
        while lines.peek().is_some() {
            let mut items = Vec::new();
            for (number, line) in (count + 1..).zip(lines.by_ref().take(ITEMS_PER_INSERT)) {
                let item: Result<Item, _> = serde_json::from_str(&line.unwrap_or_default());
                items.push(
                    item.map_err(|error| invalid(format!("line {number} is no item: {error}")))?,
                );
            }
            items.iter().try_for_each(|item| admission::item(item, caller))?;
            if !self.tables.add_items(count, &items).await? {
                return Err(invalid("two items have the same id".to_owned()).into());
            }
            count += items.len() as u32;
        }
        let miscounted = || {
            invalid(format!("the inventory does not have the {expected} items that it is said to"))
                .into()
        };
        (count == expected).then_some(()).ok_or_else(miscounted)
    }

    /// How a fan-out stands once nothing is left to do for it. None for any other graph.
    pub(super) fn verdict(&mut self) -> Option<(MissionState, Option<Failure>)> {
        let (rows, id) = (self.state().rows.clone(), &self.tables.graph.id);
        let fanout = self.fanout()?;
        let inventory = fanout.inventory();
        let hint = match inventory.count > 0 && inventory.fault.is_empty() {
            true if !fanout.execute => return Some((MissionState::Previewed, None)),
            true => format!(
                "`regatta rows {id} --kind hold` says why, and `regatta retry {id}` runs them again"
            ),
            false => {
                "no item was run; put the inventory right, and start another fan-out".to_owned()
            }
        };
        Some(match rows::shortfall(inventory, &rows::tally(inventory, rows)) {
            Some(cause) => {
                (MissionState::Held, Some(Failure::new(FailureKind::Gate, cause).with_hint(hint)))
            }
            None => (MissionState::Complete, None),
        })
    }

    /// How many items nobody has.
    pub(super) fn items_left(&mut self) -> usize {
        let count = self.fanout().map_or(0, |it| it.inventory().count);
        (count - self.state().handed_out) as usize + self.state().handed_back.len()
    }

    async fn next_item(&mut self) -> Result<Option<ItemRow>, Error> {
        if self.items_left() == 0 || !self.state().goes_on() {
            return Ok(None);
        }
        let state = self.state();
        let position = state.handed_back.pop().unwrap_or_else(|| {
            state.handed_out += 1;
            state.handed_out
        });
        self.tables.item(position).await
    }

    /// Starts tasks or lanes, up to the concurrency.
    pub(super) async fn feed(&mut self) -> Result<(), Error> {
        let Some(fanout) = self.fanout().cloned() else { return Ok(()) };
        let concurrency = fanout.concurrency as usize;
        if fanout.attempts.is_empty() {
            let lanes = self.state().lanes.clone();
            let idle = lanes.values().filter(|position| **position == 0).count();
            let wanted = (concurrency - lanes.len()).min(self.items_left().saturating_sub(idle));
            for _ in 0..if self.state().goes_on() { wanted } else { 0 } {
                let task = TaskSpec {
                    host: admission::host(&fanout, self.state().turns as usize),
                    ..TaskSpec::default()
                };
                let (errand, tip) = (
                    Errand { chore: Some(Chore::Lane(())), ..Errand::default() },
                    self.state().tip.clone(),
                );
                self.next_turn();
                let id = self.start_errand("lane", errand, tip, task).await?;
                self.state().lanes.insert(id, 0);
            }
            return Ok(());
        }
        for _ in 0..concurrency + FEEDS_PER_STEP {
            let is_full = self.state().count(&[
                TaskPhase::Ready,
                TaskPhase::AwaitingLease,
                TaskPhase::Running,
            ]) >= concurrency;
            let Some(ItemRow { item: Some(item), position, .. }) =
                (if is_full { None } else { self.next_item().await? })
            else {
                return Ok(());
            };
            match admission::task(&fanout, &self.terms().checks, position, item.clone()) {
                Ok(task) => self.add_tasks(&[task], &Default::default()).await?,
                Err(reason) => self.add_row(hold(&item, position, reason)).await?,
            }
            self.admit().await?;
        }
        self.ask_for_review();
        Ok(())
    }

    /// Takes a lane's row, and gives it an item: the one that it had, if it has no row for that.
    pub(super) async fn exchange(
        &mut self,
        ticket: &Ticket,
        host: &str,
        row: Option<Row>,
    ) -> Result<ItemRow, Error> {
        let lane = self.tables.take(&ticket.task_id).await?;
        lane.race().claimed(ticket, regatta_proto::JobState::Running)?;
        let mut held = *self.state().lanes.get(&ticket.task_id).ok_or(Refusal::StaleTicket)?;
        if let Some(row) = row {
            let rejected = |reason, what: &str| {
                Problem::new(
                    Code::InvalidArgument,
                    reason,
                    format!("the row for `{}` {what}", row.id),
                )
            };
            let ItemRow { item, row: earlier, .. } = self
                .tables
                .item(row.position)
                .await?
                .ok_or_else(|| rejected("UNKNOWN_ITEM", "is of no item"))?;
            let is_same =
                item.is_some_and(|it| it.id == row.id && ids::sha256(&it.json) == row.item_digest);
            match earlier {
                _ if !is_same => {
                    return Err(
                        rejected("ITEM_MISMATCH", "is not of the item at its position").into()
                    );
                }
                // The answer to this very call was lost.
                Some(it)
                    if (it.start_time, it.end_time, &*it.host)
                        == (row.start_time, row.end_time, host) => {}
                Some(_) => return Err(rejected("DUPLICATE_ROW", "is its second").into()),
                None if row.position != held => {
                    return Err(rejected("ITEM_MISMATCH", "is of another job's item").into());
                }
                None => {
                    self.add_row(Row {
                        host: host.to_owned(),
                        task_id: String::new(),
                        commit: String::new(),
                        ..row
                    })
                    .await?;
                    held = 0;
                }
            }
        }
        let next = if held == 0 { self.next_item().await? } else { self.tables.item(held).await? }
            .unwrap_or_default();
        self.state().lanes.insert(ticket.task_id.clone(), next.position);
        Ok(next)
    }

    /// Tells every lane to stop. Each is reviewed once it has.
    pub(super) async fn close_lanes(&mut self) -> Result<(), Error> {
        for id in self.state().lanes.clone().into_keys() {
            let mut lane = self.tables.take(&id).await?;
            self.tell(&mut lane, Input::Cancel).await?;
            self.review_lane(lane).await?;
        }
        Ok(())
    }

    pub(super) async fn review_lane(&mut self, lane: Record) -> Result<(), Error> {
        let race = lane.race();
        if race.live_jobs().any(|(_, job)| job.kind() == JobKind::Items) {
            return Ok(());
        }
        let Some(position) = self.state().lanes.remove(&lane.task.id) else { return Ok(()) };
        let held = self.tables.item(position).await?.and_then(|it| it.item);
        match (race.outcome().and_then(Result::err), held) {
            // The item may be what kills its hosts, and is to stop no other.
            (Some(failure), Some(item)) if failure.kind() == FailureKind::HostLost => {
                self.add_row(hold(&item, position, failure.message.clone())).await?;
            }
            (failure, item) => {
                let state = self.state();
                state.trouble = failure.cloned().or(state.trouble.take());
                state.handed_back.extend(item.map(|_| position));
            }
        }
        Ok(())
    }

    /// Gives a fan-out's task, which is done or has failed, its row.
    pub(super) async fn conclude_item(
        &mut self,
        task: &Record,
        phase: TaskPhase,
    ) -> Result<(), Error> {
        let Some((item, position)) =
            task.task.item.as_ref().zip(admission::position(&task.task.id))
        else {
            return Ok(());
        };
        let may_be_unchanged = self
            .fanout()
            .is_some_and(|it| it.recipe().kinds.iter().any(|it| it.name == rows::UNCHANGED));
        let (race, member) = (task.race(), task.state.member.clone().unwrap_or_default());
        let is_unchanged =
            |id: &str| race.finished_work(id).is_some_and(|it| it.candidate.is_none());
        let needed_nothing =
            may_be_unchanged && race.attempt_specs().all(|it| is_unchanged(&it.id));
        let winner = task.state.pick.as_ref().map(|it| it.attempt_id.as_str());
        let mut runs = task.state.jobs.iter().filter(|job| job.kind() == JobKind::Attempt);
        let run = runs
            .rfind(|job| winner.is_none_or(|it| it == job.attempt_id))
            .cloned()
            .unwrap_or_default();
        let result = run.result.unwrap_or_default();
        let report = result.report.unwrap_or_default();
        let said = report.result.unwrap_or_default();

        let mut row = Row {
            host: run.host,
            start_time: run.start_time.or(Some(time::now())),
            exit_code: result.exit_code,
            evidence: result.evidence,
            task_id: task.task.id.clone(),
            ..hold(item, position, member.failure.map(|it| it.message).unwrap_or_default())
        };
        if phase == TaskPhase::Done || needed_nothing {
            row.kind = if needed_nothing { rows::UNCHANGED.to_owned() } else { said.row };
            row.evidence.push(evidence(rows::EXIT, true, "it finished"));
            row.evidence.extend(rows::review(&said.summary));
            row.reason = if said.summary.is_empty() { report.summary } else { said.summary };
            if let Some((attempt_id, candidate)) = race.winner() {
                row.commit =
                    if member.commit.is_empty() { candidate.commit.clone() } else { member.commit };
                row.evidence.push(evidence(
                    rows::CHECKS,
                    race.may_land(attempt_id),
                    race.spec.checks.join("; "),
                ));
                row.evidence.push(evidence(rows::COMMIT, true, &row.commit));
            }
        }
        self.add_row(row).await
    }

    async fn add_row(&mut self, row: Row) -> Result<(), Error> {
        let Some(row) = self.fanout().map(|it| rows::judge(it.recipe(), row)) else {
            return Ok(());
        };
        if self.tables.add_row(&row).await? {
            *self.state().rows.entry(row.kind.clone()).or_default() += 1;
            let blobs = Vec::from_iter(row.log.clone());
            self.record(&row.task_id.clone(), Detail::RowAdded(row)).blobs = blobs;
        }
        Ok(())
    }
}

fn hold(item: &Item, position: u32, reason: String) -> Row {
    Row {
        id: item.id.clone(),
        position,
        kind: Row::HOLD.to_owned(),
        reason,
        start_time: Some(time::now()),
        end_time: Some(time::now()),
        item_digest: ids::sha256(&item.json),
        ..Row::default()
    }
}
