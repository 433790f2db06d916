//! The commits that a landing or a pull request is made of: their messages, and the user's name on them.

use regatta_git::{Commit, Error, Git};
use regatta_proto::{Candidate, Landing};

/// Makes commits with the user's identity and signature.
pub struct Committer {
    git: Git,
    signs: bool,
}

impl Committer {
    /// Regatta's identity stands in for a user who has none.
    pub async fn of(mut git: Git) -> Result<Self, Error> {
        if git.command(["var", "GIT_COMMITTER_IDENT"]).run().await.is_err() {
            git = git.with_regatta_identity();
        }
        let signs = git.command(["config", "--type=bool", "commit.gpgsign"]).answer().await?;
        Ok(Self { git, signs: signs.as_deref() == Some("true") })
    }

    /// Makes one commit, and returns its id. Without an `author`, that is the user too.
    pub async fn commit(
        &self,
        author: &str,
        tree: &str,
        parents: &[&str],
        message: String,
    ) -> Result<String, Error> {
        let command = self
            .git
            .clone()
            .with_author(author)
            .command(["commit-tree", tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]));
        command.args(self.signs.then_some("--gpg-sign")).attached().input(message).text().await
    }
}

/// Makes commits with exactly these trees, authors and messages, and the user's identity and signature. Returns the last.
pub async fn commit_as_user(git: Git, commits: Vec<Commit>, onto: &str) -> Result<String, Error> {
    let (user, mut tip) = (Committer::of(git).await?, onto.to_owned());
    for Commit { tree, author, message, .. } in commits {
        tip = user.commit(&author, &tree, &[&tip], message).await?;
    }
    Ok(tip)
}

/// What a candidate lands as: one commit if it has a message, and otherwise each of its own.
pub(crate) async fn commits_of(git: &Git, candidate: &Candidate) -> Result<Vec<Commit>, Error> {
    let Candidate { commit, tree, base, author, message, .. } = candidate.clone();
    match message.is_empty() {
        true => git.commits_between(&base, &commit).await,
        false => Ok(vec![Commit { id: commit, tree, parent: base, author, message }]),
    }
}

/// The commit of an earlier landing that moved the branch and was killed before it could say so.
pub(crate) async fn landed_unrecorded(
    git: &Git,
    landing: &Landing,
    tip: &str,
) -> Result<Option<String>, Error> {
    let Some(cleared) = landing.candidate.as_ref().filter(|_| !landing.for_pull_request) else {
        return Ok(None);
    };
    let since = git.commits(&[&format!("{}..{tip}", landing.onto)]).await?;
    Ok(since.into_iter().rfind(|commit| commit.tree == cleared.tree).map(|commit| commit.id))
}
