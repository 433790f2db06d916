use regatta_engine::delivery::limits::Limits;
use regatta_engine::delivery::tend::Caps;
use regatta_forge::Address;
use serde_json::json;

use crate::context::Context;
use crate::flags::BudgetArgs;
use crate::follow::{Follower, Terminal};
use crate::ui::{Printer, Table, text};
use regatta_client::config::{Config, List, Timeout};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::lineup;
use regatta_client::origin::Origin;
use regatta_client::pulls::tend::{Standing, Tender};
use regatta_client::pulls::{Upstream, publish};
use regatta_client::submission::Submission;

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
    /// An agent that repairs [default: the configured ones, or the first on PATH]
    #[arg(long = "agent", value_name = "NAME[:MODEL]")]
    agents: Vec<String>,
    /// The agent that reviews each head, or `none` [default: the first that repairs]
    #[arg(long, value_name = "AGENT")]
    reviewer: Option<String>,
    /// A shell command that each head must pass [default: the project's own tests]
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// Leave pull requests alone that were opened longer ago than this
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    max_age: Timeout,
    /// How the forge is to merge
    #[arg(long, value_name = "METHOD", default_value = "merge", value_parser = ["merge", "squash"])]
    merge_method: String,
    /// The most reviews that one pull request gets in all
    #[arg(long, value_name = "N", default_value = "25")]
    reviews_per_pull: u32,
    /// The most repairs that one pull request gets in all; a budget is for each pull request too
    #[arg(long, value_name = "N", default_value = "5")]
    repairs_per_pull: u32,
    #[command(flatten)]
    caps: CapArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Caps on each pass")]
struct CapArgs {
    /// Heads to check and review
    #[arg(long, value_name = "N", default_value = "10")]
    max_reviews: u32,
    /// Repairs to run
    #[arg(long, value_name = "N", default_value = "3")]
    max_repairs: u32,
    /// Pull requests to merge
    #[arg(long, value_name = "N", default_value = "5")]
    max_landings: u32,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let origin = Origin::open(args.repo.as_deref()).await?;
    let (agents, checks) = (List::given(args.agents), List::given(args.checks));
    let config = Config { agents, checks, ..args.budget.layer() }
        .over(context.config(origin.checkout().map(|repository| repository.root.as_path()))?);
    let (upstream, client) = (Upstream::of(&origin).await?, context.connect().await?);
    let is_reviewed = args.reviewer.as_deref() != Some("none");
    let names = match List::values(config.agents.clone()) {
        given if !given.is_empty() => given,
        _ => match lineup::installed(&client).await {
            Err(_) if args.reviewer.is_some() => Vec::new(),
            installed => vec![installed?.swap_remove(0)],
        },
    };
    let reviewer = args
        .reviewer
        .as_ref()
        .or(names.first())
        .filter(|_| is_reviewed)
        .map(|name| config.agent(name))
        .transpose()?;
    let agents = names.iter().map(|name| config.agent(name)).collect::<Result<_>>()?;
    let base = origin.base("HEAD").await?;
    let submission = Submission::new(origin, base, config).await?;
    if submission.checks().is_empty() {
        return Err(Error::bad_input(
            "there is no check, so nothing could show that a head is right",
        )
        .with_hint("give --check"));
    }
    for given in &args.adopt {
        let found = upstream.forge.pull(number(given, &upstream.address)?).await?;
        publish::adopt(&client, &upstream, &found).await?;
    }
    let mut tender = Tender {
        follower: Follower::new(context, client)?.quiet().0,
        options: context.options(),
        limits: Limits { reviews: args.reviews_per_pull, repairs: args.repairs_per_pull },
        upstream,
        submission,
        agents,
        reviewer,
        merge_method: args.merge_method,
        max_age: args.max_age.0,
    };
    let CapArgs { max_reviews, max_repairs, max_landings } = args.caps;
    let caps = Caps { max_reviews, max_repairs, max_landings };
    let Some(pause) = args.every else {
        return pass(&mut tender, context.printer, caps, None).await;
    };
    let mut shown = String::new();
    loop {
        match pass(&mut tender, context.printer, caps, Some(&mut shown)).await {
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
    tender: &mut Tender<Terminal>,
    printer: Printer,
    caps: Caps,
    shown: Option<&mut String>,
) -> Result<Exit> {
    let tended = tender.pass(caps).await?;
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
            format!("{} has no pull request to tend. --adopt adds one.", tender.upstream.address)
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
