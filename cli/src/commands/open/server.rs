//! Just enough HTTP to hand one file to Perfetto's UI, on loopback.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

/// The only web page that may read the file.
pub const UI_ORIGIN: &str = "https://ui.perfetto.dev";
const LONGEST_REQUEST: u64 = 16 << 10;
/// Browsers open spare connections and send nothing on them, so the wait for a request is short.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    /// The path is random, since other users of the machine can connect to loopback too.
    path: String,
}

impl Server {
    pub fn bind(port: u16) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let path = format!("/{:016x}/trace.pftrace", RandomState::new().hash_one(()));
        Ok(Server { port: listener.local_addr()?.port(), listener, path })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.path)
    }

    /// Answers requests until one has fetched all of `file`. A client that fails ends only its own request.
    pub fn serve_once(&self, file: &File) -> io::Result<()> {
        while !self.answer(&self.listener.accept()?.0, file).unwrap_or(false) {}
        Ok(())
    }

    fn answer(&self, mut stream: &TcpStream, mut file: &File) -> io::Result<bool> {
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        stream.set_write_timeout(Some(DOWNLOAD_TIMEOUT))?;
        let lines = BufReader::new(stream.take(LONGEST_REQUEST)).lines();
        let lines: Vec<_> =
            lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect::<Result<_, _>>()?;
        let mut request = lines.first().map_or("", String::as_str).split(' ');
        let headers = || lines.iter().skip(1).filter_map(|line| line.split_once(':'));
        let origin = headers().find(|(name, _)| name.eq_ignore_ascii_case("origin")).map(|(_, value)| value.trim());
        let (method, path) = (request.next(), request.next());
        let (status, length) = match method {
            _ if path != Some(&self.path) => ("404 Not Found", None),
            _ if origin.is_some_and(|origin| origin != UI_ORIGIN) => ("403 Forbidden", None),
            Some("OPTIONS") => ("200 OK", Some(0)),
            Some("GET" | "HEAD") => ("200 OK", Some(file.metadata()?.len())),
            _ => ("405 Method Not Allowed", None),
        };
        let mut head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n", length.unwrap_or(0));
        if length.is_some() {
            head +=
                &format!("Access-Control-Allow-Origin: {UI_ORIGIN}\r\nAccess-Control-Allow-Private-Network: true\r\n");
            head += "Content-Type: application/octet-stream\r\nCache-Control: no-store\r\n";
        }
        stream.write_all((head + "\r\n").as_bytes())?;
        let fetches = length.is_some() && method == Some("GET");
        if fetches {
            file.rewind()?;
            io::copy(&mut file, &mut stream)?;
        }
        Ok(fetches)
    }
}
