use std::collections::BTreeSet;

use regatta_proto::{
    Fanout, ItemRow, ListRowsRequest, Mission, RetryTasksRequest, Row, SubmitMissionRequest,
};

use crate::client::Client;
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::fanout::inventory::Gathering;
use crate::follow::Follower;
use crate::origin::{self, Origin};
use crate::{landing, launch};

/// Run a graph's failed tasks again, and then what they blocked; or a fan-out's holds, as a new one
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = crate::latest::WORD)]
    id: String,
    /// Failed or reverted tasks, or held items [default: all that have failed or are held]
    tasks: Vec<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    if mission.tally.is_some() {
        let request = holds(&client, mission, &args.tasks).await?;
        return launch::submit(context, client, request, None, false).await;
    }
    let follower = Follower::new(context, client.clone())?;
    landing::graph::refresh(&client, &mission).await?;
    let included_files = origin::included_files_for(&mission).await?;
    let request =
        RetryTasksRequest { mission_id: mission.id, task_ids: args.tasks, included_files };
    follower.finish(client.scheduler().retry_tasks(request).await?.into_inner()).await
}

/// The same fan-out for its holds alone, from where its target is now.
async fn holds(
    client: &Client,
    mission: Mission,
    named: &[String],
) -> Result<SubmitMissionRequest> {
    let mut items = Gathering::new(format!("the holds of {}", mission.id), None)?;
    let request = ListRowsRequest {
        mission_id: mission.id.clone(),
        kind: Row::HOLD.to_owned(),
        ..Default::default()
    };
    let mut unseen: BTreeSet<&String> = named.iter().collect();
    let take = async |entry: ItemRow| {
        let item = entry.item.filter(|it| named.is_empty() || unseen.remove(&it.id));
        item.into_iter().for_each(|item| items.add_item(entry.position as usize, item));
        Ok(())
    };
    client.each_row(request, take).await?;
    let origin = Origin::of(&mission).await?;
    let fanout = mission.spec.as_ref().and_then(|it| it.fanout.as_ref());
    let pull_field = fanout.map_or("", |it| &it.recipe().pull_field);
    let inventory = items.freeze(client, &origin, pull_field, &[]).await?;
    if inventory.count == 0 || !unseen.is_empty() {
        let which = unseen.first().map_or("no item is".to_owned(), |id| format!("`{id}` is not"));
        return Err(Error::bad_input(format!("{which} held"))
            .with_hint(format!("`regatta rows {0}` lists the rows, and `regatta resume {0}` runs the items that have none", mission.id)));
    }
    let (included_files, mut spec) =
        (origin::included_files_for(&mission).await?, mission.spec.unwrap_or_default());
    // What it has merged is either on the target, or on its own branch and nowhere else.
    let has_landed = mission.landing.is_some_and(|it| !it.commit.is_empty());
    let start =
        if mission.branch.is_empty() || has_landed { &spec.target } else { &mission.branch };
    if let Some(tip) = origin.commit(start).await.filter(|it| *it != spec.base) {
        spec.source = Some(origin.source(client, std::slice::from_ref(&tip)).await?);
        spec.base = tip;
    }
    spec.tasks.clear();
    spec.fanout =
        spec.fanout.map(|it| Fanout { inventory: Some(inventory), retry_of: mission.id, ..it });
    Ok(SubmitMissionRequest { spec: Some(spec), included_files, ..SubmitMissionRequest::default() })
}
