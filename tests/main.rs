//! End-to-end tests through the binary, linked as one program.

#![expect(clippy::unwrap_used, reason = "helpers fail their test by panicking")]

mod access;
mod agents;
mod api;
mod approvals;
mod assurance;
mod bad_input;
mod candidates;
mod cluster;
mod common;
mod console;
mod conveniences;
mod custom_agents;
mod database;
mod decisions;
mod delivery;
mod directions;
mod disk;
mod docs;
mod evidence;
mod fanout;
mod faults;
mod filters;
mod first_steps;
mod gate;
mod governor;
mod graph;
mod isolation;
mod judge;
mod landing;
mod launcher;
mod leases;
mod ledger;
mod lfs;
mod limits;
mod mcp;
mod merge_queue;
mod misbehaviour;
mod mission_file;
mod notifications;
mod overlays;
mod picking;
mod pool;
mod pulls;
mod race;
mod races;
mod ready;
mod recipes;
mod recovery;
mod repositories;
mod results;
mod rounds;
mod runners;
mod sandbox;
mod secrets;
mod settings;
mod spending;
mod submodules;
mod tend;
mod terminal;
mod traces;
mod upgrade;

#[test]
fn every_file_is_linked() {
    for entry in fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if let Some(module) = name.strip_suffix(".rs").filter(|module| *module != "main") {
            assert!(
                include_str!("main.rs").contains(&format!("mod {module};")),
                "tests/{name} is not in tests/main.rs"
            );
        }
    }
}
