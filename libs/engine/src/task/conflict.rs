//! Handing a winner that does not merge back to its agent, for a graph's merge queue or a race's landing.

use regatta_proto::{AttemptSpec, Failure, RunAgent};

use super::TaskFacts;
use super::prompts::MOVED;
use super::state::Conflict;

impl<'a> TaskFacts<'a> {
    /// The attempt whose agent made the winner, in whatever round.
    pub(super) fn winners_author(self) -> Option<&'a AttemptSpec> {
        let (id, _) = self.winner()?;
        self.attempt_spec(self.made_by(id).unwrap_or(id)).filter(|spec| spec.agent().is_some())
    }

    /// The winner's conflict, if it has an agent to resolve that.
    pub(crate) fn conflict(self, failure: &Failure) -> Option<Conflict> {
        let author = self.winners_author()?;
        Some(Conflict {
            winner: self.winner()?.1.clone(),
            agent: author.agent()?.clone(),
            session: self.session(&author.id).map(|(_, session)| session.clone()),
            cause: failure.message.clone(),
        })
    }
}

impl Conflict {
    /// Turns an agent's orders into those for resolving it. Unless they have a later session, the
    /// agent goes on in the one in which it wrote the winner.
    pub(super) fn hand_to(&self, mut orders: RunAgent) -> RunAgent {
        let words = format!(
            "\nThe work on this task is done, but it does not merge. It has been merged here with conflict markers. \
             Resolve them so that both sides keep what they meant. The merge said: {}\n",
            self.cause
        );
        orders.prompt += &words;
        if orders.session.is_none() {
            (orders.session, orders.sequel) = (self.session.clone(), words + MOVED);
        }
        RunAgent {
            agent: Some(self.agent.repairer()),
            conflicting: Some(self.winner.clone()),
            ..orders
        }
    }
}
