//! Seeing a candidate run: previews, screenshots, attachments, and the setup in a shell.

use regatta_testkit::{Running, World, is_alive, wait_for};
use serde_json::Value;

use crate::common::*;

pub const PAGE: &str = r#"<!doctype html><meta name="viewport" content="width=device-width"><title>Shop</title>
<body style="margin: 0; font: 20px sans-serif"><h1 style="margin: 0; padding: 40px; background: silver">Shop</h1>
"#;
pub const BLUE: &str = "cmd:echo right > answer; sed -i s/silver/skyblue/ index.html";
pub const BROKEN: &str = "cmd:echo right > answer; echo '<script>paint()</script>' >> index.html";

/// A project with a page, and with `more` in its settings.
pub fn web_project(world: World, more: &str) -> World {
    let python = std::env::var("REGATTA_TEST_PYTHON").expect("REGATTA_TEST_PYTHON is not set");
    world.write("server.py", include_str!("web_project.py"));
    world.write("index.html", PAGE);
    world.write(
        "regatta.toml",
        format!("setup = 'echo installed > setup.ignored'\npreview = '{python} server.py'\n{more}"),
    );
    world.commit("Add a page");
    world
}

/// The script that Debian starts Chromium with needs more than a test has on its `PATH`.
pub fn install_chromium(world: &World) {
    let chromium = which::which("chromium").expect("chromium is not on the PATH");
    world.write(
        "../bin/chromium",
        format!("#!/bin/sh\nPATH=/usr/bin:/bin exec {} \"$@\"\n", chromium.display()),
    );
}

fn address(preview: &Running) -> String {
    wait_for("an address", || Some(preview.stdout()).filter(|printed| printed.ends_with('\n')))
        .trim()
        .to_owned()
}

async fn get(url: String) -> reqwest::Result<reqwest::Response> {
    regatta_runtime::transport::install_crypto();
    reqwest::Client::builder().no_proxy().build()?.get(url).send().await
}

async fn page(url: String) -> String {
    get(url).await.unwrap().text().await.unwrap()
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_preview_serves_a_candidate_after_the_setup_until_it_is_stopped_or_idle() {
    let mut world = web_project(world(), "");
    let id = race(&world, &[BLUE, WRONG], &[]).expect(0).mission().id().to_owned();
    let (winner, base) = (world.start(&["preview"]), world.start(&["preview", &id, "base"]));
    let (url, base_url) = (address(&winner), address(&base));
    assert!(page(url.clone()).await.contains("skyblue") && page(base_url).await.contains("silver"));
    assert_eq!(page(format!("{url}setup.ignored")).await, "installed\n");
    let headers = get(url.clone()).await.unwrap().headers().clone();
    assert!(
        !headers.contains_key("x-frame-options")
            && headers["content-security-policy"] == "object-src 'none'"
    );
    let rebound = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(&url)
        .header("host", "rebound.example");
    assert_eq!(rebound.send().await.unwrap().status(), 403);

    let server = page(format!("{url}pid.ignored")).await;
    winner.signal(rustix::process::Signal::INT);
    winner.finish().expect(0);
    assert!(!is_alive(&server) && get(url).await.is_err());
    drop(base);

    world
        .set("REGATTA_PREVIEW_IDLE_TIMEOUT", "1s")
        .regatta(&["preview", &id, "2"])
        .expect(0)
        .says("was idle");
    world.regatta(&["verify"]).expect(0);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_preview_is_in_the_sandbox_even_with_a_closed_network() {
    let mut world = web_project(laptop(), "");
    let token = world.path("state/token");
    world.write("../state/token", "a-token-that-is-long-enough\n");
    race(&world, &[&format!("{FIX}; ln -s {} token", token.display())], &["--network", "none"])
        .expect(0);
    let preview = world.start(&["preview"]);
    let url = address(&preview);
    assert_eq!(page(format!("{url}answer")).await, "right\n");
    assert_eq!(get(format!("{url}token")).await.unwrap().status(), 404);
    world
        .set("REGATTA_PREVIEW", "echo no such port; exit 3")
        .regatta(&["preview"])
        .expect(2)
        .says("status 3: no such port");
}

#[test]
fn a_project_without_a_preview_is_told_how_to_get_one() {
    let mut world = world();
    race(&world, &[FIX], &[]).expect(0);
    world.regatta(&["preview"]).expect(2).says("no `preview` command");
    race(world.set("REGATTA_SCREENSHOTS", "/"), &[FIX], &[])
        .expect(2)
        .says("screenshots need a `preview` command");
    let raced = race(world.set("REGATTA_PREVIEW", "true"), &[FIX], &[]).expect(0).mission();
    assert!(text(&raced.attempt(0)["screenshots"]["failure"]).contains("no Chromium"));
}

#[test]
#[ignore = "needs Chromium and Python"]
fn the_judge_sees_each_survivors_screenshots_and_what_is_attached() {
    let world = web_project(world(), "screenshots = ['/', 'absent']");
    install_chromium(&world);
    world.write("../mock-up.png", b"\x89PNG\xff");
    let judge = r#"cmd:cat > "$MARKS/prompt"; ls "$REGATTA_INPUTS" > "$MARKS/files"; echo '{"A": {"score": 80}, "B": {"score": 80}}'"#;
    let flags = [
        "--judge",
        judge,
        "--judge-votes",
        "1",
        "--attach",
        "../mock-up.png",
        "--network",
        "check=none",
    ];
    let mission = race(&world, &[BLUE, BROKEN, WRONG], &flags).expect(0).mission();

    let shots = |attempt: usize| {
        mission.attempt(attempt)["screenshots"]["pages"].as_array().cloned().unwrap_or_default()
    };
    let changed = |attempt: usize| {
        Vec::from_iter(shots(attempt).iter().map(|shot| shot["changed"].as_f64().unwrap() > 0.0))
    };
    assert_eq!(
        [changed(0), changed(1), changed(2)],
        [vec![true, true, false, false], vec![false; 4], vec![]],
        "{}",
        mission.attempt(0)
    );
    assert_eq!(
        shots(1)[0]["errors"],
        Value::from(["Uncaught ReferenceError: paint is not defined"])
    );
    assert!(
        text(&shots(0)[2]["errors"][0]).contains("404")
            && shots(0)[0]["errors"] == Value::Array(Vec::new())
    );
    assert_eq!(mission.winner(), "cmd-1");
    world.regatta(&["show"]).says("1 break,").says("2 breaks,");
    let (prompt, files) = (world.read("../marks/prompt"), world.await_mark("files"));
    assert!(prompt.contains("paint is not defined") && prompt.contains("/mock-up.png"), "{prompt}");
    assert_eq!(files.len(), 1 + 3 * 4 + 2, "{files:?}");
    assert!(files.contains(&"base-page1-phone.png".to_owned()));
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn an_attachment_keeps_its_name_and_loses_its_credentials() {
    let world = world();
    world.write("../crash report.log", format!("right with ghp_{}\n", "aB3dE6gH9jK2".repeat(3)));
    let agent = r#"cmd:cp "$(grep -o '/.*/crash report.log')" answer"#;
    let mission = race(&world, &[agent], &["--attach", "../crash report.log"]).expect(0).mission();
    assert!(!mission.file(&world, "answer").contains("aB3d"));
    race(&world, &[FIX], &["--attach", "absent.png"]).expect(2).says("absent.png");
    race(&world, &[FIX], &["--attach", "answer", "--attach", "./answer"])
        .expect(2)
        .says("two inputs have the name");
}

#[test]
fn a_shell_has_what_the_setup_makes_and_none_of_that_joins_the_race() {
    let world = world();
    let setup = r#"mkdir modules; echo installed > modules/a; echo touched >> .gitignore
        echo 'touch "$MARKS/escaped"' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; ! touch "$HOME/escaped""#;
    race(&world, &[FIX], &["--setup", setup]).expect(0);
    world
        .regatta(&["shell", "1", "-c", "grep -q installed modules/a"])
        .expect(0)
        .says("Nothing was changed");
    let search = || world.regatta(&["list", "--search", "by hand"]);
    search().says("No mission matches");
    let edit = "echo mine > notes; git add notes; git commit -qm Notes";
    let mission = world.regatta(&["shell", "1", "-c", edit, "--json"]).expect(0).mission();
    assert_eq!(mission.attempt(1)["candidate"]["stat"]["files"], 2);
    search().says(mission.id());
    assert!(!world.path("marks/escaped").exists() && !world.path("home/escaped").exists());
}
