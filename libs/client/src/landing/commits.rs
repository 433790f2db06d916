//! The commits that a landing or a pull request is made of: their messages, and the user's name on them.

use regatta_git::{Commit, Error, Git};
use regatta_proto::{Candidate, Landing, Mission};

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

    /// Makes one commit, and returns its id.
    pub async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: String,
    ) -> Result<String, Error> {
        let command = self
            .git
            .command(["commit-tree", tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]));
        command.args(self.signs.then_some("--gpg-sign")).attached().input(message).text().await
    }
}

/// Makes commits with exactly these trees and messages, and the user's identity and signature. Returns the last.
pub async fn commit_as_user(git: Git, commits: Vec<Commit>, onto: &str) -> Result<String, Error> {
    let (user, mut tip) = (Committer::of(git).await?, onto.to_owned());
    for Commit { tree, message, .. } in commits {
        tip = user.commit(&tree, &[&tip], message).await?;
    }
    Ok(tip)
}

pub(crate) fn winners_commit(mission: &Mission, candidate: &Candidate) -> Commit {
    let task = mission.spec.as_ref().and_then(|spec| spec.tasks.first());
    let prompt = task.map_or("", |task| task.prompt.trim());
    let winner = mission.winner().map(|attempt| attempt.id.as_str()).unwrap_or_default();
    commit_of(candidate, &mission.title, prompt, &mission.id, winner)
}

pub(crate) fn commit_of(
    candidate: &Candidate,
    title: &str,
    prompt: &str,
    mission_id: &str,
    winner: &str,
) -> Commit {
    let Candidate { commit, tree, base, .. } = candidate.clone();
    Commit { id: commit, tree, parent: base, message: message(title, prompt, mission_id, winner) }
}

fn message(title: &str, prompt: &str, mission_id: &str, winner: &str) -> String {
    const MAX_BODY_BYTES: usize = 4000;
    let rest = prompt.trim_start_matches(['#', ' ']).strip_prefix(title).unwrap_or(prompt).trim();
    let body = if rest.is_empty() || rest.len() > MAX_BODY_BYTES {
        String::new()
    } else {
        rest.replace('\0', "") + "\n\n"
    };
    format!("{title}\n\n{body}{}\nRegatta-Attempt: {winner}\n", trailer(mission_id))
}

fn trailer(mission_id: &str) -> String {
    format!("Regatta-Mission: {mission_id}")
}

/// The commit of an earlier landing that moved the branch and was killed before it could say so.
pub(super) async fn landed_unrecorded(
    git: &Git,
    mission_id: &str,
    landing: &Landing,
    tip: &str,
) -> Result<Option<String>, Error> {
    let Some(cleared) = &landing.candidate else { return Ok(None) };
    let search = [
        "rev-list",
        "--no-commit-header",
        "--format=%T %H",
        "--fixed-strings",
        "--grep",
        &trailer(mission_id),
    ];
    let found = git.command(search).arg(format!("{}..{tip}", landing.onto)).text().await?;
    Ok(found
        .lines()
        .filter_map(|line| line.split_once(' '))
        .find(|(tree, _)| *tree == cleared.tree)
        .map(|(_, commit)| commit.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_has_the_task_once() {
        let trailers = "Regatta-Mission: m\nRegatta-Attempt: a\n";
        assert_eq!(message("Fix it", "Fix it", "m", "a"), format!("Fix it\n\n{trailers}"));
        assert_eq!(
            message("Fix it", "# Fix it\n\nAll of it.", "m", "a"),
            format!("Fix it\n\nAll of it.\n\n{trailers}")
        );
        assert_eq!(
            message("Fix…", "Fix it all", "m", "a"),
            format!("Fix…\n\nFix it all\n\n{trailers}")
        );
    }
}
