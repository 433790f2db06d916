//! Reading a mission and its jobs, whether it is a race or a graph.

use prost::Message;
use regatta_proto::{JobRecord, ListJobsRequest, ListJobsResponse, Mission, MissionState};
use regatta_runtime::paging;
use tonic::Result;

use crate::Scheduler;
use crate::error::Error;
use regatta_engine::mission::Whole;

/// The most tasks that a graph may have for a list or a step's answer to include them.
const SMALL: usize = 200;
/// A page token of a graph's jobs is a task's position times this, plus how many of its jobs to skip.
const JOBS_PER_TASK: i64 = 1 << 20;

/// Which of a graph's tasks to read.
#[derive(Clone, Copy)]
pub enum Extent {
    All,
    IfSmall,
    /// In microseconds since 1970.
    ChangedSince(i64),
}

impl Scheduler {
    pub(super) async fn mission(&self, id: &str, extent: Extent) -> Result<Mission, Error> {
        Ok(self.with_jobs(id, extent).await?.0)
    }

    /// The mission as callers see it: one that nobody runs is not running, whatever is stored.
    pub(super) async fn with_jobs(
        &self,
        id: &str,
        extent: Extent,
    ) -> Result<(Mission, Vec<JobRecord>), Error> {
        let found = self.stored(id, extent).await?;
        if found.0.state() != MissionState::Running || self.drivers.has_driver(id)? {
            return Ok(found);
        }
        // It may have ended between the two looks.
        let (mut mission, jobs) = self.stored(id, extent).await?;
        if mission.state() == MissionState::Running {
            mission.set_state(MissionState::Interrupted);
        }
        Ok((mission, jobs))
    }

    pub(super) async fn stored(
        &self,
        id: &str,
        extent: Extent,
    ) -> Result<(Mission, Vec<JobRecord>), Error> {
        let Some(graph) = self.store.graph(id).await? else {
            let record = self.store.load(id, "").await?;
            let jobs = record.state.jobs.clone();
            return Ok((record.into_mission(), jobs));
        };
        let whole = match extent {
            Extent::IfSmall if graph.state.tasks() > SMALL => Whole::default(),
            Extent::ChangedSince(time) => self.store.changed_members(&graph, time).await?,
            Extent::All | Extent::IfSmall => self.store.whole(&graph).await?,
        };
        Ok(whole.into_mission(&graph))
    }

    pub(super) async fn jobs(&self, request: ListJobsRequest) -> Result<ListJobsResponse> {
        let (id, size) = (&request.mission_id, paging::size(request.page_size)?);
        let first = paging::position::<u64>(&request.page_token)?
            .map_or(0, |at| at.try_into().unwrap_or(i64::MAX));
        let graph = self.store.graph(id).await?;
        let (mut jobs, mut after) = (Vec::new(), first / JOBS_PER_TASK - 1);
        while jobs.len() <= size {
            let members = match &graph {
                Some(graph) => self.store.members(graph, after).await?,
                None if after < 0 => vec![(0, self.store.load(id, "").await?)],
                None => Vec::new(),
            };
            let Some((last, _)) = members.last() else { break };
            after = *last;
            for (position, member) in members {
                let own =
                    member.record.state.earlier_jobs.into_iter().chain(member.record.state.jobs);
                jobs.extend((position * JOBS_PER_TASK..).zip(own).filter(|(at, _)| *at >= first));
            }
        }
        let more = paging::cut(&mut jobs, size, |(_, job)| job.encoded_len());
        let next_page_token =
            jobs.last().filter(|_| more).map(|(at, _)| (at + 1).to_string()).unwrap_or_default();
        Ok(ListJobsResponse {
            jobs: jobs.into_iter().map(|(_, job)| job.public()).collect(),
            next_page_token,
        })
    }
}
