//! The scheduler's tables. A step's state and its effects are stored together or not at all.

mod accounts;
mod admission;
mod callers;
mod decisions;
mod grants;
mod graph_rows;
mod graph_step;
mod graphs;
mod history;
mod included_files;
mod items;
mod lists;
mod live_jobs;
mod notifications;
mod outbox;
mod proposals;
mod pulls;
mod record;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use prost::Message;
use regatta_proto::{IncludedFiles, JobRecord, MissionSpec, Source, time};
use regatta_runtime::{ids, scope, trace};
use regatta_store::{Database, Location, Schema};
use sqlx::{Any, AnyConnection, Executor};

use crate::error::Error;
use crate::rules::Rules;
pub use admission::Admission;
pub use decisions::Viewing;
pub use graph_step::NewGraph;
pub use live_jobs::{LiveJob, owner};
pub use outbox::Outbox;
use outbox::{annotate, post};
pub use proposals::Proposal;
pub use record::StoredTask;
use record::load;
use regatta_engine::task::{self, Input, Outcome};

const SCHEMA: Schema = Schema {
    service: "scheduler",
    migrations: &[
        include_str!("../../migrations/0001_missions.sql"),
        include_str!("../../migrations/0002_cluster.sql"),
        include_str!("../../migrations/0003_included_files.sql"),
        include_str!("../../migrations/0004_graphs.sql"),
        include_str!("../../migrations/0005_money_and_decisions.sql"),
        include_str!("../../migrations/0006_fanouts_and_pulls.sql"),
        include_str!("../../migrations/0007_database_grants.sql"),
        include_str!("../../migrations/0008_lines.sql"),
        include_str!("../../migrations/0009_trials.sql"),
        include_str!("../../migrations/0010_repositories_and_claims.sql"),
        include_str!("../../migrations/0011_lists.sql"),
    ],
};

#[derive(Clone)]
pub struct Store {
    database: Database,
    pub rules: Arc<Rules>,
}

/// What goes with a step besides its input.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// Kept beside the task, and out of its events.
    pub files: Option<&'a IncludedFiles>,
    /// For a step that starts a round.
    pub admission: Option<&'a Admission<'a>>,
}

/// What makes a submit repeatable.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub id: Option<&'a str>,
    pub digest: &'a str,
}

/// What goes with a new mission besides its spec.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub request: Request<'a>,
    pub admission: &'a Admission<'a>,
    pub files: Option<&'a IncludedFiles>,
    pub session_key: &'a str,
}

impl Store {
    pub async fn open(location: &Location, rules: Rules) -> Result<Self, regatta_store::Error> {
        Ok(Self { database: Database::open(location, &SCHEMA).await?, rules: rules.into() })
    }

    pub async fn is_reachable(&self) -> bool {
        self.database.is_reachable().await
    }

    /// Admits and stores a race, unless the request was seen before: then that mission's id is returned.
    pub async fn create(
        &self,
        id: &str,
        spec: &MissionSpec,
        entry: Entry<'_>,
    ) -> Result<Option<String>, Error> {
        let mut transaction = self.database.write().await?;
        if let Some(earlier) = insert_mission(&mut transaction, id, spec, &entry.request).await? {
            return Ok(transaction.commit().await.map(|()| Some(earlier))?);
        }
        let worst_case =
            spec.budget.as_ref().and_then(|budget| budget.worst_case).unwrap_or_default();
        let admitted =
            entry.admission.pass(&mut transaction, &self.rules, id, spec, worst_case).await?;
        let first = task::start(id, spec, admitted, entry.session_key, time::now());
        sqlx::query("INSERT INTO tasks (mission_id, id, generation, state, update_time_us) VALUES ($1, $2, 1, $3, $4)")
            .bind(id)
            .bind(&spec.tasks[0].id)
            .bind(first.state.encode_to_vec())
            .bind(time::now_micros())
            .execute(&mut *transaction)
            .await?;
        let record = load(&mut *transaction, id, "").await?;
        index(&mut transaction, &self.rules, &record, &[]).await?;
        accounts::keep_reservation(&mut transaction, &record).await?;
        included_files::keep(&mut transaction, &record, entry.files).await?;
        post(&mut transaction, id, first.effects).await?;
        transaction.commit().await?;
        Ok(None)
    }

    /// The mission that an earlier submit with this request id made.
    pub async fn submitted(&self, request: &Request<'_>) -> Result<Option<String>, Error> {
        earlier_mission(self.database.read(), request).await
    }

    /// A race's only task needs no id.
    pub async fn load(&self, id: &str, task_id: &str) -> Result<StoredTask, Error> {
        load(self.database.read(), id, task_id).await
    }

    /// Changes a mission's source, and puts a graph on the line that goes with that.
    pub async fn relocate(
        &self,
        id: &str,
        source: Option<Source>,
        line: &str,
    ) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        let select = sqlx::query_scalar("SELECT spec FROM missions WHERE id = $1");
        let spec: Vec<u8> = select.bind(id).fetch_one(&mut *transaction).await?;
        let spec = MissionSpec { source, ..MissionSpec::decode(&*spec)? };
        let update = sqlx::query("UPDATE missions SET spec = $1 WHERE id = $2");
        update.bind(spec.encode_to_vec()).bind(id).execute(&mut *transaction).await?;
        lists::add_to_search_text(&mut transaction, id, spec.source().place()).await?;
        if spec.graph.is_some() {
            graphs::move_to_line(&mut transaction, id, line).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Takes a step and stores it by compare-and-swap. Also says whether it has effects.
    pub async fn update(
        &self,
        id: &str,
        task_id: &str,
        input: &Input,
        extras: Extras<'_>,
    ) -> Result<(StoredTask, bool), Error> {
        loop {
            let mut transaction = self.database.write().await?;

            let mut record = load(&mut *transaction, id, task_id).await?;
            let Outcome { state, effects } = task::step(record.facts(), input, time::now())?;
            if state == record.state && effects.is_empty() {
                transaction.commit().await?;
                return Ok((record, false));
            }
            let was_open = record.facts().is_open();
            let before = std::mem::replace(&mut record.state, state);
            if record.swap(&mut transaction).await? {
                let has_effects = !effects.is_empty();
                if let Some(admission) = extras.admission {
                    let worst_case = record.facts().reserved().unwrap_or_default();
                    admission
                        .pass(&mut transaction, &self.rules, id, record.facts().spec, worst_case)
                        .await?;
                }
                if matches!(input, Input::BeginLanding(request) if request.options.repair) {
                    admission::fund_repair(&mut transaction, &self.rules, &record).await?;
                }
                admission::index(&mut transaction, &record, was_open).await?;
                index(&mut transaction, &self.rules, &record, &before.jobs).await?;
                accounts::keep_reservation(&mut transaction, &record).await?;
                included_files::keep(&mut transaction, &record, extras.files).await?;
                post(&mut transaction, id, effects).await?;
                transaction.commit().await?;
                return Ok((record, has_effects));
            }
        }
    }

    /// A mission's source.
    pub async fn source(&self, id: &str) -> Result<Source, Error> {
        let select = sqlx::query_scalar("SELECT spec FROM missions WHERE id = $1").bind(named(id)?);
        let spec: Option<Vec<u8>> = select.fetch_optional(self.database.read()).await?;
        let spec = spec.ok_or_else(|| Error::NoMission(id.to_owned()))?;
        Ok(MissionSpec::decode(&*spec)?.source.unwrap_or_default())
    }
}

/// Brings all that is kept beside a task in line with a step that began from the jobs `before`.
async fn index(
    connection: &mut AnyConnection,
    rules: &Rules,
    record: &StoredTask,
    before: &[JobRecord],
) -> Result<(), Error> {
    live_jobs::index(connection, record, before).await?;
    accounts::book_charges(connection, record, before).await?;
    history::index_trial(connection, record).await?;
    if !rules.channels.is_empty() {
        notifications::post(connection, rules, record.facts().alerts()).await?;
    }
    Ok(())
}

/// Stores a mission's own rows, unless the request was seen before: then that mission's id is returned.
async fn insert_mission(
    connection: &mut AnyConnection,
    id: &str,
    spec: &MissionSpec,
    request: &Request<'_>,
) -> Result<Option<String>, Error> {
    loop {
        if let Some(earlier) = earlier_mission(&mut *connection, request).await? {
            return Ok(Some(earlier));
        }
        // Nothing is inserted if another replica has just taken this position or this request id.
        let inserted = sqlx::query(
            "INSERT INTO missions (id, position, request_id, request_digest, spec, create_time_us, traceparent, repository, unlisted)
             SELECT $1, COALESCE(MAX(position), 0) + 1, NULLIF($2, ''), $3, $4, $5, $6, $7, $8 FROM missions WHERE true
             ON CONFLICT DO NOTHING",
        );
        let inserted = inserted
            .bind(id)
            .bind(request.id.unwrap_or_default())
            .bind(request.digest)
            .bind(spec.encode_to_vec())
            .bind(time::now_micros());
        let repository = spec.source().url().and_then(scope::name_of).unwrap_or_default();
        if inserted
            .bind(trace::current())
            .bind(repository)
            .bind(i64::from(spec.unlisted))
            .execute(&mut *connection)
            .await?
            .rows_affected()
            == 1
        {
            break;
        }
    }
    sqlx::query("INSERT INTO journals VALUES ($1, 0, 0, 0, '')")
        .bind(id)
        .execute(connection)
        .await?;
    Ok(None)
}

async fn earlier_mission(
    database: impl Executor<'_, Database = Any>,
    request: &Request<'_>,
) -> Result<Option<String>, Error> {
    let Some(request_id) = request.id else { return Ok(None) };
    let row: Option<(String, String)> =
        sqlx::query_as("SELECT id, request_digest FROM missions WHERE request_id = $1")
            .bind(request_id)
            .fetch_optional(database)
            .await?;
    match row {
        Some((_, digest)) if digest != request.digest => {
            Err(Error::RequestReused(request_id.to_owned()))
        }
        row => Ok(row.map(|(id, _)| id)),
    }
}

/// PostgreSQL would fail on some text, such as a NUL, where it should find nothing.
fn named(id: &str) -> Result<&str, Error> {
    if ids::is_name(id) { Ok(id) } else { Err(Error::NoMission(id.to_owned())) }
}
