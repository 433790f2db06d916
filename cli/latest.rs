//! The mission that a command is about when it is given none.
//!
//! That is the last one which this terminal or agent session started in this repository, or else the
//! repository's newest. Outside a repository, any will do.

use std::path::PathBuf;

use regatta_agents::{Kind, session};
use regatta_git::Repository;
use regatta_proto::{ListMissionsRequest, Mission};
use regatta_runtime::ids;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::services;

pub const WORD: &str = "latest";
pub const FOLDER: &str = "latest";

/// Without a home to note it in, the repository's newest still holds.
pub fn remember(mission: &Mission) {
    let place = mission.spec.as_ref().map_or("", |spec| spec.source().place());
    for file in [place, ""].into_iter().filter_map(note) {
        let _ = file.parent().map(fs_err::create_dir_all);
        let _ = fs_err::write(file, &mission.id);
    }
}

pub async fn find(client: &Client) -> Result<Mission> {
    let here = Repository::discover(".".as_ref()).await.ok();
    let repository = here.map(|it| it.root.display().to_string()).unwrap_or_default();
    // The note may be of a mission on another server.
    if let Some(id) = note(&repository).and_then(|file| fs_err::read_to_string(file).ok())
        && let Ok(mission) = client.mission_by_id(&id).await
    {
        return Ok(mission);
    }
    let like = ListMissionsRequest { repository: repository.clone(), ..Default::default() };
    let Some(newest) = client.missions_like(like, 1).await?.pop() else {
        let message = if repository.is_empty() {
            "there is no mission yet".to_owned()
        } else {
            format!("{repository} has no mission yet")
        };
        return Err(Error::bad_input(message)
            .with_hint("start one with `regatta race`, or give an id from `regatta list`"));
    };
    Ok(client.mission_by_id(&newest.id).await?)
}

/// An agent starts each command in a new session of the system's, so its own id comes first.
fn note(place: &str) -> Option<PathBuf> {
    let env = services::environment();
    let agents = Kind::ALL.into_iter().find_map(|kind| session::current(kind, &env));
    let session = agents
        .or_else(|| Some(rustix::process::getsid(None).ok()?.as_raw_nonzero().to_string()))?;
    Some(Home::open().ok()?.path().join(FOLDER).join(ids::sha256(format!("{session} {place}"))))
}
