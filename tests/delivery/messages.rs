//! What a landed commit says, and who it is by.

use regatta_testkit::World;

use crate::common::*;

/// The latest commit's author and its message, without Regatta's trailers.
fn landed(world: &World) -> String {
    let log = world.git(&["log", "-1", "--format=%an: %B"]);
    let lines = log.lines().filter(|line| !line.starts_with("Regatta-"));
    Vec::from_iter(lines).join("\n").trim().to_owned()
}

#[test]
fn the_message_is_the_winners_own_account_in_the_style_of_the_history() {
    let summary = r#"echo '{"status": "done", "summary": "I corrected the answer. It was stale."}' > "$REGATTA_RESULT""#;
    for (account, expected) in [
        (
            r"printf '```commit-message\nCorrect the answer\n\nIt was stale.\n```\n'",
            "fix: correct the answer\n\nIt was stale.",
        ),
        (
            "git commit -qam 'fix(quiz): correct the answer' -m 'It was stale.'",
            "fix(quiz): correct the answer\n\nIt was stale.",
        ),
        (summary, "fix: correct the answer\n\nIt was stale."),
        ("echo 3 passed in 0.1s", "fix: give the right answer"),
    ] {
        let world = world();
        world.sh("for subject in 'feat: ask it' 'docs: explain it'; do git commit -q --allow-empty -m \"$subject\"; done");
        let mission =
            race(&world, &[&format!("{FIX}; {account}")], &["--land"]).expect(0).mission();
        assert_eq!(landed(&world), format!("Test User: {expected}"));
        assert_eq!(subjects(&world, &mission.branch()), subjects(&world, "main"));
    }
}

#[test]
fn a_branch_and_a_mailed_patch_keep_their_words_and_their_authors() {
    for (entry, has_moved) in [
        (["--branch", "topic"], false),
        (["--branch", "topic"], true),
        (["--patch", "../mail"], false),
    ] {
        let world = world();
        world.sh(
            "git checkout -qb topic; echo right > answer; git commit -qam 'Mend the answer' --author 'First <first@example.com>'
             touch notes; git add notes; git commit -qm 'Add notes' --author 'Second <second@example.com>'
             git format-patch --stdout main > ../mail; git checkout -q main",
        );
        race(&world, &[], &entry).expect(0);
        if has_moved {
            world.sh("touch other; git add other; git commit -qm Move");
        }
        world.regatta(&["land"]).expect(0);
        assert_eq!(
            landed(&world),
            "First: Mend the answer\n\n* Add notes\n\nCo-authored-by: Second <second@example.com>"
        );
        assert_eq!(world.git(&["log", "-1", "--format=%cn"]), "Test User");
    }
}

#[test]
fn the_user_can_give_or_edit_the_message() {
    let mut world = world();
    race(&world, &[FIX], &[]).expect(0);
    world.regatta(&["land", "-m", " "]).expect(2).says("the message is empty");
    world
        .set("GIT_EDITOR", "false")
        .regatta(&["land", "--edit"])
        .expect(2)
        .says("nothing was landed");
    world.set("GIT_EDITOR", "sed -i s/Give/Provide/").regatta(&["land", "--edit"]).expect(0);
    assert_eq!(landed(&world), "Test User: Provide the right answer");

    race(&world, &[BIG_FIX], &[]).expect(0);
    world.regatta(&["land", "-m", "# notes: $(add) them", "-m", "Why."]).expect(0);
    assert_eq!(landed(&world), "Test User: # notes: $(add) them\n\nWhy.");
    world.regatta(&["land", "-m", "Again"]).expect(2).says("already landed");
}
