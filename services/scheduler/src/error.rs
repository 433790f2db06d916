//! What can go wrong in the scheduler, and the status that each case becomes.

use regatta_proto::Notification;
use regatta_runtime::Problem;
use tonic::{Code, Status};

use regatta_engine::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the scheduler's database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the scheduler's database holds a record that cannot be read: {0}")]
    Decode(#[from] prost::DecodeError),
    #[error("the scheduler's database has fewer tasks in {0} than their graph counts")]
    Miscounted(&'static str),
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
    #[error("{}", .0.message)]
    Denied(Problem),
    /// With the reason why they need an approval.
    #[error("{0}")]
    Unapproved(String),
    /// With what to tell a person of it.
    #[error("{}", .0.message)]
    OverBudget(Problem, Box<Notification>),
    /// Another service's answer, passed on as it is.
    #[error("{}", .0.message())]
    Peer(#[from] Status),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Denied(problem)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let problem = |code, reason, hint: &str| Problem::new(code, reason, &error).with_hint(hint);
        let precondition = |reason, hint| problem(Code::FailedPrecondition, reason, hint);
        match &error {
            Error::Peer(status) => return status.clone(),
            Error::Denied(problem) | Error::OverBudget(problem, _) => problem.clone(),
            Error::Unapproved(_) => precondition("APPROVAL_NEEDED", "`regatta approve` lists what waits for one"),
            Error::Database(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut) => {
                problem(Code::Unavailable, "DATABASE", "check that PostgreSQL is running")
            }
            Error::Database(_) | Error::Decode(_) | Error::Miscounted(_) | Error::Io(_) => Problem::storage(&error),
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
                Refusal::Unfinished { .. } => precondition(
                    "NO_CANDIDATE",
                    "`regatta continue` lets it go on, and `regatta take` applies what it has",
                ),
                Refusal::Abandoned => precondition("MISSION_ABANDONED", "`regatta take` still applies any of its candidates"),
                Refusal::StillRunning => precondition("STILL_RUNNING", "`regatta cancel` stops it for good"),
                Refusal::ViewChanged => precondition("VIEW_CHANGED", "look again with `regatta show`, and then decide"),
                Refusal::RoundOpen => precondition(
                    "RACE_OPEN",
                    "`regatta steer` reaches its agents now, `regatta resume` follows it, and `regatta finish` ends it",
                ),
                Refusal::RoundOver => precondition("ROUND_OVER", "`regatta continue` starts another"),
                Refusal::NoteUndelivered => precondition(
                    "NOTE_UNDELIVERED",
                    "`regatta resume` waits until it is, and `regatta steer --withdraw` takes it back",
                ),
                Refusal::NoNote => precondition("NO_NOTE", "one that was delivered cannot be taken back; send another"),
                Refusal::NotAsking(_) => precondition("NOT_ASKING", "`regatta show` has the open questions"),
                Refusal::NoSuchChoice(_) => problem(Code::InvalidArgument, "NO_SUCH_CHOICE", "give one of those, or ask for something else with `regatta continue`"),
                Refusal::BudgetSpent(_) => precondition(
                    "BUDGET_TOO_SMALL",
                    "raise the mission's total with --budget",
                ),
                Refusal::AlreadyPicked(_) => precondition("ALREADY_DECIDED", "look again with `regatta show`; `regatta take` applies any other candidate"),
                Refusal::AlreadyLanded => {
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
                Refusal::UnknownItem(_) => problem(Code::InvalidArgument, "UNKNOWN_ITEM", ""),
                Refusal::ItemMismatch(_) => problem(Code::InvalidArgument, "ITEM_MISMATCH", ""),
                Refusal::DuplicateRow(_) => problem(Code::InvalidArgument, "DUPLICATE_ROW", ""),
                Refusal::NotCleared => precondition("NOT_CLEARED", "begin the landing again"),
            },
        }
        .into()
    }
}
