//! The governor: which waiting job runs next, and whether the machine can bear it.
//!
//! It only ever admits. Under pressure it admits less, and no running job is touched. Agents and
//! checks have separate limits, because the first mostly wait and the second burn CPU.

mod appetites;
mod limits;
mod machine;
mod seats;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use regatta_launcher::Launcher;
use regatta_proto::{Allowance, Ticket};
use regatta_runtime::FileLock;
use tokio::sync::{Notify, oneshot};

use crate::{files, mirror};
use appetites::Appetites;
pub use limits::Mode;
use limits::Situation;
use machine::Machine;
use seats::Seats;

/// The most agents, and the most checks, unless the user sets a cap.
const DEFAULT_CAP: u32 = 100;
/// How soon a seat freed by another process is noticed.
const POLL: Duration = Duration::from_millis(50);
const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// In measurements. A worktree's size takes a walk through it.
const WEIGH_WORKTREE_EVERY: u32 = 120;
const FIRST_WORKTREE_BYTES: u64 = 16 << 20;

/// What the user tells the governor.
#[derive(Clone, Debug, Default)]
pub struct Governance {
    /// How near to its limits the host goes.
    pub mode: Mode,
    /// The most jobs of all kinds together, among the processes that share the host's folder.
    pub cap: Option<u32>,
    /// The most agents of one kind, by its name.
    pub providers: BTreeMap<String, u32>,
}

pub struct Governor {
    governance: Governance,
    seats: Seats,
    line: Mutex<Line>,
    /// Tell of a new waiter or a freed slot, and of the latter.
    changed: Notify,
    freed: Notify,
}

#[derive(Default)]
struct Line {
    /// In order of arrival.
    waiting: Vec<Waiter>,
    arrivals: u64,
    appetites: Appetites,
    machine: Machine,
    worktree_bytes: u64,
    /// Whether other processes have been told of a waiter here, for checks and for agents.
    has_wished: [bool; 2],
}

struct Waiter {
    id: u64,
    ticket: Ticket,
    admit: oneshot::Sender<io::Result<Slot>>,
}

/// The right to run one job.
pub struct Slot {
    id: u64,
    seats: Vec<FileLock>,
    governor: Arc<Governor>,
}

/// How busy the host is.
pub struct Load {
    pub allowances: Vec<Allowance>,
    pub capacity: u32,
    pub active: u32,
    pub waiting: u32,
    pub memory: Option<u64>,
}

/// The row of seats for agents, or for checks.
fn row(agents: bool) -> &'static str {
    if agents { "agents" } else { "checks" }
}

fn provider_row(ticket: &Ticket) -> String {
    format!("provider-{}", provider(ticket))
}

impl Governor {
    /// Starts governing the jobs that `launcher` runs for the host in `folder`.
    pub fn start(
        governance: Governance,
        folder: PathBuf,
        launcher: Launcher,
    ) -> io::Result<Arc<Self>> {
        machine::raise_descriptor_limit();
        let seats = Seats::open(folder.join("slots"))?;
        let line = Line {
            machine: Machine::measure(&folder),
            worktree_bytes: FIRST_WORKTREE_BYTES,
            ..Line::default()
        };
        let governor = Arc::new(Self {
            governance,
            seats,
            line: line.into(),
            changed: Notify::new(),
            freed: Notify::new(),
        });
        tokio::spawn(governor.clone().keep_admitting());
        tokio::spawn(governor.clone().keep_measuring(folder, launcher));
        Ok(governor)
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the job's turn.
    pub async fn acquire(&self, ticket: &Ticket) -> io::Result<Slot> {
        let (admit, admitted) = oneshot::channel();
        {
            let mut line = self.line();
            line.arrivals += 1;
            let id = line.arrivals;
            line.waiting.push(Waiter { id, ticket: ticket.clone(), admit });
        }
        self.changed.notify_one();
        admitted.await.map_err(io::Error::other)?
    }

    /// Waits until this process has freed a slot since the last call.
    pub async fn slot_freed(&self) {
        self.freed.notified().await;
    }

    async fn keep_admitting(self: Arc<Self>) {
        loop {
            let patience = if self.line().waiting.is_empty() { Duration::MAX } else { POLL };
            let _ = tokio::time::timeout(patience, self.changed.notified()).await;
            // Checks first, since they finish what agents began. A slot that nobody takes any more is
            // dropped here, outside the lock that dropping it takes.
            for (waiter, slot) in [false, true].into_iter().flat_map(|agents| self.admit(agents)) {
                let _ = waiter.admit.send(slot);
            }
        }
    }

    /// Admits all that it can of one kind. The mission that runs fewest goes first, and in it the highest priority.
    fn admit(self: &Arc<Self>, agents: bool) -> Vec<(Waiter, io::Result<Slot>)> {
        let mut line = self.line();
        line.waiting.retain(|waiter| !waiter.admit.is_closed());
        let (mut admitted, mut full_providers, mut taken) = (Vec::new(), HashSet::new(), None);
        // Under a cap of the user's, both kinds contend for the same seats.
        let is_shared = self.governance.cap.is_some();
        let mut held: HashMap<String, usize> = HashMap::new();
        for ticket in line.appetites.running().filter(|ticket| ticket.agent == agents || is_shared)
        {
            *held.entry(ticket.mission_id.clone()).or_default() += 1;
        }
        let wish = loop {
            let share = |waiter: &Waiter| held.get(&waiter.ticket.mission_id).copied().unwrap_or(0);
            let eligible = line.waiting.iter().enumerate().filter(|(_, waiter)| {
                waiter.ticket.agent == agents && !full_providers.contains(provider(&waiter.ticket))
            });
            let Some((at, next)) = eligible.min_by_key(|(_, waiter)| {
                (share(waiter), Reverse(waiter.ticket.priority), waiter.id)
            }) else {
                break None;
            };
            let (ticket, share) = (next.ticket.clone(), share(next));
            let taken = taken.get_or_insert_with(|| self.taken(agents));
            if taken[0] >= self.limit(&line, &ticket, *taken).0
                || self.seats.is_wanted_more(if is_shared { "" } else { row(agents) }, share)
            {
                break Some(share);
            }
            let seats = match self.take_seats(&ticket) {
                Ok(Ok(seats)) => Ok(seats),
                Ok(Err(Full::Host)) => break Some(share),
                Ok(Err(Full::Provider)) => {
                    full_providers.insert(provider(&ticket).to_owned());
                    continue;
                }
                Err(error) => Err(error),
            };
            let waiter = line.waiting.remove(at);
            if seats.is_ok() {
                taken[0] += 1;
                *held.entry(ticket.mission_id.clone()).or_default() += 1;
                line.appetites.add(waiter.id, ticket);
            }
            let slot = seats.map(|seats| Slot { id: waiter.id, seats, governor: self.clone() });
            admitted.push((waiter, slot));
        };
        if std::mem::replace(&mut line.has_wished[usize::from(agents)], wish.is_some())
            || wish.is_some()
        {
            self.seats.wish(row(agents), wish);
        }
        admitted
    }

    /// How many jobs of this kind run, and how many of the other.
    fn taken(&self, agents: bool) -> [u32; 2] {
        [agents, !agents].map(|agent| self.seats.taken(row(agent)))
    }

    fn limit(
        &self,
        line: &Line,
        ticket: &Ticket,
        [running, others]: [u32; 2],
    ) -> (u32, &'static str) {
        let situation = Situation {
            machine: line.machine.clone(),
            worktree_bytes: line.worktree_bytes,
            cap: self.governance.cap.map_or(DEFAULT_CAP, |cap| cap.saturating_sub(others)),
            ..line.appetites.situation(ticket, running)
        };
        limits::limit(self.governance.mode, &situation)
    }

    /// Counting may be overtaken by another process, so each fixed limit is a row of seats too.
    fn take_seats(&self, ticket: &Ticket) -> io::Result<Result<Vec<FileLock>, Full>> {
        let (cap, name) = (self.governance.cap, provider(ticket));
        let rows = [
            self.governance
                .providers
                .get(name)
                .map(|most| (provider_row(ticket), *most, Full::Provider)),
            cap.map(|cap| ("all".to_owned(), cap, Full::Host)),
            Some((row(ticket.agent).to_owned(), cap.unwrap_or(DEFAULT_CAP), Full::Host)),
        ];
        let mut seats = Vec::new();
        for (row, count, full) in rows.into_iter().flatten() {
            let Some(seat) = self.seats.take(&row, count)? else { return Ok(Err(full)) };
            seats.push(seat);
        }
        Ok(Ok(seats))
    }

    async fn keep_measuring(self: Arc<Self>, folder: PathBuf, launcher: Launcher) {
        let mut last = Instant::now();
        for round in (0..WEIGH_WORKTREE_EVERY).cycle() {
            tokio::time::sleep(MEASURE_EVERY).await;
            let (folder, launcher) = (folder.clone(), launcher.clone());
            let weighs = round == 4 && self.line().appetites.running().next().is_some();
            let measure = move || {
                (
                    Machine::measure(&folder),
                    launcher.usage(),
                    weighs.then(|| worktree_bytes(&folder)).flatten(),
                )
            };
            let Ok((machine, usage, bytes)) = tokio::task::spawn_blocking(measure).await else {
                return;
            };
            let mut line = self.line();
            line.appetites.observe(
                &usage,
                std::mem::replace(&mut last, Instant::now()).elapsed(),
                machine.cores,
            );
            (line.machine, line.worktree_bytes) = (machine, bytes.unwrap_or(line.worktree_bytes));
        }
    }

    pub fn load(&self) -> Load {
        let [agents, checks] = self.taken(true);
        let line = self.line();
        let allowance = |agent: bool, taken: [u32; 2]| {
            // For the next job that waits, or else one like those that run.
            let like = line
                .waiting
                .iter()
                .map(|waiter| &waiter.ticket)
                .chain(line.appetites.running())
                .find(|ticket| ticket.agent == agent);
            let ticket = like.cloned().unwrap_or(Ticket { agent, ..Ticket::default() });
            let (mut limit, mut binding) = self.limit(&line, &ticket, taken);
            if let Some(most) = self.governance.providers.get(provider(&ticket)) {
                let room = most.saturating_sub(self.seats.taken(&provider_row(&ticket)));
                (limit, binding) = (limit, binding).min((taken[0] + room, "the provider's limit"));
            }
            Allowance {
                jobs: row(agent).to_owned(),
                running: taken[0],
                limit,
                binding: binding.to_owned(),
            }
        };
        let allowances =
            vec![allowance(true, [agents, checks]), allowance(false, [checks, agents])];
        // While checks queue up, more agents would only add to them.
        let is_backed_up =
            checks >= allowances[1].limit && line.waiting.iter().any(|waiter| !waiter.ticket.agent);
        let room = if is_backed_up { 0 } else { allowances[0].limit.saturating_sub(agents) };
        Load {
            allowances,
            capacity: agents + checks + room,
            active: agents + checks,
            waiting: line.waiting.len() as u32,
            memory: line.machine.memory.map(|memory| memory.total),
        }
    }
}

/// Which row had no seat.
enum Full {
    Provider,
    Host,
}

/// The kind of agent, which every `cmd:` agent has in common.
fn provider(ticket: &Ticket) -> &str {
    ticket.provider.split('-').next().unwrap_or_default()
}

/// The size of a worktree of the mirror that was used last.
fn worktree_bytes(folder: &std::path::Path) -> Option<u64> {
    let used = |mirror: &PathBuf| {
        fs_err::metadata(mirror.join(mirror::SOURCE)).and_then(|metadata| metadata.modified()).ok()
    };
    let latest = files::children(&folder.join("mirrors")).into_iter().max_by_key(used)?;
    Some(files::size(mirror::worktrees(&latest).first()?).max(1))
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.seats.clear();
        self.governor.line().appetites.remove(self.id);
        self.governor.changed.notify_one();
        self.governor.freed.notify_one();
    }
}
