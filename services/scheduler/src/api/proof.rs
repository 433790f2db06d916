//! Auditing a mission's ledger, and signing the evidence that it is complete.

use regatta_graph::proof;
use regatta_proto::{
    JobRecord, Proof, ProvenTask, SignedProof, Span, Task, TaskSpec, VerifyChainRequest,
    VerifyMissionResponse, time,
};
use regatta_runtime::Problem;
use tonic::Result;

use super::Extent;
use crate::Scheduler;
use regatta_engine::delivery::gate;

impl Scheduler {
    pub(super) async fn audit(&self, mission_id: String) -> Result<VerifyMissionResponse> {
        let head = Some(self.store.journal(&mission_id).await?.head);
        let request =
            VerifyChainRequest { mission_id: mission_id.clone(), head, skip_blobs: false };
        let mut chain = self.ledger.clone().verify_chain(request).await?.into_inner();
        // Read again, since the mission may have moved on during the audit.
        let issued = self.store.journal(&mission_id).await?.events;
        if chain.events > issued {
            chain.problems.push(format!(
                "the ledger has {} events, but only {issued} were issued",
                chain.events
            ));
        }
        Ok(VerifyMissionResponse {
            mission_id,
            events: chain.events,
            blobs: chain.blobs,
            problems: chain.problems,
        })
    }

    pub(super) async fn prove(&self, id: &str) -> Result<SignedProof> {
        let (mission, jobs) = self.with_jobs(id, Extent::All).await?;
        let spec = mission.spec.clone().unwrap_or_default();
        let proven = |(task, spec): (&Task, TaskSpec)| ProvenTask {
            id: spec.id,
            phase: task.phase,
            winner: task.winner.clone(),
            assurance: task.assurance.clone(),
            commit: task.commit.clone(),
            reads: spec.reads,
            writes: spec.writes,
        };
        let agent_runs: Vec<Span> = jobs.iter().flat_map(agent_runs).collect();
        let proof = Proof {
            gate: Some(self.gate(&mission, &jobs).await?),
            title: mission.title.clone(),
            base: spec.base,
            scorecard: gate::final_commit(&mission).1,
            tasks: mission.tasks.iter().zip(spec.tasks).map(proven).collect(),
            parallelism: Some(proof::parallelism(&agent_runs)),
            agent_runs,
            head: Some(self.store.journal(id).await?.head),
            ledger_problems: self.audit(id.to_owned()).await?.problems,
            create_time: Some(time::now()),
        };
        let proof = regatta_secrets::Secrets::shaped().scrub(proof);
        let mut seed = [0; 32];
        hex::decode_to_slice(self.store.signing_seed().await?, &mut seed)
            .map_err(Problem::storage)?;
        Ok(proof::sign(&proof, &seed))
    }
}

fn agent_runs(job: &JobRecord) -> impl Iterator<Item = Span> {
    let logs = job.result.iter().flat_map(|result| &result.logs);
    logs.filter(|log| matches!(&*log.name, "agent" | "hypothesis") && log.start_time.is_some()).map(
        |log| Span {
            task_id: job.task_id.clone(),
            attempt_id: job.attempt_id.clone(),
            host: job.host.clone(),
            start_time: log.start_time,
            end_time: log.end_time,
        },
    )
}
