//! Sending packets to a receiver that may be absent, dead or slow.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::packet;

/// Packets that find this much waiting are dropped.
const MAX_BACKLOG: usize = 4 << 20;
/// How long a send or flush waits. After one that ran out of time, none waits until the receiver has caught up.
const PATIENCE: Duration = Duration::from_millis(50);
/// How long the last flush waits.
const LAST_PATIENCE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_micros(200);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The time between attempts to connect, and between epochs for a UDP receiver that may have started late.
const REPEAT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Tcp,
    Udp,
}

#[derive(Debug)]
enum Link {
    Down {
        retry_at: Instant,
    },
    Connecting(Receiver<io::Result<Link>>),
    /// With how much of the epoch packet has been sent.
    Tcp(TcpStream, usize),
    /// With when the epoch packet is due.
    Udp(UdpSocket, Instant),
}

#[derive(Debug)]
pub(super) struct Sender {
    protocol: Protocol,
    address: String,
    link: Link,
    /// The packet that opens every connection.
    pub(super) epoch: Vec<u8>,
    /// Whole packets.
    backlog: Vec<u8>,
    /// How much of the backlog has been sent.
    sent: usize,
    behind: bool,
    pub(super) dropped: u64,
}

impl Sender {
    pub(super) fn new(protocol: Protocol, address: &str) -> io::Result<Sender> {
        if !address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{address:?} is not HOST:PORT")));
        }
        let (link, address) = (Link::Down { retry_at: Instant::now() }, address.to_owned());
        Ok(Sender {
            protocol,
            address,
            link,
            epoch: Vec::new(),
            backlog: Vec::new(),
            sent: 0,
            behind: false,
            dropped: 0,
        })
    }

    /// Sends whole packets, keeps them for later, or drops them.
    pub(super) fn send(&mut self, packets: &[u8]) {
        let kept = whole_packets(packets, MAX_BACKLOG.saturating_sub(self.backlog.len()));
        self.backlog.extend_from_slice(&packets[..kept]);
        self.dropped += sizes(&packets[kept..]).count() as u64;
        self.drain(if self.behind { Duration::ZERO } else { PATIENCE });
    }

    /// Gives the receiver a last chance, and hangs up.
    pub(super) fn finish(&mut self) {
        if let Link::Down { retry_at } = &mut self.link {
            *retry_at = Instant::now();
        }
        self.drain(LAST_PATIENCE);
        self.dropped += sizes(&std::mem::take(&mut self.backlog)).count() as u64;
        (self.link, self.sent) = (Link::Down { retry_at: Instant::now() }, 0);
    }

    fn drain(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        loop {
            match self.step() {
                Ok(()) => break,
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    if Instant::now() >= deadline {
                        break;
                    }
                    thread::sleep(POLL);
                }
                Err(_) => {
                    self.link = Link::Down { retry_at: Instant::now() + REPEAT };
                    break;
                }
            }
        }
        let done = if self.sent == self.backlog.len() { self.sent } else { whole_packets(&self.backlog, self.sent) };
        self.backlog.drain(..done);
        // The next connection must start at the start of a packet.
        self.sent = if matches!(self.link, Link::Tcp(..)) { self.sent - done } else { 0 };
        self.behind = !self.backlog.is_empty();
    }

    /// Does all that can be done without waiting.
    fn step(&mut self) -> io::Result<()> {
        loop {
            match &mut self.link {
                Link::Down { retry_at } if Instant::now() < *retry_at => return Ok(()),
                Link::Down { .. } => {
                    // Looking up a name and connecting both block, so they get a thread.
                    let (protocol, address, (done, result)) = (self.protocol, self.address.clone(), mpsc::channel());
                    let attempt = move || drop(done.send(connect(protocol, &address)));
                    thread::Builder::new().name("aftertrace-heph".into()).spawn(attempt).map_err(io::Error::other)?;
                    self.link = Link::Connecting(result);
                }
                Link::Connecting(result) => match result.try_recv() {
                    Ok(link) => self.link = link.map_err(io::Error::other)?,
                    Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                    Err(TryRecvError::Disconnected) => return Err(io::ErrorKind::NotConnected.into()),
                },
                Link::Tcp(stream, greeted) => {
                    write_from(stream, &self.epoch, greeted)?;
                    return write_from(stream, &self.backlog, &mut self.sent);
                }
                Link::Udp(socket, epoch_due) => {
                    if Instant::now() >= *epoch_due && socket.send(&self.epoch).is_ok() {
                        *epoch_due = Instant::now() + REPEAT;
                    }
                    for size in sizes(&self.backlog[self.sent..]) {
                        match socket.send(&self.backlog[self.sent..][..size]) {
                            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
                            // What was refused is the packet before, or the epoch. This one waits for the next attempt.
                            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                                self.dropped += u64::from(self.sent > 0);
                                return Err(error);
                            }
                            Err(_) => self.dropped += 1,
                            Ok(_) => {}
                        }
                        self.sent += size;
                    }
                    return Ok(());
                }
            }
        }
    }
}

fn connect(protocol: Protocol, address: &str) -> io::Result<Link> {
    let attempt = |address: SocketAddr| match protocol {
        Protocol::Tcp => {
            let stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            Ok(Link::Tcp(stream, 0))
        }
        Protocol::Udp => {
            let any: IpAddr =
                if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind((any, 0))?;
            socket.connect(address)?;
            socket.set_nonblocking(true)?;
            Ok(Link::Udp(socket, Instant::now()))
        }
    };
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        result = result.or_else(|_| attempt(address));
    }
    result
}

/// Writes `bytes` from `done` on, and keeps count there.
fn write_from(stream: &mut TcpStream, bytes: &[u8], done: &mut usize) -> io::Result<()> {
    while *done < bytes.len() {
        match stream.write(&bytes[*done..])? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => *done += written,
        }
    }
    Ok(())
}

/// The size of each packet in `packets`.
fn sizes(mut packets: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || packets.split_off(..packet::size(packets)?).map(<[u8]>::len))
}

/// The size of the first packets, as many as fit in `limit`.
fn whole_packets(packets: &[u8], limit: usize) -> usize {
    if packets.len() <= limit {
        return packets.len();
    }
    let ends = sizes(packets).scan(0, |end, size| {
        *end += size;
        Some(*end)
    });
    ends.take_while(|&end| end <= limit).last().unwrap_or(0)
}
