use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regatta_git::{Parcel, Repository, nul_separated};

use crate::context::Context;
use crate::ui::text;
use regatta_client::checkout::{Backup, Paths, name_some, occupants};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::origin;
use regatta_client::selection::Selection;

/// Apply a candidate to the checkout as uncommitted changes: all of it, or nothing
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt, by id or number; for a graph, TASK or TASK/ATTEMPT [default: the result]
    attempt: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let id = &mission.id;
    let selection = Selection::of(&mission, args.attempt.as_deref())?;
    let (name, candidate) = match selection.or_winner() {
        None if mission.graph.is_none() => return Err(Error::no_winner(&mission)),
        None if let Some(task) = selection.task => {
            let hint =
                format!("apply any of its attempts with `regatta take {id} {}/ATTEMPT`", task.id);
            return Err(Error::new(
                Exit::NoResult,
                format!("the task `{}` has no winner", task.id),
            )
            .with_hint(hint));
        }
        None => ("the result".to_owned(), mission.result()),
        Some(attempt) if mission.graph.is_none() => {
            (attempt.id.clone(), attempt.candidate.as_ref())
        }
        Some(attempt) => (args.attempt.clone().unwrap_or_default(), attempt.candidate.as_ref()),
    };
    let candidate = candidate
        .filter(|candidate| candidate.stat.is_some_and(|stat| stat.files > 0))
        .cloned()
        .ok_or_else(|| {
            Error::new(Exit::NoResult, format!("{name} has no changes to take"))
                .with_hint(format!("`regatta show {id}` lists the others"))
        })?;

    let checkout = origin::worktree_for(&mission).await?;
    let place = checkout.root.display();
    if !candidate.lfs_files.is_empty() {
        let objects = client.objects_of(&candidate).await?;
        checkout
            .receive_lfs_files(Parcel { candidate: &candidate, folder: objects.path() })
            .await?;
    }
    let diff = client.download(&candidate.diff.unwrap_or_default()).await?;
    if let Some(cause) = apply(&checkout, diff.path()).await? {
        let message =
            format!("{name} does not fit the files in {place}, so nothing was changed: {cause}");
        let which = selection.task.map(|_| format!(" {name}")).unwrap_or_default();
        let hint =
            format!("`regatta diff {id}{which} | git apply --3way` merges it, marking conflicts");
        return Err(Error::new(Exit::NoResult, message).with_hint(hint));
    }
    let change = text::change(candidate.stat.unwrap_or_default());
    context.printer.result(
        &mission,
        &text::safe(&format!("Applied {name} to {place} as uncommitted changes: {change}.")),
    );
    Ok(Exit::Success)
}

/// Applies a diff, or leaves the files as they were and says why.
async fn apply(checkout: &Repository, diff: &Path) -> Result<Option<String>> {
    let apply = |options: &[&str]| {
        checkout
            .git()
            .command([&["apply", "--whitespace=nowarn"], options].concat())
            .input_file(diff)
    };
    let mut touched = Paths::new();
    // Only the reverse has a rename's old name.
    for options in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let counts = apply(options)?.run().await?;
        let paths = nul_separated(&counts)
            .filter_map(|entry| entry.as_bytes().splitn(3, |byte| *byte == b'\t').nth(2));
        touched.extend(paths.map(|path| OsStr::from_bytes(path).into()));
    }
    let in_the_way = &occupants(&checkout.root, &touched)? - &touched;
    if !in_the_way.is_empty() {
        return Ok(Some(format!("it would displace {}", name_some(&in_the_way))));
    }
    let entries = checkout.git().command(["ls-files", "-t", "-z"]).run().await?;
    let skipped = nul_separated(&entries).filter_map(|entry| entry.as_bytes().strip_prefix(b"S "));
    let absent = skipped.map(|path| Path::new(OsStr::from_bytes(path)).to_owned());
    let absent: Paths = absent
        .filter(|path| touched.contains(path) && !checkout.root.join(path).exists())
        .collect();
    if !absent.is_empty() {
        let cause =
            format!("it changes files outside your sparse checkout: {}", name_some(&absent));
        return Err(Error::new(Exit::NoResult, cause)
            .with_hint("add their folders with `git sparse-checkout add`, or land it"));
    }
    if let Err(error) = apply(&["--check"])?.run().await {
        let present = apply(&["--check", "--reverse"])?.run().await.is_ok();
        return Ok(Some(if present {
            "they already have this change".to_owned()
        } else {
            error.to_string()
        }));
    }
    let backup = Backup::take(&checkout.root, touched)?;
    let Err(error) = apply(&[])?.run().await else { return Ok(None) };
    backup.restore()?;
    Ok(Some(error.to_string()))
}
