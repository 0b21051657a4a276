//! Reading a wall-clock time as people and logs write it.

use aftertrace_core::units::parse_duration;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};

/// A wall-clock time. It may leave out its day, year or zone, so it can stand for several instants.
#[derive(Clone, Debug, PartialEq)]
pub enum ClockTime {
    Instant(Timestamp),
    Civil { day: Day, time: Time, zone: Zone },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Day {
    Any,
    /// This month and day of any year.
    OfYear(i8, i8),
    /// This many days before today.
    Ago(i8),
    Date(Date),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Zone {
    Local,
    /// The local zone, if it has this abbreviation. Elsewhere an abbreviation such as `CST` has several meanings.
    Abbreviated(String),
    Given(TimeZone),
}

impl ClockTime {
    /// `Ok(None)` means that `text` looks nothing like a time. An error says which part of a time is wrong.
    pub fn parse(text: &str) -> Result<Option<ClockTime>, String> {
        let text = text.trim().trim_matches(['"', '\'']);
        let text = text.strip_prefix('[').map_or(text, |text| text.trim_end_matches(']')).trim();
        if let Some(instant) = relative_to_now(text)?.or_else(|| unix_time(text)) {
            return Ok(Some(ClockTime::Instant(instant)));
        }
        if let Ok(pieces) = Pieces::parse(text) {
            let named = pieces.to_time_zone().map_err(|error| error.to_string());
            let zone = pieces.to_numeric_offset().map_or(named, |offset| Ok(Some(TimeZone::fixed(offset))))?;
            let (day, time) = (Day::Date(pieces.date()), pieces.time().unwrap_or_default());
            return Ok(Some(ClockTime::Civil { day, time, zone: zone.map_or(Zone::Local, Zone::Given) }));
        }
        let Some((before, clock, after)) = split_at_clock(text) else {
            let day = parse_day(text)?.filter(|&day| day != Day::Any);
            return Ok(day.map(|day| ClockTime::Civil { day, time: Time::midnight(), zone: Zone::Local }));
        };
        let (mut date, mut time, mut zone) = (before.to_owned(), parse_clock(clock)?, Zone::Local);
        for word in after.split_whitespace().map(|word| word.trim_matches(['(', ')', ','])) {
            match word.to_lowercase().replace('.', "").as_str() {
                half @ ("am" | "pm") if (1..=12).contains(&time.hour()) => {
                    let hour = time.hour() % 12 + if half == "pm" { 12 } else { 0 };
                    time = time.with().hour(hour).build().map_err(|error| error.to_string())?;
                }
                "am" | "pm" => return Err(format!("with {word}, the hour must be from 1 to 12")),
                "" => {}
                lower if lower.starts_with(|c: char| c.is_ascii_digit()) || matches!(lower, "today" | "yesterday") => {
                    date.extend([" ", word]);
                }
                // Go and JavaScript put the zone's name after its offset.
                _ if matches!(zone, Zone::Given(_)) && !word.starts_with(['+', '-']) => {}
                _ => zone = parse_zone(word)?,
            }
        }
        let day = parse_day(&date)?.ok_or_else(|| format!("`{}` is not a date, such as 2026-03-14", date.trim()))?;
        Ok(Some(ClockTime::Civil { day, time, zone }))
    }

    /// The instants that this can stand for, in order, within a day or a year of those in `near`.
    pub fn instants(&self, local: &TimeZone, near: [Timestamp; 2]) -> Result<Vec<Timestamp>, String> {
        let (day, time, zone) = match self {
            ClockTime::Instant(instant) => return Ok(vec![*instant]),
            ClockTime::Civil { day, time, zone } => (*day, *time, zone),
        };
        let rules = if let Zone::Given(given) = zone { given } else { local };
        let around = near.map(|instant| rules.to_datetime(instant).date());
        let around = around.into_iter().flat_map(|date| [-1_i8, 0, 1].map(|step| (date, step)));
        let dates: Vec<Date> = match day {
            Day::Any => around.filter_map(|(date, step)| date.checked_add(step.days()).ok()).collect(),
            Day::OfYear(month, day) => {
                around.filter_map(|(date, step)| Date::new(date.year() + i16::from(step), month, day).ok()).collect()
            }
            Day::Ago(days) => rules.to_datetime(Timestamp::now()).date().checked_sub(days.days()).into_iter().collect(),
            Day::Date(date) => vec![date],
        };
        // When the clocks go back, a time of day happens twice.
        let readings = dates.iter().map(|date| rules.to_ambiguous_timestamp(date.to_datetime(time)));
        let mut instants: Vec<_> = readings.flat_map(|it| [it.earlier(), it.later()]).flatten().collect();
        if let Zone::Abbreviated(name) = zone {
            instants.retain(|&instant| local.to_offset_info(instant).abbreviation().eq_ignore_ascii_case(name));
            if instants.is_empty() {
                return Err(format!("`{name}` is not this machine's time zone; give an offset, such as +02:00"));
            }
        }
        instants.sort();
        instants.dedup();
        Ok(instants)
    }
}

/// `now`, or `5min ago`.
fn relative_to_now(text: &str) -> Result<Option<Timestamp>, String> {
    let lower = text.to_lowercase();
    let Some(duration) = lower.strip_suffix("ago").or((lower == "now").then_some("0")) else { return Ok(None) };
    let duration = parse_duration(duration.trim()).map_err(|error| error.to_string())?;
    Timestamp::now().checked_sub(duration).map(Some).map_err(|error| error.to_string())
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, which the number of digits tells apart.
fn unix_time(text: &str) -> Option<Timestamp> {
    let number = text.strip_prefix('@').unwrap_or(text);
    let unit = match number.split('.').next()?.len() {
        10 => "s",
        13 => "ms",
        16 => "us",
        19 => "ns",
        _ => return None,
    };
    let is_number = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let since_1970 = parse_duration(&format!("{number}{unit}")).ok().filter(|_| is_number)?;
    Timestamp::from_duration(SignedDuration::try_from(since_1970).ok()?).ok()
}

/// The text before the time of day, the time of day, and the text after it.
fn split_at_clock(text: &str) -> Option<(&str, &str, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    // Web servers put a colon between the year and the hour, so look for a colon after one or two digits.
    let start = text.match_indices(':').find_map(|(colon, _)| {
        let start = text[..colon].trim_end_matches(is_digit).len();
        (1..=2).contains(&(colon - start)).then_some(start)
    })?;
    let (before, rest) = text.split_at(start);
    let (clock, after) = rest.split_at(rest.find(|c| !is_digit(c) && !":.,".contains(c)).unwrap_or(rest.len()));
    let before = before.strip_suffix(['T', 't']).filter(|date| date.ends_with(is_digit)).unwrap_or(before);
    Some((before, clock.trim_end_matches(['.', ',', ':']), after))
}

fn parse_clock(clock: &str) -> Result<Time, String> {
    let padding = if clock.find(':') == Some(1) { "0" } else { "" };
    let time = clock.contains(':').then(|| format!("{padding}{clock}").parse().ok()).flatten();
    time.ok_or_else(|| format!("`{clock}` is not a time of day, from 00:00 to 23:59:59"))
}

fn parse_zone(word: &str) -> Result<Zone, String> {
    let upper = word.to_uppercase().replace('\u{2212}', "-");
    let offset = ["UTC", "GMT", "Z"].iter().find_map(|name| upper.strip_prefix(name)).unwrap_or(&upper);
    if offset.is_empty() {
        return Ok(Zone::Given(TimeZone::UTC));
    }
    if offset.starts_with(['+', '-']) {
        let offset = parse_offset(offset).ok_or_else(|| format!("`{word}` is not an offset, such as +02:00"))?;
        return Ok(Zone::Given(TimeZone::fixed(offset)));
    }
    if !word.contains('/') {
        return Ok(Zone::Abbreviated(word.to_owned()));
    }
    TimeZone::get(word).map(Zone::Given).map_err(|_| format!("`{word}` is not a time zone that this machine knows"))
}

/// `+2`, `+0200` or `+02:00`.
fn parse_offset(offset: &str) -> Option<Offset> {
    let (sign, digits) = offset.split_at(1);
    let padding = if digits.split(':').next()?.len() == 1 { "0" } else { "" };
    Pieces::parse(&format!("2000-01-01T00:00{sign}{padding}{digits}")).ok()?.to_numeric_offset()
}

/// `Ok(None)` means that `text` looks nothing like a date.
fn parse_day(text: &str) -> Result<Option<Day>, String> {
    let lower = text.to_lowercase();
    let is_filler =
        |word: &&str| matches!(*word, "" | "at") || ["%a", "%A"].iter().any(|day| strtime::parse(day, word).is_ok());
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_filler(word));
    let words: Vec<_> = words.map(|word| word.strip_suffix(|_| word == "sept").unwrap_or(word)).collect();
    let has_year = |word: &str| word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    let formats: &[&str] = match words[..] {
        // A weekday alone would be taken for any day.
        [] => return Ok(lower.trim().is_empty().then_some(Day::Any)),
        ["today"] => return Ok(Some(Day::Ago(0))),
        ["yesterday"] => return Ok(Some(Day::Ago(1))),
        [_, _] => &["%b %d", "%B %d", "%d %b", "%d %B"],
        [year, _, _] if has_year(year) => &["%Y %m %d", "%Y %b %d", "%Y %B %d"],
        // With dots, the day always comes first.
        [_, _, year] if has_year(year) && lower.matches('.').count() == 2 => &["%d %m %Y", "%d %b %Y"],
        [_, _, year] if has_year(year) => &["%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"],
        _ => return Ok(None),
    };
    let read = |format: &&str| {
        let parts = strtime::parse(format, words.join(" ")).ok()?;
        Some(if words.len() == 2 {
            Day::OfYear(parts.month()?, parts.day()?)
        } else {
            Day::Date(parts.to_date().ok()?)
        })
    };
    let mut days: Vec<_> = formats.iter().filter_map(read).collect();
    days.dedup();
    match days[..] {
        [day] => Ok(Some(day)),
        [Day::Date(one), Day::Date(other)] => {
            Err(format!("`{}` may be {one} or {other}; write one of those", text.trim()))
        }
        _ if words.len() == 3 => Err(format!("the calendar has no day `{}`", text.trim())),
        _ => Ok(None),
    }
}
