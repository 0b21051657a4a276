//! Sending to receivers on this machine.

use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use aftertrace::formats::heph::Writer;
use aftertrace::trace::{Datum, Kind, Omissions, SiteKind, Writer as _};

use super::{export, import, packets, steps_in_main};
use crate::traces::Trace;

const LONG_ENOUGH: Option<Duration> = Some(Duration::from_secs(60));

fn dropped(omissions: &Omissions) -> u64 {
    omissions.iter().find(|(what, _)| what.starts_with("packets dropped")).map_or(0, |(_, count)| count)
}

/// Flushes until `ready` gives something, since a loaded machine may be slow to connect.
fn flush_until<T>(writer: &mut Writer<std::io::Sink>, trace: &Trace, mut ready: impl FnMut() -> Option<T>) -> T {
    let attempt = |_| {
        writer.flush(&trace.catalog).unwrap();
        std::thread::sleep(Duration::from_millis(2));
        ready()
    };
    (0..30_000).find_map(attempt).expect("the writer reaches the receiver")
}

/// The next connection, once the writer has begun to use it.
fn accept(listener: &TcpListener, writer: &mut Writer<std::io::Sink>, trace: &Trace) -> TcpStream {
    listener.set_nonblocking(true).unwrap();
    let (stream, _) = flush_until(writer, trace, || listener.accept().ok());
    stream.set_nonblocking(true).unwrap();
    flush_until(writer, trace, || stream.peek(&mut [0]).ok());
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(LONG_ENOUGH).unwrap();
    stream
}

fn listen() -> (TcpListener, Writer<std::io::Sink>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let writer = Writer::tcp(&listener.local_addr().unwrap().to_string()).unwrap();
    (listener, writer)
}

fn read_all(mut stream: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn tcp_carries_the_same_bytes_as_a_file() {
    let (trace, (listener, mut writer)) = (steps_in_main(50), listen());
    let stream = accept(&listener, &mut writer, &trace);
    assert_eq!(dropped(&trace.write(&mut writer)), 0);
    assert_eq!(read_all(stream), export(&trace));
}

#[test]
fn udp_carries_one_packet_in_each_datagram() {
    let (trace, socket) = (steps_in_main(20), UdpSocket::bind("127.0.0.1:0").unwrap());
    let mut writer = Writer::udp(&socket.local_addr().unwrap().to_string()).unwrap();
    let mut datagram = [0; 256];
    socket.set_nonblocking(true).unwrap();
    flush_until(&mut writer, &trace, || socket.peek(&mut datagram).ok());
    socket.set_nonblocking(false).unwrap();
    socket.set_read_timeout(LONG_ENOUGH).unwrap();
    trace.write(&mut writer);
    let file = export(&trace);
    let (expected, mut received) = (packets(&file), Vec::new());
    while received.len() < expected.len() {
        let size = socket.recv(&mut datagram).unwrap();
        if received.is_empty() || datagram[..size] != *expected[0] {
            received.push(datagram[..size].to_vec());
        }
    }
    assert_eq!(received, expected);
}

#[test]
fn a_receiver_that_does_not_read_costs_packets_that_are_counted() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "big", &["text"]));
    let text = "x".repeat(50_000);
    (0..20)
        .for_each(|_| trace.push(1, thread, Kind::Event { site, parent: None }, &[Datum::Str(text.as_str().into())]));
    let (listener, mut writer) = listen();
    let stream = accept(&listener, &mut writer, &trace);
    (0..40).for_each(|_| writer.write(&trace.catalog, &trace.records).unwrap());
    let dropped = dropped(&writer.finish(&trace.catalog).unwrap());
    let back = import(&read_all(stream)).unwrap();
    let arrived = back.records.iter().filter(|record| matches!(record.kind, Kind::Event { .. })).count() as u64;
    assert!(dropped > 0 && arrived > 0);
    assert_eq!(arrived + dropped, 800);
}

#[test]
fn a_new_connection_starts_with_the_epoch_and_shows_the_gap() {
    let (trace, (listener, mut writer)) = (steps_in_main(3), listen());
    drop(accept(&listener, &mut writer, &trace));
    // Only sending shows that the receiver has gone.
    writer.write(&trace.catalog, &trace.records).unwrap();
    let stream = accept(&listener, &mut writer, &trace);
    writer.finish(&trace.catalog).unwrap();
    let back = import(&read_all(stream)).unwrap();
    assert_eq!(back.catalog.process.started_unix_ns, trace.catalog.process.started_unix_ns);
    assert!(back.lines().contains(&"lost 2 unknown".to_owned()), "{:?}", back.lines());
}

#[test]
fn an_address_without_a_port_is_refused() {
    assert_eq!(Writer::udp("127.0.0.1").unwrap_err().to_string(), "\"127.0.0.1\" is not HOST:PORT");
}
