//! Prices and reports, and the refusals that come before any agent runs. Runs under a budget are in
//! `agents/budgets.rs`.

use crate::common::*;

#[test]
fn a_budget_that_cannot_hold_is_refused_with_the_reason() {
    let world = world();
    for (agents, flags, words) in [
        (
            &["claude", "codex"][..],
            &["--budget", "1"][..],
            "each attempt would have $0.50, and one call of `codex` needs at least $0.70",
        ),
        (&["claude:haiku"], &["--budget", "$1", "--attempt-budget", "2"], "with $1.00 to spend"),
        (&["claude"], &["--token-budget", "10k"], "at least 62500 tokens"),
        (&["codex:my-own"], &["--budget", "99"], "`my-own` has no price"),
        (&["claude", FIX], &["--budget", "99"], "cannot be held to a budget"),
        (&["claude"], &["--budget", "0"], "more than zero"),
        (&["claude"], &["--budget", "1.0000001"], "--budget"),
    ] {
        race(&world, agents, flags).expect(2).says(words);
    }
    assert_eq!(world.regatta(&["list", "--json"]).json()["missions"], serde_json::json!([]));
}

#[test]
fn users_add_prices_and_a_repository_can_only_lower_their_budget() {
    let world = laptop();
    let terms = || race(&world, &["codex:my-own"], &["--dry-run"]).expect(0).json()["spec"].clone();
    let config = "budget = 9\n[prices.my-own]\ninput = 1\noutput = 2.5\ncontext = '100k'\nmax_output = 10000\n";
    world.write("../home/.config/regatta/config.toml", config);
    world.regatta(&["prices"]).expect(0).says("my-own");
    let first = terms();
    assert_eq!(first["budget"]["share"]["microUsd"], "8000000");

    world.write("regatta.toml", "budget = 500");
    assert_eq!(terms(), first);
    world.write("regatta.toml", "budget = 2");
    world.write("../home/.config/regatta/config.toml", config.replace("2.5", "3"));
    assert_eq!(terms()["budget"]["share"]["microUsd"], "1777777");
    assert_ne!(terms()["priceVersion"], first["priceVersion"]);
}

#[test]
fn what_is_unknown_is_never_shown_as_zero() {
    let world = world();
    world.regatta(&["spend"]).expect(0).says("Nothing has been charged.");
    let mission =
        race(&world, &[FIX, WRONG], &[]).expect(0).says("only the clock bounds").mission();
    let spend = |more: &[&str]| {
        world.regatta(&[&["spend", mission.id(), "--by", "agent,model"], more].concat())
    };
    insta::assert_snapshot!(spend(&[]).expect(0).stdout, @r"
    agent  model    tokens   cost
    cmd    unknown  unknown  unknown

    In all: unknown.
    ");
    insta::assert_snapshot!(spend(&["--csv"]).stdout.replace('\r', ""), @r"
    agent,model,measured_usd,measured_tokens,unknown_charges,assumed_usd,assumed_tokens
    cmd,unknown,unknown,unknown,2,,
    ");
    assert_eq!(
        spend(&["--json"]).json()["total"],
        serde_json::json!({"unknown": 2, "selfReported": false})
    );
    spend(&["--until", "2001-01-01"]).says("Nothing has been charged.");
    spend(&["--since", "yesterday"]).expect(2).says("2026-12-31");
}
