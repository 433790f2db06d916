//! Fan-outs on one machine. `docs/performance.md` has the method. Linux only.
//!
//! `cargo bench --bench fanout -- [xargs] [scale]` runs the parts that are named, or both.

#![expect(clippy::print_stdout, reason = "the report is the point")]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use regatta_testkit::World;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const REGATTA: &str = env!("CARGO_BIN_EXE_regatta");
const ROUNDS: usize = 3;

fn main() -> Result {
    let named: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let wanted = |part: &str| named.is_empty() || named.iter().any(|it| it == part);
    if wanted("xargs") {
        [2, 8].into_iter().try_for_each(beside_xargs)?;
    }
    if wanted("scale") { scale() } else { Ok(()) }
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
                Ok((start.elapsed().as_secs_f64(), peak / 1000.0))
            } else {
                Err(status.to_string().into())
            };
        }
        let status = fs_err::read_to_string(format!("/proc/{}/status", child.id()))?;
        peak = status
            .split_once("VmHWM:")
            .and_then(|it| it.1.split_whitespace().next()?.parse().ok())
            .unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn beside_xargs(concurrency: usize) -> Result {
    let mut times: [Vec<f64>; 3] = Default::default();
    for _ in 0..ROUNDS {
        let [shared, own] = [(); 2].map(|()| with_items(100 * concurrency));
        let mut xargs = Command::new("xargs");
        xargs.arg("-a").arg(shared.path("items")).args([
            "-n1",
            "-P",
            &concurrency.to_string(),
            "sh",
            "-c",
            "sleep 0.1",
        ]);
        let sides = [
            xargs,
            fanout(&shared, "sleep 0.1", concurrency, &["--read-only"]),
            fanout(&own, "sleep 0.1", concurrency, &[]),
        ];
        for (all, side) in times.iter_mut().zip(sides) {
            all.push(measure(side)?.0);
        }
    }
    let [xargs, shared, own] = times.map(|mut all| {
        all.sort_by(f64::total_cmp);
        all[ROUNDS / 2]
    });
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
