use regatta_proto::worker_host_service_client::WorkerHostServiceClient;
use regatta_proto::{AttemptSpec, ContinueMissionRequest, SetUpFolderRequest};

use crate::context::Context;
use crate::follow::Follower;
use crate::interrupts::Interrupts;
use regatta_client::candidate_copy::CandidateCopy;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::forms;
use regatta_client::home::Home;
use regatta_client::lineup;
use regatta_client::origin::Origin;
use regatta_client::selection::Selection;
use regatta_client::{preview, status};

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
    if mission.graph.is_some() || task.verdict.is_none() || status::is_over(&mission) {
        return Err(Error::bad_input("only a race that has its verdict, and has not landed or ended, can take another candidate")
            .with_hint(format!("`regatta take {} {}` puts the change in your checkout", mission.id, named)));
    }
    let origin = Origin::of(&mission).await?;
    let config = context.config(origin.checkout().map(|repository| repository.root.as_path()))?;
    let shells = Home::open()?.path().join("shells");
    fs_err::create_dir_all(&shells)?;
    let outer = tempfile::Builder::new().prefix(&format!("{}-", attempt.id)).tempdir_in(shells)?;
    let job = preview::job(&context.options(), &config, &mission, task).await?;
    if !job.setup.is_empty() {
        context.printer.note("Running the setup…");
    }
    let request = SetUpFolderRequest {
        job: Some(job),
        candidate: attempt.candidate.clone(),
        folder: outer.path().display().to_string(),
    };
    let set_up = WorkerHostServiceClient::new(context.own_host(&client).await?)
        .set_up_folder(request)
        .await?
        .into_inner();
    set_up.failure.iter().for_each(|failure| context.printer.warning(&failure.message));
    let copy = CandidateCopy::open(&client, &origin, &mission, attempt, outer.path(), &set_up.made)
        .await?;

    // From here on it has the user's work, and so outlives any failure.
    let (outer, folder) = (outer.keep(), &copy.root);
    let kept = |error: Error| {
        let hint = format!("your work is kept in {}; {}", folder.display(), error.hint);
        error.with_hint(hint.trim_end_matches("; "))
    };
    let _left_to_the_shell = Interrupts::catch()?;
    let program = std::env::var_os("SHELL").unwrap_or("sh".into());
    let mut shell = tokio::process::Command::new(&program);
    match &args.command {
        Some(command) => drop(shell.args(["-c", command]).stdout(std::io::stderr())),
        None => context.printer.note(&format!("This is a copy of {}, and your shell is outside the sandbox. `exit` enters your changes in the race.", attempt.id)),
    }
    let started = shell.current_dir(folder).env("REGATTA_SHELL", &attempt.id).spawn();
    let mut shell = started.or_else(|error| {
        fs_err::remove_dir_all(&outer)?;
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
        let Some(diff) = copy.diff_if_edited().await? else { return Ok(None) };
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
    if copy.has_other_work().await {
        let place = folder.display();
        context
            .printer
            .note(&format!("{place} is kept, for your work in a stash or another branch."));
    } else if let Err(error) = fs_err::remove_dir_all(&outer) {
        context.printer.warning(&error.to_string());
    }
    let Some(mission) = entered else {
        context.printer.result(&mission, "Nothing was changed, so the race stays as it is.");
        return Ok(Exit::Success);
    };
    context.printer.note(&format!("Your changes join the race as {id}."));
    follower.finish(mission).await
}
