//! The real readers on what a killed program leaves: its wrapped rings, and streams with torn ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Barrier;

use aftertrace::formats::Output;
use aftertrace::trace::{Datum, Kind, Open, Outcome, Start};
use aftertrace::{event, scope, traced};
use serde_json::Value;

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::traces::{HOSTILE_TEXT, Trace};
use crate::work::{STEP_RECORDS, Tally, check_steps, lost, make_steps, spawn};

pub const SUBJECTS: &[Named] = named![hostile_orders, two_steppers];
pub const TESTS: &[Named] = named![a_heph_address_where_nobody_listens_does_not_stall_the_program];
pub const NEED_TOOLS: &[Named] = named![
    real_readers_agree_on_the_wrapped_rings_of_a_killed_program,
    real_readers_agree_on_streams_that_were_torn_and_repaired,
];

const TINY: (&str, &str) = ("AFTERTRACE_MEMORY", "256KiB");
const WAIT: (&str, &str) = ("AFTERTRACE_WHEN_FULL", "wait");
const THREAD_NAMES: [&str; 3] = ["quote\"d\\", "line\nbreak\u{1b}[31m", "日本語 🦀"];
/// Each thread's orders before it is ready to be killed: several times what its ring holds.
const ORDERS: u64 = 2000;

fn text_for(n: u64) -> &'static str {
    HOSTILE_TEXT[n as usize % HOSTILE_TEXT.len()]
}

#[traced(name = "order", args)]
fn order(n: u64, text: &str) {
    let _scope = scope!("a \"scope\"; */ \\");
    event!("</script>\n", text);
}

fn hostile_orders() {
    static READY: Barrier = Barrier::new(THREAD_NAMES.len() + 1);
    aftertrace::init();
    for name in THREAD_NAMES {
        spawn(name, || {
            let _scope = scope!("serve");
            (0..ORDERS).for_each(|n| order(n, text_for(n)));
            READY.wait();
            (ORDERS..2 * ORDERS).for_each(|n| order(n, text_for(n)));
            stay()
        });
    }
    READY.wait();
    aftertrace::flush().unwrap();
    say_ready();
    stay()
}

const STEPS: u64 = 10_000;

fn two_steppers() {
    aftertrace::init();
    make_steps(2, STEPS);
}

fn a_heph_address_where_nobody_listens_does_not_stall_the_program() {
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (sandbox, outputs) = (Sandbox::new(), format!("tcp://{tcp},udp://{udp},out.aftertrace"));
    // A stalled writer would turn `wait` into loss, and leave the other output short.
    let stderr = sandbox.run_well("two_steppers", &[TINY, WAIT, ("AFTERTRACE_OUT", &outputs)]);
    assert!(!stderr.contains("stalled"), "{stderr}");
    let tallies = check_steps(&sandbox.trace("out.aftertrace"));
    assert_eq!(tallies, [Tally { kept: STEPS * STEP_RECORDS, lost: 0 }; 2]);
}

fn real_readers_agree_on_the_wrapped_rings_of_a_killed_program() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("hostile_orders", &[TINY]));
    let trace = sandbox.only_trace("live");
    assert!(lost(&trace, None) > ORDERS, "the rings did not wrap");
    for (output, check) in [
        ("xray=a.xray", llvm_xray as Check),
        ("xray-v1=b.xray", llvm_xray),
        ("ctf=a.ctf", babeltrace),
        ("apitrace=a.trace", apitrace),
        ("perfetto=a.pftrace", perfetto),
    ] {
        convert_and_check(&sandbox, &trace, output, check);
    }
}

fn real_readers_agree_on_streams_that_were_torn_and_repaired() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("hostile_orders", &[TINY, WAIT, ("AFTERTRACE_OUT", "a.xray,a.ctf,a.trace,a.aftertrace")]));
    for (stream, output, check) in [
        ("a.xray", "xray=b.xray", llvm_xray as Check),
        ("a.ctf", "ctf=b.ctf", babeltrace),
        ("a.trace", "apitrace=b.trace", apitrace),
        ("a.aftertrace", "perfetto=b.pftrace", perfetto),
    ] {
        // Few kills land inside a write, so the last one is cut as such a kill would cut it.
        let file = sandbox.files(stream).pop().unwrap_or(sandbox.path(stream));
        let length = fs::metadata(&file).unwrap().len();
        File::options().write(true).open(&file).unwrap().set_len(length - 5).unwrap();
        let trace = sandbox.trace(stream);
        assert!(trace.catalog.damage_count() > 0, "{stream} is not torn");
        assert!(orders(&trace).len() as u64 > 2 * ORDERS, "{stream} lost more than its end");
        convert_and_check(&sandbox, &trace, output, check);
    }
}

/// A call of [`order`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    thread: u64,
    n: u64,
    start: u64,
}

/// The orders as our reader has them, by tid: each thread's must be consecutive, and have their own text.
fn orders(trace: &Trace) -> Vec<Order> {
    let mut orders = Vec::new();
    for record in trace.records.iter() {
        if let (Kind::Enter { site, .. }, Some(Datum::Uint(n))) = (record.kind, record.fields.get(0))
            && trace.catalog.site(site).name == "order"
        {
            assert_eq!(record.fields.get(1), Some(Datum::Str(text_for(n).into())));
            orders.push(Order { thread: trace.catalog.thread(record.thread).tid, n, start: record.time.0 });
        }
    }
    orders.sort();
    let threads: Vec<_> = orders.chunk_by(|a, b| a.thread == b.thread).collect();
    assert_eq!(threads.len(), THREAD_NAMES.len());
    assert!(threads.iter().flat_map(|thread| thread.windows(2)).all(|pair| pair[1].n == pair[0].n + 1));
    orders
}

/// Runs a real reader on the conversion of a trace, and gives the orders that it shows.
type Check = fn(&Sandbox, &Trace, &Path) -> Vec<Order>;

fn convert_and_check(sandbox: &Sandbox, trace: &Trace, output: &str, check: Check) {
    let (format, name) = output.split_once('=').unwrap();
    let path = sandbox.path(name);
    trace.write(&mut *format!("{format}={}", path.display()).parse::<Output>().unwrap().create().unwrap());
    let (mut shown, expected) = (check(sandbox, trace, &path), orders(trace));
    shown.sort();
    assert_eq!(shown.iter().zip(&expected).find(|(shown, expected)| shown != expected), None, "{output}");
    assert_eq!(shown.len(), expected.len(), "{output}");
}

/// What a tool prints on stdout and on stderr.
fn run(sandbox: &Sandbox, tool: impl AsRef<OsStr>, arguments: &[&str], path: &Path) -> [String; 2] {
    let mut command = sandbox.command(tool);
    let output = command.args(arguments).arg(path).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {}", printed[1]);
    printed
}

/// The first number after `label`.
fn number(line: &str, label: &str) -> Option<u64> {
    line.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn llvm_xray(sandbox: &Sandbox, trace: &Trace, path: &Path) -> Vec<Order> {
    let mut open = Open::new();
    let (mut count, mut total) = (0, 0);
    for record in trace.records.iter() {
        let top = open.stack(record.thread).last().map(|frame| (frame.since, frame.start));
        open.push(record);
        if let (Kind::Exit { site, outcome: Outcome::Returned, .. }, Some((since, start))) = (record.kind, top)
            && trace.catalog.site(site).name == "order"
            && start != Start::Unknown
        {
            (count, total) = (count + 1, total + record.time.since(since).0);
        }
    }
    let names = format!("--instr_map={}.names", path.display());
    let [old, new] = ["llvm-xray-14", "llvm-xray-19"].map(|tool| {
        let run = |arguments: &[&str]| {
            let [printed, warnings] = run(sandbox, tool, &[arguments, &[&names]].concat(), path);
            assert_eq!(warnings, "");
            printed
        };
        let account = run(&["account", "--format=csv"]);
        let row: Vec<_> = account.lines().find(|row| row.ends_with("order\"")).expect(&account).split(',').collect();
        assert_eq!(row[1].parse(), Ok(count));
        assert!((row[7].parse::<f64>().unwrap() * 1e9 / total as f64 - 1.0).abs() < 1e-5, "{row:?} for {total} ns");
        let stacks = run(&["stack", "--all-stacks", "--stack-format=flame"]);
        assert!(stacks.contains("serve;order;a 'scope', */ /;"), "{stacks}");
        let order = |line: &str| {
            let call = line.split_once("function: order, ")?.1;
            Some(Order {
                thread: number(call, "thread: ")?,
                n: number(call, "args: ")?,
                start: number(call, "tsc: ")? - 1,
            })
        };
        let mut orders: Vec<_> = run(&["convert", "-f", "yaml", "--symbolize"]).lines().filter_map(order).collect();
        // The versions put threads in different orders.
        orders.sort();
        orders
    });
    assert!(old == new, "the versions show different calls");
    new
}

fn babeltrace(sandbox: &Sandbox, trace: &Trace, path: &Path) -> Vec<Order> {
    let [events, warnings] = run(sandbox, "babeltrace2", &["--clock-cycles", "--no-delta"], path);
    let discarded: Option<u64> = warnings.lines().map(|line| number(line, "Tracer discarded")).sum();
    assert_eq!(discarded, Some(lost(trace, None)), "{warnings}");
    let order = |line: &str| {
        let n = number(line.split_once(" order:enter: ")?.1, "{ n = ")?;
        let escaped = text_for(n).chars().map(|character| match character {
            '\0' => "␀".into(),
            '\u{1}' => "\\x01".into(),
            '\u{7}' => "\\a".into(),
            '\u{1b}' => "\\e".into(),
            _ if character.is_ascii() => character.escape_default().to_string(),
            _ => character.into(),
        });
        assert!(line.ends_with(&format!("text = \"{}\" }}", escaped.collect::<String>())), "{line}");
        Some(Order { thread: number(line, "vtid = ")?, n, start: number(line, "[")? })
    };
    events.lines().filter_map(order).collect()
}

fn apitrace(sandbox: &Sandbox, trace: &Trace, path: &Path) -> Vec<Order> {
    let [dump, warnings] = run(sandbox, "apitrace", &["dump", "-v", "--color=never", "--thread-ids=yes"], path);
    assert_eq!(warnings, "");
    assert!(!dump.contains(|character: char| character.is_control() && character != '\n'));
    let open = dump.lines().filter(|line| line.contains(" serve(") && line.ends_with("// incomplete"));
    assert_eq!(open.count(), THREAD_NAMES.len());
    let order = |line: &str| {
        let (before, call) = line.split_once(" order(")?;
        let (thread, n) = (u64::from_str_radix(before.split_once('@')?.1, 16).ok()?, number(call, "n = ")?);
        if text_for(n).bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            assert!(call.contains(&format!("text = {:?}, ", text_for(n))), "{line}");
        }
        let tid = trace.catalog.threads().find(|(_, known)| known.number == thread)?.1.tid;
        Some(Order { thread: tid, n, start: number(call, "@start = ")? })
    };
    dump.lines().filter_map(order).collect()
}

fn perfetto(sandbox: &Sandbox, _: &Trace, path: &Path) -> Vec<Order> {
    let python = std::env::var_os("AFTERTRACE_PYTHON").unwrap_or("python3".into());
    let [json, _] = run(sandbox, python, &["-c", include_str!("../formats/perfetto/events.py")], path);
    let events: Vec<(String, u64, String, String, Value)> = serde_json::from_str(&json).unwrap();
    let order = |(_, start, track, name, arguments): (String, u64, String, String, Value)| {
        let n = arguments["n"].as_u64().filter(|_| name == "order")?;
        let (thread_name, tid) = track.rsplit_once('/')?;
        assert_eq!(arguments["text"], text_for(n));
        assert!(THREAD_NAMES.contains(&thread_name), "{thread_name:?}");
        Some(Order { thread: tid.parse().ok()?, n, start })
    };
    events.into_iter().filter_map(order).collect()
}
