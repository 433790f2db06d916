//! Races of instant agents, beside a shell script that does the same with `git worktree`.

use std::process::{Command, Stdio};
use std::time::Duration;

use regatta_testkit::{World, on_xfs};

use crate::measure::{Figures, disk_of, in_turns, megabytes_of_regatta, time};
use crate::sources::{self, EDITED};
use crate::{REGATTA, Result};

const SCRIPT: &str = include_str!("worktrees.sh");
const FILES: usize = 7000;

/// Takes a folder of sources in place of made-up ones.
pub fn small(folder: &[String]) -> Result {
    let world = repository(folder)?;
    time(race(&world, "warm", 4))?;
    time(plain(race(&world, "warm-plain", 4)))?;
    let sides = in_turns(5, |side, round| {
        let cold = format!("cold-{side}-{round}");
        time(match side {
            0 => script(&world, "in-turn"),
            1 => script(&world, "at-once"),
            2 => race(&world, &cold, 4),
            3 => race(&world, "warm", 4),
            4 => plain(race(&world, &cold, 4)),
            _ => plain(race(&world, "warm-plain", 4)),
        })
    })?;
    let names =
        ["script, in turn", "script, at once", "cold", "warm", "cold, plain", "warm, plain"];
    report(names, &sides, "times as fast as the first two", |own| {
        [0, 1].map(|side| sides[side].median() / own)
    });
    println!("{}; {}", kind_of_worktrees(&world, "warm"), peak_memory(&world)?);
    Ok(())
}

pub fn large(_: &[String]) -> Result {
    let (small, large) = (sources::generated(FILES)?, sources::generated(10 * FILES)?);
    let command = |side: usize| match side {
        0 => script(&large, "at-once"),
        1 => race(&small, "warm", 4),
        2 => race(&large, "warm", 4),
        3 => plain(race(&small, "warm-plain", 4)),
        _ => plain(race(&large, "warm-plain", 4)),
    };
    for side in [1, 2, 3, 4, 1, 2, 3, 4] {
        time(command(side))?;
    }
    let sides = in_turns(3, |side, _| time(command(side)))?;
    let names = ["script at once, 70,000", "7,000", "70,000", "7,000, plain", "70,000, plain"];
    report(names, &sides, "times as fast as the script", |own| [sides[0].median() / own]);
    let growth = |small: usize| sides[small + 1].median() / sides[small].median();
    println!("ten times the files take {:.2} times as long, or {:.2} plain", growth(1), growth(3));
    println!("{}", kind_of_worktrees(&large, "warm"));
    Ok(())
}

pub fn disk(folder: &[String]) -> Result {
    let world = repository(folder)?;
    time(sixteen_worktrees(&world, "worktrees"))?;
    let theirs = disk_of(&world.path("worktrees"))? + disk_of(&world.path("repo/.git/worktrees"))?;
    println!("16 worktrees of git's: {theirs:.0} MB");
    time(race(&world, "default", 16))?;
    time(plain(race(&world, "plain", 16)))?;
    for home in ["default", "plain"] {
        let (own, kind) = (disk_of(&world.path(home))?, kind_of_worktrees(&world, home));
        println!(
            "the whole home after 16 attempts: {own:.0} MB, {:.2} of that; {kind}",
            own / theirs
        );
    }
    on_xfs(&world.path("xfs"), || clones(&world))
}

/// `du` counts a shared block for each file, so this goes by the disk's free space.
fn clones(world: &World) -> Result {
    let free = || {
        rustix::fs::sync();
        // XFS frees a deleted file's blocks a little later.
        std::thread::sleep(Duration::from_secs(2));
        rustix::fs::statvfs(world.path("xfs"))
            .map(|disk| (disk.f_bavail * disk.f_frsize) as f64 / 1e6)
    };
    let mut theirs = None;
    for (name, command) in [
        ("16 worktrees of git's", sixteen_worktrees(world, "xfs/worktrees")),
        ("16 attempts in clones", race(world, "xfs/clones", 16)),
        ("16 attempts in plain folders", plain(race(world, "xfs/plain", 16))),
    ] {
        let (before, seconds) = (free()?, time(command)?);
        let taken = before - free()?;
        let share = taken / *theirs.get_or_insert(taken);
        println!("on XFS, {name}: {taken:.0} MB, {share:.2} of git's, in {seconds:.1} s");
    }
    Ok(())
}

fn sixteen_worktrees(world: &World, folder: &str) -> Command {
    let add = "for n in 1 2 3 4; do for m in 1 2 3 4; do git worktree add -q --detach ../$0/$n$m; done; done";
    world.command("sh", &["-ec", add, folder])
}

fn repository(folder: &[String]) -> Result<World> {
    folder.first().map_or_else(|| sources::generated(FILES), |folder| sources::copied(folder))
}

fn script(world: &World, mode: &str) -> Command {
    let mut command = world.command("sh", &["-c", SCRIPT, "worktrees.sh", mode, EDITED]);
    command.arg(world.path("worktrees"));
    command
}

fn race(world: &World, home: &str, attempts: usize) -> Command {
    let (agent, attempts) = (format!("cmd:echo $REGATTA_JOB_ID >> {EDITED}"), attempts.to_string());
    let args = ["race", "Edit one file", "--agent", &agent, "-n", &attempts, "--check", "true"];
    let mut command = world.command(REGATTA, &args);
    command.env("REGATTA_HOME", world.path(home));
    command
}

/// As it runs for a user who can neither mount nor clone.
fn plain(mut command: Command) -> Command {
    command.env("REGATTA_COPY_ON_WRITE", "false");
    command
}

fn kind_of_worktrees(world: &World, home: &str) -> &'static str {
    match world.sh(&format!("ls ../{home}/host/mirrors/*/")).contains("layers") {
        true => "worktrees were overlays",
        false => "worktrees were plain folders",
    }
}

fn report<const SIDES: usize, const RATIOS: usize>(
    names: [&str; SIDES],
    sides: &[Figures; SIDES],
    heading: &str,
    ratios: impl Fn(f64) -> [f64; RATIOS],
) {
    println!("{:24}{:>8}{:>16}  {heading}", "", "median", "range");
    for (name, side) in names.iter().zip(sides) {
        let ratios = ratios(side.median()).map(|ratio| format!("{ratio:8.1}")).concat();
        println!("{name:24}{:>7.2}s{:>16}{ratios}", side.median(), side.range());
    }
}

/// In a race whose agents last long enough to be seen together. Shared pages count for each process.
fn peak_memory(world: &World) -> Result<String> {
    let args =
        ["race", "Wait", "--agent", "cmd:sleep 1; touch new", "-n", "4", "--check", "sleep 1"];
    let mut race =
        world.command(REGATTA, &args).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0.0;
    while race.try_wait()?.is_none() {
        peak = megabytes_of_regatta("status", "VmHWM")?.max(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(format!("Regatta and its supervisors peak at {peak:.0} MB"))
}
