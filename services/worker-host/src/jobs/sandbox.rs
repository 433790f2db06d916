//! The sandbox of each of a job's processes: what its mission asks for, within what its host allows.

use std::path::{Path, PathBuf};

use regatta_agents::{Environment, Invocation};
use regatta_launcher::sandbox::{
    Container, Layer, Limits, Sandbox, View, has_views, hosts_in_both,
};
use regatta_proto::{Access, Failure, FailureKind, Job, Permissions};

use super::{Error, Run};
use crate::mirror::Origin;
use crate::surroundings::{caches, ports, private, redirect, temporary};
use crate::worktree::{Sibling, Worktree};
use crate::{Host, Serves, Settings};

/// The folder of a job's layers, and of a worktree's.
const LAYERS: &str = "layers";
const TEMPORARY: [(&str, &str); 2] = [("tmp", "/tmp"), ("var-tmp", "/var/tmp")];

/// What a process is there for, which decides its network and whether it can be given keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Setup,
    Check,
    Agent,
}

/// What holds a job's processes in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Containment {
    None,
    /// The system's sandbox, in which the job has a view of its own.
    View,
    /// The system's sandbox with rules alone: it sees the user's `/tmp` and caches, and cannot write there.
    Rules,
    Container,
}

impl Containment {
    pub fn of(host: &Host, job: &Job) -> Self {
        let access = match &host.settings.serves {
            Serves::Cluster(offered) => Some(&**offered),
            Serves::Owner => job.access.as_ref(),
        };
        match access.is_some_and(|access| !access.image.is_empty()) {
            true => Self::Container,
            false => Self::without_image(&host.settings),
        }
    }

    pub fn without_image(settings: &Settings) -> Self {
        match settings.confined {
            true if has_views() => Self::View,
            true => Self::Rules,
            false => Self::None,
        }
    }

    /// The sandbox that every process of the job in `folder` starts from, and the variables that go with it.
    pub fn sandbox(self, settings: &Settings, folder: &Path, env: &mut Environment) -> Sandbox {
        let (host, own) = (&settings.environment, temporary::folder_of(folder));
        if self == Self::Rules {
            temporary::point_at(env, &own);
        }
        let layers = TEMPORARY.map(|(name, place)| Layer {
            place: place.into(),
            changes: folder.join(LAYERS).join(name),
            earlier: None,
        });
        let users =
            host.get("HOME").map(PathBuf::from).into_iter().chain([settings.folder.clone()]);
        let view = View {
            layers: layers.into(),
            read_only: users.flat_map(|path| kept_in_temporary(&path)).collect(),
        };
        // fnm puts Node.js on the `PATH` through a link in the hidden folder of the user's session.
        let programs = host.get("PATH").into_iter().flat_map(std::env::split_paths);
        Sandbox {
            writable: vec![own],
            hidden: private::hidden(settings),
            readable: programs.filter(|folder| folder.starts_with("/run/user")).collect(),
            view: (self == Self::View).then_some(view),
            ..Sandbox::default()
        }
    }
}

/// If `path` is inside `/tmp`, the folder there that has it. That is the user's work, and no temporary file.
fn kept_in_temporary(path: &Path) -> Option<PathBuf> {
    let path = fs_err::canonicalize(path).ok()?;
    let is_top =
        |above: &&Path| TEMPORARY.iter().any(|(_, place)| above.parent() == Some(place.as_ref()));
    path.ancestors().find(is_top).map(Path::to_owned)
}

impl Run<'_> {
    /// A cluster's host passes on only the variables that it offers, since its own include its token.
    pub(super) fn require_offered(&self, names: &[String]) -> Result<(), Failure> {
        let settings = &self.host.settings;
        let Serves::Cluster(offered) = &settings.serves else { return Ok(()) };
        names.iter().find(|name| !offered.env.contains(name)).map_or(Ok(()), |name| {
            let message =
                format!("the host {} does not pass the variable {name} on to jobs", settings.name);
            Err(Failure::new(FailureKind::Setup, message)
                .with_hint("its operator can add it to REGATTA_ENV"))
        })
    }

    /// On a cluster, the host's operator has the last word.
    pub(super) fn access(&self) -> Result<Access, Failure> {
        let (settings, asked) = (&self.host.settings, self.job.access.clone().unwrap_or_default());
        let Serves::Cluster(offered) = &settings.serves else { return Ok(asked) };
        self.require_offered(&asked.env)?;
        if !asked.image.is_empty() && asked.image != offered.image {
            let message =
                format!("the host {} does not run jobs in {}", settings.name, asked.image);
            return Err(Failure::new(FailureKind::Setup, message)
                .with_hint("leave `image` out, or have its operator set REGATTA_IMAGE"));
        }
        let (own, usual) = (Access::clone(offered), self.host.job_limits);
        let lower = |asked: u64, own: u64, usual: u64| or(asked, u64::MAX).min(or(own, usual));
        let narrower = |asked: Option<regatta_proto::Network>,
                        own: Option<regatta_proto::Network>| match (
            asked, own,
        ) {
            (Some(asked), Some(own)) => {
                Some(regatta_proto::Network { hosts: hosts_in_both(&asked.hosts, &own.hosts) })
            }
            (asked, own) => asked.or(own),
        };
        Ok(Access {
            writable: own.writable,
            readable: own.readable,
            image: own.image,
            agent_network: narrower(asked.agent_network, own.agent_network),
            setup_network: narrower(asked.setup_network, own.setup_network),
            check_network: narrower(asked.check_network, own.check_network),
            job_memory: lower(asked.job_memory, own.job_memory, usual.memory),
            job_processes: lower(asked.job_processes, own.job_processes, usual.processes),
            job_disk: lower(asked.job_disk, own.job_disk, usual.disk),
            ..asked
        })
    }

    /// The folders beside the checkout that the project depends on. A repository could name any, so
    /// none may lead to what the sandbox hides.
    pub(super) fn siblings(&self, worktree: &Worktree) -> Vec<Sibling> {
        let is_open = |sibling: &Sibling| {
            private::hidden(&self.host.settings).iter().all(|path| {
                let path = fs_err::canonicalize(path).unwrap_or(path.clone());
                !path.starts_with(&sibling.target) && !sibling.target.starts_with(path)
            })
        };
        self.job.siblings.iter().filter_map(|path| worktree.sibling(path)).filter(is_open).collect()
    }

    pub(super) fn containment(&self) -> Containment {
        Containment::of(self.host, self.job)
    }

    /// Where no layer can take a job's writes, the caches that it uses in place of the user's.
    fn own_caches(&self, worktree: &Worktree) -> Option<PathBuf> {
        match self.containment() {
            Containment::Rules => Some(worktree.mirror.caches().join("system")),
            // What is built there is for another system.
            Containment::Container => Some(worktree.mirror.caches().join("image")),
            Containment::None | Containment::View => None,
        }
    }

    pub(super) async fn warm_caches(&self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let Some(own) = self.own_caches(worktree) else { return Ok(()) };
        fs_err::create_dir_all(&own)?;
        if self.containment() == Containment::Rules {
            let _alone = worktree.mirror.lock("caches").await?;
            let (host, root) = (self.host.settings.environment.clone(), worktree.root());
            let warmed =
                tokio::task::spawn_blocking(move || caches::warm(&host, &root, &own)).await;
            if let Err(error) = warmed.map_err(std::io::Error::from)? {
                tracing::info!(%error, "failed to copy a cache");
            }
        }
        Ok(())
    }

    /// What the setup and the checks download stays with the worktree, as their builds do. An
    /// agent sees that, and what it writes itself goes with its job.
    fn cache_layers(&self, worktree: &Worktree, purpose: Purpose) -> Vec<Layer> {
        let layer = |(name, place): (&str, PathBuf)| {
            let kept = worktree.note(LAYERS).join(name);
            match purpose == Purpose::Agent || worktree.is_shared {
                true => Layer {
                    place,
                    changes: self.folder.join(LAYERS).join(name),
                    earlier: Some(kept),
                },
                false => Layer { place, changes: kept, earlier: None },
            }
        };
        caches::places(&self.host.settings.environment).map(layer).collect()
    }

    /// Also sets the variables that lead its tools to where they may write.
    pub(super) fn sandbox(
        &self,
        worktree: &Worktree,
        purpose: Purpose,
        invocation: &Invocation,
        env: &mut Environment,
    ) -> Result<Option<Sandbox>, Failure> {
        let (settings, access, usual) = (&self.host.settings, self.access()?, self.host.job_limits);
        let network = match purpose {
            Purpose::Agent => &access.agent_network,
            Purpose::Setup => &access.setup_network,
            Purpose::Check => &access.check_network,
        };
        if self.containment() == Containment::None {
            let message = format!(
                "the host {} has no sandbox, so it cannot close a job's network",
                settings.name
            );
            return network.as_ref().map_or(Ok(None), |_| {
                Err(Failure::new(FailureKind::Setup, message)
                    .with_hint("leave `network` open, or give an `image`"))
            });
        }
        let (host, root) = (&settings.environment, worktree.root());
        let mut sandbox = self.containment().sandbox(settings, &self.folder, env);
        let own_caches = self.own_caches(worktree);
        caches::point_at(env, host, &root, own_caches.as_deref());
        if let Some(view) = &mut sandbox.view {
            view.layers.extend(self.cache_layers(worktree, purpose));
            if let Origin::Local(source) = &worktree.mirror.origin {
                view.read_only
                    .extend(source.checkouts().iter().flat_map(|path| kept_in_temporary(path)));
            }
        }

        let is_read_only = worktree.is_shared
            || (purpose == Purpose::Agent && access.permissions() == Permissions::ReadOnly);
        sandbox
            .writable
            .extend(own_caches.into_iter().chain((!is_read_only).then(|| root.clone())));
        sandbox.writable.extend(access.writable.iter().map(PathBuf::from));
        sandbox.readable.extend(
            worktree.lenders().into_iter().chain([root, worktree.note(redirect::PYTHON_FILES)]),
        );
        sandbox.readable.extend(self.siblings(worktree).into_iter().map(|sibling| sibling.link));
        sandbox
            .readable
            .extend(access.readable.iter().map(PathBuf::from).chain(invocation.readable.clone()));
        let untracked = worktree.mirror.untracked_in_source();
        sandbox.hidden.extend(private::variable_files(untracked));
        if purpose != Purpose::Setup {
            sandbox.hidden.extend(private::registry_logins(host, untracked));
        }
        if let Some(withheld) = access.withheld.as_ref().filter(|_| purpose == Purpose::Agent) {
            let (root, empty) = (worktree.root(), self.temporary_folder().join("caches"));
            let own = self.own_caches(worktree);
            let [hidden, readable] =
                caches::withhold(env, host, [&root, &empty], own.as_deref(), &withheld.packages)
                    .map_err(|error| Failure::new(FailureKind::Host, error.to_string()))?;
            let hidden =
                Vec::from_iter(hidden.into_iter().chain(withheld.paths.iter().map(PathBuf::from)));
            let is_open = |path: &PathBuf| !hidden.iter().any(|hidden| path.starts_with(hidden));
            if let Some(view) = &mut sandbox.view {
                view.layers.retain(|layer| is_open(&layer.place));
            }
            sandbox.readable.extend(readable);
            sandbox.hidden.extend(hidden);
        }
        let first = self.ports.as_ref().map_or(0, |ports| ports.first);
        Ok(Some(Sandbox {
            hosts: network.as_ref().map(|network| [&network.hosts[..], &invocation.hosts].concat()),
            ports: first..first + ports::COUNT,
            limits: Limits {
                memory: or(access.job_memory, usual.memory),
                processes: or(access.job_processes, usual.processes),
                disk: or(access.job_disk, usual.disk),
            },
            container: Some(access.image)
                .filter(|image| !image.is_empty())
                .map(|image| self.container(image))
                .transpose()?,
            ..sandbox
        }))
    }

    fn container(&self, image: String) -> Result<Container, Failure> {
        let host = &self.host.settings.environment;
        let program = ["podman", "docker"]
            .into_iter()
            .find_map(|name| which::which_in(name, host.get("PATH"), "/").ok())
            .ok_or_else(|| {
                Failure::new(
                    FailureKind::Setup,
                    "an `image` needs Podman or Docker, and neither is on the PATH",
                )
                .with_hint("install one, or leave `image` out")
            })?;
        let is_its_own = |name: &String| {
            ["DOCKER_", "CONTAINER", "XDG_RUNTIME_DIR"].iter().any(|start| name.starts_with(start))
        };
        let env = host
            .iter()
            .filter(|(name, _)| is_its_own(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        Ok(Container { program: program.display().to_string(), image, env })
    }
}

/// A limit of 0 is one that is not given.
fn or(given: u64, otherwise: u64) -> u64 {
    if given == 0 { otherwise } else { given }
}
