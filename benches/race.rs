//! A race of four instant agents, beside shell scripts that do the same with `git worktree`.
//!
//! `cargo bench --bench race -- FOLDER` copies the files in FOLDER into a fresh repository. The
//! sides take turns within each round, and the ratios are of their medians.

#![expect(clippy::print_stdout, reason = "the report is the point")]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 9;
const REGATTA: &str = env!("CARGO_BIN_EXE_regatta");
const SCRIPT: &str = include_str!("worktrees.sh");

struct Bench {
    root: PathBuf,
    /// The file that each attempt edits.
    file: String,
}

fn main() -> Result<()> {
    let source = std::env::args().skip(1).find(|arg| !arg.starts_with("--"));
    let source = source.ok_or("give a folder of source files; docs/performance.md says which")?;
    let folder = tempfile::tempdir()?;
    let (bench, files) = Bench::new(folder.path(), &fs_err::canonicalize(source)?)?;

    time(bench.race("warm"))?;
    let mut times: [Vec<Duration>; 4] = Default::default();
    for round in 0..ROUNDS {
        let cold = format!("cold-{round}");
        let mut sides = [
            bench.script("in-turn"),
            bench.script("at-once"),
            bench.race(&cold),
            bench.race("warm"),
        ]
        .map(Some);
        for side in (0..sides.len()).map(|turn| (turn + round) % times.len()).collect::<Vec<_>>() {
            times[side].extend(sides[side].take().map(time).transpose()?);
        }
    }

    times.iter_mut().for_each(|side| side.sort());
    let median = |side: usize| times[side][ROUNDS / 2].as_secs_f64();
    println!(
        "{files} files, 4 attempts, {ROUNDS} rounds, {} cores\n",
        std::thread::available_parallelism()?
    );
    println!("{:26}{:>8}{:>16}{:>12}{:>12}", "", "median", "range", "/ in turn", "/ at once");
    for (side, name) in
        ["script, attempts in turn", "script, attempts at once", "regatta, cold", "regatta, warm"]
            .iter()
            .enumerate()
    {
        let range = format!(
            "{:.2} to {:.2}",
            times[side][0].as_secs_f64(),
            times[side][ROUNDS - 1].as_secs_f64()
        );
        let (own, in_turn, at_once) = (median(side), median(0), median(1));
        println!("{name:26}{own:>7.2}s{range:>16}{:>12.2}{:>12.2}", own / in_turn, own / at_once);
    }
    println!(
        "\npeak memory of regatta and its supervisors: {} MB",
        bench.peak_memory()? / 1_000_000
    );
    Ok(())
}

impl Bench {
    fn new(root: &Path, source: &Path) -> Result<(Self, usize)> {
        fs_err::create_dir(root.join("repo"))?;
        let mut bench = Self { root: root.to_owned(), file: String::new() };
        let mut import = bench.command("sh");
        import.arg("-ec").arg(
            r#"cp -R "$0/." .; rm -rf .git; git init -q; git add -A -f; git -c gc.auto=0 commit -qm Import; git gc -q; git ls-files"#,
        );
        let listing =
            String::from_utf8(import.arg(source).stdout(Stdio::piped()).output()?.stdout)?;
        bench.file = listing
            .lines()
            .find(|name| !name.starts_with(['.', '"']))
            .ok_or("the folder has no files")?
            .to_owned();
        Ok((bench, listing.lines().count()))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root.join("repo"))
            .stdout(Stdio::null())
            .env_clear()
            .env("HOME", &self.root);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Bench")
                .env(format!("GIT_{role}_EMAIL"), "bench@example.com");
        }
        command
    }

    fn script(&self, mode: &str) -> Command {
        let mut command = self.command("sh");
        command
            .args(["-c", SCRIPT, "worktrees.sh", mode, &self.file])
            .arg(self.root.join("worktrees"));
        command
    }

    fn race(&self, home: &str) -> Command {
        let agent = format!("cmd:echo \"$REGATTA_JOB_ID\" >> '{}'", self.file);
        let mut command = self.command(REGATTA);
        command.args(["race", "Edit one file", "--agent", &agent, "-n", "4", "--check", "true"]);
        command.env("REGATTA_HOME", self.root.join(home)).stderr(Stdio::null());
        command
    }

    /// The most resident memory that the program's processes hold at once, in a race whose agents
    /// last long enough to be seen together. Pages that they share are counted for each. Linux only.
    fn peak_memory(&self) -> Result<u64> {
        let mut command = self.command(REGATTA);
        command.args([
            "race",
            "Edit one file",
            "--agent",
            "cmd:sleep 1; touch new",
            "-n",
            "4",
            "--check",
            "sleep 1",
        ]);
        let mut race =
            command.env("REGATTA_HOME", self.root.join("memory")).stderr(Stdio::null()).spawn()?;
        let program = fs_err::canonicalize(REGATTA)?;
        let resident = |process: PathBuf| -> Option<u64> {
            fs_err::read_link(process.join("exe")).ok().filter(|exe| *exe == program)?;
            let status = fs_err::read_to_string(process.join("status")).ok()?;
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
        };
        let mut peak_kib = 0;
        while race.try_wait()?.is_none() {
            peak_kib = fs_err::read_dir("/proc")?
                .flatten()
                .filter_map(|entry| resident(entry.path()))
                .sum::<u64>()
                .max(peak_kib);
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(peak_kib * 1024)
    }
}

/// Times a command, after flushing what the one before it wrote.
fn time(mut command: Command) -> Result<Duration> {
    rustix::fs::sync();
    let start = Instant::now();
    let status = command.status()?;
    if status.success() {
        Ok(start.elapsed())
    } else {
        Err(format!("{command:?} failed: {status}").into())
    }
}
