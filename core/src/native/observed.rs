//! Converts observations between the catalog and their words in a file.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::tick_converter::TickConverter;
use crate::trace::Nanos;
use crate::trace::observations::{
    CodeAddress, CodeFile, Gap, Metric, ModuleId, NativeStack, Observations, Occasion, Sighting, StackId, ThreadTimes,
};
use crate::wire::observed::sighting::{self, occasion};
use crate::wire::observed::{self, ABSENT, GAP_BITS, GAUGE_VALUE, KEY, Reading, SKIPPED_STACKS, Topic, stack};
use crate::wire::observed::{GAUGE_NAME_WORDS, oom_counter};
use crate::wire::{Ticks, Word, text, word_at};

/// A stream can run for months, so a reader keeps only this many of each, and drops the older half when it has more.
const MAX_SIGHTINGS: usize = 1 << 16;
const MAX_STACKS: usize = 1 << 14;
const MAX_THREAD_POINTS: usize = 1 << 20;
/// More than a recorder writes.
const MAX_NAMED: usize = 1 << 10;
const PATH_WORDS: usize = 513;

const OCCASIONS: [(u64, Occasion); 4] = [
    (occasion::BLOCKED, Occasion::Blocked),
    (occasion::WAS_BLOCKED, Occasion::WasBlocked),
    (occasion::SIGNAL, Occasion::Signal),
    (occasion::PANIC, Occasion::Panic),
];

/// Reads the frames of observations of one file.
#[derive(Default)]
pub(super) struct ObservedReader {
    gauge_names: HashMap<u64, String>,
    /// What each gauge was when it was last copied, with the latest sync point then.
    current_values: HashMap<String, (Ticks, f64)>,
    /// When each thread's latest wait began. The wait is repeated when it ends, and must then get the same time.
    waits: HashMap<u64, (Ticks, Nanos)>,
    /// At least as many as the catalog has.
    thread_points: usize,
    /// The sightings that were dropped here, and not by the recorder.
    dropped: u64,
}

impl ObservedReader {
    /// Adds a frame's entries to `into`. Returns `false` if part of the frame is malformed.
    pub(super) fn read(&mut self, into: &mut Observations, clock: &mut TickConverter, mut words: &[Word]) -> bool {
        let mut is_intact = true;
        while let Some((lead, rest)) = words.split_first() {
            let (topic, length) = observed::parse_lead(u64::from_le_bytes(*lead));
            let Some((payload, rest)) = rest.split_at_checked(length) else { return false };
            is_intact &= topic.is_none_or(|topic| self.read_entry(into, clock, topic, payload).is_some());
            words = rest;
        }
        self.bound(into);
        is_intact
    }

    /// Makes the gauges end with their current values. A dead process's last sample is later than its last sync point.
    pub(super) fn finish(&mut self, into: &mut Observations, clock: &TickConverter) {
        for (name, (_, value)) in self.current_values.drain().filter(|&(_, (ticks, _))| Some(ticks) == clock.latest()) {
            if let Some((series, (time, _))) =
                into.gauges.get_mut(&name).and_then(|it| it.last().map(|last| (it, last)))
            {
                series.insert(time, value);
            }
        }
    }

    fn read_entry(
        &mut self,
        into: &mut Observations,
        clock: &mut TickConverter,
        topic: Topic,
        payload: &[Word],
    ) -> Option<()> {
        let word = |at| payload.get(at).copied().map(u64::from_le_bytes);
        let known = |at| word(at).filter(|&word| word != ABSENT);
        let words_from = |at| payload.iter().skip(at).copied().map(u64::from_le_bytes);
        match topic {
            Topic::Gaps => {
                let bits = word(GAP_BITS)?;
                into.gaps = Some(Gap::ALL.into_iter().filter(|gap| bits & gap.bit() != 0).collect());
                into.skipped_stacks = word(SKIPPED_STACKS)?.saturating_add(self.dropped);
            }
            Topic::Gauges => {
                let name =
                    text::take(&mut payload.get(GAUGE_VALUE + 1..)?).filter(|_| into.gauges.len() < MAX_NAMED)?;
                let series = into.gauges.entry(name.clone()).or_default();
                if let Some((bits, now)) = known(GAUGE_VALUE).zip(clock.latest()) {
                    series.insert(clock.time(now), f64::from_bits(bits));
                    self.current_values.insert(name.clone(), (now, f64::from_bits(bits)));
                }
                (self.gauge_names.len() < MAX_NAMED).then(|| self.gauge_names.insert(word_at(payload, KEY), name))?;
            }
            Topic::OomCounter => into.oom_kills_after_death = known(oom_counter::AFTER_DEATH),
            Topic::Vitals => {
                let (time, reading) = (clock.time(Ticks(word(0)?)), Reading::decode(words_from(1)));
                for (metric, value) in Metric::ALL.into_iter().filter_map(|it| Some((it, reading.get(it)?))) {
                    into.vitals.entry(metric).or_default().insert(time, value);
                }
            }
            Topic::GaugeValues => {
                let (time, value) = (clock.time(Ticks(word(0)?)), f64::from_bits(word(2)?));
                let series = self.gauge_names.get(&word(1)?).and_then(|name| into.gauges.get_mut(name));
                series.into_iter().for_each(|series| series.insert(time, value));
            }
            Topic::ThreadTimes => {
                let times = ThreadTimes { running: Nanos(word(2)?), runnable: known(3).map(Nanos) };
                into.thread_times.entry(word(1)?).or_default().insert(clock.time(Ticks(word(0)?)), times);
                self.thread_points += 1;
            }
            Topic::Modules => {
                let (id, length) = (ModuleId(word(1)? as u16), usize::try_from(word(3)?).ok()?);
                let (build_id, mut rest) = payload.get(4..)?.split_at_checked(length.div_ceil(8))?;
                let (build_id, path) = (build_id.as_flattened()[..length].to_vec(), text::take(&mut rest)?);
                let file = CodeFile { path, build_id, headers_crc: word(2)? as u32 };
                (usize::from(id.0) < MAX_NAMED).then(|| into.modules.insert(id, file))?;
            }
            Topic::Stacks => {
                let frames = words_from(stack::FRAMES).take(stack::MAX_FRAMES).map(read_frame).collect();
                let (omitted, is_complete) = (word(stack::OMITTED)?, word(stack::IS_COMPLETE)? == 1);
                into.stacks.insert(StackId(word(KEY)?), NativeStack { frames, omitted, is_complete });
            }
            Topic::Sightings => {
                let sighting = self.read_sighting(clock, payload.get(..sighting::WORDS)?)?;
                // The abort that a panic ends in has the panic's time, but its stack may have been unwound.
                let key = (sighting.since, sighting.tid);
                if into.sightings.get(&key).is_none_or(|known| known.occasion != Occasion::Panic) {
                    into.sightings.insert(key, sighting);
                }
            }
        }
        Some(())
    }

    fn read_sighting(&mut self, clock: &mut TickConverter, payload: &[Word]) -> Option<Sighting> {
        let word = |at| word_at(payload, at);
        let name = |at: usize| {
            let bytes = payload[at..at + 2].as_flattened().split(|&byte| byte == 0).next();
            String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
        };
        let (_, occasion) = OCCASIONS.into_iter().find(|&(code, _)| code == word(sighting::OCCASION))?;
        let (tid, ticks) = (word(sighting::TID), Ticks(word(sighting::SINCE)));
        let since =
            self.waits.get(&tid).filter(|wait| wait.0 == ticks).map_or_else(|| clock.time(ticks), |wait| wait.1);
        if occasion == Occasion::Blocked {
            self.waits.insert(tid, (ticks, since));
        }
        Some(Sighting {
            occasion,
            tid,
            since,
            until: clock.time(Ticks(word(sighting::UNTIL))).max(since),
            name: name(sighting::NAME),
            call: name(sighting::CALL),
            object: Some(word(sighting::OBJECT)).filter(|&object| object != ABSENT),
            stack: Some(StackId(word(sighting::STACK))).filter(|id| id.0 != 0),
        })
    }

    fn bound(&mut self, all: &mut Observations) {
        while all.sightings.len() > MAX_SIGHTINGS || all.stacks.len() > MAX_STACKS {
            // Threads that are still blocked are the last to go.
            let mut order: Vec<_> =
                all.sightings.iter().map(|(&key, it)| (it.occasion != Occasion::WasBlocked, key)).collect();
            order.sort_unstable();
            let dropped = order.len().div_ceil(2);
            order[..dropped].iter().for_each(|(_, key)| drop(all.sightings.remove(key)));
            self.dropped += dropped as u64;
            all.skipped_stacks = all.skipped_stacks.saturating_add(dropped as u64);
            let used: HashSet<_> = all.sightings.values().filter_map(|sighting| sighting.stack).collect();
            all.stacks.retain(|id, _| used.contains(id));
            self.waits.retain(|&tid, &mut (_, since)| all.sightings.contains_key(&(since, tid)));
        }
        if self.thread_points > MAX_THREAD_POINTS {
            let mut times: Vec<_> =
                all.thread_times.values().flat_map(|it| it.points().map(|(time, _)| time)).collect();
            let excess = times.len().saturating_sub(MAX_THREAD_POINTS / 2);
            let last_dropped = *times.select_nth_unstable(excess).1;
            all.thread_times.retain(|_, series| {
                *series = series.points().filter(|&(time, _)| excess == 0 || time > last_dropped).collect();
                series.last().is_some()
            });
            self.thread_points = times.len() - excess;
        }
    }
}

fn read_frame(word: u64) -> Option<CodeAddress> {
    let module = ModuleId((word >> stack::MODULE_SHIFT) as u16);
    (module.0 != 0).then_some(CodeAddress { module, offset: word % (1 << stack::MODULE_SHIFT) })
}

/// Gives `put` each entry of `all`, with its lead. `ticks` converts a time.
pub(super) fn encode(all: &Observations, ticks: impl Fn(Nanos) -> Ticks, mut put: impl FnMut(Vec<Word>)) {
    let mut entry = |topic, words: &mut dyn Iterator<Item = u64>| {
        let mut entry: Vec<_> = std::iter::once(0).chain(words).map(u64::to_le_bytes).collect();
        entry[0] = observed::lead(topic, entry.len() - 1).to_le_bytes();
        put(entry);
    };
    if let Some(gaps) = &all.gaps {
        entry(Topic::Gaps, &mut [gaps.iter().map(|gap| gap.bit()).sum(), all.skipped_stacks].into_iter());
    }
    all.oom_kills_after_death.inspect(|&count| entry(Topic::OomCounter, &mut [count].into_iter()));
    for (key, (name, series)) in (1..).zip(&all.gauges) {
        entry(Topic::Gauges, &mut [key, ABSENT].into_iter().chain(text::encode(name, GAUGE_NAME_WORDS)));
        for (time, value) in series.points() {
            entry(Topic::GaugeValues, &mut [ticks(time).0, key, value.to_bits()].into_iter());
        }
    }
    let mut readings = BTreeMap::<Nanos, Reading>::new();
    for (&metric, series) in &all.vitals {
        series.points().for_each(|(time, value)| readings.entry(time).or_default().set(metric, Some(value)));
    }
    for (time, reading) in readings {
        entry(Topic::Vitals, &mut std::iter::once(ticks(time).0).chain(reading.encode()));
    }
    for (&tid, series) in &all.thread_times {
        for (time, ThreadTimes { running, runnable }) in series.points() {
            let runnable = runnable.map_or(ABSENT, |runnable| runnable.0);
            entry(Topic::ThreadTimes, &mut [ticks(time).0, tid, running.0, runnable].into_iter());
        }
    }
    for (id, CodeFile { path, build_id, headers_crc }) in &all.modules {
        let fixed = [id.0.into(), id.0.into(), (*headers_crc).into(), build_id.len() as u64].into_iter();
        entry(Topic::Modules, &mut fixed.chain(text::padded(build_id)).chain(text::encode(path, PATH_WORDS)));
    }
    for (id, NativeStack { frames, omitted, is_complete }) in &all.stacks {
        let word = |at: CodeAddress| u64::from(at.module.0) << stack::MODULE_SHIFT | at.offset;
        let frames = frames.iter().map(|frame| frame.map_or(0, word));
        entry(Topic::Stacks, &mut [id.0, (*is_complete).into(), *omitted].into_iter().chain(frames));
    }
    for it in all.sightings.values() {
        let code = OCCASIONS.into_iter().find(|&(_, occasion)| occasion == it.occasion).map_or(0, |(code, _)| code);
        let (stack, object) = (it.stack.map_or(0, |id| id.0), it.object.unwrap_or(ABSENT));
        let fixed = [code, it.tid, ticks(it.since).0, ticks(it.until).0, stack, object].into_iter();
        let names = [&it.name, &it.call].into_iter().flat_map(|name| sighting::encode_name(name.as_bytes()));
        entry(Topic::Sightings, &mut fixed.chain(names));
    }
}
