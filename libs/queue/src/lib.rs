//! Carries tickets from the scheduler to hosts.
//!
//! The queue is never the truth: a ticket may be lost or delivered twice, and the scheduler's
//! database decides whether it still holds.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regatta_proto::Ticket;
use tokio::sync::Notify;

/// One first-in, first-out queue for each host, inside this process.
#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    tickets: Mutex<HashMap<String, VecDeque<Ticket>>>,
    pushed: Notify,
}

impl Queue {
    /// Offers a job to a host.
    pub fn push(&self, host: &str, ticket: Ticket) {
        self.tickets().entry(host.to_owned()).or_default().push_back(ticket);
        self.0.pushed.notify_waiters();
    }

    /// Waits for the host's next ticket. Dropping the future loses nothing.
    pub async fn pop(&self, host: &str) -> Ticket {
        loop {
            let pushed = self.0.pushed.notified();
            if let Some(ticket) = self.tickets().get_mut(host).and_then(VecDeque::pop_front) {
                return ticket;
            }
            pushed.await;
        }
    }

    fn tickets(&self) -> MutexGuard<'_, HashMap<String, VecDeque<Ticket>>> {
        self.0.tickets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(job_id: &str) -> Ticket {
        Ticket { job_id: job_id.to_owned(), ..Ticket::default() }
    }

    #[tokio::test]
    async fn each_host_gets_its_own_tickets_in_order() {
        let queue = Queue::default();
        let (first, ()) = tokio::join!(queue.pop("a"), async {
            queue.push("b", ticket("other"));
            queue.push("a", ticket("1"));
            queue.push("a", ticket("2"));
        });
        assert_eq!([first, queue.pop("a").await], [ticket("1"), ticket("2")]);
        assert_eq!(queue.pop("b").await, ticket("other"));
    }
}
