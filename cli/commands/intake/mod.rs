mod webhook;

use futures_util::future::{join_all, try_join_all};
use regatta_client::config::{Timeout, amount};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::intake::{Intake, IntakeRequest};
use regatta_money::Dollars;
use serde_json::json;

use crate::context::Context;
use crate::flags::TendArgs;
use crate::interrupts::Interrupts;
use crate::ui;

/// Turn labelled issues into races, and see their pull requests through to merge, with nobody attached
#[derive(clap::Args)]
#[command(mut_arg("agents", |arg| arg.help("An agent that races and repairs [default: the configured ones, or those that the hosts have]")))]
pub struct Args {
    /// A repository on GitHub or GitLab
    #[arg(
        long = "repo",
        value_name = "URL",
        required = true,
        value_delimiter = ',',
        env = "REGATTA_INTAKE_REPOS",
        hide_env_values = true
    )]
    repositories: Vec<String>,
    /// The label that starts work on an issue, if someone with write access puts it on
    #[arg(
        long,
        value_name = "LABEL",
        default_value = "regatta",
        env = "REGATTA_INTAKE_LABEL",
        hide_env_values = true
    )]
    label: String,
    /// The most that each repository may spend in a month, or `none`; an issue gets --budget of that, or else 10
    #[arg(
        long,
        value_name = "USD",
        default_value = "100",
        env = "REGATTA_INTAKE_MONTHLY_BUDGET",
        hide_env_values = true
    )]
    monthly_budget: String,
    /// How often to look at the forge
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    every: Timeout,
    /// Also look whenever a webhook comes to this address, signed with REGATTA_INTAKE_SECRET
    #[arg(long, value_name = "ADDR", env = "REGATTA_INTAKE_LISTEN", hide_env_values = true)]
    listen: Option<String>,
    /// Do what is due, wait for the races that this starts, and end
    #[arg(long, conflicts_with = "listen")]
    once: bool,
    #[command(flatten)]
    tending: TendArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let monthly = Some(args.monthly_budget.trim()).filter(|sum| !sum.eq_ignore_ascii_case("none"));
    let monthly: Option<Dollars> = monthly
        .map(str::parse)
        .transpose()
        .map_err(|why| Error::bad_input(format!("--monthly-budget: {why}")))?;
    let request = IntakeRequest {
        label: args.label,
        tending: args.tending.request(),
        monthly_budget: monthly.map(|dollars| amount(Some(dollars), None)),
        options: context.options(),
        describe: ui::pull_request::of,
        show: ui::pull_request::progress,
    };
    let (client, mut interrupts) = (context.connect().await?, Interrupts::catch()?);
    let intakes = try_join_all(
        args.repositories.iter().map(|url| Intake::open(&request, client.clone(), url.trim())),
    )
    .await?;
    let names = Vec::from_iter(intakes.iter().map(|intake| intake.upstream.address.to_string()));
    let webhook = match args.listen.as_deref().filter(|address| !address.is_empty()) {
        Some(address) => Some(
            webhook::serve(
                address,
                names.iter().cloned().zip(intakes.iter().map(Intake::waker)).collect(),
            )
            .await?,
        ),
        None => None,
    };
    let hearing = webhook.as_ref().map(|url| format!(" Webhooks go to {url}.")).unwrap_or_default();
    let greeting = format!(
        "Taking in the issues labelled `{}` in {}.{hearing}",
        request.label,
        names.join(", ")
    );
    context.printer.result(&json!({"repositories": names, "webhook": webhook}), &greeting);
    let work = async {
        match args.once {
            true => join_all(intakes.iter().map(Intake::run_once)).await,
            false => join_all(intakes.iter().map(|intake| intake.run(args.every.0)))
                .await
                .into_iter()
                .map(Ok)
                .collect(),
        }
    };
    tokio::select! {
        outcomes = work => outcomes.into_iter().collect::<Result<()>>().map(|()| Exit::Success),
        () = interrupts.next() => Err(Error::new(Exit::Interrupted, "stopped taking work in").with_hint("the next `regatta intake` goes on from here")),
    }
}
