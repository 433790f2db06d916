//! How often the pick is right, on patches whose rightness is known. `docs/internals/accuracy.md` has the method.

mod cases;
pub mod escalation;
mod fitting;
mod measure;
mod races;
mod records;
mod selectors;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::PathBuf;

use clap::Parser;
use regatta_proto::{Assurance, Evidence};

use cases::Case;
use measure::{Outcome, Summary};
use selectors::Signal;

/// Ranks labelled patches with Regatta's own scoring, and reports how much of the gap between a
/// random pick and a perfect one that closes.
#[derive(Parser)]
#[command(name = "cargo bench --bench all -- pick")]
struct Args {
    /// JSON Lines: {"id", "repo", "task", "candidates": [{"source", "patch", "resolved"}], "tests": [{"patch"}]}
    cases: PathBuf,
    /// Race the cases that this file names, with their tests: {"id", "repo", "base", "checks"} a line
    #[arg(long, value_name = "FILE")]
    trees: Option<PathBuf>,
    /// Add this agent as the judge. Without --trees it reads the task and the diffs alone
    #[arg(long, value_name = "AGENT")]
    judge: Option<String>,
    /// Keep each race's evidence in this folder, and race only the cases that it lacks
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

pub fn run(words: &[String]) -> crate::Result {
    let args = Args::parse_from([&["pick".to_owned()], words].concat());
    measure(args).map_err(|error| error.to_string().into())
}

fn measure(args: Args) -> Result<(), Box<dyn Error>> {
    let mut cases = cases::read::<Case>(&args.cases)?;
    cases.retain(|case| !case.candidates.is_empty());
    let races = races::Races::new(args.trees.as_deref(), args.judge.clone(), args.keep)?;
    cases.retain(|case| races.covers(case));
    let evidence = cases.iter().map(|case| races.evidence(case)).collect::<Result<Vec<_>, _>>()?;
    let field: Vec<(&Case, &Evidence)> = cases.iter().zip(&evidence).collect();
    let mixed = cases.iter().filter(|case| case.is_mixed()).count();
    if mixed == 0 {
        return Err(
            "no case has both a right and a wrong patch, so there is no gap to close".into()
        );
    }
    let how = if args.trees.is_some() { "with their tests run" } else { "without running code" };
    println!(
        "{} cases {how}; {mixed} have both right and wrong patches. Intervals are 95 % bootstrap.",
        cases.len()
    );

    let outcomes = |right: &dyn Fn(&Case, &Evidence) -> f64| -> Vec<Outcome> {
        field.iter().map(|(case, evidence)| Outcome::of(case, right(case, evidence))).collect()
    };
    let (best, ours) = (selectors::best_source(&cases), outcomes(&selectors::regatta));
    let held_out = fitting::held_out(&field);
    let fitted = cases.iter().zip(&held_out).map(|(case, (_, right))| Outcome::of(case, *right));
    let reading = outcomes(&|case, _| selectors::regatta(case, &races::read(case)));
    println!("\n{:44}{:22}gap closed", "selector", "right");
    for (name, outcomes) in [
        ("random", outcomes(&|case, _| case.share_right(|_| true))),
        ("smallest diff", outcomes(&|case, _| selectors::smallest(case))),
        ("the formula", outcomes(&selectors::formula)),
        (&format!("best agent ({best})"), outcomes(&|case, _| selectors::from_source(case, &best))),
        ("Regatta, reading alone", reading.clone()),
        ("Regatta", ours.clone()),
        ("Regatta, fitted on other repositories", fitted.collect()),
        ("oracle", outcomes(&|case, _| case.best())),
    ] {
        let summary = Summary::of(&outcomes);
        println!("{name:44}{:22}{}", summary.right.show(1), summary.gap.show(0));
    }

    println!("points over reading alone: {}", measure::lead(&ours, &reading).show(0));
    let weights: BTreeMap<_, _> =
        cases.iter().zip(&held_out).map(|(case, (fitted, _))| (&case.repo, fitted)).collect();
    weights.iter().for_each(|(repo, fitted)| println!("without {repo:36}{fitted:?}"));
    by_assurance(&field);
    records::print(&field);

    println!("\n{:44}{:22}points that it adds", "without", "gap closed");
    for signal in Signal::ALL
        .into_iter()
        .filter(|signal| signal.applies(args.trees.is_some(), args.judge.is_some()))
    {
        let without =
            outcomes(&|case, evidence| selectors::regatta(case, &signal.removed_from(evidence)));
        println!(
            "{:44}{:22}{}",
            signal.name(),
            Summary::of(&without).gap.show(0),
            measure::lead(&ours, &without).show(0)
        );
    }

    // A rule that only recognises one generation of agents does well where generations are mixed.
    let pool = |case: &Case| {
        let families: BTreeSet<&str> = case
            .candidates
            .iter()
            .map(|candidate| candidate.source.split('/').next().unwrap_or_default())
            .collect();
        if families.len() == 1 { families.into_iter().collect() } else { "mixed".to_owned() }
    };
    by_group("pool", &cases, &ours, pool);
    by_group("repository", &cases, &ours, |case| case.repo.clone());
    println!("\ngap closed: {:.0} %", Summary::of(&ours).gap.value);
    Ok(())
}

/// Among the cases with both right and wrong patches, which are the hard ones.
fn by_assurance(field: &[(&Case, &Evidence)]) {
    let mut groups: BTreeMap<&str, Vec<Outcome>> = BTreeMap::new();
    for (case, evidence) in field.iter().filter(|(case, _)| case.is_mixed()) {
        let verdict = regatta_scoring::rank(evidence);
        let assurance =
            (!verdict.leader.is_empty()).then(|| verdict.assurance(&verdict.leader, false).0);
        let outcome = Outcome::of(case, selectors::regatta(case, evidence));
        groups.entry(assurance.map_or("no winner", Assurance::name)).or_default().push(outcome);
    }
    println!("\n{:22}{:22}{:22}a random pick", "assurance", "cases that count", "right");
    for (name, outcomes) in groups {
        let Summary { right, random, .. } = Summary::of(&outcomes);
        println!("{name:22}{:<22}{:22}{}", outcomes.len(), right.show(0), random.show(0));
    }
}

fn by_group(kind: &str, cases: &[Case], outcomes: &[Outcome], name: impl Fn(&Case) -> String) {
    let mut groups: BTreeMap<String, Vec<Outcome>> = BTreeMap::new();
    for (case, outcome) in cases.iter().zip(outcomes).filter(|(case, _)| case.is_mixed()) {
        groups.entry(name(case)).or_default().push(*outcome);
    }
    println!("\n{kind:44}{:22}gap closed", "cases that count");
    for (name, outcomes) in groups {
        println!("{name:44}{:<22}{}", outcomes.len(), Summary::of(&outcomes).gap.show(0));
    }
}
