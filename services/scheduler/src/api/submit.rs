//! Submitting a mission.

use std::collections::BTreeSet;

use prost::Message;
use regatta_agents::Kind;
use regatta_proto::{
    Caller, GetBlobRequest, Mission, MissionSpec, RankHostsRequest, Role, SubmitMissionRequest,
    TaskSpec, Upload, time,
};
use regatta_runtime::{Problem, auth, ids};
use tonic::{Code, Result};

use super::Extent;
use crate::core::{self, Race, TaskState};
use crate::error::Error;
use crate::store::Request;
use crate::{Scheduler, admission, source};

const ID_LENGTH: usize = 10;
const MAX_REQUEST_ID_BYTES: usize = 128;

impl Scheduler {
    pub(super) async fn submit(
        &self,
        caller: &Caller,
        request: SubmitMissionRequest,
    ) -> Result<Mission> {
        let SubmitMissionRequest { spec, request_id, included_files } = request;
        let (spec, files) = (spec.unwrap_or_default(), included_files.as_ref());
        if request_id.len() > MAX_REQUEST_ID_BYTES || request_id.contains(char::is_control) {
            let message =
                format!("a request id is up to {MAX_REQUEST_ID_BYTES} bytes of plain text");
            return Err(Problem::invalid("request_id", message).into());
        }
        source::check(&spec, caller)?;
        source::check_included(files)?;
        if spec.land {
            auth::require(caller, &[Role::Approve], "submit a mission that lands")?;
        }
        let digest = ids::sha256(spec.encode_to_vec());
        let request =
            Request { id: Some(request_id.as_str()).filter(|id| !id.is_empty()), digest: &digest };
        // A repeat gets its mission back even if it would no longer be admitted.
        if let Some(earlier) = self.store.submitted(&request).await? {
            return Ok(self.mission(&earlier, Extent::All).await?);
        }
        let (id, spec) = (ids::random(ID_LENGTH), admission::admit(spec)?);
        let race = Race { mission_id: &id, spec: &spec, state: &TaskState::default() };
        self.require_hosts(race).await?;
        self.require_blobs(&spec).await?;
        if let Some(upload) = spec.source().upload() {
            self.store.remember_upload(&caller.name, upload).await?;
        }

        let lock = self.attendance.try_lock(&id).map_err(Error::from)?;
        let earlier = match spec.graph {
            Some(_) => self.create_graph(&id, &line(caller, &spec), spec, request, files).await?,
            None => {
                self.store
                    .create(&id, &spec, request, core::start(&id, &spec, time::now()), files)
                    .await?
            }
        };
        if earlier.is_none() {
            self.drive(&id, lock);
        }
        Ok(self.mission(earlier.as_ref().unwrap_or(&id), Extent::All).await?)
    }

    /// Refuses a mission with an attempt that no host could ever run.
    async fn require_hosts(&self, race: Race<'_>) -> Result<()> {
        let reviewer = race.spec.graph.as_ref().and_then(|graph| graph.reviewer.as_ref());
        let helpers = [race.judge(), race.spec.policy().test_writer.as_ref(), reviewer]
            .into_iter()
            .filter(Option::is_some);
        let attempts = race.spec.tasks.iter().flat_map(|task| &task.attempts);
        let mut needs = Vec::new();
        for need in
            attempts.map(|attempt| attempt.agent()).chain(helpers).map(|agent| race.needs(agent))
        {
            if !needs.contains(&need) {
                needs.push(need);
            }
        }
        for needs in needs {
            let agent = needs.agents.first().and_then(|name| Kind::named(name));
            let request = RankHostsRequest { key: String::new(), needs: Some(needs), place: false };
            let never = self.parent_host.clone().rank_hosts(request).await?.into_inner().never;
            if !never.is_empty() {
                let missing = agent.filter(|_| never.ends_with("is not installed"));
                let hint = missing.map_or(
                    "ask for less, or add a host that has it; `regatta hosts` lists them",
                    Kind::install_hint,
                );
                return Err(Problem::new(Code::FailedPrecondition, "NEVER_FITS", never)
                    .with_hint(hint)
                    .into());
            }
        }
        Ok(())
    }

    async fn require_blobs(&self, spec: &MissionSpec) -> Result<()> {
        let packs = spec.source().upload().into_iter().flat_map(Upload::blobs);
        let blobs = spec.tasks.iter().flat_map(TaskSpec::blobs).chain(packs);
        for digest in blobs.map(|blob| blob.digest.clone()).collect::<BTreeSet<_>>() {
            self.ledger.clone().get_blob(GetBlobRequest { digest }).await.map_err(|status| {
                match status.code() {
                    Code::NotFound => Problem::invalid("spec", status.message())
                        .with_hint("store it with LedgerService.PutBlob first")
                        .into(),
                    _ => status,
                }
            })?;
        }
        Ok(())
    }
}

/// Stands for a repository and a target. An upload's target is in one caller's one checkout.
fn line(caller: &Caller, spec: &MissionSpec) -> String {
    let owner = spec.source().upload().map(|upload| (&caller.name, &upload.repository));
    let place = spec.source().place().trim_end_matches('/').trim_end_matches(".git");
    ids::sha256(format!("{:?}", (owner, place, &spec.target)))
}
