//! The pool's manifest: which worktrees there are, who holds each, and what it holds.
//!
//! Every change is one transaction, so commands that share a home never share a worktree. A hold
//! outlives the process that took it, which is how a resumed attempt finds its work again.

use std::path::Path;

use regatta_proto::Ticket;
use regatta_store::{Database, Location, Schema};

const SCHEMA: Schema =
    Schema { service: "pool", migrations: &[include_str!("../migrations/0001_worktrees.sql")] };

pub struct Pool(Database);

/// What is known of a worktree's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing: it has to be reset before use.
    Used,
    /// Clean at the base, and set up.
    Ready,
    /// An agent's work is in it and in no commit. It is never reset, released or deleted.
    Working,
    /// As an agent left it, and that work is in the ledger.
    Captured,
}

/// A worktree that somebody holds.
#[derive(Debug, PartialEq, Eq)]
pub struct Hold {
    pub number: i64,
    pub state: State,
    pub mission_id: String,
}

impl State {
    fn name(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Ready => "ready",
            Self::Working => "working",
            Self::Captured => "captured",
        }
    }
}

impl From<(i64, String, String)> for Hold {
    fn from((number, state, mission_id): (i64, String, String)) -> Self {
        let known = [State::Used, State::Ready, State::Captured]
            .into_iter()
            .find(|known| known.name() == state);
        Self { number, state: known.unwrap_or(State::Working), mission_id }
    }
}

impl Pool {
    pub async fn open(path: &Path) -> Result<Self, regatta_store::Error> {
        Database::open(&Location::File(path.to_owned()), &SCHEMA).await.map(Self)
    }

    /// The worktree that `holder` has, or else an idle one, or else a new one.
    pub async fn acquire(&self, mirror: &str, holder: &str, ticket: &Ticket) -> sqlx::Result<Hold> {
        let mut transaction = self.0.write().await?;
        let held: Option<(i64, String, String)> = sqlx::query_as(
            "SELECT number, state, mission_id FROM worktrees WHERE mirror = $1 AND holder = $2",
        )
        .bind(mirror)
        .bind(holder)
        .fetch_optional(&mut *transaction)
        .await?;
        if let Some(held) = held {
            // It may have been taken by a transaction of the same group, which is not yet on disk.
            transaction.commit().await?;
            return Ok(held.into());
        }
        let taken: (i64, String, String) = sqlx::query_as(
            "INSERT INTO worktrees (mirror, number, holder, mission_id, task_id, state)
             SELECT $1, COALESCE(MIN(number) FILTER (WHERE holder IS NULL), MAX(number) + 1, 1), $2, $3, $4, 'used'
             FROM worktrees WHERE mirror = $1
             ON CONFLICT (mirror, number) DO UPDATE SET holder = $2, mission_id = $3, task_id = $4, state = 'used'
             RETURNING number, state, mission_id",
        )
        .bind(mirror)
        .bind(holder)
        .bind(&ticket.mission_id)
        .bind(&ticket.task_id)
        .fetch_one(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(taken.into())
    }

    pub async fn mark(&self, holder: &str, state: State) -> sqlx::Result<()> {
        self.execute(
            "UPDATE worktrees SET state = $1 WHERE holder = $2 AND state != $1",
            state.name(),
            holder,
        )
        .await
    }

    /// Makes a task's worktrees idle, except any whose work was not captured.
    pub async fn release(&self, ticket: &Ticket) -> sqlx::Result<()> {
        let sql = "UPDATE worktrees SET holder = NULL WHERE mission_id = $1 AND task_id = $2 AND state != 'working'";
        self.execute(sql, &ticket.mission_id, &ticket.task_id).await
    }

    /// Makes one holder's worktree idle, unless its work was not captured.
    pub async fn release_one(&self, holder: &str) -> sqlx::Result<()> {
        self.execute(
            "UPDATE worktrees SET holder = NULL WHERE holder = $1 AND state != $2",
            holder,
            State::Working.name(),
        )
        .await
    }

    /// Makes every worktree idle, except those whose work was not captured.
    pub async fn release_all(&self) -> sqlx::Result<()> {
        sqlx::query("UPDATE worktrees SET holder = NULL WHERE state != 'working'")
            .execute(self.0.write_once())
            .await
            .map(drop)
    }

    pub async fn holds(&self, mirror: &str) -> sqlx::Result<Vec<Hold>> {
        let sql = "SELECT number, state, mission_id FROM worktrees WHERE mirror = $1 AND holder IS NOT NULL ORDER BY number";
        let rows: Vec<(i64, String, String)> =
            sqlx::query_as(sql).bind(mirror).fetch_all(self.0.read()).await?;
        Ok(rows.into_iter().map(Hold::from).collect())
    }

    /// The worktrees that nobody holds, in the order in which they will be taken.
    pub async fn idle(&self, mirror: &str) -> sqlx::Result<Vec<i64>> {
        let sql =
            "SELECT number FROM worktrees WHERE mirror = $1 AND holder IS NULL ORDER BY number";
        sqlx::query_scalar(sql).bind(mirror).fetch_all(self.0.read()).await
    }

    /// Makes a worktree idle whatever it holds.
    pub async fn forget(&self, mirror: &str, number: i64) -> sqlx::Result<()> {
        self.execute(
            "UPDATE worktrees SET holder = NULL WHERE mirror = $1 AND number = CAST($2 AS BIGINT)",
            mirror,
            &number.to_string(),
        )
        .await
    }

    async fn execute(&self, sql: &'static str, first: &str, second: &str) -> sqlx::Result<()> {
        sqlx::query(sql).bind(first).bind(second).execute(self.0.write_once()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    fn ticket(mission_id: &str) -> Ticket {
        Ticket { mission_id: mission_id.into(), ..Ticket::default() }
    }

    #[tokio::test]
    async fn two_commands_never_share_a_worktree_or_lose_a_row() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("pool.db");
        let pools = join_all([Pool::open(&path), Pool::open(&path)]).await;
        let pools: Vec<Pool> = pools.into_iter().map(Result::unwrap).collect();
        let acquire = async |holder: usize| {
            pools[holder % 2].acquire("m", &holder.to_string(), &ticket("a")).await.unwrap().number
        };
        let mut numbers = join_all((0..20).map(acquire)).await;
        numbers.sort();
        assert_eq!(numbers, (1..=20).collect::<Vec<_>>());
        assert_eq!(pools[0].holds("m").await.unwrap().len(), 20);
    }

    #[tokio::test]
    async fn a_released_worktree_is_reused_unless_its_work_was_not_captured() {
        let dir = tempfile::tempdir().unwrap();
        let pool = Pool::open(&dir.path().join("pool.db")).await.unwrap();
        for (holder, state) in [("a/1", State::Working), ("a/2", State::Ready)] {
            pool.acquire("m", holder, &ticket("a")).await.unwrap();
            pool.mark(holder, state).await.unwrap();
        }
        pool.release(&ticket("a")).await.unwrap();
        let reused = pool.acquire("m", "b/1", &ticket("b")).await.unwrap();
        let kept = pool.acquire("m", "a/1", &ticket("a")).await.unwrap();
        assert_eq!(
            [(reused.number, reused.state), (kept.number, kept.state)],
            [(2, State::Used), (1, State::Working)]
        );
    }
}
