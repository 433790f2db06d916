//! Holding a run of an agent to its budget: where it has an API key by a proxy that refuses the call
//! which could break its reservation, and otherwise, as best it can, by its own account of what it has used.

use std::sync::Arc;

use futures_util::FutureExt;
use regatta_agents::{KeyCommand, Kind, Route, SessionLog, Setup, Transcript};
use regatta_meter::{Allowance, KeyHelper, Proxy, Upstream};
use regatta_money::Tariff;
use regatta_proto::{
    Agent, Amount, Charge, Failure, FailureKind, Limit, PriceTable, RenewClaimRequest, Usage,
};

use super::{Error, Run};
use crate::intake::insist;

/// One run's meter.
pub struct Meter {
    prices: PriceTable,
    allowance: Option<Arc<Allowance>>,
    proxy: Option<Proxy>,
    urls: Vec<String>,
    /// Whether its proxy counts every call that it passes on.
    is_exact: bool,
    /// Absent for an agent whose session files are not read.
    session_log: Option<SessionLog>,
    /// By the agent's own account: all that it has spent, and the most that that has grown by at once.
    told: Amount,
    dearest_call: Amount,
}

impl Run<'_> {
    /// Readies the metering of the run that `transcript` is about to follow, unless nothing is left for it.
    pub(super) async fn meter(
        &self,
        (kind, agent): (Kind, &Agent),
        setup: &Setup,
        transcript: &mut Transcript,
    ) -> Result<Meter, Error> {
        let (prices, allowance) = (self.job.prices.clone().unwrap_or_default(), self.allowance());
        if let Some(allowance) = &allowance {
            allowance.ask_for(Tariff::of(&prices, agent.priced_as()).smallest_call()).await;
            if allowance.reservation().is_used_up() || allowance.has_spent_its_share(Amount::ZERO) {
                return Err(self.out_of_budget("nothing of the budget was left for it").into());
            } else if setup.providers.is_empty()
                && kind.provider(&self.host.settings.environment).is_some()
            {
                // The race has said that this host's proxy would hold the agent to its budget.
                let message =
                    "your settings for this project keep its calls from the metering proxy";
                let hint =
                    "make them your settings for all projects, and the budget is then best effort";
                return Err(Failure::new(FailureKind::Setup, message).with_hint(hint).into());
            }
        }
        let helper = setup.key_command().map(|command| Arc::new(key_helper(command, setup)));
        let upstreams = Vec::from_iter(setup.providers.iter().map(|(_, provider)| Upstream {
            base_url: provider.base_url.clone(),
            key: provider.key.clone(),
            helper: helper.clone(),
        }));
        let is_exact = kind.can_be_capped();
        let proxy = match upstreams.first() {
            None => None,
            Some(only) if is_exact => {
                Some(Proxy::start(only.clone(), prices.clone(), allowance.clone()).await?)
            }
            Some(_) => Some(Proxy::for_several(upstreams, prices.clone()).await?),
        };
        let urls = proxy.iter().flat_map(Proxy::urls).collect();
        let session_log =
            kind.has_sessions().then(|| SessionLog::begin(&self.agent_home(), transcript));
        let (told, dearest_call) = Default::default();
        Ok(Meter { prices, allowance, proxy, urls, is_exact, session_log, told, dearest_call })
    }

    /// What the claim may spend, less what its earlier runs have.
    fn allowance(&self) -> Option<Arc<Allowance>> {
        let spent: Amount = self.result.charges.iter().map(Charge::amount).sum();
        let left = move |amount: Option<Amount>| amount.map(|amount| amount.minus(spent));
        let Limit { share, reservation } = self.job.limit?;
        let (dispatch, ticket) = (self.host.dispatch.clone(), self.ticket.clone());
        let raise = move |wanted: Amount| {
            let (ticket, wanted) = (Some(ticket.clone()), Some(wanted.plus(spent)));
            let (dispatch, request) =
                (dispatch.clone(), RenewClaimRequest { ticket, wanted, ..Default::default() });
            async move {
                let ask = || async { dispatch.clone().renew_claim(request.clone()).await };
                left(insist("ask for money", ask).await?.into_inner().granted)
            }
            .boxed()
        };
        let limit = Limit { share: left(share), reservation: left(reservation) };
        Some(Allowance::new(limit, Box::new(raise)).into())
    }

    /// Has the scheduler note that this claim may cost something from now on.
    pub(super) async fn announce_spending(&self) -> Result<(), Error> {
        if self.job.limit.is_none() {
            return Ok(());
        }
        let request = RenewClaimRequest {
            ticket: Some(self.ticket.clone()),
            spending: true,
            ..Default::default()
        };
        let announce = || async { self.host.dispatch.clone().renew_claim(request.clone()).await };
        match self.stop.run_until_cancelled(insist("announce an agent", announce)).await.flatten() {
            Some(reply) if !reply.get_ref().stop => Ok(()),
            _ => Err(Error::Stopped),
        }
    }

    pub(super) fn out_of_budget(&self, message: &str) -> Failure {
        let id = &self.ticket.mission_id;
        Failure::new(FailureKind::Budget, message)
            .with_hint(format!("its work so far is kept, and `regatta diff {id}` shows it"))
    }
}

/// It runs on the host, as it would for the user, so the job never sees the key.
fn key_helper(KeyCommand { words, folder, lifetime }: KeyCommand, setup: &Setup) -> KeyHelper {
    let mut command = tokio::process::Command::new(words.first().map_or("", String::as_str));
    command.args(words.iter().skip(1)).current_dir(folder).env_clear().envs(&setup.env);
    KeyHelper::new(command, lifetime)
}

impl Meter {
    pub fn routes(&self) -> Vec<Route<'_>> {
        let key = self.proxy.as_ref().map_or("", Proxy::key);
        self.urls.iter().map(|url| Route { url, key }).collect()
    }

    pub fn port(&self) -> Option<u16> {
        self.proxy.as_ref().map(Proxy::port)
    }

    /// Whether the proxy's count is to be believed, and not what the agent has `told`.
    fn goes_by_proxy(&self, told: Option<Usage>) -> bool {
        let (Some(proxy), told) = (&self.proxy, told.map_or(0, |usage| usage.tokens())) else {
            return false;
        };
        match self.is_exact {
            // An agent that tells of more than its proxy can have served has found another way to a provider.
            true => told <= proxy.at_most().tokens.unwrap_or(0),
            false => proxy.usage().is_some_and(|counted| told < counted.tokens()),
        }
    }

    /// What the run has used so far, and whether it has to stop.
    pub async fn read(&mut self, transcript: &mut Transcript) -> (Option<Usage>, bool) {
        self.session_log.iter_mut().for_each(|log| log.read(transcript));
        let told = transcript.usage(&self.prices);
        // The proxy lets it finish what its last call asked for, and stops it at the next.
        if let Some(proxy) = self.proxy.as_ref().filter(|_| self.goes_by_proxy(told)) {
            return (proxy.usage(), proxy.has_refused());
        }
        let is_spent = match told {
            Some(told) => !self.can_afford_another_call(told.into()).await,
            None => false,
        };
        (told, is_spent || self.proxy.as_ref().is_some_and(Proxy::has_refused))
    }

    /// Without a proxy a call is heard of only afterwards, so the next is taken to cost as much as
    /// the dearest so far. Dollars that cannot be counted cannot be kept within a budget.
    async fn can_afford_another_call(&mut self, told: Amount) -> bool {
        let Some(allowance) = &self.allowance else { return true };
        if told != self.told {
            self.dearest_call = self.dearest_call.zip(told.minus(self.told), Option::max);
            self.told = told;
            allowance.ask_for(told.plus(self.dearest_call)).await;
        }
        let reservation = allowance.reservation();
        (reservation.micro_usd.is_none() || told.micro_usd.is_some())
            && told.plus(self.dearest_call).fits(reservation)
            && !allowance.has_spent_its_share(told)
    }

    /// Whether the agent's latest reply was cut short, since the budget did not cover more.
    pub fn has_cut_short(&self) -> bool {
        self.proxy.as_ref().is_some_and(Proxy::has_cut_short)
    }

    /// What the run came to. If it never started, that is nothing.
    pub fn close(self, transcript: &Transcript) -> (Option<Usage>, Vec<Charge>) {
        let told = transcript.usage(&self.prices);
        let goes_by_proxy = self.goes_by_proxy(told);
        if let Some(bill) = self.proxy.filter(|_| goes_by_proxy).map(Proxy::close) {
            let unpriced =
                bill.usage.filter(|usage| usage.cost_micro_usd.is_none() && !self.is_exact);
            // Where the table has no price, the agent's own figure is better than none.
            let Some((tokens, cost)) = unpriced.zip(told.and_then(|usage| usage.cost_micro_usd))
            else {
                return (bill.usage, bill.charges);
            };
            let (usage, model) =
                (Usage { cost_micro_usd: Some(cost), ..tokens }, transcript.report().model.clone());
            return (
                Some(usage),
                vec![Charge {
                    model,
                    amount: Some(usage.into()),
                    unknown: false,
                    self_reported: true,
                }],
            );
        }
        // A reply that has no usage was not free.
        let is_silent = told.is_none() && (self.session_log.is_none() || transcript.was_answered());
        let unknown = Charge {
            amount: self.allowance.map(|allowance| allowance.reservation()),
            unknown: true,
            ..Charge::default()
        };
        (told, if is_silent { vec![unknown] } else { transcript.charges(&self.prices) })
    }
}
