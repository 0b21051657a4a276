//! One run of the random program, recorded both ways.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::model::{Model, time};
use crate::program::THREADS;
use crate::subjects::Sandbox;

pub const LOSSLESS: &str = "lossless.aftertrace";
pub const WRAPPED: &str = "dumps";

pub struct Run {
    sandbox: Sandbox,
    pub lossless: Model,
    pub wrapped: Model,
    /// The `complete_from_ns` of each thread alone, or 0 if it lost nothing. `None` stands for all threads.
    pub complete_from: HashMap<Option<&'static str>, u64>,
    /// The stream's time for each time in the dump. The two files convert the same ticks with different sync points.
    pub lossless_times: BTreeMap<u64, u64>,
}

/// Whether a record is an event, or opens or closes a frame. The other records are about a span as a whole.
pub fn is_on_stack(record: &Value) -> bool {
    matches!(record["kind"].as_str().unwrap(), "enter" | "exit" | "resume" | "suspend" | "event")
}

/// A record without its time.
pub fn content(record: &Value) -> Value {
    let mut content = record.clone();
    content["time_ns"].take();
    content
}

/// The header and the records of a report in JSON Lines.
fn listing(sandbox: &Sandbox, arguments: &str) -> (Value, Vec<Value>) {
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_aftertrace"));
    let output = command.args(arguments.split_whitespace()).arg("--json").output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    let mut lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    (lines.next().unwrap(), lines.filter(|record| record["kind"] != "cpu" && record["kind"] != "lost").collect())
}

impl Run {
    /// Also checks that each thread has all its records from the time that the header gives for it.
    pub fn record(seed: u64) -> Run {
        let (sandbox, seed) = (Sandbox::new(), seed.to_string());
        let stream = [("AFTERTRACE_OUT", LOSSLESS), ("AFTERTRACE_WHEN_FULL", "wait")];
        let dump = [("AFTERTRACE_MEMORY", "256KiB"), ("AFTERTRACE_DUMP_AT_EXIT", "always")];
        sandbox.run_well("random_program", &[&stream[..], &dump, &[("SEED", &seed)]].concat());
        let [(whole, lossless), (header, wrapped)] =
            [LOSSLESS, WRAPPED].map(|it| listing(&sandbox, &format!("show {it}")));
        assert!(whole["lost"] == 0 && header["lost"].as_u64() > Some(1_000), "seed {seed}: {whole} {header}");

        let mut complete_from = HashMap::from([(None, header["complete_from_ns"].as_u64().unwrap())]);
        let mut lossless_times = BTreeMap::new();
        for name in THREADS {
            let alone = listing(&sandbox, &format!("stats {WRAPPED} --thread {name}")).0["trace"].take();
            let from = if alone["lost"] == 0 { 0 } else { alone["complete_from_ns"].as_u64().unwrap() };
            let thread = alone["threads"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
            let is_own = |record: &&Value| record["thread"] == thread["thread"] && is_on_stack(record);
            let mut originals = lossless.iter().rev().filter(is_own);
            for record in wrapped.iter().rev().filter(is_own).take_while(|record| time(record) >= from) {
                let original = originals.next().unwrap();
                assert_eq!(content(record), content(original), "seed {seed}");
                lossless_times.insert(time(record), time(original));
            }
            assert_eq!(originals.next().is_none(), from == 0, "seed {seed}, {name}");
            complete_from.insert(Some(name), from);
        }
        assert_eq!(complete_from.values().filter(|&&from| from == complete_from[&None]).count(), 2, "seed {seed}");
        assert_eq!(complete_from.values().max(), Some(&complete_from[&None]), "seed {seed}");
        Run { sandbox, lossless: Model::new(lossless), wrapped: Model::new(wrapped), complete_from, lossless_times }
    }

    pub fn listing(&self, arguments: &str) -> (Value, Vec<Value>) {
        listing(&self.sandbox, arguments)
    }

    /// The stream's time of the first record on a stack that is not before `time` in the dump.
    pub fn lossless_time_from(&self, time: u64) -> u64 {
        if time == 0 { 0 } else { *self.lossless_times.range(time..).next().unwrap().1 }
    }
}
