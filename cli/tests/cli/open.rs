#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::fixtures::rehash;
use crate::run::Folder;

/// Ends the server if a test fails before fetching from it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(folder: &Folder, browser: &str) -> Running {
    Running(
        folder.command("open t.aftertrace --port 0").env("BROWSER", browser).stdout(Stdio::piped()).spawn().unwrap(),
    )
}

/// The response's head and body.
fn request(port: &str, request: &str, origin: &str) -> (String, Vec<u8>) {
    let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    stream.write_all(format!("{request} HTTP/1.1\r\nOrigin: {origin}\r\n\r\n").as_bytes()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.split_off(response.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(response).unwrap(), body)
}

#[test]
fn serves_one_file_to_perfetto_only_and_then_ends() {
    const UI: &str = "https://ui.perfetto.dev";
    let folder = Folder::with(&rehash());
    fs::write(folder.path("browser.sh"), "echo \"$1\" > part && mv part url").unwrap();
    let mut server = start(&folder, "sh browser.sh");
    while !folder.path("url").exists() {
        assert_eq!(server.0.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let url = fs::read_to_string(folder.path("url")).unwrap();
    let address = url.trim().strip_prefix("https://ui.perfetto.dev/#!/?url=http://127.0.0.1:").unwrap();
    let (port, path) = address.split_at(address.find('/').unwrap());
    for (line, origin, status) in [
        ("GET /t.aftertrace".to_owned(), UI, "404"),
        (format!("GET {path}"), "https://other.invalid", "403"),
        (format!("PUT {path}"), UI, "405"),
    ] {
        let (head, body) = request(port, &line, origin);
        assert!(head.contains(status) && !head.contains("Access-Control") && body.is_empty(), "{head}");
    }
    let allowed = format!("Access-Control-Allow-Origin: {UI}\r\n");
    assert!(request(port, &format!("OPTIONS {path}"), UI).0.contains(&allowed));
    let (head, body) = request(port, &format!("GET {path}"), UI);
    assert!(head.contains(&allowed));
    folder.text("convert t.aftertrace -o t.pftrace");
    assert_eq!(body, fs::read(folder.path("t.pftrace")).unwrap());
    assert!(server.0.wait().unwrap().success());
}

#[test]
fn with_no_browser_it_says_what_to_do() {
    let folder = Folder::with(&rehash());
    let mut server = start(&folder, "false");
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("No browser was started")));
    assert!(lines.any(|line| line == "  aftertrace convert t.aftertrace -o trace.pftrace"));
}
