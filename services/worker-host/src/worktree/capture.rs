//! Turns what is in a worktree into a tree, leaving out whatever is not the agent's work.

use std::time::{Duration, SystemTime};

use regatta_git::{Error, Git};

use super::Worktree;
use crate::files;

const PATHS_PER_COMMAND: usize = 500;

/// An agent's work as one tree.
pub struct Captured {
    pub files: String,
    /// For [`regatta_proto::Candidate::notes`].
    pub notes: Vec<String>,
}

impl Worktree<'_> {
    /// Whether a tracked file is gone, and so may be among the new ones under another name.
    pub async fn lacks_files(&self) -> Result<bool, Error> {
        Ok(!self.git().command(["ls-files", "--deleted"]).run().await?.is_empty())
    }

    /// What an agent made of the flattened `base`, whatever it did to its own repository. Call
    /// [`Self::new_files`] first, which settles what stays out.
    pub async fn capture(&self, base: &str) -> Result<Captured, Error> {
        let mut git = self.excluding(self.scratch_git()?);
        if self.mirror.normalizes_line_ends().await? {
            git = git.with_config("core.autocrlf", "input").with_config("core.safecrlf", "false");
        }
        // An agent that made its checkout sparse has not deleted the rest.
        let is_sparse = self.job_repository("").is_sparse();
        git.command(["add", if is_sparse { "--ignore-removal" } else { "--all" }, "."])
            .run()
            .await?;
        // An empty folder is how git leaves a submodule that is not wanted here, not one that is deleted.
        for submodule in self.mirror.submodules(&self.base()?).await? {
            let path = &submodule.path;
            if fs_err::read_dir(self.root().join(path))
                .is_ok_and(|mut inside| inside.next().is_none())
            {
                git.command(["read-tree", &format!("--prefix={path}/"), &format!("{base}:{path}")])
                    .run()
                    .await?;
            }
        }
        // Git reads again every file that is as new as the index whenever it writes one. This copy
        // is never compared with the files again, so it can be dated later and spare them that.
        fs_err::File::open(self.note("scratch-index"))?
            .file()
            .set_modified(SystemTime::now() + Duration::from_secs(2))?;
        self.drop_the_setups_files(&git).await?;
        let (base, mut notes) = (self.mirror.tree(base).await?, Vec::new());
        let start = self.setup_tree()?.unwrap_or_else(|| base.clone());
        let mut files = without_renormalised_files(&git, &base).await?;
        if let Some(found) = self.salvage(&git, &start, &files).await {
            self.drop_the_setups_files(&git).await?;
            (files, notes) = (git.command(["write-tree"]).text().await?, found);
        }
        for path in self.unflattened_submodules().await? {
            let entry = git.command(["ls-tree", &files, "--"]).arg(&path).run().await?;
            if entry.starts_with(b"160000") && !files::children(&self.root().join(&path)).is_empty()
            {
                let path = path.display();
                notes.push(format!("the submodule {path} is not initialised in the source, so only its commit is recorded"));
            }
        }
        if start != base {
            // Where the agent built on the setup's own edits, the two cannot be told apart.
            files = self.mirror.transplant(&start, &files, &base).await?.unwrap_or(files);
        }
        Ok(Captured { files, notes })
    }

    /// An agent's `.gitignore` can overrule the excludes, and included files may be secrets.
    async fn drop_the_setups_files(&self, git: &Git) -> Result<(), Error> {
        let Some(patterns) = self.setup_patterns() else { return Ok(()) };
        let added = git.command(["ls-files", "-z", "--cached", "--ignored", "--exclude-from"]);
        let added = added.arg(patterns).run().await?;
        if !added.is_empty() {
            git.command(["update-index", "--force-remove", "-z", "--stdin"])
                .input(added)
                .run()
                .await?;
        }
        Ok(())
    }

    pub(super) fn excluding(&self, git: Git) -> Git {
        git.with_config("core.excludesFile", self.note("excludes"))
    }
}

/// The index as a tree. A file that was committed with other line ends than its attributes ask for
/// looks changed to git though nobody touched it; such a file is left as it is in the base.
async fn without_renormalised_files(git: &Git, base: &str) -> Result<String, Error> {
    let tree = git.command(["write-tree"]).text().await?;
    let mut edited = git.differences(base, &tree, &[]).await?;
    edited.retain(|it| it.modes[0] == it.modes[1] && it.modes[0].starts_with("100"));
    let mut untouched = Vec::new();
    for batch in edited.chunks(PATHS_PER_COMMAND) {
        let hash = git
            .command(["hash-object", "--no-filters", "--"])
            .args(batch.iter().map(|it| &it.path));
        for (file, on_disk) in batch.iter().zip(hash.text().await?.lines()) {
            if on_disk == file.ids[0] {
                untouched.extend(file.index_entry(0));
            }
        }
    }
    if untouched.is_empty() {
        return Ok(tree);
    }
    git.command(["update-index", "-z", "--index-info"]).input(untouched).run().await?;
    git.command(["write-tree"]).text().await
}
