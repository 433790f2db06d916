//! Small, ordinary races with no judge, each with a winner that any reader would name. They are in
//! `races/`, a file for each language.

use std::collections::BTreeMap;

use regatta_testkit::World;
use serde::Deserialize;

use crate::common::*;

#[derive(Deserialize)]
struct Project {
    check: String,
    files: BTreeMap<String, String>,
    races: Vec<Race>,
}

/// All but the name and the task are shell code.
#[derive(Deserialize)]
struct Race {
    name: String,
    task: String,
    /// Edits the project before the race.
    #[serde(default)]
    before: String,
    right: Vec<String>,
    wrong: Vec<String>,
}

/// No race may go to a wrong candidate that is said to be right, and only those in `misses` may
/// fail to go to a right one: in those, only a reader of the task could tell.
fn run_all(project: &str, world: impl Fn() -> World, misses: &[&str]) {
    let Project { check, files, races } = toml::from_str(project).unwrap();
    let (mut missed, mut overrated, mut report) = (Vec::new(), Vec::new(), String::new());
    for Race { name, task, before, right, wrong } in &races {
        let world = world();
        files.iter().for_each(|(path, text)| world.write(path, text));
        world.sh(before);
        world.commit("Add a project");
        let agents: Vec<String> =
            wrong.iter().chain(right).map(|script| format!("--agent=cmd:{script}")).collect();
        // These projects need nothing installed, and pip is slow to give up with no network.
        let args = ["race", task, "--json", "--setup", "true", "--check", &check]
            .into_iter()
            .chain(agents.iter().map(String::as_str));
        let mission = world.regatta(&args.collect::<Vec<_>>()).mission();

        let place =
            (0..agents.len()).find(|index| mission.attempt(*index)["id"] == mission.winner());
        let is_right = place.map_or(right.is_empty(), |place| place >= wrong.len());
        if !is_right {
            missed.push(name);
            overrated.extend(matches!(mission.assurance(), "tested" | "judged").then_some(name));
            report += &format!("\n{name}\n{}", world.regatta(&["show", mission.id()]).stdout);
        }
    }
    assert!(
        overrated.is_empty() && missed == misses,
        "missed {missed:?}, and was sure of {overrated:?}\n{report}"
    );
}

#[test]
fn in_shell() {
    run_all(include_str!("races/shell.toml"), || laptop_with(&["cmp", "cut", "diff"]), &[]);
}

#[test]
#[ignore = "needs Python in REGATTA_TEST_PYTHON"]
fn in_python() {
    let python = std::env::var("REGATTA_TEST_PYTHON").expect("REGATTA_TEST_PYTHON is not set");
    run_all(
        include_str!("races/python.toml"),
        || laptop_with(&[&format!("{python}3")]),
        &["threshold-not-fee", "receipt-footer", "red-all-cheat"],
    );
}

#[test]
#[ignore = "needs Node.js"]
fn in_javascript() {
    run_all(include_str!("races/javascript.toml"), || laptop_with(&["node"]), &["markdown-nobody"]);
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn in_rust() {
    run_all(include_str!("races/rust.toml"), laptop_with_cargo, &[]);
}
