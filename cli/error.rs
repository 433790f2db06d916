//! Exit statuses, and the one error type that commands return.

use std::fmt::Display;

use regatta_proto::{Mission, MissionState};
use regatta_runtime::Problem;
use tonic::{Code, Status};

/// Part of the public contract: scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// No winner, or a hold.
    NoResult = 1,
    /// Bad input, or refused at admission.
    BadInput = 2,
    /// Waiting for a person.
    Waiting = 3,
    /// Regatta or its surroundings failed.
    Failed = 4,
    Interrupted = 130,
}

impl From<&Mission> for Exit {
    fn from(mission: &Mission) -> Self {
        match mission.state() {
            MissionState::Complete => Self::Success,
            MissionState::NoWinner | MissionState::Held | MissionState::Cancelled => Self::NoResult,
            MissionState::Refused => Self::BadInput,
            MissionState::AwaitingPick | MissionState::AwaitingLanding => Self::Waiting,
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
    pub exit: Exit,
    pub message: String,
    pub hint: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), hint: String::new() }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: hint.to_string(), ..self }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let problem = Problem::from(status);
        let exit = match problem.code {
            _ if problem.reason == "BLOB_MISSING" => Exit::Failed,
            _ if matches!(problem.reason.as_str(), "NO_WINNER" | "FAILED_CHECKS") => Exit::NoResult,
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::FailedPrecondition
            | Code::OutOfRange
            | Code::Unauthenticated => Exit::BadInput,
            _ => Exit::Failed,
        };
        Self::new(exit, problem.message).with_hint(problem.hint)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<regatta_git::Error> for Error {
    fn from(error: regatta_git::Error) -> Self {
        let missing = matches!(error, regatta_git::Error::NotRun(_));
        Self::failed(error).with_hint(if missing {
            "Regatta needs git 2.38 or later on the PATH"
        } else {
            ""
        })
    }
}

impl From<regatta_store::Error> for Error {
    fn from(error: regatta_store::Error) -> Self {
        Self::failed(error)
            .with_hint("Regatta's state is in REGATTA_HOME; check its free space and permissions")
    }
}
