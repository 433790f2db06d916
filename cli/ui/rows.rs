//! Printing a fan-out with its rows, which are read a page at a time and never all held.

use std::io::{BufWriter, Seek, Write};

use regatta_proto::{ItemRow, ListRowsRequest, Mission, MissionState, Row, time};

use crate::ui::{self, Printer};
use regatta_client::client::Client;
use regatta_client::error::Result;

/// How many rows a person is shown unasked.
const SAMPLE: usize = 20;
const HEADINGS: [&str; 9] =
    ["id", "kind", "reason", "evidence", "host", "start", "end", "exit", "commit"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Csv,
    Json,
}

/// The summary with some rows, holds first. With `--json`, the mission with all of them.
pub async fn print(client: &Client, printer: Printer, mission: &Mission) -> Result<()> {
    let page = async |kind: &str| {
        let (mission_id, include_missing) =
            (mission.id.clone(), mission.state() == MissionState::Previewed);
        let request = ListRowsRequest {
            mission_id,
            kind: kind.to_owned(),
            page_size: SAMPLE as i32,
            include_missing,
            ..Default::default()
        };
        Ok::<_, tonic::Status>(client.scheduler().list_rows(request).await?.into_inner().entries)
    };
    let is_held = |entry: &ItemRow| entry.row.as_ref().is_some_and(|row| row.kind == Row::HOLD);
    let others = page("").await?.into_iter().filter(|entry| !is_held(entry));
    let sample: Vec<ItemRow> =
        page(Row::HOLD).await?.into_iter().chain(others).take(SAMPLE).collect();
    let summary = ui::fanout::render(mission, &sample);
    if printer.json {
        printer.notes(&console::strip_ansi_codes(&summary));
        rows(client, mission, "", Format::Json).await?;
    } else {
        printer.result(&(), &summary);
    }
    printer.hold(mission);
    Ok(())
}

/// Every row, or those of one kind. They go to a file first, so that an error half way prints no half table.
pub async fn rows(client: &Client, mission: &Mission, kind: &str, format: Format) -> Result<()> {
    let (mut out, headings) = (BufWriter::new(tempfile::tempfile()?), HEADINGS.map(str::to_owned));
    match format {
        Format::Csv => writeln!(out, "{}", ui::csv_line(&headings)?)?,
        Format::Markdown => {
            let counts = ui::fanout::counts(&mission.tally.clone().unwrap_or_default());
            writeln!(
                out,
                "Verdict: **{}**. {counts}.\n\n{}\n|{}",
                mission.verdict,
                ui::markdown_line(&headings),
                "---|".repeat(headings.len())
            )?;
        }
        Format::Json => {
            let mut document = serde_json::json!(mission);
            document.as_object_mut().and_then(|fields| fields.remove("rows"));
            write!(
                out,
                "{},\n  \"rows\": [",
                format!("{document:#}").trim_end_matches('}').trim_end()
            )?;
        }
    }
    let request = ListRowsRequest {
        mission_id: mission.id.clone(),
        kind: kind.to_owned(),
        ..Default::default()
    };
    let mut separator = "";
    let write = async |entry: ItemRow| {
        let row = entry.row.unwrap_or_default();
        Ok(match format {
            Format::Csv => writeln!(out, "{}", ui::csv_line(&cells(row))?),
            Format::Markdown => writeln!(out, "{}", ui::markdown_line(&cells(row))),
            Format::Json => write!(
                out,
                "{}\n    {}",
                std::mem::replace(&mut separator, ","),
                serde_json::json!(row)
            ),
        }?)
    };
    client.each_row(request, write).await?;
    if format == Format::Json {
        writeln!(out, "\n  ]\n}}")?;
    }
    out.rewind()?;
    Ok(ui::unless_reader_left(std::io::copy(out.get_mut(), &mut std::io::stdout()).map(drop))?)
}

fn cells(row: Row) -> [String; 9] {
    let holding = row
        .evidence
        .iter()
        .filter(|evidence| evidence.holds)
        .map(|evidence| evidence.name.as_str());
    let evidence = holding.collect::<Vec<_>>().join(" ");
    let [start, end] = [row.start_time, row.end_time].map(|at| {
        let since = time::between(Default::default(), at.unwrap_or_default());
        humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + since).to_string()
    });
    let exit = row.exit_code.map(|code| code.to_string()).unwrap_or_default();
    [row.id, row.kind, row.reason, evidence, row.host, start, end, exit, row.commit]
}
