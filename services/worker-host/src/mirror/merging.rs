//! Three-way merges of trees, with no worktree.

use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};
use regatta_proto::GitSettings;

use super::Mirror;

/// A merge's tree, unless it has conflicts.
pub type Merged = Result<String, Conflicted>;

/// A merge that is not clean.
pub struct Conflicted {
    /// With conflict markers in its files.
    pub tree: String,
    pub paths: Vec<String>,
}

/// A file that both sides change, and that one of the user's own merge drivers is for.
pub struct Driven {
    pub path: PathBuf,
    pub mode: String,
    /// Its object in the ancestor, in the tree that is merged into, and in the change. It may be all zeros.
    pub versions: [String; 3],
    /// The driver's, with git's placeholders.
    pub command: String,
}

impl Mirror {
    /// Applies the change between two trees to a third, whatever their history. Each may be named
    /// by a commit.
    pub async fn transplant(&self, from: &str, to: &str, onto: &str) -> Result<Merged, Error> {
        self.transplant_with(&self.git(), [from, to, onto]).await
    }

    /// The same by the attributes of `onto` and of the user, such as `merge=union`. It runs no
    /// program, so the files that need one are merged as text, and listed.
    pub async fn transplant_as_user(
        &self,
        [from, to, onto]: [&str; 3],
        settings: impl Future<Output = Result<GitSettings, Error>>,
    ) -> Result<(Merged, Vec<Driven>), Error> {
        let moved = self.changed(from, onto).await?;
        let changed =
            if moved.is_empty() { Default::default() } else { self.changed(from, to).await? };
        let ours =
            std::collections::BTreeMap::from_iter(moved.iter().map(|file| (&file.path, file)));
        let shared = Vec::from_iter(
            changed.iter().filter_map(|theirs| Some((*ours.get(&theirs.path)?, theirs))),
        );
        if shared.is_empty() {
            return Ok((self.transplant(from, to, onto).await?, Vec::new()));
        }
        let (settings, scratch) = (settings.await?, tempfile::tempdir_in(&self.folder)?);
        let git = self.with_attributes(onto, &settings, scratch.path()).await?;
        let paths = Vec::from_iter(shared.iter().map(|(ours, _)| ours.path.as_path()));
        let (mut named, mut driven) = (git.attribute_of("merge", &paths, &[]).await?, Vec::new());
        for (ours, theirs) in shared {
            let name =
                named.remove(&ours.path).or(settings.setting("merge.default").map(str::to_owned));
            let command = name.and_then(|name| settings.setting(&format!("merge.{name}.driver")));
            let are_files = [ours, theirs].iter().all(|side| side.modes[1].starts_with("100"));
            if let Some(command) = command.filter(|_| are_files && ours.ids[1] != theirs.ids[1]) {
                let keeps_mode = theirs.modes[0] == theirs.modes[1];
                driven.push(Driven {
                    path: ours.path.clone(),
                    mode: if keeps_mode { &ours.modes[1] } else { &theirs.modes[1] }.clone(),
                    versions: [&ours.ids[0], &ours.ids[1], &theirs.ids[1]].map(String::clone),
                    command: command.to_owned(),
                });
            }
        }
        Ok((self.transplant_with(&git, [from, to, onto]).await?, driven))
    }

    /// Git reads attributes from a worktree, so `scratch` becomes one that has nothing else.
    async fn with_attributes(
        &self,
        tree: &str,
        settings: &GitSettings,
        scratch: &Path,
    ) -> Result<Git, Error> {
        let (root, global) = (scratch.join("tree"), scratch.join("global"));
        fs_err::create_dir(&root)?;
        fs_err::write(&global, &settings.global_attributes)?;
        let git = Git::isolated(&root)
            .with_env("GIT_DIR", self.git_dir())
            .with_env("GIT_WORK_TREE", &root)
            .with_env("GIT_INDEX_FILE", scratch.join("index"))
            .with_config("core.symlinks", "false")
            .with_config("core.attributesFile", global)
            .with_config("merge.default", settings.setting("merge.default").unwrap_or("text"));
        git.command(["read-tree", tree]).run().await?;
        let files = git.command(["ls-files", "-z", "--", ":(glob)**/.gitattributes"]).run().await?;
        git.command(["checkout-index", "-z", "--stdin"]).input(files).run().await?;
        let top = root.join(".gitattributes");
        let tracked = crate::files::read_or_empty(&top)?;
        fs_err::write(top, [&tracked[..], b"\n", settings.local_attributes.as_bytes()].concat())?;
        Ok(git)
    }

    async fn transplant_with(
        &self,
        git: &Git,
        [from, to, onto]: [&str; 3],
    ) -> Result<Merged, Error> {
        if from == onto {
            return self.git().tree(to).await.map(Ok);
        }
        // `merge-tree --merge-base` would do, but needs a newer git than Debian 12 has.
        let tree = |name: &str| format!("{name}^{{tree}}");
        let ancestor = self.commit(&tree(from), None, "from").await?;
        let ours = self.commit(&tree(onto), Some(&ancestor), "onto").await?;
        let theirs = self.commit(&tree(to), Some(&ancestor), "to").await?;
        let args =
            ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let output = git.command(args).output().await?;
        let fields = Vec::from_iter(
            nul_separated(&output.stdout).map(|field| field.to_string_lossy().into_owned()),
        );
        match (output.code, fields.as_slice()) {
            (Some(0), [tree, ..]) => Ok(Ok(tree.clone())),
            (Some(1), [tree, paths @ ..]) => {
                Ok(Err(Conflicted { tree: tree.clone(), paths: paths.to_vec() }))
            }
            _ => Err(Error::failed("merge-tree", &output.stderr)),
        }
    }
}
