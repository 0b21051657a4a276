//! How the tests ask the command about a subject.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::subjects::{Running, Sandbox};

fn run(sandbox: &Sandbox, arguments: &str) -> Result<String, String> {
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_aftertrace"));
    let output = command.args(arguments.split(' ')).env("COLUMNS", "1000").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn text(sandbox: &Sandbox, arguments: &str) -> String {
    run(sandbox, arguments).unwrap_or_else(|error| panic!("{arguments}: {error}"))
}

pub fn json(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&text(sandbox, &format!("{arguments} --json"))).unwrap()
}

/// Asks `why` of a running process until the answer `is_ready`.
pub fn why_when(sandbox: &Sandbox, running: &Running, is_ready: impl Fn(&Value) -> bool) -> Value {
    let start = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(250));
        let why =
            run(sandbox, &format!("why --json --pid {}", running.0.id())).map(|it| serde_json::from_str(&it).unwrap());
        match why {
            Ok(why) if is_ready(&why) => return why,
            _ => assert!(start.elapsed() < Duration::from_secs(60), "waited in vain: {why:?}"),
        }
    }
}

/// How many descriptors the program itself has open.
pub fn descriptors(running: &Running) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", running.0.id())).unwrap().count()
}

pub fn names(stack: &Value) -> Vec<&str> {
    stack["frames"].as_array().unwrap().iter().map(|frame| frame["name"].as_str().unwrap_or("?")).collect()
}

/// The names of the frames that are not the runtime's.
pub fn own_names(stack: &Value) -> Vec<&str> {
    let frames = stack["frames"].as_array().unwrap().iter().zip(names(stack));
    frames.filter(|(frame, _)| frame["owner"] == "program").map(|(_, name)| name).collect()
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::thread::JoinHandle<()> {
    std::thread::Builder::new().name(name.into()).spawn(body).unwrap()
}
