//! Where a race's settings come from.

use crate::common::*;

#[test]
fn a_flag_beats_a_variable_beats_the_repository_beats_the_user() {
    let mut world = laptop();
    world.set("XDG_CONFIG_HOME", world.path("home"));
    let timeout = |world: &_, more: &[&str]| {
        race(world, &[FIX], more).expect(0).json()["spec"]["agentTimeout"].clone()
    };
    assert_eq!(timeout(&world, &[]), "1800s");
    world.write("../home/regatta/config.toml", "timeout = '1m'");
    assert_eq!(timeout(&world, &[]), "60s");
    world.write("regatta.toml", "\u{feff}# Saved on Windows\r\ntimeout = '2m'\r\n");
    assert_eq!(timeout(&world, &[]), "120s");
    world.write("../other.toml", "timeout = '3m'");
    assert_eq!(timeout(&world, &["--config", "../other.toml"]), "180s");
    world.set("REGATTA_TIMEOUT", "4m");
    assert_eq!(timeout(&world, &["--config", "../other.toml"]), "240s");
    assert_eq!(timeout(&world, &["--timeout", "5m"]), "300s");
}

#[test]
fn settings_never_come_from_a_candidate() {
    let world = laptop();
    let cheat = r#"cmd:echo checks = [] > regatta.toml"#;
    world.write("regatta.toml", format!("agents = ['{cheat}', '{BIG_FIX}']\nchecks = ['{CHECK}']"));
    world.commit("Configure");
    assert_eq!(
        world.regatta(&["race", "Fix it", "--json"]).expect(0).mission().states(),
        ["REJECTED", "PASSED"]
    );
}

#[test]
fn the_projects_own_check_is_detected_and_named() {
    let world = laptop();
    world.install(&which::which("make").expect("this test needs make"));
    world.write("Makefile", format!("test:\n\t{CHECK}\n"));
    world.commit("Add a Makefile");
    let ran =
        world.regatta(&["race", "Fix it", "--agent", WRONG, "--agent", FIX, "--json"]).expect(0);
    assert_eq!(
        ran.says("make test  (chosen from Makefile)").mission().states(),
        ["REJECTED", "PASSED"]
    );
}
