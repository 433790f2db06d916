//! Notifications on their way. One is stored with the step that causes it, and so is never lost.

use prost::Message;
use regatta_proto::{Cause, Notification, time};
use sqlx::AnyConnection;

use super::Store;
use crate::error::Error;
use crate::rules::Rules;

/// Long enough for any channel to give up.
const LEASE_US: i64 = 90_000_000;

pub struct Letter {
    pub notification: Notification,
    pub channel: &'static str,
    /// Counting this one.
    pub tries: usize,
}

/// Stores those that are new, for each channel. One that asks for a decision gets its reminder too.
pub async fn post(
    connection: &mut AnyConnection,
    rules: &Rules,
    alerts: Vec<Notification>,
) -> Result<(), Error> {
    let now = time::now_micros();
    for alert in alerts.into_iter().map(|alert| regatta_secrets::Secrets::shaped().scrub(alert)) {
        let is_decision = matches!(
            alert.cause(),
            Cause::PickNeeded | Cause::AnswerNeeded | Cause::ApprovalNeeded
        );
        let reminder =
            Notification { id: format!("{}_reminder", alert.id), reminder: true, ..alert.clone() };
        let later =
            now.saturating_add(rules.remind_after.as_micros().try_into().unwrap_or(i64::MAX));
        for (letter, due) in
            [(alert, now)].into_iter().chain(is_decision.then_some((reminder, later)))
        {
            for channel in &rules.channels {
                let insert = sqlx::query(
                    "INSERT INTO notifications VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING",
                );
                insert
                    .bind(&letter.id)
                    .bind(channel.name())
                    .bind(letter.encode_to_vec())
                    .bind(due)
                    .execute(&mut *connection)
                    .await?;
            }
        }
    }
    Ok(())
}

impl Store {
    /// For what no step causes.
    pub async fn notify(&self, alert: Notification) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        post(&mut transaction, &self.rules, vec![alert]).await?;
        Ok(transaction.commit().await?)
    }

    /// When a channel's next notification is due.
    pub async fn next_due(&self, channel: &str) -> Result<Option<i64>, Error> {
        let query = sqlx::query_scalar(
            "SELECT due_us FROM notifications WHERE channel = $1 AND due_us IS NOT NULL ORDER BY due_us LIMIT 1",
        );
        Ok(query.bind(channel).fetch_optional(self.database.read()).await?)
    }

    /// Takes one that is due, which no other process then does until it has had time to fail.
    pub async fn take_letter(&self, channel: &'static str) -> Result<Option<Letter>, Error> {
        let now = time::now_micros();
        if self.next_due(channel).await?.is_none_or(|due| due > now) {
            return Ok(None);
        }
        let sql = "UPDATE notifications SET due_us = $3, tries = tries + 1 WHERE channel = $1 AND due_us <= $2 AND id = (
                       SELECT id FROM notifications WHERE channel = $1 AND due_us <= $2 ORDER BY due_us LIMIT 1
                   ) RETURNING body, tries";
        let query = sqlx::query_as(sql).bind(channel).bind(now).bind(now + LEASE_US);
        let row: Option<(Vec<u8>, i64)> = query.fetch_optional(self.database.write_once()).await?;
        let Some((body, tries)) = row else { return Ok(None) };
        Ok(Some(Letter {
            notification: Notification::decode(&*body)?,
            channel,
            tries: tries as usize,
        }))
    }

    /// Has it tried again at a time, or never.
    pub async fn put_back(&self, letter: &Letter, due: Option<i64>) -> Result<(), Error> {
        let update =
            sqlx::query("UPDATE notifications SET due_us = $3 WHERE id = $1 AND channel = $2");
        Ok(update
            .bind(&letter.notification.id)
            .bind(letter.channel)
            .bind(due)
            .execute(self.database.write_once())
            .await
            .map(drop)?)
    }
}
