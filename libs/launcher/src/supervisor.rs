//! The supervisor: runs one process, and leaves only when nothing of it is left.

use crate::terminal::Relay;
use std::cell::RefCell;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use rustix::process::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::log::Log;
use crate::sandbox::Refusals;
use crate::sandbox::egress::{Doors, Policy, Upstream};
use crate::tree::{self, Tree};
use crate::{Ending, Exit, MARKER, Process};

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
    let exit = tokio::task::LocalSet::new().block_on(&runtime, run(&process))?;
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

    let (relay, [stdout_end, stderr_end]) = match &process.terminal {
        Some(terminal) => {
            let (relay, end) = Relay::open(terminal)?;
            drop(stderr_end);
            let (relay, to_log) = (Rc::new(relay), Sender::from_owned_fd(stdout_end.into())?);
            let shown = relay.clone();
            tokio::task::spawn_local(async move { shown.show(to_log).await });
            (Some(relay), [end.try_clone()?, end])
        }
        None => (None, [stdout_end.into(), stderr_end.into()]),
    };
    let dismissed = async {
        match &relay {
            Some(relay) => relay.listen().await,
            None => std::future::pending().await,
        }
    };

    let (started, wall_time) = (Instant::now(), SystemTime::now());
    let (sandbox, egress) = (process.sandbox.as_ref(), Rc::new(egress_policy(process)));
    let refusals = Refusals::default();
    let mut tree = match spawn(process, &refusals, stdout_end, stderr_end) {
        Ok((root, doors)) => {
            doors.serve(&egress).map(|()| Tree::new(Pid::from_child(&root), children))?
        }
        Err(error) => {
            return Ok(Exit {
                ending: Ending::NotStarted(error.to_string()),
                duration: Duration::ZERO,
                started: None,
            });
        }
    };
    let folders: Vec<PathBuf> = process
        .env
        .get("TMPDIR")
        .map(PathBuf::from)
        .into_iter()
        .chain([process.dir.clone()])
        .chain(
            sandbox
                .iter()
                .flat_map(|sandbox| &sandbox.view)
                .flat_map(|view| &view.layers)
                .map(|layer| layer.changes.clone()),
        )
        .collect();
    let passed = async {
        match sandbox {
            Some(sandbox) => sandbox.limits.passed(&folders).await,
            None => std::future::pending().await,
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
            limit = passed => Ending::Exceeded(limit),
            () = dismissed => Ending::Exited(0),
        };
        let exit = Exit { ending, duration: started.elapsed(), started: Some(wall_time) };
        let at_once = matches!(exit.ending, Ending::Exceeded(_));
        if process.winds_down && !at_once {
            tree.end_root().await;
        }
        tree.end(at_once).await;
        if !matches!(exit.ending, Ending::Exited(_)) {
            sandbox
                .iter()
                .flat_map(|sandbox| &sandbox.container)
                .for_each(|container| container.remove(process));
        }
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
    let refused = Vec::from_iter(egress.refused.take());
    let in_output = sandbox
        .and_then(|sandbox| sandbox.explain(&process.dir, &end_of(&process.log).ok()?, &refused));
    // Many programs try a socket and do without it.
    if let Some(line) = refusals.explain().filter(|_| exit.code() != Some(0)).or(in_output) {
        writeln!(fs_err::OpenOptions::new().append(true).open(&process.log)?, "\n{line}")?;
    }
    Ok(exit)
}

fn spawn(
    process: &Process,
    refusals: &Refusals,
    stdout: OwnedFd,
    stderr: OwnedFd,
) -> io::Result<(Child, Doors)> {
    let command = |program: &str, args: &[String]| {
        let stdin = match &process.stdin {
            Some(path) => fs_err::File::open(path)?.into_file().into(),
            None if process.terminal.is_some() => stdout.try_clone()?.into(),
            None => Stdio::null(),
        };
        let runners_own = process
            .sandbox
            .iter()
            .flat_map(|sandbox| &sandbox.container)
            .flat_map(|container| container.env.iter().cloned());
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&process.dir)
            .env_clear()
            .envs(&process.env)
            .envs(runners_own)
            .env(MARKER, &process.job_id)
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let lead = match process.terminal {
            Some(_) => Relay::take_control,
            None => || Ok(rustix::process::setpgid(None, None)?),
        };
        #[expect(unsafe_code, reason = "it has to be asked for between fork and exec")]
        // SAFETY: the supervisor has one thread, so no lock can be held when it forks.
        unsafe {
            command.pre_exec(lead).pre_exec(tree::die_with_parent);
        }
        Ok(command)
    };
    match &process.sandbox {
        Some(sandbox) => sandbox.spawn(process, refusals, command),
        None => Ok((command(&process.program, &process.args)?.spawn()?, Doors::default())),
    }
}

fn egress_policy(process: &Process) -> Policy {
    let own_proxy = ["HTTPS_PROXY", "https_proxy"]
        .iter()
        .find_map(|name| process.env.get(*name)?.to_str().filter(|value| !value.is_empty()));
    let hosts =
        process.sandbox.as_ref().and_then(|sandbox| sandbox.hosts.clone()).unwrap_or_default();
    Policy { hosts, upstream: own_proxy.and_then(Upstream::of), refused: RefCell::default() }
}

fn end_of(log: &Path) -> io::Result<String> {
    const BYTES: u64 = 16 << 10;
    let (mut file, mut end) = (fs_err::File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
    Read::read_to_end(&mut file, &mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}
