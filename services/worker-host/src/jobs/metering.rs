//! Holding a run of an agent to its budget, twice over: by its own account of what it has used, and
//! where it has an API key by a proxy that refuses the call which could break its reservation.

use regatta_agents::{Kind, Route, SessionLog, Setup, Transcript};
use regatta_meter::{Proxy, Upstream};
use regatta_proto::{
    Amount, Charge, Failure, FailureKind, Limit, PriceTable, RenewClaimRequest, Usage,
};

use super::{Error, Run};
use crate::intake::insist;

/// One run's meter.
pub struct Meter {
    prices: PriceTable,
    limit: Option<Limit>,
    proxy: Option<Proxy>,
    urls: Vec<String>,
    /// Whether its proxy counts every call that it passes on.
    is_exact: bool,
    /// Absent for an agent whose session files are not read.
    session_log: Option<SessionLog>,
}

impl Run<'_> {
    /// Readies the metering of the run that `transcript` is about to follow, unless nothing is left for it.
    pub(super) async fn meter(
        &self,
        kind: Kind,
        setup: &Setup,
        transcript: &mut Transcript,
    ) -> Result<Meter, Error> {
        let spent: Amount = self.result.charges.iter().map(Charge::amount).sum();
        let left = |amount: Option<Amount>| amount.map(|amount| amount.minus(spent));
        let limit = self
            .job
            .limit
            .map(|limit| Limit { share: left(limit.share), reservation: left(limit.reservation) });
        if limit.and_then(|limit| limit.share).is_some_and(Amount::is_used_up) {
            return Err(self.out_of_budget("nothing was left of its share of the budget").into());
        }
        let prices = self.job.prices.clone().unwrap_or_default();
        let providers = setup.providers.iter().map(|(_, provider)| provider.clone());
        let upstreams = Vec::from_iter(
            providers.map(|provider| Upstream { base_url: provider.base_url, key: provider.key }),
        );
        let is_exact = kind.can_be_capped();
        let proxy = match upstreams.first() {
            None => None,
            Some(only) if is_exact => {
                Some(Proxy::start(only.clone(), prices.clone(), limit).await?)
            }
            Some(_) => Some(Proxy::for_several(upstreams, prices.clone()).await?),
        };
        let urls = proxy.iter().flat_map(Proxy::urls).collect();
        let session_log =
            kind.has_sessions().then(|| SessionLog::begin(&self.agent_home(), transcript));
        Ok(Meter { prices, limit, proxy, urls, is_exact, session_log })
    }

    /// Has the scheduler note that this claim may cost something from now on.
    pub(super) async fn announce_spending(&self) -> Result<(), Error> {
        if self.job.limit.is_none() {
            return Ok(());
        }
        let request =
            RenewClaimRequest { ticket: Some(self.ticket.clone()), progress: None, spending: true };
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
    pub fn read(&mut self, transcript: &mut Transcript) -> (Option<Usage>, bool) {
        self.session_log.iter_mut().for_each(|log| log.read(transcript));
        let told = transcript.usage(&self.prices);
        // The proxy lets it finish what its last call asked for, and stops it at the next.
        if let Some(proxy) = self.proxy.as_ref().filter(|_| self.goes_by_proxy(told)) {
            return (proxy.usage(), proxy.has_refused());
        }
        let left = self
            .limit
            .and_then(|limit| limit.share)
            .zip(told)
            .map(|(share, told)| share.minus(told.into()));
        (
            told,
            left.is_some_and(Amount::is_used_up)
                || self.proxy.as_ref().is_some_and(Proxy::has_refused),
        )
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
                vec![Charge { model, amount: Some(usage.into()), unknown: false }],
            );
        }
        // A reply that has no usage was not free.
        let is_silent = told.is_none() && (self.session_log.is_none() || transcript.was_answered());
        let unknown = Charge {
            amount: self.limit.and_then(|limit| limit.reservation),
            unknown: true,
            ..Charge::default()
        };
        (told, if is_silent { vec![unknown] } else { transcript.charges(&self.prices) })
    }
}
