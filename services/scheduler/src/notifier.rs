//! Sends the notifications that are due. Any process may, and one at a time has each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use regatta_proto::{Cause, Notification, time};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::Scheduler;
use crate::api::approval_alert;
use crate::error::Error;

const POLL: Duration = Duration::from_millis(250);
/// The seconds before each further try. After the last, a notification is given up.
const BACKOFF: [i64; 8] = [1, 3, 30, 300, 1800, 7200, 18_000, 36_000];
/// A process that is about to end waits for a try that is due this soon, and for no longer than this in all.
const SOON_US: i64 = 3_500_000;
const LAST_CALL: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Notifier {
    is_started: AtomicBool,
    /// Held while this process has a notification in hand.
    busy: Mutex<()>,
}

impl Scheduler {
    /// From now on this process sends notifications. One that only reads never does.
    pub fn start_notifying(&self) {
        if self.store.rules.channels.is_empty()
            || self.notifier.is_started.swap(true, Ordering::Relaxed)
        {
            return;
        }
        let scheduler = self.clone();
        tokio::spawn(async move {
            loop {
                if let Err(error) = scheduler.send_due().await {
                    tracing::warn!(%error, "failed to look for notifications");
                }
                sleep(POLL).await;
            }
        });
    }

    /// Sends what is due before the process ends. What fails still is left for the next.
    pub async fn finish_notifying(&self) {
        let empty = async {
            while self.notifier.is_started.load(Ordering::Relaxed)
                && self.send_due().await.unwrap_or(false)
            {
                sleep(POLL).await;
            }
        };
        let _ = timeout(LAST_CALL, empty).await;
    }

    /// Says whether another is due soon.
    async fn send_due(&self) -> Result<bool, Error> {
        let (_busy, mut more) = (self.notifier.busy.lock().await, false);
        for channel in &self.store.rules.channels {
            while let Some(letter) = self.store.take_letter(channel.name()).await? {
                let mut again = None;
                if (!letter.notification.reminder || self.still_waits(&letter.notification).await?)
                    && let Err(cause) = channel.send(&letter.notification).await
                {
                    again = BACKOFF
                        .get(letter.tries - 1)
                        .map(|seconds| time::now_micros() + seconds * 1_000_000);
                    let fate = if again.is_some() { "will be tried again" } else { "is given up" };
                    tracing::warn!(
                        "a notification by {} failed, and {fate}: {cause}",
                        letter.channel
                    );
                }
                self.store.put_back(&letter, again).await?;
            }
            more |= self
                .store
                .next_due(channel.name())
                .await?
                .is_some_and(|due| due < time::now_micros() + SOON_US);
        }
        Ok(more)
    }

    /// Whether the decision that a reminder is about is still open.
    async fn still_waits(&self, reminder: &Notification) -> Result<bool, Error> {
        let alerts = match reminder.cause() {
            Cause::ApprovalNeeded => {
                let proposals = self.store.proposals("", i32::MAX as usize).await?;
                proposals
                    .iter()
                    .filter(|proposal| proposal.terms.approver.is_empty())
                    .map(|proposal| approval_alert(&proposal.terms))
                    .collect()
            }
            _ => self.store.load(&reminder.mission_id, &reminder.task_id).await?.facts().alerts(),
        };
        Ok(alerts.iter().any(|alert| reminder.id.starts_with(&alert.id)))
    }
}
