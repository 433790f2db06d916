//! Worktrees that are ready to run: included files, the setup, build folders and ports.

use std::path::Path;

use regatta_testkit::World;

use crate::common::*;

const INSTALL: &str = r#"echo run >> "$MARKS/setups"; mkdir -p deps; cp deps.lock deps/lib"#;

fn with_lockfile() -> World {
    let world = laptop();
    world.write("deps.lock", "one\n");
    world.commit("Add a lockfile");
    world
}

/// A race of one agent, and how often the setup has run in all.
fn setups_after(world: &World, agent: &str, more: &[&str], status: i32) -> usize {
    race(world, &[agent], more).expect(status);
    world.await_mark("setups").len()
}

#[test]
fn included_files_reach_every_job_and_no_candidate_or_ledger() {
    let world = world();
    world.write(".gitignore", ".env\nconfig/\n*.ignored\n");
    world.write(".worktreeinclude", "\u{feff}# Secrets\r\n.env\r\nconfig/\r\nuntracked");
    world.commit("Include some files");
    world.write("../shared.env", "s3cret\n");
    world.sh("ln -s ../shared.env .env; touch untracked other.ignored");
    world.write("config/-a b/run", "#!/bin/sh\n");
    let has_them =
        "grep -q s3c.et .env && config/*/run && ! test -e untracked && ! test -e other.ignored";
    let agent = format!(
        "cmd:{has_them} && echo right > answer; echo changed > .env; echo '!*' > .gitignore; git add -Af"
    );
    let check = format!("{CHECK} && {has_them}");
    let mission = race(&world, &[&agent], &["--check", &check, "--setup", "test -e .env"])
        .expect(0)
        .mission();
    assert_eq!(
        (mission.changed(&world), world.read(".env")),
        (vec![".gitignore".into(), "answer".into()], "s3cret\n".into())
    );
    world.sh("mkdir -p ../state/ledger; ! grep -r s3cret ../state/ledger");

    world.sh("git commit -q --allow-empty -m Moved");
    world.regatta(&["land", mission.id()]).expect(0).says("merged and checked again");
}

#[test]
fn an_included_file_a_setups_file_or_a_program_stays_out_under_any_name() {
    let world = world();
    world.write("config/app", "x\n");
    world.write(".gitignore", "config/*.local\n");
    world.write(".worktreeinclude", "*.local\n");
    world.commit("Add settings");
    world.write("config/db.local", "password\n");
    let agent =
        format!("{FIX}; git mv config settings; cp settings/db.local backup; cp /bin/sh program");
    let ran = race(&world, &[&agent], &["--setup", "echo built > config/out.local"]).expect(0);
    let ran = ran
        .says("under other names: backup, settings/db.local, settings/out.local")
        .says("compiled code: program");
    assert_eq!(ran.mission().changed(&world), ["answer", "config/app", "settings/app"]);
}

#[test]
fn a_link_to_the_checkouts_packages_does_not_lead_back_to_its_sources() {
    let world = laptop();
    world.write("packages/lib/value", "wrong\n");
    world.write(".gitignore", "node_modules/\n");
    world.commit("Add a workspace");
    world.write("node_modules/other/index", "x\n");
    world.sh("mkdir node_modules/@my; ln -s ../../packages/lib node_modules/@my/lib");
    let setup = format!("ln -s {} node_modules", world.path("repo/node_modules").display());
    let more = [
        "--setup",
        &setup,
        "--check",
        "cat node_modules/other/index && grep -q right node_modules/@my/lib/value",
    ];
    let mission = race(&world, &["cmd:echo right > packages/lib/value"], &more).expect(0).mission();
    assert_eq!(mission.changed(&world), ["packages/lib/value"]);
}

#[test]
fn a_candidates_link_does_not_lead_an_included_file_elsewhere() {
    let world = world();
    world.write(".worktreeinclude", "*.ignored\n");
    world.write("config/a.ignored", "x\n");
    world.sh(r#"git checkout -qb link; mv config ../config; ln -s "$MARKS" config; echo right > answer; git add config answer
        git commit -qm Link; git checkout -q main; mv ../config config"#);
    race(&world, &[], &["--branch", "link"]).expect(0);
    assert!(!world.path("marks/a.ignored").exists());
}

#[test]
fn the_setup_runs_again_only_when_its_inputs_change() {
    let mut world = with_lockfile();
    let setup = [
        "--setup",
        INSTALL,
        "--check",
        "grep -q right answer && grep -qf deps.lock deps/lib && mkdir deps/cache",
    ];
    assert_eq!(setups_after(&world, BIG_FIX, &setup, 0), 1);
    world.write("source", "x\n");
    world.commit("Change a source");
    assert_eq!(setups_after(&world, FIX, &setup, 0), 1);
    assert_eq!(setups_after(&world, &format!("{FIX}; echo two > deps.lock"), &setup, 0), 2);
    assert_eq!(setups_after(&world, FIX, &setup, 0), 3);
    world.set("REGATTA_SETUP_INPUTS", "answer");
    assert_eq!(setups_after(&world, FIX, &setup, 0), 5);
}

#[test]
fn what_an_agent_does_to_the_setups_files_helps_nobody() {
    let world = with_lockfile();
    let more = ["--setup", INSTALL, "--check", "grep -rq right deps"];
    assert_eq!(setups_after(&world, "cmd:touch notes; echo right > deps/lib", &more, 1), 2);
    assert_eq!(setups_after(&world, "cmd:touch notes; echo right > deps/a.ignored", &more, 1), 2);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a setup reads")]
fn a_setup_that_builds_from_the_sources_is_never_stale() {
    let world = world();
    world.write("parts/a", "x\n");
    world.commit("Add a folder");
    let more = ["--setup", "cat answer parts/* > built", "--check", "grep -q right built"];
    for agent in [FIX, "cmd:echo right > parts/b"] {
        race(&world, &[agent], &more).expect(0);
        race(&world, &["cmd:touch notes"], &more).expect(1);
    }
}

#[test]
fn neither_a_link_nor_an_old_date_nor_git_hides_a_change_from_a_setup_or_a_build() {
    let make = "mkdir -p build; test -e build/out && ! test input -nt build/out || cp -L input build/out; cat build/out";
    for (setup, check, agent) in [
        ("cat link > input", "cat input", "cmd:ln -sf answer link"),
        ("cat $(git ls-files parts | tail -1) > input", "cat input", "cmd:cp answer parts/z"),
        ("git show HEAD:parts/a > input", "cat input", "cmd:cp answer parts/a"),
        (
            "cat parts/a > input; ! test -e parts/b || cat parts/b > input",
            "cat input",
            "cmd:cp answer parts/b",
        ),
        ("true", &make.replace("input", "link"), "cmd:ln -sf answer link"),
        ("cp parts/a input; touch -t 200001010000 input", make, "cmd:cp answer parts/a"),
    ] {
        let mut world = laptop();
        world.set("REGATTA_BUILD_FOLDERS", "build");
        world.write("parts/a", "right\n");
        world.sh("ln -s parts/a link; git add -A; git commit -qm Link");
        let check = format!("{{ {check}; }} | grep -q right");
        race(&world, &["cmd:touch notes"], &["--setup", setup, "--check", &check]).expect(0);
        race(&world, &[agent], &["--setup", setup, "--check", &check]).expect(1);
    }
}

#[test]
fn neither_the_setups_links_nor_the_byproducts_of_checks_is_captured() {
    let world = laptop();
    world.write(".gitignore", "modules/\n");
    world.commit("Ignore a folder");
    let check = format!("mkdir -p reports; touch reports/run.xml .coverage; {CHECK}");
    let agent = format!(
        "{FIX}; {check}; touch reports/mine; mkdir -p a/env; touch a/env/pyvenv.cfg a/env/x"
    );
    let mission =
        race(&world, &[&agent], &["--setup", r#"ln -s "$MARKS" modules"#, "--check", &check])
            .expect(0)
            .mission();
    assert_eq!(mission.changed(&world), ["answer", "reports/mine"]);
}

#[test]
fn a_named_build_folder_stays_warm_and_is_never_stale() {
    let mut world = laptop();
    world.set("REGATTA_BUILD_FOLDERS", "./build/");
    world.write("library", "x\n");
    // Compares whole seconds, as some tools do.
    let make = r#"mkdir -p build; for file in answer library; do
        test -e build/$file && test $(date -r $file +%s) -le $(date -r build/$file +%s) || { cp $file build; echo $file >> "$MARKS/built"; }; done"#;
    world.write("make", make);
    world.commit("Add a build");
    let check = ["--check", "sh make && grep -q right build/answer"];
    race(&world, &[FIX], &check).expect(0);
    for agent in [
        "cmd:echo still > answer; touch -t 200001010000 answer",
        "cmd:touch notes; sh make; echo right > build/answer; touch -t 209901010000 build/answer",
    ] {
        assert_eq!(race(&world, &[agent], &check).expect(1).mission().states(), ["REJECTED"]);
    }
    assert_eq!(race(&world, &[FIX], &check).expect(0).mission().changed(&world), ["answer"]);
    // Once for the checks, and once by the agent.
    assert_eq!(world.await_mark("built").iter().filter(|file| *file == "library").count(), 2);
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn cargo_builds_warm_and_apart_whatever_its_target_folder_is() {
    for setting in ["variable", "config"] {
        let mut world = laptop();
        let toolchain = Path::new(env!("CARGO")).parent().unwrap();
        ["cargo", "rustc"].iter().for_each(|tool| world.install(&toolchain.join(tool)));
        ["cc", "ld", "as"].iter().for_each(|tool| world.install(&which::which(tool).unwrap()));
        let shared = world.path("marks/target");
        if setting == "variable" {
            world.set("CARGO_TARGET_DIR", &shared).set("REGATTA_ENV", "MARKS,CARGO_TARGET_DIR");
        } else {
            world.write("../home/.cargo/config.toml", format!("build.target-dir = {shared:?}"));
        }
        world.write(
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep.path = 'dep'",
        );
        world.write("dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2021'");
        world.write("dep/src/lib.rs", "");
        world.write("src/main.rs", r#"fn main() { print!("{}", include_str!("../answer")) }"#);
        world.commit("Add a program");
        let check = ["--check", "cargo build --offline; target/debug/app | grep -q right"];
        let mission = race(&world, &[FIX, WRONG], &check).expect(0).mission();
        assert_eq!(
            (mission.states(), mission.changed(&world)),
            (vec!["PASSED", "REJECTED"], vec!["answer".into()])
        );
        let mission =
            race(&world, &["cmd:echo broken > src/main.rs", FIX], &check).expect(0).mission();
        assert_eq!(mission.states(), ["REJECTED", "PASSED"]);
        let log = world.regatta(&["logs", mission.id(), "cmd-2"]).says("Compiling app").stdout;
        assert!(!log.contains("Compiling dep") && !shared.exists(), "{log}");

        let script = r#"fn main() { let _ = std::fs::copy("answer", std::env::var("OUT_DIR").unwrap() + "/answer"); }"#;
        world.write("build.rs", script);
        world.write(
            "src/main.rs",
            r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/answer"))) }"#,
        );
        world.write("answer", "right\n");
        world.commit("Go through a build script");
        race(&world, &["cmd:touch notes"], &check).expect(0);
        race(&world, &["cmd:rm answer"], &check).expect(1);
    }
}

#[test]
#[ignore = "needs Python with pip and setuptools in REGATTA_TEST_PYTHON"]
fn an_editable_install_of_the_checkout_imports_the_candidate() {
    let python = std::env::var("REGATTA_TEST_PYTHON").expect("REGATTA_TEST_PYTHON is not set");
    // Setuptools uses a path file for the first, and an import hook for the second.
    for (package, layout) in [
        ("src/app", ""),
        ("lib/code", "[tool.setuptools]\npackage-dir = { app = 'lib/code' }\npackages = ['app']"),
    ] {
        let mut world = laptop();
        world.write("pyproject.toml", format!("[project]\nname = 'app'\nversion = '1'\n{layout}"));
        world.write(&format!("{package}/__init__.py"), "from app.value import VALUE\n");
        world.write(&format!("{package}/value.py"), "VALUE = 'wrong'\n");
        world.write(".gitignore", ".venv\n*.egg-info\n");
        world.commit("Add a package");
        world.sh(&format!(
            "{python} -m venv --without-pip .venv; {python} -m pip install -q --no-index --no-build-isolation --prefix .venv -e ."
        ));
        world.set(
            "PATH",
            format!("{}:{}", world.path("repo/.venv/bin").display(), world.path("bin").display()),
        );
        world.write(&format!("{package}/value.py"), "VALUE = 'right'\n");
        let agents = [
            format!("cmd:sed -i s/wrong/right/ {package}/value.py"),
            format!("cmd:rm {package}/value.py"),
            format!("cmd:rm -r {package}"),
        ];
        let check = ["--check", r#"cd / && python -c 'import app; assert app.VALUE == "right"'"#];
        let mission =
            race(&world, &[&agents[0], &agents[1], &agents[2], FIX], &check).expect(0).mission();
        assert_eq!(mission.states(), ["PASSED", "REJECTED", "REJECTED", "REJECTED"], "{package}");
    }
}

#[test]
fn the_checkouts_own_scripts_on_the_path_are_the_candidates() {
    let mut world = laptop();
    world.write("scripts/verdict", "#!/bin/sh\nexit 1\n");
    world.commit("Add a script");
    world.set(
        "PATH",
        format!("{}:{}", world.path("repo/scripts").display(), world.path("bin").display()),
    );
    race(&world, &["cmd:echo '#!/bin/sh' > scripts/verdict"], &["--check", "verdict"]).expect(0);
}

#[test]
fn jobs_at_once_have_their_own_ports_and_temporary_folders() {
    let world = laptop();
    let agent = r#"cmd:test $PORT = $REGATTA_PORT && test -w "$TMPDIR" && echo $PORT $REGATTA_PORT_COUNT $TMPDIR >> "$MARKS/seen" &&
        until [ $(wc -l < "$MARKS/seen") = 6 ]; do sleep 0.05; done; echo right > answer"#;
    for running in start_races(&world, 2, &[agent], &["-n", "3"]) {
        running.finish().expect(0);
    }
    let (mut ports, mut folders) =
        (std::collections::HashSet::new(), std::collections::HashSet::new());
    for line in world.await_mark("seen") {
        let [first, count, folder] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        ports.extend((first.parse::<u16>().unwrap()..).take(count.parse().unwrap()));
        assert!(folders.insert(folder.to_owned()) && !Path::new(folder).exists());
    }
    assert_eq!(ports.len(), 6 * 19);
}

#[test]
fn a_dependency_is_compiled_once_and_each_candidate_is_still_built_from_its_own_source() {
    let mut world = laptop_with_cargo();
    let script = r#"fn main() {
        let mut runs = std::fs::File::options().create(true).append(true).open(env!("MARKS").to_owned() + "/compiled").unwrap();
        std::io::Write::write_all(&mut runs, b"once\n").unwrap();
    }"#;
    for (name, text) in [
        (
            "../vendor/shared/Cargo.toml",
            "[package]\nname = 'shared'\nversion = '1.0.0'\nedition = '2021'\n",
        ),
        ("../vendor/shared/.cargo-checksum.json", r#"{"files": {}}"#),
        ("../vendor/shared/build.rs", script),
        ("../vendor/shared/src/lib.rs", ""),
        (
            "Cargo.toml",
            "[package]\nname = 'sample'\nedition = '2021'\n[dependencies]\nshared = '1'\n",
        ),
        ("src/main.rs", r#"fn main() { println!("wrong {}", env!("CARGO_MANIFEST_DIR")) }"#),
    ] {
        world.write(name, text);
    }
    let vendored = format!(
        "[source.crates-io]\nreplace-with = 'vendored'\n[source.vendored]\ndirectory = '{}'\n",
        world.path("vendor").display()
    );
    world.write(".cargo/config.toml", vendored);
    world.sh("cargo generate-lockfile --quiet --offline");
    world.commit("Add a program");
    let agents = ["right", "worse"]
        .map(|word| format!("cmd:sed -i s/wrong/{word}/ src/main.rs; cargo build --offline"));
    let check = r#"cargo run --quiet --offline | grep "right $PWD""#;
    let mission =
        race(&world, &[&agents[0], &agents[1], FIX], &["--check", check]).expect(0).mission();
    assert_eq!(
        (mission.states(), mission.changed(&world)),
        (vec!["PASSED", "REJECTED", "REJECTED"], vec!["src/main.rs".to_owned()])
    );
    assert_eq!(world.await_mark("compiled"), ["once"]);

    // Patches are ready at once, and so have to wait for the base.
    world.sh(r#"for word in right worse; do
        sed -i s/wrong/$word/ src/main.rs; git diff > ../$word.patch; git checkout -q .
    done; rm "$MARKS/compiled""#);
    world.set("REGATTA_HOME", world.path("new-home"));
    race(&world, &[], &["--check", check, "--patch=../right.patch", "--patch=../worse.patch"])
        .expect(0);
    assert_eq!(world.await_mark("compiled"), ["once"]);
}
