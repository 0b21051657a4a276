//! The durations of `slow` and `stuck`, and `crate`.

use aftertrace::trace::Nanos;

use aftertrace::traced;

use crate::support::{lines, sites};

#[traced(slow = ".5s", stuck = "5MS")]
fn short_forms() {}

#[traced(slow = " 1_000 Seconds", stuck = "2.5μs")]
fn long_forms() {}

#[test]
fn a_duration_is_written_as_on_the_command_line() {
    let nanoseconds = |slow, stuck| Some((Some(Nanos(slow)), Some(Nanos(stuck))));
    let thresholds = |function: fn()| sites(function).into_iter().map(|site| (site.slow, site.stuck)).next();
    assert_eq!(thresholds(short_forms), nanoseconds(500_000_000, 5_000_000));
    assert_eq!(thresholds(long_forms), nanoseconds(1_000_000_000_000, 2_500));
}

use aftertrace as recorder;

#[derive(recorder::Value)]
#[value(crate = recorder)]
struct Id(u8);

#[recorder::traced(crate = recorder, args)]
impl Id {
    fn inherits(id: &Id) {}

    #[recorder::traced(ret)]
    fn has_its_own(id: u8) -> u8 {
        id
    }
}

#[test]
fn under_another_path_an_items_options_still_replace_the_blocks() {
    let recorded = lines(|| Id::inherits(&Id(Id::has_its_own(1))));
    let expected = [
        "enter Id::has_its_own",
        "exit Id::has_its_own(return=1)",
        "enter Id::inherits(id=Id(1))",
        "exit Id::inherits",
    ];
    assert_eq!(recorded, expected);
}
