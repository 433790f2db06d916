//! Lends a job a copy of the user's login, so that it can refresh that and reach nothing beside it.
//! Whichever side is refreshed first is copied to the other.

use std::io;
use std::path::{Path, PathBuf};

use regatta_agents::{Kind, Login};
use regatta_launcher::Process;
use regatta_runtime::FileLock;

use crate::{Settings, files};

pub struct LentLogin {
    users: Login,
    copy: PathBuf,
    /// Where jobs share a copy: its folder, and the lock that they share while they use it.
    shared: Option<(PathBuf, FileLock)>,
}

impl LentLogin {
    /// Has `process`, whose agent's home is `home`, use a copy if it needs one.
    pub async fn lend(
        kind: Kind,
        login: Option<Login>,
        settings: &Settings,
        home: &Path,
        process: &mut Process,
    ) -> io::Result<Option<Self>> {
        let Some(users) = login else { return Ok(None) };
        let own = home.join(users.file_name);
        let lent = match (kind, &process.sandbox) {
            (Kind::Claude, None) => return Ok(None),
            // Its runs take turns to refresh by locks beside the file, so they have to share a folder.
            (Kind::Claude, Some(_)) => {
                let folder = settings.folder.join("claude-login-copy");
                let lock = FileLock::shared(&folder.with_extension("lock")).await?;
                let copy = folder.join(users.file_name);
                fs_err::create_dir_all(&folder)?;
                files::remove(&own)?;
                fs_err::os::unix::fs::symlink(&copy, own)?;
                process.env.insert(Login::CLAUDES_FOLDER.to_owned(), folder.clone().into());
                process.allow_writing([folder.clone()]);
                Self { users, copy, shared: Some((folder, lock)) }
            }
            _ => Self { users, copy: own, shared: None },
        };
        // An earlier job may have spoilt it.
        if files::small_text(&lent.copy).is_none_or(|copy| Login::expiry(&copy).is_none()) {
            files::remove(&lent.copy)?;
        }
        lent.bring_into_step().map(|()| Some(lent))
    }

    /// A refresh token works once, so the side that has not used it must learn the next one soon.
    pub async fn keep_in_step_during<T>(self, run: impl Future<Output = T>) -> T {
        let mut run = std::pin::pin!(run);
        loop {
            if let Ok(outcome) = tokio::time::timeout(self.users.read_interval(), &mut run).await {
                return outcome;
            }
            if let Err(error) = self.bring_into_step() {
                tracing::warn!(%error, "failed to copy a login");
            }
        }
    }

    fn bring_into_step(&self) -> io::Result<()> {
        let Some(users) = self.users.read() else { return Ok(()) };
        let Some(copy) = files::small_text(&self.copy) else {
            return files::replace(&self.copy, users.as_bytes());
        };
        if let Some(newer) = Login::refreshed(&users, &copy) {
            self.users.write(&newer)?;
        }
        Login::refreshed(&copy, &users)
            .map_or(Ok(()), |newer| files::replace(&self.copy, newer.as_bytes()))
    }

    /// The last job to leave deletes the copy, unless that would lose a refresh.
    fn give_back(&mut self) -> io::Result<()> {
        self.bring_into_step()?;
        let Some((folder, lock)) = self.shared.take() else { return files::remove(&self.copy) };
        drop(lock);
        let alone = FileLock::try_exclusive(&folder.with_extension("lock"))?;
        alone.as_ref().map_or(Ok(()), |_| files::remove(&folder))
    }
}

impl Drop for LentLogin {
    fn drop(&mut self) {
        if let Err(error) = self.give_back() {
            tracing::warn!(%error, "failed to give a login back");
        }
    }
}
