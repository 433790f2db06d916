//! Intake's pull requests: opening those that missions are to have, and tending them and the ones
//! on which a reviewer speaks to Regatta.

use std::time::Instant;

use regatta_engine::delivery::Cleared;
use regatta_forge::Conversation;
use regatta_proto::{ListMissionsRequest, Mission, MissionState, Pull, PullGrant, PullState};
use regatta_runtime::scope;

use super::Intake;
use super::report::{self, Marker};
use super::seen::LOOK_AGAIN;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::origin::Origin;
use crate::pulls::publish;
use crate::pulls::tend::{Standing, Tender};
use crate::text::fenced;

/// How many of the repository's latest finished missions a pass looks through.
const MISSIONS_READ: usize = 200;

impl Intake<'_> {
    /// Opens or updates the pull request of each mission that was submitted to have one, by anyone.
    pub(super) async fn publish(&self) -> Result<()> {
        let repository = self.upstream.address.to_string();
        let like = ListMissionsRequest {
            repository_name: scope::name_of(&self.url).unwrap_or_default(),
            states: vec![MissionState::Complete.into(), MissionState::Held.into()],
            ..ListMissionsRequest::default()
        };
        let pulls = self.client.pulls(&repository, "").await?;
        for listed in self.client.missions_like(like, MISSIONS_READ).await? {
            let grant = publish::due(&listed)
                .filter(|grant| grant.repository.eq_ignore_ascii_case(&repository));
            let Some((grant, result)) = grant.zip(listed.result()) else { continue };
            let has_it = |pull: &Pull| {
                pull.mission_id == listed.id
                    && pull.state() != PullState::Intended
                    && pull.tree == result.tree
            };
            let has_just_failed = self
                .unpublished
                .borrow()
                .get(&listed.id)
                .is_some_and(|(_, time)| time.elapsed() < LOOK_AGAIN);
            if has_just_failed || pulls.iter().any(has_it) {
                continue;
            }
            match self.publish_one(&listed.id, &grant).await {
                Ok(pull) => {
                    tracing::info!("mission {} has the pull request {}", listed.id, pull.url);
                    self.unpublished.borrow_mut().remove(&listed.id);
                    self.wake.send_replace(());
                }
                Err(error) if error.exit == Exit::Failed => return Err(error),
                Err(refusal) => {
                    tracing::warn!(
                        "mission {} has no pull request: {}",
                        listed.id,
                        refusal.in_one_line()
                    );
                    self.unpublished
                        .borrow_mut()
                        .insert(listed.id.clone(), (refusal.in_one_line(), Instant::now()));
                }
            }
        }
        Ok(())
    }

    async fn publish_one(&self, id: &str, grant: &PullGrant) -> Result<Pull> {
        let mission = self.client.mission_by_id(id).await?;
        let cleared = Cleared::for_mission(&mission)?;
        publish::publish(
            &self.client,
            &self.upstream,
            &mission,
            None,
            cleared,
            grant,
            self.request.describe,
        )
        .await
    }

    pub(super) fn why_unpublished(&self, mission: &Mission) -> String {
        let why = self
            .unpublished
            .borrow()
            .get(&mission.id)
            .map(|(why, _)| format!("The result is in no pull request: {why}"));
        why.unwrap_or_default()
    }

    pub(super) async fn see_to_pulls(&self) -> Result<()> {
        let (client, upstream) = (&self.client, &self.upstream);
        let (known, mut has_work) = (client.pulls(&upstream.address.to_string(), "").await?, false);
        for found in upstream.forge.open_pulls().await? {
            if known.iter().any(|pull| pull.number == found.number) {
                has_work = true;
            } else if self.pulls.borrow().is_due(found.number, found.updated) {
                let began = Instant::now();
                if !upstream.requests(found.number, true).await?.is_empty() {
                    publish::adopt(client, upstream, &found, true).await?;
                    has_work = true;
                }
                self.pulls.borrow_mut().note(found.number, found.updated, began);
            }
        }
        if !has_work && known.iter().all(|pull| pull.state() != PullState::Open) {
            return Ok(());
        }
        let options = self.options().await?;
        let origin = Origin::open_as(Some(&self.url), &options.login).await?;
        let follower = Follower::new(client.clone(), (), options.is_remote);
        let mut tender =
            Tender::new(&self.request.tending, &options, origin, upstream, follower).await?;
        tender.allowance = self.allowance.as_ref();
        for (standing, pull) in tender.pass().await? {
            let has_news =
                known.iter().all(|before| before.key != pull.key || before.note != pull.note);
            if has_news {
                tracing::info!("{}: {}", pull.url, crate::text::safe(&pull.note));
            }
            if has_news && pull.repairs_only && pull.state() == PullState::Open {
                self.report_on_pull(standing, &pull).await?;
            }
        }
        Ok(())
    }

    /// Someone else's pull request has no issue to report on.
    async fn report_on_pull(&self, standing: Standing, pull: &Pull) -> Result<()> {
        let lead = match standing {
            Standing::Repaired => "Regatta has pushed a change that passes the checks, for this:",
            Standing::Held => "Regatta could not do what was asked:",
            _ => "Regatta is waiting:",
        };
        let (on, text) =
            (Conversation::Pull(pull.number), format!("{lead}\n\n{}", fenced(&pull.note)));
        let earlier = self.report_among(&self.upstream.forge.comments(on).await?);
        self.report(
            on,
            earlier,
            Marker { progress: report::digest(&text), ..Marker::default() },
            &text,
        )
        .await
    }
}
