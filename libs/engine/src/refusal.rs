//! Why the engine turns an input down.

/// Why an input was not accepted. The mission is then unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Refusal {
    #[error("the ticket no longer holds its job")]
    StaleTicket,
    #[error("the mission has already ended")]
    Ended,
    #[error("the mission was cancelled")]
    Cancelled,
    #[error("the mission's attempts have not all been judged")]
    NotJudged,
    #[error("there is no attempt `{given}`; the mission has {known}")]
    NoAttempt { given: String, known: String },
    #[error("{attempt_id} did not finish, so it cannot be picked: {why}")]
    Unfinished { attempt_id: String, why: String },
    #[error("the mission was abandoned")]
    Abandoned,
    #[error("the mission is still running")]
    StillRunning,
    #[error("the mission has changed since it was shown")]
    ViewChanged,
    #[error("the round that is under way has not ended")]
    RoundOpen,
    #[error("the round has ended")]
    RoundOver,
    #[error("a note to the task's agents has not been delivered")]
    NoteUndelivered,
    #[error("no note is waiting to be delivered")]
    NoNote,
    #[error("{0} is not waiting for an answer")]
    NotAsking(String),
    #[error("that is not one of the answers, which are {0}")]
    NoSuchChoice(String),
    #[error("the mission has spent its budget of {0}")]
    BudgetSpent(regatta_proto::Amount),
    #[error("{0} was already picked")]
    AlreadyPicked(String),
    #[error("the mission's winner has landed, or is landing")]
    AlreadyLanded,
    #[error("the mission has no winner")]
    NoWinner,
    #[error("{0} did not pass the checks, so it cannot land")]
    FailedChecks(String),
    #[error("no landing on that commit was cleared")]
    NotCleared,
    #[error("the row for `{0}` is of no item")]
    UnknownItem(String),
    #[error("the row for `{0}` is not of the item that its job has")]
    ItemMismatch(String),
    #[error("the row for `{0}` is its second")]
    DuplicateRow(String),
    #[error("{0}")]
    NoTask(String),
    #[error("{0}")]
    NotNow(String),
}
