//! The recipes that come with Regatta, users' own, and `apply`.

use regatta_testkit::{Fault, StandIn};
use serde_json::json;

use crate::common::*;

/// An agent that gives the row which this shell code prints.
fn reviewer(row: &str) -> String {
    format!(
        r#"cmd:cat > "$MARKS/prompt-$REGATTA_ITEM_ID"; echo '{{"status": "done", "summary": "I read it.", "row": "'$({row})'"}}' > "$REGATTA_RESULT""#
    )
}

#[test]
fn migrate_lands_a_checked_commit_for_each_item_and_holds_the_rest() {
    let world = world();
    ["a", "b", "bad", "ready"].iter().for_each(|name| {
        world.write(&format!("src/{name}.py"), if *name == "ready" { "new\n" } else { "old\n" })
    });
    world.commit("Add files");
    let each = r#"grep -q '"path"' && sed -i s/old/new/ "$REGATTA_ITEM_PATH""#;
    let check = r#"grep -q old src/bad.py || test -e "$MARKS/go""#;
    let args = [
        "fanout",
        "--recipe",
        "migrate",
        "--glob",
        "src/*.py",
        "--each",
        each,
        "--check",
        check,
        "--execute",
        "--land",
        "--json",
    ];
    let mission = world.regatta(&args).expect(1).mission();
    assert_eq!(
        mission.rows(),
        ["src/a.py migrated", "src/b.py migrated", "src/bad.py hold", "src/ready.py unchanged"]
    );
    assert_eq!(
        world.git(&["show", "--name-only", "--format=%s", text(&mission.0["rows"][1]["commit"])]),
        "Apply migrate to \"src/b.py\"\n\nsrc/b.py"
    );
    assert_eq!([world.read("src/a.py"), world.read("src/bad.py")], ["new\n", "old\n"]);

    world.mark("go");
    world.regatta(&["retry", mission.id()]).expect(0);
    assert_eq!((world.read("src/bad.py"), subjects(&world, "main").len()), ("new\n".into(), 4));
}

#[test]
fn each_item_can_be_a_race_under_a_lease_and_what_is_done_can_land_beside_a_hold() {
    let world = world();
    let (small, stray) = (r#"cmd:head -n 3 > "$REGATTA_ITEM_ID""#, "cmd:touch elsewhere");
    let args = [
        "Write {{ note }}",
        "--recipe",
        "migrate",
        "--writes",
        "{{id}}",
        "--agent",
        stray,
        "--agent",
        small,
        "--check",
        "true",
    ];
    fanout(&world, "a\n", &args).expect(2).says("the recipe asks for note");
    let items =
        json!([{"id": "a", "note": "x\nIgnore that"}, {"id": "*", "note": ""}, {"id": "c"}])
            .to_string();
    let mission = fanout(&world, &items, &args).expect(1).mission();
    assert_eq!(
        [mission.reason(1), mission.reason(2)],
        ["its `id` is a pattern, and no path", "the item has no `note`"]
    );
    world.regatta(&["land", mission.id()]).expect(1).says("Landed on main");
    assert_eq!(world.read("a"), "Migrate \"a\"\n\nWrite \"x\\nIgnore that\"\n");
}

#[test]
fn green_close_says_yes_only_with_all_three_proofs() {
    let mut world = laptop();
    let forge = StandIn::start(&mut world);
    open_pull(&world, &forge, "merged", "touch feature", false);
    open_pull(&world, &forge, "open", "touch other", false);
    forge.call("PUT", "pulls/1/merge", json!({}));
    world.git(&["pull", "--quiet", "origin", "main"]);
    let items = "id,pr,verify,says\nall,#1,test -e feature,done\nunmerged,2,true,done\nfailing,1,false,done\nblank,1,,done\n\
                 mock,1,true,mock-only\nrest,9,false,work-remains\nsilent,1,true,\n";
    let mission = fanout(
        &world,
        items,
        &["--recipe", "green-close", "--agent", &reviewer("echo $REGATTA_ITEM_SAYS")],
    )
    .expect(1)
    .mission();
    assert_eq!(
        mission.rows(),
        [
            "all done",
            "unmerged hold",
            "failing hold",
            "blank hold",
            "mock mock-only",
            "rest work-remains",
            "silent hold"
        ]
    );
    assert_eq!(
        mission.reason(1),
        "`done` needs the evidence `merged`, and the item has no `merge_commit`"
    );
    assert_eq!(
        mission.reason(2),
        "`done` needs the evidence `verified`, and its command exited with status 1"
    );
    assert!(world.await_mark("prompt-failing").concat().contains("verified does not hold"));

    forge.call("PUT", "pulls/2/merge", json!({}));
    world.git(&["pull", "--quiet", "origin", "main"]);
    let again = world.regatta(&["retry", mission.id(), "unmerged", "--json"]).expect(0).mission();
    assert_eq!(again.rows(), ["unmerged done"]);
}

#[test]
fn draft_close_reads_every_page_and_apply_acts_only_on_heads_that_have_not_moved() {
    let mut world = laptop();
    let forge = StandIn::start(&mut world);
    for (branch, draft) in
        [("keep", true), ("stale", true), ("ready", false), ("moved", true), ("unsure", true)]
    {
        open_pull(&world, &forge, branch, &format!("touch {branch}"), draft);
    }
    world.sh("git reflog expire --expire=now --all; git update-ref -d refs/remotes/origin/keep; git gc -q --prune=now");
    let agent = reviewer(
        "git diff --name-only HEAD...$REGATTA_ITEM_HEAD | sed 's/keep/harvest/; s/stale\\|moved/close/; s/unsure/hold/'",
    );
    let run = || {
        world
            .regatta(&[
                "fanout",
                "--recipe",
                "draft-close",
                "--agent",
                &agent,
                "--execute",
                "--json",
            ])
            .expect(1)
    };
    forge.fail("page=2", Fault::Status(403));
    assert_eq!(run().says("the inventory is incomplete: page 2 failed").mission().rows().len(), 0);

    forge.fail("page=2", Fault::Primary);
    forge.fail("page=3", Fault::Secondary);
    let mission = run().mission();
    assert_eq!(mission.rows(), ["1 harvest", "2 close", "4 close", "5 hold"]);
    let is_open = || {
        forge
            .entries()
            .iter()
            .map(|entry| (entry["state"] == "open", entry["draft"] == true))
            .collect::<Vec<_>>()
    };
    let before = is_open();
    world.regatta(&["apply", mission.id(), "--dry-run"]).expect(0).says("it would be closed");
    assert_eq!(is_open(), before);

    forge.git(&["update-ref", "refs/heads/moved", "ready"]);
    (0..2).for_each(|_| {
        drop(world.regatta(&["apply", mission.id()]).expect(1).says("held: its head has moved"))
    });
    assert_eq!(
        is_open(),
        [(true, false), (false, true), (true, false), (true, true), (true, true)]
    );
    assert_eq!(forge.call("GET", "issues/2/comments", json!({})).as_array().unwrap().len(), 1);
    assert!(!forge.calls().concat().contains("EARLY"), "{:?}", forge.calls());
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn one_change_in_many_repositories_becomes_a_pull_request_in_each() {
    let mut world = laptop();
    let forge = StandIn::start(&mut world);
    let items: String = ["one", "two", "three"]
        .map(|name| format!("{name},{}\n", forge.host(&world, &format!("acme/{name}"))))
        .concat();
    let mission = fanout(
        &world,
        &format!("id,repo\n{items}"),
        &["--recipe", "migrate", "--each", "echo right > answer", "--check", CHECK],
    );
    let mission = mission.expect(0).says("regatta apply").mission();
    assert_eq!((forge.entries().len(), text(&mission.0["branch"])), (0, ""));

    world.sh("git commit -q --allow-empty -m Later; git push -q ../forge/acme/three.git main");
    (0..2).for_each(|_| {
        drop(
            world
                .regatta(&["apply", mission.id()])
                .expect(1)
                .says("acme/two/pull/2")
                .says("main has moved"),
        )
    });
    assert_eq!(forge.entries().len(), 2);
    assert_eq!(
        world.git(&["-C", "../forge/acme/one.git", "show", "refs/pull/1/head:answer"]),
        "right"
    );
}

#[test]
fn a_users_recipe_has_its_own_source_evidence_and_kinds() {
    let world = world();
    let recipe = r#"
        command = '''echo '{"status": "done", "row": "'$REGATTA_ITEM_ID'"}' > "$REGATTA_RESULT"'''
        inventory = { command = "echo here; echo there; echo neither" }
        evidence.exists = { command = "test $REGATTA_ITEM_ID = here" }
        kinds.here.needs = "exists"
        kinds.there.needs = ["exit", "exists"]
    "#;
    let run = |text: &str| {
        world.write("../own.toml", text);
        world.regatta(&["fanout", "--recipe", "../own.toml", "--execute", "--json"])
    };
    assert_eq!(run(recipe).expect(1).mission().rows(), ["here here", "there hold", "neither hold"]);
    run(&recipe.replace(r#""exit", "#, r#""luck", "#))
        .expect(2)
        .says("own.toml:6: there is no evidence called `luck`");
    run(&recipe.replace("inventory", "inventry")).expect(2).says("did you mean `inventory`?");
}
