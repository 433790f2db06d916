use std::io::Write;

use regatta_proto::{ListRowsRequest, Mission};

use crate::context::Context;
use crate::ui::rows::{self, Format};
use crate::ui::{self, text};
use regatta_client::client::Client;
use regatta_client::error::{Error, Exit, Result};

/// Print a fan-out's verdict and its rows; this only reads
#[derive(clap::Args)]
pub struct Args {
    /// The fan-out, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The table's format; --json is the same as `json`
    #[arg(long, default_value = "markdown", ignore_case = true)]
    format: Format,
    /// Only rows of this kind, such as `hold`
    #[arg(long)]
    kind: Option<String>,
    /// Print all that this item's command printed
    #[arg(long, value_name = "ITEM", conflicts_with_all = ["format", "kind"])]
    output: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = fanout(&client, &args.id).await?;
    if let Some(item_id) = args.output {
        return output(context, &client, &mission, item_id).await;
    }
    let format = if context.printer.json { Format::Json } else { args.format };
    rows::rows(&client, &mission, &args.kind.unwrap_or_default(), format).await?;
    Ok(if mission.verdict == "complete" { Exit::Success } else { Exit::NoResult })
}

pub async fn fanout(client: &Client, id: &str) -> Result<Mission> {
    Some(client.mission(id).await?).filter(|mission| mission.tally.is_some()).ok_or_else(|| {
        Error::bad_input(format!("mission {id} is no fan-out, so it has no rows"))
            .with_hint(format!("`regatta show {id}` shows it"))
    })
}

async fn output(
    context: &Context,
    client: &Client,
    mission: &Mission,
    item_id: String,
) -> Result<Exit> {
    let request = ListRowsRequest {
        mission_id: mission.id.clone(),
        item_id: item_id.clone(),
        ..Default::default()
    };
    let found = client
        .scheduler()
        .list_rows(request)
        .await?
        .into_inner()
        .entries
        .pop()
        .and_then(|entry| entry.row);
    let row = found.filter(|row| row.id == item_id).ok_or_else(|| {
        Error::bad_input(format!("there is no row for `{item_id}`"))
            .with_hint(format!("`regatta rows {}` lists them", mission.id))
    })?;
    if !row.task_id.is_empty() {
        return Err(Error::bad_input("that item ran as a task")
            .with_hint(format!("run `regatta logs {} {}`", mission.id, row.task_id)));
    }
    match row.log.as_ref().filter(|_| !context.printer.json) {
        None => context.printer.result(&row, text::safe_lines(&row.output).trim_end()),
        Some(log) => {
            let file = client.download(log).await?;
            let all = text::safe_lines(&String::from_utf8_lossy(&fs_err::read(file.path())?));
            ui::unless_reader_left(std::io::stdout().write_all(all.as_bytes()))?;
        }
    }
    Ok(Exit::Success)
}
