//! Picking and abandoning, each in two steps: viewing mints a token, and deciding uses it up.

use std::collections::BTreeMap;

use regatta_proto::{
    AbandonMissionRequest, Blob, Caller, Decision, GetBlobRequest, PickWinnerRequest,
    VerifyChainRequest, ViewDecisionRequest, time,
};
use regatta_runtime::is_transient;

use super::Extent;
use crate::Scheduler;
use crate::error::Error;
use crate::store::{Extras, Viewing};
use regatta_admission::refused;
use regatta_engine::mission;
use regatta_engine::task::{Input, TaskFacts, digest_of};

impl Scheduler {
    pub(super) async fn view(
        &self,
        viewer: &Caller,
        request: ViewDecisionRequest,
    ) -> Result<Decision, Error> {
        let (id, mut unpickable) = (&request.mission_id, BTreeMap::new());
        let mission = self.mission(id, Extent::All).await?;
        let task_id = self.subject(id, &request.task_id).await?;
        let digest =
            digest_of(mission.tasks.iter().filter(|task| task_id.is_empty() || task.id == task_id));
        if mission.graph.is_none() || !task_id.is_empty() {
            let (record, broken) =
                (self.store.load(id, task_id).await?, self.broken_chain(id).await?);
            for attempt in record.facts().attempt_specs().map(|spec| &spec.id) {
                let why = match record.facts().may_pick(attempt) {
                    Err(refusal) => Some(refusal.to_string()),
                    Ok(()) => self.unsound(record.facts(), attempt, broken.clone()).await?,
                };
                unpickable.extend(why.map(|why| (attempt.clone(), why)));
            }
        }
        let (token, expires) = self.store.mint(&viewing(id, task_id, viewer), &digest).await?;
        Ok(Decision {
            mission: Some(mission),
            digest,
            token,
            expire_time: Some(time::from_micros(expires)),
            unpickable,
        })
    }

    pub(super) async fn pick(
        &self,
        picker: &Caller,
        request: PickWinnerRequest,
    ) -> Result<(), Error> {
        let PickWinnerRequest { mission_id: id, attempt_id, task_id, token } = request;
        let record = self.store.load(&id, &task_id).await?;
        let decided = self
            .store
            .redeem(&viewing(&id, self.subject(&id, &task_id).await?, picker), &token)
            .await?;
        record.facts().may_pick(&attempt_id)?;
        if let Some(why) =
            self.unsound(record.facts(), &attempt_id, self.broken_chain(&id).await?).await?
        {
            let hint = format!("`regatta verify {id}` has more; pick another, or race again");
            return Err(refused("EVIDENCE_UNSOUND", why).with_hint(hint).into());
        }
        self.apply(&id, &task_id, Input::Pick { attempt_id, decided }).await.map(drop)
    }

    pub(super) async fn abandon(
        &self,
        caller: &Caller,
        request: AbandonMissionRequest,
    ) -> Result<(), Error> {
        let id = &request.mission_id;
        self.store.journal(id).await?;
        let decided = self.store.redeem(&viewing(id, "", caller), &request.token).await?;
        self.command(id, mission::Input::Abandon(decided), Extras::default()).await.map(drop)
    }

    /// What a token is for. A race is the same whether or not its one task is named.
    async fn subject<'a>(&self, id: &str, task_id: &'a str) -> Result<&'a str, Error> {
        Ok(if self.store.graph(id).await?.is_some() { task_id } else { "" })
    }

    async fn broken_chain(&self, id: &str) -> Result<Option<String>, Error> {
        let head = Some(self.store.journal(id).await?.head);
        let request = VerifyChainRequest { mission_id: id.to_owned(), head, skip_blobs: true };
        Ok(self
            .ledger
            .clone()
            .verify_chain(request)
            .await?
            .into_inner()
            .problems
            .into_iter()
            .next())
    }

    /// Why an attempt's evidence cannot be relied on, if it cannot.
    async fn unsound(
        &self,
        facts: TaskFacts<'_>,
        attempt_id: &str,
        mut fault: Option<String>,
    ) -> Result<Option<String>, Error> {
        for blob in facts.evidence_of(attempt_id) {
            if fault.is_none() {
                fault = self.unreadable(blob).await?;
            }
        }
        Ok(fault.map(|fault| {
            format!("{attempt_id} cannot be picked, since its evidence is no longer whole: {fault}")
        }))
    }

    /// The ledger checks a blob against its digest as it is read.
    async fn unreadable(&self, blob: Blob) -> Result<Option<String>, Error> {
        let read = async {
            let mut chunks = self
                .ledger
                .clone()
                .get_blob(GetBlobRequest { digest: blob.digest })
                .await?
                .into_inner();
            while chunks.message().await?.is_some() {}
            Ok(())
        };
        match read.await {
            Err(status) if is_transient(&status) => Err(status.into()),
            read => Ok(read.err().map(|status: tonic::Status| status.message().to_owned())),
        }
    }
}

fn viewing<'a>(mission_id: &'a str, task_id: &'a str, viewer: &'a Caller) -> Viewing<'a> {
    Viewing { mission_id, task_id, viewer: &viewer.name, now: time::now_micros() }
}
