//! The documentation says what the program does.

use regatta_testkit::Running;

use crate::common::*;
use crate::servers::api::up;

#[test]
fn the_command_reference_is_the_help() {
    let world = laptop();
    let help = |args: &[&str]| world.regatta(&[args, &["--help"]].concat()).expect(0).stdout;
    let overview = help(&[]);
    let mut page = format!(
        "# Commands\n\nThis page is the output of `--help`. `UPDATE_DOCS=1 cargo test docs` writes it.\n\n```text\n{overview}```\n"
    );
    let listed = overview.split("Global options:").next().unwrap().lines();
    for command in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        let help = help(&[command]);
        let own: Vec<&str> = help
            .trim_end()
            .split("\n\n")
            .filter(|part| !part.starts_with("Global options"))
            .collect();
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", own.join("\n\n"));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs_err::write(path, &page).unwrap();
    }
    assert!(
        fs_err::read_to_string(path).unwrap() == page,
        "docs/reference/commands.md is stale; run UPDATE_DOCS=1 cargo test docs"
    );
}

fn block<'a>(page: &'a str, language: &str, opening: &str) -> &'a str {
    let blocks =
        page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.into_iter().find(|block| block.starts_with(opening)).unwrap()
}

#[test]
fn the_example_config_is_accepted() {
    let world = laptop();
    world.write(
        "regatta.toml",
        block(include_str!("../../docs/reference/configuration.md"), "toml", "# regatta.toml"),
    );
    race(&world, &[FIX], &["--setup", "true"]).expect(0).says("20m for each agent");
}

#[test]
fn the_example_agent_is_accepted() {
    let world = laptop();
    world.write(
        "../home/.config/regatta/config.toml",
        block(include_str!("../../docs/reference/agents.md"), "toml", "# regatta.toml"),
    );
    world.regatta(&["race", "Go", "--agent", "fixer", "--dry-run"]).expect(0).says("fixer:small");
}

#[test]
fn the_example_prices_are_accepted() {
    let world = laptop();
    let config = block(include_str!("../../docs/guides/budgets.md"), "toml", "# config.toml");
    world.write("../home/.config/regatta/config.toml", config);
    world.regatta(&["prices"]).expect(0).says("my-model");
}

#[test]
fn the_example_recipe_is_accepted() {
    let world = laptop();
    world.write("tests/test_a.py", "");
    world.write(
        "flaky.toml",
        block(include_str!("../../docs/guides/fanout.md"), "toml", "# flaky.toml"),
    );
    world.commit("Add a test");
    world
        .regatta(&["fanout", "Be brief.", "--recipe", "flaky.toml", "--agent", FIX])
        .expect(0)
        .says(r#"Does "tests/test_a.py" depend"#);
}

#[test]
fn the_example_mission_is_accepted() {
    let world = laptop();
    world.write(
        "mission.toml",
        block(include_str!("../../docs/guides/missions.md"), "toml", "# mission.toml"),
    );
    world.regatta(&["run", "mission.toml", "--dry-run"]).expect(0).says("2 tasks in 2 steps");
}

#[test]
#[ignore = "needs grpcurl"]
fn the_grpcurl_walkthrough_works() {
    let mut world = laptop();
    world.install(&which::which("grpcurl").expect("grpcurl is not on the PATH"));
    let up = up(&world);
    world.set("ADDRESS", up.url.trim_start_matches("http://"));
    let script = block(include_str!("../../docs/reference/api.md"), "sh", "# Reflection");
    let ran = Running::start(world.command("sh", &["-ec", script])).finish().expect(0);
    ran.says("regatta.v1.ScoringService")
        .says("SERVING")
        .says("jobFinished")
        .says(r#""winner": "cmd-1""#);
    assert_eq!(world.git(&["show", &format!("regatta/{}:greeting.txt", latest(&world))]), "hello");

    let (token, address) =
        (format!("authorization: Bearer {}", up.token), &up.url["http://".len()..]);
    let empty = ["-plaintext", "-H", &token, address, "regatta.v1.SchedulerService/SubmitMission"];
    let refused = Running::start(world.command("grpcurl", &empty)).finish();
    refused.says(r#""reason": ""#).says(r#""fieldViolations""#);
}

#[test]
#[ignore = "needs PostgreSQL, Redis and grpcurl"]
fn the_operators_first_steps_work() {
    let (world, _cluster) = crate::servers::cluster::cluster(&[], &[]);
    world.install(&which::which("grpcurl").expect("grpcurl is not on the PATH"));
    world.install(world.program());
    let script = block(include_str!("../../docs/operating/cluster.md"), "sh", "# The secret");
    let ran = Running::start(world.command("sh", &["-ec", script])).finish().expect(0);
    ran.says("is on lab.first").says(r#""fit": "FIT_NOW""#).says("No hosts.");
    assert_eq!(world.git(&["show", &format!("regatta/{}:greeting.txt", latest(&world))]), "hello");
}

/// GitHub's name for a heading in a link.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    kept.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["", "docs/guides", "docs/reference", "docs/operating", "docs/internals"];
    let files = folders
        .iter()
        .flat_map(|folder| fs_err::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path());
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in files.filter(|file| file.extension() == Some("md".as_ref())) {
        let text = fs_err::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (path, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = if heading.is_empty() {
                target.exists()
            } else {
                fs_err::read_to_string(target).is_ok_and(has_heading)
            };
            broken.extend((!is_there).then(|| format!("{}: {link}", page.display())));
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 100, "{broken:#?}");
}
