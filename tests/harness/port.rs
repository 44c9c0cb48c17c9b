use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that the kernel gives to outgoing connections, and always of five digits, so
/// that a relay can replace one by another inside a reply.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A free loopback TCP port that no other test, in any process, gets while this value lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it leaves the TCP port free to come and go.
    _lock: UdpSocket,
}

impl Port {
    /// Finds a port on which nothing listens.
    pub fn reserve() -> Self {
        (0..1_000)
            .find_map(|_| {
                let number = rand::random_range(CANDIDATES);
                let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self {
                    number,
                    _lock: lock,
                })
            })
            .expect("a free loopback port")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}
