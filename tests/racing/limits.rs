//! Input past a stated limit is refused, under a cap on memory and on processor time.

use regatta_testkit::{Ran, Running, World};

use crate::common::*;

fn capped(world: &World, args: &[&str]) -> Ran {
    let script = r#"ulimit -d 1000000; ulimit -t 20; exec "$0" "$@""#;
    Running::start(
        world.command("sh", &[&["-c", script, world.program().to_str().unwrap()], args].concat()),
    )
    .finish()
}

#[test]
fn files_that_are_too_large_too_deep_or_too_many_are_refused() {
    let world = laptop();
    let deep =
        |open: &str, close: &str| format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
    world.write("../deep.toml", format!("checks = {}", deep("[", "]")));
    world.write("../deep.json", format!(r#"[{{"id": 1, "a": {}}}]"#, deep("[", "]")));
    world.write("../wide.json", format!(r#"[{{"id": 1, "a": "{}"}}]"#, "x".repeat(70_000)));
    world.write("../many.txt", (0..20_001).map(|id| format!("{id}\n")).collect::<String>());
    let each = |file| vec!["fanout", "--each", "true", "--inventory", file];
    for (args, words) in [
        (vec!["race", "--task-file", "/dev/zero", "--agent", FIX], "limit of 2 MiB"),
        (vec!["race", "--patch", "/dev/zero"], "limit of 32 MiB"),
        (vec!["race", "x", "--config", "/dev/zero"], "limit of 1 MiB"),
        (vec!["run", "/dev/zero"], "limit of 8 MiB"),
        (vec!["run", "../deep.toml"], "deep.toml:1: "),
        (each("/dev/zero"), "limit of 256 MiB"),
        (vec!["fanout", "--each", "true", "--from-command", "yes"], "limit of 256 MiB"),
        (each("../deep.json"), "deep.json:1: "),
        (each("../wide.json"), "64 KiB for an item"),
        (
            [each("../many.txt"), vec!["--recipe", "migrate", "--check", "true"]].concat(),
            "at most 20000 items",
        ),
    ] {
        capped(&world, &args).expect(2).says(words);
    }
}

#[test]
fn an_agents_endless_line_or_deep_result_costs_only_its_own_attempt() {
    let world = laptop();
    let deep = r#"cmd:{ printf '{"status": "done", "findings": '; yes [ | head -n 200000; } > "$REGATTA_RESULT""#;
    let mission = capped(
        &world,
        &race_args(&[deep, "cmd:head -c 99000000 /dev/zero | tr '\\0' x; false", FIX], &[]),
    );
    assert_eq!(
        mission.expect(0).says("structured result is not valid").mission().states(),
        ["FAILED", "FAILED", "PASSED"]
    );
}
