//! What callers tell a task's agents, and the conversations that come of it.

use regatta_proto::{
    Caller, ContinueMissionRequest, Direction, DirectionKind, GetSessionRequest, LineComment,
    Mission, MissionState, PickMode, Role, Session,
};
use regatta_runtime::{Problem, auth};
use tonic::{Code, Response, Result};

use super::Extent;
use crate::Scheduler;
use crate::error::Error;
use crate::store::{Admission, Extras};
use crate::terms;
use regatta_admission::source;
use regatta_admission::{self as admission, refused};
use regatta_engine::task::Input;

/// `field` names the text in an error.
pub fn direction(
    kind: DirectionKind,
    sender: &Caller,
    field: &str,
    text: String,
) -> Result<Direction> {
    admission::direction(field, &text)?;
    Ok(Direction { kind: kind.into(), text, sender: sender.name.clone(), ..Direction::default() })
}

/// The same with comments on lines, which the agents read after the text.
pub fn review(
    kind: DirectionKind,
    sender: &Caller,
    field: &str,
    text: String,
    comments: Vec<LineComment>,
) -> Result<Direction> {
    let mut parts = Vec::from_iter(Some(text).filter(|text| !text.trim().is_empty()));
    for LineComment { attempt_id, tree, path, line, removed, quote, text } in &comments {
        admission::direction("comment", text)?;
        admission::commit_id("comments.tree", tree)?;
        let side = if *removed { "a line that it removed" } else { "its line" };
        parts.push(format!(
            "On the work of {attempt_id}, {side} {path}:{line}:\n> {}\n{text}",
            quote.trim()
        ));
    }
    Ok(Direction { comments, ..direction(kind, sender, field, parts.join("\n\n"))? })
}

impl Scheduler {
    /// Takes a step of one task, in a mission that is the caller's to direct.
    pub(super) async fn direct(
        &self,
        caller: &Caller,
        id: String,
        task_id: String,
        input: Input,
    ) -> Result<Response<Mission>> {
        let record = self.store.load(&id, &task_id).await?;
        let facts = record.facts();
        require_own(caller, &facts.spec.holder, "direct")?;
        if matches!(input, Input::Answer(_))
            && facts.open_question().is_some()
            && facts.spec.pick() == PickMode::Manual
        {
            auth::require(caller, &[Role::Approve], "decide a race whose pick is manual")?;
        }
        let is_note = matches!(input, Input::Note(_) | Input::WithdrawNote(_));
        // A note waits for whoever resumes the mission, and does not resume it.
        if is_note && self.mission(&id, Extent::IfSmall).await?.state() == MissionState::Interrupted
        {
            self.apply(&id, &task_id, input).await?;
            return Ok(Response::new(self.mission(&id, Extent::IfSmall).await?));
        }
        self.steer(id, async move |scheduler, id| {
            scheduler.apply(&id, &task_id, input).await.map(drop)
        })
        .await
    }

    pub(super) async fn go_again(
        &self,
        caller: &Caller,
        request: ContinueMissionRequest,
    ) -> Result<Response<Mission>> {
        let ContinueMissionRequest {
            mission_id: id,
            feedback,
            attempt_ids,
            total,
            included_files,
            entry,
            comments,
        } = request;
        let feedback = Direction {
            attempt_ids,
            ..review(DirectionKind::Feedback, caller, "feedback", feedback, comments)?
        };
        let total = total.unwrap_or_default();
        terms::check_amount("total", total)?;
        source::check_included(included_files.as_ref())?;
        if self.store.graph(&id).await?.is_some() {
            let refusal =
                refused("NOT_NOW", "only a race has rounds with feedback, and this is a graph");
            return Err(refusal
                .with_hint(format!("race on its result with `regatta race --base regatta/{id}`"))
                .into());
        }
        let (record, rules) = (self.store.load(&id, "").await?, &self.store.rules);
        let (facts, spec) = (record.facts(), record.facts().spec);
        require_own(caller, &spec.holder, "continue")?;
        terms::require_budget(spec, rules)?;
        if let Some(entry) = &entry {
            admission::entry(entry, &feedback.attempt_ids)?;
            self.require_blobs(entry.patch_blob()).await?;
            self.store.add_search_words(&id, &entry.label()).await?;
        }
        let runs_agents =
            entry.is_none() || spec.policy().judge.is_some() || spec.policy().test_writer.is_some();
        // An approval covers the total that it was given for, and one round of what has none.
        let approved = facts.budget().and_then(|budget| budget.total).unwrap_or_default();
        let asked = total.zip(approved, Option::or);
        let is_covered = approved.micro_usd.is_some() && asked.fits(approved);
        if let Some(why) =
            terms::needs_approval(spec, asked, rules).filter(|_| runs_agents && !is_covered)
        {
            let hint = format!(
                "a new race can be approved; `--base regatta/{id}` starts it from this one's winner"
            );
            return Err(refused(
                "APPROVAL_VOID",
                format!("no approval covers another round: {why}"),
            )
            .with_hint(hint)
            .into());
        }
        let is_named = |id: &String| {
            entry.is_none()
                && (feedback.attempt_ids.is_empty() || feedback.attempt_ids.contains(id))
        };
        let agents = facts
            .attempt_specs()
            .filter(|attempt| is_named(&attempt.id))
            .filter_map(|attempt| attempt.agent());
        let probes = self.require_hosts(spec, agents.collect::<Vec<_>>()).await?;
        self.steer(id, async move |scheduler, id| {
            let admission = Admission { needs_approval: None, probes, drivers: &scheduler.drivers };
            let extras = Extras { files: included_files.as_ref(), admission: Some(&admission) };
            match scheduler
                .apply_with(
                    &id,
                    "",
                    Input::Continue { feedback, total, entry: entry.map(Box::new) },
                    extras,
                )
                .await
            {
                Err(error) => Err(scheduler.turn_away(error).await.into()),
                Ok(_) => Ok(()),
            }
        })
        .await
    }

    pub(super) async fn session(
        &self,
        caller: &Caller,
        request: GetSessionRequest,
    ) -> Result<Session> {
        let (record, attempt_id) =
            (self.store.load(&request.mission_id, &request.task_id).await?, &request.attempt_id);
        require_own(caller, &record.facts().spec.holder, "read the conversations of")?;
        record.facts().require_attempt(attempt_id).map_err(Error::from)?;
        let none = || {
            Problem::new(
                Code::NotFound,
                "NO_SESSION",
                format!("{attempt_id} has left no conversation"),
            )
            .with_hint("only Claude Code and Codex have one, once their run has ended")
        };
        Ok(record.facts().session(attempt_id).ok_or_else(none)?.1.clone())
    }
}

/// What agents are told is done in the holder's name, with their money and their conversation.
pub(super) fn require_own(caller: &Caller, holder: &str, verb: &str) -> Result<(), Problem> {
    match caller.name == holder {
        true => Ok(()),
        false => auth::require(caller, &[Role::Admin], &format!("{verb} a mission of `{holder}`")),
    }
}
