//! Processes that a test starts, and what they print.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::wait_for;

/// A process in a group of its own, as a shell would start it. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A process that has ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit status; none after a signal.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Running {
    /// Starts `command` with nothing on standard input.
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self { child: command.process_group(0).spawn().unwrap(), stdout, stderr }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits for its end.
    #[track_caller]
    pub fn finish(self) -> Ran {
        self.finish_within(1)
    }

    /// The same, with so many `times` the usual patience.
    #[track_caller]
    pub fn finish_within(mut self, times: u32) -> Ran {
        let start = std::time::Instant::now();
        while start.elapsed() < (times - 1) * crate::PATIENCE
            && self.child.try_wait().unwrap().is_none()
        {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let status = wait_for("a process to end", || self.child.try_wait().unwrap()).code();
        Ran { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ran {
    /// Asserts its exit status.
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it printed `text`, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Its standard output, which must be exactly one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in\n{}\n{}", self.stdout, self.stderr))
    }
}

/// Whether the process with this id is running, and not merely waiting to be reaped.
pub fn is_alive(pid: &str) -> bool {
    let zombie =
        fs_err::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok() && !zombie
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs_err::read(file.path()).unwrap()).into_owned()
}
