//! Running an agent, and capturing what it leaves however it ends.

use std::time::Duration;

use prost::Message;
use regatta_graph::name_some;
use regatta_graph::result::Operation;
use regatta_launcher::{Ending, Exit};
use regatta_proto::{
    AgentReport, AgentStatus, Candidate, Failure, FailureKind, JobResult, RunAgent, Usage,
};

use super::conversation::{Conversation, kind_of};
use super::message::Account;
use super::structured::failure_in;
use super::{AGENT_LOG, Error, Run};
use crate::files;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::{Builder, Worktree};

/// A worktree's note of the latest candidate that its files hold or build on.
const HOLDS: &str = "candidate";
/// A job's file with its result, while the formatter and the hooks have the worktree that held the work.
const FINISHED: &str = "finished";
const MAX_QUESTION_CHARS: usize = 4000;
const CARRY_ON: &str = "\nYour run at this task was interrupted. Whatever it had changed is still here: \
                        look at `git status`, and carry on from there.\n";

impl Run<'_> {
    pub(super) async fn run_agent(
        &mut self,
        mirror: &Mirror,
        work: &RunAgent,
    ) -> Result<(), Error> {
        let outcome = self.attempt(mirror, work).await;
        match &outcome {
            // A limit that names its reset is one account's, and holds back only the attempt that met it.
            Err(Error::Failed(failure))
                if failure.kind() == FailureKind::RateLimit && failure.reset_time.is_none() =>
            {
                self.turn.limited()
            }
            Err(Error::Stopped) => {}
            _ => self.turn.answered(),
        }
        outcome
    }

    async fn attempt(&mut self, mirror: &Mirror, work: &RunAgent) -> Result<(), Error> {
        let (worktree, mut state) = self.worktree(mirror).await?;
        let mut conversation =
            Conversation::new(&self.folder, AGENT_LOG, kind_of(work)?, &worktree);
        if let Ok(earlier) = fs_err::read(self.folder.join(FINISHED)) {
            // The claim that ran the agent has been charged for that.
            let earlier = JobResult::decode(&*earlier).map_err(std::io::Error::other)?;
            self.result = JobResult { charges: Vec::new(), ..earlier };
            conversation.catch_up().await?;
            return self.finish_candidate(mirror, Some(worktree), conversation.reply()?).await;
        }
        let kept_commit = work.kept.as_ref().map_or("", |kept| &kept.commit);
        // The attempt has been on another host since it was here, and what it did there is newer.
        if work.kept.is_some()
            && !conversation.log.exists()
            && files::read_or_empty(&worktree.note(HOLDS))? != kept_commit.as_bytes()
        {
            state = State::Used;
        }
        self.learn_secrets_in(&self.included(&mirror.origin).await?);
        let (has_work, mut diagnosis) = (matches!(state, State::Working | State::Captured), None);
        // In a file, so that a later claim has it too.
        let noted = self.folder.join("evidence");
        if has_work {
            conversation.catch_up().await?;
        } else if self.stop.is_cancelled() {
            return Err(Error::Stopped);
        } else {
            if let Some(item) = self.job.item.as_ref().filter(|_| !self.job.probes.is_empty()) {
                self.set_up(&worktree, &self.job.base, Builder::Checks).await?;
                let evidence = self.gather_evidence(&worktree, item).await?;
                fs_err::write(
                    &noted,
                    JobResult { evidence, ..JobResult::default() }.encode_to_vec(),
                )?;
                state = State::Used;
            }
            if work.needs_hypothesis {
                self.start_from(&worktree, State::Used, work).await?;
                (diagnosis, state) = (Some(self.hypothesis(&worktree, work).await?), State::Used);
            }
            self.start_from(&worktree, state, work).await?;
        }

        self.result.evidence =
            JobResult::decode(&*files::read_or_empty(&noted)?).unwrap_or_default().evidence;

        let exit = match Exit::recorded(&conversation.log).filter(|_| has_work) {
            // It ended while its host was gone, or just before.
            Some(
                exit @ Exit {
                    ending:
                        Ending::Exited(_) | Ending::TimedOut | Ending::Silent(_) | Ending::Exceeded(_),
                    ..
                },
            ) => Ok(exit),
            _ if self.stop.is_cancelled() || conversation.transcript.has_concluded() => {
                Ok(Exit { ending: Ending::Stopped, duration: Duration::ZERO, started: None })
            }
            _ => {
                fs_err::write(worktree.note(HOLDS), kept_commit)?;
                self.mark(State::Working).await?;
                let hypothesis = diagnosis.as_ref().map(|said| said.hypothesis.as_str());
                self.work_on(&mut conversation, &worktree, work, hypothesis).await
            }
        };

        self.result.exit_code = exit.as_ref().ok().and_then(Exit::code);
        // The log and the usage are wanted even if the work cannot be captured.
        let reply = conversation.catch_up().await.and_then(|()| conversation.reply());
        let said = self.structured_result(reply.as_deref().unwrap_or_default());
        let given = said.as_ref().ok().and_then(Option::as_ref);
        let operations = given
            .filter(|(result, _)| failure_in(result).is_none())
            .map_or(&[][..], |(_, parsed)| parsed);
        let (said_last, result) =
            (reply.as_deref().unwrap_or_default(), given.map(|(result, _)| result));
        let account =
            Account::of(conversation.kind, said_last, result, &worktree.own_messages().await);
        let captured = self.capture(mirror, &worktree, work, operations, account).await;
        let concluded = self.conclude(&mut conversation).await;
        let concluded = concluded.and(self.keep_session(&conversation, &worktree).await);
        let result = result.cloned();
        let question = result
            .as_ref()
            .filter(|result| result.status() == AgentStatus::Question)
            .map(|result| result.question.clone());
        let owned_up = result.as_ref().and_then(failure_in);
        self.result.report.get_or_insert_default().result = result;
        if let Some((report, AgentReport { usage, hypothesis, .. })) =
            self.result.report.as_mut().zip(diagnosis)
        {
            (report.usage, report.hypothesis) =
                (report.usage.into_iter().chain(usage).reduce(Usage::plus), hypothesis);
        }
        let misfit = concluded.and(captured)?;
        let trees = [&self.result.candidate, &work.kept]
            .map(|candidate| candidate.as_ref().map(|candidate| &candidate.tree));
        match (conversation.outcome(exit?, trees[0] != trees[1]), owned_up) {
            (Err(Error::Stopped), _) => return Err(Error::Stopped),
            (_, Some(failure)) => return Err(failure.into()),
            // Its work may be complete all the same, which is for a test or the judge to find.
            (Err(Error::Failed(failure)), None)
                if failure.kind() == FailureKind::Budget && self.can_be_judged(work) =>
            {
                self.result.stopped_by_budget = true
            }
            (outcome, None) => outcome?,
        }
        if let Some(failure) = said.err().or(misfit) {
            return Err(failure.into());
        }
        if let Some(question) = question {
            self.result.question = question.trim().chars().take(MAX_QUESTION_CHARS).collect();
            return Ok(());
        }
        if let Some(failure) =
            conversation.left_unfinished().filter(|_| !self.result.stopped_by_budget)
        {
            return Err(failure.into());
        }
        if work.conflicting.is_some() {
            self.require_no_markers(mirror).await?;
        }
        let reply = reply?;
        if work.settles_dispute {
            self.note_dispute(work, &reply).await?;
        }
        if self.has_commit_steps(mirror).await? {
            files::replace(&self.folder.join(FINISHED), &self.result.encode_to_vec())?;
        }
        self.finish_candidate(mirror, Some(worktree), reply).await
    }

    /// Whether the run has left a change that will be set beside the task. A conflict's resolution
    /// and a judge's test are taken on trust, and so only if their agent has finished.
    fn can_be_judged(&self, work: &RunAgent) -> bool {
        self.result.candidate.is_some() && work.conflicting.is_none() && !work.settles_dispute
    }

    /// Runs the agent in a fork of its latest session, or else with the whole prompt.
    async fn work_on(
        &mut self,
        conversation: &mut Conversation,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        hypothesis: Option<&str>,
    ) -> Result<Exit, Error> {
        let last_words = match hypothesis {
            Some(cause) => format!("\nYour hypothesis is: {cause}\nNow put that right.\n"),
            None if conversation.log.exists() => CARRY_ON.to_owned(),
            None => String::new(),
        };
        let past = self.take_up(conversation.kind, work, worktree).await?;
        let fork = match self.left_here(conversation) {
            Some(id) => Some((id, String::new())),
            None => past.fork.map(|id| (id, work.sequel.clone())),
        };
        if let Some((id, sequel)) = fork {
            let prompt = self.whole_prompt(&RunAgent { prompt: sequel, ..work.clone() }).await?
                + &last_words;
            let exit = self.converse(conversation, worktree, work, &prompt, Some(&id)).await?;
            // Another version of the agent may be unable to read the session.
            if conversation.transcript.has_started() || !matches!(exit.ending, Ending::Exited(1..))
            {
                return Ok(exit);
            }
        }
        let prompt = self.whole_prompt(work).await? + &past.recap + &last_words;
        self.converse(conversation, worktree, work, &prompt, None).await
    }

    /// Inspection looks for them only in code, and a conflict may be in any file.
    async fn require_no_markers(&self, mirror: &Mirror) -> Result<(), Error> {
        let Some(candidate) = &self.result.candidate else { return Ok(()) };
        let (from, to) =
            tokio::try_join!(mirror.flatten(&candidate.base), mirror.flatten(&candidate.commit))?;
        let marked = mirror
            .git()
            .command(["diff-tree", "-r", "--name-only", "-G^(<{7}|>{7}) ", &from, &to])
            .text()
            .await?;
        if marked.is_empty() {
            return Ok(());
        }
        let paths = name_some(&marked.lines().collect::<Vec<_>>());
        Err(Failure::new(FailureKind::Conflict, format!("it left conflict markers in {paths}"))
            .into())
    }

    /// Leaves the base in the worktree, or the work that the agent is to carry on from.
    async fn start_from(
        &mut self,
        worktree: &Worktree<'_>,
        state: State,
        work: &RunAgent,
    ) -> Result<(), Error> {
        let mut merged = None;
        if let Some(winner) = work.conflicting.as_ref().filter(|_| work.kept.is_none()) {
            self.fetch(worktree.mirror, winner).await?;
            let commits = [&*winner.base, &*winner.commit, &*self.job.base];
            merged = Some(self.merge_files(worktree.mirror, Some(worktree), commits).await?);
        }
        if state == State::Used || merged.is_some() {
            self.set_up(worktree, &self.job.base, Builder::Agent).await?;
        }
        self.copy_seed(worktree).await?;
        if let Some(kept) = &work.kept {
            self.fetch(worktree.mirror, kept).await?;
            worktree.check_out(&worktree.mirror.flatten(&kept.commit).await?).await?;
        } else if let Some(merged) = merged {
            worktree.check_out(&merged.unwrap_or_else(|conflicted| conflicted.tree)).await?;
        }
        Ok(())
    }

    /// Stores the work, and says why the operations are not in it if they are not.
    async fn capture(
        &mut self,
        mirror: &Mirror,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        operations: &[Operation],
        account: Account,
    ) -> Result<Option<Failure>, Error> {
        let misfit;
        self.result.kept_worktree = worktree.place_of_work().display().to_string();
        (self.result.candidate, misfit) = self
            .candidate_in(mirror, worktree, work, operations, account)
            .await
            .map_err(|error| {
                let kept = format!("the work is kept in {}", worktree.place_of_work().display());
                match error {
                    Error::Failed(failure) => {
                        let hint = format!("{kept}; {}", failure.hint);
                        failure.with_hint(hint)
                    }
                    error => Failure::new(
                        FailureKind::Host,
                        format!("its work could not be captured: {error}"),
                    )
                    .with_hint(kept),
                }
            })?;
        self.result.kept_worktree.clear();
        fs_err::write(
            worktree.note(HOLDS),
            self.result.candidate.as_ref().map_or("", |candidate| &candidate.commit),
        )?;
        self.mark(State::Captured).await.map(|()| misfit)
    }

    async fn candidate_in(
        &self,
        mirror: &Mirror,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        operations: &[Operation],
        account: Account,
    ) -> Result<(Option<Candidate>, Option<Failure>), Error> {
        let base = &self.job.base;
        // Before git has spent minutes on reading them.
        let new = worktree
            .new_files(&files::read_or_empty(&self.byproducts_file())?, &self.job.build_folders)
            .await?;
        let sizes = new.sizes.iter().map(|(path, size)| (path.display().to_string(), *size));
        if let Err(too_large) = self.require_small(sizes.collect())
            && !worktree.lacks_files().await?
        {
            return Err(too_large.into());
        }
        let captured = worktree.capture(&mirror.flatten(base).await?, &new).await?;
        let heads = worktree.submodule_heads(base).await?;
        let files = match operations {
            [] => Ok(captured.files.clone()),
            operations => self.operate(mirror, &captured.files, operations).await?,
        };
        let earlier = Vec::from_iter(
            work.kept.iter().chain(&work.conflicting).map(|candidate| &*candidate.commit),
        );
        let tree = files.as_ref().unwrap_or(&captured.files);
        let tree = self.through_filters(mirror, tree, &earlier).await?;
        let authorship = self.agents_authorship(mirror, &tree, work, account).await?;
        let candidate = self.commit_candidate(mirror, base, &tree, &heads, authorship).await?;
        let notes = [captured.notes, new.notes].concat();
        Ok((candidate.map(|candidate| Candidate { notes, ..candidate }), files.err()))
    }
}
