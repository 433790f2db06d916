//! The host's own bare repository for one source.
//!
//! It reads the user's objects in place, and takes every object that jobs make, so the user's
//! repository is never written to. It has no refs: the ledger is what keeps a candidate.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, Repository, nul_separated};
use regatta_proto::DiffStat;
use regatta_runtime::{FileLock, ids};

use crate::files;

pub struct Mirror {
    /// Names the mirror in the pool's manifest, and its folder.
    pub key: String,
    pub folder: PathBuf,
    pub source: Repository,
    /// Shared by the jobs that use the mirror. Garbage collection takes it alone.
    _in_use: FileLock,
}

/// A merge's tree, or the paths that conflict.
pub type Merged = Result<String, Vec<String>>;

pub fn lock_path(folder: &Path) -> PathBuf {
    folder.with_extension("lock")
}

pub fn worktrees_folder(folder: &Path) -> PathBuf {
    folder.join("worktrees")
}

impl Mirror {
    /// Opens the mirror of `source` under `mirrors`, making it if need be.
    pub async fn open(mirrors: &Path, source: Repository) -> Result<Self, Error> {
        let key = ids::sha256(
            [source.common_dir.as_os_str().as_bytes(), source.object_format.as_bytes()].concat(),
        )[..12]
            .to_owned();
        let folder = mirrors.join(&key);
        let mirror =
            Self { _in_use: FileLock::shared(&lock_path(&folder)).await?, key, folder, source };
        if !mirror.git_dir().exists() {
            mirror.create().await?;
        }
        mirror.follow_shallow_boundary()?;
        Ok(mirror)
    }

    /// Built aside and renamed into place, so that neither a crash nor a rival leaves half of one.
    async fn create(&self) -> Result<(), Error> {
        fs_err::create_dir_all(&self.folder)?;
        let draft = tempfile::tempdir_in(&self.folder)?;
        let init = [
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--object-format",
            &self.source.object_format,
        ];
        Git::isolated(draft.path()).command(init).run().await?;
        borrow_objects(draft.path(), &self.source.common_dir)?;
        match fs_err::rename(draft.path(), self.git_dir()) {
            Err(error) if !self.git_dir().exists() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn follow_shallow_boundary(&self) -> std::io::Result<()> {
        let (theirs, ours) = (
            files::read_or_empty(&self.source.common_dir.join("shallow"))?,
            self.git_dir().join("shallow"),
        );
        if theirs == files::read_or_empty(&ours)? {
            return Ok(());
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&theirs)?;
        Ok(draft.persist(ours).map(drop)?)
    }

    pub fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub fn git(&self) -> Git {
        Git::isolated(&self.folder).with_env("GIT_DIR", self.git_dir())
    }

    pub async fn commit(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Error> {
        let parents = parent.into_iter().flat_map(|parent| ["-p", parent]);
        self.git()
            .command(["commit-tree", tree].into_iter().chain(parents))
            .input(message)
            .text()
            .await
    }

    /// Merges two commits from their common ancestor.
    pub async fn merge(&self, ours: &str, theirs: &str) -> Result<Merged, Error> {
        let args =
            ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
        let output = self.git().command(args).output().await?;
        let fields: Vec<String> = nul_separated(&output.stdout)
            .map(|field| field.to_string_lossy().into_owned())
            .collect();
        match (output.code, fields.as_slice()) {
            (Some(0), [tree, ..]) => Ok(Ok(tree.clone())),
            (Some(1), [_, conflicts @ ..]) => Ok(Err(conflicts.to_vec())),
            _ => Err(Error::failed("merge-tree", &output.stderr)),
        }
    }

    /// Applies the change between two trees to a third, whatever their history. Each may be named
    /// by a commit.
    pub async fn transplant(&self, from: &str, to: &str, onto: &str) -> Result<Merged, Error> {
        // `merge-tree --merge-base` would do, but needs a newer git than Debian 12 has.
        let tree = |name: &str| format!("{name}^{{tree}}");
        let ancestor = self.commit(&tree(from), None, "from").await?;
        let ours = self.commit(&tree(onto), Some(&ancestor), "onto").await?;
        let theirs = self.commit(&tree(to), Some(&ancestor), "to").await?;
        self.merge(&ours, &theirs).await
    }

    /// Writes the change from `base` to `commit` as a diff and as a thin pack, and measures it.
    pub async fn export(
        &self,
        base: &str,
        commit: &str,
        diff: &Path,
        pack: &Path,
    ) -> Result<DiffStat, Error> {
        let git = self.git();
        let compare =
            |format| git.command(["diff-tree", "-r", "--find-renames", format, base, commit]);
        let objects = git.command(["pack-objects", "--quiet", "--revs", "--thin", "--stdout"]);
        let (numstat, ..) = tokio::try_join!(
            compare("--numstat").text(),
            compare("--binary").output_file(diff)?.run(),
            objects.input(format!("{commit}\n^{base}\n")).output_file(pack)?.run(),
        )?;
        let mut stat = DiffStat::default();
        for line in numstat.lines() {
            let mut counts = line.split('\t').map(str::parse::<u32>);
            stat.files += 1;
            match (counts.next(), counts.next()) {
                (Some(Ok(added)), Some(Ok(removed))) => {
                    stat.insertions = stat.insertions.saturating_add(added);
                    stat.deletions = stat.deletions.saturating_add(removed);
                }
                _ => stat.binary_files += 1,
            }
        }
        Ok(stat)
    }
}

/// Lets the repository at `git_dir` read the objects of the one at `lender`.
pub fn borrow_objects(git_dir: &Path, lender: &Path) -> std::io::Result<()> {
    fs_err::create_dir_all(git_dir.join("objects/info"))?;
    fs_err::write(
        git_dir.join("objects/info/alternates"),
        [lender.as_os_str().as_bytes(), b"/objects\n"].concat(),
    )
}
