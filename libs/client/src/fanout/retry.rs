//! Running a fan-out's held items again, as a fan-out of their own.

use std::collections::{BTreeSet, HashSet};

use regatta_engine::mission::retries;
use regatta_git::Repository;
use regatta_proto::{
    Fanout, ItemRow, ListMissionsRequest, ListRowsRequest, Mission, MissionState, Row,
    SubmitMissionRequest,
};

use super::inventory::Gathering;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::origin::{self, Origin};

/// The request for the `named` holds of a fan-out, or with none for all. It leaves out those that
/// another retry has done or is doing, and has the money that all the earlier runs have left.
pub async fn request(
    client: &Client,
    copy: Option<Repository>,
    mission: Mission,
    named: &[String],
) -> Result<SubmitMissionRequest> {
    let runs = runs(client, &mission).await?;
    let (mut items, mut unseen) =
        (Gathering::new(format!("the holds of {}", mission.id), None)?, BTreeSet::from_iter(named));
    let taken = taken_items(client, runs[1..].iter().filter(|run| run.id != mission.id)).await?;
    let holds = ListRowsRequest {
        mission_id: mission.id.clone(),
        kind: Row::HOLD.to_owned(),
        ..Default::default()
    };
    let gather = async |entry: ItemRow| {
        let item = entry.item.filter(|item| {
            !taken.contains(&item.id) && (named.is_empty() || unseen.remove(&item.id))
        });
        item.into_iter().for_each(|item| items.add_item(entry.position as usize, item));
        Ok(())
    };
    client.each_row(holds, gather).await?;
    let is_copy = copy.is_some();
    let origin = match copy {
        Some(copy) => Origin::Checkout(copy),
        None => Origin::of(&mission).await?,
    };
    let pull_field = fanout_of(&mission).map_or("", |fanout| &fanout.recipe().pull_field);
    let inventory = items.freeze(client, &origin, pull_field, &[]).await?;
    let latest = runs.last().map_or("", |run| &run.id);
    if inventory.count == 0 || !unseen.is_empty() {
        let which = unseen.first().map_or("no item is".to_owned(), |id| format!("`{id}` is not"));
        let was_held = unseen.first().map_or(!taken.is_empty(), |id| taken.contains(*id));
        let still = if was_held { " any more" } else { "" };
        let hint = format!(
            "`regatta rows {latest}` lists the rows, and `regatta resume {latest}` runs the items that have none"
        );
        return Err(Error::bad_input(format!("{which} held{still}")).with_hint(hint));
    }

    let included_files = origin::included_files_for(&mission).await?;
    let mut spec = mission.spec.unwrap_or_default();
    let hint = "resume or cancel what is unfinished; a new fan-out can have a budget of its own";
    let left =
        retries::budget_left(&runs).map_err(|refusal| Error::bad_input(refusal).with_hint(hint))?;
    spec.budget.iter_mut().for_each(|budget| budget.total = left);
    // What the runs have merged is either on the target, or on the last of their branches and nowhere else.
    let unlanded = runs.iter().rfind(|run| !run.branch.is_empty()).filter(|run| !has_landed(run));
    let start = unlanded.map_or(&spec.target, |run| &run.branch);
    if let Some(tip) = origin.commit(start).await.filter(|tip| *tip != spec.base || is_copy) {
        spec.source = Some(origin.source(client, std::slice::from_ref(&tip)).await?);
        spec.base = tip;
    }
    spec.tasks.clear();
    spec.fanout = spec.fanout.map(|fanout| Fanout {
        inventory: Some(inventory),
        retry_of: mission.id,
        ..fanout
    });
    // Of two commands that have seen the same runs, the scheduler admits only one.
    let request_id = format!("retry-{}-{}", runs[0].id, runs.len());
    Ok(SubmitMissionRequest {
        spec: Some(spec),
        included_files,
        request_id,
        ..SubmitMissionRequest::default()
    })
}

fn has_landed(run: &Mission) -> bool {
    run.landing.as_ref().is_some_and(|landing| !landing.commit.is_empty())
}

/// For a retry: the runs before it that have changes which are still to land, oldest first.
pub(crate) async fn unlanded_before(client: &Client, mission: &Mission) -> Result<Vec<Mission>> {
    if retried_by(mission).is_none() {
        return Ok(Vec::new());
    }
    let before = runs(client, mission).await?.into_iter().take_while(|run| run.id != mission.id);
    let is_given_up =
        |run: &Mission| matches!(run.state(), MissionState::Abandoned | MissionState::Cancelled);
    Ok(before
        .filter(|run| !run.branch.is_empty() && !has_landed(run) && !is_given_up(run))
        .collect())
}

fn fanout_of(mission: &Mission) -> Option<&Fanout> {
    mission.spec.as_ref()?.fanout.as_ref()
}

fn retried_by(mission: &Mission) -> Option<String> {
    Some(fanout_of(mission)?.retry_of.clone()).filter(|id| !id.is_empty())
}

/// The first fan-out that a mission stems from, and then every retry that does, oldest first.
async fn runs(client: &Client, mission: &Mission) -> Result<Vec<Mission>> {
    let mut first = mission.clone();
    while let Some(id) = retried_by(&first) {
        first = client.mission_by_id(&id).await?;
    }
    let (mut later, mut request) = (Vec::new(), ListMissionsRequest::default());
    loop {
        let page = client.scheduler().list_missions(request.clone()).await?.into_inner();
        let newer = page.missions.iter().take_while(|listed| listed.id != first.id);
        later.extend(newer.filter_map(|listed| Some((listed.id.clone(), retried_by(listed)?))));
        if page.next_page_token.is_empty()
            || page.missions.iter().any(|listed| listed.id == first.id)
        {
            break;
        }
        request.page_token = page.next_page_token;
    }
    let mut runs = vec![first];
    for (id, retried) in later.into_iter().rev() {
        if runs.iter().any(|run| run.id == retried) {
            runs.push(client.mission_by_id(&id).await?);
        }
    }
    Ok(runs)
}

/// The ids of the items that these runs have done, or may yet do.
async fn taken_items(
    client: &Client,
    runs: impl Iterator<Item = &Mission>,
) -> Result<HashSet<String>> {
    let mut taken = HashSet::new();
    for run in runs {
        let all = ListRowsRequest {
            mission_id: run.id.clone(),
            include_missing: true,
            ..Default::default()
        };
        let note = async |ItemRow { item, row, .. }: ItemRow| {
            taken.extend(
                item.filter(|_| retries::is_taken_by(run, row.as_ref())).map(|item| item.id),
            );
            Ok(())
        };
        client.each_row(all, note).await?;
    }
    Ok(taken)
}
