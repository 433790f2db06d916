//! Every benchmark, as one program. `docs/internals/performance.md` has the methods and the figures. Linux only.
//!
//! `cargo bench --bench all` runs those that need no input, and `-- NAME [ARGUMENT…]` runs one.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the report is the point")]

mod builds;
mod claims;
mod cluster;
mod fanout;
mod graph;
mod history;
mod jobs;
mod ledger;
mod measure;
mod pick;
mod proxy;
mod race;
mod sandbox;
mod scale;
mod simulated;
mod soak;
mod sources;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Benchmark = (&'static str, fn(&[String]) -> Result);

const REGATTA: &str = env!("CARGO_BIN_EXE_regatta");
const USUAL: [Benchmark; 14] = [
    ("race", race::small),
    ("large", race::large),
    ("disk", race::disk),
    ("builds", builds::run),
    ("jobs", jobs::run),
    ("ledger", ledger::run),
    ("scale", scale::run),
    ("claims", claims::run),
    ("history", history::run),
    ("cluster", cluster::run),
    ("graph", graph::run),
    ("fanout", fanout::run),
    ("proxy", proxy::run),
    ("sandbox", sandbox::run),
];
const ONLY_BY_NAME: [Benchmark; 4] = [
    ("soak", soak::run),
    ("alarms", sandbox::alarms),
    ("pick", pick::run),
    ("escalate", pick::escalation::run),
];

fn main() -> ExitCode {
    regatta_runtime::transport::install_crypto();
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let known = || USUAL.iter().chain(&ONLY_BY_NAME);
    let chosen: Vec<_> = match words.first() {
        None => USUAL.iter().collect(),
        Some(given) => known().filter(|(name, _)| name == given).collect(),
    };
    if chosen.is_empty() {
        let names = Vec::from_iter(known().map(|(name, _)| *name)).join(", ");
        eprintln!("There is no benchmark `{}`. There are: {names}.", words[0]);
        return ExitCode::from(2);
    }
    let mut status = ExitCode::SUCCESS;
    for (name, run) in chosen {
        println!("\n== {name}");
        // Fixtures panic, as when a server is not installed, and that need not stop the others.
        let outcome = std::panic::catch_unwind(|| run(words.get(1..).unwrap_or_default()));
        if let Err(error) = outcome.unwrap_or_else(|_| Err("see above".into())) {
            eprintln!("{name} was not measured: {error}");
            status = ExitCode::FAILURE;
        }
    }
    status
}

/// Whether a benchmark's part is named, or none is.
fn is_wanted(part: &str, named: &[String]) -> bool {
    named.is_empty() || named.iter().any(|name| name == part)
}
