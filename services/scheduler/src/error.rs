//! What can go wrong in the scheduler, and the status that each case becomes.

use regatta_runtime::Problem;
use tonic::{Code, Status};

use crate::core::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the scheduler's database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the scheduler's database holds a record that cannot be read: {0}")]
    Decode(#[from] prost::DecodeError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the scheduler cannot use Redis: {0}")]
    Queue(#[from] regatta_queue::Error),
    #[error("there is no mission `{0}`")]
    NoMission(String),
    #[error("the request id `{0}` was already used for a different mission")]
    RequestReused(String),
    #[error("no host can take the job: {0}")]
    NoHost(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Another service's answer, passed on as it is.
    #[error("{}", .0.message())]
    Peer(#[from] Status),
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let problem = |code, reason, hint: &str| Problem::new(code, reason, &error).with_hint(hint);
        let precondition = |reason, hint| problem(Code::FailedPrecondition, reason, hint);
        match &error {
            Error::Peer(status) => return status.clone(),
            Error::Database(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut) => {
                problem(Code::Unavailable, "DATABASE", "check that PostgreSQL is running")
            }
            Error::Database(_) | Error::Decode(_) | Error::Io(_) => Problem::storage(&error),
            Error::Queue(_) => problem(
                Code::Unavailable,
                "QUEUE",
                "check that Redis is running, and lets the scheduler in",
            ),
            Error::NoMission(_) => {
                problem(Code::NotFound, "NO_MISSION", "`regatta list` shows the missions")
            }
            Error::RequestReused(_) => {
                problem(Code::AlreadyExists, "REQUEST_ID_REUSED", "use a new request id")
            }
            Error::NoHost(_) => {
                problem(Code::Unavailable, "NO_HOST", "`regatta resume` tries again")
            }
            Error::Refused(refusal) => match refusal {
                Refusal::StaleTicket => problem(Code::Aborted, "STALE_TICKET", ""),
                Refusal::NoAttempt { .. } => {
                    problem(Code::NotFound, "NO_ATTEMPT", "give one of those ids")
                }
                Refusal::Ended => {
                    precondition("MISSION_ENDED", "`regatta show` tells how it ended")
                }
                Refusal::Cancelled => precondition(
                    "MISSION_CANCELLED",
                    "`regatta take` still applies any of its candidates",
                ),
                Refusal::NotJudged => precondition(
                    "NOT_JUDGED",
                    "`regatta resume` follows the mission to its verdict",
                ),
                Refusal::NoCandidate(_) => {
                    precondition("NO_CANDIDATE", "pick one that finished and changed something")
                }
                Refusal::AlreadyPicked(_) | Refusal::AlreadyLanded => {
                    precondition("ALREADY_DECIDED", "`regatta take` applies any other candidate")
                }
                Refusal::NoWinner => precondition("NO_WINNER", "choose one with `regatta pick`"),
                Refusal::FailedChecks(_) => precondition(
                    "FAILED_CHECKS",
                    "`regatta take` applies it as uncommitted changes instead",
                ),
                Refusal::NoTask(_) => {
                    problem(Code::NotFound, "NO_TASK", "`regatta show` lists its tasks")
                }
                Refusal::NotNow(_) => {
                    precondition("NOT_NOW", "`regatta show` tells how the mission stands")
                }
                Refusal::NotCleared => precondition("NOT_CLEARED", "begin the landing again"),
            },
        }
        .into()
    }
}
