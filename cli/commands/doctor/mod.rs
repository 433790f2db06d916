mod machine;
mod repository;

use console::style;
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::services;
use crate::ui::text;
use regatta_client::draft::RaceRequest;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::home::Home;
use regatta_client::lineup::Entry;

/// Check that a race can run here, without calling a model; it takes the flags of `race`
#[derive(clap::Args)]
pub struct Args {
    /// Do not run the setup and the checks
    #[arg(long)]
    skip_checks: bool,
    #[command(flatten)]
    race: super::race::Args,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    status: Status,
    detail: String,
    /// Empty if all is well.
    remedy: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (race, mut findings) = (args.race.request(context)?, vec![machine::git().await]);
    if findings[0].status != Status::Failed
        && let Err(error) = examine(context, race, args.skip_checks, &mut findings).await
    {
        if error.exit == Exit::Interrupted {
            return Err(error);
        }
        findings.push(Finding::from_error("regatta", error));
    }
    let failures = findings.iter().filter(|finding| finding.status == Status::Failed).count();
    let mut lines: Vec<String> = findings.iter().map(Finding::render).collect();
    lines.push(match failures {
        0 => "\nReady to race.".to_owned(),
        _ => format!("\n{} to put right.", text::count(failures, "thing")),
    });
    context.printer.result(&json!({"ok": failures == 0, "findings": findings}), &lines.join("\n"));
    Ok(if failures == 0 { Exit::Success } else { Exit::NoResult })
}

async fn examine(
    context: &mut Context,
    race: RaceRequest,
    skip_checks: bool,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let submission = repository::open(&race, findings).await;
    let client = context.connect().await?;
    let config = submission.as_ref().map(|submission| &submission.config);
    let repository = submission.as_ref().and_then(|submission| submission.origin.checkout());
    let host = match context.server() {
        Some(_) => None,
        None => {
            let (home, config) = (Home::open()?, context.config(None)?);
            Some(services::own_host_settings(&home, config)?)
        }
    };
    // Ready-made candidates alone need no agent to be installed.
    if race.entries.is_empty() || race.entries.iter().any(|entry| matches!(entry, Entry::Agent(_)))
    {
        findings.extend(machine::agents(&client, config, host.as_ref(), repository).await?);
    }
    // An image takes the place of the system's sandbox, and the checks try it.
    let has_image = config.is_some_and(|config| config.image.is_some());
    findings.push(machine::sandbox(&client, host.as_ref().filter(|_| !has_image)).await?);
    if host.is_some() {
        findings.push(machine::disk(&context.config(None)?)?);
    }
    let flags = race.mission.settings.clone();
    // Any other failure would be told of a second time.
    if findings.iter().all(|finding| finding.status != Status::Failed) {
        findings.extend(
            repository::terms(&client, race)
                .await
                .err()
                .map(|error| Finding::from_error("race", error)),
        );
    }
    if let Some(submission) = submission.filter(|_| !skip_checks) {
        findings.extend(repository::checks(context, client, &submission, &flags).await?);
    }
    Ok(())
}

impl Finding {
    fn ok(subject: &str, detail: impl Into<String>) -> Self {
        Self {
            subject: subject.to_owned(),
            status: Status::Ok,
            detail: detail.into(),
            remedy: String::new(),
        }
    }

    fn warning(subject: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Warning, remedy: remedy.into(), ..Self::ok(subject, detail) }
    }

    fn failed(subject: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(subject, detail, remedy) }
    }

    fn from_error(subject: &str, error: Error) -> Self {
        Self::failed(subject, error.message, error.hint)
    }

    fn render(&self) -> String {
        let status = match self.status {
            Status::Ok => style("ok     ").green(),
            Status::Warning => style("warning").yellow(),
            Status::Failed => style("failed ").red().bold(),
        };
        let line = format!("{status}  {:12}{}", self.subject, text::safe(&self.detail));
        match self.remedy.as_str() {
            "" => line,
            remedy => format!("{line}\n{:21}{} {}", "", style("hint:").cyan(), text::safe(remedy)),
        }
    }
}
