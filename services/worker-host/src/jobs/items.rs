//! A fan-out's lane: one job that runs a command on item after item.

use std::time::Duration;

use regatta_agents::{Invocation, Kind};
use regatta_graph::result;
use regatta_graph::rows::{self, evidence};
use regatta_launcher::{Ending, Process};
use regatta_proto::{
    ExchangeItemRequest, FailureKind, Item, ItemRow, Job, Recipe, Row, RunItems, Ticket, time,
};
use regatta_runtime::ids;

use super::process::{Finished, item_variables, supervised};
use super::sandbox::Purpose;
use super::structured::failure_in;
use super::{Error, Run};
use crate::files;
use crate::intake::insist;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::surroundings::temporary;
use crate::worktree::{Builder, Changes, Worktree};

/// The task in whose name the lanes on one host hold the tree that they share.
pub const SHARED: &str = "_shared";
/// So much of a command's output goes in its row.
const INLINE_BYTES: u64 = 2 << 10;

/// A tree that is ready for items, and the process that runs in it.
struct Bench<'m> {
    worktree: Worktree<'m>,
    /// Absent where the system cannot tell of changes.
    changes: Option<Changes>,
    process: Process,
}

impl Run<'_> {
    pub(super) async fn run_items(&mut self, work: &RunItems) -> Result<(), Error> {
        let (recipe, timeout) =
            (work.recipe.clone().unwrap_or_default(), time::to_std(work.timeout));
        let is_shared = !recipe.scratch && self.result.confined;
        let mut next = self.exchange(None).await?;
        while let Some(first) = next.item.clone() {
            let (job, ticket) = self.orders_for(&first, is_shared);
            let mut run = self.part(&job, &ticket);
            let mirror = match run.mirror().await {
                Err(error) => {
                    next = self.exchange(Some(held(started(&next), error)?)).await?;
                    continue;
                }
                Ok(mirror) => mirror,
            };
            let mut bench = None;
            while next
                .item
                .as_ref()
                .is_some_and(|item| (&item.source, &item.base) == (&first.source, &first.base))
            {
                let outcome = async {
                    let ready = match bench.take().filter(Bench::is_clean) {
                        Some(clean) => bench.insert(clean),
                        None => {
                            bench.insert(run.bench(&mirror, &recipe, timeout, is_shared).await?)
                        }
                    };
                    run.run_item(ready, &next).await
                };
                let row = outcome.await.or_else(|error| held(started(&next), error))?;
                next = self.exchange(Some(row)).await?;
            }
            if first.source.is_some() {
                self.host.pool.release_one(&job.worktree_key).await?;
            }
        }
        Ok(())
    }

    async fn exchange(&self, row: Option<Row>) -> Result<ItemRow, Error> {
        let request = ExchangeItemRequest { ticket: Some(self.ticket.clone()), row };
        let exchange = || async { self.host.dispatch.clone().exchange_item(request.clone()).await };
        Ok(insist("hand in a row", exchange).await.ok_or(Error::Stopped)?.into_inner())
    }

    /// The lane's own, for the repository of an item.
    fn orders_for(&self, item: &Item, is_shared: bool) -> (Job, Ticket) {
        let (mut job, mut ticket) = (self.job.clone(), self.ticket.clone());
        if is_shared {
            job.worktree_key = format!("{}/{SHARED}", ticket.mission_id);
            SHARED.clone_into(&mut ticket.task_id);
        }
        if item.source.is_some() {
            job.worktree_key +=
                &format!("/{}", ids::sha256(format!("{:?}", (&item.source, &item.base))));
            (job.source, job.base, job.link, job.included_files) =
                (item.source.clone(), item.base.clone(), None, None);
        }
        (job, ticket)
    }

    async fn bench<'m>(
        &mut self,
        mirror: &'m Mirror,
        recipe: &Recipe,
        timeout: Duration,
        is_shared: bool,
    ) -> Result<Bench<'m>, Error> {
        let worktree = if is_shared {
            self.shared_tree(mirror).await?
        } else {
            let (worktree, _) = self.worktree(mirror).await?;
            self.set_up(&worktree, &self.job.base, Builder::Agent).await?;
            worktree
        };
        let invocation = Invocation {
            args: vec!["-c".to_owned(), recipe.command.clone()],
            ..Invocation::default()
        };
        let mut process = self.process(
            &worktree,
            (Purpose::Agent, "item"),
            Kind::Command.program(),
            invocation,
            timeout,
        )?;
        let result = self.result_file();
        process.allow_writing([result.with_file_name("")]);
        process.env.insert(result::VARIABLE.to_owned(), result.into());
        process.stdin = Some(self.folder.join("item.json"));
        let changes = if is_shared { None } else { Changes::watch(&worktree.root()) };
        Ok(Bench { worktree, changes, process })
    }

    /// The first lane to come sets it up, and the others find it ready.
    async fn shared_tree<'m>(&mut self, mirror: &'m Mirror) -> Result<Worktree<'m>, Error> {
        let _turn = mirror.lock("sharing").await?;
        loop {
            let acquire =
                || self.host.pool.acquire(&mirror.key, &self.job.worktree_key, self.ticket);
            let number = acquire().await?.number;
            let shared = Worktree::share(mirror, number).await?;
            let hold = acquire().await?;
            if (hold.number, hold.state) == (number, State::Ready)
                && shared.mount().is_ok()
                && shared.root().exists()
            {
                return Ok(shared);
            }
            drop(shared);
            let (worktree, _) = self.worktree(mirror).await?;
            self.set_up(&worktree, &self.job.base, Builder::Agent).await?;
            self.mark(State::Ready).await?;
        }
    }

    async fn run_item(&mut self, bench: &Bench<'_>, next: &ItemRow) -> Result<Row, Error> {
        let (mut row, item) = (started(next), next.item.clone().unwrap_or_default());
        if self.stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        temporary::make(&self.temporary_folder())?;
        if !self.job.probes.is_empty() {
            let job = Job { item: Some(item.clone()), ..self.job.clone() };
            row.evidence =
                self.part(&job, self.ticket).gather_evidence(&bench.worktree, &item).await?;
        }
        self.result.logs.clear();
        let mut process = bench.process.clone();
        process.env.extend(item_variables(&item));
        let outbox = self.result_file().with_file_name("");
        [&process.log, &outbox].into_iter().try_for_each(|path| files::remove(path))?;
        fs_err::create_dir(outbox)?;
        fs_err::write(self.folder.join("item.json"), format!("{}\n", item.json))?;

        let exit = supervised(self.host, &process, self.stop).await?;
        if exit.ending == Ending::Stopped {
            return Err(Error::Stopped);
        }
        (row.end_time, row.exit_code) = (Some(time::now()), exit.code());
        let printed = self.secrets.redact(&files::end_of(&process.log, 16 * INLINE_BYTES)?);
        printed[printed.ceil_char_boundary(printed.len().saturating_sub(INLINE_BYTES as usize))..]
            .clone_into(&mut row.output);
        if fs_err::metadata(&process.log)?.len() > INLINE_BYTES {
            row.log = Some(self.store_log(&process.log).await?);
        }
        let finished = Finished { exit, tail: row.output.clone() };
        row.evidence.push(evidence(
            rows::EXIT,
            finished.succeeded(),
            super::process::describe(&finished.exit),
        ));
        let said = self.structured_result(&printed).map(|result| result.unwrap_or_default().0);
        (row.kind, row.reason) =
            match said.and_then(|result| failure_in(&result).map_or(Ok(result), Err)) {
                _ if !finished.succeeded() => (Row::HOLD.to_owned(), finished.describe()),
                Err(failure) => (Row::HOLD.to_owned(), failure.message),
                Ok(said) if !said.question.is_empty() => {
                    (Row::HOLD.to_owned(), format!("it asks: {}", said.question))
                }
                Ok(said) => {
                    row.evidence.extend(rows::review(&said.summary));
                    (
                        said.row,
                        if said.summary.is_empty() { finished.last_line() } else { said.summary },
                    )
                }
            };
        // The item's own id has to come back as it is.
        Ok(Row { id: item.id, ..self.secrets.scrub(row) })
    }
}

impl Bench<'_> {
    fn is_clean(&self) -> bool {
        self.worktree.is_shared || self.changes.as_ref().is_some_and(Changes::are_none)
    }
}

/// The row of an item that starts now.
fn started(next: &ItemRow) -> Row {
    let item = next.item.clone().unwrap_or_default();
    let (item_digest, now) = (ids::sha256(&item.json), Some(time::now()));
    Row {
        id: item.id,
        position: next.position,
        item_digest,
        start_time: now,
        end_time: now,
        ..Row::default()
    }
}

/// What is wrong with an item's own repository holds that item. What is wrong with the host ends the lane.
fn held(row: Row, error: Error) -> Result<Row, Error> {
    match error {
        Error::Failed(failure) if failure.kind() != FailureKind::Host => {
            Ok(Row { kind: Row::HOLD.to_owned(), reason: failure.message, ..row })
        }
        error => Err(error),
    }
}
