use std::path::Path;

use regatta_git::Git;
use regatta_proto::{Attempt, AttemptSpec, ContinueMissionRequest, Mission, MissionState};

use crate::context::Context;
use crate::follow::Follower;
use crate::interrupts::Interrupts;
use crate::ui;
use regatta_client::client::Client;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::forms;
use regatta_client::home::Home;
use regatta_client::lineup;
use regatta_client::origin::Origin;
use regatta_client::selection::Selection;

/// Open a shell on a candidate; what you change there joins the race as a new one, and all are scored again
#[derive(clap::Args)]
#[command(override_usage = "regatta shell [OPTIONS] [ID] <ATTEMPT>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// The attempt, by id or number
    attempt: Option<String>,
    /// Run this in place of $SHELL; if it fails, nothing joins
    #[arg(long, short, value_name = "CMD")]
    command: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, named) = regatta_client::latest::unless_given(args.id, args.attempt);
    let client = context.connect().await?;
    let mission = client.mission(&mission_id).await?;
    let (task, attempt) = Selection::attempt_of(&mission, &named)?;
    let is_over = ui::has_landed(&mission)
        || matches!(mission.state(), MissionState::Cancelled | MissionState::Abandoned);
    if mission.graph.is_some() || task.verdict.is_none() || is_over {
        return Err(Error::bad_input("only a race that has its verdict, and has not landed or ended, can take another candidate")
            .with_hint(format!("`regatta take {} {}` puts the change in your checkout", mission.id, named)));
    }
    let origin = Origin::of(&mission).await?;
    let config = context.config(origin.checkout().map(|repository| repository.root.as_path()))?;
    let shells = Home::open()?.path().join("shells");
    fs_err::create_dir_all(&shells)?;
    let folder = tempfile::Builder::new().prefix(&format!("{}-", attempt.id)).tempdir_in(shells)?;
    let git = check_out(&client, &origin, &mission, attempt, folder.path()).await?;
    let before = git.tree("HEAD").await?;

    // From here on it has the user's work, and so outlives any failure.
    let folder = folder.keep();
    let kept = |error: Error| {
        let hint = format!("your work is kept in {}; {}", folder.display(), error.hint);
        error.with_hint(hint.trim_end_matches("; "))
    };
    let _left_to_the_shell = Interrupts::catch()?;
    let program = std::env::var_os("SHELL").unwrap_or("sh".into());
    let mut shell = tokio::process::Command::new(&program);
    match &args.command {
        Some(command) => drop(shell.args(["-c", command]).stdout(std::io::stderr())),
        None => context.printer.note(&format!("This is a copy of {}, outside the sandbox and without the setup. `exit` enters your changes in the race.", attempt.id)),
    }
    let started = shell.current_dir(&folder).env("REGATTA_SHELL", &attempt.id).spawn();
    let mut shell = started.or_else(|error| {
        fs_err::remove_dir_all(&folder)?;
        Err(Error::bad_input(format!("the shell {} did not start: {error}", program.display()))
            .with_hint("set SHELL to one that is installed"))
    })?;
    let status = shell.wait().await?;
    if args.command.is_some() && !status.success() {
        return Err(kept(Error::new(Exit::NoResult, format!("the command ended with {status}"))));
    }
    let ids = (1..).map(|nth| {
        format!("{:.30}-edit-{nth}", attempt.id.split("-edit-").next().unwrap_or_default())
    });
    let id = ids
        .into_iter()
        .find(|id| task.attempts.iter().all(|attempt| attempt.id != *id))
        .unwrap_or_default();
    let follower = Follower::new(context, client.clone())?;
    let enter = async {
        git.command(["add", "--all"]).run().await?;
        let after = git.command(["write-tree"]).text().await?;
        if after == before {
            return Ok(None);
        }
        let diff = git
            .command(["diff-tree", "-r", "--binary", "--find-renames", &base_of(&mission), &after])
            .run()
            .await?;
        let entrant =
            lineup::patch(format!("by hand, from {}", attempt.id), &diff, &config, &client).await?;
        let request = ContinueMissionRequest {
            mission_id: mission.id.clone(),
            feedback: format!("An edit of {} by hand.", attempt.id),
            entry: Some(AttemptSpec {
                id: id.clone(),
                entrant: Some(entrant),
                approach: String::new(),
            }),
            ..Default::default()
        };
        forms::go_again(&client, request).await.map(Some)
    };
    let entered = enter.await.map_err(kept)?;
    let elsewhere =
        git.command(["rev-list", "-1", "--all", "--not", "HEAD", "--remotes", "--tags"]);
    if !elsewhere.text().await.is_ok_and(|commit| commit.is_empty()) {
        let place = folder.display();
        context
            .printer
            .note(&format!("{place} is kept, for your work in a stash or another branch."));
    } else if let Err(error) = fs_err::remove_dir_all(&folder) {
        context.printer.warning(&error.to_string());
    }
    let Some(mission) = entered else {
        context.printer.result(&mission, "Nothing was changed, so the race stays as it is.");
        return Ok(Exit::Success);
    };
    context.printer.note(&format!("Your changes join the race as {id}."));
    follower.finish(mission).await
}

fn base_of(mission: &Mission) -> String {
    mission.spec.as_ref().map(|spec| spec.base.clone()).unwrap_or_default()
}

/// A repository of its own at `folder`, with the candidate as a commit on the base.
async fn check_out(
    client: &Client,
    origin: &Origin,
    mission: &Mission,
    attempt: &Attempt,
    folder: &Path,
) -> Result<Git> {
    // The candidate may have attributes that name the user's filters, and they have not read it yet.
    let (git, base) = (Git::isolated(folder), base_of(mission));
    let clone = Git::user(folder).without_hooks().command(["clone", "--quiet", "--no-checkout"]);
    match origin {
        Origin::Checkout(repository) => clone.args(["--shared", "--"]).arg(&repository.root),
        Origin::Url(remote) => clone.args(["--", &remote.url]).attached(),
    }
    .arg(".")
    .run()
    .await?;
    if let Some(repository) = origin.checkout() {
        fs_err::create_dir_all(folder.join(".git/info"))?;
        fs_err::write(folder.join(".git/info/exclude"), repository.excludes().await?)?;
    }
    git.command(["checkout", "--quiet", "--detach", &base]).run().await?;
    if let Some(diff) = attempt.candidate.as_ref().and_then(|candidate| candidate.diff.as_ref()) {
        let file = client.download(diff).await?;
        git.command(["apply", "--index", "--whitespace=nowarn"])
            .input_file(file.path())?
            .run()
            .await
            .map_err(|error| {
                Error::new(
                    Exit::NoResult,
                    format!(
                        "{} does not fit a plain clone, as when it changes a submodule: {error}",
                        attempt.id
                    ),
                )
                .with_hint("`regatta take` puts it in your checkout")
            })?;
        git.command(["commit", "--quiet", "--message", &attempt.id]).run().await?;
    }
    Ok(git)
}
