//! What containment costs: the sandbox's time for each job, and the secret scan's false alarms.
//!
//! `cargo bench --bench sandbox` measures the first, and with `-- FOLDER…` the second.

#![expect(clippy::print_stdout, reason = "the report is the point")]

use std::path::Path;
use std::time::Instant;

use regatta_secrets::Secrets;
use regatta_testkit::World;

const ROUNDS: usize = 5;
const JOBS: usize = 100;
const SIDES: [(&str, &str, &str); 4] = [
    ("no sandbox", "false", "open"),
    ("the default", "true", "open"),
    ("no network", "true", "none"),
    ("a list of hosts", "true", "crates.io"),
];

fn main() -> std::io::Result<()> {
    let folders: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    if folders.is_empty() {
        sandbox();
    }
    for folder in folders {
        let mut found = Vec::new();
        let files = scan(folder.as_ref(), &mut found)?;
        println!("{folder}: {files} text files, {} with an alarm", found.len());
        found.iter().for_each(|it| println!("  {it}"));
    }
    Ok(())
}

fn sandbox() {
    let mut times = SIDES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (all, (_, confine, network)) in times.iter_mut().zip(SIDES) {
            let mut world = World::as_shipped(env!("CARGO_BIN_EXE_regatta"));
            world.set("REGATTA_CONFINE", confine).set("REGATTA_NETWORK", network);
            world.write("../items", (0..JOBS).map(|it| format!("{it}\n")).collect::<String>());
            let start = Instant::now();
            let args = "fanout --inventory ../items --each true --concurrency 1 --execute";
            world.regatta(&Vec::from_iter(args.split(' '))).expect(0);
            all.push(start.elapsed().as_secs_f64() * 1000.0 / JOBS as f64);
        }
    }
    let medians = times.map(|mut all| {
        all.sort_by(f64::total_cmp);
        all[ROUNDS / 2]
    });
    for ((name, ..), median) in SIDES.iter().zip(medians) {
        println!("{name}: {median:.1} ms for each job, {:+.1} ms", median - medians[0]);
    }
}

/// Counts the text files under a path, and notes each that a candidate could not add.
fn scan(path: &Path, found: &mut Vec<String>) -> std::io::Result<usize> {
    if path.is_symlink() {
        return Ok(0);
    } else if path.is_dir() {
        return fs_err::read_dir(path)?.map(|entry| scan(&entry?.path(), found)).sum();
    }
    let bytes = fs_err::read(path)?;
    if bytes.iter().take(8000).any(|byte| *byte == 0) {
        return Ok(0);
    }
    let first = Secrets::shaped().find(&bytes).next();
    found.extend(first.map(|it| format!("{}: {}", path.display(), it.name)));
    Ok(1)
}
