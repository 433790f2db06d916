//! Graphs of tasks on one machine.
//!
//! It takes `[agents] [bound] [queue] [scale]`, and runs the parts that are named, or all.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use regatta_testkit::World;
use serde_json::Value;

use crate::measure::{cpu_of, megabytes_of_regatta};
use crate::{REGATTA, Result, is_wanted};

type Part = fn() -> Result;

pub fn run(named: &[String]) -> Result {
    let parts: [(&str, Part); 4] =
        [("agents", agents), ("bound", bound), ("queue", queue), ("scale", scale)];
    parts.iter().filter(|(name, _)| is_wanted(name, named)).try_for_each(|(_, part)| part())
}

fn task(id: &str, script: &str, more: &str) -> String {
    format!("[[tasks]]\nid = '{id}'\nprompt = 'Do {id}'\nagents = 'cmd:{script}'\n{more}\n")
}

/// Starts a mission in a new home, with default settings.
fn start(check: &str, tasks: impl Iterator<Item = String>) -> Result<(World, Child)> {
    let world = World::as_shipped(REGATTA);
    world.write("../mission.toml", format!("checks = '{check}'\n{}", tasks.collect::<String>()));
    let mut command = world.command(REGATTA, &["run", "../mission.toml", "--land", "--json"]);
    let result = fs_err::File::create(world.path("result.json"))?.into_file();
    let child = command.stdout(result).stderr(Stdio::null()).spawn()?;
    Ok((world, child))
}

/// Waits for the mission, of whose tasks this many must be done.
fn finish(world: &World, mut child: Child, done: usize) -> Result<Value> {
    child.wait()?;
    let mission: Value = serde_json::from_slice(&fs_err::read(world.path("result.json"))?)?;
    match mission["graph"]["phases"]["TASK_PHASE_DONE"] == done {
        true => Ok(mission),
        false => Err(format!(
            "not {done} tasks were done: {} {}",
            mission["graph"]["phases"], mission["hold"]
        )
        .into()),
    }
}

fn lines(world: &World, mark: &str) -> usize {
    fs_err::read_to_string(world.path("marks").join(mark)).map_or(0, |text| text.lines().count())
}

fn agents() -> Result {
    let script = r#"echo >> "$MARKS/started"; sleep 20; echo > $REGATTA_TASK_ID"#;
    let began = Instant::now();
    let (world, mut child) = start("true", (0..100).map(|at| task(&format!("t{at}"), script, "")))?;
    while lines(&world, "started") < 100 && child.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let (all_running, mut peak) = (began.elapsed(), [0; 2]);
    while child.try_wait()?.is_none() {
        let memory =
            |figure| megabytes_of_regatta("smaps_rollup", figure).map(|megabytes| megabytes as u64);
        peak = peak.max([memory("Pss")?, memory("Rss")?]);
        std::thread::sleep(Duration::from_millis(500));
    }
    let id = finish(&world, child, 100)?["id"].as_str().unwrap_or_default().to_owned();
    let at_once = &world.regatta(&["proof", &id]).json()["proof"]["parallelism"]["peak"];
    println!("100 idle agents: all started after {all_running:.1?}, {at_once} at once");
    println!(
        "  Regatta and its supervisors: {} MB, or {} MB counting shared pages for each process",
        peak[0], peak[1]
    );
    Ok(())
}

/// Four layers of 50, in which each task needs two of the layer before.
fn bound() -> Result {
    const WIDTH: usize = 50;
    for scale in [1, 3] {
        let (mut random, mut ends, mut tasks) =
            (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
        for at in 0..4 * WIDTH {
            let layer = at / WIDTH * WIDTH;
            let needs: Vec<usize> =
                (0..2).filter(|_| layer > 0).map(|_| random.usize(layer - WIDTH..layer)).collect();
            let seconds = scale * random.u64(5..=15);
            ends.push(seconds + needs.iter().map(|need| ends[*need]).max().unwrap_or(0));
            let needs: Vec<String> = needs.iter().map(|need| format!("t{need}")).collect();
            tasks.push(task(
                &format!("t{at}"),
                &format!("sleep {seconds}; echo > t{at}"),
                &format!("needs = {needs:?}\nwrites = 't{at}'"),
            ));
        }
        let (began, least) = (Instant::now(), ends.into_iter().max().unwrap_or(1));
        let (world, child) = start("true", tasks.into_iter())?;
        finish(&world, child, 4 * WIDTH)?;
        let took = began.elapsed().as_secs_f64();
        let (shortest, longest, ratio) = (5 * scale, 15 * scale, took / least as f64);
        println!(
            "200 tasks of {shortest} to {longest} s: {took:.1} s, {ratio:.2} times the longest chain's {least} s"
        );
    }
    Ok(())
}

/// The queue's first checks wait until every winner is in it. `t0` is there early, and `t40` clashes with it.
fn queue() -> Result {
    for (name, verdict, done) in [("all good", "true", 64), ("one bad", "! ls t0 t40", 63)] {
        let queues = r#"echo >> "$MARKS/queue"; until [ -e "$MARKS/go" ]; do sleep 0.1; done"#;
        let check = format!(
            r#"case $REGATTA_TASK_ID in _merge*) {queues};; t*) echo >> "$MARKS/own";; esac; {verdict}"#
        );
        let script = r#"echo >> "$MARKS/started"; until [ -e "$MARKS/all" ]; do sleep 0.5; done; echo > $REGATTA_TASK_ID"#;
        let (world, child) = start(
            &check,
            (0..64).map(|at| task(&format!("t{at}"), script, &format!("writes = 't{at}'"))),
        )?;
        for (awaited, mark) in [("started", "all"), ("own", "go")] {
            regatta_testkit::wait_for(awaited, || (lines(&world, awaited) >= 64).then_some(()));
            std::thread::sleep(Duration::from_secs(2));
            world.mark(mark);
        }
        finish(&world, child, done)?;
        let runs = lines(&world, "queue");
        println!(
            "64 winners, {name}: the queue ran the checks {runs} times, {:.2} for each",
            runs as f64 / 64.0
        );
    }
    Ok(())
}

/// Each task rewrites one of 200 files under a lease, so the repository stays the same size.
fn scale() -> Result {
    let mut each = Vec::new();
    for count in [1000, 10_000] {
        let tasks = (0..count).map(|at| {
            task(
                &format!("t{at}"),
                &format!("echo {at} > f{}", at % 200),
                &format!("writes = 'f{}'", at % 200),
            )
        });
        let (began, before) = (Instant::now(), cpu_of(std::process::id())?[1]);
        let (world, child) = start("true", tasks)?;
        finish(&world, child, count)?;
        let [wall, cpu] = [began.elapsed().as_secs_f64(), cpu_of(std::process::id())?[1] - before]
            .map(|seconds| seconds * 1000.0 / count as f64);
        println!("{count} tasks: {wall:.0} ms and {cpu:.0} ms of CPU for each");
        each.push([wall, cpu]);
    }
    println!(
        "  10,000 to 1,000: {:.2} in time, {:.2} in CPU",
        each[1][0] / each[0][0],
        each[1][1] / each[0][1]
    );
    Ok(())
}
