//! The ends of a job's logs, as a person reads them.

use regatta_agents::{Kind, Transcript};
use regatta_proto::worker_host_service_client::WorkerHostServiceClient;
use regatta_proto::{Chunk, JobRecord, Mission, ReadAgentLogRequest};
use regatta_runtime::Connection;
use regatta_runtime::blobs::Blobs;
use serde::Serialize;
use tonic::{Code, Result, Streaming};

/// What one process printed last.
#[derive(Serialize)]
pub struct End {
    /// As in a `Log`.
    pub name: String,
    /// Untrusted.
    pub text: String,
}

/// A finished job's logs from the ledger, or what an unfinished one's agent has printed so far: with
/// `tail_bytes`, only about so much of that. A cluster's hosts give out no log before their job ends.
pub async fn open(
    api: &Connection,
    job: &JobRecord,
    tail_bytes: u64,
) -> Result<Vec<(String, Streaming<Chunk>)>> {
    let Some(result) = &job.result else {
        let request = ReadAgentLogRequest { job_id: job.id.clone(), tail_bytes };
        return match WorkerHostServiceClient::new(api.clone()).read_agent_log(request).await {
            Ok(chunks) => Ok(vec![("agent".to_owned(), chunks.into_inner())]),
            Err(status)
                if matches!(
                    status.code(),
                    Code::NotFound | Code::Unimplemented | Code::PermissionDenied
                ) =>
            {
                Ok(Vec::new())
            }
            Err(status) => Err(status),
        };
    };
    let mut logs = Vec::new();
    for log in &result.logs {
        logs.push((
            log.name.clone(),
            Blobs::new(api.clone()).read(&log.blob.clone().unwrap_or_default()).await?,
        ));
    }
    Ok(logs)
}

/// The kind of agent whose events a job's log has. Any other log reads as a command's.
pub fn kind(mission: &Mission, job: &JobRecord, name: &str) -> Kind {
    Kind::of_job(mission, job)
        .filter(|_| matches!(name, "agent" | "hypothesis"))
        .unwrap_or(Kind::Command)
}

/// About the last `bytes` of each.
pub async fn ends(
    api: &Connection,
    mission: &Mission,
    job: &JobRecord,
    bytes: u64,
) -> Result<Vec<End>> {
    let mut ends = Vec::new();
    for (name, mut chunks) in open(api, job, 2 * bytes).await? {
        let (mut end, mut is_cut) = (Vec::new(), false);
        while let Some(chunk) = chunks.message().await? {
            end.extend(chunk.data);
            is_cut |= end.drain(..end.len().saturating_sub(bytes as usize)).count() > 0;
        }
        let (end, mut transcript) =
            (String::from_utf8_lossy(&end), Transcript::new(kind(mission, job, &name), None));
        let lines = end.lines().skip(is_cut.into()).flat_map(|line| transcript.read(line));
        let mark = is_cut.then(|| "[`regatta logs` has what came before]".to_owned());
        let text = mark.into_iter().chain(lines).collect::<Vec<_>>().join("\n");
        ends.push(End { name, text: console::strip_ansi_codes(&text).into_owned() });
    }
    match job.progress.as_ref().filter(|_| ends.is_empty() && job.result.is_none()) {
        Some(report) => {
            Ok(vec![End { name: "latest action".to_owned(), text: report.last_action.clone() }])
        }
        None => Ok(ends),
    }
}
