use std::io::{BufWriter, Seek, Write};

use console::style;
use regatta_agents::{Kind, Transcript};
use regatta_console::logs;
use regatta_launcher::MAX_LINE_BYTES;
use regatta_proto::{Chunk, Exam, JobKind, JobRecord, Mission};
use serde_json::json;
use tonic::Streaming;

use crate::context::Context;
use crate::ui::{self, text};
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;

/// Print what the agents, the setup and the checks printed
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt, by id or number; for a graph, TASK or TASK/ATTEMPT [default: all of them]
    attempt: Option<String>,
    /// Print an agent's event stream as it came, and not as a transcript
    #[arg(long)]
    raw: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let mut jobs = client.jobs(&mission.id).await?;
    // A graph's system tasks have logs too.
    if let Some(system_task) = args
        .attempt
        .as_ref()
        .filter(|given| given.starts_with('_') && jobs.iter().any(|job| job.task_id == **given))
    {
        jobs.retain(|job| job.task_id == *system_task);
    } else {
        let Selection { task, attempt } = Selection::of(&mission, args.attempt.as_deref())?;
        jobs.retain(|job| {
            mission.graph.is_none() || task.is_none_or(|task| task.id == job.task_id)
        });
        jobs.retain(|job| attempt.is_none_or(|attempt| attempt.has_job(job)));
    }
    if mission.graph.is_none() {
        jobs.sort_by_key(|job| mission.attempts().position(|attempt| attempt.id == job.attempt_id));
    }

    // The JSON document is written in pieces, so that no log is ever in memory whole. It goes to a
    // file first, so that an error half way still leaves one document on standard output.
    let (mut out, mut document) = (std::io::stdout().lock(), BufWriter::new(tempfile::tempfile()?));
    write!(document, r#"{{"missionId": {}, "logs": ["#, json!(mission.id))?;
    let mut separator = "";
    for job in &jobs {
        for (name, chunks) in logs::open(&client.0, job, 0).await? {
            let kind = if args.raw { Kind::Command } else { logs::kind(&mission, job, &name) };
            if context.printer.json {
                let [id, task, attempt, name] =
                    [&job.id, &job.task_id, &job.attempt_id, &name].map(|id| json!(id));
                write!(
                    document,
                    "{separator}\n  {{\"jobId\": {id}, \"taskId\": {task}, \"attemptId\": {attempt}, \"name\": {name}, \"text\": \""
                )?;
                read(chunks, kind, |text| {
                    let quoted = json!(text).to_string();
                    document.write_all(&quoted.as_bytes()[1..quoted.len() - 1])
                })
                .await?;
                write!(document, "\"}}")?;
                separator = ",";
            } else {
                let heading =
                    style(format!("== {} ==", text::safe(&heading(&mission, job, &name)))).bold();
                ui::unless_reader_left(writeln!(out, "{heading}"))?;
                let print = |lines: &str| {
                    out.write_all(text::safe_lines(&console::strip_ansi_codes(lines)).as_bytes())
                };
                read(chunks, kind, print).await?;
            }
        }
        let failure = job
            .result
            .as_ref()
            .and_then(|result| result.failure.as_ref())
            .filter(|_| !context.printer.json);
        if let Some(failure) = failure {
            let line = text::safe(&format!(
                "== {} failed: {} ==",
                whose(&mission, job, &job.attempt_id),
                failure.message
            ));
            ui::unless_reader_left(writeln!(out, "{}", style(line).red()))?;
        }
    }
    if context.printer.json {
        writeln!(document, "\n]}}")?;
        document.rewind()?;
        ui::unless_reader_left(std::io::copy(document.get_mut(), &mut out).map(drop))?;
    }
    Ok(Exit::Success)
}

/// Hands a log to `sink` a few lines at a time, so that memory stays flat.
async fn read(
    mut chunks: Streaming<Chunk>,
    kind: Kind,
    mut sink: impl FnMut(&str) -> std::io::Result<()>,
) -> Result<()> {
    let (mut pending, mut transcript) = (Vec::new(), Transcript::new(kind, None));
    loop {
        let chunk = chunks.message().await?;
        pending.extend(chunk.iter().flat_map(|chunk| &chunk.data));
        let end = match pending.iter().rposition(|byte| *byte == b'\n') {
            _ if chunk.is_none() => pending.len(),
            Some(at) => at + 1,
            None if pending.len() > MAX_LINE_BYTES => pending.len(),
            None => 0,
        };
        let mut lines = String::from_utf8_lossy(&pending[..end]).into_owned();
        pending.drain(..end);
        if kind.has_events() {
            lines = lines
                .lines()
                .flat_map(|line| transcript.read(line))
                .map(|note| note + "\n")
                .collect();
        }
        ui::unless_reader_left(sink(&lines))?;
        if chunk.is_none() {
            return Ok(());
        }
    }
}

fn heading(mission: &Mission, job: &JobRecord, name: &str) -> String {
    let (is_again, name) = (name.ends_with("-again"), name.trim_end_matches("-again"));
    let was_run_again = job
        .result
        .iter()
        .flat_map(|result| &result.logs)
        .any(|log| log.name == format!("{name}-again"));
    let index =
        name.strip_prefix("check-").and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
    let ran = || Some(&job.result.as_ref()?.checks.get(index?)?.command);
    let check = || ran().or_else(|| mission.spec.as_ref()?.checks.get(index?));
    let outcome =
        match job.result.as_ref().map(|result| index.and_then(|index| result.checks.get(index))) {
            None => ", so far".to_owned(),
            Some(_) if was_run_again && !is_again => ", first run".to_owned(),
            Some(Some(check)) if check.timed_out => ", timed out".to_owned(),
            Some(Some(check)) => check
                .exit_code
                .map_or(", killed".to_owned(), |code| format!(", exit status {code}")),
            Some(None) => String::new(),
        };
    let subject = match job.kind() {
        JobKind::Prepare if check().is_some() => "base, first try".to_owned(),
        JobKind::BaseCheck => "base".to_owned(),
        JobKind::MergeCheck if mission.graph.is_some() => String::new(),
        JobKind::MergeCheck => format!("{}, merged with the target", job.attempt_id),
        JobKind::Merge => format!("{}, landing", job.attempt_id),
        JobKind::Resolve => format!("{}, resolving conflicts", job.attempt_id),
        JobKind::Label => "the commit's own tests".to_owned(),
        JobKind::TargetCheck => "the target".to_owned(),
        JobKind::Exam => match job.exam.clone().unwrap_or_default() {
            Exam { subject, donor, .. } if donor.is_empty() => {
                format!("{subject}, under the base's checks")
            }
            Exam { subject, donor, .. } if subject.is_empty() => {
                format!("base, with the tests of {donor}")
            }
            Exam { subject, donor, .. } => format!("{subject}, with the tests of {donor}"),
        },
        _ => job.attempt_id.clone(),
    };
    let what = check().map_or(name.to_owned(), |command| format!("check `{command}`"));
    format!("{}: {what}{outcome}", whose(mission, job, &subject))
}

fn whose(mission: &Mission, job: &JobRecord, subject: &str) -> String {
    match subject {
        _ if mission.graph.is_none() => subject.to_owned(),
        "" => job.task_id.clone(),
        _ => format!("{}/{subject}", job.task_id),
    }
}
