//! Getting a job's commits into a mirror, wherever they are.

use std::path::Path;

use regatta_git::Repository;
use regatta_proto::source::Location;
use regatta_proto::{Failure, FailureKind, Upload};
use regatta_runtime::ids;

use super::{Error, Run};
use crate::mirror::{Mirror, Origin};
use crate::remote::Remote;
use crate::{Serves, files};

impl Run<'_> {
    pub(super) async fn origin(&self) -> Result<Origin, Error> {
        match self.job.source.clone().and_then(|source| source.location) {
            Some(Location::Url(url)) => Ok(Origin::Url(url)),
            Some(Location::Upload(upload)) => Ok(Origin::Upload(upload)),
            Some(Location::Path(path)) if self.serves_owner() => {
                match Repository::discover(Path::new(&path)).await {
                    Ok(repository) => Ok(Origin::Local(repository)),
                    Err(error) => Err(Failure::new(
                        FailureKind::Source,
                        format!("there is no git repository at {path} ({error})"),
                    )
                    .with_hint("put the repository back where the mission began")
                    .into()),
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
        let mirror =
            Mirror::open(&self.host.mirrors_folder(), self.origin().await?, &self.job.base).await?;
        if let Origin::Upload(upload) = &mirror.origin {
            self.add_packs(&mirror, upload).await?;
        }
        self.require_commit(&mirror, &self.job.base).await?;
        Ok(mirror)
    }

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
        Ok(mirror.git().commit(commit).await?.map(drop).ok_or_else(missing)?)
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

    fn serves_owner(&self) -> bool {
        matches!(self.host.settings.serves, Serves::Owner)
    }
}
