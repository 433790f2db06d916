//! Opening a pull request for a result. The intent is stored first, and the forge is asked what it
//! has before anything is opened, so that no crash or retry leads to a second.

use regatta_engine::delivery::Cleared;
use regatta_forge::{NewPull, PullRequest, State};
use regatta_git::Commit;
use regatta_inspect::commit_message;
use regatta_proto::{Candidate, Mission, MissionState, Pull, PullGrant, PullState, Task};

use super::{Upstream, address_of};
use crate::client::Client;
use crate::config::Config;
use crate::error::{Error, Exit, Result};
use crate::follow::{Follower, Observer};
use crate::origin::Origin;
use crate::{deliver, landing};

/// GitHub takes 256.
const MAX_TITLE_CHARS: usize = 200;

/// Writes a pull request's description, for a mission or for only one of its tasks, from the body of
/// its commit's message.
pub type Describe = fn(&Mission, Option<&Task>, &str) -> String;

/// What the settings ask for, for a pull request into `base`.
pub async fn grant(origin: &Origin, config: &Config, base: &str) -> Result<PullGrant> {
    if base.is_empty() {
        return Err(Error::bad_input(
            "the mission starts from no branch, so a pull request has no base",
        )
        .with_hint("give --base a branch"));
    }
    Ok(PullGrant {
        repository: address_of(origin).await?.1.to_string(),
        base: base.to_owned(),
        branch_prefix: config.branch_prefix.clone().unwrap_or("regatta/".to_owned()),
        draft: config.draft == Some(true),
    })
}

/// The pull request that a mission was submitted to have, once it has a result for that.
pub fn due(mission: &Mission) -> Option<PullGrant> {
    // A fan-out's holds do not keep back what it has done.
    let is_done = mission.state() == MissionState::Complete
        || (mission.state() == MissionState::Held && mission.tally.is_some());
    mission.spec.as_ref()?.grant.clone().filter(|_| is_done && !mission.branch.is_empty())
}

/// Opens the pull request that a finished mission was submitted to have, if it was.
pub async fn as_submitted(
    follower: &mut Follower<impl Observer>,
    mut finished: Mission,
    describe: Describe,
) -> Result<Mission> {
    if let Some(grant) = due(&finished) {
        // A graph's commits have only just met the hooks, which there also judge the message.
        if finished.graph.is_none() {
            finished = deliver::clear_for_pull_request(
                follower,
                finished,
                &grant.base,
                Default::default(),
            )
            .await?;
        }
        if deliver::is_kept_from_pull_request(&finished) {
            return Ok(finished);
        }
        let published =
            mission(&follower.client, &Origin::of(&finished).await?, &finished, &grant, describe)
                .await;
        finished.pull = Some(published.map_err(|error| {
            let again = format!("`regatta land {} --pr` tries again", finished.id);
            let hint =
                if error.hint.is_empty() { again } else { format!("{}; {again}", error.hint) };
            error.with_hint(hint)
        })?);
    }
    Ok(finished)
}

/// Publishes a mission's result.
pub async fn mission(
    client: &Client,
    origin: &Origin,
    mission: &Mission,
    grant: &PullGrant,
    describe: Describe,
) -> Result<Pull> {
    let held = |message: &str| Error::new(Exit::NoResult, message);
    mission.result().ok_or_else(|| Error::no_winner(mission))?;
    let cleared = Cleared::for_mission(mission)?;
    if mission.spec.as_ref().is_some_and(|spec| !spec.snapshot_of.is_empty()) {
        return Err(held(
            "the winner builds on uncommitted changes, which a pull request would publish",
        )
        .with_hint(format!(
            "`regatta take {}` applies it, for you to commit and push",
            mission.id
        )));
    }
    publish(client, &Upstream::of(origin).await?, mission, None, cleared, grant, describe).await
}

/// Publishes the change that a fan-out's task has made in its item's own repository.
pub async fn task(
    client: &Client,
    origin: &Origin,
    mission: &Mission,
    task: &Task,
    grant: &PullGrant,
    describe: Describe,
) -> Result<Pull> {
    let cleared = Cleared::for_task(mission, task)?;
    publish(client, &Upstream::of(origin).await?, mission, Some(task), cleared, grant, describe)
        .await
}

pub(crate) async fn publish(
    client: &Client,
    upstream: &Upstream,
    mission: &Mission,
    task: Option<&Task>,
    cleared: Cleared<'_>,
    grant: &PullGrant,
    describe: Describe,
) -> Result<Pull> {
    let candidate = cleared.candidate();
    let name = task.map_or(mission.id.clone(), |task| format!("{}-{}", mission.id, task.id));
    let repository = upstream.address.to_string();
    let earlier = client
        .pulls(&repository, &mission.id)
        .await?
        .into_iter()
        .find(|pull| pull.branch.ends_with(&name));
    let mut pull = match earlier {
        Some(pull) if pull.tree == candidate.tree && pull.state() != PullState::Intended => {
            return Ok(pull);
        }
        Some(_) if matches!(mission.state(), MissionState::Abandoned | MissionState::Cancelled) => {
            return Err(Error::bad_input(
                "the mission was given up, so nothing of it is published",
            )
            .with_hint(format!(
                "`regatta take {}` applies its change to your checkout",
                mission.id
            )));
        }
        Some(pull) => pull,
        None => {
            let branch = format!("{}{name}", grant.branch_prefix);
            let (base, mission_id, state) =
                (grant.base.clone(), mission.id.clone(), PullState::Intended.into());
            let intent = Pull {
                repository,
                key: branch.clone(),
                branch,
                base,
                draft: grant.draft,
                mission_id,
                state,
                ..Pull::default()
            };
            client.scheduler().put_pull(intent).await?.into_inner()
        }
    };
    let (text, _) = commit_message::split_trailers(&candidate.message);
    let (subject, account) = text.split_once('\n').unwrap_or((text, ""));
    let title = if subject.is_empty() {
        mission.title.clone()
    } else {
        crate::text::clipped(subject, MAX_TITLE_CHARS)
    };
    let mut found = upstream.forge.pull_from(&pull.branch).await?;
    if found.as_ref().is_none_or(|pull| pull.state == State::Open) {
        push(client, upstream, &title, candidate, &pull).await?;
        pull.tree.clone_from(&candidate.tree);
    } else if !pull.tree.is_empty() && pull.tree != candidate.tree {
        let message = format!("{} is no longer open, and has an earlier result", pull.url);
        return Err(Error::new(Exit::NoResult, message).with_hint(format!(
            "reopen it, or apply this one with `regatta take {}`",
            mission.id
        )));
    }
    if found.is_none() {
        let (head, base, body) =
            (pull.branch.clone(), pull.base.clone(), describe(mission, task, account.trim()));
        found = match upstream
            .forge
            .open(&NewPull { title, body, head, base, draft: pull.draft })
            .await
        {
            Ok(opened) => Some(opened),
            // Its answer may have been lost, or another command may have come first.
            Err(error) => Some(upstream.forge.pull_from(&pull.branch).await?.ok_or(error)?),
        };
    }
    found.iter().for_each(|found| observe(&mut pull, found));
    Ok(client.scheduler().put_pull(pull).await?.into_inner())
}

/// Sees to it that the branch has the result.
async fn push(
    client: &Client,
    upstream: &Upstream,
    title: &str,
    candidate: &Candidate,
    pull: &Pull,
) -> Result<()> {
    let held =
        |message: String, hint: &str| Err(Error::new(Exit::NoResult, message).with_hint(hint));
    let (git, Pull { branch, base, .. }) = (upstream.git(), pull);
    let onto = match upstream.tip(branch).await? {
        Some(tip) => match git.tree(&tip).await? {
            tree if tree == candidate.tree => return Ok(()),
            tree if tree == pull.tree => tip,
            _ => {
                return held(
                    format!("{branch} has changes that are not this mission's"),
                    "`regatta take` applies the result, for you to merge",
                );
            }
        },
        None => {
            let Some(tip) = upstream.tip(base).await? else {
                return held(format!("{} has no branch {base}", upstream.address), "push it first");
            };
            if git.commit(&candidate.base).await?.is_none()
                || !upstream.holds(&tip, &candidate.base).await?
            {
                let message = format!(
                    "the mission starts from commits that {base} lacks on the forge, and a pull request would publish them too"
                );
                return held(message, "push them first");
            }
            candidate.base.clone()
        }
    };
    upstream.receive(client, candidate).await?;
    let mut commits = landing::commits_of(&git, candidate).await?;
    // The branch has the commits of an earlier result, so one more brings it to this one.
    if onto != candidate.base && commits.len() > 1 {
        commits = vec![Commit {
            tree: candidate.tree.clone(),
            message: format!("{title}\n"),
            ..Commit::default()
        }];
    }
    upstream.push(&landing::commit_as_user(git, commits, &onto).await?, branch).await
}

/// Brings a record in line with what the forge says.
pub fn observe(pull: &mut Pull, found: &PullRequest) {
    (pull.number, pull.draft) = (found.number, found.draft);
    (pull.url, pull.branch, pull.base) =
        (found.url.clone(), found.branch.clone(), found.base.clone());
    pull.set_state(match found.state {
        State::Open => PullState::Open,
        State::Closed => PullState::Closed,
        State::Merged => PullState::Merged,
    });
}

/// Has a pull request tended from now on, unless it is already. `repairs_only` is as in its record.
pub async fn adopt(
    client: &Client,
    upstream: &Upstream,
    found: &PullRequest,
    repairs_only: bool,
) -> Result<()> {
    let repository = upstream.address.to_string();
    let is_it = |pull: &Pull| {
        pull.number == found.number || (pull.branch == found.branch && pull.number == 0)
    };
    let mut pull = match client.pulls(&repository, "").await?.into_iter().find(is_it) {
        Some(known) if !known.repairs_only || repairs_only => return Ok(()),
        Some(known) => known,
        None => Pull { repository, key: format!("#{}", found.number), ..Pull::default() },
    };
    pull.repairs_only = repairs_only;
    observe(&mut pull, found);
    client.scheduler().put_pull(pull).await?;
    Ok(())
}
