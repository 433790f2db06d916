//! The sandbox as a container of the user's image, through Podman or Docker.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::Sandbox;
use crate::{MARKER, Process};

/// These say where things are on the host, and the image has its own.
const HOSTS_OWN: [&str; 10] = [
    "PATH",
    "SHELL",
    "LD_LIBRARY_PATH",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "XDG_RUNTIME_DIR",
];

/// An image, and what runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    /// The path of `podman` or `docker`.
    pub program: String,
    /// It needs `/bin/sh`, and whatever else the jobs run.
    pub image: String,
    /// The host's variables that the program needs, and the job does not get.
    pub env: Vec<(String, std::ffi::OsString)>,
}

impl Container {
    fn name(process: &Process) -> String {
        format!("regatta-{}-{}", process.job_id, std::process::id())
    }

    /// Nothing of the host's is in it but the paths that the sandbox names. Values stay out of arguments.
    pub(super) fn arguments(
        &self,
        sandbox: &Sandbox,
        process: &Process,
    ) -> io::Result<Vec<String>> {
        let network = match &sandbox.hosts {
            None => "host",
            Some(hosts) if hosts.is_empty() && sandbox.doors.is_empty() => "none",
            Some(_) => {
                return Err(io::Error::other(
                    "in a container the network is open or none, and an agent's has to be open",
                ));
            }
        };
        let (user, group) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let identity = if self.program.ends_with("podman") && user != 0 {
            "--userns=keep-id".to_owned()
        } else {
            format!("--user={user}:{group}")
        };
        let mut words = [
            "run",
            "--rm",
            "--interactive",
            "--cap-drop=ALL",
            "--security-opt=no-new-privileges",
            "--security-opt=label=disable",
        ]
        .map(str::to_owned)
        .to_vec();
        words.extend([
            identity,
            format!("--name={}", Self::name(process)),
            format!("--network={network}"),
            format!("--workdir={}", process.dir.display()),
        ]);
        words.extend([
            format!("--memory={}", sandbox.limits.memory),
            format!("--pids-limit={}", sandbox.limits.processes),
        ]);
        let mount = |path: &PathBuf, mode| format!("--volume={0}:{0}:{mode}", path.display());
        let exists = |path: &&PathBuf| path.exists();
        words.extend(
            sandbox
                .readable
                .iter()
                .filter(exists)
                .filter(|path| !sandbox.writable.contains(path))
                .map(|path| mount(path, "ro")),
        );
        words.extend(sandbox.writable.iter().filter(exists).map(|path| mount(path, "rw")));
        let mut seen = std::collections::HashSet::new();
        words.retain(|word| seen.insert(word.clone()));
        let names = process.env.keys().map(String::as_str).chain([MARKER]);
        words.extend(
            names.filter(|name| !HOSTS_OWN.contains(name)).map(|name| format!("--env={name}")),
        );
        words.extend([
            format!("--entrypoint={}", process.program),
            "--".to_owned(),
            self.image.clone(),
        ]);
        Ok([words, process.args.clone()].concat())
    }

    /// A container is no descendant of its client, and outlives one that is killed.
    pub(crate) fn remove(&self, process: &Process) {
        let mut command = std::process::Command::new(&self.program);
        command
            .args(["rm", "--force", &Self::name(process)])
            .env_clear()
            .envs(&process.env)
            .envs(self.env.iter().cloned());
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}
