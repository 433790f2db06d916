//! A job's logs as one stream: from its host while it runs, and from the ledger once it has finished.

use std::collections::BTreeMap;
use std::time::Duration;

use regatta_proto::query::About;
use regatta_proto::reply::Content;
use regatta_proto::{Caller, JobRecord, JobState, Log, LogPart, LogQuery, ReadJobLogRequest};
use regatta_runtime::Problem;
use tokio::sync::mpsc::{self, Sender};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Result, Status};

use crate::Scheduler;
use crate::store::owner;

const FOLLOW_EVERY: Duration = Duration::from_millis(300);

pub type Parts = ReceiverStream<Result<LogPart>>;

/// One caller's way through a job's logs.
struct Reader {
    request: ReadJobLogRequest,
    is_local: bool,
    sender: Sender<Result<LogPart>>,
    /// By a log's name: how far it has been read in the host's file.
    offsets: BTreeMap<String, u64>,
    /// By a log's name: how many bytes have been sent, which have no secrets and so may be fewer.
    sent: BTreeMap<String, u64>,
}

impl Scheduler {
    pub(super) async fn job(&self, job_id: &str) -> Result<JobRecord> {
        let (mission_id, task_id) = owner(job_id);
        let state = self.store.load(mission_id, task_id).await?.record.state;
        let found = state.jobs.into_iter().chain(state.earlier_jobs).find(|job| job.id == job_id);
        let unknown = Problem::new(Code::NotFound, "NO_JOB", format!("there is no job `{job_id}`"));
        Ok(found.ok_or_else(|| unknown.with_hint("SchedulerService.ListJobs lists a mission's"))?)
    }

    pub(super) async fn job_log(
        &self,
        caller: &Caller,
        request: ReadJobLogRequest,
    ) -> Result<Parts> {
        if request.follow && request.tail_bytes > 0 {
            return Err(Problem::invalid("tail_bytes", "a log is followed from its start").into());
        }
        let (scheduler, job) = (self.clone(), self.job(&request.job_id).await?);
        let (sender, receiver) = mpsc::channel(1);
        let mut reader = Reader {
            request,
            is_local: caller.local,
            sender,
            offsets: BTreeMap::new(),
            sent: BTreeMap::new(),
        };
        tokio::spawn(async move {
            if let Err(status) = reader.read(&scheduler, job).await {
                let _ = reader.sender.send(Err(status)).await;
            }
        });
        Ok(ReceiverStream::new(receiver))
    }
}

impl Reader {
    async fn read(&mut self, scheduler: &Scheduler, mut job: JobRecord) -> Result<()> {
        while job.state() != JobState::Finished {
            while job.state() == JobState::Running && self.read_from_host(scheduler, &job).await? {}
            if !self.request.follow || self.sender.is_closed() {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
            let before = std::mem::replace(&mut job, scheduler.job(&self.request.job_id).await?);
            // A job that has gone to another host starts its logs anew.
            if before.host != job.host {
                (self.offsets, self.sent) = Default::default();
            }
        }
        for log in job.result.iter().flat_map(|result| &result.logs) {
            self.read_from_ledger(scheduler, log).await?;
        }
        Ok(())
    }

    /// Says whether the host has more to give at once.
    async fn read_from_host(&mut self, scheduler: &Scheduler, job: &JobRecord) -> Result<bool> {
        let (offsets, tail_bytes) = (self.offsets.clone(), self.request.tail_bytes);
        let query = About::Log(LogQuery {
            job_id: job.id.clone(),
            offsets,
            tail_bytes,
            for_owner: self.is_local,
        });
        let Some(Content::Log(read)) = scheduler.ask(&job.host, query).await? else {
            return Ok(false);
        };
        for LogPart { name, data, end } in read.parts {
            *self.sent.entry(name.clone()).or_default() += data.len() as u64;
            self.send(&name, data).await?;
            self.offsets.insert(name, end);
        }
        Ok(read.more)
    }

    async fn read_from_ledger(&mut self, scheduler: &Scheduler, log: &Log) -> Result<()> {
        let (blob, sent) = (log.blob.clone().unwrap_or_default(), self.sent.remove(&log.name));
        let mut skip = match self.request.tail_bytes {
            0 => sent.unwrap_or_default(),
            tail => blob.size.saturating_sub(tail),
        };
        let mut chunks = scheduler.blobs.read(&blob).await?;
        if sent.is_none() {
            // So that the caller hears of a log that is empty.
            self.send(&log.name, Vec::new()).await?;
        }
        while let Some(mut chunk) = chunks.message().await? {
            let skipped = chunk.data.drain(..chunk.data.len().min(skip as usize)).count();
            skip -= skipped as u64;
            if !chunk.data.is_empty() {
                self.send(&log.name, chunk.data).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, name: &str, data: Vec<u8>) -> Result<()> {
        let part = LogPart { name: name.to_owned(), data, end: 0 };
        self.sender.send(Ok(part)).await.map_err(|_| Status::cancelled(""))
    }
}
