//! A graph's claims on its line: asking for leases and for the lead of the merge queue, and giving
//! them up. Whose turn it is follows from [`leases`](super::leases).

use std::collections::HashMap;

use regatta_graph::paths::Lease;
use regatta_proto::TaskSpec;

use super::leases::LEAD;
use super::{Claim, Step};
use crate::error::Error;

impl Step<'_> {
    /// The line's claims that count, in turn.
    pub(super) async fn claims(&mut self) -> Result<&mut Vec<Claim>, Error> {
        if self.claims.is_none() {
            let (mut present, mut claims) = (HashMap::new(), Vec::new());
            present.insert(self.tables.graph.id.clone(), true);
            for (claim, holder) in self.tables.claims().await? {
                let is_attended = || self.attendance.is_attended(&claim.mission_id).unwrap_or(true);
                if *present
                    .entry(claim.mission_id.clone())
                    .or_insert_with(|| holder.is_present(is_attended))
                {
                    claims.push(claim);
                }
            }
            claims.sort_by_key(|claim| claim.turn);
            self.claims = Some(claims);
        }
        Ok(self.claims.get_or_insert_default())
    }

    pub(super) async fn own_claim(&mut self, task_id: &str) -> Result<Option<&mut Claim>, Error> {
        let mission_id = self.tables.graph.id.clone();
        Ok(self
            .claims()
            .await?
            .iter_mut()
            .find(|it| it.task_id == task_id && it.mission_id == mission_id))
    }

    /// Asks for a task's lease, if it has not yet, and says whether it has it.
    pub(super) async fn claim(&mut self, task: &TaskSpec) -> Result<bool, Error> {
        if self.own_claim(&task.id).await?.is_none() {
            self.tables.line.claims += 1;
            let claim = Claim::new(&self.tables.graph.id, task, self.tables.line.claims);
            self.tables.put_claim(&claim).await?;
            self.claims().await?.push(claim);
        }
        let is_free = self.may_have(&task.id).await?;
        if is_free {
            self.grant(&task.id).await?;
        }
        Ok(is_free)
    }

    pub(super) async fn may_have(&mut self, task_id: &str) -> Result<bool, Error> {
        let Some(claim) = self.own_claim(task_id).await?.cloned().filter(|it| !it.is_granted)
        else {
            return Ok(true);
        };
        let obstacle =
            claim.obstacle(self.claims().await?).map(|it| it.mission_id != claim.mission_id);
        self.state().waits |= obstacle == Some(true);
        Ok(obstacle.is_none())
    }

    pub(super) async fn grant(&mut self, task_id: &str) -> Result<(), Error> {
        self.set_granted(task_id, true).await
    }

    /// Has a claim wait again, in its old turn.
    pub(super) async fn suspend_claim(&mut self, task_id: &str) -> Result<(), Error> {
        self.set_granted(task_id, false).await
    }

    async fn set_granted(&mut self, task_id: &str, is_granted: bool) -> Result<(), Error> {
        let Some(claim) = self.own_claim(task_id).await?.filter(|it| it.is_granted != is_granted)
        else {
            return Ok(());
        };
        claim.is_granted = is_granted;
        let claim = claim.clone();
        self.tables.put_claim(&claim).await
    }

    pub(super) async fn release(&mut self, task: &TaskSpec) -> Result<(), Error> {
        if Lease::of(task).is_empty() && task.id != LEAD {
            return Ok(());
        }
        let mission_id = &self.tables.graph.id;
        self.claims
            .iter_mut()
            .for_each(|all| all.retain(|it| it.task_id != task.id || it.mission_id != *mission_id));
        self.tables.drop_claims(Some(&task.id)).await
    }

    /// Whether this graph may put another batch on the target's queue. While others wait, it has one at a time.
    pub(super) async fn leads(&mut self) -> Result<bool, Error> {
        let has_lead = self.claim(&lead()).await?;
        let is_alone = self.claims().await?.iter().filter(|it| it.task_id == LEAD).count() == 1;
        Ok(has_lead && (is_alone || self.state().queue.batches.is_empty()))
    }

    pub(super) async fn give_up_lead(&mut self) -> Result<(), Error> {
        self.release(&lead()).await
    }
}

fn lead() -> TaskSpec {
    TaskSpec { id: LEAD.to_owned(), ..TaskSpec::default() }
}
