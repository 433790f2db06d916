//! A fan-out's items on their way to their rows.
//!
//! An item for agents becomes a task, a few at a time. Items for a command alone would cost more as
//! tasks than they take to run, so they go through *lanes*: system tasks whose one job takes item after item.

use regatta_graph::rows::{self, evidence};
use regatta_proto::event::Detail;
use regatta_proto::{
    FailureKind, Fanout, Item, ItemRow, JobKind, Row, SkipReason, TaskPhase, TaskSpec, Ticket, hash,
};

use super::{Step, Stop, items};
use crate::Refusal;
use crate::task::{Input, SystemTask, SystemWork, TaskRecord};

/// How many items one step may turn into tasks or holds, besides those that there is room for.
const FEEDS_PER_STEP: usize = 64;
const UNDER_WAY: [TaskPhase; 3] = [TaskPhase::Ready, TaskPhase::AwaitingLease, TaskPhase::Running];

impl Step<'_> {
    fn fanout(&self) -> Option<&Fanout> {
        self.terms().fanout.as_ref()
    }

    /// How many items nobody has.
    pub(super) fn items_left(&mut self) -> usize {
        let count = self.fanout().map_or(0, |fanout| fanout.inventory().count);
        (count - self.state().items.handed_out) as usize + self.state().items.handed_back.len()
    }

    fn next_item(&mut self) -> Result<Option<ItemRow>, Stop> {
        if self.items_left() == 0 || !self.state().goes_on() {
            return Ok(None);
        }
        let state = self.state();
        let position = state.items.handed_back.pop().unwrap_or_else(|| {
            state.items.handed_out += 1;
            state.items.handed_out
        });
        self.rows.item(position)
    }

    /// Starts tasks or lanes, up to the concurrency.
    pub(super) fn feed(&mut self) -> Result<(), Stop> {
        let Some(fanout) = self.fanout().cloned() else { return Ok(()) };
        let concurrency = fanout.concurrency as usize;
        if fanout.attempts.is_empty() {
            let lanes = self.state().items.lanes.clone();
            let idle = lanes.values().filter(|position| **position == 0).count();
            let wanted = (concurrency - lanes.len()).min(self.items_left().saturating_sub(idle));
            for _ in 0..if self.state().goes_on() { wanted } else { 0 } {
                let task = TaskSpec {
                    host: items::host(&fanout, self.state().turns as usize),
                    ..TaskSpec::default()
                };
                let (system_task, tip) = (
                    SystemTask { work: Some(SystemWork::Lane(())), ..SystemTask::default() },
                    self.state().tip.clone(),
                );
                self.next_turn();
                let id = self.start_system_task("lane", system_task, tip, task)?;
                self.state().items.lanes.insert(id, 0);
            }
            return Ok(());
        }
        let state = &self.rows.graph.state;
        let room = concurrency.saturating_sub(state.count(&UNDER_WAY));
        let upcoming =
            (state.items.handed_out..fanout.inventory().count).map(|handed_out| handed_out + 1);
        self.rows.load_items(upcoming.take(if state.goes_on() { room } else { 0 }))?;
        for _ in 0..concurrency + FEEDS_PER_STEP {
            let is_full = self.state().count(&UNDER_WAY) >= concurrency;
            let Some(ItemRow { item: Some(item), position, .. }) =
                (if is_full { None } else { self.next_item()? })
            else {
                return Ok(());
            };
            match items::task(
                &fanout,
                &self.terms().checks,
                position,
                item.clone(),
                self.rows.stored.admit_task,
            ) {
                Ok(task) => self.add_tasks(&[task], &Default::default())?,
                Err(reason) => self.add_row(self.hold(&item, position, reason)),
            }
            self.admit()?;
        }
        self.ask_for_review();
        Ok(())
    }

    /// Takes a lane's row, and gives it an item: the one that it had, if it has no row for that.
    pub(super) fn exchange(
        &mut self,
        ticket: &Ticket,
        host: &str,
        row: Option<Row>,
    ) -> Result<(), Stop> {
        self.rows
            .get(&ticket.task_id)?
            .facts()
            .claimed(ticket, regatta_proto::JobState::Running)?;
        let state = self.state();
        let mut held = *state.items.lanes.get(&ticket.task_id).ok_or(Refusal::StaleTicket)?;
        let upcoming =
            state.items.handed_back.last().copied().unwrap_or(state.items.handed_out + 1);
        self.rows.load_items(row.iter().map(|row| row.position).chain([upcoming]))?;
        if let Some(row) = row {
            let id = || row.id.clone();
            let ItemRow { item, row: earlier, .. } =
                self.rows.item(row.position)?.ok_or_else(|| Refusal::UnknownItem(id()))?;
            let is_same = item.is_some_and(|item| {
                item.id == row.id && hash::sha256(&item.json) == row.item_digest
            });
            match earlier {
                _ if !is_same => return Err(Refusal::ItemMismatch(id()).into()),
                // The answer to this very call was lost.
                Some(earlier)
                    if (earlier.start_time, earlier.end_time, &*earlier.host)
                        == (row.start_time, row.end_time, host) => {}
                Some(_) => return Err(Refusal::DuplicateRow(id()).into()),
                None if row.position != held => return Err(Refusal::ItemMismatch(id()).into()),
                None => {
                    self.add_row(Row {
                        host: host.to_owned(),
                        task_id: String::new(),
                        commit: String::new(),
                        ..row
                    });
                    held = 0;
                }
            }
        }
        let next =
            if held == 0 { self.next_item()? } else { self.rows.item(held)? }.unwrap_or_default();
        self.state().items.lanes.insert(ticket.task_id.clone(), next.position);
        self.rows.changes.next_item = next;
        Ok(())
    }

    /// Tells every lane to stop. Each is reviewed once it has.
    pub(super) fn close_lanes(&mut self) -> Result<(), Stop> {
        self.rows.load(self.rows.graph.state.items.lanes.keys())?;
        for id in self.state().items.lanes.clone().into_keys() {
            self.tell(self.rows.task(&id)?, &Input::Cancel);
            self.review_lane(self.rows.task(&id)?)?;
        }
        Ok(())
    }

    pub(super) fn review_lane(&mut self, lane: TaskRecord) -> Result<(), Stop> {
        let facts = lane.facts();
        if facts.live_jobs().any(|(_, job)| job.kind() == JobKind::Items) {
            return Ok(());
        }
        let Some(position) = self.state().items.lanes.remove(&lane.task.id) else { return Ok(()) };
        let held = self.rows.item(position)?.and_then(|entry| entry.item);
        match (facts.outcome().and_then(Result::err), held) {
            // The item may be what kills its hosts, and is to stop no other.
            (Some(failure), Some(item)) if failure.kind() == FailureKind::HostLost => {
                self.add_row(self.hold(&item, position, failure.message.clone()));
            }
            (failure, item) => {
                let state = self.state();
                state.stalled_by = failure.cloned().or(state.stalled_by.take());
                state.items.handed_back.extend(item.map(|_| position));
            }
        }
        Ok(())
    }

    /// Gives a fan-out's task, which is done or has failed, its row.
    pub(super) fn conclude_item(&mut self, task: &TaskRecord, phase: TaskPhase) {
        let Some((item, position)) = task.task.item.as_ref().zip(items::position(&task.task.id))
        else {
            return;
        };
        let may_be_unchanged = self.fanout().is_some_and(|fanout| {
            fanout.recipe().kinds.iter().any(|kind| kind.name == rows::UNCHANGED)
        });
        let (facts, member) = (task.facts(), task.state.member.clone().unwrap_or_default());
        let is_unchanged =
            |id: &str| facts.finished_work(id).is_some_and(|work| work.candidate.is_none());
        let needed_nothing =
            may_be_unchanged && facts.attempt_specs().all(|attempt| is_unchanged(&attempt.id));
        let winner = task.state.pick.as_ref().map(|pick| pick.attempt_id.as_str());
        let mut runs = task.state.jobs.iter().filter(|job| job.kind() == JobKind::Attempt);
        let run = runs
            .rfind(|job| winner.is_none_or(|id| id == job.attempt_id))
            .cloned()
            .unwrap_or_default();
        let result = run.result.unwrap_or_default();
        let report = result.report.unwrap_or_default();
        let said = report.result.unwrap_or_default();

        let mut row = Row {
            host: run.host,
            start_time: run.start_time.or(Some(self.now)),
            exit_code: result.exit_code,
            evidence: result.evidence,
            task_id: task.task.id.clone(),
            ..self.hold(
                item,
                position,
                member.failure.map(|failure| failure.message).unwrap_or_default(),
            )
        };
        if let Some(trial) = item.case.as_ref().and_then(|_| facts.trial(false)) {
            let right = trial.attempts.iter().filter(|attempt| attempt.right()).count();
            row.reason = match trial.skip_reason() {
                SkipReason::Unspecified if trial.attempts.is_empty() => {
                    "it can be replayed".to_owned()
                }
                SkipReason::Unspecified => {
                    format!("{right} of {} attempts are right", trial.attempts.len())
                }
                _ => trial.detail,
            };
            row.kind.clear();
            row.evidence.push(evidence(rows::EXIT, true, "its tests were run"));
        } else if phase == TaskPhase::Done || needed_nothing {
            row.kind = if needed_nothing { rows::UNCHANGED.to_owned() } else { said.row };
            row.evidence.push(evidence(rows::EXIT, true, "it finished"));
            row.evidence.extend(rows::review(&said.summary));
            row.reason = if said.summary.is_empty() { report.summary } else { said.summary };
            if let Some((attempt_id, candidate)) = facts.winner() {
                row.commit =
                    if member.commit.is_empty() { candidate.commit.clone() } else { member.commit };
                row.evidence.push(evidence(
                    rows::CHECKS,
                    facts.may_land(attempt_id),
                    facts.spec.checks.join("; "),
                ));
                row.evidence.push(evidence(rows::COMMIT, true, &row.commit));
            }
        }
        self.add_row(row);
    }

    fn add_row(&mut self, row: Row) {
        let Some(row) = self.fanout().map(|fanout| rows::judge(fanout.recipe(), row)) else {
            return;
        };
        *self.state().items.rows.entry(row.kind.clone()).or_default() += 1;
        let blobs = Vec::from_iter(row.log.clone());
        self.record(&row.task_id, Detail::RowAdded(row.clone())).blobs = blobs;
        self.rows.changes.rows.push(row);
    }

    fn hold(&self, item: &Item, position: u32, reason: String) -> Row {
        Row {
            id: item.id.clone(),
            position,
            kind: Row::HOLD.to_owned(),
            reason,
            start_time: Some(self.now),
            end_time: Some(self.now),
            item_digest: hash::sha256(&item.json),
            ..Row::default()
        }
    }
}
