//! What earlier races in a repository say of a new one: what it is likely to cost, and who tends to be right.

use prost::Message;
use regatta_engine::{task, track_record};
use regatta_proto::{AttemptSpec, Estimate, MissionSpec, TrackRecord, Trial};
use sqlx::AnyConnection;

use super::{Store, StoredTask};
use crate::error::Error;

/// How many of the latest missions that cost anything are looked through.
const MISSIONS_SEARCHED: i64 = 200;
/// How many races of the repository's own are read.
const RACES_READ: usize = 20;

/// How many of a repository's latest trials make its record.
const TRIALS_READ: usize = 2000;
const REVERTS_READ: usize = 50;

/// Keeps a task's trial in line with a step. A person may change their pick back, which ends one.
pub async fn index_trial(connection: &mut AnyConnection, record: &StoredTask) -> Result<(), Error> {
    let facts = record.facts();
    let source = facts.spec.replay().and_then(|replay| replay.history.as_ref());
    let repository = source.unwrap_or(facts.spec.source()).repository();
    let query = match facts.trial(false) {
        Some(trial) => sqlx::query(
            "INSERT INTO trials VALUES ($1, $2, $3, $4) ON CONFLICT (mission_id, task_id) DO UPDATE SET trial = $4",
        )
        .bind(facts.mission_id)
        .bind(&facts.task().id)
        .bind(repository)
        .bind(Trial { repository: repository.to_owned(), ..trial }.encode_to_vec()),
        None if facts.is_picked_by_person() => sqlx::query("DELETE FROM trials WHERE mission_id = $1 AND task_id = $2")
            .bind(facts.mission_id)
            .bind(&facts.task().id),
        None => return Ok(()),
    };
    Ok(query.execute(connection).await.map(drop)?)
}

impl Store {
    /// Up to `limit` after the first `skip`, newest first: a repository's, or with an empty name all.
    pub async fn trials(
        &self,
        repository: &str,
        skip: i64,
        limit: usize,
    ) -> Result<Vec<Trial>, Error> {
        let query = sqlx::query_scalar(
            "SELECT trial FROM trials JOIN missions ON missions.id = mission_id
            WHERE $1 = '' OR trials.repository = $1 ORDER BY position DESC, length(task_id), task_id LIMIT $2 OFFSET $3",
        );
        let query = query.bind(repository.replace('\0', "")).bind(limit as i64).bind(skip);
        let rows: Vec<Vec<u8>> = query.fetch_all(self.database.read()).await?;
        Ok(rows.iter().map(|row| Trial::decode(&**row)).collect::<Result<_, _>>()?)
    }

    /// What is known of a spec's agents and repository, where that could make a difference. A replay
    /// gets none, since its own labels would then take part in the pick that they measure.
    pub async fn track_record(
        &self,
        spec: &MissionSpec,
        reverted_missions: &[String],
    ) -> Result<Option<TrackRecord>, Error> {
        let attempts = spec.tasks.iter().flat_map(|task| &task.attempts);
        let attempts = attempts.chain(spec.fanout.iter().flat_map(|fanout| &fanout.attempts));
        let mut lineup = Vec::new();
        for label in attempts.filter(|attempt| attempt.agent().is_some()).map(AttemptSpec::label) {
            if !lineup.contains(&label) {
                lineup.push(label);
            }
        }
        if spec.replay().is_some() || (lineup.len() < 2 && spec.policy().max_risk == 0.0) {
            return Ok(None);
        }
        let mut trials = Vec::new();
        for id in reverted_missions.iter().take(REVERTS_READ) {
            // A commit may name a mission of another home's, or a graph.
            match self.load(id, "").await {
                Ok(race) if race.facts().member().is_none() => {
                    trials.extend(race.facts().trial(true))
                }
                Ok(_) | Err(Error::NoMission(_) | Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        trials.extend(self.trials(spec.source().repository(), 0, TRIALS_READ).await?);
        Ok(Some(track_record::of(&trials, &lineup))
            .filter(|record| *record != TrackRecord::default()))
    }

    /// What a race on these terms is likely to cost.
    pub async fn estimate(&self, spec: &MissionSpec) -> Result<Option<Estimate>, Error> {
        if spec.graph.is_some() || spec.price_version.is_empty() {
            return Ok(None);
        }
        let latest = sqlx::query_as(
            "SELECT id, spec FROM missions WHERE EXISTS (
                SELECT 1 FROM charges WHERE mission_id = missions.id AND micro_usd IS NOT NULL
            ) ORDER BY position DESC LIMIT $1",
        );
        let latest: Vec<(String, Vec<u8>)> =
            latest.bind(MISSIONS_SEARCHED).fetch_all(self.database.read()).await?;
        let mut races = Vec::new();
        for (id, other) in latest {
            let other = MissionSpec::decode(&*other)?;
            let is_here = other.source().repository() == spec.source().repository();
            if is_here && other.graph.is_none() && races.len() < RACES_READ {
                races.push(self.load(&id, "").await?);
            }
        }
        Ok(task::estimate(spec, &Vec::from_iter(races.iter().map(|race| race.facts()))))
    }
}
