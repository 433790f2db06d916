//! Grants to write to a project's database, and the calls that use them up.

use prost::Message;
use regatta_proto::event::Detail;
use regatta_proto::{DatabaseGrant, Impact, SqlDecision, SqlOutcome, Ticket, time};
use sqlx::AnyConnection;

use super::{Store, annotate, load};
use crate::error::Error;
use regatta_engine::Refusal;
use regatta_engine::task::TaskFacts;

impl Store {
    /// Gives a grant, for the round that is under way.
    pub async fn grant(&self, mut grant: DatabaseGrant) -> Result<DatabaseGrant, Error> {
        let mut transaction = self.database.write().await?;
        let record = load(&mut *transaction, &grant.mission_id, &grant.task_id).await?;
        if !record.facts().spec.access.as_ref().is_some_and(|access| access.sql) {
            return Err(Refusal::NotNow("the mission was not started with --sql".to_owned()).into());
        }
        record.facts().require_open()?;
        (grant.task_id, grant.round) =
            (record.facts().task().id.clone(), record.facts().round_number());
        let insert = sqlx::query("INSERT INTO database_grants VALUES ($1, $2, $3, $4)")
            .bind(&grant.id)
            .bind(&grant.mission_id);
        insert
            .bind(time::to_micros(grant.expire_time.unwrap_or_default()))
            .bind(grant.encode_to_vec())
            .execute(&mut *transaction)
            .await?;
        annotate(&mut transaction, &grant.mission_id, "", Detail::GrantChanged(grant.clone()))
            .await?;
        transaction.commit().await?;
        Ok(grant)
    }

    pub async fn revoke(&self, id: &str, by: &str) -> Result<Option<DatabaseGrant>, Error> {
        let mut transaction = self.database.write().await?;
        let Some(mut grant) = take(&mut transaction, id).await? else { return Ok(None) };
        if grant.revoked_by.is_empty() {
            by.clone_into(&mut grant.revoked_by);
            save(&mut transaction, &grant).await?;
            annotate(&mut transaction, &grant.mission_id, "", Detail::GrantChanged(grant.clone()))
                .await?;
        }
        transaction.commit().await?;
        Ok(Some(grant))
    }

    /// Those of one mission, or of all, each with why it has lapsed.
    pub async fn grants(&self, mission_id: &str) -> Result<Vec<DatabaseGrant>, Error> {
        let sql = "SELECT terms FROM database_grants WHERE $1 = '' OR mission_id = $1 ORDER BY expires_us DESC LIMIT 200";
        let rows: Vec<Vec<u8>> =
            sqlx::query_scalar(sql).bind(mission_id).fetch_all(self.database.read()).await?;
        let mut grants = Vec::new();
        for row in rows {
            let grant = DatabaseGrant::decode(&*row)?;
            let lapsed =
                lapse(&grant, self.load(&grant.mission_id, &grant.task_id).await?.facts(), 1)
                    .unwrap_or_default();
            grants.push(DatabaseGrant { lapsed, ..grant });
        }
        Ok(grants)
    }

    /// Decides on a call and records that. Each grant's row is locked while it is counted.
    pub async fn decide_sql(
        &self,
        ticket: &Ticket,
        host: &str,
        mut call: SqlDecision,
    ) -> Result<SqlDecision, Error> {
        let mut transaction = self.database.write().await?;
        let earlier = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT decision FROM sql_calls WHERE id = $1 AND host = $2",
        );
        if let Some(decision) =
            earlier.bind(&call.id).bind(host).fetch_optional(&mut *transaction).await?
        {
            transaction.commit().await?;
            return Ok(SqlDecision::decode(&*decision)?);
        }
        let record = load(&mut *transaction, &ticket.mission_id, &ticket.task_id).await?;
        let writes =
            call.statements.iter().filter(|statement| statement.impact() != Impact::Read).count()
                as u32;
        let is_destructive = call
            .statements
            .iter()
            .any(|statement| !matches!(statement.impact(), Impact::Read | Impact::Write));
        if call.refusal.is_empty() && writes > 0 {
            let ids = sqlx::query_scalar(
                "SELECT id FROM database_grants WHERE mission_id = $1 ORDER BY expires_us, id",
            );
            let ids: Vec<String> =
                ids.bind(&ticket.mission_id).fetch_all(&mut *transaction).await?;
            "no grant allows writes".clone_into(&mut call.refusal);
            for id in ids {
                let Some(mut grant) = take(&mut transaction, &id)
                    .await?
                    .filter(|grant| grant.task_id == ticket.task_id)
                else {
                    continue;
                };
                let is_too_weak = (is_destructive && !grant.destructive)
                    .then(|| "allows nothing destructive".to_owned());
                call.refusal = lapse(&grant, record.facts(), writes)
                    .or(is_too_weak)
                    .map(|why| format!("the grant {id} {why}"))
                    .unwrap_or_default();
                if call.refusal.is_empty() {
                    (grant.used, grant.unconfirmed) = (grant.used + writes, grant.unconfirmed + 1);
                    save(&mut transaction, &grant).await?;
                    (call.grant_id, call.granted_by) = (grant.id, grant.granted_by);
                    break;
                }
            }
        }
        if call.refusal.is_empty() {
            let insert = sqlx::query("INSERT INTO sql_calls VALUES ($1, $2, $3, 0, $4)")
                .bind(&call.id)
                .bind(&ticket.mission_id);
            insert.bind(host).bind(call.encode_to_vec()).execute(&mut *transaction).await?;
        }
        annotate(
            &mut transaction,
            &ticket.mission_id,
            &ticket.job_id,
            Detail::SqlDecided(call.clone()),
        )
        .await?;
        transaction.commit().await?;
        Ok(call)
    }

    /// The host that a call of this mission's was allowed to.
    pub async fn sql_caller(&self, mission_id: &str, id: &str) -> Result<Option<String>, Error> {
        let query =
            sqlx::query_scalar("SELECT host FROM sql_calls WHERE id = $1 AND mission_id = $2");
        Ok(query.bind(id).bind(mission_id).fetch_optional(self.database.read()).await?)
    }

    /// Records an outcome, once.
    pub async fn confirm_sql(&self, ticket: &Ticket, outcome: SqlOutcome) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        let confirm = sqlx::query_scalar::<_, Vec<u8>>(
            "UPDATE sql_calls SET confirmed = 1 WHERE id = $1 AND confirmed = 0 RETURNING decision",
        );
        if let Some(decision) = confirm.bind(&outcome.id).fetch_optional(&mut *transaction).await? {
            if let Some(mut grant) =
                take(&mut transaction, &SqlDecision::decode(&*decision)?.grant_id).await?
            {
                grant.unconfirmed -= 1;
                save(&mut transaction, &grant).await?;
            }
            annotate(
                &mut transaction,
                &ticket.mission_id,
                &ticket.job_id,
                Detail::SqlConfirmed(outcome),
            )
            .await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Why a grant does not allow so many more writes, as a phrase.
fn lapse(grant: &DatabaseGrant, facts: TaskFacts, writes: u32) -> Option<String> {
    Some(match grant.operations - grant.used {
        _ if !grant.revoked_by.is_empty() => format!("was revoked by {}", grant.revoked_by),
        _ if facts.round_number() != grant.round || !facts.is_open() => {
            "has ended with its round".to_owned()
        }
        _ if time::between(time::now(), grant.expire_time.unwrap_or_default()).is_zero() => {
            "has expired".to_owned()
        }
        0 => "is used up".to_owned(),
        left if left < writes => format!("has only {left} of its operations left"),
        _ => return None,
    })
}

async fn take(connection: &mut AnyConnection, id: &str) -> Result<Option<DatabaseGrant>, Error> {
    let lock = sqlx::query_scalar::<_, Vec<u8>>(
        "UPDATE database_grants SET terms = terms WHERE id = $1 RETURNING terms",
    );
    Ok(lock
        .bind(id)
        .fetch_optional(connection)
        .await?
        .map(|stored| DatabaseGrant::decode(&*stored))
        .transpose()?)
}

async fn save(connection: &mut AnyConnection, grant: &DatabaseGrant) -> Result<(), Error> {
    let update = sqlx::query("UPDATE database_grants SET terms = $1 WHERE id = $2")
        .bind(grant.encode_to_vec());
    Ok(update.bind(&grant.id).execute(connection).await.map(drop)?)
}
