//! The scheduler's part in the database guard: grants, and the decision on each call.

use std::time::{Duration, SystemTime};

use regatta_proto::{
    Caller, ConfirmSqlRequest, CreateGrantRequest, DatabaseGrant, DecideSqlRequest, Impact,
    SqlDecision, SqlOutcome, time,
};
use regatta_runtime::{Problem, ids};
use tonic::{Code, Result};

use crate::Scheduler;
use crate::error::Error;
use regatta_engine::Refusal;

const MAX_OPERATIONS: u32 = 20;
const MAX_LIFETIME: Duration = Duration::from_secs(2 * 3600);
const ID_LENGTH: usize = 10;

impl Scheduler {
    pub(super) async fn give_grant(
        &self,
        caller: &Caller,
        request: CreateGrantRequest,
    ) -> Result<DatabaseGrant> {
        let (asked, lifetime) = (request.grant.unwrap_or_default(), time::to_std(request.lifetime));
        if !(1..=MAX_OPERATIONS).contains(&asked.operations) {
            return Err(Problem::invalid(
                "grant.operations",
                format!("a grant allows 1 to {MAX_OPERATIONS} operations"),
            )
            .into());
        } else if lifetime.is_zero() || lifetime > MAX_LIFETIME {
            return Err(Problem::invalid(
                "lifetime",
                "a grant lasts for more than no time, and at most two hours",
            )
            .into());
        } else if request.acknowledgement != asked.acknowledgement() {
            let problem = Problem::invalid(
                "acknowledgement",
                "that is not the acknowledgement, so nothing was granted",
            );
            return Err(problem
                .with_hint(format!("type exactly: {}", asked.acknowledgement()))
                .into());
        }
        let DatabaseGrant { mission_id, task_id, operations, destructive, .. } = asked;
        let (id, granted_by, expire_time) = (
            ids::random(ID_LENGTH),
            caller.name.clone(),
            Some(time::at(SystemTime::now() + lifetime)),
        );
        let grant = DatabaseGrant {
            id,
            mission_id,
            task_id,
            operations,
            destructive,
            expire_time,
            granted_by,
            ..Default::default()
        };
        let grant = self.store.grant(grant).await?;
        self.flush(&grant.mission_id).await?;
        Ok(grant)
    }

    pub(super) async fn end_grant(&self, caller: &Caller, id: &str) -> Result<DatabaseGrant> {
        let revoked =
            if ids::is_name(id) { self.store.revoke(id, &caller.name).await? } else { None };
        let unknown = || {
            Problem::new(Code::NotFound, "NO_GRANT", format!("there is no grant `{id}`"))
                .with_hint("`regatta grants` lists them")
        };
        let grant = revoked.ok_or_else(unknown)?;
        self.flush(&grant.mission_id).await?;
        Ok(grant)
    }

    pub(super) async fn decide(
        &self,
        caller: &Caller,
        request: DecideSqlRequest,
    ) -> Result<SqlDecision> {
        let (ticket, call) = (request.ticket.unwrap_or_default(), request.call.unwrap_or_default());
        let job = self.held(caller, &ticket).await?;
        if !ids::is_name(&call.id)
            || call.statements.iter().any(|statement| Impact::try_from(statement.impact).is_err())
        {
            return Err(Problem::invalid(
                "call",
                "a call needs an id, and statements of a known impact",
            )
            .into());
        }
        let (ticket, call) = (
            job.place.ticket,
            SqlDecision { grant_id: String::new(), granted_by: String::new(), ..call },
        );
        let decision = self.store.decide_sql(&ticket, &job.host, call).await?;
        self.changed(&ticket.mission_id, true);
        if !decision.grant_id.is_empty() {
            let (mut changes, issued) = (
                self.drivers.subscribe(&ticket.mission_id),
                self.store.journal(&ticket.mission_id).await?.events,
            );
            while self.store.journal(&ticket.mission_id).await?.head.sequence < issued {
                changes.next().await;
            }
        }
        Ok(decision)
    }

    /// A job's claim may have ended since its call was allowed, and what came of that is wanted all the same.
    pub(super) async fn confirm(
        &self,
        caller: &Caller,
        request: ConfirmSqlRequest,
    ) -> Result<SqlOutcome> {
        let (ticket, outcome) =
            (request.ticket.unwrap_or_default(), request.outcome.unwrap_or_default());
        let is_named = ids::is_name(&outcome.id) && ids::is_name(&ticket.mission_id);
        let host = if is_named {
            self.store.sql_caller(&ticket.mission_id, &outcome.id).await?
        } else {
            None
        };
        self.require_host(caller, &host.ok_or(Error::Refused(Refusal::StaleTicket))?).await?;
        self.store.confirm_sql(&ticket, outcome.clone()).await?;
        self.flush(&ticket.mission_id).await?;
        Ok(outcome)
    }
}
