//! Candidates on their way into the ledger, and out of it.

use bytesize::ByteSize;
use prost::Message;
use regatta_git::{Parcel, Submodule, lfs};
use regatta_proto::{Blob, Candidate, Failure, FailureKind, LfsFile, SubmoduleChange};

use super::message::Authorship;
use super::{Error, Run};
use crate::mirror::{Heads, Mirror};

const LARGEST_NAMED: usize = 5;
const MAX_FILES: usize = 100_000;

impl Run<'_> {
    /// Commits the flattened tree `files` on `base` and stores the change; none if there is no change.
    pub(super) async fn commit_candidate(
        &self,
        mirror: &Mirror,
        base: &str,
        files: &str,
        heads: &Heads,
        authorship: Authorship,
    ) -> Result<Option<Candidate>, Error> {
        let Authorship { author, message } = &authorship;
        let tree = mirror.fold(files, base, heads, message).await?;
        let commit = mirror.commit_by(author, &tree, Some(base), message).await?;
        self.store_candidate(mirror, base, &commit, &tree, authorship).await
    }

    /// Stores the change from `base` to its descendant `commit`; none if there is no change.
    pub(super) async fn store_candidate(
        &self,
        mirror: &Mirror,
        base: &str,
        commit: &str,
        tree: &str,
        Authorship { author, message }: Authorship,
    ) -> Result<Option<Candidate>, Error> {
        let candidate =
            Candidate { author, message, ..self.store_change(mirror, base, commit, tree).await? };
        Ok(Some(candidate).filter(|candidate| candidate.stat.is_some_and(|stat| stat.files > 0)))
    }

    pub(super) async fn store_change(
        &self,
        mirror: &Mirror,
        base: &str,
        commit: &str,
        tree: &str,
    ) -> Result<Candidate, Error> {
        let (from, to) = tokio::try_join!(mirror.flatten(base), mirror.flatten(commit))?;
        let files = mirror.changed_files(&from, &to).await?;
        self.require_small(files.iter().map(|file| (file.path.clone(), file.size)).collect())?;
        let diff = self.diff_file();
        let stat = mirror.write_diff(&from, &to, &diff).await?;
        self.require_no_secret(&diff).await?;
        let blobs = &self.host.blobs;
        let diff = async { Ok(blobs.upload(&diff).await?) };
        let (diff, pack) = tokio::try_join!(diff, self.store_pack(mirror, base, commit))?;
        let mut candidate = Candidate {
            commit: commit.to_owned(),
            tree: tree.to_owned(),
            base: base.to_owned(),
            diff: Some(diff),
            pack: Some(pack),
            stat: Some(stat),
            link: self.job.link.clone().filter(|_| base == self.job.base),
            ..Candidate::default()
        };
        if to != commit {
            let before = mirror.submodules(base).await?;
            for submodule in mirror.submodules(commit).await? {
                let Submodule { name, path, commit, .. } = submodule;
                let at_path = before.iter().find(|old| old.path == path);
                let old = at_path.or_else(|| before.iter().find(|old| old.name == name));
                if let Some(old) = old.filter(|old| old.commit != commit) {
                    let pack = Some(self.store_pack(mirror, &old.commit, &commit).await?);
                    candidate.submodules.push(SubmoduleChange { path, commit, pack });
                }
            }
        }
        for file in files {
            if let Some(object) = &file.lfs_object {
                candidate
                    .lfs_files
                    .push(LfsFile { content: Some(blobs.upload(object).await?), path: file.path });
            }
        }
        mirror.note_made(commit);
        Ok(candidate)
    }

    /// Holds the diff of the last change that the job dealt with.
    pub(super) fn diff_file(&self) -> std::path::PathBuf {
        self.folder.join("candidate.diff")
    }

    async fn store_pack(&self, mirror: &Mirror, base: &str, commit: &str) -> Result<Blob, Error> {
        let pack = self.folder.join("candidate.pack");
        mirror.write_pack(base, commit, &pack).await?;
        Ok(self.host.blobs.upload(&pack).await?)
    }

    /// Refuses files whose sizes add up to more than a candidate may have.
    pub(super) fn require_small(&self, mut files: Vec<(String, u64)>) -> Result<(), Failure> {
        let (limit, total) =
            (self.job.max_candidate_size, files.iter().map(|(_, size)| size).sum());
        if files.len() > MAX_FILES {
            let message = format!("it changes {} files, and the limit is {MAX_FILES}", files.len());
            return Err(Failure::new(FailureKind::TooLarge, message)
                .with_hint("ignore generated files in .gitignore, or split the task"));
        } else if limit == 0 || total <= limit {
            return Ok(());
        }
        files.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        let largest = files
            .iter()
            .take(LARGEST_NAMED)
            .map(|(path, size)| format!("{path} ({})", ByteSize(*size)));
        let message = format!(
            "its changed files have {}, and the limit is {}; the largest: {}",
            ByteSize(total),
            ByteSize(limit),
            largest.collect::<Vec<_>>().join(", ")
        );
        Err(Failure::new(FailureKind::TooLarge, message)
            .with_hint("ignore them in .gitignore, or raise --max-candidate-size"))
    }

    /// Gives the mirror the candidate's objects, from the ledger. Having the commit is no reason
    /// to skip this: a crash may have left it without its trees.
    pub(super) async fn fetch(&self, mirror: &Mirror, candidate: &Candidate) -> Result<(), Error> {
        match &candidate.link {
            _ if candidate.base == self.job.base => {}
            Some(_) if mirror.has_link(&candidate.base) => {}
            Some(link) => self.fetch_link(mirror, link).await?,
            None => self.require_commit(mirror, &candidate.base).await?,
        }
        if mirror.has_made(&candidate.commit) {
            return Ok(());
        }
        self.unpack(mirror, candidate).await
    }

    /// Gives the mirror a commit that the source lacks, and as many before it as it needs.
    pub(super) async fn fetch_link(&self, mirror: &Mirror, link: &Blob) -> Result<(), Error> {
        let (file, mut lacking, mut next) =
            (self.folder.join("link"), Vec::new(), Some(link.clone()));
        while let Some(link) = next.take() {
            self.host.blobs.download(&link, &file).await?;
            let candidate =
                Candidate::decode(&*fs_err::read(&file)?).map_err(std::io::Error::other)?;
            if mirror.has_link(&candidate.commit) {
                break;
            } else if candidate.link.is_none() {
                self.require_commit(mirror, &candidate.base).await?;
            }
            next.clone_from(&candidate.link);
            lacking.push(candidate);
        }
        for candidate in lacking.iter().rev() {
            self.unpack(mirror, candidate).await?;
            mirror.note_link(&candidate.commit)?;
        }
        Ok(())
    }

    async fn unpack(&self, mirror: &Mirror, candidate: &Candidate) -> Result<(), Error> {
        let parcel = self.download(candidate).await?;
        for pack in [&candidate.pack]
            .into_iter()
            .chain(candidate.submodules.iter().map(|submodule| &submodule.pack))
        {
            mirror.git().unpack(&parcel.file(pack)).await?;
        }
        for file in &candidate.lfs_files {
            if let Some(content) = &file.content {
                lfs::add(&mirror.lfs_store(), &content.digest, &parcel.file(&file.content))?;
            }
        }
        Ok(())
    }

    pub(super) async fn download<'c>(
        &'c self,
        candidate: &'c Candidate,
    ) -> Result<Parcel<'c>, Error> {
        self.host.blobs.download_all(candidate.objects().collect(), &self.folder).await?;
        Ok(Parcel { candidate, folder: &self.folder })
    }
}
