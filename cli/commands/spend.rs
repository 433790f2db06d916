use regatta_proto::{Dimension, GetSpendingRequest, GetSpendingResponse, Spending, exact_dollars};

use crate::context::Context;
use crate::ui::{self, Table, text};
use regatta_client::error::{Error, Exit, Result};

const UNKNOWN: &str = "unknown";

/// Report what agents have spent
#[derive(clap::Args)]
pub struct Args {
    /// Only this mission
    id: Option<String>,
    /// What to keep apart, with commas between
    #[arg(
        long,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "day,mission,agent,model"
    )]
    by: Vec<By>,
    /// The first day, in UTC, such as 2026-12-01
    #[arg(long, value_name = "DAY")]
    since: Option<String>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    /// Print CSV, with sums to the last digit
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Day,
    Mission,
    Agent,
    Model,
    Holder,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if args.csv && context.printer.json {
        return Err(Error::bad_input("the report can be CSV or JSON, and not both")
            .with_hint("leave one flag out"));
    }
    let by: Vec<Dimension> = args.by.into_iter().map(Into::into).collect();
    let client = context.connect().await?;
    let request = GetSpendingRequest {
        repository_name: String::new(),
        by: by.iter().map(|dimension| (*dimension).into()).collect(),
        first_day: args.since.unwrap_or_default(),
        last_day: args.until.unwrap_or_default(),
        mission_id: match &args.id {
            Some(id) => client.mission(id).await?.id,
            None => String::new(),
        },
    };
    let report = client.scheduler().get_spending(request).await?.into_inner();
    let names: Vec<String> = by
        .iter()
        .map(|dimension| dimension.as_str_name().trim_start_matches("DIMENSION_").to_lowercase())
        .collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut document = serde_json::json!(report);
    (document["by"], document["rows"]) = (names.clone().into(), serde_json::json!(report.rows));
    context
        .printer
        .result(&document, &if args.csv { csv(&names, &report)? } else { table(&names, &report) });
    Ok(Exit::Success)
}

fn table(names: &[&str], report: &GetSpendingResponse) -> String {
    let figures = |spending: Spending| [text::tokens_spent(spending), text::spent(spending)];
    let rows = report.rows.iter().map(|row| {
        keys(&row.keys).map(text::safe).chain(figures(row.spending.unwrap_or_default())).collect()
    });
    let mut parts = match report.total {
        None => vec!["Nothing has been charged.".to_owned()],
        Some(total) => vec![
            Table::with_headings(&[names, &["tokens", "cost"]].concat(), rows).render(""),
            format!("In all: {}.", text::spent(total)),
        ],
    };
    parts.extend(report.reserved.map(|amount| {
        format!("Rounds that are running or were interrupted may yet be charged up to {amount}.")
    }));
    parts.join("\n\n")
}

/// An empty cell would add up as zero, so what is not known says so.
fn csv(names: &[&str], report: &GetSpendingResponse) -> Result<String> {
    let rows = report.rows.iter().map(|row| {
        let Spending { measured, unknown, assumed, .. } = row.spending.unwrap_or_default();
        let [measured, assumed] = [measured, assumed].map(Option::unwrap_or_default);
        let figures = [
            measured.micro_usd.map_or(UNKNOWN.to_owned(), exact_dollars),
            measured.tokens.map_or(UNKNOWN.to_owned(), |tokens| tokens.to_string()),
            unknown.to_string(),
            assumed.micro_usd.map(exact_dollars).unwrap_or_default(),
            assumed.tokens.map(|tokens| tokens.to_string()).unwrap_or_default(),
        ];
        keys(&row.keys).map(str::to_owned).chain(figures).collect()
    });
    let figures =
        ["measured_usd", "measured_tokens", "unknown_charges", "assumed_usd", "assumed_tokens"];
    ui::csv(&[names, &figures].concat(), rows)
}

fn keys(keys: &[String]) -> impl Iterator<Item = &str> {
    keys.iter().map(|key| if key.is_empty() { UNKNOWN } else { key })
}

impl From<By> for Dimension {
    fn from(by: By) -> Self {
        match by {
            By::Day => Self::Day,
            By::Mission => Self::Mission,
            By::Agent => Self::Agent,
            By::Model => Self::Model,
            By::Holder => Self::Holder,
        }
    }
}
