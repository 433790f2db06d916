//! What the doctor finds of the repository, its settings and its checks.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{AttemptSpec, CheckResult, MissionState, Patch, TaskSpec, time};

use super::Finding;
use crate::context::Context;
use crate::follow::Follower;
use crate::ui::text;
use regatta_client::client::Client;
use regatta_client::config::{Config, List};
use regatta_client::draft::{Prompt, RaceRequest, Start};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::lineup::Entry;
use regatta_client::origin;
use regatta_client::submission::Submission;

/// Reads the repository and its settings; none if a race could not start from them.
pub async fn open(race: &RaceRequest, findings: &mut Vec<Finding>) -> Option<Submission> {
    let opened = async {
        let Start { origin, mut base, mut config, checkout, .. } =
            race.mission.start(Config::default()).await?;
        let place = origin.checkout().map(|repository| repository.root.display().to_string());
        let place = place.or(race.mission.repo.clone()).unwrap_or_default();
        findings.push(Finding::ok("repository", format!("{place} at {}", text::short(&base))));
        if let Some(repository) = checkout.filter(|_| race.include_dirty) {
            base = origin::snapshot(&repository).await?.unwrap_or(base);
        }
        if !race.entries.is_empty() {
            let agents = race.entries.iter().filter_map(|entry| {
                if let Entry::Agent(name) = entry { Some(name.clone()) } else { None }
            });
            config.agents = List::given(agents.collect());
        }
        if let Some(git) = origin.checkout().map(|repository| repository.git())
            && git.uses_lfs(&base).await?
        {
            git.require_lfs().await.map_err(|error| Error::from(error).in_field("repo"))?;
        }
        if let Some(warning) = origin.empty_submodules(&base).await? {
            findings.push(Finding::warning(
                "submodules",
                warning,
                "run `git submodule update --init --recursive`",
            ));
        }
        Submission::here(origin, base, config).await
    };
    let opened = opened.await;
    let subject = |error: &Error| if error.field.is_some() { "repository" } else { "settings" };
    opened.map_err(|error| findings.push(Finding::from_error(subject(&error), error))).ok()
}

/// Says why the race would be refused, as it would be for a budget that is too small.
pub async fn terms(client: &Client, mut race: RaceRequest) -> Result<()> {
    race.prompt.get_or_insert(Prompt::Text("Any task".to_owned()));
    let draft = race.draft(async { Ok(client.clone()) }).await?;
    Ok(client.scheduler().preview_mission(draft.request).await.map(drop)?)
}

/// Runs the setup and the checks on the base as a race would, in a mission whose one entrant is an empty
/// patch. No list has that mission, but `regatta logs` can show its output.
pub async fn checks(
    context: &Context,
    client: Client,
    submission: &Submission,
    flags: &Config,
) -> Result<Vec<Finding>> {
    if submission.checks().is_empty() {
        let remedy = "set `checks` in regatta.toml, which `regatta init` writes";
        return Ok(vec![Finding::warning(
            "checks",
            "none is set or found, so no candidate can be verified",
            remedy,
        )]);
    }
    let patch =
        Patch { name: "no change".to_owned(), diff: Some(client.blobs().upload_bytes(&[]).await?) };
    let attempt = AttemptSpec {
        id: "base".to_owned(),
        entrant: Some(Entrant::Patch(patch)),
        ..AttemptSpec::default()
    };
    let task = TaskSpec {
        prompt: "Doctor: check the base".to_owned(),
        attempts: vec![attempt],
        ..TaskSpec::default()
    };
    let mut request =
        submission.request(&client, vec![task], flags, context.server().is_some()).await?;
    let spec = request.spec.get_or_insert_default();
    (spec.await_base, spec.unlisted, spec.policy, spec.preview) = (true, true, None, None);

    context.printer.note("Running the checks on the base, in a clean worktree…");
    let mut follower = Follower::new(context, client)?.quiet();
    let mission = follower.client.scheduler().submit_mission(request).await?.into_inner();
    let mission = follower.wait(mission).await?;
    if mission.state() == MissionState::Interrupted {
        return Err(Error::new(Exit::Interrupted, "interrupted"));
    }
    let scorecard = mission.tasks[0].base_scorecard.clone().unwrap_or_default();
    let logs = format!("`regatta logs {}` shows the output", mission.id);
    if let Some(failure) = mission.hold.or(scorecard.failure) {
        let remedy = if failure.hint.is_empty() { logs } else { failure.hint };
        let remedy = remedy.replace("`regatta logs`", &format!("`regatta logs {}`", mission.id));
        return Ok(vec![Finding::failed("checks", failure.message, remedy)]);
    }
    let finding = |check: &CheckResult| {
        let (command, took) = (&check.command, text::duration(time::to_std(check.duration)));
        if check.passed {
            return Finding::ok("check", format!("`{command}` passes on the base, in {took}"));
        }
        if check.timed_out {
            return Finding::failed(
                "check",
                format!("`{command}` timed out on the base"),
                "raise `check_timeout`",
            );
        }
        let remedy = format!(
            "{logs}; if it passes in your checkout, it may need a `setup`, a file in .worktreeinclude, or `env`"
        );
        Finding::failed(
            "check",
            format!("`{command}` fails on the base{}", text::last_words(&check.last_line)),
            remedy,
        )
    };
    let setup = mission.spec.iter().map(|spec| &spec.setup).filter(|setup| !setup.is_empty());
    let setup =
        setup.map(|setup| Finding::ok("setup", format!("`{setup}` runs in each worktree first")));
    Ok(setup.chain(scorecard.checks.iter().map(finding)).collect())
}
