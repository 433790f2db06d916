//! What `regatta sql` and its host say to each other: one line of JSON each way.

use serde::{Deserialize, Serialize};

/// The variable that has the port of the host's guard and a job's token, as `PORT:TOKEN`.
pub const VARIABLE: &str = "REGATTA_SQL";

/// From a job.
#[derive(Deserialize, Serialize)]
pub struct Call {
    /// Shows that it is the job's own.
    pub token: String,
    /// One statement, or several that run as one transaction.
    pub sql: String,
}

/// From the host.
#[derive(Deserialize, Serialize)]
pub enum Reply {
    /// What each statement gave.
    Ran(Vec<Table>),
    /// By the guard, for this reason.
    Refused(String),
    /// In the database, which kept nothing of it unless this says otherwise.
    Failed(String),
}

/// What one statement gave.
#[derive(Default, Deserialize, Serialize)]
pub struct Table {
    /// Their names.
    pub columns: Vec<String>,
    /// As PostgreSQL writes each value.
    pub rows: Vec<Vec<Option<String>>>,
    /// How many it returned or affected, which may be more than are here.
    pub count: u64,
}
