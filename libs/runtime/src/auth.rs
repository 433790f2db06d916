//! Who is calling, and what each role may call. Whoever can submit a mission can run code, so
//! only health and reflection are open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{Caller, GetCallerRequest, Role};
use subtle::ConstantTimeEq;
use tonic::{Code, Request, Status};

use crate::{Connection, Problem, ids};

/// How long a revoked token still works on a service other than the scheduler.
const REMEMBER: Duration = Duration::from_secs(2);

/// Knows whose token is whose.
#[tonic::async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// The holder of `token`, or [`bad_token`].
    async fn authenticate(&self, token: &str) -> Result<Caller, Status>;
}

/// The holder of the server's own secret.
pub fn root(local: bool) -> Caller {
    Caller { name: "root".to_owned(), roles: Vec::new(), root: true, local }
}

/// Who made a request. One that no server has vetted comes from this very process.
pub fn caller<T>(request: &Request<T>) -> Caller {
    request.extensions().get::<Caller>().cloned().unwrap_or_else(|| root(true))
}

/// Whether two tokens are the same, in a time that does not tell how nearly.
pub fn same_token(a: &str, b: &str) -> bool {
    ids::sha256(a).as_bytes().ct_eq(ids::sha256(b).as_bytes()).into()
}

/// The answer to a call with no token that is in force.
pub fn bad_token() -> Status {
    Problem::new(Code::Unauthenticated, "BAD_TOKEN", "the token is missing or wrong")
        .with_hint("set REGATTA_TOKEN, or send `authorization: Bearer TOKEN`; `regatta up` keeps its token in its home")
        .into()
}

/// Whether the caller has a role, or one that includes it.
pub fn has_role(caller: &Caller, role: Role) -> bool {
    let includes = |held: Role| match role {
        Role::Read => matches!(held, Role::Read | Role::Submit | Role::Approve | Role::Admin),
        Role::Host => held == Role::Host,
        role => held == role || held == Role::Admin,
    };
    caller.root || caller.roles().any(includes)
}

/// Refuses a caller that has none of these roles.
pub fn require(caller: &Caller, roles: &[Role], what: &str) -> Result<(), Problem> {
    if caller.root || roles.iter().any(|role| has_role(caller, *role)) {
        return Ok(());
    }
    let name = |role: &Role| format!("the role `{}`", role.name());
    let needed = roles.first().map_or("the server's own secret".to_owned(), name);
    Err(Problem::new(
        Code::PermissionDenied,
        "ROLE_MISSING",
        format!("the token `{}` may not {what}", caller.name),
    )
    .with_hint(format!("that takes {needed}")))
}

/// Refuses a caller that acts as a host which is not its own.
pub fn require_host(caller: &Caller, host: &str) -> Result<(), Problem> {
    if caller.root || host.split_once('.').is_some_and(|(owner, _)| owner == caller.name) {
        return Ok(());
    }
    Err(Problem::new(
        Code::PermissionDenied,
        "OTHER_HOST",
        format!("the token `{}` may not act as the host `{host}`", caller.name),
    ))
}

/// Refuses a call that the caller's roles do not cover. A method that is not listed is root's alone.
pub(crate) fn authorize(caller: &Caller, path: &str) -> Result<(), Problem> {
    let (service, method) =
        path.trim_start_matches("/regatta.v1.").split_once('/').unwrap_or_default();
    let roles: &[Role] = match (service, method) {
        ("TokenService", "GetCaller") => return Ok(()),
        ("TokenService" | "WorkerHostService", _)
        | ("LedgerService", "ExpireBlobs")
        | ("ParentHostService", "DrainHost" | "RemoveHost") => &[Role::Admin],
        ("DispatchService", _) | ("ParentHostService", "ReportHost") => &[Role::Host],
        (
            "SchedulerService",
            "SubmitMission" | "PreviewMission" | "InterruptMission" | "ResumeMission"
            | "CancelMission" | "RetryTasks" | "AnswerQuestion" | "ContinueMission" | "SendNote"
            | "WithdrawNote" | "FinishRound" | "GetSession",
        ) => &[Role::Submit],
        (
            "SchedulerService",
            "ApproveTerms" | "RejectTerms" | "ViewDecision" | "PickWinner" | "AbandonMission"
            | "BeginLanding" | "FinishLanding" | "RelocateMission" | "RevertTask" | "CreateGrant"
            | "RevokeGrant" | "RecordApplied" | "PutPull",
        ) => &[Role::Approve],
        ("SchedulerService", "GetMission" | "ListMissions" | "ListJobs" | "WatchMission")
        | (
            "SchedulerService",
            "VerifyMission" | "GetGate" | "ExportProof" | "GetEvidence" | "ExplainPlacement"
            | "GetUpload" | "ListProposals" | "GetSpending" | "GetPrices" | "ListGrants"
            | "ListRows" | "ListPulls" | "ListTrials",
        )
        | ("LedgerService", "ListEntries" | "VerifyChain")
        | ("ParentHostService", "ListHosts")
        | ("ScoringService", _) => &[Role::Read],
        // A host learns a blob's digest only from a job of its own.
        ("LedgerService", "GetBlob") => &[Role::Read, Role::Host],
        ("LedgerService", "PutBlob") => &[Role::Submit, Role::Approve, Role::Host],
        _ => &[],
    };
    require(caller, roles, &format!("call {method}"))
}

/// Authenticates for a service other than the scheduler, by asking the scheduler.
#[derive(Clone)]
pub struct AskScheduler {
    scheduler: TokenServiceClient<Connection>,
    /// Known here, so that the scheduler's own calls need not wait for the scheduler.
    root_token: Option<String>,
    known: Arc<Mutex<HashMap<String, (Caller, Instant)>>>,
}

impl AskScheduler {
    /// `root_token` is the cluster's secret, if this service has it.
    pub fn new(scheduler: Connection, root_token: Option<String>) -> Self {
        Self { scheduler: TokenServiceClient::new(scheduler), root_token, known: Arc::default() }
    }
}

#[tonic::async_trait]
impl Authenticator for AskScheduler {
    async fn authenticate(&self, token: &str) -> Result<Caller, Status> {
        if self.root_token.as_deref().is_some_and(|root_token| same_token(root_token, token)) {
            return Ok(root(false));
        }
        let digest = ids::sha256(token);
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known().retain(|_, (_, since)| since.elapsed() < REMEMBER);
        if let Some((caller, _)) = known().get(&digest) {
            return Ok(caller.clone());
        }
        let mut request = Request::new(GetCallerRequest {});
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {token}").parse().map_err(|_| bad_token())?);
        let caller = self.scheduler.clone().get_caller(request).await?.into_inner();
        known().insert(digest, (caller.clone(), Instant::now()));
        Ok(caller)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(role: Role) -> Caller {
        Caller { name: "team".into(), roles: vec![role.into()], ..Caller::default() }
    }

    #[test]
    fn each_role_may_call_what_it_should_and_no_more() {
        use Role::{Admin, Approve, Host, Read, Submit};
        for (method, allowed) in [
            ("SchedulerService/GetMission", &[Read, Submit, Approve, Admin][..]),
            ("SchedulerService/SubmitMission", &[Submit, Admin]),
            ("SchedulerService/PickWinner", &[Approve, Admin]),
            ("SchedulerService/ApproveTerms", &[Approve, Admin]),
            ("SchedulerService/ContinueMission", &[Submit, Admin]),
            ("DispatchService/FinishJob", &[Host]),
            ("LedgerService/PutBlob", &[Submit, Approve, Host, Admin]),
            ("LedgerService/AppendEvents", &[]),
            ("ParentHostService/RemoveHost", &[Admin]),
            ("TokenService/CreateToken", &[Admin]),
            ("SchedulerService/AddedLater", &[]),
        ] {
            let may =
                |role: &Role| authorize(&holder(*role), &format!("/regatta.v1.{method}")).is_ok();
            assert_eq!(
                [Read, Submit, Approve, Host, Admin].into_iter().filter(may).collect::<Vec<_>>(),
                allowed,
                "{method}"
            );
        }
    }

    #[test]
    fn a_host_token_covers_only_the_hosts_named_after_it() {
        let covers = ["team.a", "team", "teammate.a", "other.team.a"]
            .map(|host| require_host(&holder(Role::Host), host).is_ok());
        assert_eq!(covers, [true, false, false, false]);
    }
}
