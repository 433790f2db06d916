//! What has been charged and what is reserved, by task, mission and holder.

use prost::Message;
use regatta_proto::{
    Amount, Dimension, GetSpendingRequest, JobRecord, PriceTable, Spending, SpendingRow, time,
};
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::{Store, StoredTask};
use crate::error::Error;
use crate::rules::Rules;

/// PostgreSQL would make a sum of integers a decimal.
/// Keeps the rows of one mission, one holder and one repository, of which any may be left open.
const WHOSE: &str = "($1 = '' OR mission_id = $1) AND ($2 = '' OR holder = $2)
    AND ($3 = '' OR mission_id IN (SELECT id FROM missions WHERE repository = $3))";
const SUMS: &str = "CAST(SUM(micro_usd) AS BIGINT), CAST(SUM(tokens) AS BIGINT)";

type Measures = (Option<i64>, Option<i64>);

/// One of a holder's budgets over time, as it stands.
pub struct Period {
    /// "day" or "month".
    pub name: &'static str,
    /// Such as `2026-12`.
    pub date: String,
    pub limit: Amount,
    /// Charged in it, or reserved now.
    pub committed: Amount,
}

/// Adds the charges of a step that began from the jobs `before`.
pub async fn book_charges(
    connection: &mut AnyConnection,
    record: &StoredTask,
    before: &[JobRecord],
) -> Result<(), Error> {
    let facts = record.facts();
    for (index, job) in record.state.jobs.iter().enumerate() {
        let booked = before.get(index).map_or(0, |job| job.charges.len());
        for (position, charge) in job.charges.iter().enumerate().skip(booked) {
            let (agent, (micro_usd, tokens)) =
                (facts.agent_of(job).cloned().unwrap_or_default(), columns(charge.amount()));
            let model = if charge.model.is_empty() { &agent.model } else { &charge.model };
            sqlx::query("INSERT INTO charges VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
                .bind(&job.id)
                .bind(position as i64)
                .bind(record.facts().mission_id)
                .bind(&record.facts().spec.holder)
                .bind(&agent.name)
                .bind(model.replace('\0', ""))
                .bind(time::day(record.update_time))
                .bind(i64::from(charge.unknown))
                .bind(micro_usd)
                .bind(tokens)
                .execute(&mut *connection)
                .await?;
        }
    }
    Ok(())
}

/// Brings what is set aside for a task in line with a step of its own.
pub async fn keep_reservation(
    connection: &mut AnyConnection,
    record: &StoredTask,
) -> Result<(), Error> {
    let facts = record.facts();
    if facts.keeps_own_reservation() {
        reserve(
            connection,
            facts.mission_id,
            &facts.task().id,
            &facts.spec.holder,
            facts.reserved(),
        )
        .await?;
    }
    Ok(())
}

pub async fn reserve(
    connection: &mut AnyConnection,
    id: &str,
    task_id: &str,
    holder: &str,
    amount: Option<Amount>,
) -> Result<(), Error> {
    let query = match amount.map(columns) {
        Some((micro_usd, tokens)) => sqlx::query(
            "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (mission_id, task_id) DO UPDATE SET micro_usd = $4, tokens = $5",
        )
        .bind(id)
        .bind(task_id)
        .bind(holder)
        .bind(micro_usd)
        .bind(tokens),
        None => sqlx::query("DELETE FROM reservations WHERE mission_id = $1 AND task_id = $2")
            .bind(id)
            .bind(task_id),
    };
    Ok(query.execute(connection).await.map(drop)?)
}

/// Until the transaction ends, no other can commit money.
pub async fn lock(connection: &mut AnyConnection) -> Result<(), Error> {
    Ok(sqlx::query("UPDATE admissions SET count = count + 1")
        .execute(connection)
        .await
        .map(drop)?)
}

/// What a mission has been charged and has reserved.
pub async fn committed_by_mission(
    connection: &mut AnyConnection,
    id: &str,
) -> Result<Amount, Error> {
    committed(connection, "mission_id", id, "").await
}

/// Those of a holder's budgets that are set.
pub async fn periods(
    connection: &mut AnyConnection,
    rules: &Rules,
    holder: &str,
) -> Result<Vec<Period>, Error> {
    let (today, limits, mut periods) =
        (time::day(time::now()), rules.periods_of(holder), Vec::new());
    for (name, limit, date) in
        [("day", limits.day, &today[..]), ("month", limits.month, &today[..7])]
    {
        if !limit.is_empty() {
            let committed = committed(connection, "holder", holder, date)
                .await?
                .plus(Amount::ZERO)
                .in_measures_of(limit);
            periods.push(Period { name, date: date.to_owned(), limit, committed });
        }
    }
    Ok(periods)
}

/// One statement, so that money which a step turns from reserved into charged is counted exactly once.
async fn committed(
    connection: &mut AnyConnection,
    column: &'static str,
    value: &str,
    since: &str,
) -> Result<Amount, Error> {
    let sql = format!(
        "SELECT {SUMS} FROM (
             SELECT micro_usd, tokens FROM charges WHERE {column} = $1 AND day >= $2
             UNION ALL SELECT micro_usd, tokens FROM reservations WHERE {column} = $1
         ) AS both_kinds"
    );
    Ok(amount(
        sqlx::query_as(AssertSqlSafe(sql)).bind(value).bind(since).fetch_one(connection).await?,
    ))
}

/// Keeps a table under its version, for as long as missions may be charged by it.
pub async fn pin(connection: &mut AnyConnection, prices: &PriceTable) -> Result<(), Error> {
    let insert = sqlx::query("INSERT INTO price_tables VALUES ($1, $2) ON CONFLICT DO NOTHING");
    Ok(insert
        .bind(&prices.version)
        .bind(prices.encode_to_vec())
        .execute(connection)
        .await
        .map(drop)?)
}

impl Store {
    pub async fn prices(&self, version: &str) -> Result<PriceTable, Error> {
        if version == self.rules.prices.version {
            return Ok(self.rules.prices.clone());
        }
        let query =
            sqlx::query_scalar("SELECT prices FROM price_tables WHERE version = $1").bind(version);
        let bytes: Vec<u8> = query.fetch_one(self.database.read()).await?;
        Ok(PriceTable::decode(&*bytes)?)
    }

    /// By one mission, or with an empty id by all.
    pub async fn reserved(
        &self,
        request: &GetSpendingRequest,
        holder: &str,
    ) -> Result<Amount, Error> {
        let sql = format!("SELECT {SUMS} FROM reservations WHERE {WHOSE}");
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(&request.mission_id).bind(holder);
        Ok(amount(query.bind(&request.repository_name).fetch_one(self.database.read()).await?))
    }

    /// Up to `limit` sums, in the order of their keys.
    pub async fn spending(
        &self,
        request: &GetSpendingRequest,
        holder: &str,
        limit: usize,
    ) -> Result<Vec<SpendingRow>, Error> {
        let keys: Vec<&str> = request
            .by()
            .map(|dimension| match dimension {
                Dimension::Day | Dimension::Unspecified => "day",
                Dimension::Mission => "mission_id",
                Dimension::Agent => "agent",
                Dimension::Model => "model",
                Dimension::Holder => "holder",
            })
            .collect();
        let sum = |column: &str, unknown: u8| {
            format!("CAST(SUM(CASE WHEN unknown = {unknown} THEN {column} END) AS BIGINT)")
        };
        let sums = [sum("micro_usd", 0), sum("tokens", 0), sum("micro_usd", 1), sum("tokens", 1)]
            .join(", ");
        let grouped =
            if keys.is_empty() { String::new() } else { format!("GROUP BY {}", keys.join(", ")) };
        let sql = format!(
            "SELECT {sums}, COUNT(CASE WHEN unknown = 1 OR micro_usd IS NULL THEN 1 END){} FROM charges
             WHERE {WHOSE} AND day >= $4 AND ($5 = '' OR day <= $5) {grouped} LIMIT $6",
            keys.iter().map(|key| format!(", {key}")).collect::<String>()
        );
        let query = sqlx::query(AssertSqlSafe(sql))
            .bind(&request.mission_id)
            .bind(holder)
            .bind(&request.repository_name)
            .bind(&request.first_day)
            .bind(&request.last_day);
        let mut rows = Vec::new();
        for row in query.bind(limit as i64).fetch_all(self.database.read()).await? {
            let sum = |at: usize| {
                Ok::<_, Error>(
                    Some(amount((row.try_get(at)?, row.try_get(at + 1)?)))
                        .filter(|amount| !amount.is_empty()),
                )
            };
            let spending = Spending {
                measured: sum(0)?,
                assumed: sum(2)?,
                unknown: row.try_get::<i64, _>(4)? as u32,
                self_reported: false,
            };
            let keys = (5..row.len()).map(|at| row.try_get(at)).collect::<Result<_, _>>()?;
            rows.push(SpendingRow { keys, spending: Some(spending) });
        }
        // Here, since the two databases order text differently.
        rows.sort_by(|a, b| a.keys.cmp(&b.keys));
        Ok(rows)
    }
}

fn columns(amount: Amount) -> Measures {
    let column = |measure: u64| measure.min(Amount::MAX) as i64;
    (amount.micro_usd.map(column), amount.tokens.map(column))
}

pub fn amount((micro_usd, tokens): Measures) -> Amount {
    Amount { micro_usd: micro_usd.map(i64::unsigned_abs), tokens: tokens.map(i64::unsigned_abs) }
}
