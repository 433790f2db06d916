//! The ends of a job's logs, as a person reads them.

use regatta_agents::{Kind, Reader};
use regatta_client::client::Client;
use regatta_proto::{JobRecord, LogPart, Mission, ReadJobLogRequest};
use regatta_runtime::Connection;
use serde::Serialize;
use tonic::{Result, Streaming};

/// What one process printed last.
#[derive(Serialize)]
pub struct End {
    /// As in a `Log`.
    pub name: String,
    /// Untrusted.
    pub text: String,
}

/// What a job has printed so far. With `tail_bytes`, only about so much of each log; with `follow`, until it ends.
pub async fn open(
    api: &Connection,
    job: &JobRecord,
    tail_bytes: u64,
    follow: bool,
) -> Result<Streaming<LogPart>> {
    let request = ReadJobLogRequest { job_id: job.id.clone(), tail_bytes, follow };
    Ok(Client(api.clone()).scheduler().read_job_log(request).await?.into_inner())
}

/// The kind of agent whose events a job's log has. Any other log reads as a command's.
pub fn kind(mission: &Mission, job: &JobRecord, name: &str) -> Kind {
    kind_of_log(Kind::of_job(mission, job), name)
}

pub(crate) fn kind_of_log(agent: Option<Kind>, name: &str) -> Kind {
    agent.filter(|_| matches!(name, "agent" | "hypothesis")).unwrap_or(Kind::Command)
}

/// About the last `bytes` of each.
pub async fn ends(
    api: &Connection,
    mission: &Mission,
    job: &JobRecord,
    bytes: u64,
) -> Result<Vec<End>> {
    let (mut parts, mut logs) =
        (open(api, job, 2 * bytes, false).await?, Vec::<(String, Vec<u8>)>::new());
    while let Some(LogPart { name, data, .. }) = parts.message().await? {
        match logs.iter_mut().find(|(known, _)| *known == name) {
            Some((_, log)) => log.extend(data),
            None => logs.push((name, data)),
        }
    }
    let mut ends = Vec::new();
    for (name, log) in logs {
        let (before, end) = log.split_at(log.len().saturating_sub(bytes as usize));
        let is_cut = !before.is_empty();
        let (end, mut transcript) =
            (String::from_utf8_lossy(end), Reader::new(kind(mission, job, &name)));
        let lines = end.lines().skip(is_cut.into()).flat_map(|line| transcript.read(line));
        let mark = is_cut.then(|| "[`regatta logs` has what came before]".to_owned());
        let text = mark.into_iter().chain(lines).collect::<Vec<_>>().join("\n");
        ends.push(End { name, text: console::strip_ansi_codes(&text).into_owned() });
    }
    Ok(ends)
}
