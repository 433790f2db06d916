//! Gives each job a range of ports of its own.
//!
//! A range is held by a UDP socket on the port after it. So every process on the machine that hands
//! out ranges sees the others', whatever its home, and a crash frees them.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

pub const COUNT: u16 = 19;
/// They end below 32768, where Linux starts to pick ports for outgoing connections.
const FIRST: u16 = 20_000;
const RANGES: u16 = 600;

pub struct Ports {
    pub first: u16,
    _hold: Option<UdpSocket>,
}

impl Ports {
    /// A range that no job holds, and on which nothing listens.
    pub fn take() -> io::Result<Self> {
        // A range that was just given up may have connections that are still closing.
        let start = (RandomState::new().hash_one(()) % u64::from(RANGES)) as u16;
        let in_use = |error: &io::Error| error.kind() == ErrorKind::AddrInUse;
        for first in (start..start + RANGES).map(|range| FIRST + range % RANGES * (COUNT + 1)) {
            let hold = UdpSocket::bind((Ipv4Addr::LOCALHOST, first + COUNT));
            let taken =
                |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).as_ref().is_err_and(in_use);
            // Any other error means that there is no loopback, and so nothing to contend for.
            if !hold.as_ref().is_err_and(in_use) && !(first..first + COUNT).any(taken) {
                return Ok(Self { first, _hold: hold.ok() });
            }
        }
        Err(io::Error::other(format!("no range of ports from {FIRST} up is free")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_are_held_never_overlap() {
        let held: Vec<Ports> = (0..100).map(|_| Ports::take().unwrap()).collect();
        let mut firsts: Vec<u16> = held.iter().map(|ports| ports.first).collect();
        firsts.sort();
        assert!(firsts.windows(2).all(|pair| pair[1] - pair[0] > COUNT), "{firsts:?}");
    }
}
