//! A user with a repository, in a temporary folder and an environment of their own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Cluster, Ran, Running, wait_for};

/// All that is on the `PATH`, so that no test can start an agent that happens to be installed.
const TOOLS: &str = "awk basename cat chmod cp date dirname env git grep head id ln ls mkdir mv rm sed setsid sh sleep sort \
                     tail touch tr true uname wc yes";

/// One test's surroundings.
///
/// The repository starts with one commit on `main`, in which `answer` holds `wrong`. Jobs may
/// write to the folder `$MARKS`, which is how tests and agents signal to each other.
pub struct World {
    cluster: Option<Cluster>,
    _folder: TempDir,
    root: PathBuf,
    regatta: PathBuf,
    /// The program and arguments that come before `regatta`.
    wrapper: Vec<String>,
    env: BTreeMap<String, OsString>,
}

impl World {
    /// A world in which `regatta` is the program under test. The load of other tests does not
    /// decide how many of its jobs run at once.
    pub fn new(regatta: impl Into<PathBuf>) -> Self {
        let mut world = Self::as_shipped(regatta);
        world.set("REGATTA_GOVERNOR", "extreme");
        world
    }

    /// The same with the default governor, for benchmarks.
    pub fn as_shipped(regatta: impl Into<PathBuf>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let mut world = Self {
            cluster: None,
            _folder: folder,
            root,
            regatta: regatta.into(),
            wrapper: Vec::new(),
            env: BTreeMap::new(),
        };
        let places = [
            ("HOME", "home"),
            ("PATH", "bin"),
            ("TMPDIR", "tmp"),
            ("MARKS", "marks"),
            ("REGATTA_HOME", "state"),
        ];
        for (variable, name) in places {
            fs_err::create_dir(world.path(name)).unwrap();
            world.set(variable, world.path(name));
        }
        world.set("REGATTA_ENV", "MARKS").set("GIT_CONFIG_NOSYSTEM", "1");
        world.set("REGATTA_WRITABLE", world.path("marks"));
        TOOLS
            .split(' ')
            .filter_map(|tool| which::which(tool).ok())
            .for_each(|tool| world.install(&tool));

        world.write("../home/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n");
        world.write("answer", "wrong\n");
        world.write(".gitignore", "*.ignored\n");
        world.git(&["init", "--quiet", "--initial-branch=main"]);
        world.commit("Start");
        world
    }

    /// The same world, with every command sent to a cluster of two hosts.
    pub fn on_cluster(mut self) -> Self {
        let mut cluster = Cluster::start(&mut self, &[]);
        cluster.add_host("a", &[]);
        cluster.add_host("b", &[("REGATTA_SERVER", &cluster.url("scheduler-2"))]);
        self.cluster = Some(cluster);
        self
    }

    /// The same world, in which `regatta` runs as a user without privileges. With `denied`, such as
    /// `mnt` or `net`, it cannot make a namespace of that kind, as in many containers.
    pub fn without_root(mut self, denied: Option<&str>) -> Self {
        let unshare = which::which("unshare").unwrap().display().to_string();
        let limit = denied.map(|kind| format!("echo 0 > /proc/sys/user/max_{kind}_namespaces"));
        let as_user = format!(r#"exec {unshare} --user --map-user=1000 --map-group=1000 "$@""#);
        let script = format!("{}\n{as_user}", limit.unwrap_or_default());
        let words = [&unshare, "--user", "--map-root-user", "sh", "-ec", &script, "sh"];
        self.wrapper = words.map(str::to_owned).into();
        self
    }

    /// The program under test.
    pub fn program(&self) -> &Path {
        &self.regatta
    }

    /// A path in the world's folder, which holds `repo`, `home`, `state`, `marks`, `tmp` and `bin`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Sets a variable for every command from now on.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Undoes [`Self::set`].
    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    /// Puts a program on the `PATH`.
    pub fn install(&self, program: &Path) {
        symlink(program, self.path("bin").join(program.file_name().unwrap())).unwrap();
    }

    /// Writes a file, by its path from the repository's root. A script is made executable.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs_err::create_dir_all(self.path("repo")).unwrap();
        let path = self.path("repo").join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs_err::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// Reads a file, by its path from the repository's root.
    pub fn read(&self, name: &str) -> String {
        fs_err::read_to_string(self.path("repo").join(name)).unwrap()
    }

    /// Creates `$MARKS/name`.
    pub fn mark(&self, name: &str) {
        self.write(&format!("../marks/{name}"), "\n");
    }

    /// The lines in `$MARKS/name`, once it has one.
    #[track_caller]
    pub fn await_mark(&self, name: &str) -> Vec<String> {
        let read = || {
            fs_err::read_to_string(self.path("marks").join(name))
                .ok()
                .filter(|text| text.ends_with('\n'))
        };
        wait_for(name, read).lines().map(str::to_owned).collect()
    }

    /// A command that runs in the repository with this world's environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path("repo")).env_clear().envs(&self.env);
        command
    }

    /// Runs git, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Running::start(self.command("git", args)).finish().expect(0).stdout.trim_end().to_owned()
    }

    /// Runs shell code, all of which must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Running::start(self.command("sh", &["-ec", script]))
            .finish()
            .expect(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    /// Commits everything, and returns the commit.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Starts `regatta` and leaves it running.
    pub fn start(&self, args: &[&str]) -> Running {
        let before = self.wrapper.iter().map(String::as_str).chain(self.regatta.to_str());
        let words = Vec::from_iter(before.chain(args.iter().copied()));
        Running::start(self.command(words[0], &words[1..]))
    }

    /// Runs `regatta` to its end.
    pub fn regatta(&self, args: &[&str]) -> Ran {
        self.start(args).finish()
    }
}
