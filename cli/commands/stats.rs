use std::time::Duration;

use regatta_client::error::{Exit, Result};
use regatta_client::stats::{self, Record};
use regatta_client::text;
use regatta_proto::Usage;

use crate::context::Context;
use crate::ui::{self, Table};

const NAME_WIDTH: usize = 48;

/// Show how each agent and each approach has done in your races and replays
#[derive(clap::Args)]
pub struct Args {
    /// Count only this many of the newest missions [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let stats = stats::of(&context.connect().await?, args.limit.unwrap_or(usize::MAX)).await?;
    let mut sections = vec![table("agent", &stats.agents), table("approach", &stats.approaches)];
    sections.push(match stats.picks {
        0 => "No race has had a winner yet.".to_owned(),
        all => format!(
            "A person overruled {} of {} ({}%).",
            stats.overruled,
            text::count(all, "pick"),
            100 * stats.overruled / all
        ),
    });
    sections.extend(stats.replays.iter().map(ui::replay::agents_in));
    context.printer.result(&stats, &text::paragraphs(sections));
    Ok(Exit::Success)
}

fn table(subject: &str, records: &[Record]) -> String {
    let duration = |seconds: Option<f64>| {
        seconds.map(|seconds| text::duration(Duration::from_secs_f64(seconds))).unwrap_or_default()
    };
    let row = |record: &Record| {
        let cost =
            text::cost(Usage { cost_micro_usd: record.cost_per_win_micro_usd, ..Usage::default() });
        vec![
            text::clipped(&record.name, NAME_WIDTH),
            record.attempts.to_string(),
            record.wins.to_string(),
            format!("{}%", 100 * record.passed / record.attempts),
            duration(record.median_seconds),
            duration(record.seconds_per_win),
            if record.wins > 0 { cost } else { String::new() },
        ]
    };
    let headings =
        [subject, "attempts", "wins", "passed", "median time", "time per win", "cost per win"];
    if records.is_empty() {
        String::new()
    } else {
        Table::with_headings(&headings, records.iter().map(row)).render("")
    }
}
