//! The value of `--since` or `--until`, and its place in a trace.

use std::str::FromStr;

use aftertrace_core::trace::{Nanos, Printable};
use aftertrace_core::units::duration_nanoseconds;
use jiff::Timestamp;

use super::clock_time::ClockTime;
use crate::print::WallClock;

const FORMS: &str = "give a time after the start of the trace with its unit, such as `1.5s`, or a wall-clock time, \
    such as `17:29:00`, `2026-03-14T17:29:00Z` or `10min ago`";

#[derive(Clone, Debug, PartialEq)]
pub enum TimeArgument {
    AfterStart(Nanos),
    Clock {
        time: ClockTime,
        /// How many nanoseconds a log may have left off the time when it printed it.
        truncated: Nanos,
    },
}

impl FromStr for TimeArgument {
    type Err = String;

    fn from_str(text: &str) -> Result<TimeArgument, String> {
        if let Some(nanos) = duration_nanoseconds(text) {
            return Ok(TimeArgument::AfterStart(Nanos(nanos)));
        }
        let time = ClockTime::parse(text).map_err(|problem| Printable(&problem).to_string())?.ok_or(FORMS)?;
        let seconds = text.split(':').skip(2).find_map(|part| part.get(2..)?.strip_prefix(['.', ',']));
        let digits = seconds.map_or(0, |fraction| fraction.bytes().take_while(u8::is_ascii_digit).count() as u32);
        let truncated = if (3..9).contains(&digits) { 10u64.pow(9 - digits) - 1 } else { 0 };
        Ok(TimeArgument::Clock { time, truncated: Nanos(truncated) })
    }
}

impl TimeArgument {
    /// The first and the last time in the trace that the argument stands for. `None` is before the trace's start.
    ///
    /// Of the instants that a wall-clock time can mean, this takes the one nearest to the times that are `covered`.
    pub fn place(&self, clock: Option<&WallClock>, covered: (Nanos, Nanos)) -> Result<[Option<Nanos>; 2], String> {
        let (time, truncated) = match self {
            TimeArgument::AfterStart(time) => return Ok([Some(*time); 2]),
            TimeArgument::Clock { time, truncated } => (time, truncated),
        };
        let clock = clock.ok_or("the trace has no wall clock; give a time after its start, such as `1.5s`")?;
        let (from, to) = (clock.instant(covered.0), clock.instant(covered.1));
        let instants = time.instants(&clock.zone, [from, to])?;
        if let [one, other, ..] = instants.iter().filter(|&it| (from..=to).contains(it)).collect::<Vec<_>>()[..] {
            let (one, other) = (clock.instant_text(*one), clock.instant_text(*other));
            return Err(format!("the trace has that time more than once; write it in full, as {one} or {other}"));
        }
        let distance = |instant: &Timestamp| instant.duration_until(from).max(instant.duration_since(to));
        let first = instants.into_iter().min_by_key(distance).ok_or("the calendar has no such day near the trace")?;
        let last = first.checked_add(std::time::Duration::from_nanos(truncated.0)).unwrap_or(first);
        Ok([first, last].map(|instant| clock.time_of(instant)))
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const HOUR: u64 = 3_600 * SECOND;

    /// Places `text` in a trace that was read in central Europe.
    fn place(started: &str, length: u64, text: &str) -> Result<[Option<u64>; 2], String> {
        let started = started.parse::<Timestamp>().unwrap().as_nanosecond() as u64;
        let clock = WallClock::new(started, TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
        let placed = text.parse::<TimeArgument>()?.place(Some(&clock), (Nanos(0), Nanos(length)))?;
        Ok(placed.map(|time| time.map(|time| time.0)))
    }

    #[test]
    fn one_instant_is_read_in_every_spelling() {
        for text in [
            "29min",
            "17:29",
            " 17:29:00\r",
            "5:29 PM",
            "5:29:00\u{202f}p.m.",
            "16:29Z",
            "16:29:00 UTC",
            "17:29 CET",
            "18:29+02:00",
            "11:29 GMT-5",
            "18:29 UTC +2",
            "2026-03-14T16:29:00Z",
            "2026-03-14t16:29:00.0z",
            "2026-03-14T21:59:00+0530",
            "20260314T162900Z",
            "2026-03-14 17:29",
            "2026-3-14 17:29:00,0",
            "2026-03-14 16:29:00 +0000 UTC",
            "Sat 2026-03-14 17:29:00 CET",
            "2026/03/14 17:29:00",
            "[14/Mar/2026:09:29:00 -0700]",
            "Mar 14 17:29:00",
            "Sat Mar 14 16:29:00 UTC 2026",
            "Sat Mar 14 05:29:00 PM CET 2026",
            "Sat, 14 Mar 2026 16:29:00 GMT",
            "Sat Mar 14 2026 17:29:00 GMT+0100 (Central European Standard Time)",
            "March 14, 2026 at 5:29pm",
            "14.03.2026 17:29",
            "3/14/2026, 5:29:00 PM",
            "14/03/2026 17:29",
            "\"2026-03-14T16:29:00Z\"",
            "1773505740",
            "@1773505740.0",
            "1773505740000",
            "1773505740000000000",
        ] {
            assert_eq!(place("2026-03-14T16:00:00Z", HOUR, text), Ok([Some(29 * 60 * SECOND); 2]), "{text}");
        }
    }

    #[test]
    fn what_a_time_leaves_out_comes_from_the_trace() {
        let at = |text| place("2026-12-31T22:30:00Z", HOUR, text).unwrap()[0];
        assert_eq!([at("23:45"), at("0:15"), at("Jan 1 00:15")], [1, 3, 3].map(|quarters| Some(quarters * HOUR / 4)));
        assert_eq!([at("23:00"), at("01:00"), at("2027-01-01")], [None, Some(HOUR * 3 / 2), Some(HOUR / 2)]);
        // The clocks went back at 03:00 that night, and this trace has only the second 02:30.
        assert_eq!(place("2026-10-25T01:00:00Z", HOUR, "02:30").unwrap()[0], Some(HOUR / 2));
        assert!(place("2026-10-25T00:00:00Z", 2 * HOUR, "02:30").unwrap_err().contains("02:30:00.000000+01:00"));
        assert_eq!(place("2026-10-25T00:00:00Z", 2 * HOUR, "02:30 CEST").unwrap()[0], Some(HOUR / 2));
        assert!(place("2026-03-14T16:00:00Z", 50 * HOUR, "17:29").unwrap_err().contains("more than once"));
    }

    #[test]
    fn a_time_from_a_log_covers_the_digits_that_it_left_off() {
        let at = |text| place("2026-03-14T16:00:00Z", HOUR, text).unwrap().map(Option::unwrap);
        assert_eq!(at("17:00:00.250"), [250_000_000, 250_999_999]);
        assert_eq!(at("2026-03-14T17:00:00.000001+01:00"), [1_000, 1_999]);
        assert_eq!(at("17:00:00.5"), [500_000_000; 2]);
    }

    #[test]
    fn ago_counts_from_now() {
        let started = (Timestamp::now() - std::time::Duration::from_secs(3_600)).to_string();
        let placed = place(&started, HOUR, "10 minutes ago").unwrap()[0].unwrap();
        assert!((50 * 60..51 * 60).contains(&(placed / SECOND)), "{placed}");
    }

    #[test]
    fn a_bad_time_says_which_part_is_wrong() {
        for (text, cause) in [
            ("", "such as `17:29:00`"),
            ("12.5", "with its unit"),
            ("5 parsecs", "with its unit"),
            ("25:00", "`25:00` is not a time of day"),
            ("17:", "not a time of day"),
            ("2026-03-14T17:61:00Z", "`17:61:00` is not a time of day"),
            ("17:29 pm", "from 1 to 12"),
            ("2026-02-30 17:29", "no day `2026-02-30`"),
            ("03/04/2026 17:29", "may be 2026-04-03 or 2026-03-04"),
            ("14/03/26 17:29", "`14/03/26` is not a date"),
            ("Friday 17:29", "`Friday` is not a date"),
            ("17:29 CST", "give an offset"),
            ("17:29 +99", "not an offset"),
            ("17:29 Mars/Olympus", "not a time zone"),
            ("5 ago", "not a duration"),
        ] {
            let message = place("2026-03-14T16:00:00Z", HOUR, text).unwrap_err();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
