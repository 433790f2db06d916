//! Getting a job's commits into a mirror, wherever they are.

use std::path::Path;
use std::sync::Arc;

use regatta_git::{Repository, Submodule, lfs};
use regatta_proto::source::Location;
use regatta_proto::{Failure, FailureKind, Upload};
use regatta_runtime::{ids, scope};

use super::{Error, Run};
use crate::mirror::{Known, Mirror, Origin, Remote};
use crate::{Serves, files};

impl Run<'_> {
    fn known(&self) -> Arc<Known> {
        self.host.knowledge.of(
            &self.ticket.mission_id,
            self.job.source.as_ref().map_or("", |source| source.place()),
        )
    }

    pub(super) async fn origin(&self) -> Result<Origin, Error> {
        match self.job.source.clone().and_then(|source| source.location) {
            Some(Location::Url(url)) => Ok(Origin::Url(url)),
            Some(Location::Upload(upload)) => Ok(Origin::Upload(upload)),
            Some(Location::Path(path)) if self.serves_owner() => {
                let missing = |cause: &dyn std::fmt::Display| -> Error {
                    Failure::new(
                        FailureKind::Source,
                        format!("there is no git repository at {path} ({cause})"),
                    )
                    .with_hint("put the repository back where the mission began")
                    .into()
                };
                match self
                    .known()
                    .repository
                    .get_or_try_init(|| Repository::discover(Path::new(&path)))
                    .await
                {
                    Ok(repository) if repository.common_dir.exists() => {
                        Ok(Origin::Local(repository.clone()))
                    }
                    Ok(_) => Err(missing(&"it is gone")),
                    Err(error) => Err(missing(&error)),
                }
            }
            _ => {
                Err(Failure::new(FailureKind::Source, "this host reads no repository by its path")
                    .into())
            }
        }
    }

    /// The source's mirror, with the base in it.
    pub(super) async fn mirror(&self) -> Result<Mirror, Error> {
        let mirror = Mirror::open(
            &self.host.mirrors_folder(),
            self.origin().await?,
            &self.job.base,
            self.known(),
        )
        .await?;
        if let Origin::Upload(upload) = &mirror.origin {
            self.add_packs(&mirror, upload).await?;
        }
        match &self.job.link {
            Some(_) if mirror.has_link(&self.job.base) => {}
            Some(link) => self.fetch_link(&mirror, link).await?,
            None => self.require_commit(&mirror, &self.job.base).await?,
        }
        Ok(mirror)
    }

    /// Sees to it that the mirror has a commit with its files, and those of its submodules.
    pub(super) async fn require_commit(&self, mirror: &Mirror, commit: &str) -> Result<(), Error> {
        let place = self.job.source.as_ref().map(|source| source.place()).unwrap_or_default();
        if let Some(remote) = self.remote(mirror) {
            let fetched = self.stop.run_until_cancelled(remote.fetch(commit));
            // A job that is to stop may still have work to capture, for which it needs no fetch.
            let fetched = if self.job.stop { Some(Ok(())) } else { fetched.await };
            fetched.ok_or(Error::Stopped)?.map_err(|error| {
                Failure::new(
                    FailureKind::Source,
                    format!("{} could not fetch {place}: {error}", self.host.settings.name),
                )
                .with_hint("check the URL, and the host's git credentials")
            })?;
        }
        let missing =
            || Failure::new(FailureKind::Source, format!("{place} has no commit {commit}"));
        mirror.has(commit).await?.then_some(()).ok_or_else(missing)?;
        if let Origin::Local(source) = &mirror.origin {
            source.complete(commit).await?;
        }
        self.require_submodules_of(mirror, commit).await
    }

    pub(super) async fn require_submodules_of(
        &self,
        mirror: &Mirror,
        commit: &str,
    ) -> Result<(), Error> {
        if self.job.stop || !mirror.lists_submodules(commit).await? {
            return Ok(());
        }
        match &mirror.origin {
            Origin::Local(source) => {
                let remote = ["remote", "get-url", &source.default_remote().await?];
                let url = source
                    .git()
                    .command(remote)
                    .text()
                    .await
                    .unwrap_or(source.root.display().to_string());
                self.require_submodules(mirror, commit, Some(source), &url).await
            }
            Origin::Url(url) => self.require_submodules(mirror, commit, None, url).await,
            Origin::Upload(_) => Ok(()),
        }
    }

    /// A checkout lends the submodules that it has initialised, and the others stay empty as they
    /// are there. Whatever else is lacking is fetched. `url` is that of the repository of `commit`.
    async fn require_submodules(
        &self,
        mirror: &Mirror,
        commit: &str,
        local: Option<&Repository>,
        url: &str,
    ) -> Result<(), Error> {
        for submodule in mirror.git().submodules(commit).await? {
            let lender = match local {
                Some(local) => local.repository_of(&submodule).await?,
                None => None,
            };
            match &lender {
                Some(lender) => mirror.borrow_from(vec![lender.common_dir.clone()]).await?,
                None if submodule.optional
                    || local.is_some_and(|repository| repository.has_checkout) =>
                {
                    continue;
                }
                None => {}
            }
            let (Submodule { path, commit, .. }, url) = (&submodule, submodule.url_from(url));
            if !self.job.access.iter().all(|access| scope::covers_url(&access.repositories, &url)) {
                let message = format!(
                    "the submodule {path} is at {url}, outside the repositories that the mission's token is limited to"
                );
                return Err(Failure::new(FailureKind::Source, message)
                    .with_hint("use a token that has that one too")
                    .into());
            }
            let remote = Remote::new(mirror, &url, self.serves_owner());
            let fetched = self.stop.run_until_cancelled(remote.fetch_submodule(commit));
            fetched.await.ok_or(Error::Stopped)?.map_err(|error| {
                let message = format!("the commit {commit} of the submodule {path} could not be fetched: {error}");
                Failure::new(FailureKind::Source, message)
                    .with_hint("push it if it is new, or else run `git submodule update --recursive` in a checkout")
            })?;
            if let Some(lender) = lender.as_ref().filter(|lender| lender.is_partial()) {
                lender.complete(commit).await?;
            }
            Box::pin(self.require_submodules(mirror, commit, lender.as_ref(), &url)).await?;
        }
        Ok(())
    }

    /// The submodules in the mirror's `commit`, each with its URL, given that of the source.
    pub(super) async fn submodule_urls(
        &self,
        mirror: &Mirror,
        commit: &str,
        source: &str,
    ) -> Result<Vec<Submodule>, Error> {
        let mut submodules: Vec<Submodule> = Vec::new();
        for submodule in mirror.submodules(commit).await? {
            let holder = submodules
                .iter()
                .rfind(|outer| Path::new(&submodule.path).starts_with(&outer.path));
            let url = submodule.url_from(holder.map_or(source, |outer| &outer.url));
            submodules.push(Submodule { url, ..submodule });
        }
        Ok(submodules)
    }

    /// Gives the mirror the content of the Git LFS files that `commit` has from the source.
    pub(super) async fn supply_lfs(&self, mirror: &Mirror, commit: &str) -> Result<(), Error> {
        mirror.git().require_lfs().await?;
        let store = mirror.lfs_store();
        match &mirror.origin {
            Origin::Local(source) => {
                // It may be a candidate that only the mirror has, whose own files came with it.
                let parent = mirror.git().commit(&format!("{commit}^")).await?;
                for commit in [commit, parent.as_deref().unwrap_or(commit), &self.job.base] {
                    if source.git().commit(commit).await?.is_some() {
                        let objects = source.lfs_objects(commit).await?;
                        return Ok(objects
                            .iter()
                            .try_for_each(|(id, file)| lfs::add(&store, id, file))?);
                    }
                }
            }
            Origin::Url(url) => {
                let whole = Submodule {
                    url: url.clone(),
                    commit: commit.to_owned(),
                    ..Submodule::default()
                };
                for part in
                    [whole].into_iter().chain(self.submodule_urls(mirror, commit, url).await?)
                {
                    Remote::new(mirror, &part.url, self.serves_owner())
                        .fetch_lfs(&part.commit)
                        .await?;
                }
            }
            Origin::Upload(upload) => {
                let file = self.folder.join("lfs-object");
                for blob in
                    upload.lfs_objects.iter().filter(|blob| ids::is_hex(&blob.digest, &[64]))
                {
                    if !lfs::object_path(&store, &blob.digest).exists() {
                        self.host.blobs.download(blob, &file).await?;
                        lfs::add(&store, &blob.digest, &file)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn remote<'m>(&self, mirror: &'m Mirror) -> Option<Remote<'m>> {
        match &mirror.origin {
            Origin::Url(url) => Some(Remote::new(mirror, url, self.serves_owner())),
            Origin::Local(_) | Origin::Upload(_) => None,
        }
    }

    async fn add_packs(&self, mirror: &Mirror, upload: &Upload) -> Result<(), Error> {
        let _alone = mirror.lock("fetch").await?;
        for pack in upload
            .packs()
            .filter(|pack| ids::is_hex(&pack.digest, &[64]) && !mirror.has_pack(&pack.digest))
        {
            let file = self.folder.join("upload.pack");
            self.host.blobs.download(pack, &file).await?;
            mirror.add_pack(&pack.digest, &file).await?;
            files::remove(&file)?;
        }
        Ok(())
    }

    pub(super) fn serves_owner(&self) -> bool {
        matches!(self.host.settings.serves, Serves::Owner)
    }
}
