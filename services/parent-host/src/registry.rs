//! The table of hosts, which every replica shares.

use std::time::Duration;

use prost::Message;
use regatta_proto::{Host, time};
use regatta_runtime::Problem;
use regatta_store::{Database, Location, Schema};
use tonic::{Code, Status};

use crate::rendezvous::Known;

const SCHEMA: Schema =
    Schema { service: "parent_host", migrations: &[include_str!("../migrations/0001_hosts.sql")] };

#[derive(Clone)]
pub struct Registry(Database);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the parent-host's database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the parent-host's database holds a report that cannot be read: {0}")]
    Decode(#[from] prost::DecodeError),
    #[error("there is no host `{0}`")]
    NoHost(String),
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match &error {
            Error::NoHost(_) => Problem::new(Code::NotFound, "NO_HOST", &error)
                .with_hint("`regatta hosts` lists them"),
            Error::Database(_) | Error::Decode(_) => Problem::storage(&error),
        }
        .into()
    }
}

#[derive(Clone, Copy)]
pub enum State {
    Active,
    Draining,
    /// The row stays, so that a host which still runs learns of it and does not register again.
    Removed,
}

impl Registry {
    pub async fn open(location: &Location) -> Result<Self, regatta_store::Error> {
        Database::open(location, &SCHEMA).await.map(Self)
    }

    pub async fn is_reachable(&self) -> bool {
        self.0.is_reachable().await
    }

    /// Stores a report, and says whether the host has been removed.
    pub async fn report(&self, host: &Host, joining: bool) -> Result<bool, Error> {
        let state: String = sqlx::query_scalar(
            "INSERT INTO hosts (name, report, report_time_us, placed, state) VALUES ($1, $2, $3, 0, 'active')
             ON CONFLICT (name) DO UPDATE SET report = $2, report_time_us = $3, placed = 0,
                 state = CASE WHEN $4 = 1 AND hosts.state = 'removed' THEN 'active' ELSE hosts.state END
             RETURNING state",
        )
        .bind(&host.name)
        .bind(host.encode_to_vec())
        .bind(time::now_micros())
        .bind(i64::from(joining))
        .fetch_one(self.0.write_once())
        .await?;
        Ok(state == "removed")
    }

    /// Every host that has not been removed, by name.
    pub async fn hosts(&self) -> Result<Vec<Known>, Error> {
        let sql =
            "SELECT report, report_time_us, placed, state FROM hosts WHERE state != 'removed'";
        let rows: Vec<(Vec<u8>, i64, i64, String)> =
            sqlx::query_as(sql).fetch_all(self.0.read()).await?;
        let now = time::now_micros();
        let mut hosts = Vec::new();
        for (report, reported, placed, state) in rows {
            let host = Host {
                report_time: Some(time::from_micros(reported)),
                ..Host::decode(report.as_slice())?
            };
            let age = Duration::from_micros(u64::try_from(now - reported).unwrap_or_default());
            hosts.push(Known { host, age, placed: placed as u32, draining: state == "draining" });
        }
        // Here and not in SQL, where the order depends on the database's locale.
        hosts.sort_by(|a, b| a.host.name.cmp(&b.host.name));
        Ok(hosts)
    }

    /// Counts one more job against a host, unless another replica has just done so.
    pub async fn count_placement(&self, known: &Known) -> Result<bool, Error> {
        let counted =
            sqlx::query("UPDATE hosts SET placed = placed + 1 WHERE name = $1 AND placed <= $2")
                .bind(&known.host.name)
                .bind(i64::from(known.placed))
                .execute(self.0.write_once())
                .await?;
        Ok(counted.rows_affected() == 1)
    }

    pub async fn set_state(&self, name: &str, state: State) -> Result<(), Error> {
        let state = match state {
            State::Active => "active",
            State::Draining => "draining",
            State::Removed => "removed",
        };
        let sql = "UPDATE hosts SET state = $1 WHERE name = $2 AND state != 'removed'";
        match sqlx::query(sql)
            .bind(state)
            .bind(name)
            .execute(self.0.write_once())
            .await?
            .rows_affected()
        {
            0 => Err(Error::NoHost(name.to_owned())),
            _ => Ok(()),
        }
    }
}
