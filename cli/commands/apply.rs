use regatta_forge::State;
use regatta_graph::item::Fields;
use regatta_proto::{
    Item, ItemRow, ListRowsRequest, Mission, MissionState, RecordAppliedRequest, Row, RowAction,
    RowApplied,
};
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, Table, text};
use regatta_client::client::Client;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::origin::Origin;
use regatta_client::pulls::{Upstream, publish};

/// Act on a fan-out's rows: close drafts, mark them ready, or open pull requests
#[derive(clap::Args)]
pub struct Args {
    /// The fan-out, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// Only rows of this kind
    #[arg(long)]
    kind: Option<String>,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

struct Applier<'a> {
    context: &'a Context,
    client: &'a Client,
    mission: &'a Mission,
    /// The mission's own repository, once it is needed.
    upstream: Option<Upstream>,
    dry_run: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = &context.connect().await?;
    let mission = &super::rows::fanout(client, &args.id).await?;
    let fanout = mission.spec.as_ref().and_then(|spec| spec.fanout.clone()).unwrap_or_default();
    if !fanout.execute {
        return Err(Error::bad_input("a preview has no rows to act on")
            .with_hint("run the fan-out with --execute"));
    } else if matches!(mission.state(), MissionState::Running | MissionState::Abandoned) {
        return Err(Error::bad_input("the fan-out is still running, or was abandoned")
            .with_hint(format!("`regatta show {}` tells how it stands", mission.id)));
    }
    let mut applier = Applier { context, client, mission, upstream: None, dry_run: args.dry_run };
    let mut outcomes: Vec<(String, String, bool, String)> = Vec::new();
    let request = ListRowsRequest {
        mission_id: mission.id.clone(),
        kind: args.kind.unwrap_or_default(),
        ..Default::default()
    };
    let apply = async |entry: ItemRow| {
        let (item, row) = (entry.item.unwrap_or_default(), entry.row.unwrap_or_default());
        let action = fanout
            .recipe()
            .kinds
            .iter()
            .find(|kind| kind.name == row.kind)
            .map(|kind| kind.action())
            .unwrap_or_default();
        let outcome = match action {
            RowAction::Close | RowAction::Ready => applier.settle(&item, &row, action).await,
            RowAction::Publish if item.source.is_some() => applier.publish(&item, &row).await,
            _ => return Ok(()),
        };
        outcomes.push((
            row.id,
            row.kind,
            outcome.is_ok(),
            outcome.unwrap_or_else(|error| error.message),
        ));
        Ok(())
    };
    client.each_row(request, apply).await?;

    let rows = outcomes.iter().map(|(id, kind, ok, what)| {
        vec![
            text::safe(id),
            kind.clone(),
            format!("{}{}", if *ok { "" } else { "held: " }, text::safe(what)),
        ]
    });
    let table = match outcomes.is_empty() {
        true => "No row asks for anything to be done.".to_owned(),
        false => Table::with_headings(&["item", "row", "outcome"], rows).render(""),
    };
    let listed: Vec<_> = outcomes
        .iter()
        .map(|(id, kind, ok, what)| json!({"id": id, "kind": kind, "held": !ok, "outcome": what}))
        .collect();
    context.printer.result(&json!({"missionId": mission.id, "outcomes": listed}), &table);
    Ok(if outcomes.iter().all(|outcome| outcome.2) { Exit::Success } else { Exit::NoResult })
}

impl Applier<'_> {
    /// Closes a pull request or marks it ready, if it is still what was judged.
    async fn settle(&mut self, item: &Item, row: &Row, action: RowAction) -> Result<String> {
        let field = |name| Fields::of(item)?.text(name);
        let (number, head) =
            field("number").unwrap_or(item.id.clone()).parse().ok().zip(field("head")).ok_or_else(
                || Error::bad_input("the item has no pull request's number and `head`"),
            )?;
        let own;
        let upstream = match (&item.source, &mut self.upstream) {
            (Some(source), _) => {
                own = Upstream::of(&Origin::open(Some(source.place())).await?).await?;
                &own
            }
            (None, Some(upstream)) => &*upstream,
            (None, none) => none.insert(Upstream::of(&Origin::of(self.mission).await?).await?),
        };
        let found = upstream.forge.pull(number).await?;
        let done = match action {
            _ if found.state != State::Open => return Ok("it is no longer open".to_owned()),
            _ if found.head != head => {
                return Err(Error::failed(format!(
                    "its head has moved from {head:.10} to {:.10}",
                    found.head
                )));
            }
            RowAction::Close if !found.draft && field("draft").as_deref() == Some("true") => {
                return Err(Error::failed("it is no longer a draft"));
            }
            RowAction::Close if self.dry_run => return Ok("it would be closed".to_owned()),
            _ if self.dry_run => return Ok("it would be marked ready, and tended".to_owned()),
            RowAction::Close => {
                let comment = format!(
                    "Closed after a review of {head} in Regatta mission `{}`:\n\n{}",
                    self.mission.id,
                    text::fenced(&row.reason)
                );
                upstream.forge.close(number, &comment).await.map(|()| "closed")?
            }
            _ => {
                publish::adopt(self.client, upstream, &found, false).await?;
                if !found.draft {
                    return Ok("it is ready already".to_owned());
                }
                upstream
                    .forge
                    .mark_ready(&found)
                    .await
                    .map(|()| "marked ready, for `regatta tend`")?
            }
        };
        self.record(row, action, done.to_owned()).await
    }

    /// Opens a pull request in the item's own repository, if its branch is still where the change was checked.
    async fn publish(&self, item: &Item, row: &Row) -> Result<String> {
        let source = item.source.clone().unwrap_or_default();
        let origin = Origin::open(Some(source.place())).await?;
        let given = Fields::of(item).and_then(|fields| fields.text("base"));
        let (now, branch) = origin.starting_point(given.as_deref().unwrap_or("HEAD"), true).await?;
        let config =
            self.context.config(origin.checkout().map(|repository| repository.root.as_path()))?;
        let grant = publish::grant(&origin, &config, &branch.unwrap_or_default()).await?;
        let earlier = self.client.pulls(&grant.repository, &self.mission.id).await?;
        match earlier.into_iter().find(|pull| pull.branch.ends_with(&format!("-{}", row.task_id))) {
            Some(pull) if pull.number > 0 => return Ok(pull.url),
            None if now != item.base => {
                return Err(Error::failed(format!(
                    "{} has moved from {:.10} to {now:.10}",
                    grant.base, item.base
                )));
            }
            _ if self.dry_run => {
                return Ok(format!("a pull request would be opened in {}", grant.repository));
            }
            _ => {}
        }
        let task = self
            .mission
            .tasks
            .iter()
            .find(|task| task.id == row.task_id)
            .ok_or_else(|| Error::failed("it has no task"))?;
        self.record(
            row,
            RowAction::Publish,
            publish::task(self.client, &origin, self.mission, task, &grant, ui::pull_request::of)
                .await?
                .url,
        )
        .await
    }

    async fn record(&self, row: &Row, action: RowAction, outcome: String) -> Result<String> {
        let applied = Some(RowApplied {
            item_id: row.id.clone(),
            action: action.into(),
            outcome: outcome.clone(),
            by: String::new(),
        });
        self.client
            .scheduler()
            .record_applied(RecordAppliedRequest { mission_id: self.mission.id.clone(), applied })
            .await?;
        Ok(outcome)
    }
}
