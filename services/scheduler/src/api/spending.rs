//! Reports of what has been charged.

use regatta_proto::{Caller, Dimension, GetSpendingRequest, GetSpendingResponse, Spending, time};
use regatta_runtime::{Problem, scope};
use tonic::{Code, Result};

use crate::Scheduler;

const MAX_ROWS: usize = 100_000;

impl Scheduler {
    pub(super) async fn spending(
        &self,
        caller: &Caller,
        mut request: GetSpendingRequest,
    ) -> Result<GetSpendingResponse> {
        for (field, day) in [("first_day", &request.first_day), ("last_day", &request.last_day)] {
            if !day.is_empty() && !time::is_day(day) {
                return Err(Problem::invalid(field, format!("`{day}` is not a day"))
                    .with_hint("write it as 2026-12-31")
                    .into());
            }
        }
        let known: std::collections::BTreeSet<_> =
            request.by().filter(|dimension| *dimension != Dimension::Unspecified).collect();
        if known.len() < request.by.len() {
            return Err(Problem::invalid("by", "a dimension is unknown, or given twice").into());
        } else if !request.mission_id.is_empty() {
            self.guard(caller, &request.mission_id).await?;
            self.store.journal(&request.mission_id).await?;
        }
        request.repository_name = request.repository_name.replace('\0', "?").to_lowercase();
        // A limited caller who names none of its repositories and missions is shown only its own spending.
        let holder = match (request.mission_id.as_str(), request.repository_name.as_str()) {
            _ if caller.repositories.is_empty() => "",
            ("", "") => &caller.name,
            ("", name) if !scope::covers(&caller.repositories, name) => {
                return Err(scope::refusal(caller).into());
            }
            _ => "",
        };
        let rows = self.store.spending(&request, holder, MAX_ROWS + 1).await?;
        if rows.len() > MAX_ROWS {
            let problem = Problem::new(
                Code::OutOfRange,
                "TOO_MANY_ROWS",
                format!("the report has more than {MAX_ROWS} rows"),
            );
            return Err(problem.with_hint("ask for fewer days, or keep less apart").into());
        }
        let reserved =
            Some(self.store.reserved(&request, holder).await?).filter(|amount| !amount.is_empty());
        Ok(GetSpendingResponse {
            reserved,
            total: rows.iter().filter_map(|row| row.spending).reduce(Spending::plus),
            rows,
        })
    }
}
