//! Bringing a candidate into a user's repository, and into those of its submodules.

use std::path::{Path, PathBuf};

use regatta_proto::{Blob, Candidate};

use crate::{Error, Repository, lfs};

/// A candidate whose [objects](Candidate::objects) are in a folder, each named by its digest.
#[derive(Clone, Copy)]
pub struct Parcel<'a> {
    /// The candidate.
    pub candidate: &'a Candidate,
    /// The folder.
    pub folder: &'a Path,
}

impl Parcel<'_> {
    /// Where one of its blobs is.
    pub fn file(self, blob: &Option<Blob>) -> PathBuf {
        self.folder.join(blob.as_ref().map_or("", |blob| &blob.digest))
    }
}

impl Repository {
    /// Adds a candidate's objects, each to the repository that it belongs in, and no ref.
    pub async fn receive(&self, parcel: Parcel<'_>) -> Result<(), Error> {
        let candidate = parcel.candidate;
        self.git().unpack(&parcel.file(&candidate.pack)).await?;
        for change in &candidate.submodules {
            self.member_at(candidate, &change.path)
                .await?
                .git()
                .unpack(&parcel.file(&change.pack))
                .await?;
        }
        self.receive_lfs_files(parcel).await
    }

    /// Adds only the content of its Git LFS files, without which its diff cannot be applied.
    pub async fn receive_lfs_files(&self, parcel: Parcel<'_>) -> Result<(), Error> {
        let candidate = parcel.candidate;
        if candidate.lfs_files.is_empty() {
            return Ok(());
        }
        let mut stores = vec![(String::new(), self.git().lfs_store().await?)];
        for member in self.members(&candidate.base).await? {
            stores.push((member.path, member.repository.git().lfs_store().await?));
        }
        for file in &candidate.lfs_files {
            let innermost =
                stores.iter().rfind(|(path, _)| Path::new(&file.path).starts_with(path));
            if let Some(((_, store), content)) = innermost.zip(file.content.as_ref()) {
                lfs::add(store, &content.digest, &parcel.file(&file.content))?;
            }
        }
        Ok(())
    }

    /// Leaves a candidate as `branch`, here and in each submodule that it changes. A branch that
    /// is elsewhere is moved only from what one of the `replaceable` commits put there. Returns why
    /// it was left alone, if it was.
    pub async fn deliver(
        &self,
        branch: &str,
        parcel: Parcel<'_>,
        replaceable: &[&str],
    ) -> Result<Option<String>, Error> {
        let candidate = parcel.candidate;
        let delivered = self.git().commit(&format!("refs/heads/{branch}")).await?;
        if delivered.as_ref() == Some(&candidate.commit) {
            return Ok(None);
        }
        // A branch on a commit whose parent is gone would make `git gc` and `git log --all` fail.
        if self.git().commit(&candidate.base).await?.is_none() {
            return Ok(Some(format!(
                "the repository no longer has its base, {:.10}",
                candidate.base
            )));
        }
        if let Err(error) = self.receive(parcel).await {
            return Ok(Some(error.to_string()));
        }
        let earlier = match delivered.filter(|commit| replaceable.contains(&commit.as_str())) {
            Some(commit) if !candidate.submodules.is_empty() => self.members(&commit).await?,
            _ => Vec::new(),
        };
        let earlier: Vec<&str> = earlier.iter().map(|member| member.commit.as_str()).collect();
        for change in &candidate.submodules {
            let member = self.member_at(candidate, &change.path).await?;
            let pack = parcel.file(&change.pack);
            if let Some(cause) =
                member.leave_branch(branch, &change.commit, &pack, &earlier).await?
            {
                return Ok(Some(format!("in the submodule {}, {cause}", change.path)));
            }
        }
        self.leave_branch(branch, &candidate.commit, &parcel.file(&candidate.pack), replaceable)
            .await
    }

    /// Puts `branch` at a received candidate's commit in each submodule that it changes, so that git keeps that.
    pub async fn keep_submodules(&self, candidate: &Candidate, branch: &str) -> Result<(), Error> {
        for change in &candidate.submodules {
            let git = self.member_at(candidate, &change.path).await?.git().without_hooks();
            git.command(["branch", "--force", "--no-track", branch, &change.commit]).run().await?;
        }
        Ok(())
    }

    async fn member_at(&self, candidate: &Candidate, path: &str) -> Result<Self, Error> {
        let members = self.members(&candidate.commit).await?;
        let member = members.into_iter().find(|member| member.path == path).ok_or_else(|| {
            Error::incomplete(
                format!("the submodule {path} has a new commit, and no repository here to hold it"),
                "initialise it with `git submodule update --init --recursive`",
            )
        })?;
        Ok(member.repository)
    }
}
