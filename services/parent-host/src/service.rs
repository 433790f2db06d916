//! The parent-host's gRPC handlers.

use std::collections::BTreeMap;

use prost::Message;
use regatta_proto::parent_host_service_server::ParentHostService;
use regatta_proto::{
    Cooldown, DrainHostRequest, DrainHostResponse, Fit, Host, ListHostsRequest, ListHostsResponse,
    Needs, RankHostsRequest, RankHostsResponse, RankedHost, RemoveHostRequest, RemoveHostResponse,
    ReportHostRequest, ReportHostResponse, time,
};
use regatta_runtime::{Problem, auth, paging};
use tonic::{Code, Request, Response, Result};

use crate::registry::State;
use crate::rendezvous::Known;
use crate::{ParentHost, rendezvous};

const MAX_REPORT_BYTES: usize = 16 << 10;

#[tonic::async_trait]
impl ParentHostService for ParentHost {
    async fn report_host(
        &self,
        request: Request<ReportHostRequest>,
    ) -> Result<Response<ReportHostResponse>> {
        let caller = auth::caller(&request);
        let ReportHostRequest { host, joining, leaving } = request.into_inner();
        let mut host = host.unwrap_or_default();
        let has_own_token = async {
            let hosts = self.registry.hosts().await?;
            Ok(named(&hosts, &host.name).is_some_and(|known| known.host.has_own_token))
        };
        auth::require_host(&caller, &host.name, has_own_token).await?;
        host.has_own_token = caller.name == host.name;
        host.local &= caller.local;
        if host.name.is_empty() || !host.name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(
                Problem::invalid("host.name", "a host's name is ASCII, without spaces").into()
            );
        }
        if host.sample.is_some_and(|sample| !sample.load.is_finite() || sample.load < 0.0) {
            return Err(Problem::invalid(
                "host.sample.load",
                "the load must be a number, and not negative",
            )
            .into());
        }
        if host.encoded_len() > MAX_REPORT_BYTES {
            return Err(Problem::invalid(
                "host",
                format!("a report has at most {} KiB", MAX_REPORT_BYTES >> 10),
            )
            .into());
        }
        if !host.local && !self.clustered {
            let problem = Problem::new(
                Code::FailedPrecondition,
                "NOT_A_CLUSTER",
                "this server takes no other hosts",
            );
            return Err(problem
                .with_hint("start it with REGATTA_DATABASE_URL and REGATTA_REDIS_URL")
                .into());
        }
        let removed = self.registry.report(&host, joining).await?;
        if leaving && !removed {
            self.registry.set_state(&host.name, State::Removed).await?;
        }
        Ok(Response::new(ReportHostResponse { removed }))
    }

    async fn list_hosts(
        &self,
        request: Request<ListHostsRequest>,
    ) -> Result<Response<ListHostsResponse>> {
        let ListHostsRequest { page_size, page_token } = request.into_inner();
        let known = self.registry.hosts().await?;
        let mut hosts: Vec<Host> = known
            .iter()
            .filter(|known| known.host.name > page_token)
            .map(|known| Host {
                standing: Some(rendezvous::standing("", &Needs::default(), known)),
                ..known.host.clone()
            })
            .collect();
        let more = paging::cut(&mut hosts, paging::size(page_size)?, Message::encoded_len);
        let next_page_token =
            hosts.last().filter(|_| more).map(|host| host.name.clone()).unwrap_or_default();
        Ok(Response::new(ListHostsResponse { hosts, next_page_token }))
    }

    async fn rank_hosts(
        &self,
        request: Request<RankHostsRequest>,
    ) -> Result<Response<RankHostsResponse>> {
        let RankHostsRequest { key, needs, place, limit, also, provider } = request.into_inner();
        let (needs, mut refused) = (needs.unwrap_or_default(), None);
        loop {
            let hosts = self.registry.hosts().await?;
            let mut ranking = rendezvous::rank(&key, &needs, &hosts);
            let chosen = ranking.first().filter(|first| place && first.fit() == Fit::Now);
            let chosen =
                chosen.and_then(|best| named(&hosts, &best.name)).map(|known| known.placed);
            let cooldown = cooldown(&provider, &ranking, &hosts);
            let never = rendezvous::never(&needs, &hosts).unwrap_or_default();
            drop(hosts);
            if let Some(placed) = chosen
                && !self.registry.count_placement(&ranking[0].name, placed).await?
            {
                // Twice alike means that a change was missed, as it can be if clocks differ.
                let tried = (ranking.swap_remove(0).name, placed);
                if refused.replace(tried.clone()) == Some(tried) {
                    self.registry.distrust_copy().await;
                }
                continue;
            }
            if limit > 0 {
                shorten(&mut ranking, limit, &also);
            }
            return Ok(Response::new(RankHostsResponse { ranking, never, cooldown }));
        }
    }

    async fn drain_host(
        &self,
        request: Request<DrainHostRequest>,
    ) -> Result<Response<DrainHostResponse>> {
        let DrainHostRequest { name, undo } = request.into_inner();
        self.registry.set_state(&name, if undo { State::Active } else { State::Draining }).await?;
        Ok(Response::new(DrainHostResponse {}))
    }

    async fn remove_host(
        &self,
        request: Request<RemoveHostRequest>,
    ) -> Result<Response<RemoveHostResponse>> {
        self.registry.set_state(&request.into_inner().name, State::Removed).await?;
        Ok(Response::new(RemoveHostResponse {}))
    }
}

fn named<'h>(hosts: &'h [Known], name: &str) -> Option<&'h Known> {
    hosts.get(hosts.binary_search_by(|known| known.host.name.as_str().cmp(name)).ok()?)
}

fn shorten(ranking: &mut Vec<RankedHost>, limit: u32, also: &[String]) {
    let mut counts = BTreeMap::new();
    ranking.retain(|host| {
        let count = counts.entry(host.fit).or_insert(0);
        *count += 1;
        *count <= limit || also.contains(&host.name)
    });
}

/// If a provider is cooling down on every host that would take the job: the first to end.
fn cooldown(provider: &str, ranking: &[RankedHost], hosts: &[Known]) -> Option<Cooldown> {
    if hosts.iter().all(|known| known.host.cooldowns.is_empty()) {
        return None;
    }
    let open = ranking.iter().filter(|ranked| matches!(ranked.fit(), Fit::Now | Fit::Later));
    let cooldowns =
        open.map(|ranked| named(hosts, &ranked.name)?.host.cooldowns.get(provider).copied());
    cooldowns
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .min_by_key(|cooldown| cooldown.end_time.map(time::to_micros))
}

#[cfg(test)]
mod tests {
    use regatta_proto::Sample;
    use regatta_store::Location;

    use super::*;

    #[tokio::test]
    async fn a_burst_fills_every_host_and_overfills_none() {
        let parent = ParentHost::open(&Location::Memory).await.unwrap();
        let report = async |name: &str| {
            let host = Host {
                name: name.into(),
                local: true,
                sample: Some(Sample { capacity: 3, ..Sample::default() }),
                ..Host::default()
            };
            parent
                .report_host(Request::new(ReportHostRequest {
                    host: Some(host),
                    ..Default::default()
                }))
                .await
                .unwrap();
        };
        let place = async || {
            let request = Request::new(RankHostsRequest {
                key: "always the same".into(),
                place: true,
                ..Default::default()
            });
            let first = parent.rank_hosts(request).await.unwrap().into_inner().ranking.remove(0);
            if first.fit() == Fit::Now { first.name } else { "-".to_owned() }
        };
        report("a").await;
        report("b").await;
        let mut chosen = Vec::new();
        for _ in 0..7 {
            chosen.push(place().await);
        }
        chosen.sort();
        assert_eq!(chosen.concat(), "-aaabbb");
        report("b").await;
        assert_eq!(place().await, "b");
    }

    #[tokio::test]
    async fn a_limit_keeps_the_best_of_each_fit_and_replicas_see_each_others_changes() {
        let dir = tempfile::tempdir().unwrap();
        let file = Location::File(dir.path().join("hosts.db"));
        let (one, other) =
            (ParentHost::open(&file).await.unwrap(), ParentHost::open(&file).await.unwrap());
        let ranked = async |limit, also: &str| {
            let request = RankHostsRequest { limit, also: vec![also.into()], ..Default::default() };
            let ranking =
                other.rank_hosts(Request::new(request)).await.unwrap().into_inner().ranking;
            String::from_iter(ranking.into_iter().map(|host| host.name))
        };
        assert_eq!(ranked(0, "").await, "");
        for (name, capacity) in [("a", 0), ("b", 0), ("c", 0), ("d", 1), ("e", 1_000_000)] {
            let sample = Some(Sample { capacity, ..Sample::default() });
            let host = Host { name: name.into(), sample, ..Host::default() };
            one.registry.report(&host, true).await.unwrap();
        }
        assert_eq!(
            [ranked(0, "").await, ranked(1, "").await, ranked(1, "c").await],
            ["edabc", "ea", "eac"]
        );
        one.registry.set_state("e", State::Removed).await.unwrap();
        assert_eq!(ranked(1, "").await, "da");
    }
}
