//! Seeded runs in which one holder submits several races at once, agents call their model for as
//! long as they are let, and hosts and schedulers die at any moment. The judge of what was spent is
//! the model server. `SPENDING_SEEDS` says how many to run.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fastrand::Rng;
use futures_util::future::join_all;
use regatta_meter::{Proxy, Upstream};
use regatta_proto::{Amount, Failure, FailureKind, JobKind, JobResult, JobState, Spending, Ticket};
use regatta_testkit::{ScriptedModel, Turn};
use serde_json::json;

use super::*;
use crate::drivers::Drivers;
use crate::rules::Periods;
use crate::terms::settle;
use regatta_testkit::specs::budgeted;

const DEFAULT_SEEDS: u64 = 30;
const MISSIONS: usize = 4;
const PATHS: [&str; 3] = ["/v1/messages", "/v1/responses", "/v1/chat/completions"];
/// A token costs a millionth of a dollar, and a scripted call has 4,050.
const RESERVE: u64 = 10_000;
const DAILY: u64 = 55_000;
const HOST: &str = "host";
const CASES: [&str; 5] = [
    "a refusal",
    "a retry",
    "a share that was exceeded with another's money",
    "a stop at the cap",
    "an unknown charge",
];

struct Run<'a> {
    store: &'a Store,
    client: &'a reqwest::Client,
    seed: u64,
    model: ScriptedModel,
    dice: RefCell<Rng>,
    /// What has come to pass in any run, to show that the runs are worth making.
    seen: &'a RefCell<BTreeSet<&'static str>>,
}

fn money(micro_usd: u64) -> Amount {
    Amount { micro_usd: Some(micro_usd), tokens: None }
}

/// A model for each attempt, so that the server counts them apart.
fn models(mission: usize) -> [String; 2] {
    [0, 1].map(|attempt| format!("m{mission}-{attempt}"))
}

impl Run<'_> {
    fn roll(&self, sides: u64) -> u64 {
        self.dice.borrow_mut().u64(..sides)
    }

    fn note(&self, what: &'static str) {
        self.seen.borrow_mut().insert(what);
    }

    /// Says whether the input was accepted.
    async fn step(&self, id: &str, input: Input) -> bool {
        match self.store.update(id, "", &input, Extras::default()).await {
            Ok(_) => true,
            Err(Error::Refused(_)) => false,
            Err(error) => panic!("{error}"),
        }
    }

    async fn mission(&self, number: usize) {
        let (id, models) = (format!("s{}m{number}", self.seed), models(number));
        let models: Vec<&str> =
            models.iter().map(String::as_str).take(1 + self.roll(2) as usize).collect();
        let total = (RESERVE + 1 + self.roll(12_000)) * models.len() as u64;
        let mut spec = MissionSpec { task_key: id.clone(), ..budgeted(&models, 0) };
        spec.budget.get_or_insert_default().total = Some(money(total));
        let spec = settle(
            regatta_admission::admit(spec).unwrap(),
            &self.seed.to_string(),
            &self.store.rules,
        )
        .unwrap();

        let drivers = &Drivers::new(None).unwrap();
        let admission = &Admission { needs_approval: None, probes: Vec::new(), drivers };
        let entry = Entry {
            request: Request { id: None, digest: "" },
            admission,
            files: None,
            session_key: "",
        };
        match self.store.create(&id, &spec, entry).await {
            Err(Error::OverBudget(..)) => return self.note("a refusal"),
            created => assert_eq!(created.unwrap(), None),
        }
        loop {
            let record = self.store.load(&id, "").await.unwrap();
            let jobs: Vec<_> = record
                .facts()
                .live_jobs()
                .map(|(_, job)| (record.facts().ticket(job), job.state()))
                .collect();
            if jobs.is_empty() {
                break;
            }
            join_all(jobs.into_iter().map(|(ticket, state)| self.serve(&id, ticket, state))).await;
        }
        // What it did not spend is now free for the holder's other missions.
        self.step(&id, Input::Cancel).await;

        let (seed, served) = (self.seed, self.model.tokens(&format!("m{number}")));
        let spending = self.store.load(&id, "").await.unwrap().facts().spending();
        let charged =
            spending.map(Spending::charged).and_then(|amount| amount.micro_usd).unwrap_or(0);
        assert!(served <= charged && charged <= total, "seed {seed}: {served}, {charged}, {total}");
        if models.iter().any(|model| self.model.tokens(model) > total / models.len() as u64) {
            self.note("a share that was exceeded with another's money");
        }
        if spending.is_some_and(|spending| spending.unknown > 0) {
            self.note("an unknown charge");
        }
    }

    /// Plays a job's host.
    async fn serve(&self, id: &str, ticket: Ticket, state: JobState) {
        let (ticket, host) = (|| ticket.clone(), || HOST.to_owned());
        if state == JobState::Pending {
            let (ranking, reassigned) = Default::default();
            self.step(id, Input::Placed { ticket: ticket(), host: host(), ranking, reassigned })
                .await;
        }
        if !self.step(id, Input::Claim { ticket: ticket(), host: host() }).await {
            return;
        }
        let record = self.store.load(id, "").await.unwrap();
        let Some((_, job)) = record.facts().held_by(&ticket()) else { return };
        let mut result = JobResult::default();
        if job.kind() == JobKind::Attempt {
            let (model, limit) =
                (&record.facts().agent_of(job).unwrap().model, record.facts().limit(job));
            let announce = Input::Progress { ticket: ticket(), report: None, spending: true };
            if self.is_lost(id, ticket()).await || !self.step(id, announce).await {
                return;
            }
            let upstream = Upstream {
                base_url: self.model.url().into(),
                key: Some(ScriptedModel::KEY.into()),
                helper: None,
            };
            let allowance = limit.map(|limit| Arc::new(self.allowance(ticket(), limit)));
            let proxy =
                Proxy::start(upstream, self.store.rules.prices.clone(), allowance).await.unwrap();
            let mut ending = FailureKind::Budget;
            while !proxy.has_refused() {
                join_all((0..=self.roll(3)).map(|_| self.call(&proxy, model))).await;
                // A host that is taken for dead may well go on.
                if self.is_lost(id, ticket()).await && self.roll(2) == 0 {
                    return;
                } else if self.roll(6) == 0 {
                    ending = FailureKind::RateLimit;
                    break;
                }
            }
            self.note(if ending == FailureKind::Budget { "a stop at the cap" } else { "a retry" });
            (result.charges, result.failure) =
                (proxy.close().charges, Some(Failure::new(ending, "")));
        }
        self.step(id, Input::Finish { ticket: ticket(), host: host(), result: result.into() })
            .await;
    }

    /// One that asks the engine for more, as a host's does.
    fn allowance(&self, ticket: Ticket, limit: regatta_proto::Limit) -> regatta_meter::Allowance {
        let store = self.store.clone();
        let raise = move |wanted| {
            let (store, ticket) = (store.clone(), ticket.clone());
            Box::pin(async move {
                let input = Input::AskForMoney { ticket: ticket.clone(), wanted };
                let (record, _) =
                    store.update(&ticket.mission_id, "", &input, Extras::default()).await.ok()?;
                record.facts().held_by(&ticket)?.1.granted
            }) as _
        };
        regatta_meter::Allowance::new(limit, Box::new(raise))
    }

    /// Now and then the job's host goes silent, or the whole process dies and another takes over.
    async fn is_lost(&self, id: &str, ticket: Ticket) -> bool {
        match self.roll(12) {
            0 => self.step(id, Input::TakeBack { ticket, state: JobState::Running }).await,
            1 => self.step(id, Input::Recover).await,
            _ => false,
        }
    }

    async fn call(&self, proxy: &Proxy, model: &str) {
        let url = format!("{}{}", proxy.urls()[0], PATHS[self.roll(3) as usize]);
        let request = self
            .client
            .post(url)
            .bearer_auth(proxy.key())
            .header("content-type", "application/json");
        let reply = request.body(json!({"model": model, "stream": true}).to_string()).send().await;
        reply.unwrap().bytes().await.unwrap();
    }
}

#[tokio::test]
async fn the_model_server_never_counts_more_than_a_budget() {
    let row = json!({"input": 1, "output": 1, "context": RESERVE - 100, "max_output": 100});
    let rows = (0..MISSIONS)
        .flat_map(models)
        .map(|name| (name, serde_json::from_value(row.clone()).unwrap()));
    let (_folder, store) = open(Rules {
        prices: regatta_money::extended(&rows.collect()),
        periods: Periods { day: money(DAILY), month: Amount::default() },
        ..Rules::default()
    })
    .await;
    regatta_runtime::transport::install_crypto();
    let (client, seen) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), RefCell::new(BTreeSet::new()));

    let seeds =
        std::env::var("SPENDING_SEEDS").map_or(DEFAULT_SEEDS, |seeds| seeds.parse().unwrap());
    // Calls end in no fixed order, so it can take more seeds until the rarest case has come up.
    let goes_on = |seed: &u64| *seed < seeds || seen.borrow().len() < CASES.len();
    for seed in (0..seeds + 20 * DEFAULT_SEEDS).take_while(goes_on) {
        let said = Turn::Say("Once more.".into());
        let other =
            [said.clone(), said.clone(), Turn::Cut, Turn::Fail(500)][seed as usize % 4].clone();
        let (model, dice) =
            (ScriptedModel::start(vec![said], vec![other]), Rng::with_seed(seed).into());
        let run = Run { store: &store, client: &client, seed, model, dice, seen: &seen };
        let day = time::day(time::now());
        join_all((1..MISSIONS).map(|number| run.mission(number))).await;
        run.mission(0).await;
        assert!(run.model.tokens("m") <= DAILY || time::day(time::now()) != day, "seed {seed}");
    }
    assert_eq!(store.reserved(&Default::default(), "").await.unwrap(), Amount::default());
    assert_eq!(Vec::from_iter(seen.take()), CASES);
}
