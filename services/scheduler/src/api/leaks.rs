//! The gate's search of the ledger for credentials, which nothing should have let in.

use std::collections::BTreeSet;
use std::io::BufReader;

use regatta_graph::paths;
use regatta_proto::event::Detail;
use regatta_proto::{Blob, Blocker, Gate, JobRecord, ListEntriesRequest, Mission, TaskSpec};
use regatta_secrets::Secrets;
use tonic::Result;

use crate::Scheduler;
use crate::error::Error;
use regatta_engine::delivery::gate;

impl Scheduler {
    pub(super) async fn gate(&self, mission: &Mission, jobs: &[JobRecord]) -> Result<Gate> {
        let mut gate = gate::gate(mission, jobs);
        let allowed = mission
            .spec
            .iter()
            .flat_map(|spec| &spec.access)
            .flat_map(|access| &access.allow_secrets)
            .collect::<Vec<_>>();
        let (mut request, mut seen) = (
            ListEntriesRequest {
                mission_id: mission.id.clone(),
                page_size: i32::MAX,
                ..Default::default()
            },
            BTreeSet::new(),
        );
        loop {
            let page = self.ledger.clone().list_entries(request.clone()).await?.into_inner();
            for entry in page.entries {
                let event = entry.event.unwrap_or_default();
                let mut leaks = Vec::from_iter(
                    Secrets::shaped()
                        .find(entry.body.as_bytes())
                        .map(|secret| secret.name.to_owned()),
                );
                let (logs, diffs): (Vec<Blob>, Vec<Blob>) = match event.detail {
                    Some(Detail::JobFinished(finished)) => {
                        let result = finished.result.unwrap_or_default();
                        (
                            result.logs.into_iter().filter_map(|log| log.blob).collect(),
                            Vec::from_iter(result.candidate.and_then(|candidate| candidate.diff)),
                        )
                    }
                    Some(Detail::RowAdded(row)) => (Vec::from_iter(row.log), Vec::new()),
                    Some(Detail::Submitted(spec)) => given_with(&spec.tasks),
                    Some(Detail::TaskAdded(task)) => given_with(&[task]),
                    _ => Default::default(),
                };
                for (blob, is_diff) in logs
                    .into_iter()
                    .map(|log| (log, false))
                    .chain(diffs.into_iter().map(|diff| (diff, true)))
                {
                    if seen.insert(blob.digest.clone()) {
                        leaks.extend(self.leak_in(&blob, is_diff, &allowed).await?);
                    }
                }
                let message = |what| format!("event {} has {what} in plain text", event.sequence);
                gate.blockers.extend(leaks.into_iter().take(1).map(|leak| Blocker {
                    kind: "secret".to_owned(),
                    task_id: event.task_id.clone(),
                    message: message(leak),
                }));
            }
            if page.next_page_token.is_empty() {
                return Ok(Gate { passed: gate.blockers.is_empty(), ..gate });
            }
            request.page_token = page.next_page_token;
        }
    }

    /// A blob that is gone has no secret. Whether it should be there is for an audit to say.
    async fn leak_in(
        &self,
        blob: &Blob,
        is_diff: bool,
        allowed: &[&String],
    ) -> Result<Option<String>, Error> {
        let file = tempfile::NamedTempFile::new()?;
        match self.blobs.download(blob, file.path()).await {
            Err(status) if regatta_runtime::is_transient(&status) => return Err(status.into()),
            Err(_) => return Ok(None),
            Ok(()) if !is_diff => {
                return Ok(Secrets::shaped()
                    .copy(file, std::io::sink())?
                    .then(|| "a log or an input with a credential".to_owned()));
            }
            Ok(()) => {}
        }
        let mut added = Secrets::shaped().added_by(BufReader::new(file))?.into_iter();
        let first = added
            .find(|secret| !allowed.iter().any(|pattern| paths::covers(pattern, &secret.path)));
        Ok(first.map(|secret| {
            format!("a change with {} at {}:{}", secret.name, secret.path, secret.line)
        }))
    }
}

/// The inputs of tasks, and their patches.
fn given_with(tasks: &[TaskSpec]) -> (Vec<Blob>, Vec<Blob>) {
    let inputs: Vec<Blob> = tasks
        .iter()
        .flat_map(|task| &task.inputs)
        .filter_map(|input| input.content.clone())
        .collect();
    let patches = tasks
        .iter()
        .flat_map(TaskSpec::blobs)
        .filter(|blob| !inputs.contains(blob))
        .cloned()
        .collect();
    (inputs, patches)
}
