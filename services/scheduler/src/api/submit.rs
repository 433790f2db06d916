//! Submitting a mission.

use prost::Message;
use regatta_agents::Kind;
use regatta_proto::{
    Caller, GetBlobRequest, Mission, RankHostsRequest, Role, SubmitMissionRequest, time,
};
use regatta_runtime::{Problem, auth, ids};
use tonic::{Code, Result};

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
            return Ok(self.mission(&earlier).await?);
        }
        let (id, spec) = (ids::random(ID_LENGTH), admission::admit(spec)?);
        let race = Race { mission_id: &id, spec: &spec, state: &TaskState::default() };
        self.require_hosts(race).await?;
        self.require_blobs(race).await?;
        if let Some(upload) = spec.source().upload() {
            self.store.remember_upload(&caller.name, upload).await?;
        }

        let lock = self.attendance.try_lock(&id).map_err(Error::from)?;
        let earlier = self
            .store
            .create(&id, &spec, request, core::start(&id, &spec, time::now()), files)
            .await?;
        if earlier.is_none() {
            self.drive(&id, lock);
        }
        Ok(self.mission(earlier.as_ref().unwrap_or(&id)).await?)
    }

    /// Refuses a mission with an attempt that no host could ever run.
    async fn require_hosts(&self, race: Race<'_>) -> Result<()> {
        let helpers = [race.judge(), race.spec.policy().test_writer.as_ref()]
            .into_iter()
            .filter(Option::is_some);
        let agents = race.task().attempts.iter().map(|attempt| attempt.agent()).chain(helpers);
        let mut needs: Vec<_> = agents.map(|agent| race.needs(agent)).collect();
        needs.dedup();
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

    async fn require_blobs(&self, race: Race<'_>) -> Result<()> {
        for blob in race.blobs() {
            self.ledger.clone().get_blob(GetBlobRequest { digest: blob.digest }).await.map_err(
                |status| match status.code() {
                    Code::NotFound => Problem::invalid("spec", status.message())
                        .with_hint("store it with LedgerService.PutBlob first")
                        .into(),
                    _ => status,
                },
            )?;
        }
        Ok(())
    }
}
