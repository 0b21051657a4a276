//! Vitals and gauges: what survives a kill, and where it shows.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aftertrace::gauge;
use serde_json::Value;

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::support::{descriptors, json, text, why_when};

pub const SUBJECTS: &[Named] = named![grows, sets_too_many_gauges];
pub const TESTS: &[Named] = named![a_killed_process_shows_how_it_grew, gauges_have_their_very_last_values_after_a_kill];

const MIB: f64 = (1 << 20) as f64;

/// Takes 200 MiB in at least 2 s, and says through a gauge how long that took.
fn grows() {
    aftertrace::init();
    let (start, mut files) = (Instant::now(), Vec::new());
    for step in 1..=100 {
        std::mem::forget(black_box(vec![1u8; 2 << 20]));
        files.extend((step % 2 == 0).then(|| std::fs::File::open("/").unwrap()));
        gauge!("cached entries", step * 10);
        std::thread::sleep((Duration::from_millis(20) * step).saturating_sub(start.elapsed()));
    }
    gauge!("seconds", start.elapsed().as_secs_f64());
    say_ready();
    stay()
}

fn gauge<'a>(why: &'a Value, name: &str) -> &'a Value {
    why["gauges"].as_array().unwrap().iter().find(|gauge| gauge["name"] == name).unwrap_or(&Value::Null)
}

fn a_killed_process_shows_how_it_grew() {
    let sandbox = Sandbox::new();
    let running = sandbox.start("grows", &[]);
    why_when(&sandbox, &running, |why| why["vitals"]["descriptors"] == descriptors(&running));
    drop(running);
    let why = json(&sandbox, "why");
    let (vitals, seconds) = (&why["vitals"], gauge(&why, "seconds")["value"].as_f64().unwrap());
    assert!((200.0..220.0).contains(&(vitals["rss_bytes"].as_f64().unwrap() / MIB)), "{vitals}");
    let rate = vitals["trends"]["rss_bytes"]["per_second"].as_f64().unwrap() / MIB;
    assert!((0.7..1.5).contains(&(rate * seconds / 200.0)), "{rate} MiB/s for {seconds} s");
    assert!(
        vitals["trends"]["descriptors"]["per_second"].as_f64() > Some(0.0) && vitals.get("heap_bytes").is_none(),
        "{vitals}"
    );
    assert!(gauge(&why, "cached entries")["value"] == 1000.0 && why["ending"]["oom_kill"] != "counted", "{why}");
    let report = text(&sandbox, "why");
    assert!(report.contains("MiB/s") && report.contains("cached entries: 1,000; up from"), "{report}");

    let earlier = json(&sandbox, "why --until 0.5s");
    assert!(earlier["vitals"]["rss_bytes"].as_f64() < Some(100.0 * MIB), "{earlier}");
    text(&sandbox, "convert -o copy.aftertrace --redact seconds");
    let copy = json(&sandbox, "why copy.aftertrace");
    assert!(copy["vitals"] == *vitals && gauge(&copy, "seconds").is_null(), "{copy}");
    assert_eq!(gauge(&copy, "cached entries"), gauge(&why, "cached entries"));

    text(&sandbox, "convert -o trace.json");
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(sandbox.path("trace.json")).unwrap()).unwrap();
    let last =
        |name| events.iter().rfind(|it| it["ph"] == "C" && it["name"] == name).unwrap()["args"]["value"].as_f64();
    assert_eq!([last("resident bytes"), last("cached entries")], [vitals["rss_bytes"].as_f64(), Some(1000.0)]);
}

fn sets_too_many_gauges() {
    macro_rules! eight {
        ($($tens:literal)*) => {$(
            eight!($tens: "0" "1" "2" "3" "4" "5" "6" "7");
        )*};
        ($tens:literal: $($ones:literal)*) => {$(
            gauge!(concat!("filler ", $tens, $ones), 0u8);
        )*};
    }
    gauge!("before the start", std::env::var("NOT_SET").unwrap().len());
    aftertrace::init();
    gauge!("depth", 3usize);
    gauge!("depth", &-4i64);
    gauge!("ratio", f64::from_bits(u64::MAX));
    eight!("0" "1" "2" "3" "4" "5" "6" "7");
    std::thread::sleep(Duration::from_millis(150));
    gauge!("depth", -5i8);
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(libc::SIGKILL) };
}

fn gauges_have_their_very_last_values_after_a_kill() {
    let sandbox = Sandbox::new();
    sandbox.run("sets_too_many_gauges", &[]);
    let why = json(&sandbox, "why");
    assert!(gauge(&why, "depth")["value"] == -5.0 && why["gauges"].as_array().unwrap().len() == 62, "{why}");
    let report = text(&sandbox, "why");
    assert!(report.contains("ratio: NaN") && report.contains("Some gauges are missing"), "{report}");
}
