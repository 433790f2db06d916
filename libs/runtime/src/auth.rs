//! Who is calling, and what each role may call. Whoever can submit a mission can run code, so
//! only health and reflection are open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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
    Caller { name: "root".to_owned(), root: true, local, ..Caller::default() }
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

/// Refuses a caller that acts as a host which is not its own. The token that hosts share can act as any
/// host under its name, unless that `has_own_token`.
pub async fn require_host(
    caller: &Caller,
    host: &str,
    has_own_token: impl Future<Output = Result<bool, Status>>,
) -> Result<(), Status> {
    let is_shared = host.split_once('.').is_some_and(|(owner, _)| owner == caller.name);
    let is_own = host == caller.name && host.contains('.');
    if caller.root || is_own || (is_shared && !has_own_token.await?) {
        return Ok(());
    }
    let message = format!("the token `{}` may not act as the host `{host}`", caller.name);
    Err(Problem::new(Code::PermissionDenied, "OTHER_HOST", message).into())
}

/// Refuses a call that the caller's roles do not cover. A method that is not listed is root's alone.
pub(crate) fn authorize(caller: &Caller, path: &str) -> Result<(), Problem> {
    let (service, method) =
        path.trim_start_matches("/regatta.v1.").split_once('/').unwrap_or_default();
    let roles: &[Role] = match (service, method) {
        ("TokenService", "GetCaller") => return Ok(()),
        ("TokenService", "JoinHost") => &[Role::Host],
        // The hosts' project database is no one repository's.
        ("SchedulerService", "CreateGrant" | "RevokeGrant" | "ListGrants")
            if !caller.repositories.is_empty() =>
        {
            return Err(
                crate::scope::refusal(caller).with_hint("that takes a token without such a limit")
            );
        }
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
        (
            "SchedulerService",
            "GetMission" | "ListMissions" | "ListJobs" | "WatchMission" | "ReadJobLog"
            | "WatchChanges" | "GetFile",
        )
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

/// The holders of tokens that were looked up a moment ago.
#[derive(Clone, Default)]
pub struct Remembered(Arc<Mutex<HashMap<String, (Caller, Instant)>>>);

impl Remembered {
    /// The holder of a token, unless it has to be looked up again.
    pub fn get(&self, token: &str) -> Option<Caller> {
        let (caller, end) = self.known().get(&ids::sha256(token))?.clone();
        (Instant::now() < end).then_some(caller)
    }

    /// Keeps a holder for so long.
    pub fn insert(&self, token: &str, caller: Caller, time: Duration) {
        let (mut known, now) = (self.known(), Instant::now());
        known.retain(|_, (_, end)| now < *end);
        known.insert(ids::sha256(token), (caller, now + time));
    }

    /// Forgets them all.
    pub fn clear(&self) {
        self.known().clear();
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, (Caller, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Authenticates for a service other than the scheduler, by asking the scheduler.
#[derive(Clone)]
pub struct AskScheduler {
    scheduler: TokenServiceClient<Connection>,
    /// Known here, so that the scheduler's own calls need not wait for the scheduler.
    root_token: Option<String>,
    known: Remembered,
}

impl AskScheduler {
    /// `root_token` is the cluster's secret, if this service has it.
    pub fn new(scheduler: Connection, root_token: Option<String>) -> Self {
        Self {
            scheduler: TokenServiceClient::new(scheduler),
            root_token,
            known: Remembered::default(),
        }
    }
}

#[tonic::async_trait]
impl Authenticator for AskScheduler {
    async fn authenticate(&self, token: &str) -> Result<Caller, Status> {
        if self.root_token.as_deref().is_some_and(|root_token| same_token(root_token, token)) {
            return Ok(root(false));
        }
        if let Some(caller) = self.known.get(token) {
            return Ok(caller);
        }
        let mut request = Request::new(GetCallerRequest {});
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {token}").parse().map_err(|_| bad_token())?);
        let caller = self.scheduler.clone().get_caller(request).await?.into_inner();
        self.known.insert(token, caller.clone(), REMEMBER);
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

    #[tokio::test]
    async fn a_shared_token_covers_the_hosts_named_after_it_until_they_have_their_own() {
        for (token, host, has_own_token, is_covered) in [
            ("team", "team.a", false, true),
            ("team", "team.a", true, false),
            ("team", "team", false, false),
            ("team", "teammate.a", false, false),
            ("team", "other.team.a", false, false),
            ("team.a", "team.a", true, true),
            ("team.a", "team.a.b", false, false),
            ("team.a", "team.b", false, false),
        ] {
            let caller = Caller { name: token.to_owned(), ..holder(Role::Host) };
            let outcome = require_host(&caller, host, async { Ok(has_own_token) }).await;
            assert_eq!(outcome.is_ok(), is_covered, "{token} as {host}");
        }
    }
}
