//! The user's own conversations with an agent: one that a race starts from, and one that it hands back.

use std::path::PathBuf;

use prost::Message;
use regatta_agents::{Kind, session};
use regatta_git::Repository;
use regatta_proto::{IncludedFiles, Session};

use crate::client::Client;
use crate::error::{Error, Result};

/// One that has been read from the user's files.
pub struct Conversation {
    kind: Kind,
    id: String,
    files: IncludedFiles,
}

impl Conversation {
    /// `which` is a session's id, an agent, or empty for any. The current session is the one that
    /// this command runs in, or else the one last written in the checkout.
    pub fn find(which: &str, checkout: Option<&Repository>) -> Result<Self> {
        let (env, which) = (crate::home::environment(), which.trim().to_lowercase());
        let is_id = session::is_id(&which);
        let kinds = Kind::ALL.into_iter().filter(|kind| kind.has_sessions());
        let kinds: Vec<Kind> =
            kinds.filter(|kind| is_id || which.is_empty() || kind.name() == which).collect();
        if kinds.is_empty() {
            return Err(Error::bad_input(format!(
                "`{which}` is neither a session's id, nor `claude` or `codex`"
            ))
            .with_hint("give --from-session alone for your current conversation"));
        }
        let homes: Vec<(Kind, PathBuf)> =
            kinds.iter().filter_map(|kind| Some((*kind, kind.users_home(&env)?))).collect();
        let place = checkout
            .map_or_else(std::env::current_dir, |repository| Ok(repository.root.clone()))?;
        let named = |kind| if is_id { Some(which.clone()) } else { session::current(kind, &env) };
        let mut wanted: Vec<_> =
            homes.iter().filter_map(|home| Some((home, named(home.0)?))).collect();
        if wanted.is_empty() {
            let dated = homes
                .iter()
                .filter_map(|home| Some((home, session::latest(home.0, &home.1, &place)?)));
            wanted
                .extend(dated.max_by_key(|(_, (time, _))| *time).map(|(home, (_, id))| (home, id)));
        }
        for ((kind, home), id) in &wanted {
            let too_large = |error| {
                Error::bad_input(error)
                    .with_hint("start a shorter one, or put what matters in the task")
            };
            if let Some(files) = session::collect(*kind, home, id).map_err(too_large)? {
                return Ok(Self { kind: *kind, id: id.clone(), files });
            }
        }
        let message = match wanted.first() {
            Some((_, id)) => format!("there is no saved conversation {id}"),
            None => format!("there is no saved conversation in {}", place.display()),
        };
        Err(Error::bad_input(message)
            .with_hint("talk to Claude Code or Codex there first, or give --from-session=ID"))
    }

    /// Puts it in the ledger, sealed.
    pub async fn store(self, client: &Client) -> Result<Session> {
        let (sealed, key) = client.blobs().upload_sealed(self.files.encode_to_vec()).await?;
        Ok(Session {
            agent: self.kind.name().to_owned(),
            id: self.id,
            folder: String::new(),
            sealed: Some(sealed),
            key,
        })
    }
}

/// Puts a job's conversation among the user's own, and returns the command that takes it up.
pub async fn adopt(client: &Client, session: &Session, checkout: &Repository) -> Result<String> {
    let unusable = || Error::failed("the conversation is not one that this version can hand over");
    let kind = Kind::named(&session.agent).filter(|kind| kind.has_sessions()).ok_or_else(|| {
        Error::bad_input("only a conversation of Claude Code's or Codex's can be adopted")
            .with_hint("`regatta continue` goes on with this one")
    })?;
    session::is_id(&session.id).then_some(()).ok_or_else(unusable)?;
    let home = kind.users_home(&crate::home::environment()).ok_or_else(unusable)?;
    let content = client
        .blobs()
        .download_sealed(&session.sealed.clone().unwrap_or_default(), &session.key)
        .await?;
    let files = IncludedFiles::decode(&*content).map_err(|_| unusable())?;
    session::hand_over(kind, &home, &files, &session.folder, &checkout.root)?;
    Ok(format!(
        "{} {} {}",
        kind.program(),
        if kind == Kind::Claude { "--resume" } else { "resume" },
        session.id
    ))
}
