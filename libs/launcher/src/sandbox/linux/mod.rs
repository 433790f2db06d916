//! The sandbox on Linux, in three parts: a [view] of the machine where a mount namespace can be
//! made, [Landlock's rules](landlock), and a [seccomp] filter for what those do not cover.

mod landlock;
mod namespace;
mod seccomp;
mod view;

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::thread::CapabilitySet;

pub use self::landlock::is_available;
use super::egress::Doors;
use super::{Refusals, Sandbox};
use crate::Process;
pub use view::can_be_made as has_views;

const MAX_DOORS: usize = 8;
/// The sockets by which the C library looks up users and hosts.
const NAME_SERVICES: [&str; 5] = [
    "/var/run/nscd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/avahi-daemon",
    "/var/lib/sss/pipes/nss",
];

/// How a job is kept from the network.
#[derive(Clone)]
enum Network {
    Open,
    /// A namespace, in which the supervisor listens on these ports.
    Namespace(Vec<u16>),
    /// Landlock's rules, which allow these ports.
    Ports(Vec<u16>),
}

pub fn spawn(
    sandbox: &Sandbox,
    process: &Process,
    mut doors: Doors,
    refusals: &Refusals,
    command: impl Fn() -> io::Result<Command>,
) -> io::Result<(Child, Doors)> {
    let start = |network: Network| {
        let (ours, theirs) = UnixStream::pair()?;
        let (sandbox, process, mut command) = (sandbox.clone(), process.clone(), command()?);
        #[expect(unsafe_code, reason = "a sandbox has to be entered between fork and exec")]
        // SAFETY: the supervisor has one thread, so no lock can be held when it forks.
        unsafe {
            command.pre_exec(move || enter(&sandbox, &process, &network, &theirs));
        }
        Ok::<_, io::Error>((command.spawn()?, ours))
    };
    let ports = doors.proxy_port().map(|proxy| {
        Vec::from_iter([proxy].into_iter().chain(sandbox.doors.iter().copied()).take(MAX_DOORS))
    });
    let (child, channel) = match ports {
        None => start(Network::Open)?,
        Some(_) if sandbox.is_reached && !landlock::knows_ports() => {
            return Err(io::Error::other("serving from a closed network takes Linux 6.7 or later"));
        }
        Some(ports) if sandbox.is_reached => {
            start(Network::Ports(ports.into_iter().chain(sandbox.ports.clone()).collect()))?
        }
        Some(ports) => match start(Network::Namespace(ports.clone())) {
            Ok((child, channel)) => {
                doors.replace(receive(&channel)?.into_iter().map(TcpListener::from).collect());
                (child, channel)
            }
            Err(_) if landlock::knows_ports() => {
                start(Network::Ports(ports.into_iter().chain(sandbox.ports.clone()).collect()))?
            }
            Err(error) => {
                let needs = "closing the network takes a user namespace, or Linux 6.7 or later";
                return Err(io::Error::other(format!("{error}; {needs}")));
            }
        },
    };
    if let Some(listener) = receive(&channel)?.pop() {
        seccomp::answer_calls(listener, sandbox, refusals.clone())?;
    }
    Ok((child, doors))
}

/// Between fork and exec. The steps that take a privilege come before it is dropped.
fn enter(
    sandbox: &Sandbox,
    process: &Process,
    network: &Network,
    supervisor: &UnixStream,
) -> io::Result<()> {
    match network {
        Network::Open => {}
        Network::Namespace(ports) => send(supervisor, &namespace::close_network(ports)?)?,
        Network::Ports(ports) => landlock::restrict_ports(ports)?,
    }
    if let Some(view) = &sandbox.view {
        // Only an error's number reaches the supervisor, so its words go to the job's log.
        view::enter(sandbox, view, &process.dir).inspect_err(|error| {
            let _ = writeln!(io::stderr(), "regatta: failed to make the sandbox: {error}");
        })?;
    }
    drop_privileges()?;
    landlock::restrict_files(sandbox, process.terminal.is_some())?;
    send(supervisor, seccomp::install(sandbox).as_slice())
}

/// The places outside its own where a job may connect to a socket.
fn shared_sockets(sandbox: &Sandbox) -> Vec<PathBuf> {
    super::resolve(&[&sandbox.readable[..], &NAME_SERVICES.map(PathBuf::from)].concat())
}

/// Under root, a job keeps only what builds use. The rest would let it read other processes or leave its network.
fn drop_privileges() -> io::Result<()> {
    use CapabilitySet as Set;
    let kept = Set::CHOWN
        | Set::DAC_OVERRIDE
        | Set::FOWNER
        | Set::FSETID
        | Set::SETGID
        | Set::SETUID
        | Set::KILL
        | Set::NET_BIND_SERVICE;
    let kept = if rustix::process::geteuid().is_root() { kept } else { Set::empty() };
    let mut sets = rustix::thread::capabilities(None)?;
    (sets.effective, sets.permitted, sets.inheritable) =
        (sets.effective & kept, sets.permitted & kept, sets.inheritable & kept);
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

fn send(supervisor: &UnixStream, descriptors: &[impl AsFd]) -> io::Result<()> {
    let descriptors = Vec::from_iter(descriptors.iter().map(AsFd::as_fd));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DOORS))];
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(supervisor, &[IoSlice::new(b"!")], &mut message, SendFlags::empty())?;
    Ok(())
}

fn receive(child: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DOORS))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(child, &mut [IoSliceMut::new(&mut [0])], &mut message, flags)?;
    Ok(match message.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    })
}
