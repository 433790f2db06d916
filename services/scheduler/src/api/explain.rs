//! Why a job is where it is.

use regatta_proto::event::Detail;
use regatta_proto::{ExplainPlacementResponse, JobState, ListEntriesRequest};
use regatta_runtime::Problem;
use tonic::{Code, Result};

use crate::Scheduler;
use crate::store::owner;

impl Scheduler {
    pub(super) async fn explain(&self, job_id: &str) -> Result<ExplainPlacementResponse> {
        let (mission_id, task_id) = owner(job_id);
        let record = self.store.load(mission_id, task_id).await?;
        let jobs = &[&record.state.earlier_jobs[..], &record.state.jobs].concat();
        let index = jobs.iter().position(|job| job.id == job_id).ok_or_else(|| {
            Problem::new(Code::NotFound, "NO_JOB", format!("there is no job `{job_id}`")).with_hint(
                format!("`regatta hosts --explain {mission_id}` explains all of the mission's"),
            )
        })?;

        let mut placements = Vec::new();
        let mut request =
            ListEntriesRequest { mission_id: mission_id.to_owned(), ..Default::default() };
        loop {
            let page = self.ledger.clone().list_entries(request.clone()).await?.into_inner();
            let events = page.entries.into_iter().filter_map(|entry| entry.event);
            placements
                .extend(events.filter(|event| matches!(event.detail, Some(Detail::JobPlaced(_)))));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        let job = &jobs[index];
        let pending = job.state() == JobState::Pending;
        let kin = jobs[..=index].iter().rev().filter(|other| {
            other.id == job.id
                || (!pending && other.attempt_id == job.attempt_id && other.host == job.host)
        });
        let placed =
            kin.into_iter().find(|kin| placements.iter().any(|event| event.job_id == kin.id));
        placements.retain(|event| placed.is_some_and(|placed| placed.id == event.job_id));
        let ranking = if pending {
            self.rank(&record.facts().place(index - record.state.earlier_jobs.len()), "", false)
                .await?
        } else {
            Vec::new()
        };
        Ok(ExplainPlacementResponse { job: Some(job.clone().public()), placements, ranking })
    }
}
