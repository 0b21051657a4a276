//! What recording costs, mostly in pairs: the time of two back-to-back readings of the processor's counter.
//!
//! `cargo bench` runs every group, and `cargo bench -- start` one. Each runs in a process of its own, since a process
//! has one recording.

mod crash;
mod formats;
mod measure;
mod memory;
mod observer;
mod start;
mod stream;

use std::process::Command;

const GROUPS: &[(&str, fn())] = &[
    ("formats", formats::run),
    ("memory", memory::run),
    ("start", start::run),
    ("crash", crash::run),
    ("stream", stream::run),
    ("observed", || observer::run(true)),
    ("unobserved", || observer::run(false)),
];

fn main() {
    if let Ok(name) = std::env::var("BENCH_GROUP") {
        return GROUPS.iter().find(|group| group.0 == name).expect("the group exists").1();
    }
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = GROUPS.iter().map(|group| group.0).collect();
    assert!(wanted.iter().all(|name| names.contains(&&**name)), "the groups are {names:?}");
    for name in names.iter().filter(|name| wanted.is_empty() || wanted.iter().any(|wanted| wanted == *name)) {
        println!("\n{name}");
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("a temporary folder");
        let mut group = Command::new(std::env::current_exe().expect("the benchmark has a path"));
        group.env("BENCH_GROUP", name).env("AFTERTRACE_LIVE_DIR", folder.path().join("live"));
        let status = group.env("AFTERTRACE_DIR", folder.path().join("dumps")).status().expect("the group starts");
        assert!(status.success(), "{name} ended with {status}");
    }
}
