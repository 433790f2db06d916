use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Seek, Write};
use std::time::Duration;

use console::style;
use futures_util::StreamExt;
use futures_util::stream::{self, SelectAll};
use regatta_agents::{Kind, Reader};
use regatta_client::client::Client;
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;
use regatta_console::logs;
use regatta_launcher::MAX_LINE_BYTES;
use regatta_proto::{Exam, JobKind, JobRecord, JobState, LogPart, Mission, MissionState};
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, text};

/// How often `--follow` looks for new jobs.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How many jobs it follows at once. The others are printed as these end.
const MAX_FOLLOWED: usize = 32;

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
    /// Go on printing as the jobs run, until the mission ends or needs you
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    // The JSON document is written in pieces, so that no log is ever in memory whole. It goes to a
    // file first, so that an error half way still leaves one document on standard output.
    let document = context.printer.json.then(tempfile::tempfile).transpose()?.map(BufWriter::new);
    let mut output =
        Output { mission, raw: args.raw, document, logs: HashMap::new(), current: None };
    if args.follow {
        follow(&client, args.attempt.as_deref(), &mut output).await?;
    } else {
        for job in jobs(&client, &output.mission, args.attempt.as_deref()).await? {
            let mut parts = logs::open(&client.0, &job, 0, false).await?;
            while let Some(part) = parts.message().await? {
                output.add(&job, part)?;
            }
            output.end(&job)?;
        }
    }
    output.close()?;
    Ok(Exit::Success)
}

/// The jobs that `named` stands for.
async fn jobs(client: &Client, mission: &Mission, named: Option<&str>) -> Result<Vec<JobRecord>> {
    let mut jobs = client.jobs(&mission.id).await?;
    // A graph's system tasks have logs too.
    if let Some(system_task) =
        named.filter(|given| given.starts_with('_') && jobs.iter().any(|job| job.task_id == *given))
    {
        jobs.retain(|job| job.task_id == system_task);
    } else {
        let Selection { task, attempt } = Selection::of(mission, named)?;
        jobs.retain(|job| {
            mission.graph.is_none() || task.is_none_or(|task| task.id == job.task_id)
        });
        jobs.retain(|job| attempt.is_none_or(|attempt| attempt.has_job(job)));
    }
    jobs.retain(|job| {
        job.result.as_ref().is_none_or(|result| !result.logs.is_empty() || result.failure.is_some())
    });
    if mission.graph.is_none() {
        jobs.sort_by_key(|job| mission.attempts().position(|attempt| attempt.id == job.attempt_id));
    }
    Ok(jobs)
}

/// Prints the jobs' lines as they come, with a heading whenever another log has its say.
async fn follow(client: &Client, named: Option<&str>, output: &mut Output) -> Result<()> {
    let (mut opened, mut streams, mut ended) = (HashSet::new(), SelectAll::new(), Vec::new());
    loop {
        output.mission = client.mission_by_id(&output.mission.id).await?;
        let (jobs, mut has_more) = (jobs(client, &output.mission, named).await?, false);
        for job in
            jobs.iter().filter(|job| matches!(job.state(), JobState::Running | JobState::Finished))
        {
            // A job's failure is known only once its stream has ended.
            if ended.contains(&job.id) {
                output.end(job)?;
            } else if streams.len() == MAX_FOLLOWED {
                has_more = true;
            } else if opened.insert(job.id.clone()) {
                let goes_on = output.mission.state() == MissionState::Running;
                let (parts, id) = (logs::open(&client.0, job, 0, goes_on).await?, job.id.clone());
                streams.push(
                    parts.map(Some).chain(stream::iter([None])).map(move |part| (id.clone(), part)),
                );
            }
        }
        ended.clear();
        if streams.is_empty() && !has_more && output.mission.state() != MissionState::Running {
            return Ok(());
        }
        let look_again = tokio::time::Instant::now() + LOOK_EVERY;
        while let Ok(Some((id, part))) = tokio::time::timeout_at(look_again, streams.next()).await {
            match (jobs.iter().find(|job| job.id == id), part.transpose()?) {
                (Some(job), Some(part)) => output.add(job, part)?,
                (None, Some(_)) => {}
                (_, None) => ended.push(id),
            }
        }
        if !has_more {
            tokio::time::sleep_until(look_again).await;
        }
    }
}

/// A job's id, and the name of one of its logs.
type Key = (String, String);

struct Output {
    mission: Mission,
    raw: bool,
    /// With `--json`: the document's entries so far.
    document: Option<BufWriter<std::fs::File>>,
    /// Of each log that has begun: what is not yet a whole line, and its transcript if it has events.
    logs: HashMap<Key, (Vec<u8>, Option<Reader>)>,
    /// The log under whose heading it writes.
    current: Option<Key>,
}

impl Output {
    fn add(&mut self, job: &JobRecord, LogPart { name, data, .. }: LogPart) -> std::io::Result<()> {
        let key = (job.id.clone(), name);
        if let Some(before) =
            self.current.clone().filter(|current| *current != key && current.0 == job.id)
        {
            self.write(job, &before, true)?;
        }
        let kind = if self.raw { Kind::Command } else { logs::kind(&self.mission, job, &key.1) };
        let begin = || (Vec::new(), kind.has_events().then(|| Reader::new(kind)));
        self.logs.entry(key.clone()).or_insert_with(begin).0.extend(data);
        self.write(job, &key, false)
    }

    /// Writes a log's whole lines, and the rest too if it `has_ended`.
    fn write(&mut self, job: &JobRecord, key: &Key, has_ended: bool) -> std::io::Result<()> {
        let Some((pending, transcript)) = self.logs.get_mut(key) else { return Ok(()) };
        let end = match pending.iter().rposition(|byte| *byte == b'\n') {
            _ if has_ended => pending.len(),
            Some(at) => at + 1,
            None if pending.len() > MAX_LINE_BYTES => pending.len(),
            None => 0,
        };
        let mut lines = String::from_utf8_lossy(pending.drain(..end).as_slice()).into_owned();
        if let Some(transcript) = transcript {
            lines = lines
                .lines()
                .flat_map(|line| transcript.read(line))
                .map(|note| note + "\n")
                .collect();
        }
        if has_ended && lines.is_empty() {
            return Ok(());
        }
        let before = self.current.replace(key.clone());
        let is_new = before.as_ref() != Some(key);
        let Some(document) = &mut self.document else {
            let heading = is_new.then(|| {
                style(format!("== {} ==\n", text::safe(&heading(&self.mission, job, &key.1))))
                    .bold()
            });
            let lines = text::safe_lines(&console::strip_ansi_codes(&lines));
            return ui::unless_reader_left(write!(
                std::io::stdout(),
                "{}{lines}",
                heading.map(|line| line.to_string()).unwrap_or_default()
            ));
        };
        if is_new {
            let [id, task, attempt, name] =
                [&job.id, &job.task_id, &job.attempt_id, &key.1].map(|id| json!(id));
            let separator = if before.is_some() { "\"}," } else { "" };
            write!(
                document,
                "{separator}\n  {{\"jobId\": {id}, \"taskId\": {task}, \"attemptId\": {attempt}, \"name\": {name}, \"text\": \""
            )?;
        }
        let quoted = json!(lines).to_string();
        document.write_all(&quoted.as_bytes()[1..quoted.len() - 1])
    }

    /// Writes what is left of a job's logs, and its failure if it has one.
    fn end(&mut self, job: &JobRecord) -> std::io::Result<()> {
        for key in Vec::from_iter(self.logs.keys().filter(|(id, _)| *id == job.id).cloned()) {
            self.write(job, &key, true)?;
            self.logs.remove(&key);
        }
        let failure = job.result.as_ref().and_then(|result| result.failure.as_ref());
        let Some(failure) = failure.filter(|_| self.document.is_none()) else { return Ok(()) };
        self.current = None;
        let line = format!(
            "== {} failed: {} ==",
            whose(&self.mission, job, &job.attempt_id),
            failure.message
        );
        ui::unless_reader_left(writeln!(std::io::stdout(), "{}", style(text::safe(&line)).red()))
    }

    fn close(self) -> std::io::Result<()> {
        let Some(mut document) = self.document else { return Ok(()) };
        writeln!(document, "{}\n]}}", if self.current.is_some() { "\"}" } else { "" })?;
        document.rewind()?;
        let mut out = std::io::stdout().lock();
        ui::unless_reader_left(write!(
            out,
            r#"{{"missionId": {}, "logs": ["#,
            json!(self.mission.id)
        ))?;
        ui::unless_reader_left(std::io::copy(document.get_mut(), &mut out).map(drop))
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
        JobKind::Screenshots => format!("{}, screenshots", job.attempt_id),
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
