//! Learns what jobs really use: each agent by its provider, and checks by their mission.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use regatta_launcher::Usage;
use regatta_proto::Ticket;

use super::limits::{Appetite, Situation};

const MIB: f64 = (1 << 20) as f64;
const CHECKS: Appetite = Appetite { memory: 256.0 * MIB, cores: 1.0, threads: 16.0 };
const AGENT: Appetite = Appetite { memory: 512.0 * MIB, cores: 0.02, threads: 24.0 };
/// However little a job uses, its supervisor and its git commands use this.
const LEAST: Appetite = Appetite { memory: 16.0 * MIB, cores: 0.005, threads: 4.0 };
/// The share of the cores from which jobs are taken to get less than they want.
const SATURATED: f64 = 0.8;
const FORGET_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Appetites {
    learned: HashMap<String, (Appetite, Instant)>,
    /// This process's running jobs, by an id of their slot.
    jobs: HashMap<u64, Job>,
}

struct Job {
    ticket: Ticket,
    /// Whether the machine has been measured since it was admitted.
    is_seen: bool,
    usage: Option<Usage>,
}

/// A `cmd:` agent may be any program, and is most like the others of its mission.
fn key(ticket: &Ticket) -> String {
    match super::provider(ticket) {
        _ if !ticket.agent => format!("checks {}", ticket.mission_id),
        "cmd" | "acp" => format!("cmd {}", ticket.mission_id),
        provider => provider.to_owned(),
    }
}

impl Appetites {
    pub fn add(&mut self, id: u64, ticket: Ticket) {
        self.jobs.insert(id, Job { ticket, is_seen: false, usage: None });
    }

    pub fn remove(&mut self, id: u64) {
        self.jobs.remove(&id);
    }

    pub fn running(&self) -> impl Iterator<Item = &Ticket> {
        self.jobs.values().map(|job| &job.ticket)
    }

    fn of(&self, ticket: &Ticket) -> Appetite {
        match self.learned.get(&key(ticket)) {
            Some((appetite, _)) => *appetite,
            None if !ticket.agent => CHECKS,
            None => AGENT,
        }
    }

    /// Takes in what the jobs have used over `period`. An estimate rises at once, and falls by halves.
    pub fn observe(&mut self, usage: &BTreeMap<String, Usage>, period: Duration, cores: f64) {
        let (mut seen, mut all_cores): (HashMap<String, (Ticket, Vec<Appetite>)>, f64) =
            Default::default();
        for job in self.jobs.values_mut() {
            let now = usage.get(&job.ticket.job_id).copied();
            job.is_seen = true;
            let Some((before, now)) = std::mem::replace(&mut job.usage, now).zip(now) else {
                continue;
            };
            let used = now.cpu.saturating_sub(before.cpu).as_secs_f64() / period.as_secs_f64();
            all_cores += used;
            let cores = used.max(now.runnable.min(before.runnable) as f64);
            let samples =
                &mut seen.entry(key(&job.ticket)).or_insert((job.ticket.clone(), Vec::new())).1;
            samples.push(Appetite {
                memory: now.memory as f64,
                cores,
                threads: now.threads as f64,
            });
        }
        for (key, (ticket, samples)) in seen {
            let old = self.of(&ticket);
            let settle = |of: fn(&Appetite) -> f64| {
                let mean = samples.iter().map(of).sum::<f64>() / samples.len() as f64;
                mean.max(f64::midpoint(mean, of(&old))).max(of(&LEAST))
            };
            // Or else each job's share would shrink as more are let in, and so let in more.
            let floor = if all_cores > SATURATED * cores { old.cores } else { 0.0 };
            let new = Appetite {
                memory: settle(|appetite| appetite.memory),
                cores: settle(|appetite| appetite.cores).max(floor),
                threads: settle(|appetite| appetite.threads),
            };
            self.learned.insert(key, (new, Instant::now()));
        }
        self.learned.retain(|_, (_, since)| since.elapsed() < FORGET_AFTER);
    }

    /// What these jobs mean for one more, given how many of its kind run in all processes.
    pub fn situation(&self, ticket: &Ticket, running: u32) -> Situation {
        let mut it = Situation { appetite: self.of(ticket), running, ..Situation::default() };
        let mut elsewhere = running;
        for job in self.jobs.values() {
            let (expected, usage) = (self.of(&job.ticket), job.usage.unwrap_or_default());
            it.unseen += u64::from(!job.is_seen);
            it.memory_to_come += (expected.memory - usage.memory as f64).max(0.0);
            it.threads_to_come += (expected.threads - usage.threads as f64).max(0.0);
            if job.ticket.agent == ticket.agent {
                it.cores_wanted += expected.cores;
                elsewhere = elsewhere.saturating_sub(1);
            }
        }
        it.cores_wanted += f64::from(elsewhere) * it.appetite.cores;
        it
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is learned of four checks that each use this many milliseconds of two cores in a second.
    fn learned(busy_ms: u64, memory: u64) -> Appetite {
        let ticket = |id: u64| Ticket { job_id: id.to_string(), ..Ticket::default() };
        let mut appetites = Appetites::default();
        (0..4).for_each(|id| appetites.add(id, ticket(id)));
        for second in 0..12 {
            let usage = Usage {
                memory,
                cpu: Duration::from_millis(second * busy_ms),
                threads: 1,
                runnable: 0,
            };
            appetites.observe(
                &(0..4).map(|id| (id.to_string(), usage)).collect(),
                Duration::from_secs(1),
                2.0,
            );
        }
        appetites.of(&ticket(9))
    }

    #[test]
    fn idle_jobs_are_found_light_and_starved_ones_are_not() {
        let (idle, starved) = (learned(0, 0), learned(500, 2 << 30));
        assert_eq!((idle.memory, idle.cores), (LEAST.memory, LEAST.cores));
        assert_eq!((starved.memory, starved.cores), (2048.0 * MIB, CHECKS.cores));
    }
}
