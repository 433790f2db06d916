//! What a mission as a whole can be told.

use std::collections::BTreeMap;

use regatta_proto::{Admitted, Decided, Failure, Row, TaskSpec, Ticket, Upload};

use crate::{Refusal, delivery, task};

/// Something that a mission is told, whether it is a race, a graph or a fan-out.
#[derive(Clone, Debug)]
pub enum Input {
    /// A graph has been admitted.
    Start {
        /// Those that it was submitted with.
        tasks: Vec<TaskSpec>,
        /// What the ledger is to say of that.
        admitted: Box<Admitted>,
        /// No client will follow it.
        is_detached: bool,
    },
    /// These of a graph's tasks have news. It may be none.
    Review(Vec<String>),
    /// Whoever ran the mission before is gone.
    Recover,
    /// Stop, and keep the work.
    Interrupt,
    /// Go on after an interruption or a hold.
    Resume,
    /// Stop for good.
    Cancel,
    /// The same, by a person who has seen the results.
    Abandon(Decided),
    /// Run these tasks again, or with none all that have failed.
    Retry(Vec<String>),
    /// Back this task out, with those that need it.
    Revert {
        /// The task.
        task_id: String,
        /// The commit that the target is at, if that is known.
        onto: Option<String>,
        /// For an uploaded source: one that holds `onto`.
        upload: Option<Upload>,
    },
    /// The result is to land.
    BeginLanding(delivery::Request),
    /// A client has carried a clearance out, or could not.
    FinishLanding {
        /// The commit that the clearance was for.
        onto: String,
        /// Where the target is now, or why it was not moved.
        outcome: Result<Landed, Failure>,
    },
    /// A task of a graph has run out of money.
    Lend {
        /// The task.
        task_id: String,
        /// How much more it would like.
        wanted: regatta_proto::Amount,
    },
    /// One of a fan-out's lanes wants an item.
    ExchangeItem {
        /// The lane's job.
        ticket: Ticket,
        /// The host that runs it.
        host: String,
        /// The row for the item that it had, if it had one.
        row: Option<Box<Row>>,
    },
}

/// Where a landing left the target.
#[derive(Clone, Debug, Default)]
pub struct Landed {
    /// The target's new commit.
    pub commit: String,
    /// For an uploaded source: one that holds it.
    pub upload: Option<Upload>,
    /// For a graph: the commit that each task has there.
    pub task_commits: BTreeMap<String, String>,
}

impl Input {
    /// The same for a race, which is stored as its only task.
    pub fn for_race(self) -> Result<task::Input, Refusal> {
        Ok(match self {
            Self::Recover => task::Input::Recover,
            Self::Interrupt => task::Input::Interrupt,
            Self::Resume => task::Input::Resume,
            Self::Cancel => task::Input::Cancel,
            Self::Abandon(decided) => task::Input::Abandon(decided),
            Self::BeginLanding(request) => task::Input::BeginLanding(request),
            Self::FinishLanding { onto, outcome } => {
                task::Input::FinishLanding { onto, outcome: outcome.map(|landed| landed.commit) }
            }
            Self::ExchangeItem { .. } | Self::Lend { .. } => return Err(Refusal::StaleTicket),
            Self::Start { .. } | Self::Review(_) | Self::Retry(_) | Self::Revert { .. } => {
                let message = "that is for a mission from `regatta run`, and this is a race";
                return Err(Refusal::NotNow(message.to_owned()));
            }
        })
    }
}
