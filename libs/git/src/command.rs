//! One git invocation, in an environment that cannot point it at another repository.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

/// Set by a calling hook or alias, these would override the directory that a command is run in, or
/// the meaning of the paths that it is given.
const LOCATION_VARIABLES: [&str; 16] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const ISOLATION: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("LC_ALL", "C"),
];

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Regatta"),
    ("GIT_AUTHOR_EMAIL", "regatta@localhost"),
    ("GIT_COMMITTER_NAME", "Regatta"),
    ("GIT_COMMITTER_EMAIL", "regatta@localhost"),
];

/// Why git gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program could not be run.
    #[error("failed to run git: {0}")]
    NotRun(io::Error),
    /// A file that git was to read or write is out of reach.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It ran and failed.
    #[error("git {subcommand} failed: {complaint}")]
    Failed {
        /// Such as `apply`.
        subcommand: String,
        /// What it printed on standard error, as one line.
        complaint: String,
    },
    /// Some of a repository's content cannot be had.
    #[error("{cause}")]
    Incomplete {
        /// What is missing, and why.
        cause: String,
        /// What a person can do about it.
        remedy: String,
    },
}

/// Where, and with whose settings, git is run.
#[derive(Clone, Debug)]
pub struct Git {
    dir: PathBuf,
    isolated: bool,
    env: Vec<(&'static str, OsString)>,
    config: Vec<OsString>,
    timeout: Option<Duration>,
}

impl Git {
    /// Runs in `dir` as the user would, with their configuration and identity.
    pub fn user(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            isolated: false,
            env: Vec::new(),
            config: Vec::new(),
            timeout: None,
        }
    }

    /// Runs in `dir` with nothing of the user's: no configuration, hooks, identity or language.
    pub fn isolated(dir: impl Into<PathBuf>) -> Self {
        Self { isolated: true, ..Self::user(dir) }.with_regatta_identity()
    }

    /// Commits as Regatta.
    pub fn with_regatta_identity(self) -> Self {
        IDENTITY.into_iter().fold(self, |git, (name, value)| git.with_env(name, value))
    }

    /// Commits with this author, given as `NAME <EMAIL>`. An empty one changes nothing.
    pub fn with_author(self, author: &str) -> Self {
        let Some((name, email)) = author.trim_end_matches('>').rsplit_once(" <") else {
            return self;
        };
        self.with_env("GIT_AUTHOR_NAME", name).with_env("GIT_AUTHOR_EMAIL", email)
    }

    /// Also reads the objects in this folder.
    pub fn with_objects(self, folder: &Path) -> Self {
        let escaped = folder.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        self.with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{escaped}\""))
    }

    /// Runs none of the repository's hooks.
    pub fn without_hooks(self) -> Self {
        self.with_config("core.hooksPath", "/dev/null")
    }

    /// Overrides a setting for every command.
    pub fn with_config(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.config.extend(["-c".into(), [OsStr::new(key), value.as_ref()].join(OsStr::new("="))]);
        self
    }

    /// Kills a command that takes longer than this, or that is no longer waited for.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets a variable for every command.
    pub fn with_env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// A command with these arguments, the first of which is the subcommand.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut process = std::process::Command::new(&*PROGRAM);
        // To change the folder itself, the standard library of a static build would copy this whole process.
        process.arg("-C").arg(&self.dir);
        process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.isolated {
            process
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .envs(ISOLATION);
        }
        for name in LOCATION_VARIABLES {
            process.env_remove(name);
        }
        let options = process.envs(self.env.iter().cloned()).args(&self.config).get_args().len();
        process.args(args);
        let subcommand =
            process.get_args().nth(options).unwrap_or_default().to_string_lossy().into_owned();
        Command { process, subcommand, input: None, attached: false, timeout: self.timeout }
    }
}

/// Given only a name and a new `PATH`, the standard library starts a program by copying this whole process.
static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| which::which("git").unwrap_or_else(|_| "git".into()));

/// A git command that is ready to run.
///
/// It runs in a process group of its own, so that Ctrl-C never leaves its work half done.
#[must_use]
pub struct Command {
    process: std::process::Command,
    subcommand: String,
    input: Option<Vec<u8>>,
    attached: bool,
    timeout: Option<Duration>,
}

/// What a command printed, and how it exited.
pub struct Output {
    subcommand: String,
    /// The exit status; none after a signal.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: Vec<u8>,
    /// Standard error.
    pub stderr: String,
}

impl Command {
    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.process.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.process.args(args);
        self
    }

    /// Gives it these bytes on standard input.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.process.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    /// Gives it a file on standard input.
    pub fn input_file(mut self, path: &Path) -> Result<Self, Error> {
        self.process.stdin(fs_err::File::open(path)?.into_file());
        Ok(self)
    }

    /// Sends its standard output to a file.
    pub fn output_file(mut self, path: &Path) -> Result<Self, Error> {
        self.process.stdout(fs_err::File::create(path)?.into_file());
        Ok(self)
    }

    /// Keeps it in the terminal's foreground, where it can ask for a passphrase.
    pub fn attached(self) -> Self {
        Self { attached: true, ..self }
    }

    /// Starts it with a pipe for standard input, for a dialogue.
    pub fn spawn(mut self) -> Result<tokio::process::Child, Error> {
        self.process.stdin(Stdio::piped());
        self.start()
    }

    /// Runs it, whatever its exit status.
    pub async fn output(mut self) -> Result<Output, Error> {
        let subcommand = std::mem::take(&mut self.subcommand);
        let input = self.input.take().unwrap_or_default();
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let mut child = self.start()?;
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                let _ = stdin.write_all(&input).await;
            }
        };
        let ended =
            tokio::time::timeout(limit, async { tokio::join!(feed, child.wait_with_output()).1 })
                .await;
        let output = ended.map_err(|_| {
            Error::failed(&subcommand, &format!("no answer within {}s", limit.as_secs()))
        })?;
        let std::process::Output { status, stdout, stderr } = output?;
        Ok(Output {
            subcommand,
            code: status.code(),
            stdout,
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }

    /// Runs it, and returns its standard output if it succeeds.
    pub async fn run(self) -> Result<Vec<u8>, Error> {
        self.output().await?.success()
    }

    /// Like [`Self::run`], as text without the last line's end.
    pub async fn text(self) -> Result<String, Error> {
        self.run().await.map(|stdout| chomp(&stdout))
    }

    /// Like [`Self::text`], for a question that git answers with "no" by exiting 1.
    pub async fn answer(self) -> Result<Option<String>, Error> {
        match self.output().await? {
            Output { code: Some(1), .. } => Ok(None),
            output => Ok(Some(chomp(&output.success()?))),
        }
    }

    fn start(self) -> Result<tokio::process::Child, Error> {
        let mut process = tokio::process::Command::from(self.process);
        if !self.attached {
            process.process_group(0);
        }
        process.kill_on_drop(self.timeout.is_some()).spawn().map_err(Error::NotRun)
    }
}

impl Output {
    /// Standard output if the command succeeded.
    pub fn success(self) -> Result<Vec<u8>, Error> {
        if self.code == Some(0) {
            return Ok(self.stdout);
        }
        Err(Error::failed(&self.subcommand, &self.stderr))
    }
}

impl Error {
    /// The error for content that cannot be had.
    pub fn incomplete(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Incomplete { cause: cause.into(), remedy: remedy.into() }
    }

    /// The error for a command that printed `stderr` and failed.
    pub fn failed(subcommand: &str, stderr: &str) -> Self {
        const MAX_LINES: usize = 4;
        let lines: Vec<&str> =
            stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let errors: Vec<&str> = lines
            .iter()
            .filter_map(|line| {
                // Why a push was refused is in the remote's words, and not in git's own last line.
                let refusal = line
                    .strip_prefix("! ")
                    .and_then(|rest| Some(rest.rsplit_once(" (")?.1.trim_end_matches(')')));
                let line = line.trim_start_matches("remote: ");
                line.strip_prefix("fatal: ").or(line.strip_prefix("error: ")).or(refusal)
            })
            .collect();
        let chosen = if errors.is_empty() { lines } else { errors };
        Self::Failed {
            subcommand: subcommand.to_owned(),
            complaint: chosen[..chosen.len().min(MAX_LINES)].join("; "),
        }
    }
}

/// The fields of output that was asked for with `-z`.
pub fn nul_separated(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty()).map(OsStr::from_bytes)
}

fn chomp(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(stdout)).into_owned()
}
