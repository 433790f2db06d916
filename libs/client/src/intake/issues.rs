//! From a labelled issue to its mission. Each putting on of the label stands for one mission, since its
//! id makes the request's.

use std::time::Instant;

use regatta_forge::{Comment, Conversation, Issue, Labelling};
use regatta_money::Dollars;
use regatta_proto::{Mission, MissionState, ResumeMissionRequest};
use regatta_runtime::ids;

use super::Intake;
use super::report::{self, Marker};
use crate::draft::{Delivery, Draft, MissionRequest, Prompt, RaceRequest, task_of};
use crate::error::{Error, Exit, Result};
use crate::text::fenced;

/// For a race that the settings give no budget, so that one issue cannot have the whole month's.
const USUAL_BUDGET: Dollars = Dollars(10_000_000);

impl Intake<'_> {
    /// Returns the ids of the issues' missions that are running. One issue's failure stops no other.
    pub(super) async fn see_to_issues(&self) -> Result<Vec<String>> {
        let mut outcome = self.publish().await;
        let forge = &self.upstream.forge;
        let labelled = forge.open_issues(Some(&self.request.label)).await?;
        let mut numbers = Vec::from_iter(labelled.iter().map(|issue| issue.number));
        numbers.extend(
            self.reported
                .borrow()
                .keys()
                .filter(|number| labelled.iter().all(|issue| issue.number != **number)),
        );
        let mut running = Vec::new();
        for number in numbers {
            match self
                .see_to_issue(number, labelled.iter().find(|issue| issue.number == number))
                .await
            {
                Ok(mission) => running.extend(
                    mission
                        .filter(|mission| mission.state() == MissionState::Running)
                        .map(|mission| mission.id),
                ),
                Err(error) => {
                    outcome = Err(Error {
                        message: format!("issue {number}: {}", error.message),
                        ..error
                    })
                }
            }
        }
        outcome.map(|()| running)
    }

    /// One that is no longer `listed` has been closed or has lost its label, and only gets its mission's last news.
    async fn see_to_issue(&self, number: u64, listed: Option<&Issue>) -> Result<Option<Mission>> {
        let (began, on, forge) =
            (Instant::now(), Conversation::Issue(number), &self.upstream.forge);
        let is_due = listed.is_some_and(|issue| self.issues.borrow().is_due(number, issue.updated));
        let known = self.reported.borrow().get(&number).cloned();
        let mut mission = match &known {
            Some((id, _)) => Some(self.client.mission_by_id(id).await?),
            None => None,
        };
        let has_news = known
            .zip(mission.as_ref())
            .is_some_and(|((_, reported), mission)| reported != self.progress(mission));
        if is_due || has_news {
            let labelling = match listed.filter(|_| is_due) {
                Some(issue) => forge
                    .labelling(issue, &self.request.label)
                    .await?
                    .filter(|labelling| labelling.by_writer),
                None => None,
            };
            if labelling.is_some() || mission.is_some() {
                let comments = forge.comments(on).await?;
                let found = match listed.zip(labelling) {
                    Some((issue, labelling)) => {
                        self.mission_for(issue, &labelling, &comments).await
                    }
                    None => Ok(mission.take().unwrap_or_default()),
                };
                mission = self.converse(number, found, &comments).await?;
            }
            listed
                .filter(|_| is_due)
                .inspect(|issue| self.issues.borrow_mut().note(number, issue.updated, began));
        }
        let is_over = |mission: &Mission| {
            mission.state() != MissionState::Running
                && mission.pull.iter().all(|pull| pull.state() != regatta_proto::PullState::Open)
        };
        if listed.is_none() && mission.as_ref().is_none_or(is_over) {
            self.reported.borrow_mut().remove(&number);
        }
        Ok(mission)
    }

    /// Acts on the comments that are new, and reports on the mission or on why there is none.
    async fn converse(
        &self,
        number: u64,
        found: Result<Mission>,
        comments: &[Comment],
    ) -> Result<Option<Mission>> {
        let (on, earlier) = (Conversation::Issue(number), self.report_among(comments));
        let mut mission = match found {
            Ok(mission) => mission,
            Err(error) if error.exit == Exit::Failed => return Err(error),
            Err(refusal) => {
                let why = refusal.in_one_line();
                tracing::warn!("{}: issue {number} is not started: {why}", self.upstream.address);
                self.reported.borrow_mut().remove(&number);
                let marker = Marker { progress: report::digest(&why), ..Marker::default() };
                let text = format!(
                    "Regatta has not started on this, and tries again every half hour.\n\n{}",
                    fenced(&why)
                );
                return self.report(on, earlier, marker, &text).await.map(|()| None);
            }
        };
        // What was said before the mission's first report is in its task.
        let shown = earlier
            .as_ref()
            .map(|report| report.marker.clone())
            .filter(|marker| marker.mission == mission.id);
        let is_for_regatta = |comment: &&Comment| {
            comment.by_writer && !comment.body.starts_with(crate::pulls::REPORT_START)
        };
        let (mut read, mut remark) =
            (shown.as_ref().map_or(0, |marker| marker.read), self.why_unpublished(&mission));
        for comment in comments.iter().filter(is_for_regatta) {
            match &shown {
                _ if comment.id <= read => continue,
                None => {}
                Some(shown) => match self.obey(&mission, &comment.body, &shown.choices).await {
                    Ok(false) => continue,
                    Ok(true) => mission = self.client.mission_by_id(&mission.id).await?,
                    Err(error) if error.exit == Exit::Failed => return Err(error),
                    Err(refusal) => {
                        remark = format!(
                            "The comment by {} was not acted on: {}",
                            comment.author, refusal.message
                        )
                    }
                },
            }
            read = comment.id;
        }
        let progress = self.progress(&mission);
        let marker = Marker {
            mission: mission.id.clone(),
            read,
            choices: report::choices(&mission),
            progress: progress.clone(),
        };
        let remark = if remark.is_empty() { remark } else { format!("\n\n{}", fenced(&remark)) };
        self.report(on, earlier, marker, &((self.request.show)(&mission) + &remark)).await?;
        self.reported.borrow_mut().insert(number, (mission.id.clone(), progress));
        Ok(Some(mission))
    }

    fn progress(&self, mission: &Mission) -> String {
        report::progress(mission, &self.why_unpublished(mission))
    }

    /// The mission of this labelling, which is started if there is none.
    async fn mission_for(
        &self,
        issue: &Issue,
        labelling: &Labelling,
        comments: &[Comment],
    ) -> Result<Mission> {
        let (client, address) = (&self.client, &self.upstream.address);
        let request_id = format!(
            "intake-{}",
            ids::sha256(format!("{address} {} {}", issue.number, labelling.id))
        );
        match client.submitted_as(&request_id).await? {
            // Without a server, its jobs ended with the intake that ran them.
            Some(mission)
                if mission.state() == MissionState::Interrupted
                    && !self.request.options.is_remote =>
            {
                return Ok(client
                    .scheduler()
                    .resume_mission(ResumeMissionRequest { mission_id: mission.id })
                    .await?
                    .into_inner());
            }
            Some(mission) => return Ok(mission),
            None if labelling.is_outdated => {
                return Err(Error::bad_input(
                    "the issue was edited after it was labelled, by someone without write access",
                )
                .with_hint("read it, and put the label on again"));
            }
            None => {}
        }
        let was_vouched_for = |comment: &&Comment| {
            comment.by_writer
                || (comment.author == issue.author && comment.updated < labelling.time)
        };
        let race = RaceRequest {
            mission: MissionRequest {
                repo: Some(self.url.clone()),
                base: None,
                delivery: Delivery::PullRequest,
                settings: self.request.tending.settings.clone(),
                options: self.options().await?,
            },
            prompt: Some(Prompt::Text(task_of(issue, comments.iter().filter(was_vouched_for)))),
            task_key: Some(issue.url.clone()),
            ..RaceRequest::default()
        };
        let Draft { mut request, .. } = race.draft(async { Ok(client.clone()) }).await?;
        (request.request_id, request.detached) = (request_id, true);
        let submitted = match &self.allowance {
            Some(allowance) => {
                let budget = request.spec.get_or_insert_default().budget.get_or_insert_default();
                budget.total.get_or_insert_default().micro_usd.get_or_insert(USUAL_BUDGET.0);
                allowance.submit(client, request).await
            }
            None => Ok(client.scheduler().submit_mission(request).await?.into_inner()),
        };
        submitted.inspect(|mission| {
            tracing::info!("{address}: issue {} is mission {}", issue.number, mission.id)
        })
    }
}
