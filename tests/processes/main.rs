//! The recorder in real processes: kills, wrapping rings, streams and settings.

#[cfg(all(target_os = "linux", feature = "formats"))]
mod exports;
#[cfg(target_os = "linux")]
mod kills;
#[cfg(target_os = "linux")]
mod processors;
#[cfg(all(target_os = "linux", feature = "formats"))]
mod redaction;
#[cfg(target_os = "linux")]
mod rings;
mod settings;
mod streams;
#[path = "../support/subjects.rs"]
mod subjects;
#[path = "../support/traces.rs"]
mod traces;
mod work;

fn main() {
    let modules = [
        #[cfg(all(target_os = "linux", feature = "formats"))]
        (exports::SUBJECTS, exports::TESTS),
        #[cfg(target_os = "linux")]
        (kills::SUBJECTS, kills::TESTS),
        #[cfg(all(target_os = "linux", feature = "formats"))]
        (redaction::SUBJECTS, redaction::TESTS),
        #[cfg(target_os = "linux")]
        (processors::SUBJECTS, processors::TESTS),
        #[cfg(target_os = "linux")]
        (rings::SUBJECTS, rings::TESTS),
        (settings::SUBJECTS, settings::TESTS),
        (streams::SUBJECTS, streams::TESTS),
    ];
    let need_tools = [
        #[cfg(all(target_os = "linux", feature = "formats"))]
        exports::NEED_TOOLS,
        streams::NEED_TOOLS,
    ];
    subjects::main(&modules.map(|module| module.0), &modules.map(|module| module.1), &need_tools);
}
