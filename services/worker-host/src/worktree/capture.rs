//! Turns what is in a worktree into a tree, leaving out whatever is not the agent's work.

use std::io;

use regatta_git::{Difference, Error, Git};

use super::strays::NewFiles;
use super::touched::trust;
use super::{SCRATCH_INDEX, Worktree};
use crate::files;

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

    /// What an agent made of the flattened `base`, whatever it did to its own repository.
    pub async fn capture(&self, base: &str, new: &NewFiles) -> Result<Captured, Error> {
        let mut git = self.excluding(self.scratch_git()?);
        if self.mirror.normalizes_line_ends().await? {
            git = git.with_config("core.autocrlf", "input").with_config("core.safecrlf", "false");
        }
        // An agent that made its checkout sparse has not deleted the rest.
        let is_sparse = self.job_repository("").is_sparse();
        let index = self.note(SCRATCH_INDEX);
        if let Some(touched) = &new.touched {
            trust(&index)?;
            let new = Vec::from_iter(new.sizes.iter().map(|(path, _)| path.as_path()));
            touched.add(&git, &new, is_sparse).await?;
        } else {
            let which = if is_sparse { "--ignore-removal" } else { "--all" };
            git.command(["add", which, "."]).run().await?;
        }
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
        // This copy is never compared with the files again.
        trust(&index)?;
        self.drop_the_setups_files(&git).await?;
        let (base, mut notes) = (self.mirror.tree(base).await?, Vec::new());
        let start = self.setup_tree()?.unwrap_or_else(|| base.clone());
        let mut files = self.without_renormalised_files(&git, &base).await?;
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

    /// The index as a tree. A file that was committed with other line ends than its attributes ask for
    /// looks changed to git though nobody touched it; such a file is left as it is in the base.
    async fn without_renormalised_files(&self, git: &Git, base: &str) -> Result<String, Error> {
        let tree = git.command(["write-tree"]).text().await?;
        let (root, changed) = (self.root(), self.mirror.changed(base, &tree).await?);
        let is_untouched = move |difference: &Difference| {
            let file = root.join(&difference.path);
            difference.modes[0] == difference.modes[1]
                && difference.modes[0].starts_with("100")
                && regatta_git::is_blob(&file, &difference.ids[0]).unwrap_or(false)
        };
        let compare = move || -> Vec<u8> {
            changed
                .into_iter()
                .filter(is_untouched)
                .flat_map(|difference| difference.index_entry(0))
                .collect()
        };
        let untouched = tokio::task::spawn_blocking(compare).await.map_err(io::Error::from)?;
        if untouched.is_empty() {
            return Ok(tree);
        }
        git.command(["update-index", "-z", "--index-info"]).input(untouched).run().await?;
        git.command(["write-tree"]).text().await
    }
}
