//! Checking five one-line changes to a Rust project, beside five fresh worktrees that do so at once.

use std::process::Command;

use regatta_testkit::World;

use crate::measure::{in_turns, time};
use crate::{REGATTA, Result};

const MANIFEST: &str = r#"[package]
name = "sample"
edition = "2024"

[dependencies]
regex = "1"
serde_json = "1"
"#;
const MAIN: &str = r#"fn main() {
    let digits = regex::Regex::new("[0-9]+").unwrap().find("number 0").unwrap().as_str();
    println!("{}", serde_json::from_str::<u32>(digits).unwrap());
}
"#;
/// Fails unless the program prints the number that is in its source now, so a stale build cannot pass.
const CHECK: &str = r#"grep -q "number $(cargo run --quiet --offline)\"" src/main.rs"#;
const FRESH: &str = r#"for n in 1 2 3 4 5; do
        git worktree add -q --detach ../fresh/$n
        (cd ../fresh/$n; git apply ../../$n.patch; sh -c "$0") & pids="$pids $!"
    done
    for pid in $pids; do wait $pid; done
    for n in 1 2 3 4 5; do git worktree remove --force ../fresh/$n; done"#;

pub fn run(_: &[String]) -> Result {
    let mut world = World::as_shipped(REGATTA);
    world.set("REGATTA_COPY_ON_WRITE", "false");
    world.set("PATH", std::env::var_os("PATH").unwrap_or_default());
    for (variable, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let usual = dirs::home_dir().unwrap_or_default().join(usual);
        world.set(variable, std::env::var_os(variable).unwrap_or(usual.into()));
    }
    for (name, text) in
        [("Cargo.toml", MANIFEST), ("src/main.rs", MAIN), (".gitignore", "/target\n")]
    {
        world.write(name, text);
    }
    world.sh("cargo generate-lockfile --quiet --offline");
    world.commit("Add a program");

    let mut number = 0;
    let mut side = |side: usize| {
        for patch in 1..=5 {
            number += 1;
            world.write("src/main.rs", MAIN.replace("number 0", &format!("number {number}")));
            world.sh(&format!("git diff > ../{patch}.patch; git checkout -q ."));
        }
        match side {
            0 => time(world.command("sh", &["-ec", FRESH, CHECK])),
            _ => time(race(&world)).and_then(|seconds| all_passed(&world).map(|()| seconds)),
        }
    };
    let first = side(1)?;
    let [fresh, warm] = in_turns(3, |which, _| side(which))?;
    println!("five fresh worktrees: {:.2} s ({})", fresh.median(), fresh.range());
    println!(
        "the first race, with nothing built: {first:.1} s, {:.1} times as fast",
        fresh.median() / first
    );
    println!("Regatta: {:.2} s ({})", warm.median(), warm.range());
    println!("{:.1} times as fast, and no result was stale", fresh.median() / warm.median());
    Ok(())
}

fn race(world: &World) -> Command {
    let mut command = world.command(REGATTA, &["race", "--check", CHECK]);
    command.args((1..=5).map(|patch| format!("--patch=../{patch}.patch")));
    command
}

fn all_passed(world: &World) -> Result {
    let mission = world.regatta(&["show", "--json"]).json();
    let passed = |at: usize| {
        let check = &mission["tasks"][0]["attempts"][at]["scorecard"]["checks"][0];
        check["passed"] == true && check["flaky"] != true && check["reused"] != true
    };
    if (0..5).all(passed) { Ok(()) } else { Err(format!("not all five passed: {mission}").into()) }
}
