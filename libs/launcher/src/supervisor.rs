//! The supervisor: runs one process, and leaves only when nothing of it is left.

use std::cell::RefCell;
use std::io::{self, BufRead};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::log::Log;
use crate::tree::{self, Tree};
use crate::{Ending, Exit, MARKER, Process, confine};

/// How long to go on reading a pipe that something outside the tree still holds open.
const DRAIN: Duration = Duration::from_secs(1);

/// Reads a [`Process`] from standard input, runs it, and records how it ended.
///
/// Call this before any thread is started, and exit afterwards.
pub fn supervise() -> io::Result<()> {
    // Without a terminal, Ctrl-C reaches only the host, and nothing here can prompt the user.
    rustix::process::setsid()?;
    tree::adopt_orphans()?;
    let mut orders = String::new();
    io::stdin().lock().read_line(&mut orders)?;
    let process: Process = serde_json::from_str(&orders)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(run(&process))?;
    fs_err::write(Exit::path(&process.log), serde_json::to_vec(&exit)?)
}

async fn run(process: &Process) -> io::Result<Exit> {
    let mut lifeline = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let children = signal(SignalKind::child())?;
    let log = RefCell::new(Log::open(&process.log)?);
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = io::pipe()?;
    let stderr_end = if process.whole_lines {
        stderr_end
    } else {
        drop(stderr_end);
        stdout_end.try_clone()?
    };
    let (stdout, stderr) =
        (Receiver::from_owned_fd(stdout.into())?, Receiver::from_owned_fd(stderr.into())?);

    let (started, wall_time) = (Instant::now(), SystemTime::now());
    let mut tree = match spawn(process, stdout_end.into(), stderr_end.into()) {
        Ok(root) => Tree::new(root, children),
        Err(error) => {
            return Ok(Exit {
                ending: Ending::NotStarted(error.to_string()),
                duration: Duration::ZERO,
                started: None,
            });
        }
    };
    let watch = async {
        // Biased, so that a process that did finish is never taken for one that was stopped.
        let ending = tokio::select! {
            biased;
            ending = tree.root_ended() => ending,
            _ = lifeline.read_u8() => Ending::Stopped,
            _ = terminate.recv() => Ending::Stopped,
            () = sleep(process.timeout) => Ending::TimedOut,
            limit = Log::silence(&log, process.idle_timeout) => Ending::Silent(limit),
        };
        let exit = Exit { ending, duration: started.elapsed(), started: Some(wall_time) };
        tree.end().await;
        exit
    };
    let exit = {
        let mut watch = std::pin::pin!(watch);
        let mut copy = std::pin::pin!(async {
            tokio::join!(Log::copy(&log, stdout), Log::copy(&log, stderr))
        });
        tokio::select! {
            _ = &mut copy => watch.await,
            exit = &mut watch => {
                let _ = timeout(DRAIN, copy).await;
                exit
            }
        }
    };
    log.into_inner().close()?;
    Ok(exit)
}

fn spawn(process: &Process, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Pid> {
    let stdin = match &process.stdin {
        Some(path) => fs_err::File::open(path)?.into_file().into(),
        None => Stdio::null(),
    };
    let mut command = Command::new(&process.program);
    command
        .args(&process.args)
        .current_dir(&process.dir)
        .env_clear()
        .envs(&process.env)
        .env(MARKER, &process.job_id)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0);
    let mut rules = process.writable.as_deref().map(confine::Rules::new).transpose()?;
    let in_child = move || {
        tree::die_with_parent()?;
        rules.take().map_or(Ok(()), confine::Rules::enforce)
    };
    #[expect(unsafe_code, reason = "confinement has to be applied between fork and exec")]
    // SAFETY: the supervisor has one thread, so no lock can be held when it forks.
    unsafe {
        command.pre_exec(in_child);
    }
    Ok(Pid::from_child(&command.spawn()?))
}
