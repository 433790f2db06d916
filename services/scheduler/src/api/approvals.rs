//! Terms that need an approval: proposing, approving and rejecting them.

use prost::Message;
use regatta_proto::{
    ApproveTermsRequest, ApproveTermsResponse, Caller, Cause, ListProposalsRequest,
    ListProposalsResponse, Notification, Policy, SubmitMissionRequest, Terms, time,
};
use regatta_runtime::{Problem, paging, scope};
use tonic::{Code, Result, Status};

use super::tokens::holder_of;
use crate::Scheduler;
use crate::store::Proposal;
use regatta_admission::refused;
use regatta_engine::task;

impl Scheduler {
    /// Keeps terms for an approver to read, and returns the refusal for their submitter.
    pub(super) async fn propose(&self, mut proposal: Proposal) -> Result<Status> {
        proposal.terms.create_time = Some(time::now());
        let terms = &proposal.terms;
        let (digest, alert) = (terms.digest().to_owned(), approval_alert(terms));
        let refusal = refused("APPROVAL_NEEDED", &terms.needs_approval).with_hint(format!(
            "`regatta approve {digest:.16}` shows the terms, approves them and starts the mission"
        ));
        self.store.propose(&digest, &proposal).await?;
        self.store.notify(alert).await?;
        self.start_notifying();
        Ok(refusal.into())
    }

    pub(super) async fn proposals(
        &self,
        caller: &Caller,
        request: ListProposalsRequest,
    ) -> Result<ListProposalsResponse> {
        let size = paging::size(request.page_size)?;
        let found = self.store.proposals(&request.page_token, size + 1).await?;
        let mut proposals: Vec<Terms> = found.into_iter().map(|proposal| proposal.terms).collect();
        let more = paging::cut(&mut proposals, size, Message::encoded_len);
        let next_page_token = proposals
            .last()
            .filter(|_| more)
            .map(|terms| terms.digest().to_owned())
            .unwrap_or_default();
        proposals.retain(|terms| reaches(caller, terms));
        Ok(ListProposalsResponse { proposals, next_page_token })
    }

    pub(super) async fn approve(
        &self,
        approver: &Caller,
        request: ApproveTermsRequest,
    ) -> Result<ApproveTermsResponse> {
        let ApproveTermsRequest { digest, start } = request;
        self.guard_proposal(approver, &digest).await?;
        let found = self.store.approve(&digest, &approver.name).await?;
        let Proposal { terms, request, mut caller, request_digest } =
            found.ok_or_else(no_proposal)?;
        if !start {
            return Ok(ApproveTermsResponse { terms: Some(terms), mission: None });
        }
        if !caller.root && !caller.signed_in {
            let token = self.store.token_named(&caller.name).await?;
            let revoked = || {
                refused("HOLDER_REVOKED", format!("the token `{}` has been revoked", caller.name))
            };
            caller = holder_of(token.ok_or_else(|| revoked().with_hint("reject its terms"))?);
        }
        let mut request = SubmitMissionRequest { terms_digest: digest, exact: true, ..request };
        // The defaults of the release that stored the terms are what was approved.
        if self.terms(&caller, &request).await?.digest() != terms.digest() {
            request.spec.get_or_insert_default().policy = terms.spec.as_ref().map(|approved| {
                Policy { no_judge: approved.policy().judge.is_none(), ..approved.policy().clone() }
            });
        }
        Ok(ApproveTermsResponse {
            mission: Some(self.submit(&caller, request, request_digest).await?),
            terms: Some(terms),
        })
    }

    pub(super) async fn reject(&self, caller: &Caller, digest: &str) -> Result<Terms> {
        self.guard_proposal(caller, digest).await?;
        Ok(self.store.reject(digest).await?.ok_or_else(no_proposal)?.terms)
    }

    async fn guard_proposal(&self, caller: &Caller, digest: &str) -> Result<()> {
        let found = self.store.proposal(digest).await?;
        Ok(found
            .filter(|proposal| reaches(caller, &proposal.terms))
            .map(drop)
            .ok_or_else(no_proposal)?)
    }
}

fn reaches(caller: &Caller, terms: &Terms) -> bool {
    terms.spec.iter().all(|spec| scope::reaches(caller, spec.source()))
}

pub fn approval_alert(terms: &Terms) -> Notification {
    let (digest, holder) = (terms.digest(), terms.spec.as_ref().map_or("", |spec| &spec.holder));
    let text = format!(
        "Regatta needs an approval for `{holder}`: {}. Run `regatta approve {digest:.16}`.",
        terms.needs_approval
    );
    task::alert(Cause::ApprovalNeeded, digest, text)
}

fn no_proposal() -> Problem {
    Problem::new(Code::NotFound, "NO_PROPOSAL", "no terms with that digest are waiting")
        .with_hint("`regatta approve` lists those that are; any edit gives terms another digest")
}
