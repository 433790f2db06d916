//! Making namespaces, with or without the privilege for that.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use rustix::fs::{Mode, OFlags};
use rustix::thread::UnshareFlags;

/// The lines by which a process keeps its user and group in a user namespace.
pub struct Identity {
    user: String,
    group: String,
}

impl Identity {
    pub fn current() -> Self {
        let (user, group) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self { user: format!("{user} {user} 1"), group: format!("{group} {group} 1") }
    }

    /// Moves into a new namespace of this kind, inside a user namespace if it has to. It allocates nothing.
    pub fn unshare(&self, kind: UnshareFlags) -> io::Result<()> {
        #[expect(unsafe_code, reason = "there is no safe way to make a namespace")]
        // SAFETY: no flag that is used here parts this thread from descriptors that another holds.
        let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
        if unshare(kind).is_ok() {
            return Ok(());
        }
        unshare(UnshareFlags::NEWUSER | kind)?;
        for (file, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.user),
            (c"/proc/self/gid_map", &self.group),
        ] {
            let file = rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

/// Moves into a network that has only loopback, and listens there on `ports`.
pub fn close_network(ports: &[u16]) -> io::Result<Vec<TcpListener>> {
    Identity::current().unshare(UnshareFlags::NEWNET)?;
    let socket = UnixDatagram::unbound()?;
    #[expect(unsafe_code, reason = "there is no safe way to bring an interface up")]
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
    ports.iter().map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port))).collect()
}
