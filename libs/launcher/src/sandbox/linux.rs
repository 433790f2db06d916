//! The sandbox on Linux. Landlock needs no privilege and works inside a container. A closed network
//! is a namespace where one can be made, and otherwise Landlock's rules for ports.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::Sandbox;
use super::egress::Doors;

/// Places that ordinary programs write to, and that hold nobody's files.
const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];
const MAX_DOORS: usize = 8;

pub fn is_available() -> bool {
    handling_files().and_then(Ruleset::create).is_ok()
}

fn handling_files() -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        // The first version forbids every move between folders, which breaks builds.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2) | AccessFs::ReadFile)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::Truncate | AccessFs::ResolveUnix)?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)
}

fn file_rules(sandbox: &Sandbox) -> Result<RulesetCreated, RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    handling_files()?
        .create()?
        .add_rules(path_beneath_rules(DEVICES, writes))?
        .add_rules(path_beneath_rules(&sandbox.writable, writes))?
        .add_rules(path_beneath_rules(
            sandbox.readable_roots(),
            AccessFs::ReadFile | AccessFs::ResolveUnix,
        ))
}

/// Landlock knows no addresses, so these ports stay open on every one.
fn port_rules(ports: impl Iterator<Item = u16>) -> Result<RulesetCreated, RulesetError> {
    let outward = AccessNet::from_all(ABI::V10) & !(AccessNet::BindTcp | AccessNet::BindUdp);
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessNet::ConnectTcp)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(outward)?;
    ruleset.create()?.add_rules(ports.map(|port| Ok(NetPort::new(port, AccessNet::ConnectTcp))))
}

pub fn spawn(
    sandbox: &Sandbox,
    mut doors: Doors,
    command: impl Fn() -> io::Result<Command>,
) -> io::Result<(Child, Doors)> {
    let start = |mut close_network: Box<dyn FnMut() -> io::Result<()> + Send + Sync>| {
        let (mut command, mut rules) =
            (command()?, Some(file_rules(sandbox).map_err(io::Error::other)?));
        let in_child = move || {
            close_network().and_then(|()| drop_privileges()).and_then(|()| enforce(rules.take()))
        };
        #[expect(unsafe_code, reason = "a sandbox has to be entered between fork and exec")]
        // SAFETY: the supervisor has one thread, so no lock can be held when it forks.
        unsafe {
            command.pre_exec(in_child);
        }
        command.spawn()
    };
    let Some(proxy) = doors.proxy_port() else { return Ok((start(Box::new(|| Ok(())))?, doors)) };
    let ports: Vec<u16> =
        [proxy].into_iter().chain(sandbox.doors.iter().copied()).take(MAX_DOORS).collect();
    let ((ours, theirs), inner) = (UnixStream::pair()?, ports.clone());
    if let Ok(child) = start(Box::new(move || enter_namespace(&inner, &theirs))) {
        doors.replace(receive(&ours)?);
        return Ok((child, doors));
    }
    let lacking =
        |_| io::Error::other("closing the network takes a user namespace, or Linux 6.7 or later");
    let mut rules =
        Some(port_rules(ports.into_iter().chain(sandbox.ports.clone())).map_err(lacking)?);
    Ok((start(Box::new(move || enforce(rules.take())))?, doors))
}

fn enforce(rules: Option<RulesetCreated>) -> io::Result<()> {
    match rules.map(RulesetCreated::restrict_self) {
        Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(rustix::io::Errno::PERM.into()),
    }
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
    let mut sets = rustix::thread::capabilities(None)?;
    (sets.effective, sets.permitted, sets.inheritable) =
        (sets.effective & kept, sets.permitted & kept, sets.inheritable & kept);
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// Moves into a network that has only loopback, listens there on `ports`, and hands those sockets to the supervisor.
#[expect(
    unsafe_code,
    reason = "there is no safe way to make a namespace, or to bring an interface up"
)]
fn enter_namespace(ports: &[u16], supervisor: &UnixStream) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // SAFETY: neither flag parts this thread from descriptors that another holds.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    if unshare(UnshareFlags::NEWNET).is_err() {
        unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET)?;
        for (file, text) in [
            ("setgroups", "deny".to_owned()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ] {
            fs_err::write(format!("/proc/self/{file}"), text)?;
        }
    }
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    // SAFETY: all zeroes are a valid `ifreq`, and the call reads no more than that one.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if outcome != 0 {
        return Err(io::Error::last_os_error());
    }
    let listeners = ports
        .iter()
        .map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)))
        .collect::<io::Result<Vec<_>>>()?;
    let (sockets, mut space) = (
        Vec::from_iter(listeners.iter().map(AsFd::as_fd)),
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DOORS))],
    );
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&sockets));
    Ok(rustix::net::sendmsg(supervisor, &[IoSlice::new(b"!")], &mut message, SendFlags::empty())
        .map(drop)?)
}

fn receive(child: &UnixStream) -> io::Result<Vec<TcpListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DOORS))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        child,
        &mut [IoSliceMut::new(&mut [0])],
        &mut message,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    match message.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(sockets)) => {
            Ok(sockets.map(TcpListener::from).collect())
        }
        _ => Err(io::Error::other("the job's network did not hand its sockets over")),
    }
}
