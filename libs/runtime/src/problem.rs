//! The one shape in which an error crosses gRPC.

use std::collections::HashMap;
use std::fmt::Display;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "regatta";
const HINT: &str = "hint";

/// A status code, a stable reason, the cause in words, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The gRPC status code.
    pub code: Code,
    /// For programs, in UPPER_SNAKE_CASE.
    pub reason: String,
    /// What failed, and on what.
    pub message: String,
    /// What to do next; empty if nothing can be said.
    pub hint: String,
    field: Option<String>,
}

impl Problem {
    /// A problem without a hint.
    pub fn new(code: Code, reason: &str, message: impl Display) -> Self {
        Self {
            code,
            reason: reason.to_owned(),
            message: message.to_string(),
            hint: String::new(),
            field: None,
        }
    }

    /// A field of the request is wrong.
    pub fn invalid(field: impl Into<String>, message: impl Display) -> Self {
        Self {
            field: Some(field.into()),
            ..Self::new(Code::InvalidArgument, "INVALID_FIELD", message)
        }
    }

    /// The service's own storage failed.
    pub fn storage(cause: impl Display) -> Self {
        Self::new(Code::Internal, "STORAGE", cause)
            .with_hint("check Regatta's home for space and permissions, or a cluster's database and blob store; then try again")
    }

    /// The field of the request that is wrong, if one is.
    pub fn field(&self) -> Option<&str> {
        self.field.as_deref()
    }

    /// Says which field of the request is wrong.
    pub fn in_field(self, field: Option<String>) -> Self {
        Self { field, ..self }
    }

    /// Adds what to do next.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}

/// Whether a call failed because a service, its database or the network is out of order for now.
pub fn is_transient(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unavailable
            | Code::Unknown
            | Code::Internal
            | Code::Cancelled
            | Code::DeadlineExceeded
    )
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let hint = (!problem.hint.is_empty()).then(|| (HINT.to_owned(), problem.hint));
        let mut details =
            ErrorDetails::with_error_info(problem.reason, DOMAIN, HashMap::from_iter(hint));
        if let Some(field) = problem.field {
            details.add_bad_request_violation(field, &problem.message);
        }
        Status::with_error_details(problem.code, problem.message, details)
    }
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        let details = status.get_error_details();
        let info = details.error_info();
        Self {
            code: status.code(),
            reason: info.map(|info| info.reason.clone()).unwrap_or_default(),
            message: status.message().to_owned(),
            hint: info.and_then(|info| info.metadata.get(HINT).cloned()).unwrap_or_default(),
            field: details
                .bad_request()
                .and_then(|bad| Some(bad.field_violations.first()?.field.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_the_trip_through_a_status() {
        let problem =
            Problem::invalid("spec.base", "the base is missing").with_hint("give a commit");
        assert_eq!(Problem::from(Status::from(problem.clone())), problem);
    }
}
