use regatta_forge::Address;
use serde_json::json;

use crate::context::Context;
use crate::flags::TendArgs;
use crate::follow::{Follower, Terminal};
use crate::ui::{Printer, Table, text};
use regatta_client::config::Timeout;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::origin::Origin;
use regatta_client::pulls::tend::{Standing, Tender};
use regatta_client::pulls::{Upstream, publish};

/// See pull requests through to merge: check, review, repair and catch up
#[derive(clap::Args)]
pub struct Args {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    repo: Option<String>,
    /// Tend this pull request too, from now on
    #[arg(long, value_name = "NUMBER|URL")]
    adopt: Vec<String>,
    /// Go on until Ctrl-C, with a pause this long between passes
    #[arg(long, value_name = "DURATION")]
    every: Option<Timeout>,
    #[command(flatten)]
    tending: TendArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let origin = Origin::open(args.repo.as_deref()).await?;
    let (upstream, client) = (Upstream::of(&origin).await?, context.connect().await?);
    let (request, follower) =
        (args.tending.request(), Follower::new(context, client.clone())?.quiet().0);
    let mut tender = Tender::new(&request, &context.options(), origin, &upstream, follower).await?;
    for given in &args.adopt {
        let found = upstream.forge.pull(number(given, &upstream.address)?).await?;
        publish::adopt(&client, &upstream, &found, false).await?;
    }
    let Some(pause) = args.every else {
        return pass(&mut tender, context.printer, &upstream.address, None).await;
    };
    let mut shown = String::new();
    loop {
        match pass(&mut tender, context.printer, &upstream.address, Some(&mut shown)).await {
            Err(error) if error.exit == Exit::Failed => context.printer.warning(&error.message),
            outcome => drop(outcome?),
        }
        if tender.follower.unless_interrupted(tokio::time::sleep(pause.0)).await.is_none() {
            return Err(Error::new(Exit::Interrupted, "stopped tending"));
        }
    }
}

/// One of many passes is shown only if it differs from the last that was `shown`.
async fn pass(
    tender: &mut Tender<'_, Terminal>,
    printer: Printer,
    address: &Address,
    shown: Option<&mut String>,
) -> Result<Exit> {
    let tended = tender.pass().await?;
    let word = |standing| json!(standing).as_str().unwrap_or_default().to_owned();
    let rows = tended.iter().map(|(standing, pull)| {
        vec![
            format!("#{}", pull.number),
            word(standing),
            text::safe(&pull.branch),
            text::safe(&pull.note),
        ]
    });
    let table = match tended.is_empty() {
        true => {
            format!("{address} has no pull request to tend. --adopt adds one.")
        }
        false => Table::with_headings(&["pull", "standing", "branch", "why"], rows).render(""),
    };
    match shown {
        Some(shown) if *shown == table => {}
        Some(shown) => {
            printer.notes(&format!("{table}\n"));
            *shown = table;
        }
        None => {
            let pulls: Vec<_> = tended
                .iter()
                .map(|(standing, pull)| json!({"standing": standing, "pull": pull}))
                .collect();
            printer.result(&json!({ "pulls": pulls }), &table);
        }
    }
    Ok(if tended.iter().any(|(standing, _)| *standing == Standing::Held) {
        Exit::NoResult
    } else {
        Exit::Success
    })
}

fn number(given: &str, repository: &Address) -> Result<u64> {
    let in_url = Address::of(given).filter(|(address, rest)| {
        address.to_string() == repository.to_string() && rest.len() > 1 && rest[0] == "pull"
    });
    in_url.as_ref().map_or(given.trim_start_matches('#'), |(_, rest)| &rest[1]).parse().map_err(
        |_| {
            Error::bad_input(format!("`{given}` is no pull request of {repository}"))
                .with_hint("give its number or its page's address")
        },
    )
}
