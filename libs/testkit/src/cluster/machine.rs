//! A machine of a host's own: a network namespace on a cable that can be pulled, with a small disk.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Running, wait_for};

/// A network and mount namespace, linked to the test's own by a veth pair.
pub struct Machine {
    anchor: Running,
    cable: String,
    disk: PathBuf,
}

impl Machine {
    /// The machine reaches `cluster_ip`, and nothing else.
    pub(super) fn new(cluster_ip: &str, number: usize, disk: &Path) -> Self {
        let mut anchor = Command::new("unshare");
        anchor.args(["--net", "--mount", "sh", "-c", "echo ready; exec sleep 3600"]);
        let anchor = Running::start(anchor);
        wait_for("a namespace", || anchor.stdout().contains("ready").then_some(()));
        let (cable, pid) = (format!("v{}", anchor.id()), anchor.id());
        let own_ip = format!("{}{number}", cluster_ip.replace(".0.1", ".1."));
        sh(&format!(
            "ip link add {cable} type veth peer name eth0 netns {pid}; ip addr add {cluster_ip} peer {own_ip} dev {cable}"
        ));
        let machine = Self { anchor, cable, disk: disk.to_owned() };
        machine.plug_in();
        let inside = format!(
            "ip link set lo up; ip addr add {own_ip} peer {cluster_ip} dev eth0; ip link set eth0 up"
        );
        sh(&format!(
            "{} sh -ec '{inside}; mount -t tmpfs -o size=96m disk {}'",
            machine.enter().join(" "),
            disk.display()
        ));
        machine
    }

    /// The words before a command that is to run on the machine.
    pub(super) fn enter(&self) -> Vec<String> {
        let nsenter = which::which("nsenter").unwrap().display().to_string();
        [&nsenter, "--net", "--mount", "--target", &self.anchor.id().to_string()]
            .map(str::to_owned)
            .to_vec()
    }

    /// Cuts the machine off. Its connections get no error, only silence.
    pub fn unplug(&self) {
        sh(&format!("ip link set {} down", self.cable));
    }

    /// Connects it again.
    pub fn plug_in(&self) {
        sh(&format!("ip link set {} up", self.cable));
    }

    /// Fills the disk that the host's home is on, to the last byte.
    pub fn fill_disk(&self) {
        let mut filler = fs_err::File::create(self.filler()).unwrap();
        while filler.write_all(&[1; 4096]).is_ok() {}
    }

    /// Undoes [`Self::fill_disk`].
    pub fn free_disk(&self) {
        fs_err::remove_file(self.filler()).unwrap();
    }

    fn filler(&self) -> String {
        format!("/proc/{}/root{}/filler", self.anchor.id(), self.disk.display())
    }
}

pub(super) fn sh(script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]);
    Running::start(command).finish().expect(0);
}
