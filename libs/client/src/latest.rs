//! The mission that a person names, or that a command is about when it is given none.
//!
//! The latter is the last one which this terminal or agent session started in this repository, or else the
//! repository's newest. Outside a repository, it is the last that the session started anywhere.

use std::path::PathBuf;

use regatta_agents::{Kind, session};
use regatta_git::Repository;
use regatta_proto::{ListMissionsRequest, Mission};
use regatta_runtime::ids;
use tonic::Code;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::home::Home;

/// Stands for that mission in place of an id.
pub const WORD: &str = "latest";
pub(crate) const FOLDER: &str = "latest";

/// The two words of `[ID] WORD`. Clap's own way to leave the first out fails if a flag is between them.
pub fn unless_given(first: String, second: Option<String>) -> (String, String) {
    match second {
        Some(second) => (first, second),
        None => (WORD.to_owned(), first),
    }
}

impl Client {
    /// The mission that a person names: by its id or the start of that, by its branch, or as `latest`.
    pub async fn mission(&self, given: &str) -> Result<Mission> {
        let given = given.strip_prefix("regatta/").unwrap_or(given);
        if given == WORD {
            return find(self).await;
        }
        if given.len() <= 2 && given.parse::<u8>().is_ok() {
            return Err(Error::bad_input(format!(
                "`{given}` is an attempt's number, and no mission"
            ))
            .with_hint(format!("name the mission before it, as in `latest {given}`")));
        }
        let unknown = match self.mission_by_id(given).await {
            Err(status) if status.code() == Code::NotFound && !given.is_empty() => status,
            found => return Ok(found?),
        };
        let like = ListMissionsRequest { id_prefix: given.to_owned(), ..Default::default() };
        match &self.missions_like(like, 6).await?[..] {
            [] => Err(unknown.into()),
            [only] => Ok(self.mission_by_id(&only.id).await?),
            several => {
                let ids: Vec<&str> = several.iter().map(|mission| mission.id.as_str()).collect();
                Err(Error::bad_input(format!(
                    "several missions start with `{given}`: {}",
                    ids.join(", ")
                ))
                .with_hint("give more of the id"))
            }
        }
    }

    /// The mission that `text` is to be sent to. An id that was given without a text must not become one.
    pub async fn addressee(&self, given: &str, text: &str) -> Result<Mission> {
        let could_be_id = given == WORD && text.len() > 3 && !text.contains(' ');
        if could_be_id && self.mission(text).await.is_ok() {
            return Err(Error::bad_input(format!(
                "`{text}` is a mission, and there is nothing to tell it"
            ))
            .with_hint("give the text after it"));
        }
        self.mission(given).await
    }
}

/// Without a home to note it in, the repository's newest still holds.
pub fn remember(mission: &Mission) {
    let place = mission.spec.as_ref().map_or("", |spec| spec.source().place());
    let write = |file: PathBuf, note: &[u8]| {
        let _ = file.parent().map(fs_err::create_dir_all);
        let _ = fs_err::write(file, note);
    };
    notes([place, ""]).into_iter().flatten().for_each(|file| write(file, mission.id.as_bytes()));
    let elsewhere = std::env::current_dir().ok().filter(|folder| !folder.starts_with(place));
    if let Some((file, folder)) = start_note(&mission.id).zip(elsewhere) {
        write(file, folder.as_os_str().as_encoded_bytes());
    }
}

/// The folder that a mission was started in, if that was outside its repository.
pub(crate) fn started_in(mission_id: &str) -> Option<PathBuf> {
    Some(fs_err::read_to_string(start_note(mission_id)?).ok()?.into())
}

fn start_note(mission_id: &str) -> Option<PathBuf> {
    Some(Home::open().ok()?.path().join(FOLDER).join(ids::sha256(mission_id)))
}

/// The mission that is meant here and now.
pub async fn find(client: &Client) -> Result<Mission> {
    let here = Repository::discover(".".as_ref()).await.ok();
    let repository =
        here.map(|repository| repository.root.display().to_string()).unwrap_or_default();
    if let Some(id) = notes([&repository]).and_then(|[file]| fs_err::read_to_string(file).ok()) {
        match client.mission_by_id(&id).await {
            // It may be on another server.
            Err(status) if status.code() == Code::NotFound => {}
            found => return Ok(found?),
        }
    }
    let hint = "start one with `regatta race`, or give an id from `regatta list`";
    if repository.is_empty() {
        let message = "this is no repository, and no mission was started from this terminal";
        return Err(Error::bad_input(message).with_hint(hint));
    }
    let none = Error::bad_input(format!("{repository} has no mission yet")).with_hint(hint);
    let like = ListMissionsRequest { repository, ..Default::default() };
    let newest = client.missions_like(like, 1).await?.pop().ok_or(none)?;
    Ok(client.mission_by_id(&newest.id).await?)
}

/// An agent starts each command in a new session of the system's, so its own id comes first.
fn notes<const N: usize>(places: [&str; N]) -> Option<[PathBuf; N]> {
    let env = crate::home::environment();
    let agents = Kind::ALL.into_iter().find_map(|kind| session::current(kind, &env));
    let session = agents.or_else(terminal)?;
    let folder = Home::open().ok()?.path().join(FOLDER);
    Some(places.map(|place| folder.join(ids::sha256(format!("{session} {place}")))))
}

/// A session's number is used again, so on Linux its leader's start and the boot go with it.
fn terminal() -> Option<String> {
    let read = |file: &str| fs_err::read_to_string(file).unwrap_or_default();
    // Counted from after the name, as in proc_pid_stat(5).
    let field = |process: &str, index| {
        let stat = read(&format!("/proc/{process}/stat"));
        Some(stat.rsplit(')').next()?.split_whitespace().nth(index)?.to_owned())
    };
    // In a container the number can be 0, which rustix takes for impossible.
    let leader = match cfg!(target_os = "linux") {
        true => field("self", 3)?,
        false => rustix::process::getsid(None).ok()?.as_raw_nonzero().to_string(),
    };
    let start = field(&leader, 19).unwrap_or_default();
    Some(format!("{leader} {start} {}", read("/proc/sys/kernel/random/boot_id")))
}
