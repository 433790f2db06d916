//! The guard through which an agent reaches the project's database. The host has the credentials,
//! the scheduler decides, and a call without a grant runs in a transaction that is read-only.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use regatta_launcher::Process;
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::{
    ConfirmSqlRequest, DecideSqlRequest, Failure, FailureKind, Impact, SqlDecision, SqlOutcome,
    StatementDigest, Ticket,
};
use regatta_runtime::{Connection, auth, ids};
use regatta_secrets::Secrets;
use regatta_sql::Statement;
use regatta_sql::wire::{self, Call, Reply, Table};
use sqlx::{
    AssertSqlSafe, Column, Connection as _, Either, Executor, PgConnection, Row, SqlSafeStr,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Error, Run};
use crate::intake::insist;

const MAX_ROWS: usize = 1000;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 5000;
/// For a call to arrive, for a connection, and for the scheduler.
const PATIENCE: Duration = Duration::from_secs(10);
/// The query fixes the transaction's mode for good. Strings are read as the guard has read them.
const SETTINGS: &str =
    "SET LOCAL statement_timeout = '30s'; SET LOCAL standard_conforming_strings = on; SELECT 1";

/// One run's guard. It takes one call at a time.
pub struct Guard {
    listener: TcpListener,
    token: String,
    url: String,
    ticket: Ticket,
    dispatch: DispatchServiceClient<Connection>,
}

impl Run<'_> {
    /// Gives an agent's process `regatta sql`, if its mission asks for that.
    pub(super) async fn guard_database(
        &self,
        process: &mut Process,
    ) -> Result<Option<Guard>, Error> {
        if !self.access()?.sql {
            return Ok(None);
        }
        let url = self.host.settings.project_database.clone().ok_or_else(|| {
            Failure::new(
                FailureKind::Setup,
                format!("the host {} has no project database", self.host.settings.name),
            )
            .with_hint("set REGATTA_PROJECT_DATABASE there to its URL")
        })?;
        let (listener, token) = (TcpListener::bind("127.0.0.1:0").await?, ids::random(40));
        let (port, program, tools) = (
            listener.local_addr()?.port(),
            std::env::current_exe()?,
            self.temporary_folder().join("tools"),
        );
        crate::files::remove(&tools)?;
        fs_err::create_dir(&tools)?;
        fs_err::os::unix::fs::symlink(&program, tools.join("regatta"))?;
        let path = std::env::split_paths(
            process.env.get("PATH").map_or("".as_ref(), |path| path.as_os_str()),
        );
        let path =
            std::env::join_paths([tools].into_iter().chain(path)).map_err(io::Error::other)?;
        process.env.extend([
            ("PATH".to_owned(), path),
            (wire::VARIABLE.to_owned(), format!("{port}:{token}").into()),
        ]);
        process.open_door(port);
        process.sandbox.iter_mut().for_each(|sandbox| sandbox.readable.push(program.clone()));
        Ok(Some(Guard {
            listener,
            token,
            url,
            ticket: self.ticket.clone(),
            dispatch: self.host.dispatch.clone(),
        }))
    }
}

impl Guard {
    /// Until the run has `ended`, and the call in hand with it.
    pub async fn serve(self, secrets: Arc<Secrets>, ended: CancellationToken) {
        let mut calls = 0;
        while let Some(accepted) = ended.run_until_cancelled(self.listener.accept()).await {
            let Ok((stream, _)) = accepted else {
                // As when descriptors have run out, which passes.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                continue;
            };
            if let Err(error) = self.answer(stream, &secrets, &mut calls).await {
                tracing::info!(%error, "a call of `regatta sql` broke off");
            }
        }
    }

    async fn answer(
        &self,
        mut stream: TcpStream,
        secrets: &Secrets,
        calls: &mut usize,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        timeout(
            PATIENCE,
            BufReader::new((&mut stream).take(8 * regatta_sql::MAX_BYTES as u64))
                .read_until(b'\n', &mut line),
        )
        .await??;
        let Call { token, sql } = serde_json::from_slice(&line)?;
        let reply = match () {
            () if !auth::same_token(&token, &self.token) => {
                Reply::Refused("that is not this job's token".to_owned())
            }
            () if *calls >= MAX_CALLS => {
                Reply::Refused(format!("a run may make at most {MAX_CALLS} calls"))
            }
            () => {
                *calls += 1;
                match self.call(&sql).await {
                    Reply::Failed(cause) => Reply::Failed(secrets.redact(&cause)),
                    reply => reply,
                }
            }
        };
        timeout(PATIENCE, stream.write_all(&serde_json::to_vec(&reply)?)).await?
    }

    async fn call(&self, sql: &str) -> Reply {
        let read = regatta_sql::read(sql);
        let digest = |text: &str, impact: Impact| StatementDigest {
            hash: ids::sha256(text),
            impact: impact.into(),
        };
        // The parser's own words may quote the statement, which stays out of the ledger.
        let (statements, refusal) = match &read {
            Ok(statements) => (
                statements
                    .iter()
                    .map(|statement| digest(&statement.text, statement.impact))
                    .collect(),
                "",
            ),
            Err(why) => {
                (vec![digest(sql, Impact::Unspecified)], why.split(':').next().unwrap_or_default())
            }
        };
        let call = SqlDecision {
            id: ids::random(20),
            statements,
            refusal: refusal.to_owned(),
            ..SqlDecision::default()
        };
        let request = DecideSqlRequest { ticket: Some(self.ticket.clone()), call: Some(call) };
        let decide = || async { self.dispatch.clone().decide_sql(request.clone()).await };
        let Ok(Some(decision)) =
            timeout(PATIENCE, insist("have a statement decided", decide)).await
        else {
            return Reply::Failed("the call could not be recorded, so it was not run".to_owned());
        };
        let decision = decision.into_inner();
        let statements = match read {
            Err(why) => return Reply::Refused(why),
            Ok(_) if !decision.refusal.is_empty() => {
                return Reply::Refused(format!(
                    "the database is read-only, since {}",
                    decision.refusal
                ));
            }
            Ok(statements) => statements,
        };
        let mut outcome = SqlOutcome { id: decision.id, ..SqlOutcome::default() };
        let reply = match self.run(&statements, !decision.grant_id.is_empty()).await {
            Ok(Some(tables)) => {
                outcome.rows = tables.iter().map(|table| table.count).collect();
                Reply::Ran(tables)
            }
            Ok(None) => {
                return Reply::Failed(
                    "the connection broke during the commit, so whether it was kept is unknown"
                        .to_owned(),
                );
            }
            Err(error) => {
                outcome.error = error
                    .as_database_error()
                    .and_then(|cause| cause.code())
                    .unwrap_or("no connection".into())
                    .into_owned();
                Reply::Failed(
                    error
                        .as_database_error()
                        .map_or(error.to_string(), |cause| cause.message().to_owned()),
                )
            }
        };
        let request =
            ConfirmSqlRequest { ticket: Some(self.ticket.clone()), outcome: Some(outcome) };
        let _ = timeout(
            PATIENCE,
            insist("confirm a statement", || async {
                self.dispatch.clone().confirm_sql(request.clone()).await
            }),
        )
        .await;
        reply
    }

    /// In a session of its own, so that nothing is left for the next. None if the commit's outcome is unknown.
    async fn run(
        &self,
        statements: &[Statement],
        may_write: bool,
    ) -> sqlx::Result<Option<Vec<Table>>> {
        let mut session = timeout(PATIENCE, PgConnection::connect(&self.url))
            .await
            .map_err(io::Error::from)??;
        session.execute(if may_write { "BEGIN" } else { "BEGIN READ ONLY" }).await?;
        session.execute(SETTINGS).await?;
        let (mut tables, mut room) = (Vec::new(), MAX_REPLY_BYTES);
        for statement in statements {
            let text = || AssertSqlSafe(statement.text.clone());
            // The database refuses to prepare what it reads as more than one statement.
            let prepared = session.prepare(text().into_sql_str()).await?;
            let columns = sqlx::Statement::columns(&prepared)
                .iter()
                .map(|column| column.name().to_owned())
                .collect();
            let (mut table, mut results) = (
                Table { columns, ..Table::default() },
                sqlx::raw_sql(text()).fetch_many(&mut session),
            );
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => {
                        table.count = done.rows_affected().max(table.rows.len() as u64)
                    }
                    Either::Right(row) if table.rows.len() < MAX_ROWS && room > 0 => {
                        let cells = (0..row.len())
                            .map(|at| row.try_get_unchecked(at))
                            .collect::<Result<Vec<Option<String>>, _>>()?;
                        room = room.saturating_sub(cells.iter().flatten().map(String::len).sum());
                        table.rows.extend((room > 0).then_some(cells));
                    }
                    Either::Right(_) => {}
                }
            }
            tables.push(table);
        }
        match session.execute(if may_write { "COMMIT" } else { "ROLLBACK" }).await {
            Err(error) if error.as_database_error().is_some() => Err(error),
            Err(_) if may_write => Ok(None),
            _ => Ok(Some(tables)),
        }
    }
}
