//! What the scheduler stores of a task and in its outbox.
//!
//! These are protobuf messages, but no part of the API. Users' databases hold them, so a tag is
//! never reused or given another meaning.

use std::collections::BTreeMap;

use regatta_proto::{
    Addition, Agent, AttemptSpec, Blob, Budget, Candidate, Direction, Event, Failure, Fit, Gather,
    Integrate, JobRecord, JobResult, JobState, Land, Needs, RankedHost, Session, TaskPhase, Ticket,
    Upload, Verdict,
};

/// All that has happened to a task.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TaskState {
    /// In the order issued. None is ever removed, so an index says "before" and "after".
    #[prost(message, repeated, tag = "1")]
    pub jobs: Vec<JobRecord>,
    #[prost(message, optional, tag = "2")]
    pub(crate) verdict: Option<Verdict>,
    #[prost(message, optional, tag = "3")]
    pub(crate) pick: Option<Pick>,
    #[prost(message, optional, tag = "4")]
    pub(crate) landing: Option<LandingRequest>,
    #[prost(enumeration = "Halt", tag = "5")]
    pub(crate) halt: i32,
    /// Jobs before this index that failed through no fault of their own are due again.
    #[prost(uint32, tag = "6")]
    pub retry_before: u32,
    /// The hosts that went silent or failed while they held one of this task's jobs.
    #[prost(string, repeated, tag = "7")]
    pub former_hosts: Vec<String>,
    /// The attempts that scoring or a person has added to those in the spec.
    #[prost(message, repeated, tag = "8")]
    pub added: Vec<AddedAttempt>,
    /// Present for a graph's task or system task.
    #[prost(message, optional, boxed, tag = "9")]
    pub member: Option<Box<Member>>,
    /// The jobs of its earlier rounds.
    #[prost(message, repeated, tag = "10")]
    pub earlier_jobs: Vec<JobRecord>,
    /// What people have told its agents, oldest first.
    #[prost(message, repeated, tag = "11")]
    pub directions: Vec<Directed>,
    /// This round's, if that is not the spec's.
    #[prost(message, optional, boxed, tag = "12")]
    pub budget: Option<Box<Budget>>,
    /// A person has had this round scored without waiting for the rest.
    #[prost(bool, tag = "13")]
    pub is_called: bool,
    /// It was cancelled by a person who had seen its results.
    #[prost(bool, tag = "14")]
    pub is_abandoned: bool,
    /// While an agent is asking: the latest revision that scoring has had its say on.
    #[prost(uint32, optional, tag = "15")]
    pub advised: Option<u32>,
    /// For the spec's session.
    #[prost(string, tag = "16")]
    pub session_key: String,
    /// The attempt that has the candidate which a person picked in an earlier round.
    #[prost(string, tag = "17")]
    pub persons_pick: String,
    /// Whether that pick chose the winner, which the verdict's last note then says.
    #[prost(bool, tag = "19")]
    pub(crate) has_kept_pick: bool,
    /// The checks have run far longer on the base than they took on a candidate.
    #[prost(bool, tag = "18")]
    pub base_is_overdue: bool,
    /// What its graph has added to this round's money.
    #[prost(message, required, tag = "20")]
    pub(crate) lent: regatta_proto::Amount,
    /// For each time that more attempts were started: what they were told of the earlier ones.
    #[prost(string, repeated, tag = "21")]
    pub(crate) escalations: Vec<String>,
}

impl TaskState {
    /// Whether any of its jobs is unfinished.
    pub fn has_live_jobs(&self) -> bool {
        self.jobs.iter().any(|job| job.state() != JobState::Finished)
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Directed {
    #[prost(message, required, tag = "1")]
    pub direction: Direction,
    /// Once it is delivered: what its attempts did in jobs before this index no longer stands.
    #[prost(uint32, tag = "2")]
    pub first_job: u32,
    /// For feedback: the attempts that its round leaves as they are.
    #[prost(string, repeated, tag = "3")]
    pub benched: Vec<String>,
    /// For feedback: what the judge had said of each attempt's work.
    #[prost(btree_map = "string, string", tag = "4")]
    pub judged: BTreeMap<String, String>,
}

/// What a graph has settled about one of its tasks or system tasks. Only the graph's steps change it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Member {
    /// Where it is in its graph.
    #[prost(enumeration = "TaskPhase", tag = "1")]
    pub phase: i32,
    /// Its place among those in its phase, lowest first.
    #[prost(sint64, tag = "2")]
    pub turn: i64,
    /// Its turn whenever it is ready.
    #[prost(sint64, tag = "3")]
    pub rank: i64,
    #[prost(uint32, tag = "4")]
    pub(crate) round: u32,
    /// What this round starts from.
    #[prost(message, optional, tag = "5")]
    pub start: Option<Tip>,
    /// What its agents are told of the mission.
    #[prost(string, tag = "6")]
    pub briefing: String,
    #[prost(message, optional, tag = "7")]
    pub(crate) failure: Option<Failure>,
    /// What this round is to repair, or the next if it is ready.
    #[prost(message, optional, tag = "8")]
    pub conflict: Option<Conflict>,
    /// Its commit as hosts know it, and the encoded candidate that has that.
    #[prost(string, tag = "9")]
    pub merged: String,
    #[prost(message, optional, tag = "10")]
    pub(crate) merged_link: Option<Blob>,
    /// Its commit in the result, which a landing makes anew.
    #[prost(string, tag = "11")]
    pub commit: String,
    #[prost(string, repeated, tag = "12")]
    pub(crate) notes: Vec<String>,
    #[prost(message, optional, boxed, tag = "13")]
    pub(crate) system_task: Option<Box<SystemTask>>,
    /// The latest revert was asked for it, and not for a task that it needs.
    #[prost(bool, tag = "14")]
    pub(crate) was_reverted: bool,
}

/// A commit that work can start from, with what any host needs in order to get it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Tip {
    /// Its id.
    #[prost(string, tag = "1")]
    pub commit: String,
    /// Empty until a host has looked.
    #[prost(string, tag = "2")]
    pub tree: String,
    /// If the source lacks it: the encoded candidate whose commit it is.
    #[prost(message, optional, tag = "3")]
    pub link: Option<Blob>,
    /// For an uploaded source: a later upload than the spec's.
    #[prost(message, optional, tag = "4")]
    pub upload: Option<Upload>,
    /// The checks on it, the mission's first.
    #[prost(message, optional, boxed, tag = "5")]
    pub checked: Option<Box<JobResult>>,
}

impl Tip {
    /// One that is in the source, and of which nothing else is known.
    pub fn in_source(commit: &str, upload: Option<Upload>) -> Self {
        Self { commit: commit.to_owned(), upload, ..Self::default() }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.checked
            .as_ref()
            .is_some_and(|run| run.failure.is_none() && run.checks.iter().all(|check| check.passed))
    }
}

/// A winner that does not merge.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Conflict {
    #[prost(message, required, tag = "1")]
    pub(crate) winner: Candidate,
    #[prost(message, required, tag = "2")]
    pub(crate) agent: Agent,
    /// The conversation in which the agent wrote it.
    #[prost(message, optional, tag = "3")]
    pub(crate) session: Option<Session>,
    /// What it conflicts with, and where.
    #[prost(string, tag = "4")]
    pub(crate) cause: String,
}

/// Jobs that a graph runs for itself, one after another.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SystemTask {
    #[prost(oneof = "SystemWork", tags = "1, 2, 3, 4, 7")]
    pub(crate) work: Option<SystemWork>,
    /// For a batch: checks that have passed already, and stand if it comes to the same tree.
    #[prost(message, optional, boxed, tag = "5")]
    pub known: Option<Box<JobResult>>,
    /// For a result: whether it becomes the mission's branch, and the commit that it may replace there.
    #[prost(string, optional, tag = "6")]
    pub replaces: Option<String>,
}

/// What a system task does.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum SystemWork {
    /// See that the setup and the checks start, and run them on the base.
    #[prost(message, tag = "1")]
    Open(()),
    /// Merge and check. With nothing to merge, check the start.
    #[prost(message, tag = "2")]
    Batch(Integrate),
    /// Move the target of a source URL.
    #[prost(message, tag = "3")]
    Push(Land),
    /// Store all that was merged as one candidate.
    #[prost(message, tag = "4")]
    Result(Gather),
    /// Run a fan-out's command on one item after another.
    #[prost(message, tag = "7")]
    Lane(()),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct AddedAttempt {
    #[prost(message, required, tag = "1")]
    pub spec: AttemptSpec,
    #[prost(message, required, tag = "2")]
    pub addition: Addition,
    /// For the candidate of an earlier round: the attempt that made it.
    #[prost(string, tag = "3")]
    pub made_by: String,
    /// The indexes of the jobs that made it and checked it, which count as its own.
    #[prost(uint32, repeated, tag = "4")]
    pub jobs: Vec<u32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Pick {
    #[prost(string, tag = "1")]
    pub attempt_id: String,
    #[prost(bool, tag = "2")]
    pub by_person: bool,
    /// Deliveries before this index were for another pick, or failed and are to be tried again.
    #[prost(uint32, tag = "3")]
    pub first_job: u32,
    /// It gets the branch, but the mission goes no further until a person picks, answers or lands.
    #[prost(bool, tag = "4")]
    pub awaits_person: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LandingRequest {
    #[prost(string, tag = "1")]
    pub target: String,
    #[prost(string, tag = "2")]
    pub onto: String,
    /// Merges and their checks before this index were for an earlier request.
    #[prost(uint32, tag = "3")]
    pub first_job: u32,
    /// The commit that the client moved the target to.
    #[prost(string, optional, tag = "4")]
    pub commit: Option<String>,
    /// Why the client could not move the target.
    #[prost(message, optional, tag = "5")]
    pub hold: Option<Failure>,
    /// For an uploaded source: the upload that holds `onto`.
    #[prost(message, optional, tag = "6")]
    pub upload: Option<Upload>,
    /// For a source URL: how often the target has been found to have moved.
    #[prost(uint32, tag = "7")]
    pub moves: u32,
    #[prost(message, required, tag = "8")]
    pub options: crate::delivery::Options,
    /// What to merge in place of the winner: its repair for an earlier commit of the target.
    #[prost(message, optional, tag = "9")]
    pub repaired: Option<Candidate>,
}

/// Why no new work is issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Halt {
    /// It is issued as usual.
    None = 0,
    /// It is stopped until it is resumed.
    Interrupted = 1,
    /// It is stopped for good.
    Cancelled = 2,
    /// Nothing survived, but a host's failure may be why.
    HostFailed = 3,
}

/// Something to do once a step is stored. Doing it twice is harmless.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Effect {
    /// Always present.
    #[prost(oneof = "Action", tags = "1, 2, 3, 4, 5")]
    pub action: Option<Action>,
}

/// What an effect does.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Action {
    /// Append an event to the ledger.
    #[prost(message, boxed, tag = "1")]
    Record(Box<Event>),
    /// Choose a host for a job.
    #[prost(message, tag = "2")]
    Place(Place),
    /// Offer a job to its host.
    #[prost(message, tag = "3")]
    Enqueue(Enqueue),
    /// Show scoring the evidence.
    #[prost(message, tag = "4")]
    Consult(About),
    /// Have the graph look at a task or a system task, and go on from there.
    #[prost(message, tag = "5")]
    Review(About),
}

/// The task that an effect is about.
#[derive(Clone, PartialEq, prost::Message)]
pub struct About {
    /// Empty for a race's only task, or for a graph as a whole.
    #[prost(string, tag = "1")]
    pub task_id: String,
}

/// A job that needs a host.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Place {
    /// Names the job.
    #[prost(message, required, tag = "1")]
    pub ticket: Ticket,
    /// Jobs with the same key go to the same host where they can, since they share a worktree.
    #[prost(string, tag = "2")]
    pub key: String,
    /// What the host must have.
    #[prost(message, required, tag = "3")]
    pub needs: Needs,
    /// Hosts that have failed the task. They get the job only if no other can.
    #[prost(string, repeated, tag = "4")]
    pub avoid: Vec<String>,
    /// The host that its task asks for.
    #[prost(string, tag = "5")]
    pub prefer: String,
}

/// A job that has a host.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Enqueue {
    /// Names the job.
    #[prost(message, required, tag = "1")]
    pub ticket: Ticket,
    /// That host's name.
    #[prost(string, tag = "2")]
    pub host: String,
}

impl Place {
    /// The host for the job, and why that is not the one asked for. A job waits at a saturated host
    /// only if it asked for that one, takes no slot, or `may_queue`.
    pub fn choose<'r>(
        &self,
        ranking: &'r [RankedHost],
        may_queue: bool,
    ) -> Option<(&'r RankedHost, String)> {
        let why_not = match ranking.iter().find(|host| host.name == self.prefer) {
            _ if self.prefer.is_empty() => "",
            _ if self.avoid.contains(&self.prefer) => "it failed while it had this task",
            Some(host) if matches!(host.fit(), Fit::Now | Fit::Later) => {
                return Some((host, String::new()));
            }
            Some(host) => &host.reason,
            None => "there is no such host",
        };
        let accepts = |host: &&RankedHost| {
            host.fit() == Fit::Now || (host.fit() == Fit::Later && (may_queue || self.ticket.light))
        };
        let host =
            ranking.iter().filter(accepts).min_by_key(|host| self.avoid.contains(&host.name))?;
        Some(match why_not {
            "" => (host, String::new()),
            why => (host, format!("reassigned from {} to {}: {why}", self.prefer, host.name)),
        })
    }
}
