//! The index of unfinished jobs, by which a cluster finds what waits and what has gone silent.

use std::collections::HashMap;
use std::time::Duration;

use prost::Message;
use regatta_proto::{JobRecord, JobState, Ticket, time};
use regatta_runtime::ids;
use sqlx::AnyConnection;

use super::{Store, StoredTask};
use crate::error::Error;
use regatta_engine::task::Place;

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
/// Which of its mission's jobs it counts as, when that was submitted, its line, and its [`Place`].
type Waiting = (i64, i64, Vec<u8>, Vec<u8>);

/// The ids of a job's mission and task, which its own is made of.
pub fn owner(job_id: &str) -> (&str, &str) {
    let (mission_id, rest) = job_id.split_once('-').unwrap_or((job_id, ""));
    (mission_id, rest.rsplit_once('-').unwrap_or_default().0)
}

/// Brings the index in line with a step that began from the jobs `before`.
pub async fn index(
    connection: &mut AnyConnection,
    record: &StoredTask,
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
        let place = record.facts().place(index);
        let query = match job.state() {
            JobState::Finished => sqlx::query("DELETE FROM live_jobs WHERE id = $1").bind(&job.id),
            state => sqlx::query(
                "INSERT INTO live_jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10)
                 ON CONFLICT (id) DO UPDATE SET state = $3, host = $4, place = $5, stop = $7, since_us = $9, touched_us = $9",
            )
            .bind(&job.id)
            .bind(record.facts().mission_id)
            .bind(state as i64)
            .bind(&job.host)
            .bind(place.encode_to_vec())
            .bind(ids::sha256([&place.needs.encode_to_vec(), place.prefer.as_bytes()].concat()).into_bytes())
            .bind(i64::from(job.stop))
            .bind(time::to_micros(record.create_time))
            .bind(time::now_micros())
            .bind(record.facts().spec.graph.as_ref().map(|_| i64::from(place.ticket.priority))),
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

    /// The tickets of the jobs that are running on a host.
    pub async fn claims_of(&self, host: &str) -> Result<Vec<Ticket>, Error> {
        let query =
            sqlx::query_scalar("SELECT place FROM live_jobs WHERE host = $1 AND state = $2");
        tickets(
            query.bind(host).bind(JobState::Running as i64).fetch_all(self.database.read()).await?,
        )
    }

    /// The tickets of the running jobs that are to stop.
    pub async fn claims_to_stop(&self) -> Result<Vec<Ticket>, Error> {
        let query = sqlx::query_scalar("SELECT place FROM live_jobs WHERE stop = 1 AND state = $1");
        tickets(query.bind(JobState::Running as i64).fetch_all(self.database.read()).await?)
    }

    /// Renews these jobs' claims, in PostgreSQL. It passes over the rows that a step has locked, with
    /// which it could otherwise deadlock.
    pub async fn renew(&self, ids: &[&str]) -> Result<(), Error> {
        let sql = "UPDATE live_jobs SET touched_us = $1 WHERE id IN (
            SELECT id FROM live_jobs WHERE id = ANY(string_to_array($2, ',')) AND state = $3 FOR UPDATE SKIP LOCKED)";
        let renew = sqlx::query(sql)
            .bind(time::now_micros())
            .bind(ids.join(","))
            .bind(JobState::Running as i64);
        Ok(renew.execute(self.database.write_once()).await.map(drop)?)
    }

    /// The jobs in a state that have been silent for so long, with the longest silence first.
    pub async fn jobs_in(&self, state: JobState, silence: Duration) -> Result<Vec<LiveJob>, Error> {
        let sql = "SELECT place, host, stop, since_us, touched_us FROM live_jobs WHERE state = $1 AND touched_us <= $3 ORDER BY touched_us LIMIT $2";
        sqlx::query_as(sql)
            .bind(state as i64)
            .bind(LIMIT)
            .bind(time::now_micros() - silence.as_micros() as i64)
            .fetch_all(self.database.read())
            .await?
            .into_iter()
            .map(decode)
            .collect()
    }

    /// The jobs that need a host, in one line for each set of needs, so that a job which cannot be
    /// placed holds up only its like. Older missions go first, but a graph's second job comes after
    /// the others' first, and so on, so that a large one starves nobody.
    pub async fn lines(&self, length: usize) -> Result<Vec<Vec<Place>>, Error> {
        let mut waiting = self.waiting_in_races(length).await?;
        waiting.extend(self.waiting_in_graphs(length).await?);
        waiting.sort_by_key(|(share, priority, ..)| (*share, *priority));
        let (mut lines, mut numbers) = (Vec::<Vec<Place>>::new(), HashMap::new());
        for (_, _, needs, place) in waiting {
            let number = *numbers.entry(needs).or_insert(lines.len());
            lines.resize_with(lines.len().max(number + 1), Vec::new);
            if lines[number].len() < length {
                lines[number].push(Place::decode(&*place)?);
            }
        }
        Ok(lines)
    }

    /// Goes from the head of one line to that of the next, however many wait behind.
    async fn waiting_in_races(&self, length: usize) -> Result<Vec<Waiting>, Error> {
        let sql = "SELECT CAST(1 AS BIGINT), priority_us, needs, place FROM live_jobs
                   WHERE urgency IS NULL AND state = $1 AND needs > $2 ORDER BY needs, priority_us, id LIMIT $3";
        let mut waiting = Vec::<Waiting>::new();
        loop {
            let after = waiting.last().map(|job| job.2.clone()).unwrap_or_default();
            let query = sqlx::query_as(sql).bind(JobState::Pending as i64).bind(after);
            let mut page: Vec<Waiting> =
                query.bind(length as i64).fetch_all(self.database.read()).await?;
            let is_last = page.len() < length;
            // The last line on a full page may go on, so it starts the next one unless it fills this.
            if let (Some(first), Some(last), false) = (page.first(), page.last(), is_last)
                && first.2 != last.2
            {
                let cut = last.2.clone();
                page.retain(|job| job.2 != cut);
            }
            waiting.extend(page);
            if is_last {
                return Ok(waiting);
            }
        }
    }

    /// A graph starts only so many tasks at a time, so all of its jobs can be read.
    async fn waiting_in_graphs(&self, length: usize) -> Result<Vec<Waiting>, Error> {
        let sql = "SELECT share, priority_us, needs, place FROM (
                       SELECT *, ROW_NUMBER() OVER (PARTITION BY needs ORDER BY share, priority_us, id) AS turn FROM (
                           SELECT id, place, needs, state, priority_us,
                               ROW_NUMBER() OVER (PARTITION BY mission_id ORDER BY state DESC, urgency DESC, since_us) AS share
                           FROM live_jobs WHERE urgency IS NOT NULL
                       ) AS live WHERE state = $1
                   ) AS waiting WHERE turn <= $2 ORDER BY turn";
        let query = sqlx::query_as(sql).bind(JobState::Pending as i64).bind(length as i64);
        Ok(query.fetch_all(self.database.read()).await?)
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

fn tickets(places: Vec<Vec<u8>>) -> Result<Vec<Ticket>, Error> {
    places.iter().map(|place| Ok(Place::decode(&**place)?.ticket)).collect()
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
