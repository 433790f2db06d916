//! One pass over a repository's pull requests. Each gets the next step that it needs.
//!
//! A branch only ever moves by an ordinary push, and merges are made without a worktree, so nothing
//! of anyone's is overwritten or removed.

use std::time::Duration;

use regatta_engine::delivery::pull::{self as rules, Reports};
use regatta_forge::{Checks, PullRequest, State};
use regatta_graph::name_some;
use regatta_proto::{Agent, Pull, PullState, time};
use serde::Serialize;

use super::{Upstream, publish};
use crate::draft::Options;
use crate::error::{Error, Exit, Result};
use crate::follow::{Follower, Observer};
use crate::landing::Committer;
use crate::submission::Submission;

/// How long to wait for the forge to work out whether it can merge, between looks.
const MERGEABILITY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// How much one pass may do.
#[derive(Clone, Copy)]
pub struct Caps {
    /// Heads to check and review.
    pub max_reviews: u32,
    /// Repairs to run.
    pub max_repairs: u32,
    /// Pull requests to merge.
    pub max_landings: u32,
}

/// How much one pull request may have in all, whoever pushes to it. The budget is such a limit too.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Reviews by an agent.
    pub reviews: u32,
    /// Repairs.
    pub repairs: u32,
}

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

/// Sees one repository's pull requests through.
pub struct Tender<O> {
    /// The client's own.
    pub options: Options,
    /// For each pull request.
    pub limits: Limits,
    /// Follows the missions that review and repair.
    pub follower: Follower<O>,
    /// The repository.
    pub upstream: Upstream,
    /// The checks and settings of those missions.
    pub submission: Submission,
    /// Who repairs, and who reviews.
    pub agents: Vec<Agent>,
    /// Who reviews, if anyone.
    pub reviewer: Option<Agent>,
    /// `merge` or `squash`.
    pub merge_method: String,
    /// Older pull requests are left alone.
    pub max_age: Duration,
}

type Step = (Standing, String);

fn waiting(why: impl Into<String>) -> Result<Step> {
    Ok((Standing::Waiting, why.into()))
}

fn held(why: impl Into<String>) -> Result<Step> {
    Ok((Standing::Held, why.into()))
}

/// Uses one of a cap up, if there is one left.
fn take(cap: &mut u32) -> bool {
    std::mem::replace(cap, cap.saturating_sub(1)) > 0
}

impl<O: Observer> Tender<O> {
    /// Returns those that are open, and those whose end is news.
    pub async fn pass(&mut self, mut caps: Caps) -> Result<Vec<(Standing, Pull)>> {
        let client = self.follower.client.clone();
        let mut pulls = client.pulls(&self.upstream.address.to_string(), "").await?;
        pulls.retain(|it| it.state() != PullState::Merged);
        pulls.sort_by_key(|it| it.number);
        let (open, mut tended) = (self.upstream.forge.open_pulls().await?, Vec::new());
        for mut pull in pulls {
            // The list shows one that was reopened, so the closed ones cost no call each.
            if pull.state() == PullState::Closed && open.iter().all(|it| it.number != pull.number) {
                continue;
            }
            let before = pull.clone();
            let (standing, note) = match self.tend(&mut pull, &mut caps).await {
                Err(error) if error.exit == Exit::Interrupted => return Err(error),
                Err(error) => (Standing::Held, error.in_one_line()),
                Ok(step) => step,
            };
            let was_reopened =
                (before.state(), pull.state()) == (PullState::Closed, PullState::Open);
            pull.note = if was_reopened { format!("it was reopened; {note}") } else { note };
            if pull != before && pull.state() != PullState::Intended {
                pull = client.scheduler().put_pull(pull).await?.into_inner();
            }
            tended.push((standing, pull));
        }
        Ok(tended)
    }

    async fn tend(&mut self, pull: &mut Pull, caps: &mut Caps) -> Result<Step> {
        if pull.state() == PullState::Intended {
            return held(format!(
                "it may not have been opened; `regatta land {} --pr` goes on with that",
                pull.mission_id
            ));
        }
        let mut found = self.upstream.forge.pull(pull.number).await?;
        publish::observe(pull, &found);
        match found.state {
            State::Merged => {
                return Ok((Standing::Merged, "it was merged by someone else".to_owned()));
            }
            State::Closed => {
                return Ok((Standing::Closed, "it was closed without a merge".to_owned()));
            }
            State::Open if found.created.elapsed().is_ok_and(|age| age > self.max_age) => {
                return Ok((
                    Standing::Skipped,
                    format!("it is more than {} old", humantime::format_duration(self.max_age)),
                ));
            }
            State::Open => {}
        }
        // Its author is still at work, and each further head would be reviewed for nothing.
        if found.draft && rules::repairs(pull) >= self.limits.repairs {
            return waiting(format!(
                "it is a draft, and has had its {} repairs",
                self.limits.repairs
            ));
        }
        self.upstream.fetch(&[self.upstream.forge.head_ref(found.number)]).await?;
        if let Some(why) = self.awaited(pull, &found).await? {
            return waiting(why);
        }
        let base = self
            .upstream
            .tip(&found.base)
            .await?
            .ok_or_else(|| Error::failed(format!("there is no branch {}", found.base)))?;
        if pull.repaired_head != found.head {
            pull.repairs = 0;
        }
        if !self.upstream.holds(&found.head, &base).await? {
            // The merge is to wait for the checks that this head has had.
            self.checks(pull, &found.head).await?;
            let Some(merge) = self.catch_up(&found, &base).await? else {
                return held(format!("it is behind {}, and its branch is in a fork", found.base));
            };
            if pull.repaired_head == found.head {
                pull.repaired_head.clone_from(&merge);
            }
            found = self.upstream.forge.pull(pull.number).await?;
            if found.head != merge {
                return waiting(format!("it has caught up with {}", found.base));
            }
        }

        if pull.verdict.as_ref().is_none_or(|it| it.head != found.head) {
            if !take(&mut caps.max_reviews) {
                return waiting("this pass has had its reviews");
            }
            pull.verdict = Some(self.judge(pull, &found, &base).await?);
        }
        let (checks, requests) = (
            self.checks(pull, &found.head).await?,
            self.upstream.forge.requests(found.number).await?,
        );
        let new: Vec<_> = requests.iter().filter(|it| !pull.answered.contains(&it.id)).collect();
        let own = pull.verdict.iter().flat_map(|it| it.faults.clone());
        let faults: Vec<String> =
            own.chain(checks.failed.clone()).chain(new.iter().map(|it| it.text.clone())).collect();
        if let Some(first) = faults.first().map(|it| crate::text::clipped(it, 100)) {
            if found.is_from_fork || self.agents.is_empty() || rules::resists_repair(pull) {
                return held(format!("it needs a repair that Regatta cannot make: {first}"));
            } else if !take(&mut caps.max_repairs) {
                return waiting("this pass has had its repairs");
            }
            let repaired = self.repair(pull, &found, &faults).await?;
            (pull.repairs, pull.repaired_head) = (pull.repairs + 1, found.head.clone());
            let commit = repaired?;
            self.upstream.push(&commit, &found.branch).await?;
            pull.answered = requests.into_iter().map(|it| it.id).collect();
            pull.repaired_head = commit;
            return Ok((Standing::Repaired, first));
        }
        pull.repairs = 0;
        match requests.iter().any(|it| it.blocks) {
            true => waiting("a reviewer has asked for changes, and has not approved them"),
            false if !checks.pending.is_empty() => {
                waiting(format!("these checks have not ended: {}", name_some(&checks.pending)))
            }
            false if !checks.stalled.is_empty() => {
                held(format!("these checks have to be run again: {}", name_some(&checks.stalled)))
            }
            false => match self.unreported(pull, &checks, &base).await? {
                Some(step) => Ok(step),
                None => self.merge(pull, &found, &base, caps).await,
            },
        }
    }

    /// The forge's checks on a head, which its later heads are then known to get.
    async fn checks(&self, pull: &mut Pull, head: &str) -> Result<Checks> {
        let checks = self.upstream.forge.checks(head).await?;
        rules::observe(pull, head, &checks.reported, time::now());
        Ok(checks)
    }

    /// How it stands, if the forge has yet to report a check that it is expected to.
    async fn unreported(&self, pull: &Pull, checks: &Checks, base: &str) -> Result<Option<Step>> {
        let base_has_checks = pull.known_checks.is_empty()
            && !self.upstream.forge.checks(base).await?.reported.is_empty();
        match rules::reports(pull, &checks.reported, base_has_checks, time::now()) {
            Reports::Complete => Ok(None),
            Reports::Awaited(names) if names.is_empty() => {
                waiting("its base has checks, and none has begun on its head").map(Some)
            }
            Reports::Awaited(names) => {
                waiting(format!("these checks have not begun: {}", name_some(&names))).map(Some)
            }
            Reports::Overdue(names) => {
                held(format!("these checks have not begun in an hour: {}", name_some(&names)))
                    .map(Some)
            }
        }
    }

    /// A commit of its owner's that the head does not hold yet, if there is one.
    async fn awaited(&self, pull: &Pull, found: &PullRequest) -> Result<Option<String>> {
        if found.is_from_fork {
            return Ok(None);
        } else if self.upstream.tip(&found.branch).await?.is_some_and(|tip| tip != found.head) {
            return Ok(Some("the forge has not caught up with a push to its branch".to_owned()));
        }
        let git = self.upstream.git();
        let branch = if pull.mission_id.is_empty() {
            found.branch.clone()
        } else {
            format!("regatta/{}", pull.mission_id)
        };
        let Some(own) = git.commit(&format!("refs/heads/{branch}")).await? else { return Ok(None) };
        // A mission's winner is committed anew under the user's name, with the same tree.
        let is_there =
            git.tree(&own).await? == pull.tree || self.upstream.holds(&found.head, &own).await?;
        let is_for_a_task = !pull.branch.ends_with(&pull.mission_id);
        Ok((!is_there && !is_for_a_task).then(|| {
            format!(
                "your branch {branch} has the commit {own:.10}, which its head does not hold yet"
            )
        }))
    }

    /// Merges the base into the head and pushes that, unless the branch is out of reach.
    async fn catch_up(&self, found: &PullRequest, base: &str) -> Result<Option<String>> {
        if found.is_from_fork {
            return Ok(None);
        }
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
        let commit = user.commit(listing.trim(), &[&found.head, base], message).await?;
        self.upstream.push(&commit, &found.branch).await?;
        Ok(Some(commit))
    }

    async fn merge(
        &self,
        pull: &mut Pull,
        judged: &PullRequest,
        base: &str,
        caps: &mut Caps,
    ) -> Result<Step> {
        let mut now = self.upstream.forge.pull(judged.number).await?;
        for wait in MERGEABILITY {
            if now.mergeable.is_none() && !now.draft {
                tokio::time::sleep(wait).await;
                now = self.upstream.forge.pull(judged.number).await?;
            }
        }
        let has_moved =
            now.base != judged.base || self.upstream.tip(&now.base).await?.as_deref() != Some(base);
        match now.mergeable {
            _ if now.draft => return waiting("it has passed, and is a draft"),
            _ if has_moved => {
                return waiting(format!("{} has moved since it was judged", now.base));
            }
            None => return waiting("the forge does not know yet whether it can be merged"),
            Some(false) => return held("the forge says that it cannot be merged"),
            Some(true) if !take(&mut caps.max_landings) => {
                return waiting("this pass has had its landings");
            }
            Some(true) => {}
        }
        match self.upstream.forge.merge(judged.number, &judged.head, &self.merge_method).await {
            Err(regatta_forge::Error::Refused { status: 409, .. }) => {
                waiting("its head has moved since it was judged")
            }
            Err(regatta_forge::Error::Refused { status: 405, message }) => {
                held(format!("the forge will not merge it: {message}"))
            }
            merged => {
                merged?;
                pull.set_state(PullState::Merged);
                Ok((Standing::Merged, format!("at {:.10}", judged.head)))
            }
        }
    }
}
