//! The words that the tests are written in.

use regatta_testkit::{Ran, Running, StandIn, World, wait_for};
use serde_json::Value;

/// Fails on the base.
pub const CHECK: &str = "grep -q right answer";
/// An agent that passes [`CHECK`] with the smallest change.
pub const FIX: &str = "cmd:echo right > answer";
/// One that passes with a larger change.
pub const BIG_FIX: &str = "cmd:echo right > answer; echo more > notes";
/// One that changes something and fails.
pub const WRONG: &str = "cmd:echo worse > answer";
/// Shell code that blocks until the test makes the mark `go`.
pub const WAIT: &str = r#"until [ -e "$MARKS/go" ]; do sleep 0.05; done"#;
/// Shell code that ends an agent with a question, unless its prompt has the answer `Blue`.
pub const ASK: &str = r#"grep -q Blue || { echo '{"status": "question", "question": "Which <colour>?"}' > "$REGATTA_RESULT"; exit; }"#;

/// For a test that holds wherever the services run: on a cluster if `REGATTA_TEST_CLUSTER` is set,
/// and otherwise inside each command.
pub fn world() -> World {
    if std::env::var_os("REGATTA_TEST_CLUSTER").is_some() {
        laptop().on_cluster()
    } else {
        laptop()
    }
}

/// For a test about what only a single machine has.
pub fn laptop() -> World {
    World::new(env!("CARGO_BIN_EXE_regatta"))
}

/// The same, with these programs on the `PATH` too.
pub fn laptop_with(tools: &[&str]) -> World {
    let world = laptop();
    for tool in tools {
        world.install(&which::which(tool).unwrap_or_else(|_| panic!("{tool} is not on the PATH")));
    }
    world
}

pub fn laptop_with_cargo() -> World {
    let world = laptop_with(&["cc", "ld", "as"]);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    ["cargo", "rustc", "rustdoc"].iter().for_each(|tool| world.install(&toolchain.join(tool)));
    world
}

/// A judge that applies each candidate in turn, and marks it with what `script` prints. It keeps its prompts.
pub fn judge_by(script: &str) -> String {
    format!(
        r#"cmd:cat > "$MARKS/$REGATTA_ATTEMPT_ID"; echo 'Here you are:'; printf '{{'
        for diff in "$TMPDIR"/*.diff; do
            git apply "$diff"; score=$({script}); git apply -R "$diff"
            printf '"%s": {{"score": %s, "comment": "Ran it."}}, ' $(basename $diff .diff) $score
        done; echo '"differ": false}}'"#
    )
}

/// Runs one of the repository's Python files, with the packages that `.ci/run` installs.
pub fn python(world: &World, script: &str, args: &[&str]) -> Running {
    let python = std::env::var("REGATTA_TEST_PYTHON").expect("REGATTA_TEST_PYTHON is not set");
    let script = format!("{}/{script}", env!("CARGO_MANIFEST_DIR"));
    Running::start(world.command(python, &[&["-B", &script], args].concat()))
}

/// The arguments of a `--json` race of these agents, with [`CHECK`] unless `more` has a check.
pub fn race_args<'a>(agents: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    let mut args = vec!["race", "Give the right answer", "--json"];
    args.extend(agents.iter().flat_map(|agent| ["--agent", agent]));
    args.extend(more);
    if !more.contains(&"--check") {
        args.extend(["--check", CHECK]);
    }
    args
}

pub fn race(world: &World, agents: &[&str], more: &[&str]) -> Ran {
    world.regatta(&race_args(agents, more))
}

/// Starts so many races of one lineup, each for a task of its own.
pub fn start_races(world: &World, count: usize, agents: &[&str], more: &[&str]) -> Vec<Running> {
    let start =
        |key: String| world.start(&race_args(agents, &[more, &["--task-key", &key]].concat()));
    (0..count).map(|number| start(number.to_string())).collect()
}

/// A task of a mission file, whose one agent runs `script`. `more` are its other lines.
pub fn task(id: &str, script: &str, more: &str) -> String {
    format!(
        "\n[[tasks]]\nid = '{id}'\nprompt = 'Do {id}'\nagents = [\'\'\'cmd:{script} \'\'\']\n{more}\n"
    )
}

/// A task that writes a file of its own name.
pub fn writer(id: &str, more: &str) -> String {
    task(id, &format!("echo {id} > {id}"), more)
}

/// Shell code that blocks until a mark is there.
pub fn until(mark: &str) -> String {
    format!(r#"until [ -e "$MARKS/{mark}" ]; do sleep 0.05; done"#)
}

/// Starts a `--json` run of a mission with these top-level lines and tasks. Unless the lines have
/// checks, any tree passes.
pub fn start_run(world: &World, top: &str, tasks: &[String], flags: &[&str]) -> Running {
    let checks = if top.contains("checks") { "" } else { "checks = 'true'" };
    let text = format!("{checks}\n{top}\n{}", tasks.concat());
    let name = format!("../{:.8}.toml", regatta_runtime::ids::sha256(&text));
    world.write(&name, text);
    world.start(&[&["run", &name, "--json"], flags].concat())
}

pub fn run(world: &World, top: &str, tasks: &[String], flags: &[&str]) -> Ran {
    start_run(world, top, tasks, flags).finish()
}

/// Waits until a task of the newest mission is in one of these phases.
#[track_caller]
pub fn await_phase(world: &World, id: &str, phases: &[&str]) {
    let mission = latest(world);
    wait_for(phases[0], || phases.contains(&show(world, &mission).phase(id)).then_some(()));
}

/// The subjects of the commits that a branch has after the first, oldest first.
pub fn subjects(world: &World, branch: &str) -> Vec<String> {
    world
        .git(&["log", "--reverse", "--format=%s", branch])
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect()
}

/// Starts a `--json` fan-out that runs the items of this inventory.
pub fn start_fanout(world: &World, inventory: &str, args: &[&str]) -> Running {
    world.write("../items", inventory);
    world.start(&[&["fanout", "--inventory", "../items", "--execute", "--json"], args].concat())
}

pub fn fanout(world: &World, inventory: &str, args: &[&str]) -> Ran {
    start_fanout(world, inventory, args).finish()
}

/// Pushes a branch on which `script` has made a commit, and opens a pull request for it as another user would.
pub fn open_pull(
    world: &World,
    forge: &StandIn,
    branch: &str,
    script: &str,
    draft: bool,
) -> String {
    world.sh(&format!(
        "git checkout -q --detach; {script}; git add -A; git commit -qm Change; git push -q origin HEAD:refs/heads/{branch}; git checkout -q -"
    ));
    let asked =
        serde_json::json!({"title": branch, "head": branch, "base": "main", "draft": draft});
    text(&forge.call("POST", "pulls", asked)["head"]["sha"]).to_owned()
}

/// The id of the newest mission, once there is one.
pub fn latest(world: &World) -> String {
    wait_for("a mission", || {
        Some(world.regatta(&["list", "--json"]).json()["missions"][0]["id"].as_str()?.to_owned())
    })
}

pub fn show(world: &World, id: &str) -> Mission {
    world.regatta(&["show", id, "--json"]).expect(0).mission()
}

/// Makes git fail when it comes to write this file in the user's checkout.
pub fn break_writing(world: &World, file: &str) {
    world.write(".git/info/attributes", format!("{file} filter=broken\n"));
    for (key, value) in [("smudge", "false"), ("clean", "cat"), ("required", "true")] {
        world.git(&["config", &format!("filter.broken.{key}"), value]);
    }
}

pub trait AsMission {
    fn mission(&self) -> Mission;
}

impl AsMission for Ran {
    #[track_caller]
    fn mission(&self) -> Mission {
        Mission(self.json())
    }
}

/// A mission as a script would read it: plain JSON, with no help from the protos.
#[derive(Debug, PartialEq)]
pub struct Mission(pub Value);

impl Mission {
    pub fn id(&self) -> &str {
        text(&self.0["id"])
    }

    pub fn state(&self) -> &str {
        text(&self.0["state"]).trim_start_matches("MISSION_STATE_")
    }

    pub fn task(&self) -> &Value {
        &self.0["tasks"][0]
    }

    /// A task of a graph; null if it has none of that id.
    pub fn node(&self, id: &str) -> &Value {
        self.0["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|task| task["id"] == id)
            .unwrap_or(&Value::Null)
    }

    pub fn phase(&self, id: &str) -> &str {
        self.node(id)["phase"].as_str().unwrap_or_default().trim_start_matches("TASK_PHASE_")
    }

    pub fn phases(&self) -> Vec<&str> {
        self.0["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| self.phase(text(&task["id"])))
            .collect()
    }

    #[track_caller]
    pub fn failure(&self, id: &str) -> &str {
        text(&self.node(id)["failure"]["message"])
    }

    pub fn winner(&self) -> &str {
        text(&self.task()["winner"])
    }

    pub fn assurance(&self) -> &str {
        text(&self.task()["assurance"])
    }

    pub fn attempt(&self, index: usize) -> &Value {
        &self.task()["attempts"][index]
    }

    pub fn states(&self) -> Vec<&str> {
        let attempts = self.task()["attempts"].as_array().unwrap();
        attempts
            .iter()
            .map(|attempt| text(&attempt["state"]).trim_start_matches("ATTEMPT_STATE_"))
            .collect()
    }

    /// A fan-out's, each as its id and its kind.
    pub fn rows(&self) -> Vec<String> {
        self.0["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| format!("{} {}", text(&row["id"]), text(&row["kind"])))
            .collect()
    }

    #[track_caller]
    pub fn reason(&self, row: usize) -> &str {
        text(&self.0["rows"][row]["reason"])
    }

    pub fn branch(&self) -> String {
        format!("regatta/{}", self.id())
    }

    /// A file's content on the mission's branch.
    #[track_caller]
    pub fn file(&self, world: &World, path: &str) -> String {
        world.git(&["show", &format!("{}:{path}", self.branch())])
    }

    /// The paths that the mission's branch changes.
    pub fn changed(&self, world: &World) -> Vec<String> {
        let names = world.git(&[
            "diff",
            "--name-only",
            "--no-renames",
            "-z",
            text(&self.0["spec"]["base"]),
            &self.branch(),
        ]);
        names.split_terminator('\0').map(str::to_owned).collect()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Masks what differs from run to run, for a snapshot.
pub fn masked(world: &World, output: &str) -> String {
    let output =
        output.replace(&latest(world), "MISSION_ID").replace(world.path("").to_str().unwrap(), "/");
    let is_time =
        |word: &str| word.strip_suffix('s').is_some_and(|number| number.parse::<f32>().is_ok());
    let is_commit =
        |word: &str| word.len() == 10 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mask = |word| match word {
        word if is_time(word) => "TIME",
        word if is_commit(word) => "COMMIT",
        word => word,
    };
    output
        .lines()
        .map(|line| line.split(' ').map(mask).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}
