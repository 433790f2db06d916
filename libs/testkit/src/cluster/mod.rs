//! A cluster of real processes: PostgreSQL, Redis, and each service apart.

mod machine;
mod stores;

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use crate::{Running, World, wait_for};
pub use machine::Machine;
pub use stores::Postgres;

/// Each process's name, and its port. Its metrics and health are 100 ports further.
const PORTS: [(&str, u16); 5] = [
    ("scheduler", 7420),
    ("scheduler-2", 7421),
    ("ledger", 7422),
    ("parent-host", 7423),
    ("scoring", 7424),
];
const OPS_OFFSET: u16 = 100;

static CLUSTERS: AtomicUsize = AtomicUsize::new(1);

/// The services are known by their names, with `scheduler-2` as a second replica; hosts by theirs.
pub struct Cluster {
    // In the order in which they are to end.
    processes: BTreeMap<String, Running>,
    machines: BTreeMap<String, Machine>,
    postgres: Postgres,
    /// The address that everything listens on.
    pub ip: String,
    /// How each process is started, so that it can be started again.
    commands: BTreeMap<String, Vec<String>>,
    env: BTreeMap<String, String>,
    regatta: String,
    apart: bool,
    folder: TempDir,
}

impl Cluster {
    /// The secret that the services share.
    pub const ROOT_TOKEN: &str = "the-clusters-own-secret";
    /// The one that hosts join with.
    pub const HOST_TOKEN: &str = "the-hosts-own-secret";

    /// Starts the stores and services on loopback, with these extra variables, and points the
    /// world's commands at them. It has no hosts yet.
    pub fn start(world: &mut World, env: &[(&str, &str)]) -> Self {
        Self::start_at(world, free_address(), false, env)
    }

    /// The same, but each host gets a [`Machine`]. The test must be in a network namespace of its own.
    pub fn start_apart(world: &mut World, env: &[(&str, &str)]) -> Self {
        let routes = fs_err::read_to_string("/proc/net/route").unwrap();
        assert!(
            routes.lines().skip(1).all(|route| route.starts_with('v')),
            "run this in a network namespace of its own"
        );
        let ip = format!("10.{}.0.1", CLUSTERS.fetch_add(1, Ordering::Relaxed));
        machine::sh(&format!("ip addr add {ip}/32 dev lo"));
        Self::start_at(world, ip, true, env)
    }

    fn start_at(world: &mut World, ip: String, apart: bool, extra: &[(&str, &str)]) -> Self {
        let (folder, postgres) = (tempfile::tempdir().unwrap(), Postgres::start(&ip));
        let place = |name: &str| world.path(name).display().to_string();
        let mut cluster = Self {
            processes: BTreeMap::new(),
            machines: BTreeMap::new(),
            commands: BTreeMap::new(),
            env: BTreeMap::new(),
            regatta: world.program().display().to_string(),
            postgres,
            ip,
            apart,
            folder,
        };
        let env = [
            ("PATH", place("bin")),
            ("MARKS", place("marks")),
            ("TMPDIR", place("tmp")),
            ("REGATTA_ENV", "MARKS".to_owned()),
            ("REGATTA_WRITABLE", place("marks")),
            ("REGATTA_PLAINTEXT", apart.to_string()),
            ("REGATTA_LOG_FORMAT", "json".to_owned()),
            ("REGATTA_SERVER", cluster.url("scheduler")),
            ("REGATTA_LEDGER_URL", cluster.url("ledger")),
            ("REGATTA_PARENT_HOST_URL", cluster.url("parent-host")),
            ("REGATTA_SCORING_URL", cluster.url("scoring")),
            ("REGATTA_BLOBS", cluster.folder.path().join("blobs").display().to_string()),
        ];
        cluster.env.extend(env.map(|(name, value)| (name.to_owned(), value)));
        cluster.env.extend(extra.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        cluster.restart_redis();
        for (name, port) in PORTS {
            let variables = [
                format!("REGATTA_TOKEN={}", Self::ROOT_TOKEN),
                format!("REGATTA_HOST_TOKEN={}", Self::HOST_TOKEN),
                format!("REGATTA_DATABASE_URL={}", cluster.database_url()),
                format!("REGATTA_REDIS_URL={}", cluster.redis_url()),
                format!("REGATTA_LISTEN={}:{port}", cluster.ip),
                format!("REGATTA_OPS_LISTEN={}", cluster.ops_address(name)),
            ];
            cluster.define(name, Vec::new(), &variables, name.trim_end_matches("-2"));
        }
        for (name, port) in PORTS {
            wait_for(name, || TcpStream::connect((cluster.ip.as_str(), port)).ok());
        }
        world
            .set("REGATTA_SERVER", cluster.url("scheduler"))
            .set("REGATTA_TOKEN", Self::ROOT_TOKEN);
        world.set("REGATTA_PLAINTEXT", apart.to_string());
        cluster
    }

    /// Starts the host `workers.NAME` with these extra variables, and waits until it has joined.
    pub fn add_host(&mut self, name: &str, extra: &[(&str, &str)]) {
        let home = self.home(name);
        fs_err::create_dir(&home).unwrap();
        let mut enter = Vec::new();
        if self.apart {
            let machine = Machine::new(&self.ip, self.machines.len() + 1, &home);
            enter = machine.enter();
            self.machines.insert(name.to_owned(), machine);
        }
        let home = home.display().to_string();
        let own = [
            ("REGATTA_TOKEN", Self::HOST_TOKEN),
            ("REGATTA_HOST_NAME", name),
            ("HOME", &home),
            ("REGATTA_HOME", &format!("{home}/state")),
        ];
        let variables: Vec<String> =
            own.iter().chain(extra).map(|(name, value)| format!("{name}={value}")).collect();
        self.define(name, enter, &variables, "worker-host");
        wait_for(name, || self.process(name).stderr().contains("serving").then_some(()));
    }

    fn define(&mut self, name: &str, mut words: Vec<String>, variables: &[String], service: &str) {
        words.push(which::which("env").unwrap().display().to_string());
        words.extend(variables.iter().cloned().chain([
            self.regatta.clone(),
            "serve".to_owned(),
            service.to_owned(),
        ]));
        self.commands.insert(name.to_owned(), words);
        self.restart(name);
    }

    /// Ends a service or host with SIGKILL if it runs, and starts it again. A service is listening
    /// when this returns.
    pub fn restart(&mut self, name: &str) {
        self.processes.remove(name);
        let words = &self.commands[name];
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(&self.env);
        self.processes.insert(name.to_owned(), Running::start(command));
        if let Some((_, port)) = PORTS.iter().find(|(service, _)| *service == name) {
            wait_for(name, || TcpStream::connect((self.ip.as_str(), *port)).ok());
        }
    }

    /// Takes a process out of the cluster's care. Dropping it kills it with SIGKILL.
    pub fn take(&mut self, name: &str) -> Running {
        self.processes.remove(name).unwrap()
    }

    /// A running service or host.
    pub fn process(&self, name: &str) -> &Running {
        &self.processes[name]
    }

    /// A host's home folder.
    pub fn home(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A host's machine.
    pub fn machine(&self, name: &str) -> &Machine {
        &self.machines[name]
    }

    /// Kills Redis if it runs, and starts an empty one.
    pub fn restart_redis(&mut self) {
        self.processes.remove("redis");
        self.processes.insert("redis".to_owned(), stores::redis(&self.ip, self.folder.path()));
    }

    /// Runs `redis-cli`, and returns what it printed.
    pub fn redis(&self, args: &[&str]) -> String {
        let mut command = Command::new("redis-cli");
        command.args(["-h", &self.ip]).args(args);
        Running::start(command).finish().expect(0).stdout.trim().to_owned()
    }

    /// Crashes PostgreSQL, does something meanwhile, and starts it again.
    pub fn without_postgres(&mut self, meanwhile: impl FnOnce(&Self)) {
        self.postgres.crash();
        meanwhile(self);
        self.postgres.restart();
    }

    /// A service's URL.
    pub fn url(&self, name: &str) -> String {
        format!("http://{}:{}", self.ip, port(name))
    }

    /// Where a service has its metrics and health.
    pub fn ops_address(&self, name: &str) -> String {
        format!("{}:{}", self.ip, port(name) + OPS_OFFSET)
    }

    /// PostgreSQL's URL.
    pub fn database_url(&self) -> String {
        self.postgres.url()
    }

    /// Redis's URL.
    pub fn redis_url(&self) -> String {
        format!("redis://{}", self.ip)
    }

    /// Serves a bare copy of the world's repository, open to pushes, and returns its URL.
    /// The copy is at `../served.git` from the repository.
    pub fn serve_repository(&mut self, world: &World) -> String {
        world.git(&["clone", "--quiet", "--bare", ".", "../served.git"]);
        let daemon = format!("{}/git-daemon", world.git(&["--exec-path"]));
        let (listen, base) =
            (format!("--listen={}", self.ip), format!("--base-path={}", world.path("").display()));
        let server = Running::start(world.command(
            daemon,
            &["--export-all", "--enable=receive-pack", "--reuseaddr", &listen, &base],
        ));
        wait_for("git daemon", || TcpStream::connect((self.ip.as_str(), 9418)).ok());
        self.processes.insert("git".to_owned(), server);
        format!("git://{}/served.git", self.ip)
    }
}

impl Drop for Cluster {
    #[expect(clippy::print_stderr, reason = "a failed test should show what the services said")]
    fn drop(&mut self) {
        for (name, process) in self.processes.iter().filter(|_| std::thread::panicking()) {
            let log = process.stderr();
            eprintln!("--- {name}\n{}", log.lines().rev().take(6).collect::<Vec<_>>().join("\n"));
        }
    }
}

/// On loopback, and no other test's.
fn free_address() -> String {
    format!("127.{}.{}.1", std::process::id() % 250 + 1, CLUSTERS.fetch_add(1, Ordering::Relaxed))
}

fn port(name: &str) -> u16 {
    PORTS.iter().find(|(known, _)| *known == name).unwrap().1
}
