//! Listing and searching missions. Their states are never stored, so a filter on those has to read each.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use prost::Message;
use regatta_proto::{
    AttemptSpec, Caller, ListMissionsRequest, ListMissionsResponse, ListTrialsRequest,
    ListTrialsResponse, Mission,
};
use regatta_runtime::{ids, paging, scope};
use tonic::Result;

use super::Extent;
use crate::Scheduler;

const MAX_LOOKED_AT: usize = 500;

impl Scheduler {
    pub(super) async fn trials(
        &self,
        caller: &Caller,
        request: ListTrialsRequest,
    ) -> Result<ListTrialsResponse> {
        let (size, skip) =
            (paging::size(request.page_size)?, paging::position(&request.page_token)?.unwrap_or(0));
        let mut trials = self.store.trials(&request.repository, skip, size + 1).await?;
        let more = paging::cut(&mut trials, size, prost::Message::encoded_len);
        let next_page_token =
            if more { (skip as usize + trials.len()).to_string() } else { String::new() };
        trials.retain(|trial| scope::covers_url(&caller.repositories, &trial.repository));
        Ok(ListTrialsResponse { trials, next_page_token })
    }

    pub(super) async fn missions(
        &self,
        caller: &Caller,
        request: ListMissionsRequest,
    ) -> Result<ListMissionsResponse> {
        let (size, before) =
            (paging::size(request.page_size)?, paging::position(&request.page_token)?);
        if !request.id_prefix.is_empty() && !ids::is_name(&request.id_prefix) {
            return Ok(ListMissionsResponse::default());
        }
        let is_filtered = !(request.states.is_empty()
            && request.search.is_empty()
            && request.repository.is_empty()
            && caller.repositories.is_empty());
        let most = if is_filtered { MAX_LOOKED_AT } else { size };
        if !request.search.trim().is_empty() {
            self.update_search_texts().await?;
        }
        let found = self.store.list(&request, before, most + 1).await?;
        let (mut page, mut looked_at) = (Vec::new(), 0);
        while let Some((position, id)) =
            found.get(looked_at).filter(|_| looked_at < most && page.len() < size)
        {
            let mut mission = self.mission(id, Extent::IfSmall).await?;
            for task in mission.spec.iter_mut().flat_map(|spec| &mut spec.tasks) {
                task.prompt = String::new();
            }
            let is_reached = mission.spec.iter().all(|spec| scope::reaches(caller, spec.source()));
            page.extend(
                (is_reached && is_wanted(&mission, &request)).then_some((*position, mission)),
            );
            looked_at += 1;
        }
        let last = match paging::cut(&mut page, size, |(_, mission)| mission.encoded_len()) {
            true => page.last().map(|listed| listed.0),
            false => (looked_at < found.len()).then(|| found[looked_at - 1].0),
        };
        Ok(ListMissionsResponse {
            missions: page.into_iter().map(|(_, mission)| mission).collect(),
            next_page_token: last.map(|position| position.to_string()).unwrap_or_default(),
        })
    }

    async fn update_search_texts(&self) -> Result<()> {
        loop {
            let mut texts = Vec::new();
            for (position, id) in self.store.without_search_text().await? {
                texts.push((position, search_text(&self.stored(&id, Extent::IfSmall).await?.0)));
            }
            if texts.is_empty() {
                return Ok(());
            }
            self.store.keep_search_texts(texts).await?;
        }
    }
}

/// A mission's id, title, repository and entrants.
fn search_text(mission: &Mission) -> String {
    let Some(spec) = &mission.spec else { return String::new() };
    let attempts = spec
        .tasks
        .iter()
        .map(|task| &task.attempts)
        .chain(spec.fanout.iter().map(|fanout| &fanout.attempts));
    let joined_later = mission.attempts().map(|attempt| attempt.label.clone());
    let labels =
        BTreeSet::from_iter(attempts.flatten().map(AttemptSpec::label).chain(joined_later));
    format!(
        "{} {} {} {}",
        mission.id,
        mission.title,
        spec.source().place(),
        Vec::from_iter(labels).join(" ")
    )
}

fn is_wanted(mission: &Mission, request: &ListMissionsRequest) -> bool {
    let place = mission.spec.as_ref().map_or("", |spec| spec.source().place());
    let text = LazyCell::new(|| search_text(mission).to_lowercase());
    (request.states.is_empty() || request.states.contains(&mission.state))
        && (request.repository.is_empty() || request.repository == place)
        && request.search.split_whitespace().all(|word| text.contains(&word.to_lowercase()))
}
