//! Moving the target. A tree is cleared only for a commit with the tree that it was merged and checked on.
//!
//! A client carries a clearance out in a checkout, and a system task for a URL.

use regatta_proto::event::Detail;
use regatta_proto::{
    Candidate, Failure, FailureKind, Integrate, JobResult, Land, LandingChanged, MissionState,
    Upload, time,
};

use super::state::{Clearance, Lands};
use super::{LANDING_GRACE, Landed, Step, Stop, view};
use crate::Refusal;
use crate::delivery::{self, Push};
use crate::task::{SystemWork, Tip};

impl Step<'_> {
    /// Learns where another graph on the line has left the target.
    pub(super) fn notice_landings(&mut self) {
        let (line, graph) = (&self.rows.changes.line, &mut self.rows.graph);
        let target = &mut graph.state.target;
        let is_news = std::mem::replace(&mut target.landings_seen, line.landings) < line.landings;
        if is_news && target.is_wanted() && target.branch == graph.terms.target {
            target.moved.clone_from(&line.tip);
        }
    }

    /// Builds on the target as it was last seen. This waits until something is to be built, so that
    /// a mission which has finished is not checked again for what lands after it.
    pub(super) fn catch_up(&mut self) -> Result<(), Stop> {
        let state = self.state();
        // One that lands at its end can follow only until it has merged something.
        let is_blank = state.tip.link.is_none() && state.queue.batches.is_empty();
        let may = (state.target.is_eager() || is_blank) && state.target.clearance.is_none();
        let Some(moved) =
            state.target.moved.take_if(|_| may).filter(|moved| moved.commit != state.tip.commit)
        else {
            return Ok(());
        };
        if !state.target.is_eager() {
            state.root.clone_from(&moved.commit);
        }
        state.tip = moved;
        self.void_batches()
    }

    pub(super) fn clear(&mut self, candidate: Candidate) {
        let state = self.state();
        let onto =
            if state.target.is_eager() { state.tip.commit.clone() } else { state.root.clone() };
        state.target.clearance = Some(Clearance { onto, candidate, commit: String::new() });
        self.record_landing(None);
    }

    /// Lands a whole result that has passed its gate. Its commits are first made again if the target
    /// has moved, or if the hooks are to see them.
    pub(super) fn land_result(&mut self, result: Candidate) -> Result<(), Stop> {
        let state = self.state();
        let moved = state.target.moved.take().filter(|moved| moved.commit != result.base);
        let run_hooks = state.target.awaits_hooks;
        if moved.is_none() && !run_hooks {
            self.clear(result);
            return Ok(());
        }
        let known = state.tip.checked.clone().filter(|_| moved.is_none());
        let onto = moved.unwrap_or(Tip::in_source(&result.base, state.tip.upload.clone()));
        let work = Integrate {
            replay: Some(result),
            all_or_none: true,
            run_hooks,
            ..Integrate::default()
        };
        self.batch_alone("replay", work, onto, known)
    }

    /// Has a host carry out the clearance, if no client is to.
    pub(super) fn push(&mut self) -> Result<(), Stop> {
        let has_url = self.rows.graph.has_url();
        let state = self.state();
        let Some(clearance) = state
            .target
            .clearance
            .as_ref()
            .filter(|_| has_url && state.may_merge() && state.system_task.is_none())
        else {
            return Ok(());
        };
        let work = Land {
            candidate: Some(clearance.candidate.clone()),
            target: state.target.branch.clone(),
        };
        self.start_on_tip("push", SystemWork::Push(work), None)
    }

    pub(super) fn take_push(&mut self, result: &JobResult) -> Result<(), Stop> {
        let Some(Clearance { onto, candidate, .. }) = self.state().target.clearance.clone() else {
            return Ok(());
        };
        match Push::of(result) {
            Push::Failed(failure) => self.conclude_landing(&onto, Err(failure.clone())),
            Push::Landed => {
                let landed = Landed { commit: candidate.commit, ..Landed::default() };
                self.conclude_landing(&onto, Ok(landed))
            }
            Push::Overtaken(tip) => self.see_target(Tip::in_source(tip, None)),
        }
    }

    pub(super) fn aim(&mut self, request: delivery::Request) -> Result<(), Stop> {
        let delivery::Request { target: branch, onto, upload, options, by } = request;
        let (onto, run_hooks) = (Tip::in_source(&onto, upload), options.run_hooks);
        if options.repair || !options.message.is_empty() {
            let message =
                "a graph lands a commit for each task, so only a race takes a message or a repair";
            return Err(Refusal::NotNow(message.to_owned()).into());
        } else if options.for_pull_request {
            let state = self.state();
            state.target.awaits_hooks = run_hooks;
            state.stalled_by.take_if(|hold| hold.kind() == FailureKind::Hook);
            return Ok(());
        }
        let has_url = self.rows.graph.has_url();
        // What a fan-out has done can land while its holds wait.
        let (status, done) = (self.rows.graph.status(), self.rows.graph.status_when_done());
        let state = self.state();
        let is_pushing = has_url && state.target.clearance.is_some();
        let refusal = match state.target.is_wanted() {
            _ if state.has_ended() && !state.is_reverting_after_end() => Some(state.ended()),
            false
                if status != done
                    || state.result.candidate.is_none() && done.0 != MissionState::Complete =>
            {
                Some(Refusal::NotNow("the mission is not complete, so it cannot land".to_owned()))
            }
            true if branch != state.target.branch
                && (state.target.is_eager() || state.target.landed.is_some() || is_pushing) =>
            {
                Some(Refusal::NotNow(format!("the mission lands on {}", state.target.branch)))
            }
            _ => None,
        };
        refusal.map_or(Ok(()), Err)?;
        if !state.target.is_wanted() {
            state.target.lands = Lands::AtEnd { landed_turns: 0 };
        }
        (state.target.branch, state.stalled_by) = (branch, None);
        state.target.awaits_hooks = run_hooks;
        // A push may have arrived although it was held. Only the next one can tell.
        if is_pushing {
            return Ok(());
        }
        self.record_landing_by(by, onto.upload.as_ref());
        self.see_target(onto)
    }

    fn see_target(&mut self, tip: Tip) -> Result<(), Stop> {
        let target = &mut self.state().target;
        let is_overtaken =
            target.clearance.take_if(|clearance| clearance.onto != tip.commit).is_some();
        target.moved = Some(tip);
        if !is_overtaken {
            return Ok(());
        }
        target.overtaken += 1;
        if let Some(hold) = delivery::too_busy(&target.branch, target.overtaken) {
            target.overtaken = 0;
            self.state().stalled_by = Some(hold);
        }
        self.void_batches()
    }

    /// If no client has come to land a cleared batch, takes it in without landing it, so that the
    /// tasks which wait for it can go on.
    pub(super) fn stop_waiting_for_client(&mut self) -> Result<(), Stop> {
        let graph = &self.rows.graph;
        if time::between(graph.update_time, self.now) < LANDING_GRACE
            || !graph.is_blocked_by_landing()
        {
            return Ok(());
        }
        let state = self.state();
        let merged = state.queue.batches[0].merged.clone().unwrap_or_default();
        state.target.clearance = None;
        state.defer_landing();
        self.record_landing(None);
        self.accept(merged, None)
    }

    pub(super) fn finish_landing(
        &mut self,
        onto: &str,
        outcome: Result<Landed, Failure>,
    ) -> Result<(), Stop> {
        match self.terms().source().url() {
            Some(_) => Err(Refusal::NotCleared.into()),
            None => self.conclude_landing(onto, outcome),
        }
    }

    fn conclude_landing(
        &mut self,
        onto: &str,
        outcome: Result<Landed, Failure>,
    ) -> Result<(), Stop> {
        let state = self.state();
        let Some(clearance) =
            state.target.clearance.clone().filter(|clearance| clearance.onto == onto)
        else {
            let last = state.target.landed.as_ref().zip(outcome.ok());
            let is_repeat = last.is_some_and(|(last, landed)| last.commit == landed.commit);
            return if is_repeat { Ok(()) } else { Err(Refusal::NotCleared.into()) };
        };
        let landed = match outcome {
            Ok(landed) => landed,
            Err(hold) => {
                state.stalled_by = Some(hold);
                self.record_landing(None);
                return Ok(());
            }
        };
        let batch = state
            .queue
            .batches
            .first()
            .and_then(|batch| batch.merged.clone())
            .filter(|_| state.target.is_eager());
        let same_tree = batch.clone().unwrap_or(state.tip.clone());
        let upload = landed.upload.clone().or(same_tree.upload.clone());
        let tip = Tip { commit: landed.commit.clone(), link: None, upload, ..same_tree };
        let target = &mut state.target;
        (target.clearance, target.moved, target.overtaken, target.lands) =
            (None, None, 0, Lands::EachBatch);
        (target.landed, state.stalled_by) =
            (Some(Clearance { commit: landed.commit.clone(), ..clearance }), None);
        if self.rows.graph.state.target.branch == self.terms().target {
            let line = &mut self.rows.changes.line;
            (line.tip, line.landings) =
                (Some(Tip::in_source(&tip.commit, tip.upload.clone())), line.landings + 1);
            self.rows.graph.state.target.landings_seen = line.landings;
        }
        self.record_landing(landed.upload.as_ref());
        if batch.is_some() {
            return self.accept(tip, Some(&landed));
        }
        (self.state().result.tip, self.state().tip) = (landed.commit, tip);
        self.rename_commits(landed.task_commits)
    }

    /// Notes the commits that tasks have after theirs were made anew.
    pub(super) fn rename_commits(
        &mut self,
        commits: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(), Stop> {
        let commits = Vec::from_iter(commits);
        self.rows.load(commits.iter().map(|(task_id, _)| task_id))?;
        for (task_id, commit) in commits {
            if let Some(mut task) = self.rows.find(&task_id)?.cloned() {
                task.member().commit = commit;
                self.rows.save(task);
            }
        }
        Ok(())
    }

    fn record_landing(&mut self, upload: Option<&Upload>) {
        self.record_landing_by(String::new(), upload);
    }

    fn record_landing_by(&mut self, by: String, upload: Option<&Upload>) {
        let changed = LandingChanged {
            by,
            landing: view::landing(self.state()),
            hold: self.state().stalled_by.clone(),
        };
        self.record("", Detail::LandingChanged(changed)).blobs =
            upload.into_iter().flat_map(Upload::blobs).cloned().collect();
    }
}
