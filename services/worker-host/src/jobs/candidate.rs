//! Candidates on their way into the ledger, and out of it.

use std::path::PathBuf;

use regatta_proto::Candidate;

use super::{Error, Run};
use crate::mirror::Mirror;

impl Run<'_> {
    /// Commits `tree` on `base` and stores the change; none if there is no change.
    pub(super) async fn commit_candidate(
        &self,
        mirror: &Mirror,
        base: &str,
        tree: &str,
    ) -> Result<Option<Candidate>, Error> {
        let commit = mirror.commit(tree, Some(base), &self.job.commit_message).await?;
        self.store_candidate(mirror, base, &commit, tree).await
    }

    /// Stores the change from `base` to its descendant `commit`; none if there is no change.
    pub(super) async fn store_candidate(
        &self,
        mirror: &Mirror,
        base: &str,
        commit: &str,
        tree: &str,
    ) -> Result<Option<Candidate>, Error> {
        let (diff, pack) = (self.folder.join("candidate.diff"), self.folder.join("candidate.pack"));
        let stat = mirror.export(base, commit, &diff, &pack).await?;
        if stat.files == 0 {
            return Ok(None);
        }
        let (diff, pack) =
            tokio::try_join!(self.host.blobs.upload(&diff), self.host.blobs.upload(&pack))?;
        Ok(Some(Candidate {
            commit: commit.to_owned(),
            tree: tree.to_owned(),
            base: base.to_owned(),
            diff: Some(diff),
            pack: Some(pack),
            stat: Some(stat),
        }))
    }

    /// Gives the mirror the candidate's objects, from the ledger. Having the commit is no reason
    /// to skip this: a crash may have left it without its trees.
    pub(super) async fn fetch(&self, mirror: &Mirror, candidate: &Candidate) -> Result<(), Error> {
        if candidate.base != self.job.base {
            self.require_commit(mirror, &candidate.base).await?;
        }
        Ok(mirror.git().unpack(&self.download_pack(candidate).await?).await?)
    }

    pub(super) async fn download_pack(&self, candidate: &Candidate) -> Result<PathBuf, Error> {
        let pack = self.folder.join("fetched.pack");
        self.host.blobs.download(&candidate.pack.clone().unwrap_or_default(), &pack).await?;
        Ok(pack)
    }
}
