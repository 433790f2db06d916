//! A checkout's uncommitted changes: whether there are any, and a commit of them.

use regatta_git::{Error, Repository};

pub(crate) async fn is_dirty(repository: &Repository) -> bool {
    // Without this, `git status` would rewrite the user's index.
    let git = repository.git().with_env("GIT_OPTIONAL_LOCKS", "0");
    let status = git.command([
        "status",
        "--porcelain",
        "--untracked-files=normal",
        "--ignore-submodules=none",
    ]);
    repository.has_checkout && status.run().await.is_ok_and(|changes| !changes.is_empty())
}

/// A commit on `HEAD` of the files as they are, in submodules too, without the ignored ones; none
/// if there are no changes. The checkout, its index and its refs stay as they are.
pub async fn snapshot(repository: &Repository) -> Result<Option<String>, Error> {
    let place = ["rev-parse", "--path-format=absolute", "--git-path", "index"];
    let (index, folder) = (repository.git().command(place).text().await?, tempfile::tempdir()?);
    let copy = folder.path().join("index");
    if let Ok(original) = fs_err::metadata(&index) {
        fs_err::copy(&index, &copy)?;
        // By the index's time git tells whether it may trust a file's.
        fs_err::File::open(&copy)?.file().set_modified(original.modified()?)?;
    }
    let git = repository
        .git()
        .without_hooks()
        .with_regatta_identity()
        .with_env("GIT_INDEX_FILE", copy)
        .with_config("core.safecrlf", "false")
        .with_config("core.splitIndex", "false");
    git.command(["add", "--all", "--sparse"]).run().await?;
    for submodule in git.submodules(&git.command(["write-tree"]).text().await?).await? {
        if let Some(inner) = repository.repository_of(&submodule).await?
            && inner.root == repository.root.join(&submodule.path)
        {
            let commit = Box::pin(snapshot(&inner)).await?.or(inner.git().commit("HEAD").await?);
            let link = format!("160000,{},{}", commit.unwrap_or(submodule.commit), submodule.path);
            git.command(["update-index", "--cacheinfo", &link]).run().await?;
        }
    }
    let tree = git.command(["write-tree"]).text().await?;
    if tree == git.tree("HEAD").await? {
        return Ok(None);
    }
    let commit = git.command(["commit-tree", "--no-gpg-sign", "-p", "HEAD", &tree]);
    commit.input("Snapshot of uncommitted changes\n").text().await.map(Some)
}
