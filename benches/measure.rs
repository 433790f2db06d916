//! Taking turns, and reading what processes use.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::{REGATTA, Result};

/// Figures of one kind, in order.
pub struct Figures(Vec<f64>);

impl Figures {
    pub fn new(mut all: Vec<f64>) -> Self {
        all.sort_by(f64::total_cmp);
        Self(all)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent / 100).min(self.0.len() - 1)]
    }

    pub fn range(&self) -> String {
        format!("{:.2} to {:.2}", self.percentile(0), self.percentile(100))
    }
}

/// Measures each side once in each round, with another one first each time.
pub fn in_turns<const SIDES: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize, usize) -> Result<f64>,
) -> Result<[Figures; SIDES]> {
    let mut all = [const { Vec::new() }; SIDES];
    for round in 0..rounds {
        for side in (0..SIDES).map(|turn| (turn + round) % SIDES) {
            all[side].push(measure(side, round)?);
        }
    }
    Ok(all.map(Figures::new))
}

/// The seconds that a command takes, after what was written before it is flushed. It must succeed.
pub fn time(mut command: Command) -> Result<f64> {
    rustix::fs::sync();
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output()?;
    match output.status.success() {
        true => Ok(start.elapsed().as_secs_f64()),
        false => Err(format!("a side failed: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

pub fn process(id: u32) -> PathBuf {
    format!("/proc/{id}").into()
}

/// A figure of a process's `status` or `smaps_rollup`, in megabytes.
pub fn megabytes(file: &Path, figure: &str) -> Option<f64> {
    let text = fs_err::read_to_string(file).ok()?;
    let kibibytes = text.split_once(&format!("\n{figure}:"))?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// Its sum over all of Regatta's processes.
pub fn megabytes_of_regatta(file: &str, figure: &str) -> Result<f64> {
    let program = fs_err::canonicalize(REGATTA)?;
    let processes = fs_err::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let own = processes
        .filter(|process| fs_err::read_link(process.join("exe")).is_ok_and(|exe| exe == program));
    Ok(own.filter_map(|process| megabytes(&process.join(file), figure)).sum())
}

/// The CPU seconds of a process, and those of its children that have ended. See proc_pid_stat(5).
pub fn cpu_of(id: u32) -> Result<[f64; 2]> {
    let stat = fs_err::read_to_string(process(id).join("stat"))?;
    let fields = Vec::from_iter(stat.rsplit_once(") ").unwrap_or_default().1.split(' '));
    Ok([seconds(&fields[11..13])?, seconds(&fields[13..15])?])
}

/// The CPU seconds that the whole machine has been busy for. See proc_stat(5).
pub fn cpu_of_machine() -> Result<f64> {
    let stat = fs_err::read_to_string("/proc/stat")?;
    let fields = Vec::from_iter(stat.split_whitespace().skip(1).take(7));
    Ok(seconds(&fields[..3])? + seconds(&fields[5..])?)
}

fn seconds(ticks: &[&str]) -> Result<f64> {
    let sum: f64 =
        ticks.iter().map(|figure| figure.parse::<f64>()).sum::<std::result::Result<_, _>>()?;
    Ok(sum / rustix::param::clock_ticks_per_second() as f64)
}

/// The megabytes of disk that a folder takes, without what is mounted in it.
pub fn disk_of(folder: &Path) -> Result<f64> {
    let printed = String::from_utf8(Command::new("du").arg("-skx").arg(folder).output()?.stdout)?;
    Ok(printed.split('\t').next().unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6)
}
