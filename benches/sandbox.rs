//! What containment costs: the sandbox's time for each job, and the secret scan's false alarms.

use std::path::Path;

use regatta_secrets::Secrets;
use regatta_testkit::World;

use crate::measure::{in_turns, time};
use crate::{REGATTA, Result};

const ROUNDS: usize = 5;
const JOBS: usize = 100;
const SIDES: [(&str, &str, &str); 4] = [
    ("no sandbox", "false", "open"),
    ("the default", "true", "open"),
    ("no network", "true", "none"),
    ("a list of hosts", "true", "crates.io"),
];

/// Takes folders of sources.
pub fn alarms(folders: &[String]) -> Result {
    if folders.is_empty() {
        return Err("name the folders to scan".into());
    }
    for folder in folders {
        let mut found = Vec::new();
        let files = scan(folder.as_ref(), &mut found)?;
        println!("{folder}: {files} text files, {} with an alarm", found.len());
        found.iter().for_each(|alarm| println!("  {alarm}"));
    }
    Ok(())
}

pub fn run(_: &[String]) -> Result {
    let sides: [_; SIDES.len()] = in_turns(ROUNDS, |side, _| {
        let (mut world, (_, confine, network)) = (World::as_shipped(REGATTA), SIDES[side]);
        world.set("REGATTA_CONFINE", confine).set("REGATTA_NETWORK", network);
        world.write("../items", (0..JOBS).map(|number| format!("{number}\n")).collect::<String>());
        let args = "fanout --inventory ../items --each true --concurrency 1 --execute";
        Ok(time(world.command(REGATTA, &Vec::from_iter(args.split(' '))))? * 1000.0 / JOBS as f64)
    })?;
    for ((name, ..), side) in SIDES.iter().zip(&sides) {
        let (own, unconfined) = (side.median(), sides[0].median());
        println!("{name}: {own:.1} ms for each job, {:+.1} ms", own - unconfined);
    }
    Ok(())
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
    found.extend(first.map(|secret| format!("{}: {}", path.display(), secret.name)));
    Ok(1)
}
