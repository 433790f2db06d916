//! Carries tickets from the scheduler to hosts, on one first-in, first-out queue for each, and
//! hosts' replies to whichever replica of the scheduler has asked.
//!
//! The queue is never the truth: a ticket may be lost or delivered twice, and the scheduler's
//! database decides whether it still holds.

mod memory;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use regatta_proto::{Delivery, Reply};

pub use redis::RedisError as Error;

/// The queues of all hosts.
#[derive(Clone)]
pub struct Queue(Backend);

#[derive(Clone)]
enum Backend {
    Memory(Arc<memory::Queues<Delivery>>, Arc<memory::Queues<Reply>>),
    Redis(streams::Streams),
}

impl Queue {
    /// Queues inside this process.
    pub fn in_memory() -> Self {
        Self(Backend::Memory(Arc::default(), Arc::default()))
    }

    /// Redis Streams. It connects when first used, and again after any failure.
    pub fn redis(url: &str) -> Result<Self, Error> {
        streams::Streams::new(url).map(Backend::Redis).map(Self)
    }

    /// Offers a job to a host.
    pub async fn push(&self, host: &str, delivery: Delivery) -> Result<(), Error> {
        match &self.0 {
            Backend::Memory(queues, _) => queues.push(host, delivery),
            Backend::Redis(streams) => streams.push(host, &delivery).await?,
        }
        Ok(())
    }

    /// The host's next tickets; none if there are none within `wait`.
    pub async fn read(&self, host: &str, wait: Duration) -> Result<Vec<Delivery>, Error> {
        match &self.0 {
            Backend::Memory(queues, _) => {
                Ok(tokio::time::timeout(wait, queues.read(host)).await.unwrap_or_default())
            }
            Backend::Redis(streams) => streams.read(host, wait).await,
        }
    }

    /// Leaves a reply for whoever waits under this key.
    pub async fn reply(&self, key: &str, reply: Reply) -> Result<(), Error> {
        match &self.0 {
            Backend::Memory(_, replies) => replies.push(key, reply),
            Backend::Redis(streams) => streams.reply(key, &reply).await?,
        }
        Ok(())
    }

    /// The latest reply under a key, if one comes within `wait`.
    pub async fn next_reply(&self, key: &str, wait: Duration) -> Result<Option<Reply>, Error> {
        match &self.0 {
            Backend::Memory(_, replies) => {
                Ok(tokio::time::timeout(wait, replies.read(key)).await.unwrap_or_default().pop())
            }
            Backend::Redis(streams) => streams.next_reply(key, wait).await,
        }
    }

    /// Says that a delivery was dealt with and need not be repeated.
    pub async fn acknowledge(&self, host: &str, receipt: &str) -> Result<(), Error> {
        match &self.0 {
            Backend::Redis(streams) if !receipt.is_empty() => {
                streams.acknowledge(host, receipt).await
            }
            _ => Ok(()),
        }
    }
}
