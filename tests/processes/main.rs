//! The recorder in real processes: kills, wrapping rings, streams and settings.

#[cfg(target_os = "linux")]
mod kills;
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
        #[cfg(target_os = "linux")]
        (kills::SUBJECTS, kills::TESTS),
        #[cfg(target_os = "linux")]
        (rings::SUBJECTS, rings::TESTS),
        (settings::SUBJECTS, settings::TESTS),
        (streams::SUBJECTS, streams::TESTS),
    ];
    subjects::main(&modules.map(|module| module.0), &modules.map(|module| module.1), &[streams::NEED_TOOLS]);
}
