//! Asking for a result to be cleared for landing.

use regatta_admission::{self as admission, refused, source};
use regatta_engine::{delivery, mission};
use regatta_proto::{BeginLandingRequest, Caller, Mission, Role};
use regatta_runtime::auth;
use tonic::{Response, Result};

use super::directions::require_own;
use crate::{Scheduler, terms};

impl Scheduler {
    pub(super) async fn ask_to_land(
        &self,
        caller: &Caller,
        request: BeginLandingRequest,
    ) -> Result<Response<Mission>> {
        let BeginLandingRequest {
            mission_id,
            target,
            onto,
            upload,
            included_files,
            run_hooks,
            message,
            repair,
            for_pull_request,
        } = request;
        admission::commit_id("onto", &onto)?;
        admission::branch_name("target", &target)?;
        upload.iter().try_for_each(|upload| source::check_upload("upload", upload))?;
        if !message.is_empty() {
            admission::direction("message", &message)?;
        }
        if repair && !self.store.is_graph(&mission_id).await? {
            self.allow_repair(caller, &mission_id).await?;
        }
        let options = delivery::Options { run_hooks, message, repair, for_pull_request };
        let request = delivery::Request { target, onto, upload, options, by: caller.name.clone() };
        self.steer_mission(mission_id, mission::Input::BeginLanding(request), included_files).await
    }

    /// A repair spends the holder's money, as another round does.
    async fn allow_repair(&self, caller: &Caller, id: &str) -> Result<()> {
        let (record, rules) = (self.store.load(id, "").await?, &self.store.rules);
        let facts = record.facts();
        auth::require(caller, &[Role::Submit], "have an agent repair a landing")?;
        require_own(caller, &facts.spec.holder, "repair")?;
        terms::require_budget(facts.spec, rules)?;
        let approved = facts.budget().and_then(|budget| budget.total).unwrap_or_default();
        match terms::needs_approval(facts.spec, approved, rules) {
            Some(why) if approved.micro_usd.is_none() => {
                let refusal =
                    refused("APPROVAL_VOID", format!("no approval covers a repair: {why}"));
                Err(refusal.with_hint(format!("merge regatta/{id} by hand, or race again")).into())
            }
            _ => Ok(()),
        }
    }
}
