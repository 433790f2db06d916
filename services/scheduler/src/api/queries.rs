//! Asking a host for what only it can see: a repository, or the logs of a job that is running.
//!
//! Hosts take no calls, so a query goes by the host's queue. The reply comes back by a queue too, since
//! the host may hand it to any replica.

use std::time::Duration;

use regatta_admission::source;
use regatta_engine::task::{TaskFacts, TaskState};
use regatta_proto::query::About;
use regatta_proto::reply::Content;
use regatta_proto::{
    Caller, Delivery, DraftQuery, Failure, FailureKind, File, FileQuery, Fit, GetFileRequest,
    ListHostsRequest, MissionSpec, Query, RankHostsRequest, SubmitMissionRequest,
};
use regatta_runtime::{Problem, ids};
use tonic::{Code, Result};

use crate::Scheduler;
use crate::error::Error;

/// A host at work on a query says so every second.
const SILENCE: Duration = Duration::from_secs(4);
const HOSTS_TRIED: u32 = 3;

/// With the host's name in it, so that no other host can answer.
pub fn reply_key(host: &str, query_id: &str) -> String {
    ids::sha256(format!("{host} {query_id}"))
}

/// Whether a spec leaves out something that a host can find in its repository.
fn is_partial(spec: &MissionSpec) -> bool {
    let has_work = !spec.tasks.is_empty() || spec.fanout.is_some();
    let lacks_checks = spec.checks.is_empty() && spec.fanout.is_none();
    let lacks_agents = spec.tasks.iter().any(|task| task.attempts.is_empty());
    let lacks_grant = spec.grant.iter().any(|grant| grant.repository.is_empty());
    has_work
        && spec.source().upload().is_none()
        && (!ids::is_hex(&spec.base, &[40, 64]) || lacks_checks || lacks_agents || lacks_grant)
}

impl Scheduler {
    /// A host's reply, unless it stays silent.
    pub(super) async fn ask(&self, host: &str, about: About) -> Result<Option<Content>, Error> {
        let id = ids::random(16);
        let key = reply_key(host, &id);
        let query = Some(Query { id, about: Some(about) });
        self.queue.push(host, Delivery { query, ..Delivery::default() }).await?;
        while let Some(reply) = self.queue.next_reply(&key, SILENCE).await? {
            if reply.content.is_some() {
                return Ok(reply.content);
            }
        }
        Ok(None)
    }

    /// Has a host fill in what a request leaves out. Returns what the host warns of.
    pub(super) async fn complete(
        &self,
        caller: &Caller,
        request: &mut SubmitMissionRequest,
    ) -> Result<Vec<String>> {
        let Some(spec) = request.spec.clone().filter(|spec| !request.exact && is_partial(spec))
        else {
            return Ok(Vec::new());
        };
        source::check(&spec, caller)?;
        self.require_hosts(&spec, Vec::new()).await?;
        let (agents, attempts_per_agent) =
            (self.agents_on_hosts().await?, request.attempts_per_agent);
        let query = DraftQuery { spec: Some(spec.clone()), agents, attempts_per_agent };
        match self.ask_any(&spec, About::Draft(query)).await? {
            Content::Drafted(drafted) => {
                (request.spec, request.exact) = (drafted.spec, true);
                Ok(drafted.warnings)
            }
            other => Err(match refusal("spec", other) {
                problem if problem.code == Code::Unavailable => problem.with_hint(
                    "try again, or give a whole spec with `exact`, which waits for a host",
                ),
                problem => problem,
            }
            .into()),
        }
    }

    /// Has a host read a file that a candidate changes.
    pub(super) async fn file(&self, request: GetFileRequest) -> Result<File> {
        let GetFileRequest { mission_id, task_id, attempt_id, path, before } = request;
        let record = self.store.load(&mission_id, &task_id).await?;
        let (facts, spec) = (record.facts(), record.facts().spec);
        facts.require_attempt(&attempt_id).map_err(Error::from)?;
        let candidate = facts.candidate(&attempt_id).cloned();
        let query = FileQuery {
            source: spec.source.clone(),
            access: spec.access.clone(),
            candidate,
            path,
            before,
        };
        match self.ask_any(spec, About::File(query)).await? {
            Content::File(file) => Ok(file),
            other => Err(refusal("path", other).into()),
        }
    }

    /// The reply of the first host that can read the spec's repository, or else the last failure.
    async fn ask_any(&self, spec: &MissionSpec, about: About) -> Result<Content> {
        let rank = RankHostsRequest {
            key: spec.source().repository().to_owned(),
            needs: Some(
                TaskFacts { mission_id: "", spec, state: &TaskState::default() }.needs(None),
            ),
            limit: HOSTS_TRIED,
            ..RankHostsRequest::default()
        };
        let ranking = self.parent_host.clone().rank_hosts(rank).await?.into_inner().ranking;
        let open = ranking.iter().filter(|host| matches!(host.fit(), Fit::Now | Fit::Later));
        let mut cause = "none is running".to_owned();
        for host in open.take(HOSTS_TRIED as usize) {
            cause = match self.ask(&host.name, about.clone()).await? {
                Some(Content::Failure(failure)) if failure.kind() == FailureKind::Host => {
                    format!("{}: {}", host.name, failure.message)
                }
                Some(content) => return Ok(content),
                None => format!("{} does not answer", host.name),
            };
        }
        Ok(Content::Failure(Failure::new(FailureKind::Host, cause)))
    }

    async fn agents_on_hosts(&self) -> Result<Vec<String>> {
        let request = ListHostsRequest { page_size: i32::MAX, ..ListHostsRequest::default() };
        let hosts = self.parent_host.clone().list_hosts(request).await?.into_inner().hosts;
        let agents = hosts.into_iter().flat_map(|host| host.agents);
        Ok(std::collections::BTreeSet::from_iter(agents).into_iter().collect())
    }
}

/// What a caller is told of a reply that is not the one asked for. `field` is at fault if no host is.
fn refusal(field: &str, reply: Content) -> Problem {
    let failure = match reply {
        Content::Failure(failure) => failure,
        _ => Failure::new(FailureKind::Host, "it answered another question"),
    };
    match failure.kind() {
        FailureKind::Host => Problem::new(
            Code::Unavailable,
            "NO_HOST",
            format!("no host can read the repository: {}", failure.message),
        ),
        FailureKind::TooLarge => {
            Problem::new(Code::OutOfRange, "TOO_LARGE", failure.message).with_hint(failure.hint)
        }
        _ => Problem::invalid(field, failure.message).with_hint(failure.hint),
    }
}
