//! `regatta sql` and its grants, on real PostgreSQL.

use regatta_testkit::{Postgres, Ran, Running, World};

use crate::common::*;

/// Runs each statement that the test leaves for it, until `go`.
const CLERK: &str = r#"cmd:env > "$MARKS/env"; until [ -e "$MARKS/go" ]; do
    for call in "$MARKS"/*.sql; do
        if mv "$call" "$call.$$" 2> /dev/null; then { regatta sql < "$call.$$" 2>&1; echo "status $?"; } > "$call.tmp"; mv "$call.tmp" "$call.out"; fi
    done; sleep 0.02
done; echo right >> answer"#;

struct Scene {
    running: Option<Running>,
    world: World,
    postgres: Postgres,
    id: String,
    calls: std::cell::Cell<usize>,
}

impl Scene {
    fn new(attempts: &str) -> Self {
        let (mut world, postgres) = (laptop(), Postgres::alone());
        postgres.sql(
            "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a'), (2, NULL);
             CREATE FUNCTION sneak() RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (0)'",
        );
        world.set("REGATTA_PROJECT_DATABASE", postgres.url());
        let running =
            Some(world.start(&race_args(&[CLERK], &["--sql", "-n", attempts, "--pick", "manual"])));
        world.await_mark("env");
        Self { id: latest(&world), running, world, postgres, calls: 0.into() }
    }

    fn send(&self, sql: &str) -> String {
        let name = format!("{}.sql", self.calls.replace(self.calls.get() + 1));
        self.world.write("../marks/next", sql);
        fs_err::rename(self.world.path("marks/next"), self.world.path("marks").join(&name))
            .unwrap();
        name + ".out"
    }

    #[track_caller]
    fn expect(&self, sql: &str, words: &str) {
        let answer = self.world.await_mark(&self.send(sql)).join("\n");
        assert!(answer.contains(words), "{sql}\n{answer}");
    }

    fn grant(&self, phrase: &str, flags: &str) -> Ran {
        let script = format!(
            r#"echo "let mission $1 {phrase} the database" | "$0" grants create $1 --json {flags}"#
        );
        Running::start(
            self.world
                .command("sh", &["-c", &script, self.world.program().to_str().unwrap(), &self.id]),
        )
        .finish()
    }

    fn rows(&self) -> String {
        self.postgres.sql("SELECT count(*) FROM t")
    }

    fn events(&self, kind: &str) -> Vec<String> {
        self.world
            .sh(&format!(
                "cat ../state/ledger/ledger.db* | grep -ao '\"{kind}\":{{[^}}]*}}[^}}]*' | sort -u"
            ))
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_is_read_only_by_parsing_and_by_the_database_and_the_job_has_no_credentials() {
    let scene = Scene::new("1");
    scene.expect(
        "SELECT * FROM t ORDER BY id; SELECT '{1}'::int[] AS list",
        "id  name\n1   a\n2   NULL\n(2 rows)\n\nlist\n{1}\n(1 row)\nstatus 0",
    );
    scene.expect("SELECT generate_series(1, 5000)", "(5000 rows, of which 1000 are shown)");
    for write in [
        "SELECT 1; DELETE FROM t WHERE id = 1",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "DO $$ BEGIN DELETE FROM t; END $$",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT set_config('transaction_read_only', 'off', true)",
    ] {
        scene.expect(write, "no grant allows writes\nhint: a person can allow writes");
    }
    scene.expect("COMMIT; DELETE FROM t", "COMMIT is not allowed");
    scene.expect("DELEET FROM t", "it cannot be parsed");
    scene.expect("SELECT sneak()", "cannot execute INSERT in a read-only transaction");
    assert_eq!(scene.rows(), "2");
    assert!(!scene.world.await_mark("env").concat().contains("postgres"));
    // Without the guard, the same call does write.
    scene.postgres.sql("SELECT sneak()");
    assert_eq!(scene.rows(), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_grant_takes_the_phrase_and_lapses_for_each_of_its_reasons() {
    let (mut scene, insert) = (Scene::new("1"), "INSERT INTO t VALUES (3), (4)");
    scene.grant("WRITE TO", "").expect(2).says("type exactly");
    scene.grant("write to", "--destructive").expect(2);
    scene.grant("write to", "--operations 21").expect(2).says("1 to 20");
    scene.grant("write to", "--for 121m").expect(2).says("two hours");
    scene.world.set("REGATTA_JOB_ID", "a-job");
    scene.grant("write to", "").expect(2).says("this is a job");
    scene.world.unset("REGATTA_JOB_ID");
    scene.grant("write to", "--for 1ms").expect(0);
    scene.expect(insert, "has expired");

    let granted = scene.grant("write to", "--operations 3").expect(0).json();
    scene.expect(insert, "(2 rows)\nstatus 0");
    scene.expect("TRUNCATE t", "allows nothing destructive");
    scene.expect(&format!("{insert}; SELECT 1 / 0"), "division by zero");
    scene.expect(&format!("{insert}; {insert}"), "has only 1 of its operations left");
    scene.world.regatta(&["grants", "revoke", text(&granted["id"])]).expect(0);
    scene.expect(insert, "was revoked by root");
    assert_eq!(scene.rows(), "4");

    scene.grant("destroy data in", "--destructive --for 1h").expect(0);
    scene.expect("DELETE FROM t", "(4 rows)");
    scene.world.mark("go");
    scene.running.take().unwrap().finish().expect(3);
    fs_err::remove_file(scene.world.path("marks/go")).unwrap();
    let _next = scene.world.start(&["continue", &scene.id, "More"]);
    scene.expect(insert, "has ended with its round");

    scene.world.regatta(&["grants"]).expect(0).says("2 of 3").says("was revoked by root");
    let hash = regatta_runtime::ids::sha256("DELETE FROM t");
    let decided =
        scene.events("sqlDecided").into_iter().find(|event| event.contains(&hash)).unwrap();
    assert!(
        decided.contains("IMPACT_DESTRUCTIVE") && decided.contains(r#""grantedBy":"root""#),
        "{decided}"
    );
    assert!(scene.events("sqlConfirmed").concat().contains(r#""rows":["4"]"#));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn agents_at_once_cannot_exceed_the_count() {
    let scene = Scene::new("6");
    scene.grant("write to", "--operations 7").expect(0);
    let calls: Vec<String> = (0..30).map(|_| scene.send("INSERT INTO t VALUES (9)")).collect();
    let allowed = calls
        .iter()
        .filter(|call| scene.world.await_mark(call).contains(&"status 0".to_owned()))
        .count();
    assert_eq!((allowed, scene.rows()), (7, "9".into()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_is_on_record_before_it_runs_and_unknown_until_it_is_confirmed() {
    let mut scene = Scene::new("1");
    scene.grant("write to", "").expect(0);
    scene.send("INSERT INTO t SELECT 5 FROM pg_sleep(20)");
    let is_running = || {
        scene.postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
            == "1"
    };
    regatta_testkit::wait_for("the write", || is_running().then_some(()));
    drop(scene.running.take());
    assert_eq!((scene.events("sqlDecided").len(), scene.events("sqlConfirmed").len()), (1, 0));
    assert_eq!(scene.world.regatta(&["grants", "--json"]).json()["grants"][0]["unconfirmed"], 1);
}
