//! Which repository on this machine a command about a mission acts on: the one that the mission came
//! from, or a copy of that if the user is in one.

use std::path::Path;

use regatta_git::Repository;
use regatta_proto::{GetCallerRequest, Mission, RelocateMissionRequest};

use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::home::Home;
use crate::latest;

/// The checkout that a mission came from. If that is gone, the current one will do if it has the base.
pub async fn checkout_for(mission: &Mission) -> Result<Repository> {
    let spec = mission.spec.clone().unwrap_or_default();
    let (id, base, place) = (&mission.id, &spec.base, spec.source().place());
    let original = match spec.source().url() {
        Some(_) => None,
        None => Repository::discover(Path::new(place)).await.ok(),
    };
    if let Some(original) = &original
        && original.git().commit(base).await?.is_some()
    {
        return Ok(original.clone());
    }
    let apply =
        format!("`regatta diff {id} | git apply --3way` brings the change into any checkout");
    clone_here(base).await?.ok_or_else(|| match original {
        Some(_) => {
            let message = format!("{place} no longer has {base:.10}, the commit that the mission began from: its history was rewritten");
            Error::new(Exit::NoResult, message).with_hint(apply)
        }
        None => Error::failed(format!("the mission's repository, {place}, is not here"))
            .with_hint(format!("put the repository back, or run this in a clone that has the commit {base:.10}; {apply}")),
    })
}

/// The repository around the current folder, if it has this commit and is not one of Regatta's own.
async fn clone_here(commit: &str) -> Result<Option<Repository>> {
    let Ok(here) = Repository::discover(".".as_ref()).await else { return Ok(None) };
    let is_regattas = ["shells", "host"].iter().any(|folder| {
        Home::open().is_ok_and(|home| here.root.starts_with(home.path().join(folder)))
    });
    Ok(here.git().commit(commit).await?.filter(|_| !is_regattas).map(|_| here))
}

/// The repository that the user is in, if that is a copy or a clone of the mission's and so is meant
/// in its place.
pub(super) async fn copy_here(mission: &Mission) -> Result<Option<Repository>> {
    let Some(spec) = mission.spec.as_ref().filter(|spec| spec.source().url().is_none()) else {
        return Ok(None);
    };
    let Some(here) = clone_here(&spec.base).await? else { return Ok(None) };
    let original = checkout_for(mission).await?;
    // Whoever named the other repository from here meant that one.
    let was_named =
        latest::started_in(&mission.id).is_some_and(|folder| folder.starts_with(&here.root));
    Ok(Some(here).filter(|here| !was_named && here.common_dir != original.common_dir))
}

/// Has a mission go on where the user is. Gives the repository, if that is a copy of the mission's.
pub async fn move_here(client: &Client, mission: &mut Mission) -> Result<Option<Repository>> {
    let copy = copy_here(mission).await?;
    let (id, source) = (&mission.id, mission.spec.clone().unwrap_or_default().source().clone());
    let landed = mission.landing.as_ref().map_or("", |landing| &landing.commit);
    // An uploaded source still names the original after a landing in a copy.
    let may_lack_it = !landed.is_empty() && (copy.is_some() || source.upload().is_some());
    if may_lack_it
        && let Ok(repository) = repository_for(copy.as_ref(), mission).await
        && repository.git().commit(landed).await?.is_none()
    {
        let message =
            format!("the mission has landed as {landed:.10}, and this repository lacks that");
        let hint = format!(
            "pull from the repository where it landed, or apply the change here with `regatta take {id}`"
        );
        return Err(Error::bad_input(message).with_hint(hint));
    }
    // A path on the server's machine says nothing about this one.
    if source.path().is_some()
        && client.tokens().get_caller(GetCallerRequest {}).await?.get_ref().local
    {
        let repository = repository_for(copy.as_ref(), mission).await?;
        if relocate(client, &repository, mission).await? {
            *mission = client.mission_by_id(&mission.id).await?;
        }
    }
    Ok(copy)
}

/// The `copy` that [`move_here`] gave, or else the mission's own.
pub(crate) async fn repository_for(
    copy: Option<&Repository>,
    mission: &Mission,
) -> Result<Repository> {
    match copy {
        Some(repository) => Ok(repository.clone()),
        None => checkout_for(mission).await,
    }
}

/// Has hosts read `repository` from now on, if they read the mission's at another path, and says whether they did.
pub(crate) async fn relocate(
    client: &Client,
    repository: &Repository,
    mission: &Mission,
) -> Result<bool> {
    let old = mission.spec.as_ref().and_then(|spec| spec.source().path());
    let has_moved = old.is_some_and(|old| repository.root != *old);
    if has_moved {
        let request = RelocateMissionRequest {
            mission_id: mission.id.clone(),
            path: super::utf8(&repository.root)?,
        };
        client.scheduler().relocate_mission(request).await?;
    }
    Ok(has_moved)
}

/// The files that the user means: those of the copy or the worktree that they are in, or else the mission's.
pub async fn worktree_for(mission: &Mission) -> Result<Repository> {
    let origin = repository_for(copy_here(mission).await?.as_ref(), mission).await?;
    let here = Repository::discover(".".as_ref()).await.ok();
    let checkout = here
        .filter(|here| here.has_checkout && here.common_dir == origin.common_dir)
        .unwrap_or(origin);
    if !checkout.has_checkout {
        return Err(Error::bad_input(format!("{} is a bare repository", checkout.root.display()))
            .with_hint("run this in one of its worktrees"));
    }
    Ok(checkout)
}
