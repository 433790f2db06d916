//! Weighted rendezvous hashing: a host gets keys in proportion to its weight, and a change to
//! one host moves no key between the others.

use std::time::Duration;

use regatta_proto::{Fit, Host, Needs, RankedHost};
use sha2::{Digest, Sha256};

/// A sample older than this says nothing about its host.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// Ranks hosts, each given with the age of its sample. Ties keep the given order.
pub fn rank<'a>(
    key: &str,
    needs: &Needs,
    hosts: impl Iterator<Item = (&'a Host, Duration)>,
) -> Vec<RankedHost> {
    let place = |(host, age): (&Host, Duration)| {
        let name = host.name.clone();
        match weigh(host, age, needs) {
            Ok(weight) => {
                let score = Some(-draw(key, &name).ln() / weight);
                RankedHost { name, fit: Fit::Now.into(), weight, score, reason: String::new() }
            }
            Err((fit, reason)) => {
                RankedHost { name, fit: fit.into(), weight: 0.0, score: None, reason }
            }
        }
    };
    let mut ranking: Vec<RankedHost> = hosts.map(place).collect();
    let score = |host: &RankedHost| host.score.unwrap_or(f64::INFINITY);
    ranking.sort_by(|a, b| score(a).total_cmp(&score(b)));
    ranking
}

fn weigh(host: &Host, age: Duration, needs: &Needs) -> Result<f64, (Fit, String)> {
    if let Some(agent) = needs.agents.iter().find(|agent| !host.agents.contains(agent)) {
        return Err((Fit::Never, format!("{agent} is not installed")));
    }
    let sample = host.sample.ok_or((Fit::Unmeasured, "not sampled yet".to_owned()))?;
    if age > STALE_AFTER {
        return Err((Fit::Unmeasured, format!("last sampled {}s ago", age.as_secs())));
    }
    match sample.capacity.saturating_sub(sample.active).saturating_sub(sample.waiting) {
        0 => Err((Fit::Later, "saturated".to_owned())),
        headroom => Ok(f64::from(headroom) / (1.0 + sample.load)),
    }
}

/// A number strictly between 0 and 1 that depends on the key and the host alone.
fn draw(key: &str, host: &str) -> f64 {
    let hash = Sha256::new().chain_update(key).chain_update([0]).chain_update(host).finalize();
    let first_48_bits = hash[..6].iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    (first_48_bits + 1) as f64 / ((1u64 << 48) + 1) as f64
}

#[cfg(test)]
mod tests {
    use regatta_proto::Sample;

    use super::*;

    fn host(name: &str, capacity: u32, waiting: u32, load: f64) -> Host {
        let sample = Some(Sample { capacity, active: 0, waiting, load });
        Host { name: name.into(), agents: vec!["cmd".into()], sample, ..Host::default() }
    }

    fn first(key: usize, hosts: &[Host]) -> String {
        rank(&key.to_string(), &Needs::default(), hosts.iter().map(|host| (host, Duration::ZERO)))
            .remove(0)
            .name
    }

    #[test]
    fn the_draw_is_as_documented() {
        // printf 'key\0host' | sha256sum
        assert_eq!(draw("key", "host"), (0x362f_166e_5339_u64 + 1) as f64 / 281_474_976_710_657.0);
    }

    #[test]
    fn shares_follow_weights() {
        let hosts = [host("a", 2, 0, 1.0), host("b", 4, 1, 0.0), host("c", 6, 0, 0.0)];
        for (name, expected) in [("a", 500), ("b", 1500), ("c", 3000)] {
            let share = (0..5000).filter(|key| first(*key, &hosts) == name).count();
            assert!(share.abs_diff(expected) < 120, "{name} got {share} keys");
        }
    }

    #[test]
    fn removing_a_host_moves_only_its_own_keys() {
        let hosts = [host("a", 2, 0, 0.3), host("b", 8, 1, 0.9), host("c", 4, 0, 0.0)];
        for key in (0..500).filter(|key| first(*key, &hosts) != "c") {
            assert_eq!(first(key, &hosts), first(key, &hosts[..2]));
        }
    }

    #[test]
    fn a_host_without_weight_says_why_and_comes_last() {
        let hosts = [
            (Host { agents: vec![], ..host("bare", 4, 0, 0.0) }, 0),
            (Host { sample: None, ..host("new", 4, 0, 0.0) }, 0),
            (host("silent", 4, 0, 0.0), 60),
            (host("full", 4, 5, 0.0), 0),
            (host("idle", 4, 0, 0.0), 0),
        ];
        let needs = Needs { agents: vec!["cmd".into()] };
        let ranking =
            rank("key", &needs, hosts.iter().map(|(host, age)| (host, Duration::from_secs(*age))));
        assert_eq!(
            ranking
                .iter()
                .map(|host| (host.name.as_str(), host.fit(), host.reason.as_str()))
                .collect::<Vec<_>>(),
            [
                ("idle", Fit::Now, ""),
                ("bare", Fit::Never, "cmd is not installed"),
                ("new", Fit::Unmeasured, "not sampled yet"),
                ("silent", Fit::Unmeasured, "last sampled 60s ago"),
                ("full", Fit::Later, "saturated"),
            ]
        );
    }
}
