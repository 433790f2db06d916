//! The table of hosts, which every replica shares, and this replica's copy of it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use regatta_proto::{Host, time};
use regatta_runtime::Problem;
use regatta_store::{Database, Location, Schema};
use tokio::sync::{Mutex, MutexGuard};
use tonic::{Code, Status};

use crate::rendezvous::Known;

const SCHEMA: Schema = Schema {
    service: "parent_host",
    migrations: &[
        include_str!("../migrations/0001_hosts.sql"),
        include_str!("../migrations/0002_changes.sql"),
    ],
};

/// A row is dated a little before it is committed, and perhaps by another replica's clock.
const SKEW_US: i64 = 100_000;
/// What a greater skew hides, a reading of the whole table finds.
const READ_ALL_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Registry(Database, Arc<Mutex<Mirrored>>);

#[derive(Default)]
struct Mirrored {
    /// By name, in an order that does not depend on the database's locale.
    hosts: Vec<Known>,
    /// When the last reading began, by either clock.
    read: Option<(Instant, i64)>,
    read_all: Option<Instant>,
}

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
        Database::open(location, &SCHEMA).await.map(|database| Self(database, Arc::default()))
    }

    pub async fn is_reachable(&self) -> bool {
        self.0.is_reachable().await
    }

    /// Stores a report, and says whether the host has been removed.
    pub async fn report(&self, host: &Host, joining: bool) -> Result<bool, Error> {
        let state: String = sqlx::query_scalar(
            "INSERT INTO hosts (name, report, report_time_us, placed, state, change_time_us) VALUES ($1, $2, $3, 0, 'active', $3)
             ON CONFLICT (name) DO UPDATE SET report = $2, report_time_us = $3, change_time_us = $3, placed = 0,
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
    pub async fn hosts(&self) -> Result<impl Deref<Target = [Known]>, Error> {
        let asked = Instant::now();
        let mut mirrored = self.1.lock().await;
        // Callers who waited together share one reading.
        if mirrored.read.is_none_or(|(began, _)| began <= asked) {
            self.read_into(&mut mirrored).await?;
        }
        Ok(MutexGuard::map(mirrored, |all| &mut all.hosts[..]))
    }

    async fn read_into(&self, mirrored: &mut Mirrored) -> Result<(), Error> {
        let (began, now) = (Instant::now(), time::now_micros());
        let is_recent = mirrored.read_all.is_some_and(|time| time.elapsed() < READ_ALL_EVERY);
        let since =
            mirrored.read.filter(|_| is_recent).map(|(_, micros)| micros.min(now) - SKEW_US);
        let sql =
            "SELECT report, report_time_us, placed, state FROM hosts WHERE change_time_us > $1";
        let rows: Vec<(Vec<u8>, i64, i64, String)> =
            sqlx::query_as(sql).bind(since.unwrap_or(-1)).fetch_all(self.0.read()).await?;
        let hosts = &mut mirrored.hosts;
        for (report, reported, placed, state) in rows {
            let report_time = Some(time::from_micros(reported));
            let host = Host { report_time, ..Host::decode(&*report)? };
            let (placed, draining) = (placed as u32, state == "draining");
            let place = hosts.binary_search_by(|known| known.host.name.cmp(&host.name));
            let known = Known { host, age: Duration::ZERO, placed, draining };
            match (place, state == "removed") {
                (Ok(at), true) => drop(hosts.remove(at)),
                (Ok(at), false) => hosts[at] = known,
                (Err(at), false) => hosts.insert(at, known),
                (Err(_), true) => {}
            }
        }
        for known in hosts {
            known.age =
                time::between(known.host.report_time.unwrap_or_default(), time::from_micros(now));
        }
        mirrored.read = Some((began, now));
        mirrored.read_all = if since.is_none() { Some(began) } else { mirrored.read_all };
        Ok(())
    }

    /// Makes the next reading one of the whole table.
    pub async fn distrust_copy(&self) {
        self.1.lock().await.read_all = None;
    }

    /// Counts one more job against a host on which `placed` were seen, unless another has just been.
    pub async fn count_placement(&self, name: &str, placed: u32) -> Result<bool, Error> {
        let sql = "UPDATE hosts SET placed = placed + 1, change_time_us = $1 WHERE name = $2 AND placed <= $3";
        let count = sqlx::query(sql).bind(time::now_micros()).bind(name).bind(i64::from(placed));
        Ok(count.execute(self.0.write_once()).await?.rows_affected() == 1)
    }

    pub async fn set_state(&self, name: &str, state: State) -> Result<(), Error> {
        let state = match state {
            State::Active => "active",
            State::Draining => "draining",
            State::Removed => "removed",
        };
        let sql = "UPDATE hosts SET state = $1, change_time_us = $3 WHERE name = $2 AND state != 'removed'";
        match sqlx::query(sql)
            .bind(state)
            .bind(name)
            .bind(time::now_micros())
            .execute(self.0.write_once())
            .await?
            .rows_affected()
        {
            0 => Err(Error::NoHost(name.to_owned())),
            _ => Ok(()),
        }
    }
}
