//! Queues inside one process, where nothing is lost between reading and claiming.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regatta_proto::Delivery;
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub struct Queues {
    waiting: Arc<Mutex<HashMap<String, Vec<Delivery>>>>,
    pushed: Arc<Notify>,
}

impl Queues {
    pub fn push(&self, host: &str, delivery: Delivery) {
        self.waiting().entry(host.to_owned()).or_default().push(delivery);
        self.pushed.notify_waiters();
    }

    /// Dropping the future loses nothing.
    pub async fn read(&self, host: &str) -> Vec<Delivery> {
        loop {
            let pushed = self.pushed.notified();
            if let Some(deliveries) = self.waiting().remove(host) {
                return deliveries;
            }
            pushed.await;
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, Vec<Delivery>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivery(name: &str) -> Delivery {
        Delivery { traceparent: name.to_owned(), ..Delivery::default() }
    }

    #[tokio::test]
    async fn each_host_gets_its_own_tickets_in_order() {
        let queues = Queues::default();
        let (read, ()) = tokio::join!(queues.read("a"), async {
            for (host, name) in [("b", "other"), ("a", "1"), ("a", "2")] {
                queues.push(host, delivery(name));
            }
        });
        assert_eq!(
            (read, queues.read("b").await),
            (vec![delivery("1"), delivery("2")], vec![delivery("other")])
        );
    }
}
