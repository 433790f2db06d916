//! A mirror's dealings with a source that is not on this machine.

use std::path::Path;
use std::time::Duration;

use regatta_git::{Error, Git};
use regatta_runtime::ids;

use super::Mirror;

/// The scheduler has checked the URL; this also covers where it redirects to.
const PROTOCOLS: &str = "https:http:ssh:git";
/// For any one fetch or push. HTTP also gives up on a transfer that has stalled.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const STALL_SECONDS: &str = "60";

/// A repository that is reached by URL, with the credentials in the host's own git configuration.
pub struct Remote<'a> {
    mirror: &'a Mirror,
    url: &'a str,
    git: Git,
}

impl<'a> Remote<'a> {
    /// `own_machine` lets the URL be a `file://` one.
    pub fn new(mirror: &'a Mirror, url: &'a str, own_machine: bool) -> Self {
        let git = Git::user(&mirror.folder)
            .with_timeout(TIMEOUT)
            .with_env("GIT_DIR", mirror.git_dir())
            .with_env(
                "GIT_ALLOW_PROTOCOL",
                if own_machine { format!("{PROTOCOLS}:file") } else { PROTOCOLS.to_owned() },
            )
            .with_env("GIT_TERMINAL_PROMPT", "0")
            .with_config("http.lowSpeedLimit", "1")
            .with_config("http.lowSpeedTime", STALL_SECONDS)
            // A pack arrives whole or not at all, so having a commit means having its files.
            .with_config("fetch.unpackLimit", "1")
            .with_config("lfs.storage", "lfs")
            // It would delete the candidates, which no ref names.
            .with_config("maintenance.auto", "false");
        Self { mirror, url, git }
    }

    /// Fetches, unless the mirror has `commit`.
    pub async fn fetch(&self, commit: &str) -> Result<(), Error> {
        self.fetch_into("refs", commit).await
    }

    /// Like [`Self::fetch`], from a submodule's URL.
    pub async fn fetch_submodule(&self, commit: &str) -> Result<(), Error> {
        self.fetch_into(&format!("refs/modules/{}", &ids::sha256(self.url)[..12]), commit).await
    }

    /// Fetches the content of a commit's Git LFS files.
    pub async fn fetch_lfs(&self, commit: &str) -> Result<(), Error> {
        self.git.lfs_objects(commit, self.url).await.map(drop)
    }

    /// Pushes the Git LFS object with this id.
    pub async fn push_lfs(&self, id: &str) -> Result<(), Error> {
        self.git.command(["lfs", "push", "--object-id", self.url, id]).run().await.map(drop)
    }

    /// Puts a branch at `commit`. One that is elsewhere is moved only from `previous`.
    pub async fn leave_branch(
        &self,
        branch: &str,
        commit: &str,
        previous: &str,
    ) -> Result<(), Error> {
        match self.tip(branch).await? {
            Some(tip) if tip == commit => Ok(()),
            Some(_) => self.push(branch, previous, commit).await,
            None => self.push(branch, "", commit).await,
        }
    }

    async fn fetch_into(&self, refs: &str, commit: &str) -> Result<(), Error> {
        let _alone = self.mirror.lock("fetch").await?;
        let fetch = || {
            self.git.command([
                "fetch",
                "--quiet",
                "--prune",
                "--no-tags",
                "--no-recurse-submodules",
                "--no-write-fetch-head",
                "--",
                self.url,
            ])
        };
        if self.git.commit(commit).await?.is_none() {
            fetch()
                .args(["heads", "tags"].map(|kind| format!("+refs/{kind}/*:{refs}/{kind}/*")))
                .run()
                .await?;
        }
        // One that no branch holds, such as a pull request's.
        if self.git.commit(commit).await?.is_none() {
            fetch().arg(commit).run().await?;
        }
        Ok(())
    }

    /// Where a branch is now, if there is one.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>, Error> {
        let name = format!("refs/heads/{branch}");
        Ok(self
            .git
            .remote_refs(self.url, &[&name])
            .await?
            .into_iter()
            .find(|(_, found)| *found == name)
            .map(|(commit, _)| commit))
    }

    /// Moves a branch, if it is at `from`. An empty `from` creates it.
    pub async fn push(&self, branch: &str, from: &str, to: &str) -> Result<(), Error> {
        let (lease, refspec) = (
            format!("--force-with-lease=refs/heads/{branch}:{from}"),
            format!("{to}:refs/heads/{branch}"),
        );
        self.git
            .command([
                "push",
                "--quiet",
                "--no-verify",
                "--no-follow-tags",
                "--no-recurse-submodules",
                &lease,
                "--",
                self.url,
                &refspec,
            ])
            .run()
            .await
            .map(drop)
    }
}

impl Mirror {
    /// Whether the pack with this digest has been added.
    pub fn has_pack(&self, digest: &str) -> bool {
        self.git_dir().join("uploads").join(digest).exists()
    }

    pub async fn add_pack(&self, digest: &str, pack: &Path) -> Result<(), Error> {
        self.git().command(["index-pack", "--stdin", "--fix-thin"]).input_file(pack)?.run().await?;
        fs_err::create_dir_all(self.git_dir().join("uploads"))?;
        Ok(fs_err::write(self.git_dir().join("uploads").join(digest), "")?)
    }
}
