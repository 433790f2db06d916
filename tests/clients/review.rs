//! Reviewing and watching in Chromium. `review.py` and `watching.py` do the looking, and with
//! `SCREENSHOTS=FOLDER` keep a picture of each page.

use regatta_testkit::{Running, World};
use serde_json::{Value, json};

use super::previews::{BLUE, BROKEN, install_chromium, web_project};
use crate::common::*;
use crate::servers::api::up;

/// A red dot and a blue one.
const DOTS: [&str; 2] = [
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPj/HwADBwIAMCbHYQAAAABJRU5ErkJggg==",
];

/// Starts a script with a link into the console, and all else that it is `given`.
pub fn browse(world: &World, script: &str, mut given: Value) -> Running {
    given["link"] = json!(world.regatta(&["open", "--print"]).expect(0).stdout.trim());
    given["chromium"] = json!(which::which("chromium").expect("chromium is not on the PATH"));
    given["screenshots"] = json!(std::env::var("SCREENSHOTS").ok());
    given["path"] = json!(std::env::var("PATH").ok());
    python(world, &format!("tests/clients/{script}"), &[&given.to_string()])
}

#[test]
#[ignore = "needs Chromium, and Python with Playwright"]
fn a_person_sees_candidates_run_reviews_them_and_lands_one() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let world = laptop();
    let [red, blue] = DOTS.map(|dot| BASE64_STANDARD.decode(dot).unwrap());
    world.write("logo.png", &red);
    world.write("../marks/blue.png", &blue);
    world.write("long.txt", format!("{}the old end\n", "word ".repeat(1000)));
    world.write(
        "numbers.txt",
        String::from_iter((1..=100).map(|number| format!("line {number}\n"))),
    );
    let world = web_project(world, "screenshots = ['/']");
    install_chromium(&world);
    let many = format!(
        r#"{BLUE}; cp "$MARKS/blue.png" logo.png; sed -i 's/old end/new end/' long.txt; sed -i 's/^line 50$/line fifty/' numbers.txt
        yes locked | head -n 6000 > a.lock; mkdir -p src; awk 'BEGIN {{ for (n = 10; n < 44; n++) print n > ("src/part" n ".txt") }}'
        cat >> "$MARKS/prompts""#
    );
    let renames = format!("{BROKEN}; mv numbers.txt figures.txt");
    let check = format!(
        r#"cp "$MARKS/blue.png" "$TMPDIR/diagram.png"; echo expected right; echo found "$(cat answer)"; {CHECK}"#
    );
    let raced = race(
        &world,
        &[&many, &renames, WRONG],
        &["--check", &check, "--pick", "manual", "--attach", "logo.png"],
    )
    .expect(3)
    .mission();
    world.regatta(&["report", "--output", "../report.html"]).expect(0);

    let _up = up(&world);
    browse(
        &world,
        "review.py",
        json!({"race": raced.id(), "report": world.path("report.html"), "dot": DOTS[0]}),
    )
    .finish_within(4)
    .expect(0);
    assert!(
        world.read("../marks/prompts").contains("numbers.txt:50:\n> line fifty\nUse a numeral")
    );
    assert_eq!(subjects(&world, "main").last().unwrap(), "Paint the shop blue");
}

#[test]
#[ignore = "needs Chromium, and Python with Playwright"]
fn the_pages_follow_a_mission_and_say_when_they_cannot() {
    let world = laptop();
    // The first keeps the queue busy until the others wait together. The last two pass only apart.
    let others =
        ["a", "b", "c"].map(|id| task(id, &format!("{}; echo {id} > {id}", until("merging")), ""));
    let checks = format!(
        r#"checks = ['test ! -e b || test ! -e c || {{ echo b clashes with c; false; }}',
        'test ! -e first || test -e a -o -e b -o -e c || test ! -e "$MARKS/first" || {{ touch "$MARKS/merging"; {}; }}']"#,
        until("queued")
    );
    let first = task("first", "echo > first", r#"checks = ['touch "$MARKS/first"']"#);
    let second = task("second", &format!("{}; sleep 0.5; echo > second", until("first")), "");
    let running = start_run(&world, &checks, &[&[first, second], &others[..]].concat(), &[]);
    regatta_testkit::wait_for("the queue", || world.path("marks/merging").exists().then_some(()));
    ["a", "b", "c"].iter().for_each(|id| await_phase(&world, id, &["QUEUED", "MERGING"]));
    world.mark("queued");
    let split = running.finish().expect(1).mission();

    let step = |at: usize| {
        let needs = Vec::from_iter(
            [5, 6, 10]
                .iter()
                .filter_map(|back| at.checked_sub(*back))
                .map(|need| format!("step-{need}")),
        );
        task(&format!("step-{at}"), "false", &format!("needs = {needs:?}"))
    };
    let large = run(&world, "", &Vec::from_iter((0..30).map(step)), &[]).expect(1).mission();
    let unchanged = fanout(
        &world,
        "same\nother\n",
        &[
            "--recipe",
            "migrate",
            "--each",
            "[ $REGATTA_ITEM_ID = same ] || echo > other",
            "--check",
            "true",
        ],
    )
    .expect(0)
    .mission();
    let items = String::from_iter((1..=3000).map(|number| format!("item-{number}\n")));
    world.write("../items.txt", items);
    let rows = world
        .regatta(&["fanout", "--inventory", "../items.txt", "--each", "true", "--json"])
        .expect(0)
        .mission();

    let server = up(&world);
    let check = format!(
        r#"{CHECK} && echo compiling && {} && echo tested && {}"#,
        until("test"),
        until("end")
    );
    let racing = world.start(&race_args(&[FIX], &["--check", &check]));
    let race =
        regatta_testkit::wait_for("the race", || Some(latest(&world)).filter(|id| id != rows.id()));
    let given = json!({"split": split.id(), "large": large.id(), "unchanged": unchanged.id(), "rows": rows.id(), "race": race});
    let browser = browse(&world, "watching.py", given);
    let await_mark = |name: &str| {
        regatta_testkit::wait_for(name, || {
            assert!(!browser.stderr().contains("Traceback"), "{}", browser.stderr());
            world.path("marks").join(name).exists().then_some(())
        })
    };
    await_mark("stop-the-server");
    server.running.signal(rustix::process::Signal::INT);
    server.running.finish().expect(0);
    await_mark("end");
    racing.finish().expect(0);
    let _again = world.start(&["up", "--listen", server.url.trim_start_matches("http://")]);
    browser.finish_within(4).expect(0);
}
