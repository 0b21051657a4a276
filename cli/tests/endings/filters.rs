//! `aftertrace filter`, on real processes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::subjects::{Named, Running, Sandbox, named};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![logs_each_line];
pub const TESTS: &[Named] = named![
    a_change_takes_effect_and_is_recorded_whatever_the_filter,
    a_temporary_filter_gives_way_to_the_last_lasting_one,
    the_programs_own_change_cancels_an_expiry,
    a_bad_request_names_its_cause_and_changes_nothing,
    a_request_to_a_stopped_process_is_withdrawn,
];

/// Records each line of its input at `debug`, in both ways. A line `set FILTER` sets the filter instead.
fn logs_each_line() {
    aftertrace::init();
    tracing::subscriber::set_global_default(aftertrace::subscriber()).unwrap();
    for line in std::io::stdin().lines().map(Result::unwrap) {
        if let Some(filter) = line.strip_prefix("set ") {
            aftertrace::set_filter(filter).unwrap();
        } else {
            aftertrace::event!(level = "debug", "native", line = line.as_str());
            tracing::debug!(line, "traced");
        }
        println!();
    }
}

struct Service {
    process: Running,
    sandbox: Sandbox,
}

impl Service {
    fn start() -> Service {
        let sandbox = Sandbox::new();
        let child = sandbox.subject("logs_each_line", &[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut service = Service { process: Running(child.unwrap()), sandbox };
        service.say("at the start");
        service
    }

    fn say(&mut self, line: &str) {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        BufReader::new(self.process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    }

    fn filter(&self, arguments: &str) -> Value {
        json(&self.sandbox, &format!("filter --pid {} {arguments}", self.process.0.id()))
    }

    fn refusal(&self, arguments: &str) -> (i32, String) {
        let output =
            tool(&self.sandbox, &format!("filter --pid {} {arguments}", self.process.0.id())).output().unwrap();
        (status(&output), stderr(&output))
    }

    /// Each event's name, with its line or its filter.
    fn events(&self) -> Vec<String> {
        let why = json(&self.sandbox, &format!("why --events 99 --pid {}", self.process.0.id()));
        let describe = |event: &Value| match event["fields"]["line"].as_str() {
            Some(line) => line.to_owned(),
            None => format!("{}: {}", event["name"].as_str().unwrap(), event["fields"]["filter"].as_str().unwrap()),
        };
        why["events"].as_array().unwrap().iter().map(describe).collect()
    }
}

fn a_change_takes_effect_and_is_recorded_whatever_the_filter() {
    let mut service = Service::start();
    assert_eq!(service.filter("debug")["previous"], "info");
    service.say("seen");
    assert_eq!(service.filter("off")["previous"], "debug");
    service.say("unseen");
    assert!(service.filter("inof")["warning"].as_str().unwrap().contains("did you mean the level `info`"));
    let changes = ["debug", "off", "inof"].map(|filter| format!("filter changed: {filter}"));
    assert_eq!(service.events(), [&changes[0], "seen", "seen", &changes[1], &changes[2]]);
    assert!(service.sandbox.files("live").len() == 1 && service.sandbox.files("dumps").is_empty());
}

fn a_temporary_filter_gives_way_to_the_last_lasting_one() {
    let mut service = Service::start();
    service.filter("warn");
    assert_eq!(service.filter("debug --for 5min")["for_ns"], json!(300_000_000_000_u64));
    service.say("seen");
    service.filter("trace --for 50ms");
    eventually("the filter expires", || service.events().len() == 6);
    service.say("unseen");
    assert_eq!(service.events()[2..], ["seen", "seen", "filter changed: trace", "filter expired: warn"]);
}

fn the_programs_own_change_cancels_an_expiry() {
    let mut service = Service::start();
    service.filter("trace --for 1s");
    service.say("set debug");
    std::thread::sleep(std::time::Duration::from_millis(1300));
    assert_eq!(service.filter("info")["previous"], "debug");
}

fn a_bad_request_names_its_cause_and_changes_nothing() {
    let service = Service::start();
    let long = "shop=debug,".repeat(30);
    for (arguments, cause) in [
        ("debug,shop=loud", "keeps its filter, `info`: `shop=loud` is not LEVEL"),
        (&long, "it has 330 bytes"),
        ("debug --for soon", "`soon` is not a duration"),
        ("debug --for 0s", "longer than 0"),
    ] {
        let (code, message) = service.refusal(arguments);
        assert!(code == 2 && message.contains(cause), "{arguments}: {message}");
    }
    assert!(service.events().is_empty());
    // The second word of the header is the version.
    let file = std::fs::File::options().write(true).open(&service.sandbox.files("live")[0]).unwrap();
    file.write_all_at(&1_u64.to_ne_bytes(), 8).unwrap();
    let (code, message) = service.refusal("debug");
    assert!(code == 1 && message.contains("(version 1) takes no requests"), "{message}");
}

fn a_request_to_a_stopped_process_is_withdrawn() {
    let service = Service::start();
    send(service.process.0.id(), libc::SIGSTOP);
    let (code, message) = service.refusal("debug");
    assert!(code == 1 && message.contains("nothing has changed"), "{message}");
    send(service.process.0.id(), libc::SIGCONT);
    service.filter("warn");
    assert_eq!(service.events(), ["filter changed: warn"]);
}
