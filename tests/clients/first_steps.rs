//! `init` and `doctor`.

use crate::common::*;

#[test]
fn init_writes_what_it_detects_and_every_line_of_it_is_a_setting() {
    let world = laptop();
    world.write(
        "package.json",
        r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}"#,
    );
    world.write("package-lock.json", "{}");
    world.write(".gitignore", ".env\n");
    world.commit("Add a package");
    world.write(".env", "A=1\n");
    world.write("../bin/codex", "#!/bin/sh\n");
    world.regatta(&["init"]).expect(0).says("echo .env >> .worktreeinclude");
    let written = world.read("regatta.toml");
    let settings: Vec<&str> =
        written.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert_eq!(
        settings,
        [
            r#"agents = ["codex"]"#,
            "escalate = 1",
            r#"checks = ["npm test"]"#,
            r#"setup = "npm ci""#
        ]
    );

    let uncommented = written
        .lines()
        .map(|line| line.strip_prefix("# ").filter(|rest| rest.contains(" = ")).unwrap_or(line));
    let edited = uncommented.collect::<Vec<_>>().join("\n");
    world.write("regatta.toml", &edited);
    race(&world, &[FIX], &["--setup", "true", "--format", "true"]).expect(0);
    world.regatta(&["init"]).expect(2).says("--force");
    assert_eq!(world.read("regatta.toml"), edited);
    world.regatta(&["init", "--force"]).expect(0);
    assert_eq!(world.read("regatta.toml"), written);
}

#[test]
fn doctor_gives_a_remedy_for_each_failure() {
    let world = laptop();
    world.write("../bin/claude", "#!/bin/sh\necho 1.0; test $1 = --version\n");
    world.write(
        "regatta.toml",
        "agents = ['claude', 'codex']\nchecks = ['sleep 2.5', 'echo not yet; false']",
    );
    let report = world.regatta(&["doctor", "--json"]).expect(1).json();
    let failed = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["status"] == "failed");
    let details: Vec<&str> = failed.clone().map(|finding| text(&finding["detail"])).collect();
    assert_eq!(
        details,
        ["1.0, not logged in", "not installed", "`echo not yet; false` fails on the base: not yet"]
    );
    assert!(failed.map(|finding| text(&finding["remedy"])).all(|remedy| !remedy.is_empty()));

    for (settings, complaint) in [
        ("checks = 'nothing-here'", "cannot start"),
        ("checks = 'true'\nsetup = 'false'", "the setup exited with status 1"),
        ("chekcs = []", "did you mean `checks`?"),
    ] {
        world.write("regatta.toml", settings);
        world.regatta(&["doctor"]).expect(1).says(complaint);
    }
    world
        .regatta(&["doctor", "--repo", "../home"])
        .expect(1)
        .says("is not a git repository")
        .says("free at");

    world.write("../bin/claude", "#!/bin/sh\necho 1.0\n");
    world.write("regatta.toml", "checks = 'true'");
    world.regatta(&["doctor"]).expect(0).says("`true` passes on the base").says("Ready to race.");
    fs_err::remove_file(world.path("bin/git")).unwrap();
    world.write("../bin/git", "#!/bin/sh\necho git version 2.30.2\n");
    world.regatta(&["doctor"]).expect(1).says("2.30.2 is too old");
}

#[test]
fn the_doctor_tries_a_races_flags_and_leaves_no_mission_in_the_list() {
    let world = world();
    let doctor = |check: &str, more: &[&str]| {
        world.regatta(
            &[&["doctor", "--agent", FIX, "--setup", "touch ready", "--check", check], more]
                .concat(),
        )
    };
    let ready = doctor("test -e ready", &[]).expect(0).says("`test -e ready` passes on the base");
    assert!(!ready.says("`touch ready` runs").says("was not tried").stdout.contains("codex"));
    doctor("true", &["-n", "17"]).expect(1).says("1 to 16 attempts");
    let failed = doctor("echo it broke; false", &[]).expect(1).stdout;
    let id = failed.split("`regatta logs ").nth(1).unwrap().split('`').next().unwrap();
    world.regatta(&["logs", id]).expect(0).says("it broke");
    world.regatta(&["list"]).expect(0).says("No missions yet");
    world.regatta(&["show"]).expect(2).says("has no mission yet");
}
