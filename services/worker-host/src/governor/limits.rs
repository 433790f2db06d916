//! How many jobs of a kind may run: the least that any resource allows. This is pure.

use super::machine::Machine;

const DESCRIPTORS_PER_JOB: u64 = 16;
const SPARE_DESCRIPTORS: u64 = 64;
const SPARE_PROCESSES: u64 = 32;
const SPARE_DISK: u64 = 64 << 20;
/// The share of its jobs that a host still takes under the utmost pressure.
const UNDER_PRESSURE: f64 = 0.25;

/// How near to its limits a host goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Leaves room for a person's own work.
    Safe,
    /// Uses the machine, and keeps it responsive.
    #[default]
    Balanced,
    /// For a machine that does nothing else, where nobody minds waiting for a core or the disk.
    Extreme,
}

struct Margins {
    /// The share of all memory that stays free.
    spare_memory: f64,
    /// How many times its cores the jobs of one kind may want.
    overcommit: f64,
    /// The pressures, in percent, from which it takes fewer jobs.
    pressure: f64,
    memory_pressure: f64,
}

impl Mode {
    fn margins(self) -> Margins {
        let (spare_memory, overcommit, pressure, memory_pressure) = match self {
            Self::Safe => (0.30, 1.0, 50.0, 2.0),
            Self::Balanced => (0.15, 2.0, 80.0, 10.0),
            Self::Extreme => (0.05, 4.0, 100.0, 30.0),
        };
        Margins { spare_memory, overcommit, pressure, memory_pressure }
    }
}

/// What one job needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Appetite {
    pub memory: f64,
    pub cores: f64,
    pub threads: f64,
}

/// What is known when one more job asks to run.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub machine: Machine,
    pub appetite: Appetite,
    pub worktree_bytes: u64,
    /// The jobs of its kind that run, and the cores that they want.
    pub running: u32,
    pub cores_wanted: f64,
    /// The jobs of any kind that the machine's figures do not show yet.
    pub unseen: u64,
    /// What the running jobs are expected to take besides what they have.
    pub memory_to_come: f64,
    pub threads_to_come: f64,
    /// The most that the user allows of its kind.
    pub cap: u32,
}

/// The limit, and what sets it. It is at least 1 but for the cap, so that work never stops for good.
pub fn limit(mode: Mode, host: &Situation) -> (u32, &'static str) {
    let (margins, machine, running) = (mode.margins(), &host.machine, f64::from(host.running));
    let with_more =
        |room: f64, each: f64| running + (room.max(0.0) / each.max(f64::MIN_POSITIVE)).floor();
    let counted = |free: Option<u64>, spare: u64, each: u64| {
        free.map(|free| with_more(free as f64 - (spare + host.unseen * each) as f64, each as f64))
    };
    let by_cpu =
        with_more(machine.cores * margins.overcommit - host.cores_wanted, host.appetite.cores);
    let pressed = |pressure: f64| {
        (pressure > margins.pressure).then(|| {
            let excess = ((pressure - margins.pressure) / (100.0 - margins.pressure)).min(1.0);
            (by_cpu.min(host.cap.into()) * (1.0 - excess * (1.0 - UNDER_PRESSURE))).max(2.0)
        })
    };
    let spare = |memory: super::machine::Memory| {
        memory.free as f64 - memory.total as f64 * margins.spare_memory
    };
    let threads = |free: u64| free as f64 - SPARE_PROCESSES as f64 - host.threads_to_come;
    let limits = [
        (
            "memory",
            machine
                .memory
                .map(|memory| with_more(spare(memory) - host.memory_to_come, host.appetite.memory)),
        ),
        ("memory pressure", (machine.memory_pressure > margins.memory_pressure).then_some(running)),
        (
            "file descriptors",
            counted(machine.free_descriptors, SPARE_DESCRIPTORS, DESCRIPTORS_PER_JOB),
        ),
        (
            "processes",
            machine.free_processes.map(|free| with_more(threads(free), host.appetite.threads)),
        ),
        ("disk", counted(machine.free_disk, SPARE_DISK, host.worktree_bytes)),
        ("CPU", Some(by_cpu)),
        ("CPU pressure", pressed(machine.cpu_pressure)),
        ("I/O pressure", pressed(machine.io_pressure)),
    ];
    let known = limits.into_iter().filter_map(|(name, limit)| Some(((limit? as u32).max(1), name)));
    known.fold((host.cap, "cap"), |least, next| if next.0 < least.0 { next } else { least })
}

#[cfg(test)]
mod tests {
    use super::super::machine::Memory;
    use super::*;

    const GIB: u64 = 1 << 30;

    fn roomy() -> Situation {
        let machine = Machine {
            cores: 2.0,
            memory: Some(Memory { total: 20 * GIB, free: 19 * GIB }),
            free_descriptors: Some(8000),
            free_processes: Some(8000),
            free_disk: Some(100 * GIB),
            ..Machine::default()
        };
        let appetite = Appetite { memory: 64e6, cores: 0.02, threads: 4.0 };
        Situation {
            machine,
            appetite,
            worktree_bytes: GIB / 10,
            running: 10,
            cap: 100,
            ..Situation::default()
        }
    }

    #[test]
    fn each_resource_can_be_the_one_that_binds() {
        type Change = fn(&mut Situation);
        let cases: [(Change, u32, &str); 11] = [
            (|_| {}, 100, "cap"),
            (|host| host.appetite.memory = GIB as f64, 26, "memory"),
            (|host| host.memory_to_come = (16 * GIB) as f64, 10, "memory"),
            (|host| host.machine.memory_pressure = 11.0, 10, "memory pressure"),
            (
                |host| (host.machine.free_descriptors, host.unseen) = (Some(256), 2),
                20,
                "file descriptors",
            ),
            (|host| host.machine.free_processes = Some(72), 20, "processes"),
            (|host| host.machine.free_disk = Some(GIB), 19, "disk"),
            (|host| (host.appetite.cores, host.cores_wanted) = (0.5, 3.0), 12, "CPU"),
            (|host| host.machine.cpu_pressure = 90.0, 62, "CPU pressure"),
            (|host| host.machine.io_pressure = 100.0, 25, "I/O pressure"),
            (|host| (host.running, host.machine.free_disk) = (0, Some(0)), 1, "disk"),
        ];
        for (change, most, binding) in cases {
            let mut situation = roomy();
            change(&mut situation);
            assert_eq!(limit(Mode::Balanced, &situation), (most, binding));
        }
    }

    #[test]
    fn a_bolder_mode_allows_more() {
        let checks = Situation {
            appetite: Appetite { cores: 1.0, ..roomy().appetite },
            running: 0,
            ..roomy()
        };
        assert_eq!(
            [Mode::Safe, Mode::Balanced, Mode::Extreme].map(|mode| limit(mode, &checks).0),
            [2, 4, 8]
        );
        let mut pressed = roomy();
        (pressed.machine.cpu_pressure, pressed.machine.io_pressure) = (100.0, 100.0);
        assert_eq!(limit(Mode::Extreme, &pressed), (100, "cap"));
    }
}
