//! What the scheduler stores of a task and in its outbox.
//!
//! These are protobuf messages, but no part of the API. Users' databases hold them, so a tag is
//! never reused or given another meaning.

use regatta_proto::{
    AttemptSpec, Event, Failure, Fit, JobRecord, Needs, RankedHost, Recruit, Ticket, Upload,
    Verdict,
};

#[derive(Clone, PartialEq, prost::Message)]
pub struct TaskState {
    /// In the order issued. None is ever removed, so an index says "before" and "after".
    #[prost(message, repeated, tag = "1")]
    pub jobs: Vec<JobRecord>,
    #[prost(message, optional, tag = "2")]
    pub verdict: Option<Verdict>,
    #[prost(message, optional, tag = "3")]
    pub pick: Option<Pick>,
    #[prost(message, optional, tag = "4")]
    pub landing: Option<LandingRequest>,
    #[prost(enumeration = "Halt", tag = "5")]
    pub halt: i32,
    /// Jobs before this index that failed through no fault of their own are due again.
    #[prost(uint32, tag = "6")]
    pub retry_before: u32,
    /// The hosts that went silent or failed while they held one of this task's jobs.
    #[prost(string, repeated, tag = "7")]
    pub former_hosts: Vec<String>,
    /// The attempts that scoring has added to those in the spec.
    #[prost(message, repeated, tag = "8")]
    pub enlisted: Vec<Enlisted>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Enlisted {
    #[prost(message, required, tag = "1")]
    pub spec: AttemptSpec,
    #[prost(message, required, tag = "2")]
    pub recruit: Recruit,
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
}

/// Why no new work is issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Halt {
    None = 0,
    Interrupted = 1,
    Cancelled = 2,
    /// Nothing survived, but a host's failure may be why.
    Mishap = 3,
}

/// Something to do once a step is stored. Doing it twice is harmless.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Effect {
    #[prost(oneof = "Action", tags = "1, 2, 3, 4")]
    pub action: Option<Action>,
}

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
    Consult(()),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Place {
    #[prost(message, required, tag = "1")]
    pub ticket: Ticket,
    #[prost(string, tag = "2")]
    pub key: String,
    #[prost(message, required, tag = "3")]
    pub needs: Needs,
    /// Hosts that have failed the task. They get the job only if no other can.
    #[prost(string, repeated, tag = "4")]
    pub avoid: Vec<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Enqueue {
    #[prost(message, required, tag = "1")]
    pub ticket: Ticket,
    #[prost(string, tag = "2")]
    pub host: String,
}

impl Place {
    /// Whether the job may go to this host. One that takes no slot need not wait for room.
    pub fn accepts(&self, host: &RankedHost, may_queue: bool) -> bool {
        host.fit() == Fit::Now || (host.fit() == Fit::Later && (may_queue || self.ticket.light))
    }
}
