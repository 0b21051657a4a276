//! A trace's times by the clock on the wall.

use std::fmt::{self, Display, Formatter};

use aftertrace_core::trace::{Catalog, Nanos};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

/// Converts between the times of one trace and the wall clock, in the reader's time zone.
#[derive(Clone)]
pub struct WallClock {
    started_unix_ns: u64,
    pub zone: TimeZone,
}

impl WallClock {
    /// `None` if the trace does not say when it began.
    pub fn of(catalog: &Catalog) -> Option<WallClock> {
        let started_unix_ns = catalog.process.started_unix_ns;
        (started_unix_ns != 0).then(|| WallClock::new(started_unix_ns, TimeZone::system()))
    }

    pub fn new(started_unix_ns: u64, zone: TimeZone) -> WallClock {
        WallClock { started_unix_ns, zone }
    }

    pub fn unix_ns(&self, time: Nanos) -> u64 {
        self.started_unix_ns.saturating_add(time.0)
    }

    pub fn instant(&self, time: Nanos) -> Timestamp {
        Timestamp::from_nanosecond(self.unix_ns(time).into()).unwrap_or(Timestamp::MAX)
    }

    /// The time in the trace, or `None` if `instant` is before the trace's start.
    pub fn time_of(&self, instant: Timestamp) -> Option<Nanos> {
        let nanos = instant.as_nanosecond() - i128::from(self.started_unix_ns);
        (nanos >= 0).then(|| Nanos(u64::try_from(nanos).unwrap_or(u64::MAX)))
    }

    pub fn text(&self, time: Nanos) -> ClockText {
        self.instant_text(self.instant(time))
    }

    pub fn instant_text(&self, instant: Timestamp) -> ClockText {
        ClockText(instant, self.zone.to_offset(instant))
    }
}

/// An instant in RFC 3339, with microseconds. `--since` and `--until` read it back.
#[derive(Clone, Copy)]
pub struct ClockText(Timestamp, Offset);

impl Display for ClockText {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.0.display_with_offset(self.1))
    }
}
