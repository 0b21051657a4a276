//! Folders that cannot be written, outputs that block, and streams that must stay within bounds.

use std::io::{self, Write};

use aftertrace::trace::{Kind, Start};
use aftertrace::{Builder, WhenFull, scope};

use crate::subjects::{Named, Sandbox, named, read, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![has_a_size_limit, streams_in_vain, rotates];
pub const TESTS: &[Named] = named![
    without_a_dump_folder_the_live_file_stays_and_one_line_says_so,
    without_a_live_file_a_crash_is_still_dumped,
    a_dump_over_the_limit_on_file_size_does_not_change_the_status,
    an_output_that_blocks_or_fails_hangs_neither_exit_nor_crash,
    each_part_of_a_rotated_stream_can_be_read_alone,
];

fn without_a_dump_folder_the_live_file_stays_and_one_line_says_so() {
    for (how, code, cause) in [("fault", -11, "signal"), ("panic", 101, "panic"), ("exit", 3, "exit")] {
        let sandbox = Sandbox::new();
        // No user, not even root, can make a folder where a file is.
        std::fs::write(sandbox.path("dumps"), "").unwrap();
        let output = sandbox.run("ends", &[("HOW", how)]);
        let ([line], live) = (&said(&output)[..], &sandbox.files("live")[0]) else { panic!("{}", stderr(&output)) };
        assert!(line.starts_with("cannot save a dump in") && line.ends_with(&format!("stays in {}", live.display())));
        assert_eq!((status(&output), json(&sandbox, "why")["ending"]["cause"].as_str()), (code, Some(cause)));
    }
}

fn without_a_live_file_a_crash_is_still_dumped() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("live"), "").unwrap();
    let output = sandbox.run("ends", &[("HOW", "fault")]);
    assert!(said(&output)[0].contains("a kill would leave no record") && said(&output).len() == 2);
    assert!(has_numbers(&sandbox.only_trace("dumps"), 0..10_000));
}

fn has_a_size_limit() {
    aftertrace::init();
    count(0..10_000);
    let limit = libc::rlimit { rlim_cur: 50_000, rlim_max: 50_000 };
    // SAFETY: the pointer is to a limit of ours.
    unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) };
    assert!(aftertrace::dump("too large").unwrap_err().to_string().contains("ulimit -f"));
    fault();
}

fn a_dump_over_the_limit_on_file_size_does_not_change_the_status() {
    let sandbox = Sandbox::new();
    assert_eq!((status(&sandbox.run("has_a_size_limit", &[])), kinds(&sandbox)), (-libc::SIGSEGV, vec![]));
    assert!(has_numbers(&sandbox.only_trace("live"), 0..10_000));
}

fn streams_in_vain() {
    struct Broken(bool);
    impl Write for Broken {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            if self.0 { stay() } else { Err(io::ErrorKind::StorageFull.into()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let blocks = variable("OUTPUT") == "blocks";
    let when_full = if blocks { WhenFull::Overwrite } else { WhenFull::Wait };
    Builder::new().memory(256 << 10).stream(Broken(blocks)).when_full(when_full).init();
    count(0..50_000);
    if variable("THEN") == "fault" { fault() } else { std::process::exit(3) }
}

fn an_output_that_blocks_or_fails_hangs_neither_exit_nor_crash() {
    let cases =
        [("blocks", "fault", -11, "stalled"), ("blocks", "exit", 3, "stalled"), ("fails", "exit", 3, "cannot write")];
    for (output, then, code, warning) in cases {
        let sandbox = Sandbox::new();
        let ended = sandbox.run("streams_in_vain", &[("OUTPUT", output), ("THEN", then)]);
        assert_eq!((status(&ended), stderr(&ended).matches(warning).count()), (code, 1), "{}", stderr(&ended));
        assert_eq!(numbers(&sandbox.only_trace("dumps")).last(), Some(&49_999));
    }
}

fn rotates() {
    Builder::new().rotate(4096, 3).when_full(WhenFull::Wait).try_init().unwrap();
    let _outer = scope!("shift", day = 5u64);
    for round in 0..8 {
        count(round * 3000..(round + 1) * 3000);
        aftertrace::flush().unwrap();
    }
}

fn each_part_of_a_rotated_stream_can_be_read_alone() {
    for (ending, files) in [("aftertrace", 3), ("xray", 6), ("ctf", 3)] {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("out")).unwrap();
        sandbox.run_well("rotates", &[("AFTERTRACE_OUT", &format!("out/shop.{ending}"))]);
        assert_eq!(sandbox.files("out").len(), files, "{:?}", sandbox.files("out"));
        let parts = sandbox.files("out").into_iter().filter(|path| path.extension().unwrap() == ending);
        let parts: Vec<_> = parts.map(|path| read(&path)).collect();
        for part in &parts {
            let first = part.records.iter().find(|record| record.kind.site().is_some()).unwrap();
            assert!(matches!(first.kind, Kind::Enter { start: Start::Restored, .. }), "{ending}");
            assert_eq!((&*part.describe(first), part.catalog.damage_count()), ("enter shift(day=5)", 0));
        }
        let kept: Vec<_> = parts.iter().flat_map(numbers).collect();
        assert!(kept[0] > 0 && kept.iter().copied().eq(kept[0]..24_000), "{ending}");
    }
}
