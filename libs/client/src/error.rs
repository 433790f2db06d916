//! Exit statuses, and the one error type that commands return.

use std::fmt::Display;

use regatta_engine::Refusal;
use regatta_proto::{Mission, MissionState};
use regatta_runtime::Problem;
use tonic::{Code, Status};

/// Part of the public contract: scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A winner, or complete.
    Success = 0,
    /// No winner, or a hold.
    NoResult = 1,
    /// Bad input, or refused at admission.
    BadInput = 2,
    /// Waiting for a person.
    Waiting = 3,
    /// Regatta or its surroundings failed.
    Failed = 4,
    /// The user asked to stop.
    Interrupted = 130,
}

impl From<&Mission> for Exit {
    fn from(mission: &Mission) -> Self {
        match mission.state() {
            MissionState::Complete | MissionState::Previewed => Self::Success,
            MissionState::NoWinner
            | MissionState::Held
            | MissionState::Cancelled
            | MissionState::Abandoned => Self::NoResult,
            MissionState::Refused => Self::BadInput,
            MissionState::AwaitingPick
            | MissionState::AwaitingLanding
            | MissionState::AwaitingAnswer => Self::Waiting,
            MissionState::Failed | MissionState::Running | MissionState::Unspecified => {
                Self::Failed
            }
            MissionState::Interrupted => Self::Interrupted,
        }
    }
}

/// What failed, what to do next, and how to exit.
#[derive(Debug)]
pub struct Error {
    /// What kind of failure it is.
    pub exit: Exit,
    /// What failed.
    pub message: String,
    /// What to do next. It may be empty.
    pub hint: String,
    /// The field of a form or of a request that is at fault, if one is.
    pub field: Option<Box<str>>,
}

/// The outcome of anything that a user asks for.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// One without a hint.
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), hint: String::new(), field: None }
    }

    /// The user has to change what they asked for.
    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// Regatta or its surroundings failed.
    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    /// For a command that needs a winner, on a mission that has none.
    pub fn no_winner(mission: &Mission) -> Self {
        let (id, waiting) = (&mission.id, Exit::from(mission) == Exit::Waiting);
        Self::new(if waiting { Exit::Waiting } else { Exit::NoResult }, format!("mission {id} has no winner"))
            .with_hint(format!("choose one with `regatta pick {id} ATTEMPT`, or apply any with `regatta take {id} ATTEMPT`"))
    }

    /// Says what to do next.
    pub fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: hint.to_string(), ..self }
    }

    /// Says which field is at fault.
    pub fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// The message and the hint, for a place that has room for one line.
    pub fn in_one_line(&self) -> String {
        match self.hint.as_str() {
            "" => self.message.clone(),
            hint => format!("{}; {hint}", self.message),
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let message = cause(&status);
        Self { message, ..Problem::from(status).into() }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let exit = match problem.code {
            _ if problem.reason == "BLOB_MISSING" => Exit::Failed,
            _ if problem.reason == "APPROVAL_NEEDED" => Exit::Waiting,
            _ if matches!(problem.reason.as_str(), "NO_WINNER" | "FAILED_CHECKS") => Exit::NoResult,
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::FailedPrecondition
            | Code::OutOfRange
            | Code::PermissionDenied
            | Code::Unauthenticated => Exit::BadInput,
            _ => Exit::Failed,
        };
        Self {
            field: problem.field().map(Box::from),
            ..Self::new(exit, &problem.message).with_hint(&problem.hint)
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<regatta_git::Error> for Error {
    fn from(error: regatta_git::Error) -> Self {
        match error {
            regatta_git::Error::Incomplete { cause, remedy } => {
                Self::bad_input(cause).with_hint(remedy)
            }
            regatta_git::Error::NotRun(_) => {
                Self::failed(error).with_hint("Regatta needs git 2.38 or later on the PATH")
            }
            _ => Self::failed(error),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::FailedChecks(_) | Refusal::NoWinner => Self::new(Exit::NoResult, refusal)
                .with_hint("`regatta take` applies any candidate as uncommitted changes"),
            _ => Self::bad_input(refusal).with_hint("`regatta show` tells how the mission stands"),
        }
    }
}

impl From<Error> for Problem {
    fn from(Error { exit, message, hint, field }: Error) -> Self {
        let code = if exit == Exit::Failed { Code::Internal } else { Code::FailedPrecondition };
        Self::new(code, "REFUSED", message).with_hint(hint).in_field(field.map(String::from))
    }
}

/// What went wrong with a call. A transport error's own message says too little.
pub fn cause(status: &Status) -> String {
    std::error::Error::source(status).map_or(status.message().to_owned(), |source| {
        format!("the connection failed: {}", regatta_runtime::transport::causes(source))
    })
}
