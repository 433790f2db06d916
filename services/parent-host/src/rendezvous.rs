//! Weighted rendezvous hashing: a host gets keys in proportion to its weight, and a change to
//! one host moves no key between the others.

use std::time::Duration;

use bytesize::ByteSize;
use regatta_proto::{Fit, Host, Needs, RankedHost};
use sha2::{Digest, Sha256};

/// A sample older than this says nothing about its host.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// A host's last report, and what has happened since.
#[derive(Clone, Debug, Default)]
pub struct Known {
    pub host: Host,
    pub age: Duration,
    /// Jobs placed on it that its sample does not show yet.
    pub placed: u32,
    pub draining: bool,
}

/// Ranks hosts for a job. Ties keep the given order.
pub fn rank(key: &str, needs: &Needs, hosts: &[Known]) -> Vec<RankedHost> {
    let mut ranking: Vec<RankedHost> =
        hosts.iter().map(|known| standing(key, needs, known)).collect();
    let score = |host: &RankedHost| host.score.unwrap_or(f64::INFINITY);
    ranking.sort_by(|a, b| score(a).total_cmp(&score(b)));
    ranking
}

pub fn standing(key: &str, needs: &Needs, known: &Known) -> RankedHost {
    let name = known.host.name.clone();
    match weigh(known, needs) {
        Ok(weight) => {
            let score = Some(-draw(key, &name).ln() / weight);
            RankedHost { name, fit: Fit::Now.into(), weight, score, reason: String::new() }
        }
        Err((fit, reason)) => {
            RankedHost { name, fit: fit.into(), weight: 0.0, score: None, reason }
        }
    }
}

/// Why the job will never fit, if that is so. With no hosts at all, nothing is known.
pub fn never(needs: &Needs, hosts: &[Known]) -> Option<String> {
    let lacks: Vec<_> = hosts
        .iter()
        .map(|known| Some((&known.host, lack(&known.host, needs)?)))
        .collect::<Option<_>>()?;
    let size = |host: &Host| (host.memory, host.sample.map(|sample| sample.capacity));
    let (largest, lack) = lacks.iter().max_by_key(|(host, _)| size(host))?;
    Some(if largest.local {
        lack.clone()
    } else {
        format!("no host can run this; on the largest, {}, {lack}", largest.name)
    })
}

fn lack(host: &Host, needs: &Needs) -> Option<String> {
    let agent = needs.agents.iter().find(|agent| !host.agents.contains(agent));
    let label = needs.labels.iter().find(|label| !host.labels.contains(label));
    let memory = host.memory.filter(|memory| *memory < needs.memory);
    (agent.map(|agent| format!("the agent `{agent}` is not installed")))
        .or(label.map(|label| format!("the label `{label}` is missing")))
        .or(memory.map(|memory| {
            format!("there is {} of memory and not {}", ByteSize(memory), ByteSize(needs.memory))
        }))
        .or((needs.local && !host.local).then(|| "the repository's path cannot be read".to_owned()))
}

fn weigh(
    Known { host, age, placed, draining }: &Known,
    needs: &Needs,
) -> Result<f64, (Fit, String)> {
    let unfit = |fit, reason: &str| Err((fit, reason.to_owned()));
    match (lack(host, needs), host.sample) {
        (Some(lack), _) => Err((Fit::Never, lack)),
        _ if *age > STALE_AFTER => {
            Err((Fit::Unmeasured, format!("last sampled {}s ago", age.as_secs())))
        }
        _ if *draining => unfit(Fit::Closed, "draining"),
        _ if !host.closed.is_empty() => unfit(Fit::Closed, &host.closed),
        (_, None) => unfit(Fit::Unmeasured, "not sampled yet"),
        _ if needs.memory > 0 && host.memory.is_none() => {
            unfit(Fit::Unmeasured, "its memory is unknown")
        }
        (_, Some(sample)) => match [sample.active, sample.waiting, *placed]
            .into_iter()
            .fold(sample.capacity, u32::saturating_sub)
        {
            0 => unfit(Fit::Later, "saturated"),
            headroom => Ok(f64::from(headroom) / (1.0 + sample.load)),
        },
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
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regatta_proto::Sample;

    use super::*;

    fn host(name: &str, capacity: u32, load: f64) -> Known {
        let sample = Some(Sample { capacity, active: 0, waiting: 0, load });
        let (agents, labels) = (vec!["cmd".into()], vec!["gpu".into()]);
        let host = Host {
            name: name.into(),
            agents,
            labels,
            memory: Some(8 << 30),
            sample,
            ..Host::default()
        };
        Known { host, ..Known::default() }
    }

    fn with(name: &str, change: impl FnOnce(&mut Known)) -> Known {
        let mut known = host(name, 4, 0.0);
        change(&mut known);
        known
    }

    fn first(key: usize, hosts: &[Known]) -> String {
        rank(&key.to_string(), &Needs::default(), hosts).remove(0).name
    }

    fn fleets() -> impl Strategy<Value = Vec<Known>> {
        let named = |sizes: Vec<(u32, f64)>| {
            sizes
                .iter()
                .enumerate()
                .map(|(i, (capacity, load))| host(&format!("h{i}"), *capacity, *load))
                .collect()
        };
        prop::collection::vec((1..32u32, 0.0..1.0), 2..6).prop_map(named)
    }

    #[test]
    fn the_draw_is_as_documented() {
        // printf 'key\0host' | sha256sum
        assert_eq!(draw("key", "host"), (0x362f_166e_5339_u64 + 1) as f64 / 281_474_976_710_657.0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn shares_follow_weights(hosts in fleets()) {
            const KEYS: usize = 2000;
            let winners: Vec<String> = (0..KEYS).map(|key| first(key, &hosts)).collect();
            let weight = |known: &Known| known.host.sample.map(|sample| f64::from(sample.capacity) / (1.0 + sample.load)).unwrap();
            for known in &hosts {
                let share = winners.iter().filter(|name| **name == known.host.name).count() as f64 / KEYS as f64;
                prop_assert!((share - weight(known) / hosts.iter().map(weight).sum::<f64>()).abs() < 0.04);
            }
        }

        #[test]
        fn removing_a_host_moves_only_its_own_keys(hosts in fleets(), gone in any::<prop::sample::Index>()) {
            let mut rest = hosts.clone();
            let gone = rest.remove(gone.index(hosts.len())).host.name;
            for key in (0..200).filter(|key| first(*key, &hosts) != gone) {
                prop_assert_eq!(first(key, &hosts), first(key, &rest));
            }
        }
    }

    #[test]
    fn a_host_without_weight_says_why_and_keeps_its_order_at_the_end() {
        let hosts = [
            with("bare", |known| known.host.agents.clear()),
            with("plain", |known| known.host.labels.clear()),
            with("small", |known| known.host.memory = Some(1 << 30)),
            with("vague", |known| known.host.memory = None),
            with("new", |known| known.host.sample = None),
            with("silent", |known| known.age = Duration::from_secs(60)),
            with("leaving", |known| known.draining = true),
            with("burst", |known| known.placed = 4),
            with("idle", |_| ()),
        ];
        let needs = Needs {
            agents: vec!["cmd".into()],
            labels: vec!["gpu".into()],
            memory: 2 << 30,
            local: false,
        };
        assert_eq!(
            rank("key", &needs, &hosts)
                .iter()
                .map(|host| (host.name.as_str(), host.fit(), host.reason.as_str()))
                .collect::<Vec<_>>(),
            [
                ("idle", Fit::Now, ""),
                ("bare", Fit::Never, "the agent `cmd` is not installed"),
                ("plain", Fit::Never, "the label `gpu` is missing"),
                ("small", Fit::Never, "there is 1.0 GiB of memory and not 2.0 GiB"),
                ("vague", Fit::Unmeasured, "its memory is unknown"),
                ("new", Fit::Unmeasured, "not sampled yet"),
                ("silent", Fit::Unmeasured, "last sampled 60s ago"),
                ("leaving", Fit::Closed, "draining"),
                ("burst", Fit::Later, "saturated"),
            ]
        );
    }

    #[test]
    fn never_needs_every_host_to_be_known_to_be_too_small() {
        let needs = Needs { memory: 64 << 30, ..Needs::default() };
        let mut hosts =
            vec![with("small", |known| known.host.memory = Some(1 << 30)), with("big", |_| ())];
        let expected = "no host can run this; on the largest, big, there is 8.0 GiB of memory and not 64.0 GiB";
        assert_eq!(never(&needs, &hosts).as_deref(), Some(expected));
        hosts.push(with("vague", |known| known.host.memory = None));
        assert_eq!([never(&needs, &hosts), never(&needs, &[])], [None, None]);
    }
}
