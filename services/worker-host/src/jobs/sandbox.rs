//! The sandbox of each of a job's processes: what its mission asks for, within what its host allows.

use std::path::PathBuf;

use regatta_agents::Invocation;
use regatta_launcher::sandbox::{Container, Limits, Sandbox, hosts_in_both};
use regatta_proto::{Access, Failure, FailureKind, Job, Permissions};

use super::{Run, temporary_folder};
use crate::mirror::Origin;
use crate::surroundings::{self, ports, private};
use crate::worktree::Worktree;
use crate::{Host, Serves};

/// What a process is there for, which decides its network and whether it can be given keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Setup,
    Check,
    Agent,
}

pub fn is_on(host: &Host, job: &Job) -> bool {
    let access = if let Serves::Cluster(offered) = &host.settings.serves {
        Some(&**offered)
    } else {
        job.access.as_ref()
    };
    host.settings.confined || access.is_some_and(|it| !it.image.is_empty())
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

    pub(super) fn sandbox(
        &self,
        worktree: &Worktree,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<Option<Sandbox>, Failure> {
        let (settings, access, usual) = (&self.host.settings, self.access()?, self.host.job_limits);
        let network = match purpose {
            Purpose::Agent => &access.agent_network,
            Purpose::Setup => &access.setup_network,
            Purpose::Check => &access.check_network,
        };
        if !is_on(self.host, self.job) {
            let message = format!(
                "the host {} has no sandbox, so it cannot close a job's network",
                settings.name
            );
            return network.as_ref().map_or(Ok(None), |_| {
                Err(Failure::new(FailureKind::Setup, message)
                    .with_hint("leave `network` open, or give an `image`"))
            });
        }
        let source = match &worktree.mirror.origin {
            Origin::Local(source) => Some(source),
            _ => None,
        };
        // A cache that holds the user's repository or Regatta's home would open those up too.
        let guarded: Vec<&PathBuf> =
            source.map(|it| &it.root).into_iter().chain([&settings.folder]).collect();
        let harmless = |cache: &PathBuf| {
            fs_err::canonicalize(cache)
                .is_ok_and(|cache| !guarded.iter().any(|path| path.starts_with(&cache)))
        };
        let shared = [surroundings::caches(&settings.environment), invocation.writable.clone()]
            .concat()
            .into_iter()
            .filter(harmless);
        let is_read_only = worktree.is_shared
            || (purpose == Purpose::Agent && access.permissions() == Permissions::ReadOnly);
        let own = [temporary_folder(&self.folder)]
            .into_iter()
            .chain((!is_read_only).then(|| worktree.root()));
        let borrowed =
            worktree.lenders().into_iter().chain([worktree.root(), worktree.note("python")]);
        let (mut hidden, untracked) =
            (private::hidden(settings), worktree.mirror.untracked_in_source());
        hidden.extend(private::variable_files(untracked));
        if purpose != Purpose::Setup {
            hidden.extend(private::registry_logins(&settings.environment, untracked));
        }
        let first = self.ports.as_ref().map_or(0, |it| it.first);
        Ok(Some(Sandbox {
            writable: shared.chain(own).chain(access.writable.iter().map(PathBuf::from)).collect(),
            hidden,
            readable: borrowed
                .chain(invocation.readable.clone())
                .chain(access.readable.iter().map(PathBuf::from))
                .collect(),
            hosts: network.as_ref().map(|it| [&it.hosts[..], &invocation.hosts].concat()),
            doors: Vec::new(),
            ports: first..first + ports::COUNT,
            limits: Limits {
                memory: or(access.job_memory, usual.memory),
                processes: or(access.job_processes, usual.processes),
                disk: or(access.job_disk, usual.disk),
            },
            container: Some(access.image)
                .filter(|it| !it.is_empty())
                .map(|image| self.container(image))
                .transpose()?,
        }))
    }

    fn container(&self, image: String) -> Result<Container, Failure> {
        let host = &self.host.settings.environment;
        let program = ["podman", "docker"]
            .into_iter()
            .find_map(|it| which::which_in(it, host.get("PATH"), "/").ok())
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
