//! Tries what a job on this host would get, without a mission and without a model.

use std::io;
use std::time::Duration;

use regatta_agents::{Checkout, Invocation, Kind, Route, Setup, Surroundings};
use regatta_launcher::Process;
use regatta_proto::Agent;
use tokio_util::sync::CancellationToken;

use crate::jobs::login::LentLogin;
use crate::jobs::process::Finished;
use crate::jobs::sandbox::Containment;
use crate::surroundings::{self, temporary};
use crate::{Settings, files};

const PATIENCE: Duration = Duration::from_secs(20);
/// Prints what is wrong. `$0` is a file that no job may read or write.
const PROBE: &str = r#"
    touch own "$TMPDIR/own" || echo "a job cannot write to its own folders"
    read -r line 2> /dev/null < "$0" && echo "a job can read Regatta's own files"
    (echo more >> "$0") 2> /dev/null && echo "a job can write outside its worktree"
    exit 0"#;

/// What a trial has shown of an agent.
pub enum Readiness {
    /// Its program does not run, and says this.
    Broken(String),
    /// Its version, and how it is logged in.
    Ready(String),
    /// Its version.
    LoggedOut(String),
    /// Its version, and the cloud for which no credentials were found.
    NoCredentials(String, &'static str),
}

/// A job's folders, which go when this is dropped.
struct Trial<'a> {
    settings: &'a Settings,
    folder: tempfile::TempDir,
}

/// Starts a process in the sandbox. Returns whether it has a view of its own, or else what is wrong.
pub async fn sandbox(settings: &Settings) -> io::Result<Result<bool, String>> {
    let trial = Trial::new(settings)?;
    let private = trial.folder.path().join("private");
    fs_err::write(&private, "private\n")?;
    let args = vec!["-c".to_owned(), PROBE.to_owned(), private.display().to_string()];
    let process = trial.process("/bin/sh", &Invocation { args, ..Invocation::default() });
    Ok(match trial.run(&process).await? {
        Ok(said) if said.is_empty() => {
            Ok(Containment::without_image(settings) == Containment::View)
        }
        Ok(fault) | Err(fault) => Err(fault),
    })
}

/// Runs an agent's program as a job would, and asks it for its version and its login.
pub async fn agent(settings: &Settings, kind: Kind, checkout: Checkout) -> io::Result<Readiness> {
    let (trial, agent) = (Trial::new(settings)?, Agent::default());
    let setup = Setup::read(kind, &agent, &settings.environment, checkout);
    let [work, home] = ["work", "home"].map(|name| trial.folder.path().join(name));
    // No call is made, so nothing has to listen there.
    let routes = vec![Route { url: "http://127.0.0.1:9", key: "unused" }; setup.providers.len()];
    let around = Surroundings {
        routes,
        confined: settings.confined,
        ..Surroundings::plain(&setup, &work, &home)
    };
    let invocation = around.invocation()?;
    let mut process = trial.process(kind.program(), &invocation);
    let _lent =
        LentLogin::lend(kind, invocation.login.clone(), settings, &home, &mut process).await?;
    let ask = async |args: Vec<&str>| {
        let args = args.into_iter().map(str::to_owned).collect();
        trial.run(&Process { args, ..process.clone() }).await
    };
    let given =
        invocation.args.iter().filter(|arg| arg.starts_with("--settings=")).map(String::as_str);
    let check = setup.login_check().map(|args| given.chain(args.iter().copied()).collect());
    let version = match ask(vec!["--version"]).await? {
        Ok(version) => version,
        Err(fault) => return Ok(Readiness::Broken(fault)),
    };
    let how = match (setup.cloud(), check) {
        (Some((cloud, false)), _) => return Ok(Readiness::NoCredentials(version, cloud)),
        (Some((cloud, true)), _) => &format!(", on {cloud}"),
        (None, Some(args)) => match ask(args).await? {
            Ok(_) => ", logged in",
            Err(_) => return Ok(Readiness::LoggedOut(version)),
        },
        (None, None) if kind.can_be_capped() || !setup.providers.is_empty() => ", with a key",
        (None, None) if invocation.login.is_some() => ", logged in",
        (None, None) => "; no key or login was found, which only a local model does without",
    };
    Ok(Readiness::Ready(version + how))
}

impl<'a> Trial<'a> {
    fn new(settings: &'a Settings) -> io::Result<Self> {
        fs_err::create_dir_all(&settings.folder)?;
        let folder = tempfile::TempDir::with_prefix_in("trial-", &settings.folder)?;
        ["work", "home"]
            .iter()
            .try_for_each(|name| fs_err::create_dir(folder.path().join(name)))?;
        temporary::make(&temporary::folder_of(folder.path()))?;
        Ok(Self { settings, folder })
    }

    fn process(&self, program: &str, invocation: &Invocation) -> Process {
        let (settings, folder) = (self.settings, self.folder.path());
        let mut env = surroundings::variables(&settings.environment, invocation.env.iter());
        env.insert("TMPDIR".to_owned(), temporary::folder_of(folder).into());
        let sandbox = settings.confined.then(|| {
            let mut sandbox =
                Containment::without_image(settings).sandbox(settings, folder, &mut env);
            sandbox.writable.extend(["work", "home"].map(|name| folder.join(name)));
            sandbox.readable.extend(invocation.readable.clone());
            sandbox
        });
        env.insert("XDG_CACHE_HOME".to_owned(), folder.join("home/cache").into());
        surroundings::add_agents_own(&mut env, invocation);
        Process {
            job_id: regatta_runtime::ids::random(12),
            program: program.to_owned(),
            args: invocation.args.clone(),
            dir: folder.join("work"),
            env,
            stdin: None,
            timeout: PATIENCE,
            idle_timeout: None,
            sandbox,
            log: folder.join("trial.log"),
            whole_lines: false,
            winds_down: false,
            terminal: None,
        }
    }

    /// The last line that it prints, or else how it failed.
    async fn run(&self, process: &Process) -> io::Result<Result<String, String>> {
        files::remove(&process.log)?;
        let exit = self.settings.launcher.run(process, &CancellationToken::new()).await?;
        let finished = Finished { exit, tail: files::tail(&process.log)? };
        Ok(if finished.succeeded() { Ok(finished.last_line()) } else { Err(finished.describe()) })
    }
}

impl Drop for Trial<'_> {
    /// An overlay leaves a folder that only this removal can enter.
    fn drop(&mut self) {
        for folder in [&temporary::folder_of(self.folder.path()), self.folder.path()] {
            let _ = files::remove(folder);
        }
    }
}
