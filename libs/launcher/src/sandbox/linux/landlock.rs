//! Landlock's rules. They need no privilege, and so hold inside a container too.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use crate::sandbox::{Sandbox, names, resolve};

/// What ordinary programs use of `/dev`. The rest has the user's terminals.
const DEVICES: &str =
    "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/shm";

pub fn is_available() -> bool {
    handling_files().and_then(Ruleset::create).is_ok()
}

pub fn knows_ports() -> bool {
    handling_ports().and_then(Ruleset::create).is_ok()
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

fn handling_ports() -> Result<Ruleset, RulesetError> {
    let outward = AccessNet::from_all(ABI::V10) & !(AccessNet::BindTcp | AccessNet::BindUdp);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessNet::ConnectTcp)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(outward)
}

/// Call this inside the view, if there is one, since a rule holds for what its path leads to.
pub fn restrict_files(sandbox: &Sandbox, has_terminal: bool) -> io::Result<()> {
    let mut own = Vec::from_iter(DEVICES.split(' ').map(PathBuf::from));
    own.extend(resolve(&sandbox.writable));
    if let Some(view) = &sandbox.view {
        own.push("/dev/pts".into());
        own.extend(view.layers.iter().flat_map(|layer| fs_err::canonicalize(&layer.place)));
    }
    own.extend(has_terminal.then(|| "/proc/self/fd/1".into()));
    let all = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile | AccessFs::ResolveUnix;
    enforce(|| {
        handling_files()?
            .create()?
            .add_rules(path_beneath_rules(&own, all))?
            .add_rules(path_beneath_rules(readable_roots(sandbox, &own), AccessFs::ReadFile))?
            .add_rules(path_beneath_rules(super::shared_sockets(sandbox), AccessFs::ResolveUnix))
    })
}

/// Landlock knows no addresses, so these ports stay open on every one.
pub fn restrict_ports(ports: &[u16]) -> io::Result<()> {
    let rules = ports.iter().map(|port| Ok(NetPort::new(*port, AccessNet::ConnectTcp)));
    enforce(|| handling_ports()?.create()?.add_rules(rules))
}

fn enforce(rules: impl FnOnce() -> Result<RulesetCreated, RulesetError>) -> io::Result<()> {
    match rules().and_then(RulesetCreated::restrict_self) {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(rustix::io::Errno::PERM.into()),
    }
}

/// Paths that have all that a job may read besides its `own`. There is no rule that takes a folder
/// out of another, so each folder above a hidden one is replaced by what else it has.
fn readable_roots(sandbox: &Sandbox, own: &[PathBuf]) -> Vec<PathBuf> {
    let hidden = [sandbox.hidden(), vec!["/dev".into()]].concat();
    let above: BTreeSet<&Path> = hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let (mut pending, mut roots) = (resolve(&sandbox.readable), Vec::new());
    pending.push("/".into());
    while let Some(path) = pending.pop() {
        if !above.contains(&*path) || own.contains(&path) {
            roots.push(path);
            continue;
        }
        // A link needs no rule, since where it leads has its own.
        let entries = fs_err::read_dir(&path).into_iter().flatten().flatten();
        let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let paths = plain.map(|entry| entry.path());
        pending.extend(paths.filter(|path| !hidden.iter().any(|pattern| names(pattern, path))));
    }
    roots
}
