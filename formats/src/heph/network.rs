//! Sending packets to a receiver that may be absent, dead or slow.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::packet;

/// Packets are dropped while this many bytes are waiting to be sent.
const MAX_BACKLOG: usize = 4 << 20;
/// How long a send or flush waits. After a timeout, sends do not wait at all until the receiver has caught up.
const SEND_TIMEOUT: Duration = Duration::from_millis(50);
/// How long the last flush waits.
const FINAL_TIMEOUT: Duration = Duration::from_millis(500);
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
enum Connection {
    Down {
        retry_at: Instant,
    },
    Connecting(Receiver<io::Result<Connection>>),
    /// The socket, and how many bytes of the epoch packet have been sent on it.
    Tcp(TcpStream, usize),
    /// The socket, and when the epoch packet must next be sent.
    Udp(UdpSocket, Instant),
}

#[derive(Debug)]
pub(super) struct Sender {
    protocol: Protocol,
    address: String,
    connection: Connection,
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
        let (connection, address) = (Connection::Down { retry_at: Instant::now() }, address.to_owned());
        Ok(Sender {
            protocol,
            address,
            connection,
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
        self.drain(if self.behind { Duration::ZERO } else { SEND_TIMEOUT });
    }

    /// Tries once more to send the backlog, and closes the connection.
    pub(super) fn finish(&mut self) {
        if let Connection::Down { retry_at } = &mut self.connection {
            *retry_at = Instant::now();
        }
        self.drain(FINAL_TIMEOUT);
        self.dropped += sizes(&std::mem::take(&mut self.backlog)).count() as u64;
        (self.connection, self.sent) = (Connection::Down { retry_at: Instant::now() }, 0);
    }

    fn drain(&mut self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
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
                    self.connection = Connection::Down { retry_at: Instant::now() + REPEAT };
                    break;
                }
            }
        }
        let done = if self.sent == self.backlog.len() { self.sent } else { whole_packets(&self.backlog, self.sent) };
        self.backlog.drain(..done);
        // The next connection must start at the start of a packet.
        self.sent = if matches!(self.connection, Connection::Tcp(..)) { self.sent - done } else { 0 };
        self.behind = !self.backlog.is_empty();
    }

    /// Connects and sends as far as is possible without blocking.
    fn step(&mut self) -> io::Result<()> {
        loop {
            match &mut self.connection {
                Connection::Down { retry_at } if Instant::now() < *retry_at => return Ok(()),
                Connection::Down { .. } => {
                    // Looking up a name and connecting both block, so they get a thread.
                    let (protocol, address, (done, result)) = (self.protocol, self.address.clone(), mpsc::channel());
                    let attempt = move || drop(done.send(connect(protocol, &address)));
                    thread::Builder::new().name("aftertrace-heph".into()).spawn(attempt).map_err(io::Error::other)?;
                    self.connection = Connection::Connecting(result);
                }
                Connection::Connecting(result) => match result.try_recv() {
                    Ok(connection) => self.connection = connection.map_err(io::Error::other)?,
                    Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                    Err(TryRecvError::Disconnected) => return Err(io::ErrorKind::NotConnected.into()),
                },
                Connection::Tcp(stream, epoch_sent) => {
                    write_from(stream, &self.epoch, epoch_sent)?;
                    return write_from(stream, &self.backlog, &mut self.sent);
                }
                Connection::Udp(socket, epoch_due) => {
                    if Instant::now() >= *epoch_due && socket.send(&self.epoch).is_ok() {
                        *epoch_due = Instant::now() + REPEAT;
                    }
                    for size in sizes(&self.backlog[self.sent..]) {
                        match socket.send(&self.backlog[self.sent..][..size]) {
                            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
                            // The refusal is of the previous packet or the epoch. This packet waits for the next
                            // attempt.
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

fn connect(protocol: Protocol, address: &str) -> io::Result<Connection> {
    let attempt = |address: SocketAddr| match protocol {
        Protocol::Tcp => {
            let stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            Ok(Connection::Tcp(stream, 0))
        }
        Protocol::Udp => {
            let any: IpAddr =
                if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind((any, 0))?;
            socket.connect(address)?;
            socket.set_nonblocking(true)?;
            Ok(Connection::Udp(socket, Instant::now()))
        }
    };
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        result = result.or_else(|_| attempt(address));
    }
    result
}

/// Writes `bytes` from offset `done`, and advances `done` past what was written.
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

/// The total size of the leading packets that fit in `limit` bytes.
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
