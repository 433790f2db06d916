//! One pass over a repository's pull requests. The engine says which step each needs.
//!
//! A branch only ever moves by an ordinary push, and merges are made without a worktree, so nothing
//! of anyone's is overwritten or removed.

use std::time::Duration;

use regatta_engine::delivery::limits::Limits;
use regatta_engine::delivery::tend::{self, Caps, ClearedHead, Head, Lacking, Step, Turn};
use regatta_forge::{Merge, PullRequest, State};
use regatta_graph::name_some;
use regatta_proto::{Agent, Pull, PullState, time};
use serde::Serialize;

use super::{Upstream, publish};
use crate::allowance::Allowance;
use crate::config::{Config, List};
use crate::draft::Options;
use crate::error::{Error, Exit, Result};
use crate::follow::{Follower, Observer};
use crate::landing::Committer;
use crate::lineup;
use crate::origin::Origin;
use crate::submission::Submission;

/// How a pull request stands after a pass.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// By this pass, or by someone else.
    Merged,
    /// Without a merge.
    Closed,
    /// It is past the age at which it is left alone.
    Skipped,
    /// A later pass can go on.
    Waiting,
    /// A repair has been pushed.
    Repaired,
    /// It needs a person.
    Held,
}

/// How pull requests are to be tended.
#[derive(Clone)]
pub struct TendRequest {
    /// The settings that beat all others. Their agents repair.
    pub settings: Config,
    /// Who reviews, or `none`. The default is the first that repairs.
    pub reviewer: Option<String>,
    /// For each pull request.
    pub limits: Limits,
    /// For each pass.
    pub caps: Caps,
    /// `merge` or `squash`.
    pub merge_method: String,
    /// Older pull requests are left alone.
    pub max_age: Duration,
}

/// Sees one repository's pull requests through.
pub struct Tender<'a, O> {
    /// Follows the missions that review and repair.
    pub follower: Follower<O>,
    /// What those missions are held to together, besides each pull request's own limits.
    pub allowance: Option<&'a Allowance>,
    pub(super) request: &'a TendRequest,
    pub(super) upstream: &'a Upstream,
    pub(super) is_remote: bool,
    /// The checks and settings of those missions.
    pub(super) submission: Submission,
    /// Who repairs.
    pub(super) agents: Vec<Agent>,
    pub(super) reviewer: Option<Agent>,
}

/// How a pull request stands, and why.
type Rest = (Standing, String);

impl<'a, O: Observer> Tender<'a, O> {
    /// Takes the checks and the settings from the origin's HEAD, and never from a pull request.
    pub async fn new(
        request: &'a TendRequest,
        options: &Options,
        origin: Origin,
        upstream: &'a Upstream,
        follower: Follower<O>,
    ) -> Result<Self> {
        let base = origin.base("HEAD").await?;
        let config = request.settings.clone().over(options.config_for(&origin, &base).await?);
        let names = match List::values(config.agents.clone()) {
            given if !given.is_empty() => given,
            _ => match lineup::installed(&follower.client).await {
                Err(_) if request.reviewer.is_some() => Vec::new(),
                installed => vec![installed?.swap_remove(0)],
            },
        };
        let reviewer = request.reviewer.as_ref().or(names.first()).filter(|name| *name != "none");
        let reviewer = reviewer.map(|name| config.agent(name)).transpose()?;
        let agents = names.iter().map(|name| config.agent(name)).collect::<Result<_>>()?;
        let submission = Submission::new(origin, base, config).await?;
        if submission.checks().is_empty() {
            return Err(Error::bad_input(
                "there is no check, so nothing could show that a head is right",
            )
            .with_hint("give --check"));
        }
        Ok(Self {
            follower,
            allowance: None,
            request,
            upstream,
            is_remote: options.is_remote,
            submission,
            agents,
            reviewer,
        })
    }

    /// Returns those that are open, and those whose end is news.
    pub async fn pass(&mut self) -> Result<Vec<(Standing, Pull)>> {
        let (client, mut caps) = (self.follower.client.clone(), self.request.caps);
        let mut pulls = client.pulls(&self.upstream.address.to_string(), "").await?;
        pulls.retain(|pull| pull.state() != PullState::Merged);
        pulls.sort_by_key(|pull| pull.number);
        let (open, mut tended) = (self.upstream.forge.open_pulls().await?, Vec::new());
        for mut pull in pulls {
            // The list shows one that was reopened, so the closed ones cost no call each.
            if pull.state() == PullState::Closed
                && open.iter().all(|listed| listed.number != pull.number)
            {
                continue;
            }
            let (was_closed, mut stored) = (pull.state() == PullState::Closed, pull.clone());
            let (standing, note) = match self.tend(&mut pull, &mut stored, &mut caps).await {
                Err(error) if error.exit == Exit::Interrupted => return Err(error),
                Err(error) => (Standing::Held, error.in_one_line()),
                Ok(rest) => rest,
            };
            let was_reopened = was_closed && pull.state() == PullState::Open;
            pull.note = if was_reopened { format!("it was reopened; {note}") } else { note };
            self.store(&mut pull, &mut stored).await?;
            tended.push((standing, pull));
        }
        Ok(tended)
    }

    /// Writes the record if it differs from the one that is `stored`.
    async fn store(&self, pull: &mut Pull, stored: &mut Pull) -> Result<()> {
        if pull != stored && pull.state() != PullState::Intended {
            *pull = self.follower.client.scheduler().put_pull(pull.clone()).await?.into_inner();
            stored.clone_from(pull);
        }
        Ok(())
    }

    async fn tend(&mut self, pull: &mut Pull, stored: &mut Pull, caps: &mut Caps) -> Result<Rest> {
        if pull.state() == PullState::Intended {
            let id = &pull.mission_id;
            let why =
                format!("it may not have been opened; `regatta land {id} --pr` goes on with that");
            return Ok((Standing::Held, why));
        }
        let mut turn = Turn::new(self.request.limits, !self.agents.is_empty(), caps);
        loop {
            let found = self.upstream.forge.pull(pull.number).await?;
            publish::observe(pull, &found);
            if let Some(rest) = self.left_alone(pull, &found) {
                return Ok(rest);
            }
            let base = self.upstream.tip(&found.base).await?;
            let base =
                base.ok_or_else(|| Error::failed(format!("there is no branch {}", found.base)))?;
            let head = self.look(pull, &found, &base).await?;
            let step = turn.next(pull, &found, &head, time::now());
            if !matches!(step, Step::Wait(_) | Step::Hold(_)) {
                // A pass that is killed after a push must not forget which checks the old head had.
                self.store(pull, stored).await?;
            }
            match step {
                Step::Wait(why) => return Ok((Standing::Waiting, why)),
                Step::Hold(why) => return Ok((Standing::Held, why)),
                Step::Pause(pause) => tokio::time::sleep(pause).await,
                Step::CatchUp => {
                    tend::caught_up(pull, &found.head, self.catch_up(&found, &base).await?)
                }
                Step::Review => pull.verdict = Some(self.judge(pull, &found, &base).await?),
                Step::Repair(faults) => {
                    let mut repair = self.repair(pull, &found, &faults).await?;
                    if let Ok(commit) = repair {
                        repair = self.upstream.push(&commit, &found.branch).await.map(|()| commit);
                    }
                    tend::repaired(pull, &found.head, &head.requests, repair.as_deref().ok());
                    return repair
                        .map(|_| (Standing::Repaired, crate::text::clipped(&faults[0], 100)));
                }
                Step::Merge(cleared) => return self.merge(pull, &found, &cleared).await,
            }
        }
    }

    fn left_alone(&self, pull: &Pull, found: &PullRequest) -> Option<Rest> {
        match found.state {
            State::Merged if pull.queued_head == found.head => {
                Some((Standing::Merged, "by the forge's merge queue".to_owned()))
            }
            State::Merged => Some((Standing::Merged, "it was merged by someone else".to_owned())),
            State::Closed => Some((Standing::Closed, "it was closed without a merge".to_owned())),
            State::Open if found.created.elapsed().is_ok_and(|age| age > self.request.max_age) => {
                let age = humantime::format_duration(self.request.max_age);
                Some((Standing::Skipped, format!("it is more than {age} old")))
            }
            State::Open => None,
        }
    }

    async fn look(&self, pull: &Pull, found: &PullRequest, base: &str) -> Result<Head> {
        let forge = &self.upstream.forge;
        self.upstream.fetch(&[forge.head_ref(found.number)]).await?;
        let checks = forge.checks(&found.head, Some(found.number)).await?;
        let has_had_none = pull.known_checks.is_empty() && checks.reported.is_empty();
        Ok(Head {
            is_queued: forge.is_queued(found).await?,
            lacks: self.lacking(pull, found).await?,
            is_behind: !self.upstream.holds(&found.head, base).await?,
            checks,
            base_has_checks: has_had_none && !forge.checks(base, None).await?.reported.is_empty(),
            requests: self.upstream.requests(found.number, pull.repairs_only).await?,
        })
    }

    async fn lacking(&self, pull: &Pull, found: &PullRequest) -> Result<Option<Lacking>> {
        if found.is_from_fork {
            return Ok(None);
        } else if self.upstream.tip(&found.branch).await?.is_some_and(|tip| tip != found.head) {
            return Ok(Some(Lacking::Push));
        }
        let git = self.upstream.git();
        let branch = if pull.mission_id.is_empty() {
            found.branch.clone()
        } else {
            format!("regatta/{}", pull.mission_id)
        };
        let Some(commit) = git.commit(&format!("refs/heads/{branch}")).await? else {
            return Ok(None);
        };
        // A mission's winner is committed anew under the user's name, with the same tree.
        let is_there = git.tree(&commit).await? == pull.tree
            || self.upstream.holds(&found.head, &commit).await?;
        let is_for_a_task = !pull.branch.ends_with(&pull.mission_id);
        Ok((!is_there && !is_for_a_task).then_some(Lacking::Local { branch, commit }))
    }

    /// Merges the base into the head, and pushes that.
    async fn catch_up(&self, found: &PullRequest, base: &str) -> Result<String> {
        let git = self.upstream.git();
        let merged = git
            .command([
                "merge-tree",
                "--write-tree",
                "--name-only",
                "--no-messages",
                &found.head,
                base,
            ])
            .output()
            .await?;
        let listing = String::from_utf8_lossy(&merged.stdout).into_owned();
        let lines: Vec<&str> = listing.lines().collect();
        if let (Some(1), [_, conflicts @ ..]) = (merged.code, lines.as_slice()) {
            let message = format!("it conflicts with {} in {}", found.base, name_some(conflicts));
            return Err(Error::new(Exit::NoResult, message)
                .with_hint("nothing was pushed; merge that by hand"));
        }
        merged.success()?;
        let message = format!("Merge {} into {}\n", found.base, found.branch);
        let user = Committer::of(git).await?;
        let commit = user.commit("", listing.trim(), &[&found.head, base], message).await?;
        self.upstream.push(&commit, &found.branch).await?;
        Ok(commit)
    }

    async fn merge(
        &self,
        pull: &mut Pull,
        found: &PullRequest,
        head: &ClearedHead,
    ) -> Result<Rest> {
        Ok(
            match self
                .upstream
                .forge
                .merge(found, head.commit(), &self.request.merge_method)
                .await?
            {
                Merge::Done => {
                    pull.set_state(PullState::Merged);
                    (Standing::Merged, format!("at {:.10}", head.commit()))
                }
                Merge::Queued => {
                    head.commit().clone_into(&mut pull.queued_head);
                    (Standing::Waiting, "it has been put in the forge's merge queue".to_owned())
                }
                Merge::HeadMoved => {
                    (Standing::Waiting, "its head has moved since it was judged".to_owned())
                }
                Merge::Refused(why) => {
                    (Standing::Held, format!("the forge will not merge it: {why}"))
                }
            },
        )
    }
}
