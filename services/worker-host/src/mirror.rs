//! The host's own bare repository for one source.
//!
//! It takes every object that jobs make, and names none of them: the ledger is what keeps a
//! candidate. A repository on this machine is read in place and never written to; any other
//! source is brought in by [`crate::remote`].

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, Repository, nul_separated};
use regatta_proto::{DiffStat, Upload};
use regatta_runtime::{FileLock, ids};

use crate::files;

pub struct Mirror {
    /// Names the mirror in the pool's manifest, and its folder.
    pub key: String,
    pub folder: PathBuf,
    pub origin: Origin,
    /// Shared by the jobs that use the mirror. Garbage collection takes it alone.
    _in_use: FileLock,
}

/// Where a mirror's commits come from.
pub enum Origin {
    Local(Repository),
    Url(String),
    Upload(Upload),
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
    /// Opens the mirror of `origin` under `mirrors`, making it if need be. `base` is one of its commits.
    pub async fn open(mirrors: &Path, origin: Origin, base: &str) -> Result<Self, Error> {
        let object_format = if base.len() == 64 { "sha256" } else { "sha1" };
        let (name, shallow) = match &origin {
            Origin::Local(source) => (
                source.common_dir.as_os_str().as_bytes().to_vec(),
                files::read_or_empty(&source.common_dir.join("shallow"))?,
            ),
            Origin::Url(url) => (format!("url {url}").into_bytes(), Vec::new()),
            Origin::Upload(upload) => {
                let shallow: String =
                    upload.shallow.iter().map(|commit| format!("{commit}\n")).collect();
                (
                    format!("upload {} {shallow}", upload.repository).into_bytes(),
                    shallow.into_bytes(),
                )
            }
        };
        let key = ids::sha256([&name, object_format.as_bytes()].concat())[..20].to_owned();
        let folder = mirrors.join(&key);
        let mirror =
            Self { _in_use: FileLock::shared(&lock_path(&folder)).await?, key, folder, origin };
        if !mirror.git_dir().exists() {
            mirror.create(object_format).await?;
        }
        mirror.set_shallow_boundary(&shallow)?;
        Ok(mirror)
    }

    /// Built aside and renamed into place, so that neither a crash nor a rival leaves half of one.
    async fn create(&self, object_format: &str) -> Result<(), Error> {
        fs_err::create_dir_all(self.folder.join("locks"))?;
        let draft = tempfile::tempdir_in(&self.folder)?;
        let init = ["init", "--quiet", "--bare", "--template=", "--object-format", object_format];
        Git::isolated(draft.path()).command(init).run().await?;
        if let Origin::Local(source) = &self.origin {
            borrow_objects(draft.path(), &source.common_dir)?;
        }
        match fs_err::rename(draft.path(), self.git_dir()) {
            Err(error) if !self.git_dir().exists() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn set_shallow_boundary(&self, theirs: &[u8]) -> std::io::Result<()> {
        let ours = self.git_dir().join("shallow");
        if theirs == files::read_or_empty(&ours)? {
            return Ok(());
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(theirs)?;
        Ok(draft.persist(ours).map(drop)?)
    }

    /// Takes one of the mirror's named locks.
    pub async fn lock(&self, name: &str) -> std::io::Result<FileLock> {
        FileLock::exclusive(&self.folder.join("locks").join(name)).await
    }

    /// The source's tags as `packed-refs` has them, and what its user ignores.
    pub async fn tags_and_excludes(&self) -> Result<(Vec<u8>, Vec<u8>), Error> {
        let tags = |git: Git| {
            git.command(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]).run()
        };
        match &self.origin {
            Origin::Local(source) => tokio::try_join!(tags(source.git()), source.excludes()),
            Origin::Url(_) => Ok((tags(self.git()).await?, Vec::new())),
            Origin::Upload(upload) => {
                Ok((Vec::new(), format!("{}\n", upload.excludes).into_bytes()))
            }
        }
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
