//! Real PostgreSQL and Redis servers, each with a folder and an address of its own.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

use crate::{Running, wait_for};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A PostgreSQL server that ends when this is dropped.
pub struct Postgres {
    folder: tempfile::TempDir,
    ip: String,
    server: Option<Running>,
}

impl Postgres {
    /// One on an address that nothing else uses.
    pub fn alone() -> Self {
        Self::start(&super::free_address())
    }

    /// One that listens on `ip`.
    pub fn start(ip: &str) -> Self {
        let mut postgres =
            Self { folder: tempfile::tempdir().unwrap(), ip: ip.to_owned(), server: None };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(postgres.folder.path(), Some(NOBODY), None).unwrap();
        }
        let mut initdb = postgres.command("initdb");
        initdb.args(["--username=regatta", "--auth=trust", "--no-sync", "--encoding=UTF8"]);
        Running::start(initdb).finish().expect(0);
        fs_err::write(
            postgres.folder.path().join("data/pg_hba.conf"),
            "host all all samehost trust\nhost all all 127.0.0.0/8 trust\n",
        )
        .unwrap();
        postgres.restart();
        postgres
    }

    /// What `statement` prints, when it is run past Regatta.
    pub fn sql(&self, statement: &str) -> String {
        let mut psql = self.command("psql");
        psql.args(["-At", "-v", "ON_ERROR_STOP=1", "-c", statement, &self.url()]);
        Running::start(psql).finish().expect(0).stdout.trim().to_owned()
    }

    /// Where its superuser connects.
    pub fn url(&self) -> String {
        format!("postgres://regatta@{}/postgres", self.ip)
    }

    /// Ends it as a crash would.
    pub fn crash(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal(Signal::QUIT);
            server.finish();
        }
    }

    /// Starts it again on the same data.
    pub fn restart(&mut self) {
        self.crash();
        let mut postgres = self.command("postgres");
        postgres.args(["-h", &self.ip, "-k", "", "-c", "shared_buffers=32MB"]);
        let server = self.server.insert(Running::start(postgres));
        wait_for("PostgreSQL", || {
            server.stderr().contains("ready to accept connections").then_some(())
        });
    }

    fn command(&self, program: &str) -> Command {
        // Debian keeps these off the PATH.
        let versions = fs_err::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let packaged: Option<PathBuf> =
            versions.map(|version| version.path().join("bin").join(program)).max();
        let mut command = Command::new(
            which::which(program).ok().or(packaged).expect("PostgreSQL is not installed"),
        );
        command
            .env_clear()
            .env("PGDATA", self.folder.path().join("data"))
            .current_dir(self.folder.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

/// A Redis that keeps nothing on disk.
pub fn redis(ip: &str, folder: &Path) -> Running {
    let mut command = Command::new(which::which("redis-server").expect("Redis is not installed"));
    command.args(["--bind", ip, "--save", "", "--protected-mode", "no"]).current_dir(folder);
    let server = Running::start(command);
    wait_for("Redis", || TcpStream::connect((ip, 6379)).ok());
    server
}
