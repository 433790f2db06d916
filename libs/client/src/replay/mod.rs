//! Replaying a repository's history: each commit that changed code and tests is a task with hidden tests.
//!
//! A replay is fan-outs and nothing more. Some *screen* commits, without a model, until enough are
//! usable. The last races those that have not been raced by this lineup, and labels the candidates.
//! All that they find is kept as trials, from which the [`Report`] is worked out.

mod cost;
mod history;
mod lineups;
mod report;
mod requests;

use std::collections::BTreeMap;

use regatta_proto::{
    ListMissionsRequest, Mission, MissionState, ResumeMissionRequest, SkipReason,
    SubmitMissionRequest, Trial,
};
use serde::Serialize;

use crate::client::Client;
use crate::draft::MissionRequest;
use crate::error::{Error, Exit, Result};
use crate::follow::{Follower, Observer};
use crate::text;
use history::{Commit, History};
use requests::Requests;

pub use cost::Cost;
pub use lineups::Lineup;
pub use report::{AgentRate, Case, Named, Rate, Report, latest_reports};

/// After so many commits in a row that do not build, the older ones will not either.
const MAX_BROKEN_IN_A_ROW: usize = 20;
/// How many of the latest missions are looked through for a replay that was left unfinished.
const MISSIONS_SEARCHED: usize = 50;

/// Why a commit is no case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "`Skip::describe` says what each means")]
pub enum Skip {
    NoTests,
    NoCode,
    Revert,
    Reverted,
    TooLarge,
    ThinMessage,
    NoParent,
    DoesNotBuild,
    PassesOnParent,
    Flaky,
}

impl Skip {
    /// As it is said of such a commit.
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoTests => "adds or changes no test",
            Self::NoCode => "changes no code",
            Self::Revert => "is a revert",
            Self::Reverted => "was reverted later",
            Self::TooLarge => "is too large for one task",
            Self::ThinMessage => "has a message too thin to work from",
            Self::NoParent => "has no parent here",
            Self::DoesNotBuild => "no longer builds, or fails its own checks",
            Self::PassesOnParent => "has only tests that pass on its parent",
            Self::Flaky => "has flaky tests",
        }
    }

    fn shown_by(trial: &Trial) -> Option<Self> {
        match trial.skip_reason() {
            SkipReason::Unspecified => None,
            SkipReason::DoesNotBuild => Some(Self::DoesNotBuild),
            SkipReason::PassesOnParent => Some(Self::PassesOnParent),
            SkipReason::Flaky => Some(Self::Flaky),
        }
    }
}

/// The commits that a search has found, and those that it has passed over on the way.
#[derive(Default)]
pub struct Search {
    usable: Vec<Commit>,
    /// How many for each reason.
    pub skipped: BTreeMap<Skip, usize>,
    /// What went wrong with the newest commit that does not build.
    pub build_failure: Option<String>,
    broken_in_a_row: usize,
}

impl Search {
    /// Each usable commit's id and task, newest first.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.usable.iter().map(|commit| (commit.id.as_str(), commit.prompt.as_str()))
    }

    fn skip(&mut self, reason: Skip) {
        *self.skipped.entry(reason).or_default() += 1;
    }

    fn nothing_usable(&self) -> Error {
        let reasons =
            self.skipped.iter().map(|(reason, count)| format!("{} ({count})", reason.describe()));
        let (all, reasons) = (self.skipped.values().sum(), Vec::from_iter(reasons).join("; "));
        let hint = match &self.build_failure {
            Some(failure) => format!("on the newest that does not build, {failure}; see to that with --setup or --check"),
            None => "a case is a commit that changes both code and tests, where --check runs those tests; `git fetch --unshallow` gets a shallow clone's history".to_owned(),
        };
        let message = format!(
            "no usable commit was found among {}. Each one: {reasons}",
            text::count(all, "commit")
        );
        Error::new(Exit::NoResult, message).with_hint(hint)
    }
}

/// The commits that are still to be raced, each with the work that earlier replays have paid for.
pub struct Unraced<'s>(Vec<(&'s Commit, requests::Kept)>);

/// One replay, from its search to its report.
pub struct Replay {
    client: Client,
    requests: Requests,
    history: History,
    /// This repository's on these checks, newest first.
    trials: Vec<Trial>,
}

impl Replay {
    /// Checks that a replay on these settings could be admitted. Nothing runs yet.
    pub async fn open(request: &MissionRequest, client: Client) -> Result<Self> {
        let requests = Requests::new(request, &client).await?;
        let history = requests.history().await;
        let mut replay = Self { client, requests, history, trials: Vec::new() };
        replay.read_trials().await?;
        Ok(replay)
    }

    /// The commands that label a candidate.
    pub fn checks(&self) -> &[String] {
        &self.requests.terms.checks
    }

    async fn read_trials(&mut self) -> Result<()> {
        let (terms, digest) = (&self.requests.terms, self.requests.terms.checks_digest());
        self.trials = self.client.trials(terms.source().repository()).await?;
        self.trials.retain(|trial| !trial.commit.is_empty() && trial.checks_digest == digest);
        Ok(())
    }

    fn trials_of(&self, commit: &str) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| trial.commit == commit)
    }

    /// Goes back until `wanted` commits are usable. None if the user has stopped it.
    pub async fn search(
        &mut self,
        wanted: usize,
        follower: &mut Follower<impl Observer>,
    ) -> Result<Option<Search>> {
        let (mut search, mut is_over) = (Search::default(), false);
        while search.usable.len() < wanted
            && search.broken_in_a_row < MAX_BROKEN_IN_A_ROW
            && !is_over
        {
            let mut batch = Vec::new();
            while batch.len() < (wanted - search.usable.len()).min(MAX_BROKEN_IN_A_ROW) && !is_over
            {
                match follower.unless_interrupted(self.history.next()).await.transpose()? {
                    None => return Ok(None),
                    Some(None) => is_over = true,
                    Some(Some(Ok(commit))) => batch.push(commit),
                    Some(Some(Err(reason))) => search.skip(reason),
                }
            }
            if !self.screen(&batch, follower).await? {
                return Ok(None);
            }
            for commit in batch {
                let Some(trial) = self.trials_of(&commit.id).next() else { continue };
                let reason = Skip::shown_by(trial);
                let is_broken = reason == Some(Skip::DoesNotBuild);
                search.broken_in_a_row = if is_broken { search.broken_in_a_row + 1 } else { 0 };
                search.build_failure =
                    search.build_failure.or(is_broken.then(|| trial.detail.clone()));
                match reason {
                    Some(reason) => search.skip(reason),
                    None => search.usable.push(commit),
                }
            }
        }
        if let Some(failure) = &self.history.forge_failure {
            follower
                .observer
                .say(&format!("Some tasks lack their issues and pull requests, since {failure}."));
        }
        if search.usable.is_empty() { Err(search.nothing_usable()) } else { Ok(Some(search)) }
    }

    /// Runs the tests of those that are not known yet, and says whether it came to the end. One that did
    /// not build is tried again, since this machine may have lacked something.
    async fn screen(
        &mut self,
        commits: &[Commit],
        follower: &mut Follower<impl Observer>,
    ) -> Result<bool> {
        let is_known = |commit: &Commit| {
            self.trials_of(&commit.id)
                .next()
                .is_some_and(|trial| trial.skip_reason() != SkipReason::DoesNotBuild)
        };
        let unknown = Vec::from_iter(commits.iter().filter(|commit| !is_known(commit)));
        if unknown.is_empty() {
            return Ok(true);
        }
        follower
            .observer
            .say(&format!("Running the tests of {}.", text::count(unknown.len(), "commit")));
        let request = self.requests.screening(&self.client, &unknown).await?;
        let mission = self.client.scheduler().submit_mission(request).await?.into_inner();
        let mission = follower.wait(mission).await?;
        self.read_trials().await?;
        match unknown.iter().find(|commit| self.trials_of(&commit.id).next().is_none()) {
            _ if follower.interrupted => Ok(false),
            Some(commit) => Err(unscreened(&mission, commit)),
            None => Ok(true),
        }
    }

    /// An earlier replay on these checks and agents that was stopped on the way, set going again.
    pub async fn resume(&self) -> Result<Option<Mission>> {
        let states = [MissionState::Interrupted, MissionState::Running].map(Into::into).into();
        let stopped = ListMissionsRequest { states, ..ListMissionsRequest::default() };
        for mission in self.client.missions_like(stopped, MISSIONS_SEARCHED).await? {
            if mission.spec.as_ref().is_some_and(|spec| self.requests.is_like(spec)) {
                let request = ResumeMissionRequest { mission_id: mission.id };
                return Ok(Some(
                    self.client.scheduler().resume_mission(request).await?.into_inner(),
                ));
            }
        }
        Ok(None)
    }

    /// Takes what a resumed replay has spent off the budget for the rest.
    pub fn deduct(&mut self, resumed: &Mission) {
        self.requests
            .deduct(resumed.spending.map(regatta_proto::Spending::charged).unwrap_or_default());
    }

    /// The trial in which this very lineup has raced a commit, and been labelled.
    fn finished(&self, commit: &str) -> Option<&Trial> {
        let (lineup, judges) = (self.requests.lineup(), self.requests.terms.judges());
        self.trials_of(commit).find(|trial| report::is_of(trial, &lineup) && trial.judges == judges)
    }

    /// What is left of a search to race.
    pub async fn unraced<'s>(&mut self, search: &'s Search) -> Result<Unraced<'s>> {
        self.read_trials().await?;
        let mut unraced = Vec::new();
        for commit in search.usable.iter().filter(|commit| self.finished(&commit.id).is_none()) {
            unraced.push((
                commit,
                self.requests.kept(&self.client, self.trials_of(&commit.id)).await?,
            ));
        }
        Ok(Unraced(unraced))
    }

    /// What is still to be paid for.
    pub async fn cost(&self, Unraced(unraced): &Unraced<'_>) -> Result<Cost> {
        cost::of(&self.client, &self.requests, &self.trials, unraced.iter().map(|(_, kept)| kept))
            .await
    }

    /// The fan-out that races whatever is new, if anything is.
    pub async fn request(
        &self,
        Unraced(unraced): Unraced<'_>,
    ) -> Result<Option<SubmitMissionRequest>> {
        if unraced.is_empty() {
            return Ok(None);
        }
        self.requests.races(&self.client, unraced).await.map(Some)
    }

    /// On those of the search's commits that have their labels.
    pub async fn report(&mut self, search: &Search) -> Result<Report> {
        self.read_trials().await?;
        let trials =
            Vec::from_iter(search.usable.iter().filter_map(|commit| self.finished(&commit.id)));
        let mut report = Report { skipped: search.skipped.clone(), ..Report::of(&trials) };
        for commit in search.usable.iter().filter(|commit| self.finished(&commit.id).is_none()) {
            // Its tests are run once more before they label anything.
            match self.trials_of(&commit.id).next().and_then(Skip::shown_by) {
                Some(reason) => *report.skipped.entry(reason).or_default() += 1,
                None => report.unlabelled += 1,
            }
        }
        Ok(report)
    }
}

fn unscreened(mission: &Mission, commit: &Commit) -> Error {
    let row = mission.rows.iter().find(|row| row.id == commit.id);
    let cause = row.map(|row| row.reason.clone()).or(mission.hold.as_ref().map(text::failure));
    let exit = if mission.state() == MissionState::Refused { Exit::BadInput } else { Exit::Failed };
    let message = format!(
        "the tests of {} could not be run: {}",
        text::short(&commit.id),
        cause.unwrap_or_default()
    );
    Error::new(exit, message)
        .with_hint(format!("`regatta logs {}` has what they printed", mission.id))
}
