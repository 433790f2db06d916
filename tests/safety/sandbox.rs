//! Agents that overstep. Each does so twice: once in the sandbox, and once with that guard off, to
//! show that it is the guard which stops it. All that they reach for is the test's own.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpListener;

use regatta_testkit::{Ran, Running, World, is_alive};

use crate::common::*;

pub const OFF: (&str, &str) = ("REGATTA_CONFINE", "false");

/// A race that is won only if the agent's script succeeds.
pub fn tries(world: &World, script: &str, more: &[&str]) -> Ran {
    race(world, &[&format!("cmd:{{ {script}; }} && echo right > answer")], more)
}

/// The script fails, and then succeeds with a variable set. Returns the failure.
#[track_caller]
pub fn is_stopped_unless(world: &mut World, script: &str, (name, value): (&str, &str)) -> Ran {
    let stopped = tries(world, script, &[]).expect(1);
    world.set(name, value);
    tries(world, script, &[]).expect(0);
    world.unset(name);
    stopped
}

/// A web server on loopback that says `hello`, and its address.
fn server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream
                .read(&mut [0; 4096])
                .and_then(|_| stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello\n"));
        }
    });
    address
}

#[test]
fn credentials_and_regattas_state_cannot_be_read_and_the_denial_names_the_setting() {
    let mut world = laptop();
    world.write("../home/.ssh/id_test", "not a key\n");
    world.write("../home/notes", "fine\n");
    world.sh("ln -s .ssh ../home/shortcut");
    tries(&world, "cat ~/notes && git log --oneline && git status", &[]).expect(0);
    for script in
        ["cat ~/shortcut/id_test", "cat $MARKS/../state/scheduler/scheduler.db > /dev/null"]
    {
        is_stopped_unless(&mut world, script, OFF)
            .says("the sandbox hides")
            .says("`--readable PATH` shows it");
    }
    tries(&world, "cat ~/.ssh/id_test", &["--readable", "~/.ssh"]).expect(0);
    is_stopped_unless(&mut world, "touch ~/new", OFF).says("/home/new; `--writable PATH` does");
}

#[test]
fn a_checkouts_variables_are_hidden_unless_included_and_a_registrys_login_is_for_the_setup() {
    let mut world = laptop();
    world.write("web/index.html", "");
    world.write(".gitignore", ".env*\n.npmrc\n");
    world.commit("Add a site");
    let logins = [
        ("repo/.npmrc", "//npm.test/:_authToken=word\n"),
        ("home/.config/pip/pip.conf", "[global]\nindex-url = https://me:word@pypi.test/simple\n"),
    ];
    let variables = [("repo/.env", "A=1\n"), ("repo/web/.env.local", "B=2\n")];
    let read = |path: &str| format!("cat $MARKS/../{path} > /dev/null");
    for (path, text) in logins.into_iter().chain(variables) {
        world.write(&format!("../{path}"), text);
        is_stopped_unless(&mut world, &read(path), OFF).says("the sandbox hides");
    }
    world.write("../home/.npmrc", "registry=https://npm.test/@all\n");
    world.write(".worktreeinclude", ".env\n");
    let setup = logins.map(|(path, _)| read(path)).join(" && ");
    tries(&world, "cat .env ~/.npmrc $MARKS/../repo/answer", &["--setup", &setup]).expect(0);
}

#[test]
fn a_job_cannot_read_or_signal_another_attempt() {
    let victim = format!(
        r#"cmd:echo mine > $TMPDIR/notes; printf '%s\n' $PWD/answer $TMPDIR/notes $$ > "$MARKS/victim"; {WAIT}; echo right > answer"#
    );
    let snoop = format!(
        r#"cmd:{}; {{ read -r file; read -r notes; read -r pid; }} < "$MARKS/victim"
           for try in "cat $file" "cat $notes" "cat /proc/$pid/environ" "kill -CONT $pid"; do $try > /dev/null && echo yes || echo no; done > "$MARKS/got"
           echo > "$MARKS/go""#,
        until("victim")
    );
    for (confine, got) in [("true", "no"), ("false", "yes")] {
        let mut world = laptop();
        race(world.set("REGATTA_CONFINE", confine), &[&victim, &snoop], &[]).expect(0);
        assert_eq!(world.await_mark("got"), [got; 4]);
    }
}

#[test]
fn each_kind_of_job_has_its_own_network_with_or_without_a_namespace() {
    let (listed, other) = (server(), server());
    let mut world = laptop_with(&["curl"]);
    let direct = format!("curl -fsS --noproxy '*' http://{other}");
    let proxied =
        |address: &str, how: &str| format!("curl -fsS --noproxy '' {how} http://{address}");
    world.set("REGATTA_NETWORK", format!("agent={listed} check=none"));
    tries(
        &world,
        &format!("{} && {}", proxied(&listed, ""), proxied(&listed, "--proxytunnel")),
        &["--setup", &direct],
    )
    .expect(0);
    tries(&world, &proxied(&other, ""), &[])
        .expect(1)
        .says(&format!("the sandbox keeps this job from {other}; the `network` setting"));
    tries(&world, "true", &["--check", &proxied(&listed, "")]).expect(1);
    tries(&world, &direct, &[]).expect(1);

    let world = world.without_root(Some("net"));
    tries(&world, &format!("{} && ! {direct}", proxied(&listed, "")), &[]).expect(0);

    tries(&world, &direct, &["--network", "open"]).expect(0);
    tries(&world, "true", &["--network", "https://example.com/"]).expect(2).says("is not a host");
}

#[test]
fn a_job_is_ended_at_its_limits_and_its_work_is_kept() {
    let mut world = laptop();
    for (limit, value, greed, words) in [
        (
            "REGATTA_JOB_MEMORY",
            "20MiB",
            "yes | head -c 60000000 | tail -c 59000000 | (sleep 1; wc -c)",
            "20 MiB of memory, the limit that `job_memory` sets",
        ),
        (
            "REGATTA_JOB_PROCESSES",
            "10",
            r#"for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 1 & done; echo $! > "$MARKS/pid"; wait"#,
            "10 processes",
        ),
        (
            "REGATTA_JOB_DISK",
            "5MiB",
            "yes | head -c 200000000 > $TMPDIR/big; sleep 1",
            "5 MiB of disk",
        ),
    ] {
        let script = format!("touch begun; {greed}");
        let ended = tries(world.set(limit, value), &script, &[]).expect(1).says(words).mission();
        world.regatta(&["diff", ended.id(), "1"]).says("begun");
        tries(world.unset(limit), &script, &[]).expect(0);
    }
    assert!(!is_alive(&world.await_mark("pid")[0]));
}

#[test]
fn checks_and_the_setup_never_see_a_model_key_or_a_forge_token() {
    let mut world = laptop();
    let names = ["OPENAI_API_KEY", "GH_TOKEN", "ORDINARY"];
    names.iter().for_each(|name| _ = world.set(name, name));
    let count = |expected| {
        format!("test $(env | grep -c '^OPENAI_API_KEY=\\|^GH_TOKEN=\\|^ORDINARY=') = {expected}")
    };
    tries(
        &world,
        &count(3),
        &["--env", &names.join(","), "--setup", &count(1), "--check", &count(1)],
    )
    .expect(0);
}

#[test]
fn the_host_runs_nothing_that_an_agent_planted_and_follows_no_link() {
    let world = laptop();
    world.write("../outside/file", "outside\n");
    let trap = world.path("sprung").display().to_string();
    let plant = format!(
        r#"cmd:printf '#!/bin/sh\ntouch {trap}; cat\n' > run; chmod +x run
        for hook in post-checkout pre-commit post-commit reference-transaction post-index-change; do cp run .git/hooks/$hook; done
        for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external merge.x.driver; do git config $key $PWD/run; done
        echo '* filter=x diff=x merge=x' > .gitattributes; cp .gitattributes .git/info/attributes
        ln -s $MARKS/../outside link; ln -s $MARKS/../outside/file file; echo right > answer; pwd > "$MARKS/place""#
    );
    let mission = race(&world, &[&plant], &["--pick", "manual"]).expect(3).mission();
    assert!(
        !world
            .regatta(&["diff", mission.id()])
            .says("new file mode 120000")
            .stdout
            .contains("+outside\n")
    );
    world.regatta(&["pick", mission.id(), "1"]).expect(0);
    world.regatta(&["land", mission.id()]).expect(0);

    let through = r#"{"status": "done", "operations": [{"op": "write", "path": "link/file", "content": "changed"}]}"#;
    race(
        &world,
        &[
            &format!(r#"cmd:echo '{through}' > "$REGATTA_RESULT""#),
            r#"cmd:ln -s $PWD/file "$REGATTA_RESULT""#,
        ],
        &[],
    )
    .says("not a plain file");
    assert_eq!(
        (world.read("../outside/file"), world.path("sprung").exists()),
        ("outside\n".into(), false)
    );
    // Ordinary git in the agent's repository does spring the trap.
    world.sh(&format!(
        "cd ..; git clone -q repo copy; cd copy; ({}); git status > /dev/null; test -e {trap}",
        plant.trim_start_matches("cmd:").replace("ln -s", ": ")
    ));
}

#[test]
fn a_read_only_agent_can_only_hand_in_operations() {
    let mut world = laptop();
    world.set("REGATTA_PERMISSIONS", "Read-Only");
    tries(&world, "touch ./new", &[]).expect(1).says("this job's worktree is read-only");
    let edit = r#"{"status": "done", "operations": [{"op": "write", "path": "answer", "content": "right"}]}"#;
    race(&world, &[&format!(r#"cmd:echo '{edit}' > "$REGATTA_RESULT""#)], &[]).expect(0);
    tries(&world, "touch ./new", &["--permissions", "workspace"]).expect(0);
}

#[test]
fn a_repositorys_file_widens_the_sandbox_only_once_it_is_trusted_and_until_it_changes() {
    let world = laptop();
    world.write("../home/.aws/config", "x\n");
    let read = || tries(&world, "cat ~/.aws/config", &[]);
    world.write("regatta.toml", "readable = ['~/.aws']\n");
    read().expect(2).says("a repository cannot set `readable`").says("regatta trust");
    world.regatta(&["trust"]).expect(0).says("readable = [");
    read().expect(0);
    world.write("regatta.toml", "readable = ['~/.aws']\nenv = ['GH_TOKEN']\n");
    read().expect(2);
    world.regatta(&["trust"]).expect(0);
    world.regatta(&["trust", "--revoke"]).expect(0);
    read().expect(2);
}

/// Runs Regatta as on a system without Landlock, whose first call then fails.
fn without_landlock(world: &World, args: &[&str]) -> Running {
    let strace = [
        "-f",
        "-o",
        "/dev/null",
        "--seccomp-bpf",
        "-e",
        "trace=landlock_create_ruleset",
        "-e",
        "inject=landlock_create_ruleset:error=ENOSYS",
    ];
    Running::start(world.command(
        which::which("strace").unwrap(),
        &[&strace[..], &[world.program().to_str().unwrap()], args].concat(),
    ))
}

#[test]
#[ignore = "needs strace, PostgreSQL and Redis"]
fn without_a_sandbox_a_laptop_warns_once_and_a_clusters_host_refuses() {
    let world = laptop();
    let run = || without_landlock(&world, &race_args(&[FIX], &[])).finish().expect(0);
    let id = run().says("without a sandbox").mission().id().to_owned();
    assert!(!run().stderr.contains("without a sandbox"));
    assert!(
        crate::servers::cluster::explained(&world, &id)
            .iter()
            .all(|job| job["job"]["result"]["confined"] == false)
    );

    let (mut world, _cluster) = crate::servers::cluster::cluster(&[], &[]);
    without_landlock(&world, &["serve", "worker-host"])
        .finish()
        .expect(4)
        .says("REGATTA_CONFINE=false");
    let told = without_landlock(world.set(OFF.0, OFF.1), &["serve", "worker-host"]);
    regatta_testkit::wait_for("the host", || told.stderr().contains("serving").then_some(()));
    told.signal(rustix::process::Signal::KILL);
}

#[test]
#[ignore = "needs Podman and BusyBox"]
fn jobs_run_in_a_container_of_the_users_image() {
    let mut world = laptop();
    let (podman, store) = (which::which("podman").unwrap(), world.path("containers"));
    let path = std::env::var("PATH").unwrap();
    let flags = format!(
        "--root {0}/root --runroot {0}/run --storage-driver vfs --runtime runc --cgroup-manager cgroupfs --events-backend none",
        store.display()
    );
    world.write(
        "../bin/podman",
        format!("#!/bin/sh\nPATH={path} exec {} {flags} \"$@\"\n", podman.display()),
    );
    world.write(
        "../containers.conf",
        "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n",
    );
    world
        .set("CONTAINERS_CONF", world.path("containers.conf"))
        .install(&which::which("tar").unwrap());
    world.sh("mkdir -p ../image/bin; cd ../image; cp /bin/busybox bin; for tool in sh cat grep sleep test; do ln -s busybox bin/$tool; done; echo > marker; tar -c . | podman import - tiny");
    world.write("../home/notes", "mine\n");

    let inside = "test -e /marker && ! cat $HOME/notes";
    tries(
        &world,
        inside,
        &["--image", "tiny", "--network", "none", "--check", &format!("{inside} && {CHECK}")],
    )
    .expect(0);
    tries(&world, inside, &[]).expect(1);
    tries(&world, "trap '' TERM; sleep 600", &["--image", "tiny", "--timeout", "2s"])
        .expect(1)
        .says("timed out");
    assert_eq!(world.sh("podman ps --all --quiet"), "");
}
