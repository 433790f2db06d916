//! Fan-outs on one machine.
//!
//! It takes `[xargs] [scale]`, and runs the parts that are named, or both.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use regatta_testkit::World;

use crate::measure::{in_turns, megabytes, process};
use crate::{REGATTA, Result, is_wanted};

const ROUNDS: usize = 3;

pub fn run(named: &[String]) -> Result {
    if is_wanted("xargs", named) {
        [2, 8].into_iter().try_for_each(beside_xargs)?;
    }
    if is_wanted("scale", named) { scale() } else { Ok(()) }
}

fn with_items(count: usize) -> World {
    let world = World::as_shipped(REGATTA);
    world.write("../items", (0..count).map(|number| format!("{number}\n")).collect::<String>());
    world
}

fn fanout(world: &World, each: &str, concurrency: usize, more: &[&str]) -> Command {
    let flags = [
        "fanout",
        "--inventory",
        "../items",
        "--execute",
        "--json",
        "--each",
        each,
        "--concurrency",
        &concurrency.to_string(),
    ];
    world.command(REGATTA, &[&flags, more].concat())
}

/// The seconds that it takes, and the megabytes that its own process peaks at.
fn measure(mut command: Command) -> Result<(f64, f64)> {
    let (start, mut peak) = (Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return if status.success() {
                Ok((start.elapsed().as_secs_f64(), peak))
            } else {
                Err(status.to_string().into())
            };
        }
        peak = megabytes(&process(child.id()).join("status"), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn beside_xargs(concurrency: usize) -> Result {
    let sides = in_turns(ROUNDS, |side, _| {
        let world = with_items(100 * concurrency);
        let command = match side {
            0 => {
                let mut xargs = Command::new("xargs");
                xargs.arg("-a").arg(world.path("items"));
                xargs.args(["-n1", "-P", &concurrency.to_string(), "sh", "-c", "sleep 0.1"]);
                xargs
            }
            1 => fanout(&world, "sleep 0.1", concurrency, &["--read-only"]),
            _ => fanout(&world, "sleep 0.1", concurrency, &[]),
        };
        Ok(measure(command)?.0)
    })?;
    let [xargs, shared, own] = sides.map(|side| side.median());
    println!(
        "{concurrency} at once: xargs {xargs:.2} s; one shared tree {:.2} times that; a tree each {:.2}",
        shared / xargs,
        own / xargs
    );
    Ok(())
}

fn scale() -> Result {
    let mut each = Vec::new();
    for count in [10_000, 100_000] {
        let world = with_items(count);
        let (seconds, megabytes) = measure(fanout(&world, "true", 4, &["--read-only"]))?;
        each.push(seconds * 1000.0 / count as f64);
        println!(
            "{count} items: {seconds:.1} s, {:.2} ms each, {megabytes:.0} MB at the peak",
            each[each.len() - 1]
        );
    }
    println!("the cost for each item is {:.2} times as high", each[1] / each[0]);
    Ok(())
}
