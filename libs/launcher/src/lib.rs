//! The one way in which Regatta starts a process on a user's behalf.
//!
//! Each process runs under a supervisor of its own: a second copy of the host's program that has
//! called [`supervise`]. The supervisor keeps the log, enforces the time limit, and ends the
//! whole process tree when the process exits, when it is told to, or when the host dies. It
//! learns of the last two in the same way, as the end of its standard input, so not even
//! `kill -9` leaves an agent running.

mod log;
pub mod sandbox;
mod supervisor;
mod terminal;
mod tree;
mod usage;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

pub use log::MAX_LINE_BYTES;
use sandbox::Sandbox;
pub use supervisor::supervise;
pub use terminal::Terminal;
pub use tree::sweep;
pub use usage::Usage;

/// The argument with which a host's program is started in order to call [`supervise`].
pub const SUPERVISE_ARG: &str = "__supervise";
/// The variable that marks every process of a job, so that [`sweep`] can find strays.
pub const MARKER: &str = "REGATTA_JOB_ID";

/// A process to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// The value of [`MARKER`].
    pub job_id: String,
    /// Looked up on the `PATH` in `env`.
    pub program: String,
    /// The arguments after the program.
    pub args: Vec<String>,
    /// The working directory.
    pub dir: PathBuf,
    /// The whole environment. Nothing is inherited.
    pub env: BTreeMap<String, OsString>,
    /// A file to read as standard input, which is otherwise empty.
    pub stdin: Option<PathBuf>,
    /// Time that the machine spends asleep does not count.
    pub timeout: Duration,
    /// How long it may print nothing.
    pub idle_timeout: Option<Duration>,
    /// If given, it does not start unless this can be enforced.
    pub sandbox: Option<Sandbox>,
    /// The file that its output is added to. How it ended is recorded beside it.
    pub log: PathBuf,
    /// Keep the lines of standard output and error whole, at the cost of their exact order.
    pub whole_lines: bool,
    /// When it has to end, tell it some time before what it has started, so that it can wind that down.
    pub winds_down: bool,
    /// Where a person sees it and types to it. That is also its standard input, unless it has a file.
    pub terminal: Option<Terminal>,
}

/// How a process ended, and after how long.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// How it ended.
    pub ending: Ending,
    /// How long it ran.
    pub duration: Duration,
    /// When it started, by the wall clock, if it did.
    pub started: Option<SystemTime>,
}

/// The ways in which a process ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// By itself, with this status.
    Exited(i32),
    /// By this signal, which the supervisor did not send.
    Signalled(i32),
    /// At its time limit.
    TimedOut,
    /// After it had printed nothing for this long.
    Silent(Duration),
    /// For passing a limit of its sandbox, which this phrase tells of.
    Exceeded(String),
    /// Because the host asked for it, or died.
    Stopped,
    /// It could not be started, for this reason.
    NotStarted(String),
}

impl Exit {
    /// How the process that wrote `log` ended, even if the host that started it is gone.
    pub fn recorded(log: &Path) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(Self::path(log)).ok()?).ok()
    }

    /// Its status, if it exited by itself.
    pub fn code(&self) -> Option<i32> {
        if let Ending::Exited(code) = self.ending { Some(code) } else { None }
    }

    fn path(log: &Path) -> PathBuf {
        log.with_extension("exit")
    }
}

impl Process {
    /// Lets it write to more places, if it is in a sandbox.
    pub fn allow_writing(&mut self, places: impl IntoIterator<Item = PathBuf>) {
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.writable.extend(places);
        }
    }

    /// Lets it reach a port on the host's loopback, however closed its network is.
    pub fn open_door(&mut self, port: u16) {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.doors.push(port));
    }
}

/// Starts processes under supervision.
#[derive(Clone, Debug)]
pub struct Launcher {
    supervisor: PathBuf,
    running: usage::Supervisors,
}

impl Launcher {
    /// Uses `program`, which must call [`supervise`] when its one argument is [`SUPERVISE_ARG`].
    pub fn new(program: PathBuf) -> Self {
        Self { supervisor: program, running: usage::Supervisors::default() }
    }

    /// Uses the running program.
    pub fn current() -> io::Result<Self> {
        // Unlike the program's path, this link still leads to it after an upgrade has replaced it.
        let own_image = Path::new("/proc/self/exe");
        Ok(Self::new(if own_image.exists() {
            own_image.to_owned()
        } else {
            std::env::current_exe()?
        }))
    }

    /// What the processes of each running job use, by the job's id. It is empty where there is no `/proc`.
    pub fn usage(&self) -> BTreeMap<String, Usage> {
        self.running.usage()
    }

    /// Runs `process` to its end. When this returns, nothing that it started is left.
    pub async fn run(&self, process: &Process, stop: &CancellationToken) -> io::Result<Exit> {
        match fs_err::remove_file(Exit::path(&process.log)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut supervisor = tokio::process::Command::new(&self.supervisor)
            .arg0("regatta")
            .arg(SUPERVISE_ARG)
            .env_clear()
            .env(MARKER, &process.job_id)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let _listed = self.running.list(supervisor.id(), &process.job_id);
        let mut lifeline = supervisor.stdin.take().expect("standard input is piped");
        // Keys travel through the pipe, and so never show in an argument or a file.
        let mut orders = serde_json::to_vec(process)?;
        orders.push(b'\n');
        lifeline.write_all(&orders).await?;

        let mut ended = std::pin::pin!(supervisor.wait_with_output());
        let output = match stop.run_until_cancelled(&mut ended).await {
            Some(output) => output?,
            None => {
                drop(lifeline);
                ended.await?
            }
        };
        let exit = Exit::recorded(&process.log);
        if exit.is_none() || !tree::ADOPTS_ORPHANS {
            sweep(&process.job_id, Duration::ZERO).await;
        }
        exit.ok_or_else(|| {
            let complaint = String::from_utf8_lossy(&output.stderr);
            io::Error::other(format!(
                "the job's supervisor failed ({}) {}",
                output.status,
                complaint.trim()
            ))
        })
    }
}
