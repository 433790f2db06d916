//! The part of admission that depends on other missions. It runs in the transaction that stores the
//! mission or its round, so a refusal leaves nothing behind and two callers cannot both have the last of anything.

use regatta_proto::{Admitted, Amount, Cause, MissionSpec, MissionState};
use sqlx::AnyConnection;

use super::{StoredTask, accounts, graphs, load};
use crate::drivers::Drivers;
use crate::error::Error;
use crate::rules::Rules;
use crate::terms::task_identity;
use regatta_admission::refused;
use regatta_engine::Refusal;
use regatta_engine::task;

/// What has been found out before the transaction.
pub struct Admission<'a> {
    /// Why the terms need an approval, if they do.
    pub needs_approval: Option<String>,
    /// The providers that are recovering, each with the start of its cooldown.
    pub probes: Vec<(String, i64)>,
    pub drivers: &'a Drivers,
}

impl Admission<'_> {
    /// Lets in a mission, or a round of it, that can spend `worst_case`.
    pub(super) async fn pass(
        &self,
        connection: &mut AnyConnection,
        rules: &Rules,
        id: &str,
        spec: &MissionSpec,
        worst_case: Amount,
    ) -> Result<Admitted, Error> {
        accounts::lock(connection).await?;
        if spec.graph.is_none() {
            self.enter_race(connection, id, spec).await?;
        }
        for (provider, cooldown) in &self.probes {
            self.take_probe(connection, id, provider, *cooldown).await?;
        }
        if (spec.agents().next().is_some() || spec.graph.is_some()) && !spec.is_inert() {
            require_funds(connection, rules, &spec.holder, worst_case).await?;
        }
        let approver = match &self.needs_approval {
            Some(why) => {
                let take = sqlx::query_scalar(
                    "DELETE FROM proposals WHERE digest = $1 AND approver != '' RETURNING approver",
                );
                let approver = take.bind(&spec.digest).fetch_optional(&mut *connection).await?;
                approver.ok_or_else(|| Error::Unapproved(why.clone()))?
            }
            None => spec.holder.clone(),
        };
        let prices = Some(&rules.prices).filter(|prices| prices.version == spec.price_version);
        if let Some(prices) = prices {
            accounts::pin(connection, prices).await?;
        }
        Ok(Admitted { approver, budget: spec.budget.clone(), prices: prices.cloned() })
    }

    async fn enter_race(
        &self,
        connection: &mut AnyConnection,
        id: &str,
        spec: &MissionSpec,
    ) -> Result<(), Error> {
        let task = task_identity(spec);
        let others = sqlx::query_scalar(
            "SELECT mission_id FROM open_races WHERE task = $1 AND mission_id != $2",
        );
        let others: Vec<String> = others.bind(&task).bind(id).fetch_all(&mut *connection).await?;
        for other in others {
            let record = load(&mut *connection, &other, "").await?;
            let state = record.facts().status().0;
            if record.facts().pending_note().is_some() {
                let message = format!("{}, in mission {other}", Refusal::NoteUndelivered);
                let hint = format!(
                    "`regatta resume {other}` delivers it, and `regatta steer {other} --withdraw` takes it back"
                );
                return Err(refused("NOTE_UNDELIVERED", message).with_hint(hint).into());
            } else if state == MissionState::AwaitingAnswer || self.is_running(&other, state)? {
                let hint = format!(
                    "follow it with `regatta resume {other}`, or give this race a --task-key of its own"
                );
                return Err(refused(
                    "RACE_OPEN",
                    format!("mission {other} is racing on this task already"),
                )
                .with_hint(hint)
                .into());
            }
        }
        let insert = sqlx::query("INSERT INTO open_races VALUES ($1, $2) ON CONFLICT DO NOTHING");
        Ok(insert.bind(id).bind(task).execute(connection).await.map(drop)?)
    }

    async fn take_probe(
        &self,
        connection: &mut AnyConnection,
        id: &str,
        provider: &str,
        cooldown: i64,
    ) -> Result<(), Error> {
        let query = sqlx::query_scalar(
            "SELECT mission_id FROM probes WHERE provider = $1 AND cooldown_us = $2 AND mission_id != $3",
        );
        let first_mission: Option<String> =
            query.bind(provider).bind(cooldown).bind(id).fetch_optional(&mut *connection).await?;
        if let Some(other) = first_mission {
            let state = match graphs::load(&mut *connection, &other).await? {
                Some(graph) => graph.status().0,
                None => load(&mut *connection, &other, "").await?.facts().status().0,
            };
            if self.is_running(&other, state)? {
                let agent = provider.split('-').next().unwrap_or_default();
                let message = format!(
                    "the provider of {agent} is recovering from a rate limit, and mission {other} is trying it first"
                );
                return Err(refused("PROVIDER_PROBING", message)
                    .with_hint("submit again once that one has been answered")
                    .into());
            }
        }
        let take = sqlx::query(
            "INSERT INTO probes VALUES ($1, $2, $3) ON CONFLICT (provider) DO UPDATE SET mission_id = $2, cooldown_us = $3",
        );
        Ok(take.bind(provider).bind(id).bind(cooldown).execute(connection).await.map(drop)?)
    }

    fn is_running(&self, id: &str, state: MissionState) -> Result<bool, Error> {
        Ok(state == MissionState::Running && self.drivers.has_driver(id)?)
    }
}

/// Refuses the repair of a landing if the holder's budgets have no room for what it may spend.
pub async fn fund_repair(
    connection: &mut AnyConnection,
    rules: &Rules,
    record: &StoredTask,
) -> Result<(), Error> {
    let facts = record.facts();
    accounts::lock(connection).await?;
    require_funds(connection, rules, &facts.spec.holder, facts.reserved().unwrap_or_default()).await
}

/// A mission without a budget has no worst case, and is let in while anything is left.
async fn require_funds(
    connection: &mut AnyConnection,
    rules: &Rules,
    holder: &str,
    worst_case: Amount,
) -> Result<(), Error> {
    for period in accounts::periods(connection, rules, holder).await? {
        let (name, limit, left) = (period.name, period.limit, period.limit.minus(period.committed));
        if left.is_used_up() || !worst_case.fits(left) {
            let standing = format!(
                "`{holder}` may spend {limit} a {name}, and {left} of that is neither spent nor reserved"
            );
            let needed = worst_case.in_measures_of(limit);
            let needed =
                if needed.is_empty() { String::new() } else { format!("; this needs {needed}") };
            let problem = refused("HOLDER_BUDGET", format!("{standing}{needed}"))
                .with_hint(format!("ask for less, cancel a mission that holds a reservation, or wait for the next {name} in UTC"));
            let alert = task::alert(
                Cause::BudgetReached,
                &format!("{holder} {}", period.date),
                format!("Regatta refused a mission: {standing}."),
            );
            return Err(Error::OverBudget(problem, alert.into()));
        }
    }
    Ok(())
}

/// Frees a race's task in the step that ends its round.
pub async fn index(
    connection: &mut AnyConnection,
    record: &StoredTask,
    was_open: bool,
) -> Result<(), Error> {
    if was_open && !record.facts().is_open() && record.facts().spec.graph.is_none() {
        sqlx::query("DELETE FROM open_races WHERE mission_id = $1")
            .bind(record.facts().mission_id)
            .execute(connection)
            .await?;
    }
    Ok(())
}
