//! Queues inside one process, where nothing is lost between reading and claiming.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Queues<T> {
    waiting: Mutex<HashMap<String, Vec<T>>>,
    pushed: Notify,
}

impl<T> Queues<T> {
    pub fn push(&self, key: &str, entry: T) {
        self.waiting().entry(key.to_owned()).or_default().push(entry);
        self.pushed.notify_waiters();
    }

    /// Dropping the future loses nothing.
    pub async fn read(&self, key: &str) -> Vec<T> {
        loop {
            let pushed = self.pushed.notified();
            if let Some(entries) = self.waiting().remove(key) {
                return entries;
            }
            pushed.await;
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, Vec<T>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use regatta_proto::Delivery;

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
