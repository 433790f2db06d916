//! Moves a branch by compare-and-swap, together with the checkout that it is on.

use std::time::Duration;

use regatta_git::{Error, Git, Repository};
use regatta_proto::Failure;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::files::{self, held};

/// How long to wait for another command that has the branch locked.
const LOCK_WAIT: Duration = Duration::from_secs(5);

pub enum Move {
    Done,
    /// The branch is no longer where it was.
    Overtaken,
    Held(Failure),
}

pub async fn tip(git: &Git, branch: &str) -> crate::error::Result<String> {
    let name = format!("refs/heads/{branch}");
    let well_formed = git.command(["check-ref-format", &name]).answer().await?.is_some();
    let unknown = || {
        crate::error::Error::bad_input(format!("there is no branch `{branch}`"))
            .with_hint("name the branch to land on with --target")
    };
    git.commit(&name).await?.filter(|_| well_formed).ok_or_else(unknown)
}

/// Moves `branch` from one commit to the next. Uncommitted work stays as it is, or nothing moves.
pub async fn advance(
    repository: &Repository,
    branch: &str,
    from: &str,
    to: &str,
) -> Result<Move, Error> {
    let name = format!("refs/heads/{branch}");
    let checkout = repository.checkout_of(branch).await?;
    let git = checkout.as_ref().map_or(repository.git(), Git::user);

    // The ref stays locked while the files are updated, and is let go unchanged if this process dies.
    let locking =
        git.clone().with_config("core.filesRefLockTimeout", LOCK_WAIT.as_millis().to_string());
    let mut transaction =
        locking.command(["update-ref", "-m", "regatta: land", "--stdin"]).spawn()?;
    let mut orders = transaction.stdin.take().expect("standard input is piped");
    let mut replies =
        BufReader::new(transaction.stdout.take().expect("standard output is piped")).lines();
    orders.write_all(format!("start\nupdate {name} {to} {from}\nprepare\n").as_bytes()).await?;
    let locked = replies.next_line().await?.is_some() && replies.next_line().await?.is_some();
    let hold = match &checkout {
        _ if !locked => Ok(None),
        _ if is_being_rebased(repository, &name) => {
            Ok(Some(held(format!("{branch} is in the middle of a rebase"), "finish or abort it")))
        }
        Some(checkout) => files::update(checkout, from, to).await,
        None => Ok(None),
    };
    if locked && matches!(hold, Ok(None)) {
        orders.write_all(b"commit\n").await?;
    }
    drop(orders);
    let output = transaction.wait_with_output().await?;

    match hold? {
        Some(hold) => Ok(Move::Held(hold)),
        None if output.status.success() => Ok(Move::Done),
        None if git.commit(&name).await?.as_deref() != Some(from) => Ok(Move::Overtaken),
        None => Err(Error::failed("update-ref", &String::from_utf8_lossy(&output.stderr))),
    }
}

/// During a rebase no checkout is on the branch, yet moving it would be undone or end in a conflict.
fn is_being_rebased(repository: &Repository, name: &str) -> bool {
    let linked =
        fs_err::read_dir(repository.common_dir.join("worktrees")).into_iter().flatten().flatten();
    let git_dirs = linked.map(|entry| entry.path()).chain([repository.common_dir.clone()]);
    let mut records = git_dirs.flat_map(|dir| {
        ["rebase-merge/head-name", "rebase-apply/head-name"].map(|file| dir.join(file))
    });
    records.any(|record| fs_err::read_to_string(record).is_ok_and(|rebased| rebased.trim() == name))
}
