//! Submitting a mission.

use std::collections::BTreeSet;

use prost::Message;
use regatta_agents::Kind;
use regatta_proto::source::Location;
use regatta_proto::{
    Agent, Blob, Caller, GetBlobRequest, Mission, MissionSpec, MissionState, RankHostsRequest,
    Role, Source, SubmitMissionRequest, TaskSpec, Terms, time,
};
use regatta_runtime::{Problem, auth, ids};
use tonic::{Code, Result, Status};

use super::Extent;
use crate::Scheduler;
use crate::error::Error;
use crate::store::{Admission, Entry, NewGraph, Proposal, Request};
use crate::terms;
use regatta_admission::source;
use regatta_admission::{self as admission, refused};
use regatta_engine::task::{TaskFacts, TaskState};

const ID_LENGTH: usize = 10;
const MAX_REQUEST_ID_BYTES: usize = 128;
const SHORTEST_DIGEST: usize = 16;

impl Scheduler {
    /// The terms on which a caller's spec would be admitted.
    pub(super) async fn terms(
        &self,
        caller: &Caller,
        request: &SubmitMissionRequest,
    ) -> Result<Terms> {
        let spec = request.spec.clone().unwrap_or_default();
        source::check(&spec, caller)?;
        if spec.is_to_land() {
            auth::require(caller, &[Role::Approve], "submit a mission that lands")?;
        }
        spec.grant
            .iter()
            .try_for_each(|grant| super::pulls::require_granted(grant, &self.store.rules.grants))?;
        let mut spec = admission::admit(spec)?;
        if spec.access.is_some() || !caller.repositories.is_empty() {
            spec.access.get_or_insert_default().repositories.clone_from(&caller.repositories);
        }
        // Terms that have waited for an approval keep the record that they were proposed with.
        let proposed = match request.terms_digest.as_str() {
            "" => None,
            digest => self
                .store
                .proposal(digest)
                .await?
                .and_then(|proposal| proposal.terms.spec)
                .filter(|proposed| proposed.source().repository() == spec.source().repository()),
        };
        let record = match proposed {
            Some(proposed) => proposed.policy.and_then(|policy| policy.record),
            None if !caller.repositories.is_empty() => self.store.track_record(&spec, &[]).await?,
            None => self.store.track_record(&spec, &request.reverted_missions).await?,
        };
        spec.policy.get_or_insert_default().record = record;
        let spec = terms::settle(spec, &caller.name, &self.store.rules)?;
        let total = spec.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default();
        let needs_approval =
            terms::needs_approval(&spec, total, &self.store.rules).unwrap_or_default();
        Ok(Terms { spec: Some(spec), needs_approval, ..Terms::default() })
    }

    /// `request_digest` stands for the spec as it was first given, if that was not this one.
    pub(super) async fn submit(
        &self,
        caller: &Caller,
        mut given: SubmitMissionRequest,
        request_digest: Option<String>,
    ) -> Result<Mission> {
        let request_id = given.request_id.clone();
        let request_digest = request_digest
            .unwrap_or_else(|| ids::sha256(given.spec.get_or_insert_default().encode_to_vec()));
        if request_id.len() > MAX_REQUEST_ID_BYTES || request_id.contains(char::is_control) {
            let message =
                format!("a request id is up to {MAX_REQUEST_ID_BYTES} bytes of plain text");
            return Err(Problem::invalid("request_id", message).into());
        }
        source::check_included(given.included_files.as_ref())?;
        let request = Request {
            id: Some(request_id.as_str()).filter(|id| !id.is_empty()),
            digest: &request_digest,
        };
        // A repeat gets its mission back even if it would no longer be admitted.
        if let Some(earlier) = self.store.submitted(&request).await? {
            self.guard(caller, &earlier).await?;
            return Ok(self.mission(&earlier, Extent::All).await?);
        }
        self.complete(caller, &mut given).await?;
        let SubmitMissionRequest {
            included_files,
            terms_digest,
            session_key,
            needs_approval,
            detached,
            ..
        } = &given;
        let mut terms = self.terms(caller, &given).await?;
        if terms.needs_approval.is_empty() && !needs_approval.is_empty() {
            admission::direction("needs_approval", needs_approval)?;
            terms.needs_approval.clone_from(needs_approval);
        }
        let spec = terms.spec.clone().unwrap_or_default();
        if spec.session.is_some() && !ids::is_hex(session_key, &[64]) {
            return Err(Problem::invalid("session_key", "a session needs its key").into());
        } else if !spec.digest.starts_with(terms_digest)
            || (1..SHORTEST_DIGEST).contains(&terms_digest.len())
        {
            let message =
                format!("the terms have the digest {}, which is not the one given", spec.digest);
            return Err(refused("TERMS_CHANGED", message)
                .with_hint("read them again with --dry-run")
                .into());
        }
        let probes =
            self.require_hosts(&spec, spec.agents().filter(|_| !spec.is_inert()).collect()).await?;
        self.require_blobs(
            spec.tasks.iter().flat_map(TaskSpec::blobs).chain(spec.own_blobs()).collect::<Vec<_>>(),
        )
        .await?;
        if let Some(upload) = spec.source().upload() {
            self.store.remember_upload(&caller.name, upload).await?;
        }

        let (id, estimate) = (ids::random(ID_LENGTH), self.store.estimate(&spec).await?);
        let needs_approval =
            Some(terms.needs_approval.clone()).filter(|why| !why.is_empty() && !spec.is_inert());
        let admission = &Admission { needs_approval, probes, drivers: &self.drivers };
        let entry = Entry { request, admission, files: included_files.as_ref(), session_key };
        let lock = self.drivers.try_lock(&id).map_err(Error::from)?;
        let created = match spec.graph {
            Some(_) => self.create_graph(&id, spec, entry, caller, *detached).await,
            None => self.store.create(&id, &spec, entry).await,
        };
        let earlier = match created {
            Err(Error::Unapproved(_)) => {
                let (caller, request_digest) = (caller.clone(), Some(request_digest));
                return Err(self
                    .propose(Proposal { terms, request: given, caller, request_digest })
                    .await?);
            }
            Err(error) => return Err(self.turn_away(error).await),
            Ok(earlier) => earlier,
        };
        if earlier.is_none() {
            self.drive(&id, lock);
        }
        Ok(Mission {
            estimate,
            ..self.mission(earlier.as_ref().unwrap_or(&id), Extent::All).await?
        })
    }

    /// Stores an admitted graph, unless the request was seen before: then that mission's id is returned.
    async fn create_graph(
        &self,
        id: &str,
        spec: MissionSpec,
        entry: Entry<'_>,
        caller: &Caller,
        is_detached: bool,
    ) -> Result<Option<String>, Error> {
        // The inventory is fetched first, because the transaction must not wait for another service.
        let file = tempfile::NamedTempFile::new()?;
        let inventory =
            spec.fanout.as_ref().map(|fanout| fanout.inventory().clone()).unwrap_or_default();
        if let Some(items) = &inventory.items {
            self.blobs.download(items, file.path()).await?;
        }
        let items =
            admission::fanout::items(std::io::BufReader::new(file), inventory.count, caller);
        let line = line(caller, &spec);
        self.store.create_graph(id, NewGraph { spec, line, is_detached }, items, entry).await
    }

    /// Has a mission's jobs read its repository at `path` from now on.
    pub(super) async fn relocate(&self, caller: &Caller, id: &str, path: String) -> Result<()> {
        let mission = self.stored(id, Extent::IfSmall).await?.0;
        let (is_running, mut spec) =
            (mission.state() == MissionState::Running, mission.spec.unwrap_or_default());
        match spec.source().path() {
            Some(old) if old == path => return Ok(()),
            None => return Err(Problem::invalid("path", "the mission's source is no path").into()),
            Some(old) if is_running && self.drivers.has_driver(id).map_err(Error::from)? => {
                let refusal =
                    refused("STILL_RUNNING", format!("the mission is still running in {old}"));
                return Err(refusal
                    .with_hint("run this there, or here once it has stopped")
                    .into());
            }
            Some(_) => spec.source = Some(Source { location: Some(Location::Path(path)) }),
        }
        source::check(&spec, caller)?;
        Ok(self.store.relocate(id, spec.source.clone(), &line(caller, &spec)).await?)
    }

    /// The answer to a caller who was not admitted. If a budget was reached, a person is told too.
    pub(super) async fn turn_away(&self, error: Error) -> Status {
        if let Error::OverBudget(_, alert) = &error {
            self.start_notifying();
            if let Err(error) = self.store.notify((**alert).clone()).await {
                tracing::warn!(%error, "failed to store a notification");
            }
        }
        error.into()
    }

    /// Refuses what no host could ever run, or whose provider is turning every host away. Returns
    /// the providers that are recovering from that, each with the start of its cooldown.
    pub(super) async fn require_hosts(
        &self,
        spec: &MissionSpec,
        mut kinds: Vec<&Agent>,
    ) -> Result<Vec<(String, i64)>> {
        let facts = TaskFacts { mission_id: "", spec, state: &TaskState::default() };
        kinds.sort_by_cached_key(|agent| agent.provider());
        kinds.dedup_by_key(|agent| agent.provider());
        let mut probes = Vec::new();
        for agent in kinds.iter().copied().map(Some).chain(kinds.is_empty().then_some(None)) {
            // A command that prints a rate limit says nothing of the next race with it.
            let provider = agent
                .filter(|agent| agent.command.is_empty())
                .map(Agent::provider)
                .unwrap_or_default();
            let request = RankHostsRequest {
                needs: Some(facts.needs(agent)),
                provider: provider.clone(),
                limit: 1,
                ..RankHostsRequest::default()
            };
            let ranked = self.parent_host.clone().rank_hosts(request).await?.into_inner();
            let name = agent.map_or("", |agent| &agent.name);
            if !ranked.never.is_empty() {
                let missing =
                    Kind::named(name).filter(|_| ranked.never.ends_with("is not installed"));
                let hint = missing.map_or(
                    "ask for less, or add a host that has it; `regatta hosts` lists them",
                    Kind::install_hint,
                );
                return Err(refused("NEVER_FITS", ranked.never).with_hint(hint).into());
            }
            let Some(cooldown) = ranked.cooldown else { continue };
            let wait = time::between(time::now(), cooldown.end_time.unwrap_or_default());
            if !wait.is_zero() {
                let hint =
                    format!("submit again in {}s, or race another agent", wait.as_secs() + 1);
                let message =
                    format!("the provider of {name} has refused its last calls for a rate limit");
                return Err(refused("PROVIDER_QUOTA", message).with_hint(hint).into());
            }
            probes.push((provider, time::to_micros(cooldown.start_time.unwrap_or_default())));
        }
        Ok(probes)
    }

    pub(super) async fn require_blobs(&self, blobs: impl IntoIterator<Item = &Blob>) -> Result<()> {
        for digest in blobs.into_iter().map(|blob| blob.digest.clone()).collect::<BTreeSet<_>>() {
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
