use regatta_git::Repository;

use crate::client;
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::ui::text;

/// Apply a candidate to the checkout as uncommitted changes: all of it, or nothing
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
    /// The attempt, by id or number [default: the winner]
    attempt: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let id = &mission.id;
    let attempt = match args.attempt {
        Some(given) => client::attempt(&mission, &given)?,
        None => mission.winner().ok_or_else(|| {
            Error::new(Exit::NoResult, format!("mission {id} has no winner"))
                .with_hint(format!("name an attempt: `regatta take {id} ATTEMPT`"))
        })?,
    };
    let candidate = attempt.candidate.clone().ok_or_else(|| {
        Error::new(Exit::NoResult, format!("{} has no changes to take", attempt.id))
            .with_hint(format!("`regatta show {id}` lists the others"))
    })?;

    // Someone in another worktree of the same repository means that one.
    let origin = client::repository(&mission).await?;
    let here = Repository::discover(".".as_ref())
        .await
        .ok()
        .filter(|here| here.has_checkout && here.common_dir == origin.common_dir);
    let checkout = here.unwrap_or(origin);
    let place = checkout.root.display();
    if !checkout.has_checkout {
        return Err(Error::bad_input(format!("{place} is a bare repository"))
            .with_hint("run this in one of its worktrees"));
    }

    let diff = tempfile::NamedTempFile::new()?;
    client.blobs().download(&candidate.diff.unwrap_or_default(), diff.path()).await?;
    checkout
        .git()
        .command(["apply", "--whitespace=nowarn"])
        .input_file(diff.path())?
        .run()
        .await
        .map_err(|error| {
        Error::new(
            Exit::NoResult,
            format!(
                "{} does not fit the files in {place}, so nothing was changed: {error}",
                attempt.id
            ),
        )
        .with_hint(format!(
            "`regatta diff {id} {} | git apply --3way` merges it, marking conflicts",
            attempt.id
        ))
    })?;
    let change = text::change(candidate.stat.unwrap_or_default());
    context.printer.result(
        &mission,
        &text::safe(&format!(
            "Applied {} to {place} as uncommitted changes: {change}.",
            attempt.id
        )),
    );
    Ok(Exit::Success)
}
