//! Submitting a mission.

use prost::Message;
use regatta_agents::Kind;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    Fit, GetBlobRequest, Mission, MissionSpec, Needs, RankHostsRequest, SubmitMissionRequest, time,
};
use regatta_runtime::{Problem, ids};
use tonic::{Code, Result};

use crate::error::Error;
use crate::store::Request;
use crate::{Scheduler, admission, core};

const ID_LENGTH: usize = 10;
const MAX_REQUEST_ID_BYTES: usize = 128;

impl Scheduler {
    pub(super) async fn submit(
        &self,
        SubmitMissionRequest { spec, request_id }: SubmitMissionRequest,
    ) -> Result<Mission> {
        if request_id.len() > MAX_REQUEST_ID_BYTES {
            return Err(Problem::invalid(
                "request_id",
                format!("a request id has at most {MAX_REQUEST_ID_BYTES} bytes"),
            )
            .into());
        }
        let spec = spec.unwrap_or_default();
        let digest = ids::sha256(spec.encode_to_vec());
        let request =
            Request { id: Some(request_id.as_str()).filter(|id| !id.is_empty()), digest: &digest };
        // A repeat gets its mission back even if it would no longer be admitted.
        if let Some(earlier) = self.store.submitted(&request).await? {
            return Ok(self.mission(&earlier).await?);
        }
        let spec = admission::admit(spec)?;
        self.require_entrants(&spec).await?;

        let id = ids::random(ID_LENGTH);
        let lock = self.attendance.try_lock(&id).map_err(Error::from)?;
        let earlier =
            self.store.create(&id, &spec, request, core::start(&id, &spec, time::now())).await?;
        if earlier.is_none() {
            self.drive(&id, lock);
        }
        Ok(self.mission(earlier.as_ref().unwrap_or(&id)).await?)
    }

    /// Refuses a lineup with an agent that no host has, or a patch that the ledger lacks.
    async fn require_entrants(&self, spec: &MissionSpec) -> Result<()> {
        for entrant in spec
            .tasks
            .iter()
            .flat_map(|task| &task.attempts)
            .filter_map(|attempt| attempt.entrant.as_ref())
        {
            match entrant {
                Entrant::Agent(agent) => self.require_agent(&agent.name).await?,
                Entrant::Patch(patch) => {
                    let digest = patch.diff.clone().unwrap_or_default().digest;
                    self.ledger.clone().get_blob(GetBlobRequest { digest }).await.map_err(
                        |status| match status.code() {
                            Code::NotFound => {
                                Problem::invalid("spec.tasks[0].attempts", status.message())
                                    .with_hint("store the patch with LedgerService.PutBlob first")
                                    .into()
                            }
                            _ => status,
                        },
                    )?;
                }
                Entrant::Branch(_) => {}
            }
        }
        Ok(())
    }

    async fn require_agent(&self, name: &str) -> Result<()> {
        let request = RankHostsRequest {
            key: String::new(),
            needs: Some(Needs { agents: vec![name.to_owned()] }),
        };
        let ranking = self.parent_host.clone().rank_hosts(request).await?.into_inner().ranking;
        if ranking.iter().any(|host| host.fit() != Fit::Never) {
            return Ok(());
        }
        let message = format!("the agent `{name}` is not installed, or not on the host's PATH");
        let hint = Kind::named(name).map_or("", Kind::install_hint);
        Err(Problem::new(Code::FailedPrecondition, "AGENT_MISSING", message).with_hint(hint).into())
    }
}
