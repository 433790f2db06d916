//! One pooled worktree.
//!
//! Jobs see `tree/`, with a `.git` of its own that they may do anything to. The host never uses
//! that one: it resets and captures through the mirror, with an index that lies outside the tree.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};

use crate::files;
use crate::mirror::{self, Mirror};

/// Added to the mirror's configuration for a job's own repository.
const JOB_CONFIG: &str = "[core]\n\tbare = false\n[gc]\n\tauto = 0\n[commit]\n\tgpgsign = false\n\
                          [user]\n\tname = Regatta\n\temail = regatta@localhost\n";

pub struct Worktree<'a> {
    mirror: &'a Mirror,
    folder: PathBuf,
}

impl<'a> Worktree<'a> {
    pub fn new(mirror: &'a Mirror, number: i64) -> Self {
        Self { mirror, folder: mirror::worktrees_folder(&mirror.folder).join(number.to_string()) }
    }

    /// Where jobs run.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Leaves exactly the files of `commit`. Only those that differ are written.
    pub async fn reset(&self, commit: &str) -> Result<(), Error> {
        if let Err(error) = self.try_reset(commit).await {
            tracing::info!(%error, "starting the worktree afresh");
            files::remove_large(self.folder.clone()).await?;
            self.try_reset(commit).await?;
        }
        Ok(())
    }

    async fn try_reset(&self, commit: &str) -> Result<(), Error> {
        let is_new = !self.root().exists();
        fs_err::create_dir_all(self.root())?;
        for leftover in ["tree/.git", "setup-made", "setup-tree"] {
            files::remove(&self.folder.join(leftover))?;
        }
        self.check_out(commit).await?;
        if !is_new {
            self.clean().await?;
            self.empty_submodules().await?;
        }
        self.write_job_repository(commit).await
    }

    /// Makes the tracked files those of a tree or commit, and leaves the others.
    pub async fn check_out(&self, tree: &str) -> Result<(), Error> {
        // The worktree is this job's alone, so a lock can only be left from a crash.
        files::remove(&self.folder.join("index.lock"))?;
        self.git("index").command(["read-tree", "--reset", "-u", tree]).run().await.map(drop)
    }

    /// Removes every untracked file, ignored or not, except what the setup made.
    pub async fn clean(&self) -> Result<(), Error> {
        let mut clean = self.git("index").command(["clean", "-ffdxq"]);
        for pattern in
            files::read_or_empty(&self.folder.join("setup-made"))?.split(|byte| *byte == b'\n')
        {
            if !pattern.is_empty() {
                clean = clean.arg("-e").arg(OsString::from_vec(pattern.to_vec()));
            }
        }
        clean.run().await.map(drop)
    }

    /// Notes what the setup made and changed, which is no part of an agent's work.
    pub async fn note_setup(&self) -> Result<(), Error> {
        let git = self.scratch_git()?;
        let made = git.command(["ls-files", "--others", "--directory", "-z"]).run().await?;
        let patterns: Vec<u8> =
            nul_separated(&made).flat_map(|path| literal_pattern(path.as_bytes())).collect();
        fs_err::write(self.folder.join("setup-made"), patterns)?;
        git.command(["add", "--update"]).run().await?;
        Ok(fs_err::write(
            self.folder.join("setup-tree"),
            git.command(["write-tree"]).text().await?,
        )?)
    }

    /// Puts the tracked files back as they were after `commit` was checked out and set up.
    pub async fn restore(&self, commit: &str) -> Result<(), Error> {
        self.check_out(self.setup_tree()?.as_deref().unwrap_or(commit)).await
    }

    /// The tree of what an agent left, whatever it did to its own repository.
    pub async fn capture(&self, base: &str) -> Result<String, Error> {
        let excludes = self.folder.join("excludes");
        let patterns = ["user-excludes", "setup-made"]
            .map(|name| files::read_or_empty(&self.folder.join(name)));
        fs_err::write(&excludes, patterns.into_iter().collect::<Result<Vec<_>, _>>()?.concat())?;
        let git = self.scratch_git()?.with_config("core.excludesFile", excludes);

        let added = git.command(["add", "--all"]).output().await?;
        if added.code != Some(0) || added.stderr.contains("embedded git repository") {
            self.scratch_git()?;
            self.dissolve_nested_repositories(&git).await?;
            git.command(["add", "--all"]).run().await?;
        }
        let tree = git.command(["write-tree"]).text().await?;
        match self.setup_tree()? {
            // Where the agent built on the setup's own edits, the two cannot be told apart.
            Some(set_up) if set_up != git.tree(base).await? => {
                Ok(self.mirror.transplant(&set_up, &tree, base).await?.unwrap_or(tree))
            }
            _ => Ok(tree),
        }
    }

    /// Git would record a repository that an agent made as a mere pointer, and lose its files.
    async fn dissolve_nested_repositories(&self, git: &Git) -> Result<(), Error> {
        let mut previous = Vec::new();
        loop {
            let untracked =
                git.command(["ls-files", "--others", "--exclude-standard", "-z"]).run().await?;
            for nested in nul_separated(&untracked).filter(|path| path.as_bytes().ends_with(b"/")) {
                files::remove(&self.root().join(nested).join(".git"))?;
            }
            if std::mem::replace(&mut previous, untracked) == previous {
                return Ok(());
            }
        }
    }

    /// `git clean` does not look inside a submodule's folder.
    async fn empty_submodules(&self) -> Result<(), Error> {
        if !self.root().join(".gitmodules").exists() {
            return Ok(());
        }
        let entries = self
            .git("index")
            .command(["ls-files", "-z", "--format=%(objectmode) %(path)"])
            .run()
            .await?;
        for path in
            nul_separated(&entries).filter_map(|entry| entry.as_bytes().strip_prefix(b"160000 "))
        {
            let folder = self.root().join(OsString::from_vec(path.to_vec()));
            files::remove(&folder)?;
            fs_err::create_dir_all(&folder)?;
        }
        Ok(())
    }

    /// Gives jobs a repository with its own refs, stash and config, at a detached `commit`.
    async fn write_job_repository(&self, commit: &str) -> Result<(), Error> {
        let (git_dir, mirror_dir) = (self.root().join(".git"), self.mirror.git_dir());
        let source = self.mirror.source.git();
        // Builds ask `git describe` for their version.
        let tags = source
            .command(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])
            .run();
        let (tags, excludes) = tokio::try_join!(tags, self.user_excludes())?;
        mirror::borrow_objects(&git_dir, &mirror_dir)?;
        for folder in ["refs/heads", "info", "hooks"] {
            fs_err::create_dir_all(git_dir.join(folder))?;
        }
        fs_err::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
        fs_err::write(
            git_dir.join("config"),
            fs_err::read_to_string(mirror_dir.join("config"))? + JOB_CONFIG,
        )?;
        fs_err::write(git_dir.join("packed-refs"), tags)?;
        fs_err::write(git_dir.join("info/exclude"), &excludes)?;
        fs_err::write(self.folder.join("user-excludes"), &excludes)?;
        fs_err::copy(self.folder.join("index"), git_dir.join("index"))?;
        let shallow = files::read_or_empty(&mirror_dir.join("shallow"))?;
        if !shallow.is_empty() {
            fs_err::write(git_dir.join("shallow"), shallow)?;
        }
        Ok(())
    }

    /// What the user ignores besides `.gitignore`: in this repository, and everywhere.
    async fn user_excludes(&self) -> Result<Vec<u8>, Error> {
        let source = &self.mirror.source;
        let configured =
            source.git().command(["config", "--path", "core.excludesFile"]).answer().await?;
        let default = || {
            let home = || Some(Path::new(&std::env::var_os("HOME")?).join(".config"));
            Some(
                std::env::var_os("XDG_CONFIG_HOME")
                    .map(PathBuf::from)
                    .or_else(home)?
                    .join("git/ignore"),
            )
        };
        let global = configured.map(|path| source.root.join(path)).or_else(default);
        // Git, too, goes on without a file that it cannot read.
        let lists = global
            .into_iter()
            .chain([source.common_dir.join("info/exclude")])
            .filter_map(|path| fs_err::read(path).ok());
        Ok(lists.flat_map(|list| list.into_iter().chain(*b"\n")).collect())
    }

    fn setup_tree(&self) -> std::io::Result<Option<String>> {
        let id = files::read_or_empty(&self.folder.join("setup-tree"))?;
        Ok((!id.is_empty()).then(|| String::from_utf8_lossy(&id).into_owned()))
    }

    /// Git with a throwaway copy of the index. The real one then still takes every file that a job
    /// touched for changed, so the next reset writes it anew from the object store.
    fn scratch_git(&self) -> std::io::Result<Git> {
        for name in ["scratch-index", "scratch-index.lock"] {
            files::remove(&self.folder.join(name))?;
        }
        // The copy must keep the index's time, by which git tells whether it may trust a file's.
        let (index, scratch) = (self.folder.join("index"), self.folder.join("scratch-index"));
        fs_err::copy(&index, &scratch)?;
        fs_err::File::open(&scratch)?.file().set_modified(fs_err::metadata(&index)?.modified()?)?;
        Ok(self.git("scratch-index"))
    }

    fn git(&self, index: &str) -> Git {
        Git::isolated(self.root())
            .with_env("GIT_DIR", self.mirror.git_dir())
            .with_env("GIT_WORK_TREE", self.root())
            .with_env("GIT_INDEX_FILE", self.folder.join(index))
    }
}

/// A line in gitignore syntax that matches exactly this path.
fn literal_pattern(path: &[u8]) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            _ => pattern.push(*byte),
        }
    }
    pattern.push(b'\n');
    pattern
}
