//! The index of unfinished jobs, by which a cluster finds what waits and what has gone silent.

use std::time::Duration;

use prost::Message;
use regatta_proto::{JobRecord, JobState, time};
use sqlx::AnyConnection;

use super::{Record, Store};
use crate::core::Place;
use crate::error::Error;

/// More than one sweep can deal with.
const LIMIT: i64 = 256;

pub struct LiveJob {
    pub place: Place,
    pub host: String,
    pub stop: bool,
    /// How long it has been in its state.
    pub age: Duration,
    /// How long ago it was last offered, or its claim renewed.
    pub silence: Duration,
}

type Row = (Vec<u8>, String, i64, i64, i64);

/// The ids of a job's mission and task, which its own is made of.
pub fn owner(job_id: &str) -> (&str, &str) {
    let (mission_id, rest) = job_id.split_once('-').unwrap_or((job_id, ""));
    (mission_id, rest.rsplit_once('-').unwrap_or_default().0)
}

/// Brings the index in line with a step that began from the jobs `before`.
pub async fn index(
    connection: &mut AnyConnection,
    record: &Record,
    before: &[JobRecord],
) -> Result<(), Error> {
    let shape = |job: &JobRecord| (job.state, job.generation, job.stop);
    for (index, job) in record
        .state
        .jobs
        .iter()
        .enumerate()
        .filter(|(index, job)| before.get(*index).map(shape) != Some(shape(job)))
    {
        let place = record.race().place(index);
        let query = match job.state() {
            JobState::Finished => sqlx::query("DELETE FROM live_jobs WHERE id = $1").bind(&job.id),
            state => sqlx::query(
                "INSERT INTO live_jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10)
                 ON CONFLICT (id) DO UPDATE SET state = $3, host = $4, place = $5, stop = $7, since_us = $9, touched_us = $9",
            )
            .bind(&job.id)
            .bind(&record.id)
            .bind(state as i64)
            .bind(&job.host)
            .bind(place.encode_to_vec())
            .bind([&place.needs.encode_to_vec(), place.prefer.as_bytes()].concat())
            .bind(i64::from(job.stop))
            .bind(time::to_micros(record.create_time))
            .bind(time::now_micros())
            .bind(record.spec.graph.as_ref().map(|_| i64::from(place.ticket.priority))),
        };
        query.execute(&mut *connection).await?;
    }
    Ok(())
}

impl Store {
    pub async fn running_job(&self, id: &str) -> Result<Option<LiveJob>, Error> {
        let sql = "SELECT place, host, stop, since_us, touched_us FROM live_jobs WHERE id = $1 AND state = $2";
        let row = sqlx::query_as(sql)
            .bind(id)
            .bind(JobState::Running as i64)
            .fetch_optional(self.database.read())
            .await?;
        row.map(decode).transpose()
    }

    /// The jobs in a state, those that have been silent longest first.
    pub async fn jobs_in(&self, state: JobState) -> Result<Vec<LiveJob>, Error> {
        let sql = "SELECT place, host, stop, since_us, touched_us FROM live_jobs WHERE state = $1 ORDER BY touched_us LIMIT $2";
        sqlx::query_as(sql)
            .bind(state as i64)
            .bind(LIMIT)
            .fetch_all(self.database.read())
            .await?
            .into_iter()
            .map(decode)
            .collect()
    }

    /// The jobs that need a host, in one line for each set of needs, so that a job which cannot be
    /// placed holds up only its like. Older missions go first, but a graph's second job comes after
    /// the others' first, and so on, so that a large one starves nobody.
    pub async fn lines(&self, length: i64) -> Result<Vec<Vec<Place>>, Error> {
        let rows: Vec<(Vec<u8>,)> = sqlx::query_as(
            "SELECT place FROM (
                 SELECT place, share, priority_us, ROW_NUMBER() OVER (PARTITION BY needs ORDER BY share, priority_us, id) AS turn
                 FROM (
                     SELECT id, place, needs, state, priority_us, CASE WHEN urgency IS NULL THEN 1 ELSE
                         ROW_NUMBER() OVER (PARTITION BY mission_id ORDER BY state DESC, urgency DESC, since_us) END AS share
                     FROM live_jobs
                 ) AS live WHERE state = $1
             ) AS waiting WHERE turn <= $2 ORDER BY share, priority_us, turn",
        )
        .bind(JobState::Pending as i64)
        .bind(length)
        .fetch_all(self.database.read())
        .await?;
        let mut lines: Vec<Vec<Place>> = Vec::new();
        for (bytes,) in rows {
            let place = Place::decode(bytes.as_slice())?;
            match lines
                .iter_mut()
                .find(|line| line[0].needs == place.needs && line[0].prefer == place.prefer)
            {
                Some(line) => line.push(place),
                None => lines.push(vec![place]),
            }
        }
        Ok(lines)
    }

    /// Says whether the caller is the one to place a waiting job. Another gets its turn after `lease`.
    pub async fn begin_placing(&self, id: &str, lease: Duration) -> Result<bool, Error> {
        let sql = "UPDATE live_jobs SET touched_us = $1 WHERE id = $2 AND state = $3 AND (touched_us = since_us OR touched_us < $1 - $4)";
        let begun = sqlx::query(sql)
            .bind(time::now_micros())
            .bind(id)
            .bind(JobState::Pending as i64)
            .bind(lease.as_micros() as i64);
        Ok(begun.execute(self.database.write_once()).await?.rows_affected() == 1)
    }

    pub async fn touch(&self, id: &str) -> Result<(), Error> {
        let touch = sqlx::query("UPDATE live_jobs SET touched_us = $1 WHERE id = $2")
            .bind(time::now_micros())
            .bind(id);
        Ok(touch.execute(self.database.write_once()).await.map(drop)?)
    }

    pub async fn count_jobs(&self, state: JobState) -> Result<i64, Error> {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM live_jobs WHERE state = $1")
            .bind(state as i64);
        Ok(count.fetch_one(self.database.read()).await?)
    }
}

fn decode((place, host, stop, since, touched): Row) -> Result<LiveJob, Error> {
    let ago = |micros: i64| {
        Duration::from_micros(u64::try_from(time::now_micros() - micros).unwrap_or_default())
    };
    Ok(LiveJob {
        place: Place::decode(place.as_slice())?,
        host,
        stop: stop != 0,
        age: ago(since),
        silence: ago(touched),
    })
}
