//! Lends Claude Code's login to sandboxed jobs. It refreshes that by replacing the file and takes
//! locks beside it, which takes a whole folder, and the user's has their hooks and conversations.
//! So jobs share a folder with a copy, and whichever side is refreshed first is copied to the other.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_agents::Login;
use regatta_launcher::Process;
use regatta_runtime::FileLock;

use crate::files;

const COMPARE_EVERY: Duration = Duration::from_millis(200);

pub struct LentLogin {
    users: PathBuf,
    folder: PathBuf,
    copy: PathBuf,
    /// Shared by the jobs that use the copy.
    in_use: Option<FileLock>,
}

impl LentLogin {
    /// Has `process`, whose agent's home is `home`, use the copy in `folder`.
    pub async fn lend(
        login: &Login,
        folder: PathBuf,
        home: &Path,
        process: &mut Process,
    ) -> io::Result<Self> {
        let name = login.path().file_name().unwrap_or_default();
        let lent = Self {
            users: fs_err::canonicalize(login.path())?,
            copy: folder.join(name),
            in_use: Some(FileLock::shared(&folder.with_extension("lock")).await?),
            folder,
        };
        fs_err::create_dir_all(&lent.folder)?;
        lent.bring_into_step()?;
        files::remove(&home.join(name))?;
        fs_err::os::unix::fs::symlink(&lent.copy, home.join(name))?;
        process.env.insert(Login::CLAUDES_FOLDER.to_owned(), lent.folder.clone().into());
        process.allow_writing([lent.folder.clone()]);
        Ok(lent)
    }

    /// A refresh token works once, so the side that has not used it must learn the next one soon.
    pub async fn keep_in_step_during<T>(self, run: impl Future<Output = T>) -> T {
        let mut run = std::pin::pin!(run);
        loop {
            if let Ok(outcome) = tokio::time::timeout(COMPARE_EVERY, &mut run).await {
                return outcome;
            }
            if let Err(error) = self.bring_into_step() {
                tracing::warn!(%error, "failed to copy a login");
            }
        }
    }

    fn bring_into_step(&self) -> io::Result<()> {
        let expiry = |text: &str| Login::expiry(&serde_json::from_str(text).ok()?);
        match [&self.users, &self.copy].map(|file| files::small_text(file)) {
            // The user has logged out.
            [None, _] => files::remove(&self.copy),
            [Some(users), Some(copy)]
                if expiry(&users).is_some_and(|own| Some(own) < expiry(&copy)) =>
            {
                files::replace(&self.users, copy.as_bytes())
            }
            [Some(users), Some(copy)] if expiry(&users) <= expiry(&copy) => Ok(()),
            [Some(users), _] => files::replace(&self.copy, users.as_bytes()),
        }
    }

    /// The last job to leave deletes the copy, unless that would lose a refresh.
    fn give_back(&mut self) -> io::Result<()> {
        self.bring_into_step()?;
        self.in_use = None;
        let alone = FileLock::try_exclusive(&self.folder.with_extension("lock"))?;
        alone.as_ref().map_or(Ok(()), |_| files::remove(&self.folder))
    }
}

impl Drop for LentLogin {
    fn drop(&mut self) {
        if let Err(error) = self.give_back() {
            tracing::warn!(%error, "failed to give a login back");
        }
    }
}
