//! Recognising a test binary, whose exit status 101 does not mean that its last panic was fatal.

use aftertrace_core::store::Stem;

use crate::sys::thread;

/// The message of such a binary's ending.
pub(super) const TEST_FAILED: &str =
    "A test failed, and the harness's output names it. A test that panicked may have passed, as with #[should_panic].";

/// Whether the caller is one of the tests in a process that may run several. Cargo ends a test binary's name with a
/// hash, and the standard harness runs each test on a thread that has the test's name.
pub(super) fn runs_several_tests(stem: &Stem) -> bool {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_test_binary = stem.program.trim_end_matches("_exe").rsplit_once('-').is_some_and(|(_, end)| is_hash(end));
    let is_test_thread = || thread::with_name(true, |name| name != "main") && thread::tid() != u64::from(stem.pid);
    is_test_binary && is_test_thread() && !names_one_test()
}

/// Whether the arguments select exactly one test, as nextest's do.
fn names_one_test() -> bool {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    let is_name = |argument: &&String| !argument.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    arguments.iter().any(|argument| argument == "--exact") && arguments.iter().filter(is_name).count() == 1
}
